"""The command `run`."""

from lwsboot.agent import boot
from lwsboot.core.system import arguments


@arguments.start_command("run")
def command(workload: tuple[str, ...], **parameters: object) -> None:
    """Derive, export, wait for the peers, then exec COMMAND.

    \b
      lwsboot run -- vllm serve my-model -tp 8 -pp '$(LWSBOOT_NUM_PODS)'
      lwsboot run --size 4 --framework tensorflow -- python train.py
    """
    boot.run(arguments.flags_from(parameters), workload)
