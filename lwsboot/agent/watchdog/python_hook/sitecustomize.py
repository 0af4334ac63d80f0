"""Runs at the start of each Python of the workload. It lets the watchdog, and no other process, read this one's stacks.

The workload's Python may be any release of Python 3, so this file uses nothing new, and nothing of lwsboot.
"""

import os
import sys

_PR_SET_PTRACER = 0x59616D61


def _allow_watchdog():
    # type: () -> None
    try:
        pid = int(os.environ["LWSBOOT_WATCHDOG_PID"])
        with open("/proc/" + str(pid) + "/cmdline", "rb") as file:
            if not file.read().endswith(b"\0watchdog\0"):  # It has ended, and another process has its PID.
                return
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(pid), 0, 0, 0)
    except Exception:  # Whatever goes wrong, the workload must run. The watchdog says that it can't read stacks.
        pass


def _restore_search_path():
    # type: () -> None
    folder = os.path.dirname(os.path.abspath(__file__))
    # Where the variable is unset, a script's `PYTHONPATH=$PYTHONPATH:/code` has an empty entry: the current folder.
    was_extended = os.environ.get("PYTHONPATH", folder) != folder
    stands_for_empty_entry = was_extended and "LWSBOOT_WATCHDOG_SET_PATH" in os.environ
    restored = []
    for entry in sys.path:
        if os.path.abspath(entry) != folder:
            restored.append(entry)
        elif stands_for_empty_entry:
            restored.append(os.path.abspath(os.curdir))
    sys.path[:] = restored


def _run_own_sitecustomize_of_image():
    # type: () -> None
    """This module has hidden the image's own. If there is none, Python ignores the ImportError as it always does."""
    del sys.modules["sitecustomize"]
    __import__("sitecustomize")


_allow_watchdog()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_allow_watchdog)
_restore_search_path()
_run_own_sitecustomize_of_image()
