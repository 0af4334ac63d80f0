"""Decides whose names and which port a pod waits for."""

import re
from collections.abc import Sequence

from lwsboot.core import frameworks
from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.controllers import CONTROLLERS
from lwsboot.core.launch.draft import LaunchDraft
from lwsboot.core.model import placeholders
from lwsboot.core.model.group import Member

_NAMES_OF_PEERS = r"LWS_LEADER_ADDRESS|LWSBOOT_LEADER|LWSBOOT_PEERS"


def choose_peers(draft: LaunchDraft, framework_names: Sequence[str]) -> tuple[str, tuple[Member, ...]]:
    """Returns the kind of wait (none, leader or all), and the pods whose names must resolve."""
    group = draft.inputs.group
    if _may_outlast_its_peers(draft):
        draft.peers.awaited = ()
    by_option = {"none": (), "leader": (group.leader,), "all": group.members, "auto": draft.peers.awaited}
    awaited = by_option[draft.inputs.options.wait]
    if not group.member_list.is_named:
        _check_leaders_name_is_enough(draft, framework_names, awaited)
    if group.size == 1 or not awaited:
        return "none", ()
    if awaited == (group.leader,):
        return "leader", awaited
    return "all", awaited


def choose_port(draft: LaunchDraft) -> int | None:
    """Returns the leader's port that must be open before this pod starts, if there is one."""
    options = draft.inputs.options
    if draft.inputs.group.rank == 0:
        return None
    if options.wait == "none":
        return options.wait_port
    return options.wait_port or draft.peers.wait_port


def needs_no_names(draft: LaunchDraft, users_texts: Sequence[str]) -> bool:
    """Returns whether this is a worker that connects only to the leader, at the address that lwsboot gives it."""
    group = draft.inputs.group
    leader = group.leader
    if group.rank == 0 or draft.peers.connects_by_name or draft.peers.awaited != (leader,):
        return False
    if _runs_a_script_file(draft):  # That may well connect to $LWS_LEADER_ADDRESS.
        return False
    final_texts = [*(fact.value for fact in draft.exports.values()), *(draft.command or ())]
    is_told = any(leader.address in text or placeholders.holds_leader_ip(text) for text in final_texts)
    return is_told and not any(f"{leader.host}." in text or re.search(_NAMES_OF_PEERS, text) for text in users_texts)


def _runs_a_script_file(draft: LaunchDraft) -> bool:
    parsed_command = draft.inputs.parsed_command
    launchers = {config.call.program for config in draft.framework_configs if config.call}
    return bool(parsed_command.files) or any(
        call.program.endswith(".sh") or (call.may_be_a_shell_script and call.program not in launchers)
        for call in parsed_command.calls
    )


def _may_outlast_its_peers(draft: LaunchDraft) -> bool:
    """Returns whether the script may skip the job's call, as a pod does that is retried after its peers have finished.

    Finished pods have no DNS names, so a wait would never end. A call that is wired by hand does without the wait.
    """
    controller = CONTROLLERS.get(draft.inputs.group.controller)
    if not controller or not controller.pods_finish:
        return False
    if not all(call.repeated and not call.is_elsewhere for _, call in draft.calls.job):
        return False
    may_be_skipped = [call for call in draft.inputs.parsed_command.calls if call.repeated]
    if not draft.calls.job and not may_be_skipped:
        return False
    from lwsboot.core.frameworks import hand_wired

    return hand_wired.needs_nothing(draft.calls.job, may_be_skipped, draft.inputs.variables)


def _check_leaders_name_is_enough(draft: LaunchDraft, names: Sequence[str], awaited: Sequence[Member]) -> None:
    lists_every_pod = draft.workload.slots or any(frameworks.named(name).variables.peer_lists for name in names)
    if len(awaited) > 1 or lists_every_pod:
        needer = "--wait all" if draft.inputs.options.wait == "all" else " and ".join(names)
        fix = set_option("peer-pattern", "$(MY_GROUP)-{rank}.$(MY_SERVICE)")
        raise Error(f"{needer} needs the name of every pod, but only the leader's is known", fix)
