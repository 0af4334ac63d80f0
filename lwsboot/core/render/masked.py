"""The env and the command as they may be shown: with secrets masked."""

import re
import shlex
from collections.abc import Sequence

from lwsboot.core import frameworks, log_format
from lwsboot.core.base.masking import mask_all
from lwsboot.core.base.secret_values import MASK, looks_secret
from lwsboot.core.command import programs, shell_scripts
from lwsboot.core.model import placeholders
from lwsboot.core.model.command import base_name
from lwsboot.core.model.launch import Launch


def shown_env(launch: Launch) -> dict[str, str]:
    """Returns the variables that lwsboot sets, with secrets masked."""

    def shown(name: str, value: str) -> str:
        origin = launch.origins.get(name)
        if name in launch.private or (origin != "framework" and looks_secret(name)):
            return MASK
        if origin == "annotation":
            return mask_all([value], launch.secrets, keep_code=False)[0]
        return placeholders.display(value)

    return {name: shown(name, fact.value) for name, fact in launch.env.items()}


def masked(launch: Launch, words: Sequence[str], keep_code: bool = False) -> list[str]:
    """Returns the words with the pod's secrets masked.

    With `keep_code`, not even a variable's value is hidden if it holds more than a word: it may be what runs.
    """
    secrets = launch.secrets
    if keep_code:
        secrets = {value for value in secrets if re.fullmatch(r"""[^\s;&|`<>$()'"\\]{8,}""", value)}
    return mask_all([placeholders.display(word) for word in words], secrets, keep_code)


def shown_command(launch: Launch) -> list[str] | None:
    """Returns the final command with secrets masked, or None if the Launch has no command."""
    if launch.command is None:
        return None
    return masked(launch, launch.command)


def exec_message(launch: Launch) -> str:
    """Returns the log line before the exec.

    It has only the program's name and lwsboot's own changes: logs travel far, and no pattern finds every secret.
    """
    parts = [log_format.EXEC_START + masked(launch, [_program_name(launch.command or ())])[0]]
    if launch.added:
        parts.append(f"added {join_command(masked(launch, launch.added))}")
    if launch.removed:
        parts.append(f"removed {' '.join(launch.removed)}")
    return "; ".join(parts)


def join_command(words: Sequence[str]) -> str:
    """Returns the words as one line of shell. Masks and placeholders are not quoted."""
    shown = []
    for word in map(placeholders.display, words):
        if re.fullmatch(r"\*\*\*|<[-a-z]+>(:\d+)?", word):
            shown.append(word)
        else:
            shown.append(shlex.quote(word))
    return " ".join(shown)


def _program_name(command: Sequence[str]) -> str:
    """A launcher's name includes its subcommand, as in `vllm serve`."""
    call = programs.locate(command)
    if not call:
        return base_name(command[0])
    name = call.program
    if shell_scripts.shell_start(call):
        name = base_name(command[0])
    for launcher in frameworks.each_launcher([call]):
        name = " ".join((name, *call.words[call.arguments_at : launcher.call.arguments_at]))
    return name
