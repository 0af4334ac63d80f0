"""Lightning starts a process for each device by itself, and numbers them. So it gets no RANK and no LOCAL_RANK."""

from lwsboot.derive.frameworks import torch_env
from lwsboot.derive.frameworks.contract import Framework
from lwsboot.derive.frameworks.setup import Setup


def configure(setup: Setup) -> None:
    if not setup.job_calls:  # Else a launcher sets these for the processes that it starts.
        torch_env.check_leader(setup)
    torch_env.give_leader(setup)
    torch_env.give_lightning_the_size(setup)
    setup.choose_gloo_interface()


FRAMEWORK = Framework(
    configure,
    ports=(torch_env.PORT,),
    early_ports=(torch_env.PORT,),
    one_process_per_gpu=True,
    package="lightning",
    variables=("TORCH_", "PYTORCH_", "PL_", "LT_"),
    uses_gloo="without GPUs",
)
