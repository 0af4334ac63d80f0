"""A Launch as variables for a shell or a dotenv file."""

import re
from collections.abc import Iterator

from lwsboot.core.base.encoding import encode
from lwsboot.core.base.parsing import is_variable_name
from lwsboot.core.base.wording import printable
from lwsboot.core.model import placeholders
from lwsboot.core.model.launch import Launch

_SERVICE_LINKS = "tcp://*|udp://*|sctp://*"
_DEFINE_NEWLINE = "_lwsboot_nl=$(printf '\\n.'); _lwsboot_nl=${_lwsboot_nl%.}"


def as_shell(launch: Launch) -> str:
    """Returns env.sh. It sets a variable only where that is unset, empty or a service link, so the user still wins."""
    lines = [f'case "${{{name}-}}" in {_SERVICE_LINKS}) unset {name} ;; esac' for name in launch.unset]
    for name, value in _variables(launch):
        if value is None:
            lines.append(_left_out(name))
            continue
        replaceable = '""'
        if name.endswith(("_PORT", "_TCP", "_UDP")):
            replaceable += f"|{_SERVICE_LINKS}"
        if launch.origins.get(name) == "expansion":
            replaceable += "|" + shell_quote(launch.pod.env[name])
        lines.append(f'case "${{{name}-}}" in {replaceable}) export {name}={shell_quote(value)} ;; esac')
    if any("_lwsboot_nl" in line for line in lines):
        lines = [_DEFINE_NEWLINE, *lines, "unset _lwsboot_nl"]
    return "".join(line + "\n" for line in lines)


def as_dotenv(launch: Launch) -> str:
    """Returns the variables as NAME=value lines."""
    lines = []
    for name, value in _variables(launch):
        if value is None:
            lines.append(_left_out(name))
        else:
            lines.append(f"{name}={_dotenv_quote(value)}")
    return "".join(line + "\n" for line in lines)


def shell_quote(text: str) -> str:
    """Returns one printable line that every POSIX shell reads back as `text`, once `_DEFINE_NEWLINE` has run."""
    if text.isprintable():
        return "'" + text.replace("'", "'\\''") + "'"
    return "'" + "".join(map(_within_single_quotes, text)) + "'"


def _within_single_quotes(char: str) -> str:
    if char == "\n":  # $(...) would drop it.
        return "'\"$_lwsboot_nl\"'"
    if char == "'":
        return "'\\''"
    if char.isprintable():
        return char
    octal = "".join(f"\\{byte:03o}" for byte in encode(char))
    return f"'\"$(printf '{octal}')\"'"


def _dotenv_quote(value: str) -> str:
    if re.fullmatch(r"[-\w.,:/@+]*", value, re.ASCII):
        return value
    if value.isprintable() and not set(value) & set("'\\"):
        return f"'{value}'"
    return '"' + printable(re.sub(r'[\\"$`]', r"\\\g<0>", value)) + '"'


def _variables(launch: Launch) -> Iterator[tuple[str, str | None]]:
    """Yields each variable with its value, or with None where that is private or known only after the wait."""
    for name, (value, _) in launch.env.items():
        if not is_variable_name(name):
            continue
        if name in launch.private or placeholders.has_placeholder(value):
            yield name, None
        else:
            yield name, value


def _left_out(name: str) -> str:
    return f"# {name} is left out: only `lwsboot run` sets it"
