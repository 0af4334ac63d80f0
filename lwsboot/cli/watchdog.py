"""The two commands that only lwsboot itself calls: the watchdog's process, and what `stacks` runs in a pod."""

import json
import sys
from collections.abc import Sequence
from typing import NoReturn

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.watchdog import snapshots


def run(arguments: Sequence[str]) -> NoReturn:
    """Runs `watchdog`, or `watchdog-snapshot POD_RANK`."""
    if arguments[0] != snapshots.COMMAND:
        from lwsboot.agent.watchdog import main

        main.run()
    from lwsboot.agent.process_env import original_env
    from lwsboot.agent.watchdog import snapshot

    pod_rank = whole_number("".join(arguments[1:2])) or 0
    print(json.dumps(snapshot.of_this_container(original_env(), pod_rank)))
    sys.exit(0)
