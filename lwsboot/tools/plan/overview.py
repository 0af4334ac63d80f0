"""A plan as people read it: groups, ranks and roles, with long runs folded."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from lwsboot.core import frameworks, gates
from lwsboot.core.base.wording import counted, printable, shorten
from lwsboot.core.model.launch import Launch
from lwsboot.core.render import json_output, masked, table
from lwsboot.tools.manifest.kinds.contract.pods import PodGroup
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan.container_planner import PodPlan

FULL_JSON_UP_TO = 128  # Pods in a group. Every pod's copy of a longer peer list would make the output quadratic.
WIDTH = 120
_LINES_OF_A_COMMAND = 3
_GROUPS_SHOWN = 2
_ROWS_SHOWN = 12


class OverviewRow(NamedTuple):
    pod: str
    container: str
    rank: str
    role: str
    subgroup: str
    waits_for: str


def _row(planned: PodPlan) -> OverviewRow:
    launch = planned.launch
    if not launch:
        return OverviewRow(planned.pod.name, planned.container.name, "-", "fails", "", "-")
    group, subgroup = launch.group, launch.group.subgroup
    own_roles = [role for framework in frameworks.of(launch) if (role := framework.processes.role_of(launch))]
    return OverviewRow(
        planned.pod.name,
        planned.container.name,
        f"{group.rank} of {group.size}",
        group.role + "".join(f" ({role})" for role in own_roles),
        f"{subgroup.number} (rank {subgroup.rank} of {subgroup.size})" if subgroup else "",
        gates.describe(launch),
    )


def _command(launch: Launch) -> str:
    """Of a script, only the launchers that this pod calls. ${NAME} and $(NAME) aren't known."""
    calls = [
        each.call
        for each in launch.framework_configs
        if each.call and each.call.in_script and not each.call.is_elsewhere
    ]
    in_order = sorted(calls, key=lambda call: call.place.offsets if call.place else ())
    parts = [masked.join_command(masked.masked(launch, call.words[call.start :])) for call in in_order]
    whole = "(in a script) " + " ... ".join(parts) if parts else masked.join_command(masked.shown_command(launch) or ())
    return re.sub(r"\s+", " ", whole)


class Overview:
    """Of one workload. It is given the pods one by one."""

    def __init__(self, workload: Workload, width: int = WIDTH) -> None:
        self._workload, self._width = workload, width
        self._groups: dict[str, list[OverviewRow]] = {}
        self._commands: dict[tuple[str, str, bool], tuple[str, str]] = {}  # One pod's, of each container and role.
        self._modes: set[str] = set()

    def add(self, planned: PodPlan) -> None:
        pod, launch = planned.pod, planned.launch
        spans_jobs = launch and launch.group.scope == "jobset"
        self._groups.setdefault("all replicatedJobs" if spans_jobs else pod.group, []).append(_row(planned))
        self._modes.add(planned.container.mode)
        key = (pod.template.title, planned.container.name, bool(launch and launch.group.rank))
        if launch and launch.command and key not in self._commands:
            self._commands[key] = (pod.name, _command(launch))

    def text(self) -> str:
        workload = self._workload
        heading = f"{workload.title} in {workload.namespace} ({workload.source.node.place}): {self._shape()}"
        lines = [printable(heading) + "\n"]
        if self._modes == {""}:
            lines.append("  No container calls lwsboot; this is what the pods would get with it.\n")
        groups_shown = _GROUPS_SHOWN if workload.ranks.makes_groups else len(self._groups)
        for name, rows in islice(self._groups.items(), groups_shown):
            lines += [f"\n  group {printable(name)}\n", _table(rows)]
        if len(self._groups) > groups_shown:
            lines.append(f"\n  ... and {len(self._groups) - groups_shown} more like these\n")
        if commands := self._commands.values():
            first_to_run = {command: name for name, command in reversed(commands)}
            distinct = [(f"{name} runs", command) for name, command in commands if first_to_run[command] == name]
            lines += ["\n", *self._wrapped(distinct)]
        if gangs := list(workload.additions.pod_groups()):
            lines += ["\n", *(f"  {printable(line)}\n" for line in _pod_groups(gangs))]
        return "".join(lines)

    def _wrapped(self, commands: Sequence[tuple[str, str]]) -> Iterator[str]:
        indent = max(len(title) for title, _ in commands) + 2
        for title, command in commands:
            room = max(self._width - indent - 2, 40)
            short = printable(shorten(command, room * _LINES_OF_A_COMMAND + 10))
            parts = textwrap.wrap(
                short, room, max_lines=_LINES_OF_A_COMMAND, placeholder=" ...", break_on_hyphens=False
            )
            yield "  " + printable(title).ljust(indent) + f"\n  {' ' * indent}".join(parts) + "\n"

    def _shape(self) -> str:
        sizes = [len({row.pod for row in rows}) for rows in self._groups.values()]
        if len(set(sizes)) == 1:
            return f"{counted(len(sizes), 'group')} of {counted(sizes[0], 'pod')}"
        return counted(sum(sizes), "pod")


def _pod_groups(gangs: Sequence[PodGroup]) -> Iterator[str]:
    for group in gangs[:_ROWS_SHOWN]:
        inherited = "".join(f", {key}={value}" for key, value in group.annotations.items())
        yield f"PodGroup {group.name}: minMember {group.min_member}, queue {group.queue}{inherited}"
    if len(gangs) > _ROWS_SHOWN:
        yield f"... and {len(gangs) - _ROWS_SHOWN} more PodGroups"


def _table(rows: Sequence[OverviewRow]) -> str:
    if len(rows) > _ROWS_SHOWN:
        rows = [
            *rows[: _ROWS_SHOWN - 4],
            OverviewRow(f"... {len(rows) - _ROWS_SHOWN + 2} more", "", "", "", "", ""),
            *rows[-2:],
        ]
    used = [index for index in range(len(OverviewRow._fields)) if any(row[index] for row in rows)]
    heading = [field.upper().replace("_", " ") for field in OverviewRow._fields]
    return table.columns([[row[index] for index in used] for row in (heading, *rows)], "    ")


def pod_text(planned: PodPlan) -> str:
    title = printable(
        f"pod {planned.pod.name} in {planned.container.workload.namespace}, container {planned.container.name}"
    )
    if not planned.launch:
        return f"{title}: lwsboot would fail to start\n"
    remark = "" if planned.container.mode else " (as it would be with lwsboot)"
    return f"{title}{remark}\n\n{table.as_table(planned.launch, gates.describe(planned.launch))}"


def pod_json(planned: PodPlan, in_full: bool) -> str:
    assert planned.launch
    whole = in_full or planned.launch.group.size <= FULL_JSON_UP_TO
    entry: dict[str, Any] = {
        "name": planned.pod.name,
        "namespace": planned.container.workload.namespace,
        "container": planned.container.name,
        "preview": not planned.container.mode,
        **json_output.as_json(planned.launch, with_peers=whole),
    }
    if not whole:
        lists = [
            "LWSBOOT_PEERS",
            *(name for each in frameworks.of(planned.launch) for name in each.variables.peer_lists),
        ]
        entry["env"] |= {name: None for name in lists if name in entry["env"]}
    return json.dumps(entry)
