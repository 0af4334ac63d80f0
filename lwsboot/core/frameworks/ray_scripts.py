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
    setup.rejoining = "at any time"
    if setup.group.is_alone:
        return
    if call.program in _SERVING:
        _multi_node_serving(setup, call.arguments)
    elif call.program == "run_cluster.sh":
        _, head, role, *_ = (*call.arguments, "", "", "")
        check_role(
            setup, role if role == "--head" else None, Fact(head, "the head's address") if role == "--worker" else None
        )
    else:
        setup.read_flags(_SYMMETRIC)
        setup.expect_size(setup.given.get("--min-nodes"))  # Despite its name, it waits for just so many.
        setup.expect_leader(address := setup.given.get("--address"), any_member=True)
        setup.meets_at(address, address, _PORT)
        setup.need("--address", "it refuses to start")


def check_role(setup: Setup, head: str | None, address: Fact | None) -> None:
    """`head` is the word that makes this pod the head."""
    rank = setup.group.rank
    if head and rank:
        setup.conflict(f"{head} starts a cluster of its own, but this pod has rank {rank}")
    elif address and not rank and setup.is_literal(address) and setup.names_leader(address):
        setup.conflict(
            f"{address.source} is {quoted(address.value)}, which is this pod, so no pod would start the head"
        )
    elif not head:
        setup.expect_leader(address, any_member=True)


def _multi_node_serving(setup: Setup, arguments: tuple[str, ...]) -> None:
    """It takes only --name=value."""
    setup.read_flags(FlagSyntax({}))
    pairs = (word.partition("=") for word in arguments)
    given = {flag: Fact(value, flag) for flag, equals, value in pairs if equals and flag in _SERVING_FLAGS}
    role = arguments[0] if arguments else ""
    if role not in ("leader", "worker"):
        return
    needed = "--ray_cluster_size" if role == "leader" else "--ray_address"
    if needed not in given:
        setup.need(f"{needed}=...", "the script exits")
    address = given.get("--ray_address") if role == "worker" else None
    setup.expect_size(given.get("--ray_cluster_size") if role == "leader" else None)
    check_role(setup, "`leader`" if role == "leader" else None, address)
    setup.meets_at(address, given.get("--ray_port"), _PORT)


def only_leads(call: Call, size: int) -> bool:
    """Whether it does no more than lwsboot's own start of a head."""
    return call.program in _SERVING and call.arguments == ("leader", f"--ray_cluster_size={size}")


def only_joins(call: Call) -> str:
    """The head's address and port, if it does no more than `ray start --address`."""
    role, flag, *more = (*call.arguments, "", "")[: max(len(call.arguments), 2)]
    is_plain = call.program in _SERVING and role == "worker" and flag.startswith("--ray_address=") and not more
    return f"{flag.partition('=')[2]}:{_PORT}" if is_plain else ""
