"""Gathers the options from their sources. A flag wins, then a variable, an outer lwsboot, and an annotation."""

import re
from collections.abc import Mapping

from lwsboot.core.base.errors import Error, set_option, variable_for
from lwsboot.core.base.parsing import is_service_link
from lwsboot.core.base.wording import did_you_mean, quoted
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import ANNOTATION_PREFIX, TF_ROLES, Options, Setting
from lwsboot.core.model.saved_state import VARIABLE, SavedState
from lwsboot.core.option_table import NOT_BY_ANNOTATION, SPECS

_SWITCH = {**dict.fromkeys(("true", "yes", "1"), "on"), **dict.fromkeys(("false", "no", "0"), "off")}
_NO_WAIT = dict.fromkeys(("off", "false", "no"), "none")
_VARIABLES = {variable_for(name): name for name in SPECS}
_OTHER_VARIABLES = (  # These are exports, other inputs, and the links of a Service named lwsboot.
    r"LWSBOOT_(RANK|NUM_PODS|LEADER|ROLE|PEERS|GROUP_INDEX|SUBGROUP_(INDEX|RANK|SIZE)|POD_GROUP|ARGS|HOSTFILE|STATE"
    r"|PORT_OFFSET|FAKE_ROOT|IMAGE|HEALTH_PORT|WATCHDOG_(PID|SET_PATH)"
    r"|(.*_)?(SERVICE_(HOST|PORT.*)|PORT_\d+_.*))"
)


def resolve_options(flags: Mapping[str, str], env: Mapping[str, str], annotations: Mapping[str, str]) -> Options:
    """Returns the pod's options. Raises Error for a value that can't be parsed."""
    outer = SavedState.decode(env.get(VARIABLE, ""))
    return parse(_gather(flags, outer.undo(env), outer, annotations))


def parse(settings: Mapping[str, Setting]) -> Options:
    """Parses the text of each option. Raises Error for one that is invalid."""
    values = {}
    for name, (text, source) in settings.items():
        try:
            values[name.replace("-", "_")] = SPECS[name].read(text)
        except ValueError as expected:
            cause = f"{source} is {quoted(text)}, but must be {expected}"
            raise Error(cause, set_option(name, SPECS[name].example), setting=source) from None
    return Options(settings, **values)


def with_defaults(options: Options, texts: Mapping[str, str], source: str) -> Options:
    """Returns the options with these values for those that weren't given."""
    defaults = {name: Setting(text, source) for name, text in texts.items()}
    return parse({**defaults, **options.settings})


def tidied(name: str, text: str) -> str:
    """Turns an option's text as people type it, such as "True", into the one spelling that lwsboot compares."""
    if name in ("podinfo", "out"):
        return text
    choices = TF_ROLES if name == "tf-roles" else SPECS[name].choices
    if not choices:
        return text.strip()
    spellings = {choice.lower(): choice for choice in choices}
    if "on" in choices:
        spellings |= _SWITCH
    elif name == "wait":
        spellings |= _NO_WAIT
    return re.sub(r"[^\s,=]+", lambda word: spellings.get(word[0].lower(), word[0]), text.strip())


def from_env(env: Mapping[str, str]) -> dict[str, str]:
    """Returns the text of each option that an LWSBOOT_ variable sets."""
    given = {name: tidied(name, env[variable]) for variable, name in _VARIABLES.items() if variable in env}
    return {name: text for name, text in given.items() if text and not is_service_link(text)}


def misspellings(env: Mapping[str, str], annotations: Mapping[str, str]) -> list[Note]:
    """Returns a warning for each variable or annotation that looks like an option, and has no effect."""
    problems = []
    for variable, value in env.items():
        if not variable.startswith("LWSBOOT_") or variable in _VARIABLES:
            continue
        if not re.fullmatch(_OTHER_VARIABLES, variable) and not is_service_link(value):
            problems.append(f"{variable} is not an option{did_you_mean(variable, _VARIABLES)}")
    for key in annotations:
        name = key.removeprefix(ANNOTATION_PREFIX)
        if name != key and name in NOT_BY_ANNOTATION:
            problems.append(f"annotation {key} is ignored: only a flag or {variable_for(name)} can set it")
        elif name != key and name not in SPECS:
            problems.append(f"annotation {key} is not an option{did_you_mean(name, SPECS)}")
    return [Note("warning", "unknown-option", problem) for problem in problems]


def _gather(
    flags: Mapping[str, str], env: Mapping[str, str], outer: SavedState, annotations: Mapping[str, str]
) -> dict[str, Setting]:
    given = {}
    for name, text in from_env(env).items():
        if outer.overruled.get(name) != text:
            given[name] = Setting(text, variable_for(name))
    for name, text in flags.items():
        given[name] = Setting(tidied(name, text), f"--{name}")
    inherited = {name: Setting(text, f"{name} in {VARIABLE}") for name, text in outer.options.items() if name in SPECS}
    if "scope" in given and given["scope"].text != outer.options.get("scope", "group"):
        inherited.pop("size", None)  # It counted the pods of another scope.
    settings = {**inherited, **given}
    if "annotations" not in settings or settings["annotations"].text != "off":
        _add_annotations(settings, annotations)
    return settings


def _add_annotations(settings: dict[str, Setting], annotations: Mapping[str, str]) -> None:
    for name in SPECS:
        key = ANNOTATION_PREFIX + name
        if annotations.get(key) and name not in NOT_BY_ANNOTATION:
            settings.setdefault(name, Setting(tidied(name, annotations[key]), f"annotation {key}"))
