"""The options, and the order in which their sources win: flag, variable, an outer lwsboot, annotation, default."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lwsboot.core import frameworks
from lwsboot.core.base import limits
from lwsboot.core.base.errors import Error, set_option, variable_for
from lwsboot.core.base.parsing import is_dns_label, is_ip, is_service_link, whole_number
from lwsboot.core.base.wording import did_you_mean, quoted
from lwsboot.core.model import roll_call
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import (
    ANNOTATION_PREFIX,
    DEFAULT_PODINFO,
    TF_ROLES,
    Options,
    ReplicatedJob,
    Setting,
    Task,
)
from lwsboot.core.model.saved_state import SavedState

FRAMEWORKS = tuple(frameworks.PROGRAMS)
SCOPES = ("group", "subgroup", "workers", "job", "jobset", "task", "pod")
_SECONDS = {
    spelling: seconds
    for seconds, spellings in (
        (0.001, "ms"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
    )
    for spelling in spellings.split()
}
_SWITCH = {**dict.fromkeys(("true", "yes", "1"), "on"), **dict.fromkeys(("false", "no", "0"), "off")}
_NO_WAIT = dict.fromkeys(("off", "false", "no"), "none")


def _choice(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text not in choices:
            raise ValueError(f"one of {', '.join(choices)}{did_you_mean(text[:40], choices)}")
        return text

    return read


def _number(low: int, high: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        number = whole_number(text)
        if number is None or not low <= number <= high:
            raise ValueError(f"a whole number from {low} to {high}")
        return number

    return read


def duration(text: str) -> float:
    number = r"[0-9]{1,9}(?:\.[0-9]{1,9})?"
    if re.fullmatch(number, text):
        return float(text)
    part = rf"({number}) ?([a-z]{{1,12}}) ?"
    parts = re.findall(part, text.lower()) if re.fullmatch(f"(?:{part}){{1,5}}", text.lower()) else []
    units = [_SECONDS.get(unit) for _, unit in parts]
    if not parts or None in units or len(set(units)) < len(units):
        raise ValueError("a duration such as 90, 90s, 10m, 1h30m or 1d")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in parts)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _frameworks(text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(map(_choice("auto", "none", *FRAMEWORKS), _items(text))))
    if "none" in names and len(names) > 1:
        raise ValueError("none by itself, or a list without none")
    return names


def _jobs(text: str) -> tuple[ReplicatedJob, ...]:
    jobs = []
    for item in _items(text):
        match = re.fullmatch(r"([-a-z0-9]{1,63})=([0-9]{1,18})x([0-9]{1,18})", item)
        if not match:
            raise ValueError("a list of NAME=REPLICASxCOMPLETIONS")
        jobs.append(ReplicatedJob(match[1], int(match[2]), int(match[3])))
    if len({job.name for job in jobs}) < len(jobs):
        raise ValueError("a list that names each replicatedJob once")
    return tuple(jobs)


def _tasks(text: str) -> tuple[Task, ...]:
    found = [re.fullmatch(r"([-a-z0-9]{1,63}) ?= ?([1-9][0-9]{0,17})", item.lower()) for item in _items(text)]
    tasks = tuple(Task(match[1], int(match[2])) for match in found if match)
    if len({task.name for task in tasks}) < len(found):
        raise ValueError("a list of NAME=REPLICAS that names each task once")
    return tasks


def _tf_roles(text: str) -> tuple[tuple[str, str], ...]:
    roles = tuple((role, share) for role, _, share in (item.partition("=") for item in _items(text)))
    if not all(role in TF_ROLES and (not share or is_dns_label(share)) for role, share in roles):
        raise ValueError(f"a list of ROLE, ROLE=COUNT or ROLE=REPLICATEDJOB, with the roles {', '.join(TF_ROLES)}")
    return roles


def _dns_label(text: str) -> str:
    if not is_dns_label(text):
        raise ValueError("the name of a Service: lower-case letters, digits and dashes")
    return text


def _ip(text: str) -> str:
    if not is_ip(text):
        raise ValueError("an IPv4 or IPv6 address")
    return text


class OptionSpec(NamedTuple):
    metavar: str
    read: Callable[[str], Any]
    example: str
    help: str
    choices: tuple[str, ...] = ()


def _one_of(choices: tuple[str, ...], help: str) -> OptionSpec:
    return OptionSpec("|".join(choices), _choice(*choices), choices[0], f"{help} [default: {choices[0]}]", choices)


_port = _number(1, 65535)
_POLICIES = ("LeaderWorker", "LeaderExcluded")
SPECS = {
    "podinfo": OptionSpec("DIR", str, DEFAULT_PODINFO, f"Downward API volume. [default: {DEFAULT_PODINFO}]"),
    "framework": OptionSpec(
        "NAME", _frameworks, "auto", f"auto, none, {', '.join(FRAMEWORKS)}. Repeatable.", ("auto", "none", *FRAMEWORKS)
    ),
    "scope": _one_of(SCOPES, "Who forms the job."),
    "size": OptionSpec(
        "N", _number(1, limits.GROUP_SIZE), "4", "Pods in the scope. [default: from metadata, else the API]"
    ),
    "min-size": OptionSpec(
        "N", _number(1, limits.GROUP_SIZE), "2", "Instead of --size, for an elastic job that may grow."
    ),
    "jobs": OptionSpec("NAME=RxC,...", _jobs, "ps=1x1,worker=2x4", "A JobSet's replicatedJobs, for --scope jobset."),
    "tasks": OptionSpec("NAME=N,...", _tasks, "master=1,worker=3", "A Volcano or Kubeflow job's tasks, in rank order."),
    "rank-from": OptionSpec(
        "REF", str, "$(MY_INDEX)", "Under another controller: this pod's rank, such as $(MY_INDEX)."
    ),
    "size-from": OptionSpec("REF", str, "$(MY_GROUP_SIZE)", "With --rank-from: the number of pods."),
    "leader-from": OptionSpec("REF", str, "$(MY_LEADER)", "With --rank-from: the leader's name."),
    "peer-pattern": OptionSpec(
        "PATTERN", str, "web-{rank}.web", "With --rank-from: each pod's name, with {rank} in it."
    ),
    "first-ordinal": OptionSpec("N", _number(0, 2**31 - 1), "0", "A StatefulSet's ordinals.start."),
    "subdomain": OptionSpec("NAME", _dns_label, "my-service", "The headless Service, where the pod can't see it."),
    "subgroup-policy": _one_of(_POLICIES, "The LWS subgroup policy, where the pod can't see it."),
    "tf-roles": OptionSpec(
        "ROLES", _tf_roles, "chief,ps=1,worker", "TensorFlow roles in rank order, or by replicatedJob."
    ),
    "slots": OptionSpec("N", _number(1, 65536), "8", "Processes per pod in the hostfile. [default: 1]"),
    "out": OptionSpec("DIR", str, "/lwsboot", "Where files are written."),
    "pod-ip": OptionSpec("IP", _ip, "192.0.2.1", "This pod's address. [default: found]"),
    "port": OptionSpec("N", _port, "29500", "Rendezvous port. [default: the framework's]"),
    "ray": _one_of(("start", "running"), "`running` if your script has started Ray for vLLM."),
    "wait": _one_of(("auto", "none", "leader", "all"), "Whose names to wait for."),
    "wait-port": OptionSpec("N", _port, "6379", "Workers also wait until the leader accepts on this port."),
    "roll-call": _one_of(("off", "on"), "Start only when every pod is there, and all agree."),
    "roll-call-port": OptionSpec(
        "N",
        _number(1, 65536 - roll_call.PORTS),
        str(roll_call.DEFAULT_PORT),
        f"The first of the roll call's {roll_call.PORTS} ports. [default: {roll_call.DEFAULT_PORT}]",
    ),
    "timeout": OptionSpec("DURATION", duration, "1h", "Longest wait; 0 is forever. [default: 1h]"),
    "dns-probe": _one_of(("on", "off"), "Ask whether a name exists before resolving it."),
    "api": _one_of(("on", "off"), "Read the Kubernetes API where that is allowed."),
    "annotations": _one_of(("on", "off"), "Obey lwsboot/ and env.lwsboot/ annotations."),
    "on-conflict": _one_of(("fail", "warn"), "When your flags contradict the group."),
    "log-format": _one_of(("text", "json"), "Format of lwsboot's lines on stderr."),
}
WHO_THE_POD_IS = ("rank-from", "size-from", "leader-from", "peer-pattern")
NOT_BY_ANNOTATION = ("podinfo", "out", "annotations", "pod-ip", *WHO_THE_POD_IS)
_VARIABLES = {variable_for(name): name for name in SPECS}
_OTHER_VARIABLES = re.compile(  # Exports, lwsboot's other inputs, and the links of a Service named lwsboot.
    r"LWSBOOT_(RANK|NUM_PODS|LEADER|ROLE|PEERS|GROUP_INDEX|SUBGROUP_(INDEX|RANK|SIZE)|POD_GROUP|ARGS|HOSTFILE|STATE"
    r"|PORT_OFFSET|FAKE_ROOT|IMAGE|HEALTH_PORT|(.*_)?(SERVICE_(HOST|PORT.*)|PORT_\d+_.*))"
)


def parse(settings: Mapping[str, Setting]) -> Options:
    values = {}
    for name, (text, source) in settings.items():
        try:
            values[name.replace("-", "_")] = SPECS[name].read(text)
        except ValueError as expected:
            raise Error(
                f"{source} is {quoted(text)}, but must be {expected}", set_option(name, SPECS[name].example)
            ) from None
    return Options(settings, **values)


def with_defaults(options: Options, texts: Mapping[str, str], source: str) -> Options:
    return parse({**{name: Setting(text, source) for name, text in texts.items()}, **options.settings})


def tidied(name: str, text: str) -> str:
    """An option's text as people type it, in the one spelling that the rest of lwsboot compares."""
    if name in ("podinfo", "out"):
        return text
    spellings = {choice.lower(): choice for choice in (TF_ROLES if name == "tf-roles" else SPECS[name].choices)}
    spellings |= _SWITCH if "on" in spellings else _NO_WAIT if name == "wait" else {}
    return (
        re.sub(r"[^\s,=]+", lambda word: spellings.get(word[0].lower(), word[0]), text.strip())
        if spellings
        else text.strip()
    )


def from_env(env: Mapping[str, str]) -> dict[str, str]:
    given = {name: tidied(name, env[variable]) for variable, name in _VARIABLES.items() if variable in env}
    return {name: text for name, text in given.items() if text and not is_service_link(text)}


def gather(
    flags: Mapping[str, str], env: Mapping[str, str], state: SavedState, annotations: Mapping[str, str]
) -> dict[str, Setting]:
    given = {
        name: Setting(text, variable_for(name))
        for name, text in from_env(env).items()
        if state.overruled.get(name) != text
    }
    given.update({name: Setting(tidied(name, text), f"--{name}") for name, text in flags.items()})
    outer = {name: Setting(text, f"{name} in LWSBOOT_STATE") for name, text in state.options.items() if name in SPECS}
    if "scope" in given and given["scope"].text != state.options.get("scope", "group"):
        outer.pop("size", None)  # It counted the pods of another scope.
    settings = {**outer, **given}
    if settings.get("annotations", ("on",))[0] != "off":
        for name in SPECS:
            if (text := annotations.get(ANNOTATION_PREFIX + name)) and name not in NOT_BY_ANNOTATION:
                settings.setdefault(name, Setting(tidied(name, text), f"annotation {ANNOTATION_PREFIX}{name}"))
    return settings


def misspellings(env: Mapping[str, str], annotations: Mapping[str, str]) -> list[Note]:
    problems = [
        f"{name} is not an option{did_you_mean(name, _VARIABLES)}"
        for name, value in env.items()
        if name.startswith("LWSBOOT_")
        and not (name in _VARIABLES or _OTHER_VARIABLES.fullmatch(name) or is_service_link(value))
    ]
    for key in annotations:
        name = key.removeprefix(ANNOTATION_PREFIX)
        if name != key and name in NOT_BY_ANNOTATION:
            problems.append(f"annotation {key} is ignored: only a flag or {variable_for(name)} can set it")
        elif name != key and name not in SPECS:
            problems.append(f"annotation {key} is not an option{did_you_mean(name, SPECS)}")
    return [Note("warning", "unknown-option", problem) for problem in problems]
