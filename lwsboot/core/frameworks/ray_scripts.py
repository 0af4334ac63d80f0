"""Programs that start Ray by themselves: vLLM's two scripts, and `ray symmetric-run`. lwsboot only checks them."""

from lwsboot.core.base.wording import quoted
from lwsboot.core.command.flags import FlagSyntax
from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.model.command import Call
from lwsboot.core.model.pod import Fact

_SERVING = ("multi-node-serving.sh", "ray_init.sh")  # LWS's examples had it under the second name.
SCRIPTS = (*_SERVING, "run_cluster.sh")
_PORT = 6379
_SERVING_FLAGS = ("--ray_address", "--ray_cluster_size", "--ray_port")
_SYMMETRIC = FlagSyntax(dict.fromkeys(("--address", "--min-nodes"), ()), abbreviations=False)


def check(setup: Setup, call: Call) -> None:
    """Checks that the program's role, size and address fit the group."""
    setup.peers.rejoining = "at any time"
    if setup.group.is_alone:
        return
    if call.program in _SERVING:
        _check_multi_node_serving(setup, call.arguments)
    elif call.program == "run_cluster.sh":
        _check_run_cluster(setup, call.arguments)
    else:
        _check_symmetric_run(setup)


def check_role(setup: Setup, head_word: str | None, address: Fact | None) -> None:
    """Checks that only the leader starts a head. `head_word` is the argument that makes this pod one, if it has any."""
    rank = setup.group.rank
    if head_word and rank:
        cause = f"{head_word} starts a cluster of its own, but this pod has rank {rank}"
        setup.check.conflict(cause, setting=head_word)
    elif address and rank == 0 and setup.given.names_leader(address):
        cause = f"{address.source} is {quoted(address.value)}, which is this pod, so no pod would start the head"
        setup.check.conflict(cause, setting=address.source)
    elif not head_word:
        setup.check.leader(address, any_member=True)


def _check_run_cluster(setup: Setup, arguments: tuple[str, ...]) -> None:
    _image, head_address, role, *_ = (*arguments, "", "", "")
    if role == "--head":
        check_role(setup, role, None)
    elif role == "--worker":
        check_role(setup, None, Fact(head_address, "the head's address"))


def _check_symmetric_run(setup: Setup) -> None:
    setup.given.read_flags(_SYMMETRIC)
    address = setup.given.get("--address")
    setup.check.size(setup.given.get("--min-nodes"))  # Despite the flag's name, it waits for exactly that many.
    setup.check.leader(address, any_member=True)
    setup.set_rendezvous(address, address, _PORT)
    setup.flags.require("--address", "it refuses to start")


def _check_multi_node_serving(setup: Setup, arguments: tuple[str, ...]) -> None:
    setup.given.read_flags(FlagSyntax({}))  # This only finds out whether a variable may hide flags.
    given = {}
    for word in arguments:
        flag, equals, value = word.partition("=")
        if equals and flag in _SERVING_FLAGS:  # The script takes only the form --name=value.
            given[flag] = Fact(value, flag)
    if arguments[:1] == ("leader",):
        if "--ray_cluster_size" not in given:
            setup.flags.require("--ray_cluster_size=...", "the script exits")
        setup.check.size(given.get("--ray_cluster_size"))
        check_role(setup, "`leader`", None)
        setup.set_rendezvous(None, given.get("--ray_port"), _PORT)
    elif arguments[:1] == ("worker",):
        if "--ray_address" not in given:
            setup.flags.require("--ray_address=...", "the script exits")
        check_role(setup, None, given.get("--ray_address"))
        setup.set_rendezvous(given.get("--ray_address"), given.get("--ray_port"), _PORT)


def only_leads(call: Call, size: int) -> bool:
    """Returns whether the call does no more than lwsboot's own start of a head."""
    return call.program in _SERVING and call.arguments == ("leader", f"--ray_cluster_size={size}")


def only_joins(call: Call) -> str:
    """Returns the head's address and port if the call does no more than `ray start --address`, and else nothing."""
    if call.program not in _SERVING or len(call.arguments) != 2:
        return ""
    role, flag = call.arguments
    if role == "worker" and flag.startswith("--ray_address="):
        return f"{flag.partition('=')[2]}:{_PORT}"
    return ""
