"""The table of a pod's options. Each can be a flag or a variable, and most can be an annotation."""

from collections.abc import Callable
from typing import Any, NamedTuple

from lwsboot.core import framework_table, option_values
from lwsboot.core.base import limits
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.base.wording import did_you_mean
from lwsboot.core.model import roll_call
from lwsboot.core.model.options import DEFAULT_PODINFO, WATCHDOG_PORT, WHO_THE_POD_IS

FRAMEWORKS = tuple(framework_table.TABLE)
SCOPES = ("group", "subgroup", "workers", "job", "jobset", "task", "pod")


class OptionSpec(NamedTuple):
    """How one option is parsed, and how `--help` shows it."""

    metavar: str
    read: Callable[[str], Any]  # It raises a ValueError that says what the text must be.
    example: str
    help: str
    choices: tuple[str, ...] = ()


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


def _frameworks(text: str) -> tuple[str, ...]:
    read_name = _choice("auto", "none", *FRAMEWORKS)
    names = tuple(dict.fromkeys(read_name(item.strip()) for item in text.split(",")))
    if "none" in names and len(names) > 1:
        raise ValueError("none by itself, or a list without none")
    return names


def _one_of(choices: tuple[str, ...], help: str) -> OptionSpec:
    return OptionSpec("|".join(choices), _choice(*choices), choices[0], f"{help} [default: {choices[0]}]", choices)


_port = _number(1, 65535)
_POLICIES = ("LeaderWorker", "LeaderExcluded")
SPECS = {
    "podinfo": OptionSpec("DIR", str, DEFAULT_PODINFO, f"Downward API volume. [default: {DEFAULT_PODINFO}]"),
    "framework": OptionSpec(
        "NAME", _frameworks, "auto", f"auto, none, {', '.join(FRAMEWORKS)}. Repeatable.", ("auto", "none", *FRAMEWORKS)
    ),
    "scope": _one_of(SCOPES, "Which pods form the job."),
    "size": OptionSpec(
        "N", _number(1, limits.GROUP_SIZE), "4", "Pods in the scope. [default: from metadata, else the API]"
    ),
    "min-size": OptionSpec(
        "N", _number(1, limits.GROUP_SIZE), "2", "Instead of --size, for an elastic job that may grow."
    ),
    "jobs": OptionSpec(
        "NAME=RxC,...", option_values.jobs, "ps=1x1,worker=2x4", "A JobSet's replicatedJobs, for --scope jobset."
    ),
    "tasks": OptionSpec(
        "NAME=N,...", option_values.tasks, "master=1,worker=3", "A Volcano or Kubeflow job's tasks, in rank order."
    ),
    "rank-from": OptionSpec(
        "REF", str, "$(MY_INDEX)", "Under another controller: this pod's rank, such as $(MY_INDEX)."
    ),
    "size-from": OptionSpec("REF", str, "$(MY_GROUP_SIZE)", "With --rank-from: the number of pods."),
    "leader-from": OptionSpec("REF", str, "$(MY_LEADER)", "With --rank-from: the leader's name."),
    "peer-pattern": OptionSpec(
        "PATTERN", str, "web-{rank}.web", "With --rank-from: each pod's name, with {rank} in it."
    ),
    "first-ordinal": OptionSpec("N", _number(0, limits.INT32), "0", "A StatefulSet's ordinals.start."),
    "subdomain": OptionSpec(
        "NAME", option_values.dns_label, "my-service", "The headless Service, where the pod can't see it."
    ),
    "subgroup-policy": _one_of(_POLICIES, "The LWS subgroup policy, where the pod can't see it."),
    "tf-roles": OptionSpec(
        "ROLES", option_values.tf_roles, "chief,ps=1,worker", "TensorFlow roles in rank order, or by replicatedJob."
    ),
    "slots": OptionSpec("N", _number(1, 65536), "8", "Processes per pod in the hostfile. [default: 1]"),
    "out": OptionSpec("DIR", str, "/lwsboot", "Where files are written."),
    "pod-ip": OptionSpec("IP", option_values.ip, "192.0.2.1", "This pod's address. [default: found]"),
    "port": OptionSpec("N", _port, "29500", "Rendezvous port. [default: the framework's]"),
    "ray": _one_of(("start", "running"), "`running` if your script has started Ray for vLLM."),
    "wait": _one_of(("auto", "none", "leader", "all"), "Which pods' DNS names to wait for."),
    "wait-port": OptionSpec("N", _port, "6379", "Workers also wait until the leader accepts on this port."),
    "roll-call": _one_of(("off", "on"), "Start only when every pod is there, and all agree."),
    "roll-call-port": OptionSpec(
        "N",
        _number(1, 65536 - roll_call.PORTS),
        str(roll_call.DEFAULT_PORT),
        f"The first of the roll call's {roll_call.PORTS} ports. [default: {roll_call.DEFAULT_PORT}]",
    ),
    "watchdog": _one_of(("off", "on"), "With `run`: name the rank that the others wait for if the job hangs."),
    "stall-after": OptionSpec(
        "DURATION",
        option_values.period,
        "5m",
        "How long the job may stand still before that is reported. [default: 5m]",
    ),
    "watchdog-port": OptionSpec(
        "N", _port, str(WATCHDOG_PORT), f"Where the leader's watchdog listens. [default: {WATCHDOG_PORT}]"
    ),
    "timeout": OptionSpec(
        "DURATION", option_values.duration, "1h", "The longest time to wait; 0 means no limit. [default: 1h]"
    ),
    "dns-probe": _one_of(("on", "off"), "Ask whether a name exists before resolving it."),
    "api": _one_of(("on", "off"), "Read the Kubernetes API where that is allowed."),
    "annotations": _one_of(("on", "off"), "Obey lwsboot/ and env.lwsboot/ annotations."),
    "on-conflict": _one_of(("fail", "warn"), "What to do when your flags contradict the group."),
    "log-format": _one_of(("text", "json"), "Format of lwsboot's lines on stderr."),
}
NOT_BY_ANNOTATION = ("podinfo", "out", "annotations", "pod-ip", "watchdog", *WHO_THE_POD_IS)
