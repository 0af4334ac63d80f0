"""Finds the failed runs of a pod's containers in its status."""

import signal
from collections.abc import Iterator
from typing import NamedTuple

from lwsboot.core import pod_causes
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status.objects import created, deleted, seconds

KILLED_CODES = (128 + signal.SIGKILL, 128 + signal.SIGTERM)

# The roles of a container, as messages name them.
CONTAINER = "container"
INIT_CONTAINER = "init container"
SIDECAR = "sidecar"


class ContainerExit(NamedTuple):
    """The end of one run of a container."""

    pod: Data
    container: str
    role: str
    state: Data  # The API's `terminated`.
    was_restarted: bool = False
    running_again_since: float = 0
    restarts: int = 0  # It counts the container's restarts, or else how often the pod has been replaced.

    @property
    def key(self) -> tuple[str, str, str]:
        """The values that identify this run from one report to the next."""
        run = self.state.get("containerID") or self.state.get("startedAt") or ""
        return self.pod["metadata"]["uid"], self.container, run

    @property
    def code(self) -> int:
        """The exit code of the container's process."""
        return int(self.state["exitCode"])

    @property
    def began(self) -> float:
        """The time at which the run began. If the API doesn't show it, this is the time of the exit."""
        return seconds(self.state.get("startedAt")) or self.time

    @property
    def time(self) -> float:
        """The time of the exit. If the API doesn't show it, this is the time of the pod's creation."""
        return seconds(self.state.get("finishedAt")) or created(self.pod)

    @property
    def is_out_of_memory(self) -> bool:
        """Whether the kernel's OOM killer ended the run."""
        return self.state.get("reason") == "OOMKilled"

    @property
    def follows_deletion(self) -> bool:
        """Whether the container ended after the deletion of its pod had begun."""
        metadata = self.pod["metadata"]
        if not metadata.get("deletionTimestamp") or self.was_restarted:
            return False
        has_grace_period = bool(metadata.get("deletionGracePeriodSeconds"))
        if self.code in (0, *KILLED_CODES):
            return not has_grace_period or self.time >= deleted(self.pod)
        return has_grace_period and self.time > deleted(self.pod)

    def __str__(self) -> str:
        if self.is_out_of_memory:
            return "OOMKilled"
        return f"exit {self.code}"


def exits_of(pod: Data) -> Iterator[ContainerExit]:
    """Yields the last exit of each container, if it was a failure. Where pods always restart, so is an exit with 0."""
    pod_status = pod["status"]
    if pod_status.get("phase") == "Succeeded":
        return
    always_restarts = pod["spec"].get("restartPolicy") == "Always"
    work_is_over = not always_restarts and _all_have_ended(pod_status.get("containerStatuses", []))
    for role, status in _statuses_with_roles(pod):
        state = status.get("state", {})
        terminated = state.get("terminated") or status.get("lastState", {}).get("terminated")
        if not terminated:
            continue
        if role == SIDECAR and work_is_over:  # The kubelet stops a sidecar then.
            continue
        if terminated.get("reason") == pod_causes.RESTARTING_ALL:  # It tells nothing about who failed.
            continue
        if terminated["exitCode"] or (always_restarts and role == CONTAINER):
            yield ContainerExit(
                pod,
                status["name"],
                role,
                terminated,
                was_restarted="terminated" not in state,
                running_again_since=seconds(state.get("running", {}).get("startedAt")),
                restarts=status.get("restartCount", 0),
            )


def _all_have_ended(statuses: list[Data]) -> bool:
    return bool(statuses) and all("terminated" in status.get("state", {}) for status in statuses)


def _statuses_with_roles(pod: Data) -> Iterator[tuple[str, Data]]:
    for status in pod["status"].get("containerStatuses", []):
        yield CONTAINER, status
    init_containers = pod["spec"].get("initContainers", [])
    sidecars = {container["name"] for container in init_containers if container.get("restartPolicy")}
    for status in pod["status"].get("initContainerStatuses", []):
        if status["name"] in sidecars:
            yield SIDECAR, status
        else:
            yield INIT_CONTAINER, status
