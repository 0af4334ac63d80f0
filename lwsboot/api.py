"""lwsboot for Python programs. docs/python.md has examples.

    from lwsboot import api

    me = api.wait()
    jax.distributed.initialize(me.leader_address(1234), me.size, me.rank)

The other modules are lwsboot's inside, and may change.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from math import inf
from typing import Literal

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
    index: int
    rank: int
    size: int


@dataclass(frozen=True)
class Identity:
    """Who a pod is. Ranks and sizes count pods, not processes."""

    rank: int
    size: int
    leader: str  # What to dial: a DNS name, or 127.0.0.1 under `lwsboot local`.
    peers: tuple[str, ...]  # Likewise for each pod, this one included, in the order of ranks.
    subgroup: Subgroup | None = None
    controller: str = "standalone"
    scope: str = "group"
    port_offset: int = 0  # By which `lwsboot local` moves the leader's ports.

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def leader_address(self, port: int) -> str:
        """`host:port`, with `port_offset` added."""
        return host_port(self.leader, int(port) + self.port_offset)


@dataclass(frozen=True)
class PlannedPod:
    """One container of one pod. Secrets in `env` and `command` are masked."""

    name: str
    namespace: str
    container: str
    preview: bool  # It doesn't call lwsboot, and this is what it would get if it did.
    identity: Identity
    env: Mapping[str, str]  # What lwsboot adds or changes.
    command: tuple[str, ...] | None  # None where only the image knows.


@dataclass(frozen=True)
class Finding:
    code: str
    severity: str  # error or warning.
    message: str
    fix: str
    file: str
    line: int


@dataclass(frozen=True)
class Check:
    what: str  # Such as "GPU count".
    reason: str  # Why it wasn't made. Empty if it was.
    workload: str  # Empty for a file or an object that wasn't planned at all.
    file: str
    line: int


@dataclass(frozen=True)
class Plan:
    pods: tuple[PlannedPod, ...]  # One that would fail to start is left out, and has a finding.
    findings: tuple[Finding, ...]
    checked: tuple[Check, ...] = ()
    not_checked: tuple[Check, ...] = ()

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(each for each in self.findings if each.severity == "error")


def current(**options: object) -> Identity:
    """Who this pod is, as `lwsboot show` says. It waits for no peer. Outside a cluster, it is rank 0 of 1.

    The options are those of the command line, as in `current(size=4, scope="jobset")`.
    """
    return _identity(_prepare(_flags(options)).group)


def wait(until: Literal["all", "leader"] = "all", **options: object) -> Identity:
    """Like `current`, once every pod's name or the leader's resolves. Past `timeout`, it raises WaitTimeoutError."""
    if until not in ("all", "leader"):
        raise Error(f"can't wait for {quoted(str(until))}", 'Give "all" or "leader".')
    launch = _prepare({"roll-call": "off", **_flags(options), "wait": until})  # Each of a pod's processes may call it.
    gates.pass_all(WaitContext(launch))
    return _identity(launch.group)


def plan(
    *paths: str | os.PathLike[str], text: str | None = None, namespace: str = "default", ignore: Iterable[str] = ()
) -> Plan:
    """What `lwsboot plan` gives for files and directories, or for the YAML in `text`. It runs nothing."""
    from lwsboot.tools import lint
    from lwsboot.tools.lint import coverage
    from lwsboot.tools.manifest import kinds, loading, skipped_objects, yaml_parser
    from lwsboot.tools.plan import admission, container_planner, workload_plan

    if not paths and text is None:
        raise Error("there is nothing to plan", "Give paths, or the manifest as text=.")
    ignored = [code.strip() for code in (ignore.split(",") if isinstance(ignore, str) else ignore)]
    lint.check_codes(ignored)
    objects, skipped, _ = skipped_objects.load([os.fspath(path) for path in paths], namespace)
    if text is not None:
        objects += loading.objects(
            yaml_parser.parse(loading.decode(text.encode(errors="replace"), "<text>"), "<text>"), namespace
        )
    pods = []

    def keep(each: container_planner.PodPlan) -> None:
        if launch := each.launch:
            command, container = masked.shown_command(launch), each.container
            pod = PlannedPod(
                name=each.pod.name,
                namespace=container.workload.namespace,
                container=container.name,
                preview=not container.mode,
                identity=_identity(launch.group),
                env=masked.shown_env(launch),
                command=None if command is None else tuple(command),
            )
            pods.append(pod)

    admitted = admission.admit(objects, skipped)
    if not admitted.files_with_workloads:  # An empty plan would pass for a good one.
        raise Error(
            f"there is no workload to plan: no {kinds.in_words()}", "Check the paths, or render the chart first."
        )
    planned = workload_plan.plan_all(admitted, keep)
    checks = [Check(*each) for each in coverage.checks(admitted, planned)]
    return Plan(
        pods=tuple(pods),
        findings=tuple(Finding(*each) for each in lint.findings(admitted, planned, ignored)),
        checked=tuple(each for each in checks if not each.reason),
        not_checked=tuple(each for each in checks if each.reason),
    )


def _flags(options: Mapping[str, object]) -> dict[str, str]:
    flags = {name.replace("_", "-"): _as_text(value) for name, value in options.items() if value is not None}
    for name in flags:
        if name not in SPECS:
            raise Error(f"there is no option {quoted(name)}{did_you_mean(name, SPECS)}", "See `lwsboot show --help`.")
        if name in _ONLY_FOR_COMMANDS:
            raise Error(f"the option {name} has no effect on this call", "Leave it out.")
    return flags


def _as_text(value: object) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float):  # A timeout, of which 0 is none.
        return "0" if value in (0, inf) else f"{max(value, 0.001):.3f}".removesuffix(".000")
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _prepare(flags: Mapping[str, str]) -> Launch:
    main = main_process.main_inputs(dict(os.environ))
    # A framework's variables are no business of this call, and its launcher may have changed them by now.
    launch = boot.prepare({**main.flags, **flags, "framework": "none"}, None, main.env, specs={})
    launch.group.check_is_known()
    if saved_state.VARIABLE not in main.env:  # Else the lwsboot that started this program has said it.
        startup_log.log_notes(launch.notes)
    return launch


def _identity(group: Group) -> Identity:
    subgroup = Subgroup(*group.subgroup) if group.subgroup else None
    return Identity(
        rank=group.rank,
        size=group.size,
        leader=group.leader.address,
        peers=group.member_list.each_address if group.member_list.is_named else (),
        subgroup=subgroup,
        controller=group.controller,
        scope=group.scope,
        port_offset=group.leader.port_offset,
    )
