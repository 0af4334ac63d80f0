"""verl's trainers, which are drivers on Ray. They run as under `--framework ray`, unless the user has a cluster."""

from collections.abc import Mapping

from lwsboot.core.base.errors import ConflictError
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.base.wording import counted
from lwsboot.core.command.flags import FlagSyntax
from lwsboot.core.frameworks import ray, ray_driver
from lwsboot.core.frameworks.contract import CommandLine, Distribution, InjectRules
from lwsboot.core.frameworks.node_settings import NodeSettings
from lwsboot.core.frameworks.setup import ALONE, Setup
from lwsboot.core.model.command import Call

_NODES = "trainer.nnodes"
_TRAINERS = ("verl.trainer.main_ppo", "verl.trainer.sft_trainer_ray")


def may_be_the_job(call: Call) -> bool:
    """Returns whether the call may span the pods. A script's evaluation or generation does only if it says so."""
    return call.program in _TRAINERS or not call.in_script or _asks_for_several_nodes(_overrides(call))


def configure(setup: Setup) -> None:
    """Has lwsboot start Ray around the command, if nothing else does."""
    setup.peers.rejoining = "at any time"  # `ray.start_cluster` changes that if lwsboot starts Ray.
    overrides = _overrides(setup.call)
    if ray_driver.has_cluster(setup) or _names_a_cluster(overrides):
        return
    if _is_placed_by_user(setup, overrides):
        cause = f"verl is given no {_NODES} above 1, so lwsboot starts no Ray, and leaves the pods as they are wired"
        setup.draft.note("warning", "side-step", cause, "if verl is to span the pods, add --framework ray")
        return
    is_without_lwsboot = setup.script_context.is_without_lwsboot
    if ray_driver.may_start_unseen(setup):
        if not is_without_lwsboot:
            _refuse_unclear_script(setup)
        return
    _check_nodes(setup, overrides)
    if is_without_lwsboot:
        setup.flags.require("Ray cluster", ALONE, "RAY_ADDRESS")
    ray.start_cluster(setup)


def _overrides(call: Call | None) -> dict[str, str]:
    """Returns Hydra's overrides on the command line, such as trainer.nnodes=2. A + before one adds a new key."""
    overrides: dict[str, str] = {}
    if not call:
        return overrides
    for word in call.arguments:
        key, equals, value = word.partition("=")
        if equals:
            overrides[key.lstrip("+")] = value
    return overrides


def _asks_for_several_nodes(overrides: Mapping[str, str]) -> bool:
    return overrides.get(_NODES, "1") != "1" or _has_other_pools(overrides)


def _has_other_pools(overrides: Mapping[str, str]) -> bool:
    """Keys such as rollout.nnodes give further nodes to rollouts and rewards."""
    return any(key.endswith(".nnodes") and key != _NODES and value != "0" for key, value in overrides.items())


def _is_placed_by_user(setup: Setup, overrides: Mapping[str, str]) -> bool:
    """A script that goes by the pod's rank has work for each pod, which a Ray worker would never run."""
    if not setup.is_in_script or _asks_for_several_nodes(overrides) or setup.group.operator:
        return False
    return "verl" not in setup.options.framework and ray_driver.is_visibly_wired(setup)


def _names_a_cluster(overrides: Mapping[str, str]) -> bool:
    return any(key.endswith("ray_init.address") for key in overrides)


def _refuse_unclear_script(setup: Setup) -> None:
    # This is reported even for a call in a branch: whichever branch runs, lwsboot starts no Ray.
    cause = "lwsboot can't tell whether the script starts Ray, without which verl trains alone in each pod"
    setup.draft.report(ConflictError(cause, ray_driver.NAME_RAY, "flags-not-added"))


def _check_nodes(setup: Setup, overrides: Mapping[str, str]) -> None:
    size = setup.group.size
    nodes = whole_number(overrides.get(_NODES, ""))
    if not nodes:
        if size > 1 and _has_default_node_count(setup.call, overrides):
            cause = f"verl is given no {_NODES}, whose default is 1, so it trains in only one of {size} pods"
            setup.draft.note("warning", "idle-pods", cause, f"to train on all, give {_NODES}={size}")
        return
    cause = f"{_NODES} is {nodes}, but the group has {counted(size, 'pod')}"
    fix = f"Give {_NODES}=$(LWSBOOT_NUM_PODS)."
    if nodes > size:
        setup.check.conflict(cause, fix, setting=_NODES)
    elif not _asks_for_several_nodes(overrides):
        alternatives = "If one pod is to train, add --framework ray. If each is to work alone, add --scope pod."
        setup.check.conflict(cause, f"{fix}\n{alternatives}", setting=_NODES)
    elif nodes < size and not _has_other_pools(overrides):  # That may be meant, for a head without GPUs.
        setup.draft.note("warning", "idle-pods", cause, f"to train on all, give {_NODES}={size}", _NODES)


def _has_default_node_count(call: Call | None, overrides: Mapping[str, str]) -> bool:
    """A config of the user's, or arguments that lwsboot can't see, may give the count."""
    if not call or call.program not in _TRAINERS or _NODES in overrides:
        return False
    return not any(word.startswith(("--config", "-c", "$")) for word in call.arguments)


def _node_settings(call: Call, env: Mapping[str, str]) -> NodeSettings:
    overrides = _overrides(call)
    if env.get("RAY_ADDRESS") or _names_a_cluster(overrides):
        return NodeSettings(names_a_peer=True)
    return NodeSettings(nodes=overrides.get(_NODES, ""))


FRAMEWORK = ray.FRAMEWORK._replace(
    configure=configure,
    command_line=CommandLine(
        FlagSyntax({}, may_name_peers=False),
        is_its_call=may_be_the_job,
        is_replaced=True,
        node_settings=_node_settings,
        signs_of_own_cluster=(" ",),  # Every call has this: with any arguments, it starts a Ray if it finds none.
    ),
    distribution=Distribution(package="verl"),
    inject=InjectRules(options_after={"ray": ("--ray", "running")}),
)
