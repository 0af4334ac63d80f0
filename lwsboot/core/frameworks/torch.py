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
    """Configures accelerate or DeepSpeed if the command calls one, and otherwise a plain program."""
    if not setup.call:
        _configure_plain_program(setup)
    elif setup.call.program == "deepspeed":
        deepspeed.configure(setup)
    else:
        accelerate.configure(setup)
    setup.env.choose_gloo_interface()


def _configure_plain_program(setup: Setup) -> None:
    torch_env.give_leader(setup)
    if setup.draft.calls.job or "lightning" in setup.options.framework:  # Those number their processes themselves.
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
    setup.env.export("LOCAL_RANK", 0)
    setup.env.export("LOCAL_WORLD_SIZE", 1)
    setup.env.export("GROUP_RANK", setup.group.rank)
    setup.env.export("TORCHELASTIC_RUN_ID", "lwsboot")
    torch_env.give_lightning_the_size(setup)


def _node_settings(call: Call, env: Mapping[str, str]) -> NodeSettings:
    if call.program == "deepspeed":
        return deepspeed.node_settings(call)
    return accelerate.node_settings(call, env)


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
