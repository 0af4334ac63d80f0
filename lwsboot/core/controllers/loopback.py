"""Under `lwsboot local`, all pods share one host, and each has ports of its own."""

from collections.abc import Mapping

from lwsboot.core.model.group import Group, MemberList

_ADDRESS = "127.0.0.1"


def move_group(group: Group, port_offsets: Mapping[str, int]) -> Group:
    """Returns the group with every member at the loopback address. The offsets are by each pod's full name."""
    members = [peer._replace(address=_ADDRESS, port_offset=port_offsets.get(peer.name, 0)) for peer in group.members]
    return group._replace(member_list=MemberList(members), whole=group.whole._replace(leader=_ADDRESS))
