"""MosaicML's Composer. Each of its flags has a variable, and its world size counts the processes of all pods."""

from collections.abc import Mapping

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.base.wording import counted, quoted
from lwsboot.core.command import flags
from lwsboot.core.command.flags import FlagSyntax
from lwsboot.core.frameworks import launcher_variables, parallel_sizes, ray, torch_env
from lwsboot.core.frameworks.contract import (
    CommandLine,
    Distribution,
    Framework,
    Ports,
    Processes,
    RollCallRules,
    Variables,
)
from lwsboot.core.frameworks.launcher_variables import LauncherVariable
from lwsboot.core.frameworks.node_settings import NodeSettings
from lwsboot.core.frameworks.setup import ALONE, Setup
from lwsboot.core.model.command import Call
from lwsboot.core.model.pod import Fact

_FLAG_OF = {
    "LOCAL_WORLD_SIZE": "--nproc",
    "WORLD_SIZE": "--world-size",
    "BASE_RANK": "--base-rank",
    "NODE_RANK": "--node-rank",
    "MASTER_ADDR": "--master-addr",
    "MASTER_PORT": "--master-port",
}
SYNTAX = FlagSyntax(
    valued={**dict.fromkeys((*_FLAG_OF.values(), "--stdout", "--stderr"), ()), "--nproc": ("-n",)},
    switches={"--verbose": ("-v",), "--module-mode": ("-m",), "--command-mode": ("-c",)},
    ends_at_operand=True,
)
_REFUSES = "Composer refuses to start"


def is_mosaicml_call(call: Call) -> bool:
    """Returns whether the call is of this Composer. PHP's takes a subcommand, and a -n that has no number."""
    if call.interpreter:
        return True
    script_at = 0
    for flag, fact, span in flags.scan(call.arguments, SYNTAX):
        script_at = span.stop
        exists_in_php_composer = flag == "--verbose" or (fact.source == "-n" and not fact.value.isdigit())
        if not exists_in_php_composer:
            return True
    return any(word.endswith(".py") for word in call.arguments[script_at : script_at + 1])


def configure(setup: Setup) -> None:
    """Checks the call against the group, and sets the variables for the flags that it lacks."""
    if ray.is_chosen(setup):  # Then only the leader runs it, as a driver.
        return
    setup.given.read_flags(SYNTAX)
    per_pod = _processes_per_pod(setup)
    variables = [*_complete_sizes(setup, per_pod), *_complete_rank(setup, per_pod)]
    launcher_variables.check_leader(setup, _setting(setup, "MASTER_ADDR"), _setting(setup, "MASTER_PORT"))
    variables.append(LauncherVariable("MASTER_ADDR", setup.group.leader.address, _REFUSES))
    variables.append(LauncherVariable("MASTER_PORT", setup.port(torch_env.PORT), _REFUSES))
    without_a_flag = [variable for variable in variables if _FLAG_OF[variable.name] not in setup.given]
    launcher_variables.supply(setup, without_a_flag)


def _setting(setup: Setup, name: str) -> Fact | None:
    return setup.given.get(_FLAG_OF[name]) or setup.given.variable(name)


def _processes_per_pod(setup: Setup) -> int | None:
    """Returns the user's count, or else that of the GPUs, as Composer would take it. It is None if it isn't known."""
    stated = _setting(setup, "LOCAL_WORLD_SIZE")
    setup.check.record("parallel size", stated)
    if stated:
        setup.workload.processes = whole_number(stated.value)
        return setup.workload.processes
    if setup.given.may_hide_flags:
        return None
    if setup.options.slots:
        setup.workload.processes = setup.options.slots
        return setup.options.slots
    gpus = setup.script_context.gpus()
    visible = setup.given.variable("CUDA_VISIBLE_DEVICES")
    if gpus is None or (visible and not setup.given.is_literal(visible)):
        return None
    if visible:
        gpus = min(gpus, len(visible.value.split(",")))
    if gpus == 0 and _setting(setup, "WORLD_SIZE"):  # The user's total may count devices that lwsboot can't see.
        return None
    return max(gpus, 1)


def _complete_sizes(setup: Setup, per_pod: int | None) -> list[LauncherVariable]:
    size = setup.group.size
    total = _setting(setup, "WORLD_SIZE")
    variables = []
    # The total follows from this count, so Composer must not come to another one by itself.
    if per_pod and (setup.options.slots or not total):
        variables.append(LauncherVariable("LOCAL_WORLD_SIZE", per_pod))
    if total and setup.given.is_literal(total):
        _check_total(setup, total, per_pod)
    elif per_pod:
        variables.append(LauncherVariable("WORLD_SIZE", per_pod * size, ALONE))
    elif not total and size > 1:
        _report_unknown_total(setup)
    return variables


def _check_total(setup: Setup, total: Fact, per_pod: int | None) -> None:
    size = setup.group.size
    shares_may_differ = _setting(setup, "BASE_RANK") and _setting(setup, "NODE_RANK")
    spans_several_pods = (whole_number(total.value) or 0) > (per_pod or 1)
    if shares_may_differ and spans_several_pods:
        return
    if not per_pod:
        example = "--world_size $(LWSBOOT_NUM_PODS)"
        parallel_sizes.divide_total(setup, whole_number(total.value), total.source, example, setting=total.source)
    elif whole_number(total.value) != per_pod * size:
        shares = f"{counted(size, 'pod')} with {counted(per_pod, 'process')} each"
        setup.check.conflict(
            f"{total.source} is {quoted(total.value)}, but the group has {shares}",
            f"Composer counts processes: give it --world_size {per_pod * size}, or another --nproc.",
            "parallel-size",
            setting=total.source,
        )


def _report_unknown_total(setup: Setup) -> None:
    cause = "Composer is given no world size, and lwsboot can't count this pod's processes, so each pod may train alone"
    fix = "Give Composer --nproc with a number, or --world_size with the total over all pods."
    if setup.script_context.is_without_lwsboot:
        setup.flags.require("WORLD_SIZE", ALONE, "WORLD_SIZE")
    elif setup.given.may_hide_flags:
        setup.draft.note("warning", "flags-not-added", f"unless {setup.given.hidden_in} holds one, {cause}", fix)
    else:
        setup.check.conflict(cause, fix, "no-parallel-size", setting="composer")


def _complete_rank(setup: Setup, per_pod: int | None) -> list[LauncherVariable]:
    rank = setup.group.rank
    node_rank = _setting(setup, "NODE_RANK")
    base_rank = _setting(setup, "BASE_RANK")
    setup.check.rank(node_rank)
    if not base_rank:
        return [LauncherVariable("NODE_RANK", rank, _REFUSES)]
    if per_pod and not node_rank:
        setup.check.equals(
            base_rank, rank * per_pod, f"this pod's first process has rank {rank * per_pod}", "process rank"
        )
    return []


def _node_settings(call: Call, env: Mapping[str, str]) -> NodeSettings:
    given = flags.read(call.arguments, SYNTAX)
    settings = {}
    for name, flag in _FLAG_OF.items():
        settings[name] = env.get(name, "")
        if flag in given:
            settings[name] = given[flag].value
    settings["NODE_RANK"] = settings["NODE_RANK"] or settings["BASE_RANK"]
    nodes = _node_count(settings["WORLD_SIZE"], settings["LOCAL_WORLD_SIZE"])
    may_hide_flags = call.in_script and flags.unclear(call.arguments, SYNTAX) is not None
    return launcher_variables.node_settings(nodes, settings)._replace(may_hide_flags=may_hide_flags)


def _node_count(world_size: str, nproc: str) -> str:
    total = whole_number(world_size)
    per_pod = whole_number(nproc)
    if total and per_pod:
        return str(total // per_pod)
    if world_size in ("", "1"):
        return world_size
    return "$(WORLD_SIZE)"  # It stands for several pods, whose number isn't known.


FRAMEWORK = Framework(
    configure,
    CommandLine(
        SYNTAX,
        is_launcher=True,
        is_its_call=is_mosaicml_call,
        node_settings=_node_settings,
        rank_settings=("--node-rank", "NODE_RANK"),
    ),
    Ports(fixed=(torch_env.PORT,), early=(torch_env.PORT,)),
    processes=Processes(one_per_gpu=True),
    variables=Variables(prefixes=("TORCH_", "PYTORCH_")),
    roll_call=RollCallRules(may_differ="--(node-rank|base-rank|master-addr|master-port)", uses_gloo="without GPUs"),
    distribution=Distribution(package="mosaicml"),
)
