"""MPI: a hostfile in each dialect. The leader runs mpirun; how it reaches the workers (sshd) is up to the image."""

import re
from collections.abc import Iterator, Mapping, Sequence

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.frameworks import hand_wired
from lwsboot.core.frameworks.contract import (
    CommandLine,
    Framework,
    InjectRules,
    Ports,
    Processes,
)
from lwsboot.core.frameworks.hostfiles import add_hostfiles, operators_hostfile
from lwsboot.core.frameworks.node_settings import NodeSettings
from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.model.command import Call
from lwsboot.core.model.pod import Fact

_HOST_FLAGS = ("H", "host", "hosts", "hostfile", "machinefile", "f")
_WITH_TWO_VALUES = ("mca", "gmca", "prtemca", "pmixmca", "omca", "env", "genv")
_WITH_A_VALUE = (
    *_HOST_FLAGS,
    *("x", "wdir", "wd", "path", "prefix", "bind-to", "map-by", "rank-by", "rankfile", "output", "output-filename"),
    *("tune", "launcher", "launcher-exec", "bootstrap", "iface", "localhost", "envlist", "genvlist", "display"),
)
_ON_A_WORKER = "every pod that runs mpirun starts the whole job"


def configure(setup: Setup) -> None:
    """Points mpirun at a hostfile, makes the leader wait for every pod, and refuses mpirun on a worker."""
    group = setup.group
    _choose_hostfile(setup)
    if setup.call:
        _count_processes(setup, setup.call.arguments)
    # Elastic Horovod finds its hosts through the operator's script.
    finds_hosts_itself = operators_hostfile(group) and any(
        "discover_hosts" in word for word in setup.draft.command or ()
    )
    if group.rank or finds_hosts_itself:
        setup.peers.awaited = ()
    else:
        setup.peers.awaited = group.members
    if group.rank and setup.call and not setup.call.repeated:
        setup.flags.forbid(setup.call.program, _ON_A_WORKER)
        setup.check.conflict(_ON_A_WORKER, "Run it only in the leader, and sshd in the workers.", "mpirun-on-worker")


def names_hosts(arguments: Sequence[str]) -> bool:
    """Returns whether mpirun is given its hosts, or a hostfile."""
    return any(flag.partition("=")[0] in _HOST_FLAGS for _, flag in _own_flags(arguments))


def process_counts(arguments: Sequence[str]) -> tuple[Fact | None, Fact | None]:
    """Returns the number of processes that mpirun is given in all, and for each host. A flag's first use counts."""
    given: dict[str, Fact] = {}
    for index, flag in _own_flags(arguments):
        if index + 1 < len(arguments):
            given.setdefault(flag, Fact(arguments[index + 1], arguments[index]))
    per_host = given.get("npernode") or given.get("N") or given.get("ppn")
    if not per_host and "map-by" in given:
        mapping = re.match(r"ppr:([^:]+):node", given["map-by"].value)
        if mapping:
            per_host = Fact(mapping[1], "--map-by")
    if per_host:
        return given.get("np"), per_host
    return given.get("np") or given.get("n"), None


def _own_flags(arguments: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Yields the index of each of mpirun's flags, and its name without dashes.

    An unknown flag with a value other than a number makes the program seem to start early. So after the program,
    only a flag of a single letter is taken for the program's own.
    """
    program_at = 0
    while program_at < len(arguments) and (arguments[program_at][:1] in "-$" or arguments[program_at].isdigit()):
        flag = arguments[program_at].lstrip("-")
        program_at += 1
        if flag in _WITH_TWO_VALUES:
            program_at += 2
        elif flag in _WITH_A_VALUE:
            program_at += 1
    for index, word in enumerate(arguments):
        flag = word.lstrip("-")
        if word.startswith("-") and (index < program_at or len(flag.partition("=")[0]) > 1):
            yield index, flag


def _choose_hostfile(setup: Setup) -> None:
    operators_path = operators_hostfile(setup.group)
    if operators_path:
        setup.workload.processes = None
        if setup.draft.inputs.pod.hostfile:
            setup.env.export("LWSBOOT_HOSTFILE", operators_path)
        return
    slots = setup.options.slots or 1
    setup.workload.processes = slots
    if not (setup.group.operator and _has_own_hosts(setup)):
        _give_hostfiles(setup, slots)


def _has_own_hosts(setup: Setup) -> bool:
    """Beside a default hostfile, Open MPI takes them for a choice among its hosts, and refuses any other spelling."""
    if setup.call:
        return names_hosts(setup.call.arguments)
    return bool(setup.given.variable("MPI_HOST"))


def _give_hostfiles(setup: Setup, slots: int) -> None:
    path = add_hostfiles(setup, slots)
    for prefix in ("OMPI_MCA_orte", "PRTE_MCA_prte"):  # These are for Open MPI 4 and 5.
        setup.env.export(f"{prefix}_default_hostfile", path)
    # Version 4 would connect to a peer's short name, which doesn't resolve. Version 5 uses full names anyway, but with
    # this set it takes the leader's own for another host.
    setup.env.export("OMPI_MCA_orte_keep_fqdn_hostnames", "true")
    setup.env.export("PRTE_MCA_prte_keep_fqdn_hostnames", "false")
    for name in ("HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"):
        setup.env.export(name, f"{path}.mpich")


def _count_processes(setup: Setup, arguments: tuple[str, ...]) -> None:
    total, per_host = process_counts(arguments)
    if not per_host and not total:
        per_host = _slots_in_scripts_hostfile(setup)
    setup.check.record("parallel size", per_host or total)
    setup.workload.pooled_processes = None
    if total:
        setup.workload.pooled_processes = whole_number(total.value)
    elif per_host:
        setup.workload.processes = whole_number(per_host.value)
    else:
        setup.workload.processes = setup.options.slots


def _slots_in_scripts_hostfile(setup: Setup) -> Fact | None:
    """A script may write a hostfile of its own, and mpirun then fills every slot."""
    slots = set()
    for call in setup.draft.inputs.parsed_command.calls:
        slots.update([word.removeprefix("slots=") for word in call.words if re.fullmatch("slots=[0-9]+", word)])
    if len(slots) == 1:
        return Fact(slots.pop(), "slots")
    return None


def _node_settings(call: Call, env: Mapping[str, str]) -> NodeSettings:
    names_a_peer = names_hosts(call.arguments) or hand_wired.is_wired_for("mpi", env)
    return NodeSettings(names_a_peer=names_a_peer, reads_variables=True)


FRAMEWORK = Framework(
    configure,
    CommandLine(node_settings=_node_settings),
    Ports(workers_use_fixed=True),
    processes=Processes(one_per_gpu=True, may_take_several_gpus=True, workers_outlive_leader=True),
    inject=InjectRules(why_not_in_place=lambda call: "an MPI worker may run the same script, and calls no launcher"),
)
