"""How to start another lwsboot."""

import os
import sys


def own_command() -> list[str]:
    """Returns the command that starts lwsboot in the way that this process was started.

    A plain `python -m` would let the files in the working directory shadow lwsboot's imports.
    """
    script = sys.argv[0]
    if script.endswith("lwsboot-start.py"):
        return [os.path.abspath(f"{script}/../../bin/lwsboot")]
    argument_count = len(sys.argv) - 1
    command = [sys.executable]
    for word in sys.orig_argv[1 : len(sys.orig_argv) - argument_count]:
        if word == script:
            command.append(os.path.abspath(word))
        else:
            command.append(word)
    return command
