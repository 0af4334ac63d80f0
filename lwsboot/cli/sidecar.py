"""The command `sidecar`."""

from lwsboot.agent import boot, endpoints
from lwsboot.agent.process_env import original_env
from lwsboot.agent.sidecar import Sidecar
from lwsboot.core.system import arguments, log, signals


@arguments.start_command("sidecar")
def command(health_port: int, workload: tuple[str, ...], **parameters: object) -> None:
    """Do what `init` does, then keep its files up to date.

    Use this in a native sidecar container. It also serves health checks and Prometheus metrics on --health-port. It
    reads COMMAND to recognise the framework, and doesn't run it.

    \b
      lwsboot sidecar --out /lwsboot --wait all
    """
    flags = arguments.flags_from(parameters)
    env = original_env()
    sidecar = Sidecar(lambda: boot.prepare(flags, workload or None, env, is_beside_workload=True).check_mode("sidecar"))

    def stop(number: int) -> int:
        log.info("signal", "stopping", signal=number)
        return 0 if sidecar.is_ready else 128 + number  # After the wait, being stopped is its normal end.

    signals.before_exit(stop)
    endpoints.serve(health_port, sidecar.respond)
    sidecar.run()
