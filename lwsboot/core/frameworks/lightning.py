"""Lightning starts a process for each device by itself, and numbers them. So it gets no RANK and no LOCAL_RANK."""

from lwsboot.core.frameworks import torch_env
from lwsboot.core.frameworks.contract import (
    Distribution,
    Framework,
    Ports,
    Processes,
    RollCallRules,
    Variables,
)
from lwsboot.core.frameworks.setup import Setup


def configure(setup: Setup) -> None:
    """Gives Lightning the leader, the pod's rank and the number of nodes."""
    if not setup.draft.calls.job:  # Otherwise a launcher sets these for the processes that it starts.
        torch_env.check_leader(setup)
    torch_env.give_leader(setup)
    torch_env.give_lightning_the_size(setup)
    setup.env.choose_gloo_interface()


FRAMEWORK = Framework(
    configure,
    ports=Ports(fixed=(torch_env.PORT,), early=(torch_env.PORT,)),
    processes=Processes(one_per_gpu=True),
    variables=Variables(prefixes=("TORCH_", "PYTORCH_", "PL_", "LT_")),
    roll_call=RollCallRules(uses_gloo="without GPUs"),
    distribution=Distribution(package="lightning"),
)
