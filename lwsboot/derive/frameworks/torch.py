"""PyTorch with one process in each pod, or under the launcher of accelerate or DeepSpeed."""

from collections.abc import Mapping

from lwsboot.derive.frameworks import accelerate, deepspeed, torch_env
from lwsboot.derive.frameworks.contract import THROUGH_LWSBOOT, THROUGH_NVIDIA, Framework, Reach, Supplied
from lwsboot.derive.frameworks.setup import Setup
from lwsboot.model.command import Call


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


def _reach(call: Call, env: Mapping[str, str]) -> Reach:
    return deepspeed.reach(call) if call.program == "deepspeed" else accelerate.reach(call, env)


FRAMEWORK = Framework(
    configure,
    is_launcher=True,
    reach=_reach,
    ports=(torch_env.PORT,),
    early_ports=(torch_env.PORT,),
    one_process_per_gpu=True,
    package="torch",
    variables=("TORCH_", "PYTORCH_", "ACCELERATE_"),
    by_role="--(num-machines|num-nodes|machine-rank|node-rank|main-process-(ip|port)|master-(addr|port))",
    uses_gloo="without GPUs",
    supplied=(
        *map(Supplied, ("--num-machines", "--machine-rank", "--node-rank", "--main-process-port", "--master-port")),
        *(Supplied(flag, is_the_leader=True) for flag in ("--main-process-ip", "--master-addr")),
    ),
    syntax_by_program={
        **dict.fromkeys(("accelerate", "accelerate-launch", "accelerate.commands.launch"), accelerate.SYNTAX),
        "deepspeed": deepspeed.SYNTAX,
    },
    images={"lwsboot-pytorch": THROUGH_LWSBOOT, "nvidia/pytorch": THROUGH_NVIDIA, "pytorch/pytorch": ()},
)
