"""The variables that say who a pod is, such as LWSBOOT_RANK. Every workload gets them, whatever its framework."""

from collections.abc import Mapping

from lwsboot.core.base.errors import ConflictError, Error
from lwsboot.core.base.wording import quoted
from lwsboot.core.controllers import CONTROLLERS
from lwsboot.core.launch.draft import LaunchDraft
from lwsboot.core.model.group import Group
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod


def variables(pod: Pod, group: Group, options: Options) -> dict[str, Fact]:
    """Returns the identity variables, with those that the controller adds."""
    rank_source, size_source, names_source = (group.sources[key] for key in ("rank", "size", "names"))
    env = {
        "LWSBOOT_RANK": Fact(str(group.rank), rank_source),
        "LWSBOOT_NUM_PODS": Fact(str(group.size), size_source),
        "LWSBOOT_LEADER": Fact(group.leader.address, names_source),
        "LWSBOOT_ROLE": Fact(group.role, rank_source),
        "LWSBOOT_POD_IP": pod.address(options),
        "LWSBOOT_PEERS": Fact(group.member_list.addresses, names_source),
        "LWS_GROUP_SIZE": Fact(str(group.whole.size), size_source),
        "LWS_WORKER_INDEX": Fact(str(group.whole.rank), rank_source),
        "LWS_LEADER_ADDRESS": Fact(group.whole.leader, names_source),
        **group.exports,
    }
    if group.subgroup:
        for name, value in zip(("INDEX", "RANK", "SIZE"), group.subgroup, strict=True):
            env[f"LWSBOOT_SUBGROUP_{name}"] = Fact(str(value), "the subgroup's label and size")
    if pod.port_offsets:
        env["LWSBOOT_PORT_OFFSET"] = Fact(str(group.leader.port_offset), "lwsboot local")
    if not group.member_list.is_named:
        del env["LWSBOOT_PEERS"]
    for name, fact in group.exports.items():
        if "\0" in fact.value:
            raise Error(f"{fact.source} holds a NUL, so it can't become {name}", "Correct it.")
    return env


def check_users_values(draft: LaunchDraft, overruled: Mapping[str, Fact]) -> None:
    """Reports each identity variable that the user has set to another value. `overruled` has the right ones."""
    for name, (right, source) in overruled.items():
        given = draft.inputs.pod.env[name]
        if name == "LWS_LEADER_ADDRESS":
            controller = CONTROLLERS.get(draft.inputs.group.controller)
            is_same_name = given.startswith(right + ".svc") or right.startswith(given + ".svc")
            if (controller and controller.sets_leader_address) or is_same_name:
                continue
        draft.report(ConflictError(f"{name} is {quoted(given)}, but by {source} it is {quoted(right)}", setting=name))
