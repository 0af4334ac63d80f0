"""What the rules on endless waits share. Those are errors only where the file shows that the pods need each other."""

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
    for container in containers:
        launches = _with_peers(container)
        has_peers = launches or (container.failure and container.workload.count() > 1)
        is_switched_off = launches and not any(each.frameworks or _waits(each) for each in launches)
        if has_peers and not is_switched_off and not container.independent and _shows_a_sign(container):
            yield container


def _shows_a_sign(container: PlannedContainer) -> bool:
    """Without one, the pods may as well be a database, or a batch of independent tasks."""
    on_a_slice = tpu.hosts_in_slice(container.template.node) > 1
    return container.meets_peers or container.workload.ranks.makes_groups or on_a_slice or container.mentions_peers


def in_company(container: PlannedContainer) -> list[tuple[FakePod, Launch]]:
    """Its samples, where the file shows that they work with other pods."""
    return [(pod, launch) for pod, launch in container.samples if container.meets_peers and launch.group.size > 1]


def need_names(containers: Containers) -> Iterator[PlannedContainer]:
    """Pods that dial a Service, or an address, need no DNS names of their own."""
    for container in may_meet(containers):
        dials = [] if container.mode else list(leader_address.dials(container))
        dials_back = any(
            each.given.keys() & {"--rdzv-backend"} for launch in container.launches for each in launch.framework_configs
        )
        if (
            not dials
            or dials_back
            or any(each.destination.is_a_pod or each.destination.sort == "doubtful" for each in dials)
        ):
            yield container


def _waits(launch: Launch) -> bool:
    return bool(launch.awaited or launch.wait_port or launch.roll_call)


def loses_the_race(service: KubeObject, container: PlannedContainer) -> bool:
    """Applied after the workload, it mostly finds the controller's own Service there, and is merged into that."""
    ours, theirs = service.node, container.workload.source.node
    may_come_later = ours.file != theirs.file or ours.line > theirs.line
    return container.workload.dns.makes_service and may_come_later and not container.related.is_live


def launches_that_may_meet(containers: Containers) -> Iterator[tuple[PlannedContainer, Launch]]:
    return ((container, launch) for container in may_meet(containers) for launch in _with_peers(container))


def _with_peers(container: PlannedContainer) -> list[Launch]:
    return [launch for launch in container.launches if launch.group.size > 1]


def deadlock(
    container: PlannedContainer,
    node: Node,
    message: str,
    fix: str,
    is_certain: bool = True,
    is_about_names: bool = False,
) -> Problem:
    launches = container.launches
    meets_elsewhere = launches and all(map(_needs_no_peer, launches))
    claims = [claim for launch in launches for wiring in launch.framework_configs for claim in wiring.checked_settings]
    dials_unknown = not container.mode and any(each.subject == "leader" and not each.is_known for each in claims)
    if container.meets_peers and is_certain and not meets_elsewhere and not (is_about_names and dials_unknown):
        return Problem(node, message, fix)
    return Problem(node, f"if these pods must meet: {message}", fix, is_certain=False)


def _needs_no_peer(launch: Launch) -> bool:
    """lwsboot doesn't wait in a TFJob's workers, but the framework that the operator has set up does."""
    operator = launch.group.operator
    if operator and operator.pods_may_be_independent and launch.frameworks and launch.rejoining == "never":
        return False
    return not (launch.awaited or launch.roll_call) and launch.options.wait == "auto"
