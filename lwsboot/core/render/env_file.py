"""A Launch as variables for a shell or a dotenv file."""

import re
from collections.abc import Iterable

from lwsboot.core.base.encoding import encode
from lwsboot.core.base.parsing import is_variable_name
from lwsboot.core.base.wording import printable
from lwsboot.core.model import placeholders
from lwsboot.core.model.launch import Launch


def _settled(launch: Launch) -> Iterable[tuple[str, str | None]]:
    """Each variable with its value, or None where that is private or known only after the wait."""
    for name, (value, _) in launch.env.items():
        if is_variable_name(name):
            yield name, None if name in launch.private or placeholders.is_open(value) else value


def shell_quote(text: str) -> str:
    """One printable line that every POSIX shell reads back as `text`, once `_NEWLINE` has run."""

    def escape(run: str) -> str:
        octal = "".join(f"\\{byte:03o}" for byte in encode(run))
        return f"\"$(printf '{octal}')\""

    def piece(char: str) -> str:
        if char == "\n":  # $(...) would drop it.
            return "'\"$_lwsboot_nl\"'"
        return "'\\''" if char == "'" else char if char.isprintable() else f"'{escape(char)}'"

    return "'" + (text.replace("'", "'\\''") if text.isprintable() else "".join(map(piece, text))) + "'"


_NEWLINE = "_lwsboot_nl=$(printf '\\n.'); _lwsboot_nl=${_lwsboot_nl%.}"


def as_shell(launch: Launch) -> str:
    """Sets a variable only where it is unset, empty or a service link, so that the user still wins."""
    links = "tcp://*|udp://*|sctp://*"
    lines = [f'case "${{{name}-}}" in {links}) unset {name} ;; esac' for name in launch.unset]
    for name, value in _settled(launch):
        if value is None:
            lines.append(f"# {name} is left out: only `lwsboot run` sets it")
        else:
            vacant = f'""|{links}' if name.endswith(("_PORT", "_TCP", "_UDP")) else '""'
            if launch.origins.get(name) == "expansion":
                vacant += "|" + shell_quote(launch.pod.env[name])
            lines.append(f'case "${{{name}-}}" in {vacant}) export {name}={shell_quote(value)} ;; esac')
    if any("_lwsboot_nl" in line for line in lines):
        lines = [_NEWLINE, *lines, "unset _lwsboot_nl"]
    return "".join(line + "\n" for line in lines)


def as_dotenv(launch: Launch) -> str:
    def quote(value: str) -> str:
        if re.fullmatch(r"[-\w.,:/@+]*", value, re.ASCII):
            return value
        if value.isprintable() and not set(value) & set("'\\"):
            return f"'{value}'"
        return '"' + printable(re.sub(r'[\\"$`]', r"\\\g<0>", value)) + '"'

    return "".join(
        f"# {name} is left out: only `lwsboot run` sets it\n" if value is None else f"{name}={quote(value)}\n"
        for name, value in _settled(launch)
    )
