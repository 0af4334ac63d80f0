"""For launchers that learn of the group from variables such as NODE_RANK: LLaMA-Factory, ms-swift and Composer.

The command stays as it is, so scripts work. But every program of a script gets the variables, so they are withheld if
another call would take them for its own.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lwsboot.core.base.parsing import host_in, is_loopback
from lwsboot.core.frameworks import torch_env
from lwsboot.core.frameworks.node_settings import NodeSettings
from lwsboot.core.frameworks.setup import ALONE, OWN_LEADER, Setup
from lwsboot.core.model.pod import Fact

_FRAMEWORKS_THAT_READ_THEM = ("llamafactory", "swift", "composer")
_SUBCOMMANDS_THAT_READ_THEM = ("swift infer", "megatron export")  # They don't train, but start torchrun too.


class LauncherVariable(NamedTuple):
    """A variable that lwsboot gives a launcher, unless the user has set it."""

    name: str
    value: object
    effect: str = ""  # What goes wrong without it. It is empty if the launcher's default works.


def node_rank(setup: Setup) -> LauncherVariable:
    """Returns NODE_RANK. Without it torchrun takes rank 0, which suits the leader."""
    if setup.group.rank:
        return LauncherVariable("NODE_RANK", setup.group.rank, ALONE)
    return LauncherVariable("NODE_RANK", 0)


def master_address(setup: Setup) -> LauncherVariable:
    """Returns MASTER_ADDR. Without it torchrun takes loopback, which suits the leader."""
    if setup.group.rank:
        return LauncherVariable("MASTER_ADDR", setup.group.leader.address, OWN_LEADER)
    return LauncherVariable("MASTER_ADDR", setup.group.leader.address)


def check_leader(setup: Setup, address: Fact | None, port: Fact | None, any_member: bool = False) -> None:
    """Checks the address at which the user has the pods meet, and tells the roll call of it."""
    setup.check.leader_listens_everywhere = True
    setup.check.leader(address, any_member=any_member)
    setup.set_rendezvous(address, port, setup.port(torch_env.PORT))


def is_one_wired_process(setup: Setup) -> bool:
    """Returns whether the user has set what torchrun would, so that the trainer joins its peers without a launcher."""
    return all(setup.given.variable(name) for name in ("WORLD_SIZE", "RANK", "LOCAL_RANK", "MASTER_ADDR"))


def check_one_wired_process(setup: Setup) -> None:
    """Checks such a process as a plain PyTorch program."""
    torch_env.check_leader(setup)
    torch_env.give_ranks(setup)
    setup.env.export("MASTER_PORT", setup.port(torch_env.PORT))
    setup.env.choose_gloo_interface()


def supply(setup: Setup, variables: Sequence[LauncherVariable]) -> None:
    """Exports the variables. If they would reach another call too, the job's call must have its own."""
    if setup.group.size == 1:
        return
    setup.env.choose_gloo_interface()
    needed = [variable for variable in variables if variable.effect]
    other_reader = _other_reader(setup)
    if other_reader and not setup.script_context.is_without_lwsboot:
        _require_own(setup, needed, other_reader)
        return
    # A script that can't be read may hold such a call, and a call that is wired by hand needs no variable.
    is_named = setup.framework in setup.options.framework
    if setup.draft.calls.unread_scripts and not is_named and _has_all_written_out(setup, needed):
        return
    for variable in variables:
        setup.env.export(variable.name, variable.value)
    for variable in needed:
        setup.flags.require(variable.name, variable.effect, variable.name)


def node_settings(nodes: str, env: Mapping[str, str]) -> NodeSettings:
    """Returns what a call with this node count and env says about its nodes.

    Without a count it runs in one pod, so a rank or an address that a script exports is then meant for another call.
    """
    if not nodes:
        return NodeSettings(reads_variables=True)
    address = env.get("MASTER_ADDR", "")
    return NodeSettings(
        nodes=nodes,
        has_rank=bool(env.get("NODE_RANK")),
        names_a_peer=bool(address) and not is_loopback(host_in(address)),
        reads_variables=True,
    )


def _other_reader(setup: Setup) -> str:
    for framework, call in setup.draft.calls.side_steps:
        if framework in _FRAMEWORKS_THAT_READ_THEM:
            return call.program
    return setup.draft.inputs.called_among(_SUBCOMMANDS_THAT_READ_THEM)


def _has_all_written_out(setup: Setup, needed: Sequence[LauncherVariable]) -> bool:
    for variable in needed:
        given = setup.given.variable(variable.name)
        if not given or not setup.given.is_literal(given):
            return False
    return True


def _require_own(setup: Setup, needed: Sequence[LauncherVariable], other_reader: str) -> None:
    missing = [variable.name for variable in needed if not setup.given.variable(variable.name)]
    may_be_set_out_of_sight = bool(setup.call and setup.call.unread)
    if not missing or (setup.call and setup.call.is_elsewhere):
        return
    cause = (
        f"{setup.framework} gets no {' or '.join(missing)}, which the script's call of {other_reader} would read too"
    )
    fix = "Put `lwsboot run --` in front of the call that spans the pods, and not in front of the whole script."
    if may_be_set_out_of_sight:
        setup.draft.note("warning", "flags-not-added", f"as far as lwsboot can see, {cause}", fix)
    else:
        setup.check.conflict(cause, fix, "flags-not-added")
