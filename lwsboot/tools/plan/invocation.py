"""The options and the command that a container gives to lwsboot."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from lwsboot.core import frameworks
from lwsboot.core.command.calls import read
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.model.command import Call
from lwsboot.core.system.arguments import parse_start
from lwsboot.tools.manifest.containers import argv, entrypoint, lwsboot_among, lwsboot_call
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan import kubelet


class Invocation(NamedTuple):
    mode: str  # One of MODES, or empty where the container doesn't call lwsboot.
    flags: Mapping[str, str]
    command: tuple[str, ...] | None


def invocation(container: Node, env: Mapping[str, str]) -> Invocation:
    words = expanded(container, env)
    call = call_in(words, ScriptContext(env))
    return of_call(call) if call else without_lwsboot(container, words, bool(frameworks.recognise(words)))


def expanded(container: Node, env: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(kubelet.expand(word, env, container) for word in argv(container))


def call_in(words: tuple[str, ...], script_context: ScriptContext) -> Call | None:
    """A script that has the call only for other pods is planned as if this one made it too."""
    return lwsboot_among(read(words, script_context).calls) or lwsboot_call(words)


def of_call(call: Call) -> Invocation:
    mode, flags, command = _parse(call.arguments)
    return Invocation(mode, {name: text.replace("${", "$(") for name, text in flags.items()}, command)


def without_lwsboot(container: Node, words: tuple[str, ...], shows_a_launcher: bool) -> Invocation:
    return Invocation("", {}, words if shows_a_launcher or entrypoint(container) is not None else None)


@lru_cache(maxsize=8)
def _parse(arguments: tuple[str, ...]) -> Invocation:
    return Invocation(arguments[0], *parse_start(arguments[0], arguments[1:]))
