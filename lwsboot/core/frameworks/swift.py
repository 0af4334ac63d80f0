"""ms-swift's `swift` and `megatron`, which start torchrun only if NNODES or NPROC_PER_NODE is set.

Each of five variables becomes a flag of torchrun if it is set. Otherwise the config file's ENV section gives its value,
and failing that torchrun reads its own PET_ variable.
"""

from collections.abc import Mapping

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.command.flags import FlagSyntax
from lwsboot.core.frameworks import launcher_variables, ray, ray_driver, torch_env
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

_VARIABLES = ("NNODES", "NODE_RANK", "MASTER_ADDR", "MASTER_PORT", "NPROC_PER_NODE")
_ON = ("y", "yes", "t", "true", "on", "1")
SYNTAX = FlagSyntax({"--use-ray": ()}, abbreviations=False, may_name_peers=False)


def configure(setup: Setup) -> None:
    """Checks the user's variables and config file against the group, and sets the variables that are missing."""
    if ray.is_chosen(setup):  # Then only the leader runs it, as a driver.
        return
    given = setup.given
    given.read_flags(SYNTAX)
    is_config_known = _read_config(setup)
    if given.text("--use-ray").lower() in _ON:
        ray_driver.require_cluster(setup, given["--use-ray"])
        return
    starts_torchrun = bool(_own_setting(setup, "NNODES") or _own_setting(setup, "NPROC_PER_NODE"))
    if not starts_torchrun and launcher_variables.is_one_wired_process(setup):
        launcher_variables.check_one_wired_process(setup)
        return

    variables = _count_processes(setup, starts_torchrun)
    for variable in _complete_rendezvous(setup):
        if not _is_set_another_way(setup, variable.name):
            variables.append(variable)
    if not is_config_known:  # The file may hold all but the rank, since every pod shares it.
        variables = [_as_optional_unless_rank(variable) for variable in variables]
    launcher_variables.supply(setup, variables)


def _as_optional_unless_rank(variable: LauncherVariable) -> LauncherVariable:
    if variable.name == "NODE_RANK":
        return variable
    return variable._replace(effect="")


def _read_config(setup: Setup) -> bool:
    """Adds the settings of a config file, which comes first among the arguments. Returns False if it can't be read."""
    call = setup.call
    if not call or not call.arguments or not call.arguments[0].endswith((".yaml", ".yml", ".json")):
        return True
    keys = ["--use-ray", *map(_key_in_config, _VARIABLES)]
    is_read = setup.given.read_config_at(call.arguments[0], FlagSyntax(dict.fromkeys(keys, ()), abbreviations=False))
    setup.given.hidden_in = ""  # The rank can still be checked, so the call doesn't count as unclear.
    return is_read


def _key_in_config(name: str) -> str:
    return "--ENV." + name.replace("_", "-")


def _own_setting(setup: Setup, name: str) -> Fact | None:
    return setup.given.variable(name) or setup.given.get(_key_in_config(name))


def _setting(setup: Setup, name: str) -> Fact | None:
    return _own_setting(setup, name) or setup.given.variable(f"PET_{name}")


def _is_set_another_way(setup: Setup, name: str) -> bool:
    """An exported variable would replace a value in the config file, or in a PET_ variable."""
    return not setup.given.variable(name) and _setting(setup, name) is not None


def _complete_rendezvous(setup: Setup) -> list[LauncherVariable]:
    """Checks the node count, the rank and the leader. Returns the variables for them."""
    nodes = _setting(setup, "NNODES")
    if nodes and ":" in nodes.value:  # A range makes the job elastic.
        setup.check.record("node count", nodes)
        setup.peers.rejoining = "at any time"
    else:
        setup.check.size(nodes)
    variables = [LauncherVariable("NNODES", setup.group.size, ALONE)]
    backend = setup.given.variable("PET_RDZV_BACKEND")
    endpoint = setup.given.variable("PET_RDZV_ENDPOINT")
    if backend and backend.value != "static":  # It assigns the ranks itself.
        launcher_variables.check_leader(setup, endpoint, endpoint, any_member=True)
        setup.peers.connects_by_name = True
        return variables
    setup.check.rank(_setting(setup, "NODE_RANK"))
    variables.append(launcher_variables.node_rank(setup))
    if endpoint:
        launcher_variables.check_leader(setup, endpoint, endpoint)
        return variables
    launcher_variables.check_leader(setup, _setting(setup, "MASTER_ADDR"), _setting(setup, "MASTER_PORT"))
    variables.append(launcher_variables.master_address(setup))
    variables.append(LauncherVariable("MASTER_PORT", setup.port(torch_env.PORT)))
    return variables


def _count_processes(setup: Setup, starts_torchrun: bool) -> list[LauncherVariable]:
    """By default torchrun starts one process, which may spread the model over the pod's GPUs."""
    per_pod = _setting(setup, "NPROC_PER_NODE")
    setup.check.record("parallel size", per_pod)
    count = str(setup.options.slots or "")
    if per_pod:
        count = per_pod.value
    setup.workload.processes = whole_number(count)
    if not starts_torchrun and setup.given.variable("PET_NNODES"):  # Then only this variable starts torchrun.
        return [LauncherVariable("NPROC_PER_NODE", count or 1, ALONE)]
    if count and not per_pod:
        return [LauncherVariable("NPROC_PER_NODE", count)]
    return []


def _node_settings(call: Call, env: Mapping[str, str]) -> NodeSettings:
    settings = {}
    for name in _VARIABLES:
        settings[name] = env.get(name) or env.get(f"PET_{name}", "")
    if not env.get("NNODES") and not env.get("NPROC_PER_NODE"):  # It starts no torchrun.
        settings["NNODES"] = ""
    return launcher_variables.node_settings(settings["NNODES"], settings)


FRAMEWORK = Framework(
    configure,
    CommandLine(SYNTAX, is_launcher=True, node_settings=_node_settings, rank_settings=("NODE_RANK",)),
    Ports(fixed=(torch_env.PORT,), early=(torch_env.PORT,)),
    processes=Processes(one_per_gpu=True, may_take_several_gpus=True),
    variables=Variables(prefixes=("TORCH_", "PYTORCH_", "NPROC_PER_NODE")),
    roll_call=RollCallRules(uses_gloo="without GPUs"),
    distribution=Distribution(package="ms_swift"),
)
