"""Helpers for the rules on endless waits, which are errors only where the file shows that the pods need each other."""

from collections.abc import Iterator

from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint import leader_address
from lwsboot.tools.lint.contract import Containers, Problem
from lwsboot.tools.manifest import tpu
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer


def may_meet(containers: Containers) -> Iterator[PlannedContainer]:
    """Yields the containers whose pods may have to connect to each other."""
    for container in containers:
        if _may_have_peers(container) and not container.independent and _looks_like_one_job(container):
            yield container


def _may_have_peers(container: PlannedContainer) -> bool:
    """Returns whether there are other pods, and neither the frameworks nor the waits are all switched off."""
    launches = _launches_with_peers(container)
    if launches:
        return any(launch.frameworks or _waits(launch) for launch in launches)
    return container.failure is not None and container.workload.count() > 1


def _launches_with_peers(container: PlannedContainer) -> list[Launch]:
    return [launch for launch in container.launches if launch.group.size > 1]


def _waits(launch: Launch) -> bool:
    return bool(launch.awaited or launch.wait_port or launch.roll_call)


def _looks_like_one_job(container: PlannedContainer) -> bool:
    """Returns whether anything hints at one job. If not, the pods may be a database, or independent tasks."""
    is_on_a_slice = tpu.hosts_in_slice(container.template.node) > 1
    return container.meets_peers or container.workload.ranks.makes_groups or is_on_a_slice or container.mentions_peers


def launches_that_may_meet(containers: Containers) -> Iterator[tuple[PlannedContainer, Launch]]:
    """Yields each container of `may_meet` with each of its launches in a group of several pods."""
    for container in may_meet(containers):
        for launch in _launches_with_peers(container):
            yield container, launch


def in_company(container: PlannedContainer) -> list[tuple[FakePod, Launch]]:
    """Returns the container's sample pods for which the file shows that they work with other pods."""
    return [(pod, launch) for pod, launch in container.samples if container.meets_peers and launch.group.size > 1]


def need_names(containers: Containers) -> Iterator[PlannedContainer]:
    """Yields the containers of `may_meet` whose pods need DNS names of their own."""
    for container in may_meet(containers):
        if _needs_names(container):
            yield container


def _needs_names(container: PlannedContainer) -> bool:
    """Returns False for pods that connect only to a Service or to an IP address."""
    if container.mode:
        return True
    destinations = [reference.destination for reference in leader_address.references(container)]
    if not destinations or _rendezvous_connects_back(container):
        return True
    return any(destination.is_a_pod or destination.sort == "doubtful" for destination in destinations)


def _rendezvous_connects_back(container: PlannedContainer) -> bool:
    """Returns whether the command chooses a rendezvous backend, which may connect back to a pod by its name."""
    for launch in container.launches:
        if any("--rdzv-backend" in config.given for config in launch.framework_configs):
            return True
    return False


def may_follow_controllers_service(service: KubeObject, container: PlannedContainer) -> bool:
    """Returns whether the Service may be applied after the workload, whose controller makes one of the same name.

    The controller's Service then mostly exists already, and this one is merged into it.
    """
    workload = container.workload
    may_come_later = service.node.file != workload.source.node.file or service.node.line > workload.source.node.line
    return workload.dns.makes_service and may_come_later and not container.related.is_live


def deadlock(
    container: PlannedContainer,
    node: Node,
    message: str,
    fix: str,
    is_certain: bool = True,
    is_about_names: bool = False,
) -> Problem:
    """Returns the Problem of an endless wait. It is only a warning unless the file shows that the pods must meet.

    `is_about_names` says that the cause is a missing DNS name, which doesn't matter if the pods use another address.
    """
    may_use_another_address = is_about_names and _has_unknown_leader_address(container)
    if is_certain and _must_meet(container) and not may_use_another_address:
        return Problem(node, message, fix)
    return Problem(node, f"if these pods must run together: {message}", fix, is_certain=False)


def _has_unknown_leader_address(container: PlannedContainer) -> bool:
    """Returns whether a command without lwsboot gets the leader's address from something that can't be seen."""
    if container.mode:
        return False
    for launch in container.launches:
        for config in launch.framework_configs:
            if any(setting.subject == "leader" and not setting.is_known for setting in config.checked_settings):
                return True
    return False


def _must_meet(container: PlannedContainer) -> bool:
    launches = container.launches
    if launches and all(_needs_no_peer(launch) for launch in launches):
        return False
    return container.meets_peers


def _needs_no_peer(launch: Launch) -> bool:
    operator = launch.group.operator
    if operator and operator.pods_may_be_independent and launch.frameworks and launch.rejoining == "never":
        # lwsboot doesn't wait in a TFJob's workers, but the framework that the operator has set up does.
        return False
    return not launch.awaited and not launch.roll_call and launch.options.wait == "auto"
