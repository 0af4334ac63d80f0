"""The leader's part of a Ray start: runs the head, and waits until every pod has joined."""

import os
import re
import select
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lwsboot.agent import process
from lwsboot.agent.wait.progress import Progress
from lwsboot.agent.wait.state import WaitState
from lwsboot.core.base import encoding
from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import host_port
from lwsboot.core.model.launch import Launch
from lwsboot.core.render import masked
from lwsboot.core.system.background import Deadline

_GUESS = "some pods have not joined Ray; read their logs, and check that they reach the leader's ports"
# This script runs in the workload's Python, which has Ray. It ends when its reader does.
_COUNT_NODES = """
import sys, time, ray
ray.init(address=sys.argv[1], logging_level="ERROR", log_to_driver=False)
count = 0
while count < int(sys.argv[2]):
    time.sleep(0.2 if count else 0)
    count = sum(node["Alive"] for node in ray.nodes())
    print("lwsboot-nodes", count, flush=True)
"""


def start_head(launch: Launch, deadline: Deadline) -> None:
    """Starts Ray's head, and returns once it has a node for every pod. Raises Error if Ray fails."""
    head = launch.ray_head
    assert head
    env = launch.environment()
    progress = Progress(launch, deadline)
    status = WaitState("joining", launch.group.members[:1], detail="the Ray head is starting", guess=_GUESS)
    # The output of `ray start` goes to stderr, since stdout belongs to the workload.
    output = 2 if sys.stderr else subprocess.DEVNULL
    with _child(head.start, env, output) as starter:
        while not _ends_within(starter, deadline.clip(0.25)):
            progress.update_or_time_out(status)
    if starter.returncode:
        raise _failure(starter, masked.join_command(masked.masked(launch, head.start)))
    size = launch.group.size
    if size == 1:
        return
    python = _python_with_ray(head.python, head.start[0], env)
    command = (*python, "-c", _COUNT_NODES, host_port(launch.pod_ip, head.port), str(size))
    with _child(command, env, subprocess.PIPE) as counter:
        _await_nodes(counter, size, status, progress, deadline)
        _ends_within(counter, deadline.clip(10))


def _await_nodes(
    counter: "subprocess.Popen[bytes]", size: int, status: WaitState, progress: Progress, deadline: Deadline
) -> None:
    """Reads the output of `_COUNT_NODES` until it reaches `size`. `status` is logged until the first count comes."""
    assert counter.stdout
    joined = 0
    partial_line = b""
    while joined < size:
        progress.update_or_time_out(status)
        readable, _, _ = select.select([counter.stdout], [], [], deadline.clip(0.25))
        if not readable:
            continue
        data = os.read(counter.stdout.fileno(), 65536)  # readline would block on half a line.
        if not data:
            while not _ends_within(counter, deadline.clip(0.25)):
                progress.update_or_time_out(status)
            raise _failure(counter, "the count of Ray's nodes")
        lines, _, partial_line = (partial_line[-100:] + data).rpartition(b"\n")
        if counts := re.findall(rb"lwsboot-nodes ([0-9]{1,9})$", lines, re.MULTILINE):
            joined = int(counts[-1])
            status = WaitState("joining", (), size - joined, detail=f"{joined} of {size} have joined Ray", guess=_GUESS)


def _python_with_ray(python: Sequence[str], ray: str, env: dict[str, str]) -> Sequence[str]:
    """A bare python3 may belong to another environment than `ray` does, so the one beside `ray` is preferred."""
    if tuple(python) == ("python3",) and ray == "ray":
        directory = os.path.dirname(os.path.realpath(process.find_program(ray, env)))
        sibling = os.path.join(directory, b"python3")
        if os.access(sibling, os.X_OK):
            return (encoding.decode(sibling),)
    return python


@contextmanager
def _child(command: Sequence[str], env: dict[str, str], stdout: int) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs the command for the duration, and kills it if it is still running at the end."""
    try:
        child = subprocess.Popen(
            [process.find_program(command[0], env), *map(encoding.encode, command[1:])],
            env={encoding.encode(name): encoding.encode(value) for name, value in env.items()},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            bufsize=0,
        )
    except OSError as error:
        raise Error(f"can't run {command[0]}: {error.strerror}", "Install Ray in the image.") from None
    with child:
        try:
            yield child
        finally:
            child.kill()


def _ends_within(child: "subprocess.Popen[bytes]", seconds: float) -> bool:
    try:
        child.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True


def _failure(child: "subprocess.Popen[bytes]", what: str) -> Error:
    return Error(
        f"{what} ended with exit code {child.returncode}",
        "Its own message is above. Ray 2.61 needs the same RAY_AUTH_TOKEN in every pod, best from a Secret; "
        "and vLLM's image lacks Ray from 0.18 on.",
    )
