"""Visits each running pod of a job, and reads its ranks' stacks in the best way that the container allows."""

import json
import posixpath
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal, NamedTuple

from lwsboot.core.watchdog import snapshots
from lwsboot.core.watchdog.snapshots import RankSnapshot
from lwsboot.tools.inject.additions import BUNDLED_PROGRAM
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.stacks import pod_exec, shell_probe
from lwsboot.tools.stacks.pod_exec import ExecError
from lwsboot.tools.status.api_client import ApiClient
from lwsboot.tools.status.cluster_reader import ClusterReader
from lwsboot.tools.status.connection import ClusterConnection
from lwsboot.tools.status.discovery import Query, find_workloads
from lwsboot.tools.status.group_status import GroupStatus, groups_of, likely_lwsboot_container
from lwsboot.tools.status.pod_status import PodStatus

_PODS_AT_ONCE = 16

Source = Literal["watchdog", "py-spy", "/proc"]


class PodStacks(NamedTuple):
    """What one pod has shown."""

    name: str
    source: Source | None  # It is None if the pod couldn't be read.
    ranks: list[RankSnapshot]
    problem: str = ""


class GroupStacks(NamedTuple):
    """One group, with its pods in rank order."""

    group: GroupStatus
    pods: list[PodStacks]


def collect(cluster: ApiClient, query: Query, container: str | None) -> list[GroupStacks]:
    """Returns the stacks of every group that the query means. Raises Error if the job or its pods can't be read."""
    reader = ClusterReader(cluster, query.namespace)
    groups = [group for workload in find_workloads(reader, query) for group in groups_of(workload, reader)]
    read_pod = partial(_read_pod, cluster.connection, container)
    pool = ThreadPoolExecutor(_PODS_AT_ONCE)
    try:
        pending = [pool.map(read_pod, group.pods) for group in groups]
        return [GroupStacks(group, list(pods)) for group, pods in zip(groups, pending, strict=True)]
    finally:
        pool.shutdown(cancel_futures=True)


def _read_pod(connection: ClusterConnection, container: str | None, pod: PodStatus) -> PodStacks:
    if not pod.data or not pod.running_containers:
        return PodStacks(pod.name, None, [], f"it doesn't run: its stage is {pod.stage}")
    container = container or likely_lwsboot_container(pod.data, pod.running_containers)
    if container not in pod.running_containers:
        return PodStacks(
            pod.name, None, [], f"it runs no container of that name, only {', '.join(pod.running_containers)}"
        )
    try:
        output = _run_probe(connection, pod.data, container, pod.expected.rank)
        source, ranks = _parse(output, pod.expected.rank)
    except ExecError as error:
        return PodStacks(pod.name, None, [], str(error))
    if not ranks:
        return PodStacks(pod.name, source, [], f"no rank runs in its container {container}")
    if not any(rank.stack for rank in ranks):
        source = "/proc"
    return PodStacks(pod.name, source, ranks)


def _run_probe(connection: ClusterConnection, pod: Data, container: str, pod_rank: int) -> str:
    programs = _lwsboot_programs(pod, container)
    with_shell = pod_exec.run(connection, pod, container, shell_probe.command(pod_rank, programs))
    if not with_shell.failure:
        return with_shell.stdout
    for program in programs:  # The image may have no shell.
        result = pod_exec.run(connection, pod, container, [program, snapshots.COMMAND, str(pod_rank)])
        if not result.failure:
            return result.stdout
    raise ExecError(f"neither `sh` nor lwsboot runs in it: {with_shell.failure}")


def _lwsboot_programs(pod: Data, container: str) -> list[str]:
    commands = [spec.get("command", []) for spec in pod["spec"]["containers"] if spec["name"] == container]
    named = [word for command in commands for word in command[:1] if posixpath.basename(word) == "lwsboot"]
    return list(dict.fromkeys([*named, BUNDLED_PROGRAM, "lwsboot"]))


def _parse(output: str, pod_rank: int) -> tuple[Source, list[RankSnapshot]]:
    if output.startswith("@"):
        return "py-spy", shell_probe.ranks_in(output, pod_rank)
    try:
        document = json.loads(output)
        ranks = snapshots.ranks_in(document)
    except (ValueError, RecursionError):
        raise ExecError("its answer can't be read") from None
    if document.get("source") == "watchdog":
        return "watchdog", ranks
    return "py-spy", ranks
