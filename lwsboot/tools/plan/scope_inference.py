"""Infers the `--scope` that a container without lwsboot was written for, by trying each scope on a few pods."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import islice

from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import host_in
from lwsboot.core.model.launch import Launch
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan.container import Container, worth_planning
from lwsboot.tools.plan.simulator import StartSimulator

_MAX_PODS_TRIED = 4096
_MAX_TEMPLATES_TRIED = 8

# These are the events of the notes which show that a scope doesn't fit the command.
_WRONG_NUMBERS = ("conflict", "parallel-size")
_WRONG_NUMBERS_OR_LEADER = (*_WRONG_NUMBERS, "other-leader")


def infer_scope(simulator: StartSimulator) -> str | None:
    """Returns a scope other than the group, if only that fits the node count and the ranks that the command states."""
    container = simulator.container
    scopes = container.workload.ranks.other_scopes()
    if container.mode or not container.meets_peers or not scopes:
        return None

    trial = _ScopeTrial(simulator)
    if "task" in scopes and trial.is_the_only_job() and trial.fits("task", _WRONG_NUMBERS):
        return "task"
    if trial.fits(None, _WRONG_NUMBERS):
        return None
    # A misspelt leader fits no scope, so the second round ignores the leader.
    rounds = [_WRONG_NUMBERS_OR_LEADER, _WRONG_NUMBERS]
    if trial.names_the_groups_leader():
        rounds = [_WRONG_NUMBERS_OR_LEADER]
    for unwanted_events in rounds:
        for scope in scopes:
            if trial.fits(scope, unwanted_events):
                return scope
    # Templates that name the same leader are meant as one job, even if a count or a rank doesn't fit it.
    for scope in scopes:
        if _all_templates_name_one_leader(container, scope):
            return scope
    return None


class _ScopeTrial:
    """The first two pods and the last pod of a container's template, on which scopes are tried."""

    def __init__(self, simulator: StartSimulator) -> None:
        self._simulator = simulator
        self._container = simulator.container
        pods = _first_pods(self._container.workload).get(self._container.template.title, [])
        self._pods = pods[:2] + pods[-1:]

    def fits(self, scope: str | None, unwanted_events: tuple[str, ...]) -> bool:
        """Returns whether each pod would start in its job under this scope, without a note of one of these events."""
        for pod in self._pods:
            launch = _preview(self._simulator, pod, scope)
            if not launch or launch.group.outside_scope:
                return False
            if scope and launch.group.size == 1 and self._has_peers_in_other_templates:
                return False
            if any(note.event in unwanted_events for note in launch.notes):
                return False
        return True

    def names_the_groups_leader(self) -> bool:
        """Returns whether the command names the whole group's leader, which is in another template and takes part."""
        if not self._pods or not self._has_peers_in_other_templates:
            return False
        launch = _preview(self._simulator, self._pods[0], None)
        if not launch or launch.group.rank == 0:
            return False
        names = [setting.fact.value for config in launch.framework_configs for setting in config.checked_settings]
        return any(host_in(name).partition(".")[0] == launch.group.leader.host for name in names)

    def is_the_only_job(self) -> bool:
        """Returns whether this template's pods are the whole job, beside other tasks such as a dashboard."""
        container = self._container
        if self._has_peers_in_other_templates or container.is_wired:
            return False
        if "mpi" in container.launchers:  # MPI's workers call no launcher either, but they belong to the job.
            return False
        return container.template.replicas >= 2

    @cached_property
    def _has_peers_in_other_templates(self) -> bool:
        """Whether the pods of another template run a framework too, and are meant to work with these."""
        workload = self._container.workload
        if not workload.ranks.templates_form_one_job:
            return False
        for template in workload.templates():
            if template.title == self._container.template.title:
                continue
            if any(other.meets_peers for other in worth_planning(workload, template, self._container.related)):
                return True
        return False


def _all_templates_name_one_leader(container: Container, scope: str) -> bool:
    """Returns whether the scope makes one group of the whole workload, and all its commands name the same leader."""
    workload = container.workload
    if not 1 < len(workload.templates()) <= _MAX_TEMPLATES_TRIED:
        return False
    hosts: set[str] = set()
    for pods in _first_pods(workload).values():
        pod = pods[0]
        for other in worth_planning(workload, pod.template, container.related):
            if not other.meets_peers:
                return False
            launch = _preview(StartSimulator(other), pod, scope)
            if not launch or launch.group.size != workload.count():
                return False
            hosts |= _leader_hosts(launch)
    return len(hosts) == 1 and hosts != {""}


def _leader_hosts(launch: Launch) -> set[str]:
    """Returns the short host name of each leader that the command names, or only an empty name if there is none."""
    leaders = [config.leader for config in launch.framework_configs if config.leader]
    if not leaders:
        return {""}
    return {host_in(leader.value).partition(".")[0] for leader in leaders}


def _preview(simulator: StartSimulator, pod: FakePod, scope: str | None) -> Launch | None:
    """Returns the pod's Launch once lwsboot is injected with this scope, or None if it would fail."""
    try:
        env = simulator.container.view(pod).env()
        return simulator.launch(pod, simulator.arguments(pod, env, as_written=False, scope=scope))
    except Error:
        return None


@lru_cache(maxsize=1)
def _first_pods(workload: Workload) -> Mapping[str, list[FakePod]]:
    """Returns the workload's first pods, by the title of their template."""
    by_template = defaultdict(list)
    for pod in islice(workload.pods(), _MAX_PODS_TRIED):
        by_template[pod.template.title].append(pod)
    return by_template
