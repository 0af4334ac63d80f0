"""The interface of lwsboot for Python programs. docs/reference/python.md has examples.

    from lwsboot import api

    me = api.wait()
    jax.distributed.initialize(me.leader_address(1234), me.size, me.rank)

lwsboot's other modules are internal, and may change.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from math import inf
from typing import TYPE_CHECKING, Literal

from lwsboot.agent import boot, gates, main_process, startup_log
from lwsboot.agent.gates.context import WaitContext
from lwsboot.core.base.errors import Error, WaitTimeoutError
from lwsboot.core.base.parsing import host_port
from lwsboot.core.base.wording import did_you_mean, quoted
from lwsboot.core.model import saved_state
from lwsboot.core.model.group import Group
from lwsboot.core.model.launch import Launch
from lwsboot.core.option_table import SPECS
from lwsboot.core.render import masked

# A pod that only calls `current` or `wait` must not load the tools, so they are imported where they are used.
if TYPE_CHECKING:
    from lwsboot.tools.plan.admission import AdmissionResult
    from lwsboot.tools.plan.container_planner import PodPlan

__all__ = [
    "Check",
    "Error",
    "Finding",
    "Identity",
    "Plan",
    "PlannedPod",
    "Subgroup",
    "WaitTimeoutError",
    "current",
    "plan",
    "wait",
]
_ONLY_FOR_COMMANDS = ("framework", "wait", "out", "port", "slots", "tf-roles")


@dataclass(frozen=True)
class Subgroup:
    """A pod's subgroup: its index within the group, the pod's rank in it, and its number of pods."""

    index: int
    rank: int
    size: int


@dataclass(frozen=True)
class Identity:
    """A pod's place in its group. Ranks and sizes count pods, not processes."""

    rank: int
    size: int
    leader: str  # The host to connect to: a DNS name, or 127.0.0.1 under `lwsboot local`.
    peers: tuple[str, ...]  # The host of each pod, this one included, in the order of ranks.
    subgroup: Subgroup | None = None
    controller: str = "standalone"
    scope: str = "group"
    port_offset: int = 0  # `lwsboot local` adds this to the leader's ports.

    @property
    def is_leader(self) -> bool:
        """Whether this pod has rank 0."""
        return self.rank == 0

    def leader_address(self, port: int) -> str:
        """Returns the leader's `host:port`, with `port_offset` added to the port."""
        return host_port(self.leader, int(port) + self.port_offset)


@dataclass(frozen=True)
class PlannedPod:
    """One container of one pod. Secrets in `env` and `command` are masked."""

    name: str
    namespace: str
    container: str
    preview: bool  # The container doesn't call lwsboot, and this is what it would get if it did.
    identity: Identity
    env: Mapping[str, str]  # The variables that lwsboot adds or changes.
    command: tuple[str, ...] | None  # It is None where only the image knows the command.


@dataclass(frozen=True)
class Finding:
    """An error or a warning about a line of a manifest, with its fix."""

    code: str
    severity: str  # It is "error" or "warning".
    message: str
    fix: str
    file: str
    line: int


@dataclass(frozen=True)
class Check:
    """A check that `plan` has made, or couldn't make."""

    what: str  # An example is "GPU count".
    reason: str  # It says why the check wasn't made, and is empty if it was.
    workload: str  # It is empty for a file or an object that wasn't planned at all.
    file: str
    line: int


@dataclass(frozen=True)
class Plan:
    """The result of `plan`: the pods, the findings, and what was and wasn't checked."""

    pods: tuple[PlannedPod, ...]  # A pod that would fail to start is left out, and has a finding.
    findings: tuple[Finding, ...]
    checked: tuple[Check, ...] = ()
    not_checked: tuple[Check, ...] = ()

    @property
    def errors(self) -> tuple[Finding, ...]:
        """The findings without the warnings."""
        return tuple(finding for finding in self.findings if finding.severity == "error")


def current(**options: object) -> Identity:
    """Returns this pod's identity, as `lwsboot show` does. It waits for no peer. Outside a cluster, it is rank 0 of 1.

    The options are those of the command line, as in `current(size=4, scope="jobset")`.
    """
    launch = _prepare(_flags(options))
    return _identity(launch.group)


def wait(until: Literal["all", "leader"] = "all", **options: object) -> Identity:
    """Waits until every pod's name resolves, or only the leader's, and then returns the same as `current`.

    Raises WaitTimeoutError once the option `timeout` has run out.
    """
    if until not in ("all", "leader"):
        raise Error(f"can't wait for {quoted(str(until))}", 'Give "all" or "leader".')
    # The roll call is off by default, since each of a pod's processes may make this call.
    launch = _prepare({"roll-call": "off", **_flags(options), "wait": until})
    gates.pass_all(WaitContext(launch))
    return _identity(launch.group)


def plan(
    *paths: str | os.PathLike[str], text: str | None = None, namespace: str = "default", ignore: Iterable[str] = ()
) -> Plan:
    """Returns what `lwsboot plan` gives for these files and directories, or for the YAML in `text`. It runs nothing."""
    from lwsboot.tools import lint
    from lwsboot.tools.lint import coverage
    from lwsboot.tools.plan.workload_plan import plan_all

    if not paths and text is None:
        raise Error("there is nothing to plan", "Give paths, or the manifest as text=.")
    if isinstance(ignore, str):
        ignore = ignore.split(",")
    ignored = [code.strip() for code in ignore]
    lint.check_codes(ignored)
    admitted = _load_and_admit(paths, text, namespace)
    pods = []

    def collect(pod_plan: "PodPlan") -> None:
        if pod_plan.launch:
            pods.append(_planned_pod(pod_plan, pod_plan.launch))

    planned = plan_all(admitted, collect)
    checks = [Check(*check) for check in coverage.checks(admitted, planned)]
    return Plan(
        pods=tuple(pods),
        findings=tuple(Finding(*finding) for finding in lint.findings(admitted, planned, ignored)),
        checked=tuple(check for check in checks if not check.reason),
        not_checked=tuple(check for check in checks if check.reason),
    )


def _load_and_admit(paths: Iterable[str | os.PathLike[str]], text: str | None, namespace: str) -> "AdmissionResult":
    """Returns the workloads in the files and the text. Raises Error if there is none."""
    from lwsboot.tools.manifest import kinds, loading, skipped_objects, yaml_parser
    from lwsboot.tools.plan.admission import admit_with_placeholders

    objects, skipped, _ = skipped_objects.load([os.fspath(path) for path in paths], namespace)
    if text is not None:
        decoded = loading.decode(text.encode(errors="replace"), "<text>")
        objects += loading.objects(yaml_parser.parse(decoded, "<text>"), namespace)
    admitted = admit_with_placeholders(objects, skipped)
    if not admitted.files_with_workloads:  # An empty plan would pass for a good one.
        raise Error(
            f"there is no workload to plan: no {kinds.in_words()}", "Check the paths, or render the chart first."
        )
    return admitted


def _planned_pod(pod_plan: "PodPlan", launch: Launch) -> PlannedPod:
    container = pod_plan.container
    command = masked.shown_command(launch)
    return PlannedPod(
        name=pod_plan.pod.name,
        namespace=container.workload.namespace,
        container=container.name,
        preview=not container.mode,
        identity=_identity(launch.group),
        env=masked.shown_env(launch),
        command=None if command is None else tuple(command),
    )


def _flags(options: Mapping[str, object]) -> dict[str, str]:
    """Returns keyword arguments as flags. Raises Error for one that is unknown, or that has no effect here."""
    flags = {name.replace("_", "-"): _as_text(value) for name, value in options.items() if value is not None}
    for name in flags:
        if name not in SPECS:
            raise Error(f"there is no option {quoted(name)}{did_you_mean(name, SPECS)}", "See `lwsboot show --help`.")
        if name in _ONLY_FOR_COMMANDS:
            raise Error(f"the option {name} has no effect on this call", "Leave it out.")
    return flags


def _as_text(value: object) -> str:
    """Returns an option's value as the command line spells it."""
    if isinstance(value, timedelta):
        return _timeout_as_text(value.total_seconds())
    if isinstance(value, float):  # Only a timeout may be a fraction.
        return _timeout_as_text(value)
    if isinstance(value, list | tuple):
        return ",".join(str(item) for item in value)
    return str(value)


def _timeout_as_text(seconds: float) -> str:
    """Returns the seconds to the millisecond. "0" means no timeout, so a very short one is rounded up."""
    if seconds in (0, inf):
        return "0"
    return f"{max(seconds, 0.001):.3f}".removesuffix(".000")


def _prepare(flags: Mapping[str, str]) -> Launch:
    """Returns this pod's Launch, from these flags and the inputs of the container's main process."""
    main = main_process.main_inputs(dict(os.environ))
    # A framework's variables don't matter to this call, and its launcher may have changed them by now.
    launch = boot.prepare({**main.flags, **flags, "framework": "none"}, None, main.env, specs={})
    launch.group.check_is_known()
    if saved_state.VARIABLE not in main.env:  # Otherwise the lwsboot that started this program has logged the notes.
        startup_log.log_notes(launch.notes)
    return launch


def _identity(group: Group) -> Identity:
    subgroup = None
    if group.subgroup:
        subgroup = Subgroup(*group.subgroup)
    peers: tuple[str, ...] = ()
    if group.member_list.is_named:
        peers = group.member_list.each_address
    return Identity(
        rank=group.rank,
        size=group.size,
        leader=group.leader.address,
        peers=peers,
        subgroup=subgroup,
        controller=group.controller,
        scope=group.scope,
        port_offset=group.leader.port_offset,
    )
