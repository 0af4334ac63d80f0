"""The status of a group: the pods that succeed or fail together, and what is known about them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status import logs
from lwsboot.tools.status.cluster_reader import ClusterReader
from lwsboot.tools.status.found_workloads import FoundWorkload
from lwsboot.tools.status.live_lint import LiveLintResult
from lwsboot.tools.status.objects import containers_of, created, last_seen, seconds, secrets_of
from lwsboot.tools.status.pod_status import PodStatus

_MAX_LOGS_FOR_WAITS = 3


class GroupRestart(NamedTuple):
    """An event that tells of a restart of the group, and a pod that it blames."""

    event: Data
    pod: PodStatus


class GroupStatus:
    """One group, or all the groups of a workload whose groups fail together. Every check reads this."""

    def __init__(self, workload: FoundWorkload, name: str, pods: list[PodStatus], reader: ClusterReader) -> None:
        self.workload = workload
        self.live = workload.live
        self.pods = pods
        self.reader = reader
        self.key = (*workload.key, name)
        self.title = workload.title
        self.namespace = workload.live.workload.namespace
        self.by_host = {pod.expected.host: pod for pod in pods}
        self.now = reader.cluster.now()
        # These are set in later steps, before the checks run.
        self.lint = LiveLintResult()
        self.waits: list[tuple[PodStatus, logs.LoggedWait]] = []
        self.stalls: list[logs.LoggedStall] = []
        self.is_watched = False

    def pods_at(self, *stages: str) -> list[PodStatus]:
        """Returns the pods that are at one of these stages, in the group's order."""
        return [pod for pod in self.pods if pod.stage in stages]

    def pods_named(self, hosts: Sequence[str]) -> list[PodStatus]:
        """Returns the pods with these hosts, in the same order. It skips a host that isn't in the group."""
        return [self.by_host[host] for host in hosts if host in self.by_host]

    @property
    def looks_healthy(self) -> bool:
        """Whether every pod runs, has finished, or isn't due yet."""
        return len(self.pods_at("running", "finished", "later")) == len(self.pods)

    @property
    def is_known_to_work(self) -> bool:
        """Whether the group looks healthy, and probes confirm that for every running pod."""
        return all(_passes_probes(pod) or pod.stage in ("finished", "later") for pod in self.pods)

    @property
    def kubectl_arguments(self) -> str:
        """The arguments that name the workload in a kubectl command."""
        return f"{self.workload.shown_as.kubectl_name} {self.live.workload.name} -n {self.namespace}"

    @cached_property
    def events(self) -> list[Data]:
        """The events of the workload's own object, the oldest first."""
        return self.reader.events_of(self.live.data, f"involvedObject.kind={self.workload.kind.name}")

    @cached_property
    def restarts(self) -> list[GroupRestart]:
        """The group's restarts since the last change of its spec, the oldest first."""
        if not self.live.part_kind:  # A controller that owns its pods itself restarts no group.
            return []
        blamed = []
        for event in self.events:
            if last_seen(event) >= self.spec_changed_at and (name := self.live.blamed_for_restart(event)):
                blamed.append((event, name))
        if not blamed:
            return []
        # An event names a pod or a part. A part is represented by its first pod.
        by_name = {pod.expected.creator: pod for pod in reversed(self.pods)} | {pod.name: pod for pod in self.pods}
        return [GroupRestart(event, by_name[name]) for event, name in blamed if name in by_name]

    @property
    def spec_changed_at(self) -> float:
        """The time at which the workload was created, or its spec was last changed."""
        return seconds(self.live.data["metadata"].get("lastChange"))

    @property
    def has_been_changed(self) -> bool:
        """Whether the spec has been changed since the workload was created."""
        return bool(self.live.data["metadata"].get("generation", 1) > 1)

    @property
    def failed_at(self) -> float:
        """The time of the workload's latest condition, which for a job that has failed is its failure."""
        conditions = self.live.status.get("conditions") or []
        return max((seconds(condition.get("lastTransitionTime")) for condition in conditions), default=0)

    @property
    def unchanged_for(self) -> float:
        """The seconds since the group last made any progress."""
        creators = {pod.expected.creator for pod in self.pods}
        times = [created(self.live.parts.get(creator, self.live.data)) for creator in creators]
        times += (pod.last_change for pod in self.pods)
        if self.pods_at("not-created"):  # It may have been scaled, resumed or restarted a moment ago.
            times.append(self.spec_changed_at)
            times += (last_seen(restart.event) for restart in self.restarts)
        return self.now - max(times)

    @cached_property
    def secrets(self) -> set[str]:
        """The values to mask in the report. One pod of each template and revision shows them all."""
        samples = {(pod.expected.template.title, pod.revision): pod.data for pod in self.pods if pod.data}
        return secrets_of(samples.values())

    def find_waits(self) -> None:
        """Reads a few logs to set `waits` and `stalls`, and the stages of the pods in which lwsboot waits.

        The API doesn't show that: without a probe, a pod in which lwsboot waits is Ready, and so is a stalled one.
        """
        started = [pod for pod in self.pods_at("running", "unready", "init") if pod.running_containers]
        candidates = [pod for pod in started if not _passes_probes(pod)]
        for pod in dict.fromkeys([*filter(may_have_watchdog, _sample(started)), *_sample(candidates)]):
            if not pod.data or not self.reader.reserve_log_read():
                break
            lines = self.reader.log(pod.data, likely_lwsboot_container(pod.data, pod.running_containers))
            if stall := logs.stall_in(lines):
                self.stalls.append(stall)
            if pod in candidates and (wait := logs.wait_in(lines)):
                pod.stage = "roll-call" if wait.is_roll_call else "waiting"
                self.waits.append((pod, wait))
        if self.waits:
            waiter, wait = self.waits[0]
            _mark_roll_call(candidates, waiter, wait)


def _sample(pods: list[PodStatus]) -> list[PodStatus]:
    """Returns the pods whose logs are read: the first, the last, and then those after the first."""
    distinct = dict.fromkeys([*pods[:1], *pods[-1:], *pods[1:_MAX_LOGS_FOR_WAITS]])
    return list(distinct)[:_MAX_LOGS_FOR_WAITS]


def _mark_roll_call(candidates: list[PodStatus], waiter: PodStatus, wait: logs.LoggedWait) -> None:
    """Puts all pods that the waiter doesn't miss in the roll call, if its log counts exactly that many."""
    peers = [pod for pod in candidates if pod.expected.group == waiter.expected.group]
    present = [pod for pod in peers if pod.expected.host not in wait.awaited]
    if wait.pods_present == len(present):
        for pod in present:
            pod.stage = "roll-call"


def _passes_probes(pod: PodStatus) -> bool:
    """Returns whether the pod runs, and each of its containers has a probe that confirms it."""
    if pod.stage != "running" or not pod.data:
        return False
    containers = pod.data["spec"]["containers"]
    return all("readinessProbe" in container or "startupProbe" in container for container in containers)


def may_have_watchdog(pod: PodStatus) -> bool:
    """Returns whether the pod's spec mentions the watchdog. An image may turn it on without that."""
    if not pod.data:
        return False
    text = str(pod.data["spec"]["containers"])
    return "--watchdog" in text or "LWSBOOT_WATCHDOG" in text or "--fail-on-stall" in text


def likely_lwsboot_container(pod: Data, running: Sequence[str]) -> str:
    """It can only guess, since an image may have lwsboot as its ENTRYPOINT without a sign in the spec."""
    candidates = [container for container in containers_of(pod) if container["name"] in running]
    for container in candidates:
        if "lwsboot" in str([container.get(key) for key in ("image", "command", "args")]):
            return str(container["name"])
    for container in candidates:
        if container in pod["spec"]["containers"]:
            return str(container["name"])
    return str(candidates[-1]["name"])


def groups_of(workload: FoundWorkload, reader: ClusterReader) -> list[GroupStatus]:
    """Matches the workload's real pods to the expected ones, and divides them into groups."""
    live = workload.live
    attempts_by_host = defaultdict(list)
    for host, data in live.pods_with_hosts():
        attempts_by_host[host].append(data)
    pods_by_group = defaultdict(list)
    for expected in live.expected_pods():
        name = "" if live.groups_fail_together else expected.group
        pods_by_group[name].append(PodStatus(live, expected, attempts_by_host[expected.host]))
    return [GroupStatus(workload, name, pods, reader) for name, pods in pods_by_group.items()]
