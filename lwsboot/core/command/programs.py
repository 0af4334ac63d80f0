"""Finds the program among a command's words: behind wrappers, `python -m` or a shell."""

import re
from collections.abc import Sequence

from lwsboot.core.model.command import SHELLS, Call, base_name, is_python

_ENVIRONMENTS = "-n --name -p --prefix --cwd -e --environment --manifest-path -C --directory -P --project"
_UV = (
    "--with -w --with-editable --with-requirements --from -p --python --extra --group --package --project --directory"
    " --env-file --index --index-url --extra-index-url --default-index --cache-dir --config-file --torch-backend"
)
_EVERY_OPTION = "*"  # Each option takes a value, as in `--force-overwrite true`, but for the switches listed after it.
_NCU_SWITCHES = "-f --force-overwrite --nvtx --open-in-ui --quiet --verbose --support-32bit"
# For each wrapper: its options that take a value, and how many operands it takes before the command.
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
    "ionice": ("-c --class -n --classdata", 0),
    "chrt": ("", 1),
    "prlimit": ("", 0),
    # These are profilers and tracers.
    "nsys": (_EVERY_OPTION, 1),
    "ncu": (f"{_EVERY_OPTION} {_NCU_SWITCHES}", 0),
    "py-spy": ("-o --output -f --format -d --duration -r --rate", 1),
    "strace": ("-o -e -s -E -P -u -fo -ffo -fe", 0),
    "compute-sanitizer": (f"{_EVERY_OPTION} -q --quiet", 0),
}


def locate(command: Sequence[str]) -> Call | None:
    """Returns the call that the command makes, or None if it has only wrappers."""
    words = tuple(command)
    start, assigned = _skip_wrappers(words)
    if start >= len(words):
        return None
    program = base_name(words[start])
    arguments_at = start + 1
    may_be_python = program.startswith("$") and words[arguments_at : arguments_at + 1] == ("-m",)
    runs_a_script_file = program in SHELLS and not shell_options(words[arguments_at:])[1]
    if is_python(program) or may_be_python or runs_a_script_file:
        program, arguments_at = _interpreted(words, arguments_at) or (program, arguments_at)
    return Call(words, start, arguments_at, program, assigned)


def _skip_wrappers(words: tuple[str, ...]) -> tuple[int, dict[str, str]]:
    """Returns the index of the first word after the wrappers, and the variables that they set."""
    index = 0
    assigned = {}
    options_with_values: list[str] = []
    operands_left = 0
    is_after_wrapper = False
    while index < len(words):
        word = words[index]
        name, equals, value = word.partition("=")
        if is_after_wrapper and word.startswith("-"):
            if _takes_next_word(word, options_with_values):
                index += 1
        elif is_after_wrapper and equals and name.isidentifier():
            assigned[name] = value
        elif operands_left:
            operands_left -= 1
        elif base_name(word) in _WRAPPERS:
            options, operands_left = _WRAPPERS[base_name(word)]
            options_with_values = options.split()
            is_after_wrapper = True
        else:
            break
        index += 1
    return index, assigned


def _takes_next_word(option: str, listed_options: list[str]) -> bool:
    if listed_options[:1] != [_EVERY_OPTION]:
        return option in listed_options
    has_value_attached = "=" in option or re.fullmatch(r"-\w.+", option) is not None
    return option != "--" and option not in listed_options and not has_value_attached


def _interpreted(words: tuple[str, ...], index: int) -> tuple[str, int] | None:
    """Returns the module or script that an interpreter runs, and the index at which its arguments start."""
    while index < len(words):
        word = words[index]
        if not word.startswith("-"):
            return base_name(word), index + 1
        module = re.fullmatch(r"-[bBdEIOPqsSuv]*m(.*)", word)
        if module and module[1]:
            return module[1], index + 1
        if module and index + 1 < len(words):
            return words[index + 1], index + 2
        if module or re.match(r"-[bBdEIOPqsSuv]*c", word):
            return None
        if word in ("-X", "-W", "-o"):
            index += 1
        index += 1
    return None


def shell_options(arguments: tuple[str, ...]) -> tuple[int, bool]:
    """Returns how many of a shell's arguments are its own options, and whether -c is among them."""
    count = 0
    has_c = False
    while count < len(arguments) and re.fullmatch(r"[-+][-A-Za-z]+", arguments[count]):
        word = arguments[count]
        if "c" in word and not word.startswith("--"):
            has_c = True
        if re.fullmatch(r"[-+][a-z]*o", word):  # It takes a value, as in `-eo pipefail`.
            count += 1
        count += 1
    return count, has_c


def chooses_environment(call: Call) -> bool:
    """Returns whether a wrapper such as `uv run` or `conda run` decides which installation of the program runs."""
    names = map(base_name, call.words[: call.start])
    return any(_WRAPPERS[name][0] in (_UV, _ENVIRONMENTS) for name in names if name in _WRAPPERS)
