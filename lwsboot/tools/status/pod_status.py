"""The status of one expected pod: its stage, its containers' exits, and when it reached each stage."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from lwsboot.core import pod_causes
from lwsboot.core.pod_causes import Cause, condition
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.live import CreationDelay, ExpectedPod, LiveWorkload
from lwsboot.tools.status import helper_containers
from lwsboot.tools.status.container_exits import ContainerExit, exits_of
from lwsboot.tools.status.objects import created, deleted, seconds

_STAGE_BY_CAUSE = {
    "terminating": "terminating",
    "gated": "gated",
    "no-scheduler": "unscheduled",
    "unschedulable": "unschedulable",
    "image": "no-image",
    "pulling": "pulling",
    "init": "init",
    "restarting": "restarting",
    "init-crash": "init-crashed",
    "crash": "crashed",
    "cant-start": "cannot-start",
    "node-lost": "node-lost",
}


class StageTimes(NamedTuple):
    """The times of the steps of a pod's start. A step that hasn't happened has 0."""

    created: float
    scheduled: float
    initialized: float
    started: float
    ready: float


class PodStatus:
    """A pod that should exist, and the real pod that stands for it, if there is one.

    `attempts` are all the real pods with its host name, since a Job keeps the pods that it has replaced. `data` is the
    current one of them, or None.
    """

    def __init__(self, live: LiveWorkload, expected: ExpectedPod, attempts: Sequence[Data]) -> None:
        self._live = live
        self.expected = expected
        self.attempts = sorted(attempts, key=_current_last)
        self.data: Data | None = None
        self.name = expected.host
        self.node: str | None = None
        self.revision: str | None = None
        if attempts:
            self.data = self.attempts[-1]
            self.name = self.data["metadata"]["name"]
            self.node = self.data["spec"].get("nodeName")
            self.revision = live.revision(self.data)
        self.stage = self._find_stage()  # `GroupStatus.find_waits` changes it if the log shows a wait.

    # Its stage.

    def _find_stage(self) -> str:
        if not self.data:
            return self._stage_without_a_pod()
        if self.cause and self.cause.code == "finished":
            if self.data["status"]["phase"] == "Succeeded":
                return "finished"
            return "failed"
        if self.cause:
            return _STAGE_BY_CAUSE[self.cause.code]
        if pod_causes.is_ready(self.data) or self._is_unready_only_by_helpers(self.data):
            return "running"
        return "unready"

    def _stage_without_a_pod(self) -> str:
        if self._live.is_done(self.expected):
            return "finished"
        if self._live.outcome:
            return "gone"
        if self.creation_delay and self.creation_delay.until_done:
            return "later"
        return "not-created"

    def _is_unready_only_by_helpers(self, data: Data) -> bool:
        """A pod is never ready again once one of its containers has finished, though that may be a helper."""
        finished = self.finished_containers
        if not finished or set(finished) & self.main_containers:
            return False
        return all(status.get("ready") or status["name"] in finished for status in data["status"]["containerStatuses"])

    @cached_property
    def cause(self) -> Cause | None:
        """The reason why the pod doesn't run. It is None if the pod runs, or doesn't exist."""
        if not self.data:
            return None
        if _is_on_a_lost_node(self.data):
            message = f"{self.name} is on the node {self.node}, which has stopped reporting"
            return Cause("node-lost", message, f"see `kubectl describe node {self.node}`, or delete the pod")
        cause = pod_causes.of_pod(self.data, self._live.workload.namespace)
        if not cause and self.node and not self.data["status"].get("containerStatuses"):
            message = f"{self.name} hasn't been started by {self.node} yet"
            return Cause("pulling", message, "wait; if it doesn't change, see that node")
        return cause

    @cached_property
    def creation_delay(self) -> CreationDelay | None:
        """The reason why the controller hasn't created the pod yet, if it is waiting for something."""
        if self.data:
            return None
        return self._live.creation_delay(self.expected)

    # Its containers.

    @property
    def _container_statuses(self) -> list[Data]:
        if not self.data:
            return []
        status = self.data["status"]
        return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]

    @cached_property
    def main_containers(self) -> set[str]:
        """The names of the containers that do the work. It is empty if the template doesn't show which they are."""
        return helper_containers.main_containers(self.expected.template)

    @property
    def running_containers(self) -> list[str]:
        """The names of the containers that run, the init containers first."""
        return [status["name"] for status in self._container_statuses if "running" in status.get("state", {})]

    @property
    def unready_containers(self) -> list[str]:
        """The names of the containers that aren't ready, the init containers first."""
        return [status["name"] for status in self._container_statuses if not status.get("ready")]

    @property
    def finished_containers(self) -> list[str]:
        """The names of the containers that have succeeded, and won't be started again."""
        if not self.data or self.data["spec"].get("restartPolicy") == "Always":
            return []
        names = []
        for status in self.data["status"].get("containerStatuses", []):
            terminated = status.get("state", {}).get("terminated", {})
            if terminated.get("exitCode") == 0:
                names.append(status["name"])
        return names

    # Its restarts.

    @property
    def restarts(self) -> int:
        """The number of restarts of its containers, plus the number of times that the pod has been replaced."""
        if not self.data:
            return 0
        container_restarts = sum(status.get("restartCount", 0) for status in self._container_statuses)
        replacements = len(self.attempts) - 1
        return int(container_restarts + replacements + self._live.earlier_starts(self.data))

    @property
    def restarts_in_place(self) -> int:
        """The highest restart count among its containers."""
        return max((status.get("restartCount", 0) for status in self._container_statuses), default=0)

    @property
    def restarted_in_place_at(self) -> float:
        """The time at which a restart rule last ended all its containers, or 0."""
        if not self.data or self.stage == "finished":
            return 0
        last_exits = (status.get("lastState", {}).get("terminated", {}) for status in self._container_statuses)
        if not any(terminated.get("reason") == pod_causes.RESTARTING_ALL for terminated in last_exits):
            return 0
        restarting = condition(self.data, "AllContainersRestarting")
        return seconds(restarting.get("lastTransitionTime")) or self.last_change

    @cached_property
    def exits(self) -> list[ContainerExit]:
        """The failed runs of the pod's containers. If it has none, those of the pod that it has replaced."""
        if not self.data or self.stage == "finished":
            return []
        exits = list(exits_of(self.data))
        replacements = len(self.attempts) - 1
        if exits or not replacements:
            return exits
        return [
            exit._replace(running_again_since=self.times.started, restarts=replacements)
            for exit in exits_of(self.attempts[-2])
        ]

    # Its times.

    @property
    def last_change(self) -> float:
        """The time at which the pod last reached a stage, changed a condition or was deleted. It is 0 without a pod."""
        if not self.data:
            return 0
        conditions = self.data["status"].get("conditions", [])
        transitions = (seconds(entry.get("lastTransitionTime")) for entry in conditions)
        return float(max(*self.times, deleted(self.data), *transitions))

    @cached_property
    def times(self) -> StageTimes:
        """The times of the pod's last start."""
        if not self.data:
            return StageTimes(0, 0, 0, 0, 0)
        started = _all_started_at(self.data)
        ready = _true_since(self.data, "Ready")
        if started and not ready:
            unready_since = seconds(condition(self.data, "Ready").get("lastTransitionTime"))
            if unready_since > started + 1:
                ready = started  # It has been ready, and the API no longer says since when.
        return StageTimes(
            created=created(self.data),
            scheduled=_true_since(self.data, "PodScheduled"),
            initialized=_true_since(self.data, "Initialized"),
            started=started,
            ready=ready,
        )


def first_of_each_creator(pods: Sequence[PodStatus]) -> list[PodStatus]:
    """Returns the first of these pods for each object that creates any of them."""
    by_creator = {pod.expected.creator: pod for pod in reversed(pods)}
    return list(reversed(by_creator.values()))


def _current_last(pod: Data) -> tuple[bool, str]:
    """Returns a sort key by which active pods follow the others, and newer pods follow older ones."""
    is_active = "deletionTimestamp" not in pod["metadata"] and pod["status"].get("phase") != "Failed"
    return is_active, pod["metadata"]["creationTimestamp"]


def _is_on_a_lost_node(pod: Data) -> bool:
    """Without readiness gates, only the node controller marks a pod unready whose containers are all ready."""
    return (
        condition(pod, "Ready").get("status") == "False"
        and not pod["spec"].get("readinessGates")
        and condition(pod, "ContainersReady").get("status") == "True"
        and pod["status"].get("phase") == "Running"
    )


def _true_since(pod: Data, condition_type: str) -> float:
    entry = condition(pod, condition_type)
    if entry.get("status") != "True":
        return 0
    return seconds(entry.get("lastTransitionTime"))


def _all_started_at(pod: Data) -> float:
    """Returns when the last of the pod's containers started, or 0 if one is still waiting."""
    start_times = []
    for status in pod["status"].get("containerStatuses", []):
        state = status.get("state", {})
        run = state.get("running") or state.get("terminated")
        if not run:
            return 0
        start_times.append(seconds(run.get("startedAt")))
    return max(start_times, default=0)
