"""Decides which pod failed first. When one pod fails, its peers follow, and the clock alone can't tell them apart."""

from collections.abc import Sequence

from lwsboot.core.base.wording import some_of
from lwsboot.tools.manifest.kinds.contract.data import host_of
from lwsboot.tools.status import exit_causes, logs, removals
from lwsboot.tools.status.failures import ContainerFailure
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.pod_status import PodStatus
from lwsboot.tools.status.verdict import Verdict


def culprit(failures: Sequence[ContainerFailure], group: GroupStatus) -> Verdict | None:
    """Returns the verdict on the pod that was removed or failed first, or None if all are victims."""
    if removal := removals.cause_of(failures, group):
        return removals.verdict_on(removal, failures, group)
    first = min(failures, key=lambda failure: failure.blame_order, default=None)
    if not first or first.is_victim or _is_probably_a_victim(first, failures):
        return None
    worker = _worker_named_by_mpirun(first, group)
    if worker and worker.name != first.name:
        worker_failures = [failure for failure in failures if failure.name == worker.name and not failure.is_victim]
        return culprit(worker_failures, group) or _rank_failed(first, worker)
    cause = exit_causes.explain(first, group)
    message = "; ".join([cause.message, *_describe_other_pods(first, failures)])
    return Verdict(cause.code, first.name, message, cause.fix, "failing", first.errors.lines)


def _is_probably_a_victim(first: ContainerFailure, failures: Sequence[ContainerFailure]) -> bool:
    """Where there are known victims, one of several failures with unread logs is likelier to be one more of them."""
    if not first.is_unread or first.exit.is_out_of_memory:
        return False
    unread = [failure for failure in failures if failure.is_unread]
    return len(unread) > 1 and any(failure.is_victim for failure in failures)


def _describe_other_pods(first: ContainerFailure, failures: Sequence[ContainerFailure]) -> list[str]:
    """Returns a clause on the victims, and one on the pods that have also failed by themselves."""
    others = [failure for failure in failures if failure.name != first.name]
    also_failed = dict.fromkeys(failure.name for failure in others if not failure.is_victim)
    victims = dict.fromkeys(failure.name for failure in others if failure.name not in also_failed)
    clauses = []
    if victims:
        clauses.append(f"{some_of(list(victims), limit=3)} only followed")
    if also_failed:
        clause = f"{some_of(list(also_failed), limit=3)} failed too"
        if not first.log and not first.exit.is_out_of_memory:
            clause += ", and only their timestamps show which failed first"
        clauses.append(clause)
    return clauses


def _worker_named_by_mpirun(launcher: ContainerFailure, group: GroupStatus) -> PodStatus | None:
    rank = launcher.errors.failed_rank
    if not rank:
        return None
    if worker := group.by_host.get(rank.host.partition(".")[0]):
        return worker
    for pod in group.pods:
        if pod.data and pod.data["status"].get("podIP") == rank.host:
            return pod
    return None


def _rank_failed(launcher: ContainerFailure, worker: PodStatus) -> Verdict:
    rank = launcher.errors.failed_rank
    assert rank
    message = f"an MPI rank failed in {worker.name}; {launcher.name} only reports it: {rank.message}"
    fix = (
        f"look for that rank's error in the log of {launcher.name}; "
        f"if it was killed, check the memory limit of {worker.name} and the log of the node {worker.node}"
    )
    return Verdict("crash", worker.name, message, fix, "failing", launcher.errors.lines)


def lost_peer(failures: Sequence[ContainerFailure], group: GroupStatus) -> Verdict | None:
    """Returns the verdict for a group in which every failure is a victim's. It blames none of them."""
    victims = [failure for failure in failures if failure.errors.lost_peer and not failure.exit.follows_deletion]
    if not victims:
        return None
    first = min(victims, key=lambda failure: failure.exit.time)
    failed_names = {failure.name for failure in failures}
    if len(failed_names) == 1 and _has_lost_something_else(first, group):
        errors = first.errors._replace(own_error=first.errors.lost_peer)
        return culprit([first._replace(log=errors)], group)
    message = f"{first.name} failed because it lost a peer, and no exit shows why"
    fix = "check the network between the pods, and their nodes"
    if suspects := _silent_pods(first, failures, group):
        fix = f"see whether {some_of(suspects, limit=3)} hung, ended early or was deleted"
    return Verdict("lost-peer", None, message, fix, "failing", first.errors.lines)


def _silent_pods(first: ContainerFailure, failures: Sequence[ContainerFailure], group: GroupStatus) -> list[str]:
    """Returns the pods that have reported no failure: by name, or by host name if the pod has since been replaced."""
    reported = [failure for failure in failures if failure.errors.lost_peer or not failure.was_only_deleted]
    reporters = {host_of(failure.exit.pod) for failure in reported}
    names = []
    for pod in group.pods:
        if pod.name in reporters or pod.expected.host in reporters:
            continue
        if pod.times.created > first.exit.time:
            names.append(pod.expected.host)
        else:
            names.append(pod.name)
    return names


def _has_lost_something_else(failure: ContainerFailure, group: GroupStatus) -> bool:
    """If no peer is gone, the lost connection was to something else, such as a database."""
    if logs.is_about_a_peer(failure.errors.lost_peer):
        return False
    peers = [pod for pod in group.pods if pod.name != failure.name and pod.stage != "gone"]
    return all(pod.running_containers and 0 < pod.times.started <= failure.exit.time for pod in peers)
