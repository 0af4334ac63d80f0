"""The command line. `commands.py` lists the commands, and each has a module here."""

import gc
import os
import signal
import sys
from collections.abc import Sequence

from lwsboot.core.base import encoding
from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.system import descriptors, log, signals


def main(program: str = "lwsboot", *first_arguments: str) -> None:
    """Runs the command in sys.argv, and exits. An Error becomes a message and an exit code."""
    signals.before_exit(_report_signal)
    arguments = [*first_arguments, *(encoding.decode(os.fsencode(word)) for word in sys.argv[1:])]
    try:
        if arguments[:1] == ["run"]:
            _run_without_click(arguments[1:])
        if arguments[:1] == ["probe"]:
            _probe_without_click(arguments[1:])
        if arguments[:1] in (["watchdog"], ["watchdog-snapshot"]):
            from lwsboot.cli import watchdog

            watchdog.run(arguments)
        from lwsboot.cli import commands

        sys.exit(commands.dispatch(arguments, program))
    except Error as error:
        log.failure(error)
        sys.exit(error.exit_code)


def _run_without_click(arguments: Sequence[str]) -> None:
    """This returns only if the command line needs click."""
    from lwsboot.agent import boot, plain_arguments

    if plain := plain_arguments.split(arguments):
        boot.run(*plain)


def _probe_without_click(arguments: Sequence[str]) -> None:
    """This returns only if the command line needs click."""
    from lwsboot.agent import plain_arguments, probe

    words = [word for word in arguments[1:] if word != "--fail-on-stall"]
    fails_on_stall = len(words) < len(arguments[1:])
    plain = plain_arguments.split(words, ("serve-port", "path"))
    if not arguments or arguments[0] not in probe.KINDS or not plain:
        return
    flags, extra_words = plain
    port_text = flags.pop("serve-port", "")
    port = whole_number(port_text)
    is_valid_port = port and port <= 65535
    if extra_words or (port_text and not is_valid_port):
        return
    path = flags.pop("path", None)
    probe.run(arguments[0], port, path, flags, fails_on_stall)
    gc.freeze()  # Collecting garbage at exit would be a tenth of a probe's CPU time.
    sys.exit(0)


def _report_signal(number: int) -> int:
    if descriptors.has_room(2):  # A full pipe on stderr must not block the exit.
        log.info("signal", f"stopped by {signal.Signals(number).name}", signal=number)
    return 128 + number
