"""What one call of a launcher says about the nodes that it runs on."""

from typing import NamedTuple

from lwsboot.core.base.parsing import host_in, is_loopback
from lwsboot.core.command import flags
from lwsboot.core.command.flags import FlagSyntax
from lwsboot.core.model.command import Call


class NodeSettings(NamedTuple):
    """The node count, the rank and the peer that a call states. With the defaults, it states none."""

    nodes: str = ""  # The node count as it is written, or as a flag such as --standalone implies it.
    has_rank: bool = False
    is_given_a_rank: bool = False  # Its rendezvous assigns the ranks, so it needs none of its own.
    names_a_peer: bool = False  # It has an address that isn't loopback, or a list of hosts.
    may_hide_flags: bool = False  # A shell variable or a file may hold more flags.
    reads_variables: bool = False  # So lwsboot can complete it inside a script too.


def node_settings_from_flags(
    call: Call, syntax: FlagSyntax, count_flag: str, rank_flags: tuple[str, ...], peer_flags: tuple[str, ...]
) -> NodeSettings:
    """Reads the settings of a launcher that learns of its group from the flags with these names."""
    given = {flag: fact.value for flag, fact in flags.read(call.arguments, syntax).items()}
    peers = [host_in(given[flag]) for flag in peer_flags if flag in given]
    return NodeSettings(
        nodes=given.get(count_flag, ""),
        has_rank=any(flag in given for flag in rank_flags),
        names_a_peer=any(not is_loopback(host) for host in peers),
        may_hide_flags=call.in_script and flags.unclear(call.arguments, syntax) is not None,
    )
