"""The command `run`."""

from lwsboot.agent import boot
from lwsboot.core.system import arguments


@arguments.start_command("run")
def command(workload: tuple[str, ...], **parameters: object) -> None:
    """Wait for the job's other pods, then run a command.

    lwsboot works out this pod's rank, the number of pods and the leader's address. It sets the variables and adds the
    flags that the framework needs. After the wait, COMMAND replaces lwsboot's process and keeps its PID.

    \b
      lwsboot run -- vllm serve my-model -tp 8 -pp '$(LWSBOOT_NUM_PODS)'
      lwsboot run --size 4 --framework tensorflow -- python train.py
    """
    boot.run(arguments.flags_from(parameters), workload)
