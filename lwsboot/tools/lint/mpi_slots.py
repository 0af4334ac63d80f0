"""The rule that compares mpirun's number of processes with the hostfile that an operator writes."""

import re
from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.base.wording import counted
from lwsboot.core.frameworks import mpi
from lwsboot.core.model.command import Call
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.pod import HOSTFILE, Fact
from lwsboot.tools.lint import positions
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import Example
from lwsboot.tools.manifest.kinds.contract.workload import Workload

# With these flags mpirun spreads its processes over the hosts, and doesn't fill one host's slots after another.
_SPREADING_FLAGS = re.compile(r"(?i)map-by[ =](node|ppr)|-(npersocket|pernode|bynode)\b")
_FIX = "Make the processes equal to workers times slots; without a number, Open MPI fills every slot."


class _Hostfile(NamedTuple):
    """An operator's hostfile, in which every host has the same number of slots."""

    hosts: int
    slots: int
    is_open_mpi: bool  # Open MPI writes `HOST slots=N`, and the others write `HOST:N`.


class _Request(NamedTuple):
    """The processes that a call of mpirun asks for. A number that it doesn't give is 0."""

    total: int
    per_host: int
    flag: str  # The flag that gives the total, or else the number for each host.
    may_oversubscribe: bool
    spreads: bool


@rule(
    "mpi-slots",
    "error",
    Workload,
    "`mpirun` asks for more processes than the workers have slots. It is only a warning if MPI allows that, or if "
    "there are so few processes that some workers get none",
    "Set `-np` to the number of workers times the slots of each. With Open MPI, you can also leave `-np` out",
    Example(
        "MPIJob",
        "container.command",
        ["mpirun", "-np", "2", "./train"],
        ["mpirun", "-np", "1", "./train"],
        {"spec.mpiReplicaSpecs.Worker.template.spec.containers.0.command": None},
    ),
)
def mpi_slots(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports an mpirun that starts more processes than the hostfile has slots, or so few that pods would idle."""
    for container in containers:
        for launch in container.launches:
            for call in _calls_with_operators_hostfile(launch):
                hostfile = _read_hostfile(launch.pod.hostfile)
                request = _read_request(launch, call)
                if request and (mismatch := _mismatch(request, hostfile)):
                    message, is_certain = mismatch
                    yield Problem(positions.of(container, request.flag, call), message, _FIX, is_certain)


def _calls_with_operators_hostfile(launch: Launch) -> Iterator[Call]:
    """Yields the calls of mpirun that are certain to run, and that take their hosts from the operator's hostfile."""
    if not launch.pod.hostfile:
        return
    for config in launch.framework_configs:
        call = config.call
        if config.framework != "mpi" or not call or call.repeated:
            continue
        if HOSTFILE in " ".join(call.arguments) or not mpi.names_hosts(call.arguments):
            yield call


def _read_hostfile(text: str) -> _Hostfile:
    lines = text.splitlines()
    slots = int(re.split("[=:]", lines[0])[-1])
    return _Hostfile(hosts=len(lines), slots=slots, is_open_mpi=" slots=" in lines[0])


def _read_request(launch: Launch, call: Call) -> _Request | None:
    """Returns what the call asks for. Returns None if a number is 0 or unknown, or if it starts several programs."""
    arguments = " ".join(call.arguments)
    if " : " in arguments:
        return None
    total_flag, per_host_flag = mpi.process_counts(call.arguments)
    total = _number_in(total_flag)
    per_host = _number_in(per_host_flag)
    if (total_flag and not total) or (per_host_flag and not per_host):
        return None

    flag = ""
    if given := total_flag or per_host_flag:
        flag = given.source
    variable_names = " ".join([*launch.pod.env, *call.assigned])
    may_oversubscribe = "oversubscri" in f"{arguments} {variable_names}".lower()
    return _Request(total, per_host, flag, may_oversubscribe, spreads=bool(_SPREADING_FLAGS.search(arguments)))


def _number_in(flag: Fact | None) -> int:
    if not flag:
        return 0
    return whole_number(flag.value) or 0


def _mismatch(request: _Request, hostfile: _Hostfile) -> tuple[str, bool] | None:
    """Returns a message if the processes don't fit the hostfile, and whether mpirun is certain to refuse them."""
    total = request.total
    per_host = request.per_host
    hosts, slots, is_open_mpi = hostfile
    capacity = f"the hostfile has {counted(hosts, 'host')} with {counted(slots, 'slot')} each"

    if per_host and total > per_host * hosts:
        message = f"mpirun starts {total} processes, at most {per_host} on a host, but {capacity}"
        return message, is_open_mpi and not request.may_oversubscribe

    processes = total or per_host * hosts
    if processes > hosts * slots and not request.may_oversubscribe and (is_open_mpi or not per_host):
        return f"mpirun starts {processes} processes, but {capacity}", is_open_mpi

    idle_hosts = hosts - ceil(total / _processes_per_used_host(request, slots))
    if total and idle_hosts > 0:
        consequence = f"{counted(idle_hosts, 'pod')} would idle"
        return f"mpirun starts {counted(total, 'process')}, but {capacity}, so {consequence}", False
    return None


def _processes_per_used_host(request: _Request, slots: int) -> int:
    """Returns how many processes mpirun puts on one host before it goes on to the next."""
    if request.per_host:
        return request.per_host
    if request.spreads:
        return 1
    return slots or 1
