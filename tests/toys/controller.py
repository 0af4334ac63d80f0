"""The pods of a Flock, which are told their places in variables."""

from lwsboot.core.controllers import facts
from lwsboot.core.controllers.contract import Controller
from lwsboot.core.model.group import Group, MemberList, member
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Pod


def derive(pod: Pod, options: Options) -> Group:
    """Returns the group of all birds of the flock."""
    rank = int(pod.env["FLOCK_PLACE"])
    size = int(pod.env["FLOCK_BIRDS"])
    zone = facts.find_zone(pod, options, None, alone=size == 1)
    member_list = MemberList(member(f"bird{place}", zone.suffix) for place in range(size))
    sources = {"rank": "FLOCK_PLACE", "size": "FLOCK_BIRDS", "names": zone.source}
    return Group(
        "flock",
        options.scope,
        member_list,
        rank,
        facts.whole_group(size, rank, member_list.members[0]),
        sources=sources,
    )


CONTROLLER = Controller(derive)
