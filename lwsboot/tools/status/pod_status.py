"""One seat of a group and the pod in it: its stage, its exits, and when it got how far."""

import signal
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from lwsboot.core import pod_causes
from lwsboot.core.base.masking import secrets_in
from lwsboot.core.base.secret_values import secret_values
from lwsboot.core.pod_causes import Cause, condition
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.live import CreationDelay, ExpectedPod, LiveWorkload
from lwsboot.tools.status import helper_containers
from lwsboot.tools.status.objects import created, deleted, seconds

KILLED = (128 + signal.SIGKILL, 128 + signal.SIGTERM)
_STAGES = {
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


class ContainerExit(NamedTuple):
    pod: Data
    container: str
    role: str  # container, init container or sidecar.
    state: Data  # The API's `terminated`.
    was_restarted: bool = False
    running_again_since: float = 0
    restarts: int = 0  # Of its container, or of its place in the group.

    @property
    def key(self) -> tuple[str, str, str]:
        run = self.state.get("containerID") or self.state.get("startedAt") or ""
        return self.pod["metadata"]["uid"], self.container, run

    @property
    def code(self) -> int:
        return int(self.state["exitCode"])

    @property
    def began(self) -> float:
        return seconds(self.state.get("startedAt")) or self.time

    @property
    def time(self) -> float:
        return seconds(self.state.get("finishedAt")) or created(self.pod)

    @property
    def is_out_of_memory(self) -> bool:
        return self.state.get("reason") == "OOMKilled"

    @property
    def follows_deletion(self) -> bool:
        metadata = self.pod["metadata"]
        if not metadata.get("deletionTimestamp") or self.was_restarted:
            return False
        has_grace_left = bool(metadata.get("deletionGracePeriodSeconds"))
        if self.code in (0, *KILLED):
            return not has_grace_left or self.time >= deleted(self.pod)
        return has_grace_left and self.time > deleted(self.pod)

    def __str__(self) -> str:
        return "OOMKilled" if self.is_out_of_memory else f"exit {self.code}"


class StageTimes(NamedTuple):
    """0 for what hasn't happened."""

    created: float
    scheduled: float
    initialized: float
    started: float
    ready: float


def exits_of(pod: Data) -> Iterator[ContainerExit]:
    """The last of each container, if it was a failure. Where pods always restart, so is an exit with 0."""
    status, must_last = pod["status"], pod["spec"].get("restartPolicy") == "Always"
    if status.get("phase") == "Succeeded":
        return
    main = status.get("containerStatuses", [])
    has_ended = not must_last and bool(main) and all("terminated" in each.get("state", {}) for each in main)
    sidecars = {each["name"] for each in pod["spec"].get("initContainers", []) if each.get("restartPolicy")}
    for each in (*main, *status.get("initContainerStatuses", [])):
        role = "container" if each in main else "sidecar" if each["name"] in sidecars else "init container"
        state = each.get("state", {})
        ended = state.get("terminated") or each.get("lastState", {}).get("terminated")
        if not ended or (role == "sidecar" and has_ended):  # The kubelet stops a sidecar once the work is over.
            continue
        if ended.get("reason") == pod_causes.RESTARTING_ALL:  # It tells nothing about who failed.
            continue
        if ended["exitCode"] or (must_last and role == "container"):
            again = seconds(state.get("running", {}).get("startedAt"))
            yield ContainerExit(
                pod, each["name"], role, ended, "terminated" not in state, again, each.get("restartCount", 0)
            )


def containers_of(pod: Data) -> list[Data]:
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]


def secrets_of(pod: Data) -> set[str]:
    """Those that its spec shows. What comes from a Secret can be known only by its looks."""
    found: set[str] = set()
    for each in containers_of(pod):
        found |= secret_values({entry["name"]: entry.get("value", "") for entry in each.get("env", [])})
        found |= secrets_in(" ".join([*each.get("command", []), *each.get("args", [])]))
    return found


class PodStatus:
    def __init__(self, live: LiveWorkload, seat: ExpectedPod, attempts: Sequence[Data]) -> None:
        self._live, self.seat = live, seat
        self.attempts = sorted(attempts, key=_newness)
        self.pod = self.attempts[-1] if attempts else None
        self.name: str = self.pod["metadata"]["name"] if self.pod else seat.host
        self.node: str | None = self.pod["spec"].get("nodeName") if self.pod else None
        self.revision = live.revision(self.pod) if self.pod else None
        self.stage = self._stage()  # Its log may show that it is `waiting`.

    @cached_property
    def cause(self) -> Cause | None:
        if not (pod := self.pod):
            return None
        is_unready = condition(pod, "Ready").get("status") == "False" and not pod["spec"].get("readinessGates")
        is_abandoned = is_unready and condition(pod, "ContainersReady").get("status") == "True"
        if is_abandoned and pod["status"].get("phase") == "Running":  # Only the node controller does that.
            message = f"{self.name} is on the node {self.node}, which has stopped reporting"
            return Cause("node-lost", message, f"see `kubectl describe node {self.node}`, or delete the pod")
        if not (cause := pod_causes.of_pod(pod)) and self.node and not pod["status"].get("containerStatuses"):
            return Cause(
                "pulling", f"{self.name} hasn't been started by {self.node} yet", "wait; if it stays, see that node"
            )
        return cause

    def _stage(self) -> str:
        if not self.pod:
            return self._stage_without_a_pod()
        if self.cause and self.cause.code == "finished":
            return "finished" if self.pod["status"]["phase"] == "Succeeded" else "failed"
        if self.cause:
            return _STAGES[self.cause.code]
        return "running" if pod_causes.is_ready(self.pod) or self._may_still_work else "unready"

    @property
    def _may_still_work(self) -> bool:
        """A pod is never ready again once one of its containers has finished, though that may be a helper."""
        ended = self.finished_containers
        if not ended or set(ended) & self.main_containers:
            return False
        statuses = self.pod["status"]["containerStatuses"] if self.pod else []
        return all(each.get("ready") or each["name"] in ended for each in statuses)

    @property
    def finished_containers(self) -> list[str]:
        """Those that have succeeded, and won't be started again."""
        if not self.pod or self.pod["spec"].get("restartPolicy") == "Always":
            return []
        statuses = self.pod["status"].get("containerStatuses", [])
        return [each["name"] for each in statuses if each.get("state", {}).get("terminated", {}).get("exitCode") == 0]

    @cached_property
    def main_containers(self) -> set[str]:
        return helper_containers.main_containers(self.seat.template)

    def _stage_without_a_pod(self) -> str:
        if self._live.is_done(self.seat):
            return "finished"
        if self._live.outcome:
            return "gone"
        return "later" if self.hold and self.hold.until_done else "not-created"

    @cached_property
    def hold(self) -> CreationDelay | None:
        return None if self.pod else self._live.creation_delay(self.seat)

    @property
    def restarts(self) -> int:
        if not self.pod:
            return 0
        own = sum(each.get("restartCount", 0) for each in self._statuses)
        return int(own + len(self.attempts) - 1 + self._live.earlier_starts(self.pod))

    @property
    def _statuses(self) -> list[Data]:
        status = self.pod["status"] if self.pod else {}
        return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]

    @property
    def running_containers(self) -> list[str]:
        return [each["name"] for each in self._statuses if "running" in each.get("state", {})]

    @property
    def unready_containers(self) -> list[str]:
        return [each["name"] for each in self._statuses if not each.get("ready")]

    @property
    def last_move(self) -> float:
        if not self.pod:
            return 0
        changes = (seconds(each.get("lastTransitionTime")) for each in self.pod["status"].get("conditions", []))
        return float(max(*self.times, deleted(self.pod), *changes))

    @property
    def restarts_in_place(self) -> int:
        return max((each.get("restartCount", 0) for each in self._statuses), default=0)

    @property
    def restarted_in_place_at(self) -> float:
        """When a restart rule last ended all its containers, or 0."""
        reasons = (each.get("lastState", {}).get("terminated", {}).get("reason") for each in self._statuses)
        if not self.pod or self.stage == "finished" or pod_causes.RESTARTING_ALL not in reasons:
            return 0
        return seconds(condition(self.pod, "AllContainersRestarting").get("lastTransitionTime")) or self.last_move

    @cached_property
    def exits(self) -> list[ContainerExit]:
        """Of its pod, and of the one that this replaced."""
        if self.stage == "finished":
            return []
        own = [*exits_of(self.pod)] if self.pod else []
        before = [each for pod in self.attempts[-2:-1] for each in exits_of(pod)]
        replacements = len(self.attempts) - 1
        return own or [each._replace(running_again_since=self.times.started, restarts=replacements) for each in before]

    @cached_property
    def times(self) -> StageTimes:
        if not (pod := self.pod):
            return StageTimes(0, 0, 0, 0, 0)

        def since(kind: str) -> float:
            found = condition(pod, kind)
            return seconds(found.get("lastTransitionTime")) if found.get("status") == "True" else 0

        statuses = pod["status"].get("containerStatuses", [])
        runs = [each.get("state", {}).get("running") or each.get("state", {}).get("terminated") for each in statuses]
        started = max(seconds(each.get("startedAt")) for each in runs) if runs and all(runs) else 0
        ready = since("Ready")
        if not ready and started and seconds(condition(pod, "Ready").get("lastTransitionTime")) > started + 1:
            ready = started  # It has been ready, and the API no longer says since when.
        return StageTimes(created(pod), since("PodScheduled"), since("Initialized"), started, ready)


def _newness(pod: Data) -> tuple[bool, str]:
    is_active = "deletionTimestamp" not in pod["metadata"] and pod["status"].get("phase") != "Failed"
    return is_active, pod["metadata"]["creationTimestamp"]
