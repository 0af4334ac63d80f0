"""A Launch as JSON, for `show`, `plan` and group.json."""

from typing import Any

from lwsboot.core.base.masking import possible_secrets
from lwsboot.core.model.launch import Launch
from lwsboot.core.render.masked import shown_command, shown_env


def as_json(launch: Launch, with_peers: bool = True) -> dict[str, Any]:
    group, subgroup = launch.group, launch.group.subgroup
    return {
        "version": 1,
        "controller": group.controller,
        "scope": group.scope,
        "rank": group.rank,
        "size": group.size,
        "leader": group.leader.name,
        "peers": [peer.name for peer in group.members] if with_peers and group.member_list.is_named else None,
        "subgroup": subgroup and {"index": subgroup.number, "rank": subgroup.rank, "size": subgroup.size},
        "wait": launch.wait,
        "wait_port": launch.wait_port,
        **({"roll_call_port": launch.roll_call.port} if launch.roll_call else {}),
        "frameworks": list(launch.frameworks),
        "env": shown_env(launch),
        "unset": list(launch.unset),
        "command": shown_command(launch),
    }


def as_stored(launch: Launch) -> dict[str, Any]:
    """For group.json, which other containers read. Any value of the user's that could be a secret is masked in it."""
    ours = [fact.value for name, fact in launch.env.items() if launch.origins.get(name) in (None, "framework")]
    public = " ".join((*ours, *launch.added))
    hidden = {value for value in possible_secrets(launch.pod.env) if value not in public}
    return as_json(launch._replace(pod=launch.pod._replace(withheld=launch.pod.withheld | hidden)))
