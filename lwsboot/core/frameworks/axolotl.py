"""`axolotl train`, which runs accelerate or torchrun, and passes on the flags that it doesn't know itself.

Those may stand anywhere after the config file, with or without `--` before them.
"""

import posixpath
from collections.abc import Mapping

from lwsboot.core.command import flags
from lwsboot.core.command.flags import FlagSyntax
from lwsboot.core.frameworks import accelerate, added_flags, ray, ray_driver, torch, torchrun
from lwsboot.core.frameworks.contract import (
    CommandLine,
    Distribution,
    InjectRules,
    RollCallRules,
    Variables,
    VersionRange,
)
from lwsboot.core.frameworks.node_settings import NodeSettings
from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.model.command import Call
from lwsboot.core.model.pod import Fact

_OTHER_SWITCHES = ("--standalone", "--use-ray", "--no-use-ray", "--no-accelerate")
_PASSES_FLAGS_ON = (0, 12)
_BEFORE_0_12 = "That version passes no flags on. Run `accelerate launch -m axolotl.cli.train`, or use a newer image."
SYNTAX = FlagSyntax(
    valued={**accelerate.SYNTAX.valued, **torchrun.SYNTAX.valued, "--launcher": (), "--cloud": ()},
    switches={**accelerate.SYNTAX.switches, **dict.fromkeys(_OTHER_SWITCHES, ())},
    abbreviations=False,
    ends_at_dashes=False,
)


def starts_a_launcher(call: Call) -> bool:
    """Returns whether the call starts accelerate or torchrun in this pod, and not a plain process or a cloud job."""
    given = flags.read(call.arguments, SYNTAX)
    return "--cloud" not in given and "--no-accelerate" not in given and _launcher(given) != "python"


def configure(setup: Setup) -> None:
    """Checks and completes the call as one of the launcher that it starts."""
    if ray.is_chosen(setup):  # Then only the leader runs it, as a driver.
        return
    given = setup.given
    given.read_flags(SYNTAX)
    if use_ray := _use_ray(setup):
        ray_driver.require_cluster(setup, use_ray)
    elif _launcher(given) == "torchrun":
        _follow_rendezvous_defaults(setup)
        torchrun.complete(setup)
    else:
        _refuse_unseen_call(setup)
        if not _works_by_config_file(setup):
            accelerate.complete(setup)
        setup.env.choose_gloo_interface()


def _launcher(given: Mapping[str, Fact]) -> str:
    if "--launcher" in given:
        return given["--launcher"].value
    return "accelerate"


def _use_ray(setup: Setup) -> Fact | None:
    """Returns the flag, or the setting in axolotl's own config file, that makes it a driver on Ray."""
    given = setup.given
    call = setup.call
    if not call or given.has_any("--use-ray", "--no-use-ray"):
        return given.get("--use-ray")
    for previous, word in zip(("", *call.arguments), call.arguments, strict=False):
        if word.endswith((".yaml", ".yml")) and not previous.startswith("-"):
            config = setup.draft.inputs.read_config(posixpath.join(call.directory or "", word))
            if config and config.get("use_ray") is True:
                return Fact("true", f"use_ray in {word}")
            break
    return None


def _follow_rendezvous_defaults(setup: Setup) -> None:
    """If it sees --rdzv_endpoint, axolotl adds the c10d backend and a random ID. It sees only that spelling of each."""
    given = setup.given
    if not _is_spelt(setup, "--rdzv_endpoint"):
        return
    if not _is_spelt(setup, "--rdzv_backend"):
        given["--rdzv-backend"] = Fact("c10d", "axolotl's --rdzv_backend")
    effect = "axolotl gives each pod a random ID, with which the pods never meet"
    if "--rdzv-id" not in given:
        users_id = given.variable("PET_RDZV_ID") or Fact("lwsboot", "lwsboot")
        setup.flags.require("--rdzv_id", effect)
        setup.flags.add("--rdzv_id", users_id.value)
    elif not _is_spelt(setup, "--rdzv_id") and setup.group.size > 1:
        setup.check.conflict(f"--rdzv-id has a dash, so {effect}", "Spell it --rdzv_id.", setting="--rdzv-id")


def _is_spelt(setup: Setup, spelling: str) -> bool:
    given = setup.given.get(spelling.replace("_", "-"))
    return given is not None and given.source == spelling


def _works_by_config_file(setup: Setup) -> bool:
    """An old axolotl passes no flags on, so its users write accelerate's default config file for each pod."""
    version = added_flags.version_of(setup)
    if not version or version >= _PASSES_FLAGS_ON:
        return False
    return accelerate.check_config_for_several_machines(setup)


def _refuse_unseen_call(setup: Setup) -> None:
    """accelerate needs flags, which can't reach a call that lwsboot doesn't see."""
    if setup.call or not setup.draft.command or setup.flags.are_passed_on(SYNTAX) or setup.group.size == 1:
        return
    setup.check.conflict(
        "lwsboot can't see the call of axolotl, and so can't add accelerate's flags",
        "Put `lwsboot run --` in front of that call. If it has --launcher torchrun, --framework torchrun does too.",
        "flags-not-added",
    )


def _node_settings(call: Call, env: Mapping[str, str]) -> NodeSettings:
    if _launcher(flags.read(call.arguments, SYNTAX)) == "torchrun":
        return torchrun.node_settings(call, env, SYNTAX)
    return accelerate.node_settings(call, env, SYNTAX)


_ACCELERATE = torch.FRAMEWORK
_TORCHRUN = torchrun.FRAMEWORK

FRAMEWORK = _TORCHRUN._replace(
    configure=configure,
    command_line=CommandLine(
        SYNTAX,
        is_launcher=True,
        takes_flags_last=True,
        is_its_call=starts_a_launcher,
        node_settings=_node_settings,
        rank_settings=("--machine-rank", *_TORCHRUN.command_line.rank_settings),
    ),
    variables=Variables(prefixes=(*_ACCELERATE.variables.prefixes, "AXOLOTL_")),
    roll_call=RollCallRules(
        must_agree=_TORCHRUN.roll_call.must_agree,
        may_differ=f"{_ACCELERATE.roll_call.may_differ}|{_TORCHRUN.roll_call.may_differ}",
        uses_gloo="without GPUs",
    ),
    distribution=Distribution(
        package="axolotl", features={"--num_machines": VersionRange(_PASSES_FLAGS_ON, remedy=_BEFORE_0_12)}
    ),
    inject=InjectRules(supplied_flags=(*_ACCELERATE.inject.supplied_flags, *_TORCHRUN.inject.supplied_flags)),
)
