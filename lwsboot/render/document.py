"""A Launch as JSON, for `show`, `plan` and group.json."""

from typing import Any

from lwsboot.model.launch import Launch
from lwsboot.render.shown import shown_command, shown_env


def as_json(launch: Launch, with_peers: bool = True) -> dict[str, Any]:
    group, subgroup = launch.group, launch.group.subgroup
    return {
        "version": 1,
        "controller": group.controller,
        "scope": group.scope,
        "rank": group.rank,
        "size": group.size,
        "leader": group.leader.name,
        "peers": [peer.name for peer in group.members] if with_peers and group.roster.is_named else None,
        "subgroup": subgroup and {"index": subgroup.number, "rank": subgroup.rank, "size": subgroup.size},
        "wait": launch.wait,
        "wait_port": launch.wait_port,
        **({"roll_call_port": launch.roll_call.port} if launch.roll_call else {}),
        "frameworks": list(launch.frameworks),
        "env": shown_env(launch),
        "unset": list(launch.unset),
        "command": shown_command(launch),
    }
