"""Reads py-spy's output, and says where a process stands. A stack holds functions, files and lines, never values."""

import json
import posixpath
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from lwsboot.core.base.wording import printable, shorten

_LONGEST_NAME = 60
_LIBRARY = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3[^/]*/|^<frozen |/opt/pytorch/pytorch/")
_COLLECTIVE = re.compile(
    r"/torch/distributed/(distributed_c10d|rendezvous|_functional_collectives|utils|elastic/utils/store)\.py"
    r"|/torch/nn/parallel/distributed\.py|/multihost_utils\.py|/jax/_src/distributed\.py|/horovod/|/deepspeed/comm/"
)
_BACKWARD = re.compile(r"/torch/autograd/(graph|__init__)\.py")
_COMPILER = re.compile(
    r"/_dynamo/convert_frame\.py|/_inductor/compile_fx\.py|/torch/utils/cpp_extension\.py|/triton/compiler/"
    r"|/jax/_src/compiler\.py"
)
_THREADING = re.compile(r"/python3[^/]*/threading\.py")
_CHILD_PROCESSES = re.compile(r"/python3[^/]*/(subprocess\.py|multiprocessing/)")
_IMPORT = re.compile(r"^<frozen importlib")
_WRAPPERS = ("wrapper", "wrapped", "inner", "decorate_context")


class Frame(NamedTuple):
    """One call in a stack."""

    function: str
    path: str
    line: int

    def __str__(self) -> str:
        return self.with_function(self.function)

    @property
    def plain_name(self) -> str:
        """The function's name without its class, which py-spy adds for some releases of Python."""
        return self.function.rpartition(".")[2]

    def with_function(self, function: str) -> str:
        """Returns a text such as `backward (train.py:88)`."""
        file = posixpath.basename(self.path)
        return printable(f"{shorten(function, _LONGEST_NAME)} ({shorten(file, _LONGEST_NAME)}:{self.line})")


Stack = tuple[Frame, ...]  # The innermost frame comes first.


class ProcessStacks(NamedTuple):
    """What one read of a Python process has shown."""

    main: Stack
    gil_holder: Stack = ()  # It is set only if another thread than the main one holds the GIL.
    is_compiling: bool = False  # Some thread is in a compiler of PyTorch, Triton or JAX.


def parse_dump(text: str) -> ProcessStacks | None:
    """Reads the output of `py-spy dump --json`. Returns None if it is anything else, or has no main thread's stack."""
    try:
        threads = [(thread, _stack_of(thread)) for thread in json.loads(text)]
        main_thread, main = max(reversed(threads), key=lambda pair: _is_main(pair[0]))  # The oldest is listed last.
        holders = [stack for thread, stack in threads if thread["owns_gil"] and thread is not main_thread]
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return None
    if not main:
        return None
    is_compiling = any(_passes_through(stack, _COMPILER) for _, stack in threads)
    return ProcessStacks(main, next(iter(holders), ()), is_compiling)


def _stack_of(thread: Any) -> Stack:
    return tuple(Frame(str(frame["name"]), str(frame["filename"]), int(frame["line"])) for frame in thread["frames"])


def _is_main(thread: Any) -> bool:
    return bool(thread.get("thread_name") == "MainThread" or thread.get("os_thread_id") == thread["pid"])


def _passes_through(stack: Stack, pattern: re.Pattern[str]) -> bool:
    return any(pattern.search(frame.path) for frame in stack)


def is_in_collective(stack: Stack) -> bool:
    """Returns whether the innermost call is one that waits for other ranks."""
    return bool(stack and _COLLECTIVE.search(stack[0].path))


def is_in_backward(stack: Stack) -> bool:
    """Returns whether the thread is in a backward pass. Under DDP and FSDP, that both computes and waits for peers."""
    return bool(stack and _BACKWARD.search(stack[0].path))


def is_importing(stack: Stack) -> bool:
    """Returns whether the thread is loading a module, and isn't in a collective that the module has called."""
    return _passes_through(stack, _IMPORT) and not is_in_collective(stack) and not is_in_backward(stack)


def is_in_spawn_parent(stack: Stack) -> bool:
    """Returns whether the thread only waits for the ranks that it has started with `torch.multiprocessing.spawn`."""
    return any(frame.plain_name == "join" and frame.path.endswith("torch/multiprocessing/spawn.py") for frame in stack)


def waits_for_a_thread(stack: Stack) -> bool:
    """Returns whether the thread waits for another one of its process, which may be the one that trains."""
    return bool(stack and _THREADING.search(stack[0].path))


def waits_for_a_child(stack: Stack) -> bool:
    """Returns whether the thread waits in `subprocess` or `multiprocessing`."""
    return _passes_through(stack[:2], _CHILD_PROCESSES)


def place_of(stack: Stack) -> str:
    """Describes the stack by the user's own innermost frame, and the library's call if the thread is in one."""
    index = next((index for index, frame in enumerate(stack) if not _LIBRARY.search(frame.path)), 0)
    own_frame = stack[index]
    if index == 0:
        return str(own_frame)
    is_direct_call = index <= 4 or is_in_collective(stack[index - 1 :])
    if is_direct_call and (is_in_collective(stack) or is_in_backward(stack)):
        return own_frame.with_function(_called_function(stack[:index]))
    return f"{stack[0]}, called from {own_frame}"


def _called_function(library_frames: Sequence[Frame]) -> str:
    """Returns the name by which the user knows the call: the outermost one that is neither private nor a decorator."""
    for frame in reversed(library_frames):
        if not frame.plain_name.startswith("_") and frame.plain_name not in _WRAPPERS:
            return frame.plain_name
    return library_frames[0].plain_name


def short_path(path: str) -> str:
    """Returns a library's path from its package on, and the user's own as it is."""
    return shorten(re.split(r"-packages/|/lib(?:64)?/python3[^/]*/(?!\w+-packages)", path)[-1], 200)


def kernel_place(is_running: bool, wait_channel: str) -> str:
    """Describes a process whose stack can't be read, by what /proc/PID/wchan shows."""
    if is_running:
        return "a computation"
    if re.fullmatch(r"[a-z_][\w.]{0,59}", wait_channel):
        return f"the kernel's {wait_channel}"
    return "a system call"
