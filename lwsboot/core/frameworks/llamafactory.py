"""LLaMA-Factory, which starts torchrun with flags that it makes from NNODES, NODE_RANK, MASTER_ADDR and MASTER_PORT.

Those flags outrank torchrun's own PET_ variables. With fewer than two devices it starts no torchrun unless forced to.
"""

from collections.abc import Mapping

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.base.wording import quoted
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

_ON = ("true", "y", "1")


def configure(setup: Setup) -> None:
    """Checks the user's variables against the group, and sets those that are missing."""
    if ray.is_chosen(setup):  # Then only the leader runs it, as a driver.
        return
    is_forced = bool(_switched_on(setup, "FORCE_TORCHRUN") or _switched_on(setup, "USE_MCA"))
    use_ray = setup.given.variable("USE_RAY")
    if use_ray and not is_forced and (use_ray.value.lower() in _ON or not setup.given.is_literal(use_ray)):
        ray_driver.require_cluster(setup, use_ray)
        return
    gpus = setup.script_context.gpus()
    has_few_gpus = gpus is not None and gpus <= 1
    if has_few_gpus and not is_forced and launcher_variables.is_one_wired_process(setup):
        launcher_variables.check_one_wired_process(setup)
        return
    if not is_forced and setup.group.size > 1:
        _refuse_start_without_torchrun(setup, has_few_gpus)

    if setup.given.variable("RDZV_ID"):
        variables = _dynamic_rendezvous(setup)
    else:
        variables = _static_rendezvous(setup)
    variables.append(LauncherVariable("MASTER_PORT", setup.port(torch_env.PORT), "each pod picks a port of its own"))
    if not is_forced:
        variables.append(_force_torchrun(setup, gpus))
    variables += _count_processes(setup, gpus)
    launcher_variables.supply(setup, variables)


def _switched_on(setup: Setup, name: str) -> Fact | None:
    given = setup.given.variable(name)
    if given and given.value.lower() in _ON:
        return given
    return None


def _refuse_start_without_torchrun(setup: Setup, has_few_gpus: bool) -> None:
    force = setup.given.variable("FORCE_TORCHRUN")
    if ktransformers := _switched_on(setup, "USE_KT"):
        setting = ktransformers
    elif force and setup.given.is_literal(force) and has_few_gpus:
        setting = force
    else:
        return
    setup.check.conflict(
        f"{setting.source} is {quoted(setting.value)}, so LLaMA-Factory starts no torchrun, and each pod trains alone",
        "Set FORCE_TORCHRUN to 1. If the pods are meant to work alone, set LWSBOOT_SCOPE to pod instead.",
        setting=setting.source,
    )


def _static_rendezvous(setup: Setup) -> list[LauncherVariable]:
    given = setup.given
    setup.check.rank(given.variable("NODE_RANK"))
    launcher_variables.check_leader(setup, given.variable("MASTER_ADDR"), given.variable("MASTER_PORT"))
    return [_node_count(setup), launcher_variables.node_rank(setup), launcher_variables.master_address(setup)]


def _dynamic_rendezvous(setup: Setup) -> list[LauncherVariable]:
    """With RDZV_ID it uses c10d, which assigns the ranks. torchrun then needs to be told its name, and who hosts."""
    given = setup.given
    address = given.variable("MASTER_ADDR")
    launcher_variables.check_leader(setup, address, given.variable("MASTER_PORT"), any_member=True)
    setup.peers.connects_by_name = True
    setup.peers.rejoining = "while the leader runs"
    variables = [
        launcher_variables.master_address(setup),
        LauncherVariable("PET_LOCAL_ADDR", setup.group.me.address or setup.pod_ip),
    ]
    if not address or given.names_leader(address):
        variables.append(LauncherVariable("PET_RDZV_CONF", f"is_host={int(setup.group.rank == 0)}"))
    elif not given.may_name_leader(address):
        setup.peers.awaited = ()  # The rendezvous may be outside the group.
    if given.variable("MIN_NNODES") and given.variable("MAX_NNODES"):  # This range replaces NNODES.
        setup.peers.rejoining = "at any time"
    else:
        variables.append(_node_count(setup))
    return variables


def _node_count(setup: Setup) -> LauncherVariable:
    nodes = setup.given.variable("NNODES")
    operator = setup.group.operator
    if not operator or not operator.is_elastic:
        setup.check.size(nodes)
    elif not nodes:
        cause = "the job is elastic, but LLaMA-Factory overrules the operator's range of nodes with 1"
        setup.check.conflict(cause, "Set RDZV_ID, MIN_NNODES, MAX_NNODES and MASTER_ADDR.", "flags-not-added")
    return LauncherVariable("NNODES", setup.group.size, ALONE)


def _force_torchrun(setup: Setup, gpus: int | None) -> LauncherVariable:
    # A manifest that asks for no GPU may still get all of its node's.
    surely_has_none = gpus == 0 and not setup.script_context.is_without_lwsboot
    if gpus == 1 or surely_has_none:
        return LauncherVariable("FORCE_TORCHRUN", 1, ALONE)
    return LauncherVariable("FORCE_TORCHRUN", 1)


def _count_processes(setup: Setup, gpus: int | None) -> list[LauncherVariable]:
    """By default it starts a process for each device, which on CPUs is none."""
    per_pod = setup.given.variable("NPROC_PER_NODE")
    setup.check.record("parallel size", per_pod)
    if per_pod:
        setup.workload.processes = whole_number(per_pod.value)
        return []
    if setup.options.slots:
        setup.workload.processes = setup.options.slots
        return [LauncherVariable("NPROC_PER_NODE", setup.options.slots)]
    if gpus == 0:
        return [LauncherVariable("NPROC_PER_NODE", 1)]
    return []


def _node_settings(call: Call, env: Mapping[str, str]) -> NodeSettings:
    if not env.get("RDZV_ID"):
        return launcher_variables.node_settings(env.get("NNODES", ""), env)
    nodes = env.get("NNODES", "")
    if env.get("MIN_NNODES") and env.get("MAX_NNODES"):
        nodes = f"{env['MIN_NNODES']}:{env['MAX_NNODES']}"
    return launcher_variables.node_settings(nodes, env)._replace(is_given_a_rank=True)


FRAMEWORK = Framework(
    configure,
    CommandLine(
        FlagSyntax({}, may_name_peers=False),
        is_launcher=True,
        node_settings=_node_settings,
        rank_settings=("NODE_RANK",),
    ),
    Ports(fixed=(torch_env.PORT,), early=(torch_env.PORT,)),
    processes=Processes(one_per_gpu=True),
    variables=Variables(prefixes=("TORCH_", "PYTORCH_", "NPROC_PER_NODE", "RDZV_ID")),
    roll_call=RollCallRules(uses_gloo="without GPUs"),
    distribution=Distribution(package="llamafactory"),
)
