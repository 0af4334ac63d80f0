"""Renders a plan: a workload's groups, ranks and roles with long lists folded, or one pod as text or JSON."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from lwsboot.core import frameworks, gates
from lwsboot.core.base.wording import counted, printable, shorten
from lwsboot.core.model.command import Call
from lwsboot.core.model.launch import Launch
from lwsboot.core.render import json_output, masked, table
from lwsboot.tools.manifest.kinds.contract.pods import PodGroup
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan.container_planner import PodPlan

FULL_JSON_UP_TO = 128  # In larger groups, every pod's copy of the peer list would make the output quadratic.
WIDTH = 120
_LINES_OF_A_COMMAND = 3
_GROUPS_SHOWN = 2
_ROWS_SHOWN = 12
_FIRST_ROWS = 8  # A longer table is folded to its first and last rows.
_LAST_ROWS = 2


class OverviewRow(NamedTuple):
    """One container of one pod in a group's table. The names of the fields are the table's headings."""

    pod: str
    container: str
    rank: str
    role: str
    subgroup: str
    waits_for: str


class _SampleCommand(NamedTuple):
    pod: str
    command: str


class Overview:
    """The summary of one workload's plan. Call `add` for each pod, and then `text`."""

    def __init__(self, workload: Workload, width: int = WIDTH) -> None:
        self._workload = workload
        self._width = width
        self._rows_by_group: dict[str, list[OverviewRow]] = {}
        self._last_rows: list[OverviewRow] = []
        self._unlisted_groups = 0
        self._commands: dict[tuple[str, str, bool], _SampleCommand] = {}  # There is one for each container and role.
        self._modes: set[str] = set()

    def add(self, planned: PodPlan) -> None:
        """Adds the pod's row, and its command if it is the first pod with its container and role."""
        pod, container, launch = planned
        group_name = pod.group
        if launch and launch.group.scope == "jobset":
            group_name = "all replicatedJobs"
        self._last_rows = self._rows_by_group.setdefault(group_name, [])
        self._last_rows.append(row_of(planned))
        self._modes.add(container.mode)
        if launch and launch.command:
            is_worker = launch.group.rank != 0
            key = (pod.template.title, container.name, is_worker)
            if key not in self._commands:
                self._commands[key] = _SampleCommand(pod.name, _command_text(launch))

    def add_to_the_last_group(self, row: OverviewRow) -> None:
        """Adds the row of a pod that is like the last one."""
        self._last_rows.append(row)

    def add_groups_like_the_last(self, count: int) -> None:
        """Counts further groups, which aren't shown."""
        self._unlisted_groups += count

    def text(self) -> str:
        """Returns the heading, a table for each group, the commands and the PodGroups."""
        workload = self._workload
        heading = f"{workload.title} in {workload.namespace} ({workload.source.node.place}): {self._shape()}"
        parts = [printable(heading) + "\n"]
        if self._modes == {""}:
            parts.append("  No container calls lwsboot; this is what the pods would get with it.\n")
        parts += self._group_tables()
        if self._commands:
            parts.append("\n")
            parts += self._command_lines()
        if pod_groups := list(workload.additions.pod_groups()):
            parts.append("\n")
            parts += [f"  {printable(line)}\n" for line in _describe_pod_groups(pod_groups)]
        return "".join(parts)

    def _shape(self) -> str:
        """Returns the number of groups and their size, or only the number of pods if the sizes differ."""
        sizes = [len({row.pod for row in rows}) for rows in self._rows_by_group.values()]
        sizes += sizes[-1:] * self._unlisted_groups
        if len(set(sizes)) == 1:
            return f"{counted(len(sizes), 'group')} of {counted(sizes[0], 'pod')}"
        return counted(sum(sizes), "pod")

    def _group_tables(self) -> Iterator[str]:
        group_count = len(self._rows_by_group) + self._unlisted_groups
        shown_count = group_count
        if self._workload.ranks.makes_groups:  # Such groups are all alike.
            shown_count = _GROUPS_SHOWN
        for name, rows in islice(self._rows_by_group.items(), shown_count):
            yield f"\n  group {printable(name)}\n"
            yield _table(rows)
        if group_count > shown_count:
            yield f"\n  ... and {group_count - shown_count} more like these\n"

    def _command_lines(self) -> Iterator[str]:
        """Yields each command, wrapped to the width, after the name of the first pod that runs it."""
        first_pod_by_command: dict[str, str] = {}
        titled_commands = []
        for pod, command in self._commands.values():
            if first_pod_by_command.setdefault(command, pod) == pod:
                titled_commands.append((f"{pod} runs", command))

        indent = max(len(title) for title, _ in titled_commands) + 2
        room = max(self._width - indent - 2, 40)
        line_break = "\n  " + " " * indent
        for title, command in titled_commands:
            shortened = printable(shorten(command, room * _LINES_OF_A_COMMAND + 10))
            lines = textwrap.wrap(
                shortened, room, max_lines=_LINES_OF_A_COMMAND, placeholder=" ...", break_on_hyphens=False
            )
            yield "  " + printable(title).ljust(indent) + line_break.join(lines) + "\n"


def row_of(planned: PodPlan) -> OverviewRow:
    """Returns the row of one container in one pod."""
    pod, container, launch = planned
    if not launch:
        return OverviewRow(pod.name, container.name, rank="-", role="fails", subgroup="", waits_for="-")
    group = launch.group
    role = group.role
    for framework in frameworks.of(launch):
        if framework_role := framework.processes.role_of(launch):
            role += f" ({framework_role})"
    subgroup = ""
    if group.subgroup:
        subgroup = f"{group.subgroup.number} (rank {group.subgroup.rank} of {group.subgroup.size})"
    rank = f"{group.rank} of {group.size}"
    return OverviewRow(pod.name, container.name, rank, role, subgroup, gates.describe(launch))


def _command_text(launch: Launch) -> str:
    """Returns the command on one line.

    Of a script, it shows only the launchers that this pod calls. ${NAME} and $(NAME) stand for unknown values.
    """
    calls = _launcher_calls_in_script(launch)
    if calls:
        call_texts = [masked.join_command(masked.masked(launch, call.words[call.start :])) for call in calls]
        text = "(in a script) " + " ... ".join(call_texts)
    else:
        text = masked.join_command(masked.shown_command(launch) or ())
    return re.sub(r"\s+", " ", text)


def _launcher_calls_in_script(launch: Launch) -> list[Call]:
    """Returns the launcher calls that a script makes in this pod, in the script's order."""
    calls = [config.call for config in launch.framework_configs if config.call]
    calls_here = [call for call in calls if call.in_script and not call.is_elsewhere]
    return sorted(calls_here, key=_offsets_in_script)


def _offsets_in_script(call: Call) -> tuple[int, ...]:
    if not call.place:
        return ()
    return call.place.offsets


def _describe_pod_groups(pod_groups: Sequence[PodGroup]) -> Iterator[str]:
    for group in pod_groups[:_ROWS_SHOWN]:
        annotations = "".join(f", {key}={value}" for key, value in group.annotations.items())
        yield f"PodGroup {group.name}: minMember {group.min_member}, queue {group.queue}{annotations}"
    if len(pod_groups) > _ROWS_SHOWN:
        yield f"... and {len(pod_groups) - _ROWS_SHOWN} more PodGroups"


def _table(rows: Sequence[OverviewRow]) -> str:
    """Returns the rows as a table, without its empty columns, and folded if it is long."""
    if len(rows) > _ROWS_SHOWN:
        folded_count = len(rows) - _FIRST_ROWS - _LAST_ROWS
        fold = OverviewRow(f"... {folded_count} more", "", "", "", "", "")
        rows = [*rows[:_FIRST_ROWS], fold, *rows[-_LAST_ROWS:]]
    headings = [field.upper().replace("_", " ") for field in OverviewRow._fields]
    used_columns = [column for column in range(len(headings)) if any(row[column] for row in rows)]
    cells = [[row[column] for column in used_columns] for row in (headings, *rows)]
    return table.columns(cells, "    ")


def pod_text(planned: PodPlan) -> str:
    """Returns the table that `lwsboot show` would print in this pod, under a title."""
    pod, container, launch = planned
    title = printable(f"pod {pod.name} in {container.workload.namespace}, container {container.name}")
    if not launch:
        return f"{title}: lwsboot would fail to start\n"
    if not container.mode:
        title += " (as it would be with lwsboot)"
    return f"{title}\n\n{table.as_table(launch, gates.describe(launch))}"


def pod_json(planned: PodPlan, in_full: bool) -> str:
    """Returns a pod that has a Launch as JSON. In a large group its lists of peers are null, unless `in_full`."""
    pod, container, launch = planned
    assert launch
    with_peers = in_full or launch.group.size <= FULL_JSON_UP_TO
    entry: dict[str, Any] = {
        "name": pod.name,
        "namespace": container.workload.namespace,
        "container": container.name,
        "preview": not container.mode,
        **json_output.as_json(launch, with_peers=with_peers),
    }
    if not with_peers:
        peer_lists = ["LWSBOOT_PEERS"]
        for framework in frameworks.of(launch):
            peer_lists += framework.variables.peer_lists
        entry["env"] |= {name: None for name in peer_lists if name in entry["env"]}
    return json.dumps(entry)
