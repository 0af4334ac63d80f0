"""A Launch as JSON, for `show`, `plan` and group.json."""

from typing import Any

from lwsboot.core.base.secret_values import possible_secrets
from lwsboot.core.model.launch import Launch
from lwsboot.core.render.masked import shown_command, shown_env


def as_json(launch: Launch, with_peers: bool = True) -> dict[str, Any]:
    """Returns the Launch in version 1 of the format, with secrets masked."""
    group = launch.group
    document: dict[str, Any] = {
        "version": 1,
        "controller": group.controller,
        "scope": group.scope,
        "rank": group.rank,
        "size": group.size,
        "leader": group.leader.name,
        "peers": None,
        "subgroup": None,
        "wait": launch.wait,
        "wait_port": launch.wait_port,
    }
    if with_peers and group.member_list.is_named:
        document["peers"] = [peer.name for peer in group.members]
    if group.subgroup:
        document["subgroup"] = {
            "index": group.subgroup.number,
            "rank": group.subgroup.rank,
            "size": group.subgroup.size,
        }
    if launch.roll_call:
        document["roll_call_port"] = launch.roll_call.port
    document["frameworks"] = list(launch.frameworks)
    document["env"] = shown_env(launch)
    document["unset"] = list(launch.unset)
    document["command"] = shown_command(launch)
    return document


def as_stored(launch: Launch) -> dict[str, Any]:
    """Returns group.json, which other containers read. Any value of the user's that could be a secret is masked."""
    own_values = [fact.value for name, fact in launch.env.items() if launch.origins.get(name) in (None, "framework")]
    public = " ".join((*own_values, *launch.added))
    hidden = {value for value in possible_secrets(launch.pod.env) if value not in public}
    return as_json(launch._replace(pod=launch.pod._replace(withheld=launch.pod.withheld | hidden)))
