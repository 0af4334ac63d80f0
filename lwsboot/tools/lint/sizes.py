"""Rules for node counts, ranks and parallel sizes that don't fit the group or its GPUs."""

from collections import Counter
from collections.abc import Iterator

from lwsboot.core import frameworks
from lwsboot.core.base.errors import ConflictError
from lwsboot.core.base.wording import counted, some_of
from lwsboot.core.model.framework_config import DataParallelRange
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.note import Note
from lwsboot.tools.lint import entrypoint_flags, framework_configs, gpu_counts, job_pods, positions
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import commands
from lwsboot.tools.lint.job_pods import JobMember
from lwsboot.tools.lint.operators import counts_processes_as_pods
from lwsboot.tools.lint.startup import FLAG_EVENTS, SIZE_EVENTS, failed_start
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan.container import PlannedContainer


@rule(
    "flag-conflict",
    "error",
    Workload,
    "A flag or variable of the framework contradicts the group. For example, the node count isn't the number of pods, "
    "two pods have the same rank, or no pod has some rank",
    "Correct the value. If the container runs lwsboot, you can remove the setting, and lwsboot supplies it",
    commands("-- torchrun --nnodes 3 train.py", "-- torchrun train.py"),
)
def flag_conflict(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a flag or variable that contradicts the group, and a rank that no pod starts."""
    for container in containers:
        if not counts_processes_as_pods(container):  # That mistake has a rule of its own.
            yield from _conflicts(container, containers, FLAG_EVENTS)
        yield from entrypoint_flags.conflicts(container)
    for members in job_pods.jobs(containers):
        yield from _missing_rank(members, containers)


def _missing_rank(members: list[JobMember], containers: Containers) -> Iterator[Problem]:
    """Reports the first pod in which the script calls no launcher, although the other pods count on it."""
    ranked_pods = [position for _, position in members if job_pods.stated(position, "rank") is not None]
    node_counts = {job_pods.stated(position, "node count") for position in ranked_pods}
    if node_counts != {len(members)}:
        return
    for container, position in members:
        if position.skips_launcher and not job_pods.why_not_the_group(container, containers):
            pod = position.participant
            message = f"the script starts no launcher in {pod.name}, so the others wait for rank {pod.rank} for ever"
            fix = "Start it in every pod, or lower the node count."
            yield Problem(positions.of(container), message, fix, is_certain=not container.unread_script)
            return


@rule(
    "parallel-size",
    "error",
    Workload,
    "The parallel sizes, such as vLLM's `-tp` and `-pp`, can't be divided among the pods, or need more GPUs than the "
    "pods have. It is only a warning if they leave GPUs unused",
    "Make the product of the parallel sizes equal to the number of pods times the GPUs in each pod",
    commands("-- vllm serve my-model -tp 3", "-- vllm serve my-model -tp 2"),
)
def parallel_size(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports parallel sizes that don't divide among the pods, or that don't match the number of GPUs."""
    for container in containers:
        yield from _conflicts(container, containers, SIZE_EVENTS)
        if container.meets_peers and not job_pods.why_not_the_group(container, containers):
            for launch in container.launches:
                yield from _gpu_mismatch(container, launch, containers)
    if not any(_has_a_conflict(container) for container in containers):
        for members in job_pods.jobs(containers):
            yield from _uneven_data_parallel_ranges(members, containers)


def _has_a_conflict(container: PlannedContainer) -> bool:
    return any(note.event in (*FLAG_EVENTS, *SIZE_EVENTS) for note in container.notes.values())


def _gpu_mismatch(container: PlannedContainer, launch: Launch, containers: Containers) -> Iterator[Problem]:
    """Reports more processes than GPUs, or fewer where that doesn't look intended."""
    processes, devices, where = gpu_counts.of(container, launch, containers)
    if not devices or not processes or processes == devices:
        return
    used_frameworks = frameworks.of(launch)
    message = f"the command runs {counted(processes, 'process')} {where} on {counted(devices, 'GPU')}"
    if processes < devices:
        may_take_several = any(framework.processes.may_take_several_gpus for framework in used_frameworks)
        if may_take_several or gpu_counts.leaves_gpus_to_others(container, launch):
            return
        message += f", so {devices - processes} would idle"

    serves = any(framework.serves for framework in used_frameworks)
    sees_every_gpu = container.node["securityContext"]["privileged"].is_true()
    yield Problem(
        positions.of(container, _size_flag(container)),
        message,
        "Make the product of the parallel sizes equal to pods times GPUs.",
        is_certain=processes > devices and serves and not sees_every_gpu,
    )


def _uneven_data_parallel_ranges(members: list[JobMember], containers: Containers) -> Iterator[Problem]:
    """Reports a job in which the data-parallel ranks aren't each in exactly one pod."""
    ranges = sorted(position.data_parallel_range for _, position in members if position.data_parallel_range)
    container = members[-1].container
    if len(ranges) < len(members) or any(map(_has_missing_flags, containers)):
        return
    if job_pods.why_not_the_group(container, containers):
        return
    total = ranges[0].total
    if fault := _fault_in_ranges(ranges, total):
        yield Problem(
            positions.of(container, _size_flag(container)),
            f"there are {total} data-parallel ranks, but {fault}",
            "Make the pods' local sizes add up to the whole, each starting where the one before ends.",
        )


def _has_missing_flags(container: PlannedContainer) -> bool:
    return any(config.missing_flags for config in framework_configs.of(container))


def _fault_in_ranges(ranges: list[DataParallelRange], total: int) -> str:
    """Returns the first gap or overlap in the pods' sorted ranges, or their wrong sum, in words. It may be empty."""
    next_rank = 0
    for start, local, _ in ranges:
        if not local:
            continue
        if start > next_rank:
            return f"no pod runs rank {next_rank}"
        if start < next_rank:
            return f"two pods run rank {start}"
        next_rank += local
    if next_rank != total:
        return f"the {len(ranges)} pods run {next_rank}"
    return ""


def _conflicts(container: PlannedContainer, containers: Containers, events: tuple[str, ...]) -> Iterator[Problem]:
    """Reports the conflicts with these events that lwsboot would fail on, or warn of, in the container's pods."""
    failure = container.failure
    if failure and isinstance(failure.error, ConflictError) and failure.error.event in events:
        yield failed_start(container, failure)
    notes = [note for note in container.notes.values() if note.event in events]
    if not notes or container.independent or job_pods.why_not_the_group(container, containers):
        return
    for note in notes:
        if note.event != "no-parallel-size" or container.mode or _states_node_count(container):
            yield _conflict_problem(note, container, containers)


def _states_node_count(container: PlannedContainer) -> bool:
    return any("--nnodes" in config.given for config in framework_configs.of(container))


def _conflict_problem(note: Note, container: PlannedContainer, containers: Containers) -> Problem:
    if note.event in FLAG_EVENTS:
        node = positions.of(container, note.setting)
    else:
        node = positions.of(container, _size_flag(container))

    message = note.message
    has_real_pods = not container.workload.source.stand_ins
    if note.subject == "rank" and has_real_pods and (consequence := _consequence_for_ranks(container, containers)):
        message += f": {consequence}"

    if note.event == "no-parallel-size":
        is_certain = _runs_a_server(container)
    else:
        is_tolerated = container.mode and container.options and container.options.on_conflict == "warn"
        is_certain = container.meets_peers and not is_tolerated
    return Problem(node, message, "Make the command agree with the group's size and ranks.", is_certain)


def _runs_a_server(container: PlannedContainer) -> bool:
    return any(framework.serves for launch in container.launches for framework in frameworks.of(launch))


def _size_flag(container: PlannedContainer) -> str:
    """Returns the first flag or variable that gives a parallel size. It is empty if there is none."""
    for setting in framework_configs.checked_settings(container):
        if setting.subject == "parallel size":
            return setting.fact.source
    return ""


def _consequence_for_ranks(container: PlannedContainer, containers: Containers) -> str:
    """Returns, in words, which rank no pod takes in the container's job and which several take. It may be empty."""
    for members in job_pods.jobs(containers):
        if not any(member.container is container for member in members):
            continue
        ranks = job_pods.stated_ranks(members) or []
        missing_ranks = set(range(len(ranks))) - set(ranks)
        if not missing_ranks:
            continue
        consequence = f"no pod takes rank {min(missing_ranks)}"
        commonest_rank, count = Counter(ranks).most_common(1)[0]
        if count == 1:
            return consequence
        names = [member.position.participant.name for member in members]
        duplicates = [name for name, rank in zip(names, ranks, strict=True) if rank == commonest_rank]
        return f"{some_of(duplicates, limit=3)} each take rank {commonest_rank}, and {consequence}"
    return ""
