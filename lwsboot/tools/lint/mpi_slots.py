"""mpirun's number of processes, against the hostfile that an operator writes."""

import re
from collections.abc import Iterator
from math import ceil

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.base.wording import counted
from lwsboot.core.frameworks import mpi
from lwsboot.core.model.command import Call
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.pod import HOSTFILE
from lwsboot.tools.lint import positions
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import Example
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan.container import PlannedContainer

_SPREADS = re.compile(r"(?i)map-by[ =](node|ppr)|-(npersocket|pernode|bynode)\b")


@rule(
    "mpi-slots",
    "error",
    Workload,
    "`mpirun -np` is above workers times slots; a warning if it leaves workers idle, or MPI lets it pass",
    "Make them equal, or leave `-np` out",
    Example(
        "MPIJob",
        "container.command",
        ["mpirun", "-np", "2", "./train"],
        ["mpirun", "-np", "1", "./train"],
        {"spec.mpiReplicaSpecs.Worker.template.spec.containers.0.command": None},
    ),
)
def mpi_slots(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in containers:
        for launch in (each for each in container.launches if each.pod.hostfile):
            for call in (each.call for each in launch.framework_configs if each.framework == "mpi" and each.call):
                is_theirs = HOSTFILE in " ".join(call.arguments) or not mpi.names_hosts(call.arguments)
                if is_theirs and not call.repeated:
                    yield from _against_hostfile(container, launch, call)


def _against_hostfile(container: PlannedContainer, launch: Launch, call: Call) -> Iterator[Problem]:
    lines, words = launch.pod.hostfile.splitlines(), " ".join(call.arguments)
    hosts, slots = len(lines), int(re.split("[=:]", lines[0])[-1])
    total_flag, each_flag = mpi.process_counts(call.arguments)
    total, each = (whole_number(fact.value) if fact else None for fact in (total_flag, each_flag))
    if (total_flag and not total) or (each_flag and not each) or " : " in words:
        return
    room = f"the hostfile has {counted(hosts, 'host')} with {counted(slots, 'slot')} each"
    settings = f"{words} {' '.join({**launch.pod.env, **call.assigned})}".lower()
    may_oversubscribe, is_open_mpi = "oversubscri" in settings, " slots=" in lines[0]
    node = positions.of(container, (total_flag or each_flag or ("", ""))[1], call)
    fix = "Make the processes equal to workers times slots; without a number, Open MPI fills every slot."
    wanted = total or (each or 0) * hosts
    if total and each and total > each * hosts:
        message = f"mpirun starts {total} processes, at most {each} on a host, but {room}"
        yield Problem(node, message, fix, is_certain=is_open_mpi and not may_oversubscribe)
    elif wanted > hosts * slots and not may_oversubscribe and (is_open_mpi or not each):
        yield Problem(node, f"mpirun starts {wanted} processes, but {room}", fix, is_certain=is_open_mpi)
    elif total and (used := ceil(total / (each or (1 if _SPREADS.search(words) else slots or 1)))) < hosts:
        message = f"mpirun starts {counted(total, 'process')}, but {room}, so {counted(hosts - used, 'pod')} would idle"
        yield Problem(node, message, fix, is_certain=False)
