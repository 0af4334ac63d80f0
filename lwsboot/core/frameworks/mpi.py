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
    group = setup.group
    setup.processes = setup.options.slots or 1
    if theirs := operators_hostfile(group):
        setup.processes = None
        if setup.pod.hostfile:
            setup.export("LWSBOOT_HOSTFILE", theirs)
    elif not (group.operator and _has_own_hosts(setup)):
        _give_hostfiles(setup, setup.processes)
    if setup.call:
        _count_processes(setup, setup.call.arguments)
    finds_hosts_itself = theirs and any("discover_hosts" in word for word in setup.command or ())  # Elastic Horovod.
    setup.needs = () if group.rank or finds_hosts_itself else group.members
    if group.rank and setup.call and not setup.call.repeated:
        setup.must_lose(setup.call.program, _ON_A_WORKER)
        setup.conflict(_ON_A_WORKER, "Run it only in the leader, and sshd in the workers.", "mpirun-on-worker")


def _own_flags(arguments: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Each with its place, and without its dashes. One of a single letter after the program is the program's.

    An unknown flag with a value other than a number makes the program seem to start early.
    """
    program_at = 0
    while program_at < len(arguments) and (arguments[program_at][:1] in "-$" or arguments[program_at].isdigit()):
        flag = arguments[program_at].lstrip("-")
        program_at += 1 + (2 if flag in _WITH_TWO_VALUES else flag in _WITH_A_VALUE)
    for at, word in enumerate(arguments):
        flag = word.lstrip("-")
        if word[:1] == "-" and (at < program_at or len(flag.partition("=")[0]) > 1):
            yield at, flag


def names_hosts(arguments: Sequence[str]) -> bool:
    return any(flag.partition("=")[0] in _HOST_FLAGS for _, flag in _own_flags(arguments))


def _node_settings(call: Call, env: Mapping[str, str]) -> NodeSettings:
    return NodeSettings(
        names_a_peer=names_hosts(call.arguments) or hand_wired.is_wired_for("mpi", env), reads_variables=True
    )


def _has_own_hosts(setup: Setup) -> bool:
    """Beside a default hostfile, Open MPI takes them for a choice among its hosts, and refuses any other spelling."""
    return names_hosts(setup.call.arguments) if setup.call else bool(setup.variable("MPI_HOST"))


def _give_hostfiles(setup: Setup, slots: int) -> None:
    path = add_hostfiles(setup, slots)
    for prefix in ("OMPI_MCA_orte", "PRTE_MCA_prte"):  # Open MPI 4 and 5.
        setup.export(f"{prefix}_default_hostfile", path)
    # Version 4 would dial a peer's short name, which doesn't resolve. Version 5 dials full names anyway, but with this
    # set it takes the leader's own for another host.
    setup.export("OMPI_MCA_orte_keep_fqdn_hostnames", "true")
    setup.export("PRTE_MCA_prte_keep_fqdn_hostnames", "false")
    for name in ("HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"):
        setup.export(name, f"{path}.mpich")


def process_counts(arguments: Sequence[str]) -> tuple[Fact | None, Fact | None]:
    """In all, and on each host. The first of each flag counts."""
    flags = reversed(list(_own_flags(arguments)))
    given = {flag: Fact(arguments[at + 1], arguments[at]) for at, flag in flags if at + 1 < len(arguments)}
    mapping = given.get("map-by")
    per_node = re.match(r"ppr:([^:]+):node", mapping.value) if mapping else None
    each = given.get("npernode") or given.get("N") or given.get("ppn") or (per_node and Fact(per_node[1], "--map-by"))
    return given.get("np") or (None if each else given.get("n")), each or None


def _count_processes(setup: Setup, arguments: tuple[str, ...]) -> None:
    total, each = process_counts(arguments)
    written = {
        word[6:] for call in setup.parsed_command.calls for word in call.words if re.fullmatch("slots=[0-9]+", word)
    }
    if not each and not total and len(written) == 1:  # The script makes a hostfile, and every slot is filled.
        each = Fact(written.pop(), "slots")
    setup.claim("parallel size", each or total)
    setup.pooled_processes = whole_number(total.value) if total else None
    if each and not total:
        setup.processes = whole_number(each.value)
    elif not each and not total:
        setup.processes = setup.options.slots


FRAMEWORK = Framework(
    configure,
    CommandLine(node_settings=_node_settings),
    Ports(workers_use_fixed=True),
    processes=Processes(one_per_gpu=True, may_take_several_gpus=True, workers_outlive_leader=True),
    inject=InjectRules(why_not_in_place=lambda call: "an MPI worker may run the same script, and calls no launcher"),
)
