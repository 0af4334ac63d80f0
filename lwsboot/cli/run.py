from lwsboot.agent import boot, process
from lwsboot.core.base.errors import Error
from lwsboot.core.command.calls import defers_to_inner
from lwsboot.core.system import arguments


@arguments.start_command("run")
def command(workload: tuple[str, ...], **parameters: object) -> None:
    """Derive, export, wait for the peers, then exec COMMAND.

    \b
      lwsboot run -- vllm serve my-model -tp 8 -pp '$(LWSBOOT_NUM_PODS)'
      lwsboot run --size 4 --framework tensorflow -- python train.py
    """
    flags, env = arguments.flags_from(parameters), process.original_env()
    if workload and not flags and defers_to_inner(workload):
        process.execute(workload, env)
    try:
        launch = boot.prepare(flags, workload, env)
    except Error as error:
        if error.code == "no-framework":
            process.find_program(workload[0], env)  # A misspelt launcher is no framework either.
        raise
    boot.run(launch.check_mode("run"))
