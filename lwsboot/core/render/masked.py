"""The env and the command as they may be shown: with secrets masked."""

import re
import shlex
from collections.abc import Sequence

from lwsboot.core import frameworks
from lwsboot.core.base.masking import MASK, looks_secret, mask_all
from lwsboot.core.command import programs
from lwsboot.core.model import placeholders
from lwsboot.core.model.command import base_name
from lwsboot.core.model.launch import Launch


def shown_env(launch: Launch) -> dict[str, str]:
    def shown(name: str, value: str) -> str:
        origin = launch.origins.get(name)
        if name in launch.private or (origin != "framework" and looks_secret(name)):
            return MASK
        if origin == "annotation":
            return mask_all([value], launch.secrets, keep_code=False)[0]
        return placeholders.display(value)

    return {name: shown(name, fact.value) for name, fact in launch.env.items()}


def masked(launch: Launch, words: Sequence[str], keep_code: bool = False) -> list[str]:
    """With `keep_code`, not even a variable's value is hidden if it holds more than a word: it may be what runs."""
    secrets = {value for value in launch.secrets if not keep_code or re.fullmatch(r"""[^\s;&|`<>$()'"\\]{8,}""", value)}
    return mask_all([placeholders.display(word) for word in words], secrets, keep_code)


def shown_command(launch: Launch) -> list[str] | None:
    return None if launch.command is None else masked(launch, launch.command)


def exec_message(launch: Launch) -> str:
    """Has only the program's name and lwsboot's own changes: logs travel far, and no pattern finds every secret."""
    command = launch.command or ()
    call = programs.locate(command)
    name = call.program if call and not programs.shell_start(call) else base_name(command[0])
    launcher = next(frameworks.each_launcher([call] if call else []), None)
    if call and launcher:
        name = " ".join((name, *call.words[call.arguments_at : launcher.call.arguments_at]))
    parts = [f"running {masked(launch, [name])[0]}"]
    if launch.added:
        parts.append(f"added {join_command(masked(launch, launch.added))}")
    if launch.removed:
        parts.append(f"removed {' '.join(launch.removed)}")
    return "; ".join(parts)


def join_command(words: Sequence[str]) -> str:
    shown = map(placeholders.display, words)
    return " ".join(word if re.fullmatch(r"\*\*\*|<[-a-z]+>(:\d+)?", word) else shlex.quote(word) for word in shown)
