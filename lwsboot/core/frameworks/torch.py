"""PyTorch with one process in each pod, or under the launcher of accelerate or DeepSpeed."""

from collections.abc import Mapping

from lwsboot.core.frameworks import accelerate, deepspeed, torch_env
from lwsboot.core.frameworks.contract import (
    LWSBOOT_ENTRYPOINT,
    NVIDIA_ENTRYPOINT,
    CommandLine,
    Distribution,
    Framework,
    InjectRules,
    Ports,
    Processes,
    RollCallRules,
    SuppliedFlag,
    Variables,
)
from lwsboot.core.frameworks.node_settings import NodeSettings
from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.model.command import Call


def configure(setup: Setup) -> None:
    if not setup.call:
        _without_a_launcher(setup)
    elif setup.call.program == "deepspeed":
        deepspeed.configure(setup)
    else:
        accelerate.configure(setup)
    setup.choose_gloo_interface()


def _without_a_launcher(setup: Setup) -> None:
    torch_env.give_leader(setup)
    if setup.job_calls or "lightning" in setup.options.framework:  # Those number their processes themselves.
        return
    torch_env.check_leader(setup)
    is_one_in_each_pod = torch_env.give_ranks(setup)
    # An operator's variables suit Lightning as they are, so only a user who names `torch` gets more.
    if is_one_in_each_pod and setup.group.size > 1 and "torch" in setup.options.framework:
        _say_it_is_the_only_process(setup)


def _say_it_is_the_only_process(setup: Setup) -> None:
    """These are what torchrun would set. On GPUs, accelerate and the Hugging Face Trainer run alone without LOCAL_RANK.

    With LOCAL_RANK, Lightning starts no processes, and would wait for ever for those of its other devices. With
    TORCHELASTIC_RUN_ID, it compares its devices with WORLD_SIZE, and fails at once instead.
    """
    setup.export("LOCAL_RANK", 0)
    setup.export("LOCAL_WORLD_SIZE", 1)
    setup.export("GROUP_RANK", setup.group.rank)
    setup.export("TORCHELASTIC_RUN_ID", "lwsboot")
    torch_env.give_lightning_the_size(setup)


def _node_settings(call: Call, env: Mapping[str, str]) -> NodeSettings:
    return deepspeed.node_settings(call) if call.program == "deepspeed" else accelerate.node_settings(call, env)


FRAMEWORK = Framework(
    configure,
    CommandLine(
        syntax_by_program={
            "accelerate": accelerate.SYNTAX,
            "accelerate-launch": accelerate.SYNTAX,
            "accelerate.commands.launch": accelerate.SYNTAX,
            "deepspeed": deepspeed.SYNTAX,
        },
        is_launcher=True,
        node_settings=_node_settings,
    ),
    Ports(fixed=(torch_env.PORT,), early=(torch_env.PORT,)),
    processes=Processes(one_per_gpu=True),
    variables=Variables(prefixes=("TORCH_", "PYTORCH_", "ACCELERATE_")),
    roll_call=RollCallRules(
        may_differ="--(num-machines|num-nodes|machine-rank|node-rank|main-process-(ip|port)|master-(addr|port))",
        uses_gloo="without GPUs",
    ),
    distribution=Distribution(
        package="torch",
        entrypoints={"lwsboot-pytorch": LWSBOOT_ENTRYPOINT, "nvidia/pytorch": NVIDIA_ENTRYPOINT, "pytorch/pytorch": ()},
    ),
    inject=InjectRules(
        supplied_flags=(
            SuppliedFlag("--num-machines"),
            SuppliedFlag("--machine-rank"),
            SuppliedFlag("--node-rank"),
            SuppliedFlag("--main-process-port"),
            SuppliedFlag("--master-port"),
            SuppliedFlag("--main-process-ip", is_the_leader=True),
            SuppliedFlag("--master-addr", is_the_leader=True),
        )
    ),
)
