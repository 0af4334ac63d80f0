"""Counts and ranks that don't fit the group, or its GPUs."""

from collections import Counter
from collections.abc import Iterator

from lwsboot.core import frameworks
from lwsboot.core.base.errors import ConflictError
from lwsboot.core.base.wording import counted, some_of
from lwsboot.core.model.framework_config import FrameworkConfig
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.note import Note
from lwsboot.tools.lint import job_pods, positions
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import commands
from lwsboot.tools.lint.operators import counts_processes_as_pods
from lwsboot.tools.lint.startup import FLAG_EVENTS, SIZE_EVENTS, failed_start
from lwsboot.tools.manifest.containers import gpus
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan.container import PlannedContainer

_CONFINING = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


@rule(
    "flag-conflict",
    "error",
    Workload,
    "A flag or variable contradicts the group: a node count, or a rank that is taken twice or missing",
    "Correct it, or leave it to lwsboot",
    commands("-- torchrun --nnodes 3 train.py", "-- torchrun train.py"),
)
def flag_conflict(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in containers:
        if not counts_processes_as_pods(container):  # That has a rule of its own.
            yield from _conflicts(container, containers, FLAG_EVENTS)
    for seats in job_pods.jobs(containers):
        yield from _missing_rank(seats, containers)


def _missing_rank(seats: list[job_pods.JobMember], containers: Containers) -> Iterator[Problem]:
    """Where a script has no call for one of the pods that the others count on."""
    counting = [seat for seat in seats if job_pods.stated(seat.standing, "rank") is not None]
    counts = {job_pods.stated(seat.standing, "node count") for seat in counting}
    for container, standing in seats if counts == {len(seats)} else ():
        if standing.skips_launcher and not job_pods.why_not_the_group(container, containers):
            pod = standing.participant
            message = f"the script starts no launcher in {pod.name}, so the others wait for rank {pod.rank} for ever"
            fix = "Start it in every pod, or lower the node count."
            yield Problem(positions.of(container), message, fix, is_certain=not container.unread_script)
            return


@rule(
    "parallel-size",
    "error",
    Workload,
    "Parallel sizes don't divide among the pods, or need more GPUs than they have; with fewer, a warning",
    "Make their product pods times GPUs",
    commands("-- vllm serve my-model -tp 3", "-- vllm serve my-model -tp 2"),
)
def parallel_size(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in containers:
        yield from _conflicts(container, containers, SIZE_EVENTS)
        if container.meets_peers and not job_pods.why_not_the_group(container, containers):
            for launch in container.launches:
                yield from _gpus(container, launch, containers)
    if not any(note.event in (*FLAG_EVENTS, *SIZE_EVENTS) for each in containers for note in each.notes.values()):
        for seats in job_pods.jobs(containers):
            yield from _uneven_shares(seats, containers)


def _uneven_shares(seats: list[job_pods.JobMember], containers: Containers) -> Iterator[Problem]:
    """Each data-parallel rank must be in exactly one pod."""
    shares = sorted(share for seat in seats if (share := seat.standing.data_parallel_range))
    container = seats[-1].container
    lacks = (
        wiring.missing_flags for each in containers for launch in each.launches for wiring in launch.framework_configs
    )
    if len(shares) < len(seats) or any(lacks) or job_pods.why_not_the_group(container, containers):
        return
    total, reached = shares[0].total, 0
    for start, local, _ in (each for each in shares if each.local):
        if start != reached:
            fault = f"no pod runs rank {reached}" if start > reached else f"two pods run rank {start}"
            break
        reached += local
    else:
        fault = f"the {len(seats)} pods run {reached}" if reached != total else ""
    if fault:
        yield Problem(
            positions.of(container, _size_flag(container)),
            f"there are {total} data-parallel ranks, but {fault}",
            "Make the pods' local sizes add up to the whole, each starting where the one before ends.",
        )


def _conflicts(container: PlannedContainer, containers: Containers, events: tuple[str, ...]) -> Iterator[Problem]:
    failure = container.failure
    if failure and isinstance(failure.error, ConflictError) and failure.error.event in events:
        yield failed_start(container, failure)
    notes = [note for note in container.notes.values() if note.event in events and not container.independent]
    if notes and job_pods.why_not_the_group(container, containers):
        return
    serves = any(each.serves for launch in container.launches for each in frameworks.of(launch))
    is_accepted = container.mode and container.options and container.options.on_conflict == "warn"
    for note in notes:
        lacks_size = note.event == "no-parallel-size"
        if container.mode or not lacks_size or _states_node_count(container):
            yield Problem(
                positions.of(container, note.setting if events == FLAG_EVENTS else _size_flag(container)),
                _with_ranks(note, container, containers),
                "Make the command agree with the group's size and ranks.",
                is_certain=serves if lacks_size else container.meets_peers and not is_accepted,
            )


def _states_node_count(container: PlannedContainer) -> bool:
    wirings = (wiring for launch in container.launches for wiring in launch.framework_configs)
    return any("--nnodes" in wiring.given for wiring in wirings)


def _size_flag(container: PlannedContainer) -> str:
    claims = (
        claim
        for launch in container.launches
        for wiring in launch.framework_configs
        for claim in wiring.checked_settings
    )
    return next((claim.fact.source for claim in claims if claim.subject == "parallel size"), "")


def _with_ranks(note: Note, container: PlannedContainer, containers: Containers) -> str:
    """Its message, and for a rank what that means to the job."""
    own = (seats for seats in job_pods.jobs(containers) if any(seat.container is container for seat in seats))
    for seats in own if note.subject == "rank" else ():
        ranks = job_pods.stated_ranks(seats) or []
        if missing := sorted(set(range(len(ranks))) - set(ranks)):
            [(rank, takers)] = Counter(ranks).most_common(1)
            names = [seat.standing.participant.name for seat, own in zip(seats, ranks, strict=True) if own == rank]
            twice = f"{some_of(names, limit=3)} each take rank {rank}, and " if takers > 1 else ""
            return f"{note.message}: {twice}no pod takes rank {missing[0]}"
    return note.message


def process_count(container: PlannedContainer, launch: Launch, containers: Containers) -> tuple[int | None, int, str]:
    """The processes that each want a GPU, the GPUs that they have, and where."""
    starters = [
        each
        for each in launch.framework_configs
        if each.call and frameworks.named(each.framework).processes.one_per_gpu
    ]
    is_sure = bool(starters) and all(each.sees_all or _states_processes(each) for each in starters)
    if not launch.pooled_processes:
        return launch.processes if is_sure else None, gpus(container.node), "in each pod"
    workers = next((each for each in containers if any(other.group.rank for other in each.launches)), container)
    total = gpus(container.node) + gpus(workers.node) * (launch.group.size - 1)
    processes = launch.pooled_processes if is_sure and not launch.group.rank else None
    return processes, total, f"over {counted(launch.group.size, 'pod')}"


def _states_processes(wiring: FrameworkConfig) -> bool:
    """A launcher has one flag for it, so no hidden one can multiply it."""
    is_stated = any(each.subject == "parallel size" and each.is_known for each in wiring.checked_settings)
    return is_stated and not frameworks.named(wiring.framework).serves


def leaves_gpus_to_others(container: PlannedContainer, launch: Launch) -> bool:
    """Whether a launcher is given only some of the pod's GPUs, or has others beside it."""
    environments = [{**launch.pod.env, **each.call.assigned} for each in launch.framework_configs if each.call]
    lists = [env[name].split(",") for env in environments for name in _CONFINING if name in env]
    is_confined = any(len(visible) < gpus(container.node) for visible in lists)
    found = frameworks.each_launcher(launch.parsed_command.calls)
    starters = [call for name, call in found if frameworks.named(name).processes.one_per_gpu]
    return is_confined or (len(starters) > 1 and any(call.in_background for call in starters))


def _gpus(container: PlannedContainer, launch: Launch, containers: Containers) -> Iterator[Problem]:
    processes, devices, where = process_count(container, launch, containers)
    if not devices or not processes or processes == devices:
        return
    used, too_many = frameworks.of(launch), processes > devices
    may_be_meant = any(each.processes.may_take_several_gpus for each in used) or leaves_gpus_to_others(
        container, launch
    )
    if too_many or not may_be_meant:
        remark = "" if too_many else f", so {devices - processes} would idle"
        sees_every_gpu = container.node["securityContext"]["privileged"].is_true()
        yield Problem(
            positions.of(container, _size_flag(container)),
            f"the command runs {counted(processes, 'process')} {where} on {counted(devices, 'GPU')}{remark}",
            "Make the product of the parallel sizes equal to pods times GPUs.",
            is_certain=too_many and any(each.serves for each in used) and not sees_every_gpu,
        )
