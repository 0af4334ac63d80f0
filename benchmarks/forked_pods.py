"""python -m benchmarks.forked_pods SIZE NAMESERVER FOLDER: a group of real lwsboot processes, forked to share memory.

They are on one host, so each listens on its own address, where a pod would listen on all.
"""

import gc
import importlib
import os
import socket
import sys
from pathlib import Path

from lwsboot import cli
from lwsboot.agent import boot
from tests.support import lws_case, write_pod

LOADED_ONCE = ("lwsboot.agent.roll_call.session", "psutil")


def address_of(rank: int) -> str:
    return f"10.99.{rank // 250}.{rank % 250 + 1}"


def become(rank: int, env: dict[str, str]) -> None:
    listen = socket.create_server
    socket.has_dualstack_ipv6 = lambda: False
    socket.create_server = lambda at, **more: listen((address_of(rank), at[1]), **more)  # type: ignore[assignment,misc]
    boot.original_env = lambda: {**os.environ, **env}
    sys.argv = ["lwsboot", "run", "--roll-call=on", "--timeout=600", "--framework=torch", "--", "true"]
    cli.main()


def main(size: int, nameserver: str, folder: Path) -> None:
    for name in LOADED_ONCE:
        importlib.import_module(name)
    pods = [write_pod(folder / str(rank), lws_case(rank, size, address_of(rank), nameserver)) for rank in range(size)]
    gc.freeze()
    for rank, env in enumerate(pods):
        if not os.fork():
            become(rank, env)
    failures = sum(os.wait()[1] != 0 for _ in pods)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
