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
    "podinfo": OptionSpec(
        "DIR",
        str,
        DEFAULT_PODINFO,
        f"The directory where the Downward API volume is mounted. [default: {DEFAULT_PODINFO}]",
    ),
    "framework": OptionSpec(
        "NAME",
        _frameworks,
        "auto",
        f"The framework to configure: auto, none, {', '.join(FRAMEWORKS)}. "
        "`auto` recognises it from the command. You can repeat this option. [default: auto]",
        ("auto", "none", *FRAMEWORKS),
    ),
    "scope": _one_of(
        SCOPES, "Which pods form the job, and so are counted in its ranks and size. `pod` means this pod alone."
    ),
    "size": OptionSpec(
        "N",
        _number(1, limits.GROUP_SIZE),
        "4",
        "The number of pods in the job. [default: from the pod's metadata, otherwise from the Kubernetes API]",
    ),
    "min-size": OptionSpec(
        "N",
        _number(1, limits.GROUP_SIZE),
        "2",
        "The minimum number of pods of an elastic torchrun job. Use it instead of --size.",
    ),
    "jobs": OptionSpec(
        "NAME=RxC,...",
        option_values.jobs,
        "ps=1x1,worker=2x4",
        "A JobSet's replicatedJobs in order, each with its replicas (R) and completions (C), for --scope jobset. "
        "An example is ps=1x1,worker=2x4.",
    ),
    "tasks": OptionSpec(
        "NAME=N,...",
        option_values.tasks,
        "master=1,worker=3",
        "The tasks of a Volcano or Kubeflow job in rank order, each with its number of pods. An example is "
        "master=1,worker=3.",
    ),
    "rank-from": OptionSpec(
        "REF", str, "$(MY_INDEX)", "This pod's rank, such as $(MY_INDEX), under a controller that lwsboot doesn't know."
    ),
    "size-from": OptionSpec("REF", str, "$(MY_GROUP_SIZE)", "The number of pods, for use with --rank-from."),
    "leader-from": OptionSpec(
        "REF", str, "$(MY_LEADER)", "The DNS name of the leader (rank 0), for use with --rank-from."
    ),
    "peer-pattern": OptionSpec(
        "PATTERN",
        str,
        "web-{rank}.web",
        "The pattern of the pods' DNS names, such as web-{rank}.web, for use with --rank-from.",
    ),
    "first-ordinal": OptionSpec(
        "N",
        _number(0, limits.INT32),
        "0",
        "The StatefulSet's spec.ordinals.start. [default: 0 with --size, otherwise from the Kubernetes API]",
    ),
    "subdomain": OptionSpec(
        "NAME",
        option_values.dns_label,
        "my-service",
        "The name of the pods' headless Service. A hostNetwork pod can't find it in its own metadata.",
    ),
    "subgroup-policy": OptionSpec(
        "|".join(_POLICIES),
        _choice(*_POLICIES),
        _POLICIES[0],
        "The LeaderWorkerSet's subGroupPolicyType, which workers can't see under LWS 0.6 to 0.9. [default: from the "
        "pod's metadata, otherwise from the Kubernetes API]",
        _POLICIES,
    ),
    "tf-roles": OptionSpec(
        "ROLES",
        option_values.tf_roles,
        "chief,ps=1,worker",
        "The TensorFlow roles in rank order, such as chief,ps=2,worker, or by replicatedJob, such as "
        "ps=servers,worker=trainers. [default: every pod is a worker]",
    ),
    "slots": OptionSpec(
        "N",
        _number(1, 65536),
        "8",
        "The number of processes in each pod. It is used for the MPI and DeepSpeed hostfiles, for accelerate, "
        "and for fine-tuning tools. [default: 1]",
    ),
    "out": OptionSpec(
        "DIR",
        str,
        "/lwsboot",
        "The directory for env.sh, group.json, hostfile and hostfile.mpich. `init` and `sidecar` require it.",
    ),
    "pod-ip": OptionSpec("IP", option_values.ip, "192.0.2.1", "This pod's IP address. [default: detected]"),
    "port": OptionSpec(
        "N",
        _port,
        "29500",
        "The rendezvous port, on which the framework's processes first connect. [default: the framework's usual port]",
    ),
    "ray": _one_of(
        ("start", "running"),
        "Whether lwsboot starts Ray where vLLM or verl needs it. Use `running` if your script has already started Ray.",
    ),
    "wait": _one_of(
        ("auto", "none", "leader", "all"),
        "Which pods' DNS names to wait for. `auto` waits for those that the framework needs, or for the leader's "
        "if there is no framework.",
    ),
    "wait-port": OptionSpec(
        "N", _port, "6379", "Make the workers also wait until the leader accepts connections on this port."
    ),
    "roll-call": _one_of(
        ("off", "on"),
        "Start only when all pods have connected to the leader and agree on their settings. Give every pod the "
        "same value.",
    ),
    "roll-call-port": OptionSpec(
        "N",
        _number(1, 65536 - roll_call.PORTS),
        str(roll_call.DEFAULT_PORT),
        f"The first of the {roll_call.PORTS} consecutive TCP ports that the roll call uses. "
        f"[default: {roll_call.DEFAULT_PORT}]",
    ),
    "watchdog": _one_of(
        ("off", "on"),
        "If the job hangs, log which rank the others are waiting for. `init` and `sidecar` don't start the watchdog.",
    ),
    "stall-after": OptionSpec(
        "DURATION",
        option_values.period,
        "5m",
        "How long the job may make no progress before the watchdog reports it. [default: 5m]",
    ),
    "watchdog-port": OptionSpec(
        "N", _port, str(WATCHDOG_PORT), f"The port on which the leader's watchdog listens. [default: {WATCHDOG_PORT}]"
    ),
    "timeout": OptionSpec(
        "DURATION",
        option_values.duration,
        "1h",
        "How long to wait for the other pods, such as 90s or 1h30m. 0 means no limit. [default: 1h]",
    ),
    "dns-probe": _one_of(
        ("on", "off"),
        "Check that a DNS name exists before resolving it, so that a cached NXDOMAIN answer doesn't delay the start.",
    ),
    "api": _one_of(("on", "off"), "Read the Kubernetes API if the pod's service account is allowed to."),
    "annotations": _one_of(
        ("on", "off"),
        "Take options from the pod's lwsboot/ annotations, and variables from its env.lwsboot/ annotations.",
    ),
    "on-conflict": _one_of(
        ("fail", "warn"),
        "What to do if your command's flags contradict the pod's rank or the job's size, or if the roll call "
        "finds that the job can't work.",
    ),
    "log-format": _one_of(("text", "json"), "The format of lwsboot's log on stderr."),
}
NOT_BY_ANNOTATION = ("podinfo", "out", "annotations", "pod-ip", "watchdog", *WHO_THE_POD_IS)
