"""Finds the program among a command's words: behind wrappers, `python -m` or a shell."""

import posixpath
import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from lwsboot.core.model.command import SHELLS, Call, base_name, is_python

# Each wrapper's options that take a value, and how many operands it takes before the command.
_ENVIRONMENTS = "-n --name -p --prefix --cwd -e --environment --manifest-path -C --directory -P --project"
_UV = (
    "--with -w --with-editable --with-requirements --from -p --python --extra --group --package --project --directory"
    " --env-file --index --index-url --extra-index-url --default-index --cache-dir --config-file --torch-backend"
)
_WRAPPERS: dict[str, tuple[str, int]] = {
    "env": ("-u --unset -C --chdir", 0),
    "tini": ("-p -e", 0),
    "dumb-init": ("-r --rewrite", 0),
    "nice": ("-n --adjustment", 0),
    "stdbuf": ("-i -o -e", 0),
    "numactl": ("-N --cpunodebind -m --membind -C --physcpubind -i --interleave -p --preferred", 0),
    "taskset": ("", 1),
    "timeout": ("-s --signal -k --kill-after", 1),
    "uv": (_UV, 1),
    "uvx": (_UV, 0),
    **dict.fromkeys(("conda", "mamba", "micromamba", "pixi", "poetry", "pdm", "pipenv"), (_ENVIRONMENTS, 1)),
    **dict.fromkeys(("tini-static", "docker-init", "catatonit", "nohup", "setsid", "exec", "time"), ("", 0)),
    "nvidia_entrypoint.sh": ("", 0),
}


class ShellStart(NamedTuple):
    script: str  # Its text or its path.
    kind: Literal["inline", "given to a shell", "executed"]
    options: tuple[str, ...]
    arguments: tuple[str, ...]  # From $0.
    changes_env: bool


def locate(command: Sequence[str]) -> Call | None:
    words = tuple(command)
    start, assigned = _skip_wrappers(words)
    if start >= len(words):
        return None
    program, arguments_at = base_name(words[start]), start + 1
    may_be_python = program.startswith("$") and words[arguments_at : arguments_at + 1] == ("-m",)
    if is_python(program) or may_be_python or (program in SHELLS and not _shell_options(words[arguments_at:])[1]):
        program, arguments_at = _interpreted(words, arguments_at) or (program, arguments_at)
    return Call(words, start, arguments_at, program, assigned)


def _skip_wrappers(words: tuple[str, ...]) -> tuple[int, dict[str, str]]:
    at, assigned = 0, {}
    valued: list[str] = []
    operands, wrapped = 0, False
    while at < len(words):
        word = words[at]
        name, equals, value = word.partition("=")
        if wrapped and word.startswith("-"):
            at += word in valued
        elif equals and wrapped and name.isidentifier():
            assigned[name] = value
        elif operands:
            operands -= 1
        elif base_name(word) in _WRAPPERS:
            options, operands = _WRAPPERS[base_name(word)]
            valued, wrapped = options.split(), True
        else:
            break
        at += 1
    return at, assigned


def _interpreted(words: tuple[str, ...], at: int) -> tuple[str, int] | None:
    """The module or script that an interpreter runs, and where its arguments start."""
    while at < len(words):
        word = words[at]
        if module := re.fullmatch(r"-[bBdEIOPqsSuv]*m(.*)", word):
            return (module[1], at + 1) if module[1] else (words[at + 1], at + 2) if at + 1 < len(words) else None
        if re.match(r"-[bBdEIOPqsSuv]*c", word):
            return None
        if not word.startswith("-"):
            return base_name(word), at + 1
        at += 2 if word in ("-X", "-W", "-o") else 1
    return None


def _shell_options(arguments: tuple[str, ...]) -> tuple[int, bool]:
    """How many words they take, and whether -c is among them."""
    at, is_inline = 0, False
    while at < len(arguments) and re.fullmatch(r"[-+][-A-Za-z]+", word := arguments[at]):
        is_inline = is_inline or (not word.startswith("--") and "c" in word)
        at += 2 if re.fullmatch(r"[-+][a-z]*o", word) else 1  # As in `-eo pipefail`.
    return at, is_inline


def shell_start(call: Call) -> ShellStart | None:
    """If it starts a shell, or a file that may be a script."""
    first, rest = call.words[call.start], call.words[call.start + 1 :]
    if base_name(first) not in SHELLS:
        is_a_file = "/" in first and call.may_be_a_shell_script
        return ShellStart(first, "executed", (), (first, *rest), changes_env(call)) if is_a_file else None
    at, is_inline = _shell_options(rest)
    if at >= len(rest):
        return None
    options = tuple(word for word in rest[:at] if not word.startswith("--"))
    arguments = (rest[at + 1 :] or (first,)) if is_inline else rest[at:]
    kind: Literal["inline", "given to a shell"] = "inline" if is_inline else "given to a shell"
    return ShellStart(rest[at], kind, options, arguments, changes_env(call) or base_name(first) == "zsh")


def changes_env(call: Call) -> bool:
    """Whether a wrapper removes variables, or loads some."""
    wrappers = call.words[: call.start]
    is_by_env = any(base_name(word) == "env" for word in wrappers) and any(word[:1] == "-" for word in wrappers)
    return is_by_env or any(word.startswith("--env-file") for word in wrappers)


def chooses_environment(call: Call) -> bool:
    """Whether a wrapper such as `uv run` or `conda run` decides which installation of the program runs."""
    wrappers = (_WRAPPERS.get(base_name(word), ("", 0))[0] for word in call.words[: call.start])
    return any(options in (_UV, _ENVIRONMENTS) for options in wrappers)


class ScriptSource(NamedTuple):
    text: str
    path: str = ""  # Empty for a script that is an argument.


def file_at(path: str, directory: str | None, read_file: Callable[[str], str | None]) -> ScriptSource | None:
    if "\0" in path or not (path.startswith("/") or directory):
        return None
    path = posixpath.normpath(posixpath.join(directory or "", path))
    return None if (text := read_file(path)) is None else ScriptSource(text, path)


def script_of(shell: ShellStart, directory: str | None, read_file: Callable[[str], str | None]) -> ScriptSource | None:
    if shell.kind == "inline":
        return ScriptSource(shell.script)
    source = file_at(shell.script, directory, read_file)
    if source and shell.kind == "executed" and source.text.startswith("#!"):
        return source if any(base_name(word) in SHELLS for word in source.text.partition("\n")[0].split()) else None
    return source


def never_ends(call: Call) -> bool:
    endless = {"sleep": (("infinity",), ("inf",)), "tail": (("-f", "/dev/null"),)}
    return call.start == (call.words[0] == "exec") and call.arguments in endless.get(call.program, ())
