"""The command `init`."""

from lwsboot.agent import boot
from lwsboot.agent.process_env import original_env
from lwsboot.agent.start import Startup
from lwsboot.core.system import arguments, log


@arguments.start_command("init")
def command(workload: tuple[str, ...], **parameters: object) -> None:
    """Wait for the other pods and write the job's settings to files.

    Use this in an init container. It writes env.sh, group.json, hostfile and hostfile.mpich to the directory that --out
    names, and then exits. It reads COMMAND to recognise the framework, and doesn't run it.

    \b
      lwsboot init --out /lwsboot --framework tensorflow
      lwsboot init --out /lwsboot -- vllm serve my-model -tp 16
    """
    flags = arguments.flags_from(parameters)
    env = original_env()
    launch = boot.prepare(flags, workload or None, env, is_beside_workload=True).check_mode("init")
    Startup(launch).run()
    log.info("written", f"wrote env.sh, group.json, hostfile and hostfile.mpich to {launch.options.out}")
