"""Finds the options and the command that a container gives to lwsboot."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from lwsboot.core.command.calls import read
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.model.command import Call
from lwsboot.core.system.arguments import parse_start
from lwsboot.tools.manifest.containers import argv, entrypoint, lwsboot_among, lwsboot_call
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan import kubelet


class Invocation(NamedTuple):
    """The arguments of `lwsboot run`, `init` or `sidecar`."""

    mode: str  # One of MODES, or empty where the container doesn't call lwsboot.
    flags: Mapping[str, str]
    command: tuple[str, ...] | None


def expanded(container: Node, env: Mapping[str, str]) -> tuple[str, ...]:
    """Returns the container's command line, with each $(NAME) expanded as the kubelet would."""
    return tuple(kubelet.expand(word, env, container) for word in argv(container))


def call_in(words: tuple[str, ...], script_context: ScriptContext) -> Call | None:
    """Returns the call of lwsboot that a command line makes, if there is one.

    If a script makes the call only in other pods, this pod is planned as if it made the call too.
    """
    return lwsboot_among(read(words, script_context).calls) or lwsboot_call(words)


def of_call(call: Call) -> Invocation:
    """Returns the arguments of a call of lwsboot. In a flag's value, whatever is unknown starts with `$(`."""
    mode, flags, command = _parse(call.arguments)
    return Invocation(mode, {name: text.replace("${", "$(") for name, text in flags.items()}, command)


def without_lwsboot(container: Node, words: tuple[str, ...], shows_a_launcher: bool) -> Invocation:
    """Returns what lwsboot would be given if it wrapped the container. The command is None if only the image knows."""
    if shows_a_launcher or entrypoint(container) is not None:
        return Invocation(mode="", flags={}, command=words)
    return Invocation(mode="", flags={}, command=None)


@lru_cache(maxsize=8)
def _parse(arguments: tuple[str, ...]) -> Invocation:
    mode = arguments[0]
    flags, command = parse_start(mode, arguments[1:])
    return Invocation(mode, flags, command)
