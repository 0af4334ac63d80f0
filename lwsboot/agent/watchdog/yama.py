"""Lets the watchdog read the workload's stacks under Yama's scope 1, in which only a process's ancestors may.

Each Python of the workload must itself name the one process that may read it. `python_hook/sitecustomize.py` does that.
"""

import os
import re
from contextlib import suppress

from lwsboot.core.model.launch import Launch
from lwsboot.core.model.pod import FAKE_ROOT
from lwsboot.core.system import log

_SCOPE = "/proc/sys/kernel/yama/ptrace_scope"
_HOOK_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "python_hook")
_GOES_BY_UNSET_PATH = re.compile(r"""\$\{PYTHONPATH:?[-=][^}]|-[znv] +"?\$?\{?PYTHONPATH\b""")
_AVOIDS_EMPTY_ENTRY = re.compile(r"\$\{PYTHONPATH:?\+")


def scope(root: str = "") -> int:
    """Returns Yama's setting. It is 0 on a kernel without Yama."""
    for path in (root + _SCOPE, _SCOPE):  # A pod of `local` has no /proc of its own.
        with suppress(OSError, ValueError), open(path) as file:
            return int(file.read())
    return 0


def variables_for(launch: Launch, watchdog_pid: int) -> dict[str, str]:
    """Returns the variables that load the hook. There are none where it isn't needed, or would change the job."""
    env = launch.environment()
    if scope(env.get(FAKE_ROOT, "")) != 1:
        return {}
    variables = {"LWSBOOT_WATCHDOG_PID": str(watchdog_pid)}
    if path := env.get("PYTHONPATH"):
        return {**variables, "PYTHONPATH": f"{_HOOK_FOLDER}:{path}"}
    if any(_GOES_BY_UNSET_PATH.search(script) for script in launch.parsed_command.scripts):
        log.warning(
            "watchdog",
            "the watchdog may be unable to read stacks: under Yama it needs an entry in PYTHONPATH, and the script "
            "acts differently if that is set; set PYTHONPATH in the container's env",
        )
        return {}
    if any(_AVOIDS_EMPTY_ENTRY.search(script) for script in launch.parsed_command.scripts):
        return {**variables, "PYTHONPATH": _HOOK_FOLDER}
    return {**variables, "PYTHONPATH": _HOOK_FOLDER, "LWSBOOT_WATCHDOG_SET_PATH": "1"}
