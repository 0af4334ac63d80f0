"""A Launch as a table with the source of each fact, for `show` and `plan`."""

from collections.abc import Sequence

from lwsboot.core.base.wording import printable, shorten, some_of
from lwsboot.core.model.launch import Launch
from lwsboot.core.render.masked import join_command, masked, shown_env

Rows = list[tuple[str, str, str]]

_WIDEST_ALIGNED_CELL = 64


def as_table(launch: Launch, waits_for: str) -> str:
    """Returns the pod's facts, its variables and its commands."""
    commands = {**launch.helpers, "command": launch.command}
    command_rows = [(title, join_command(masked(launch, words))) for title, words in commands.items() if words]
    tables = (columns(_facts(launch, waits_for)), columns(_variables(launch)), columns(command_rows))
    return "\n".join(table for table in tables if table)


def columns(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    """Returns the rows in aligned columns. A long cell pushes only its own row to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = []
    for column in zip(*cells, strict=True):
        widths.append(max((len(cell) for cell in column if len(cell) <= _WIDEST_ALIGNED_CELL), default=0))
    return "".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in cells)


def _facts(launch: Launch, waits_for: str) -> Rows:
    group = launch.group
    options = launch.options
    controller_source = "env, hostname and /etc/hosts"
    if group.controller == "custom":
        controller_source = options.source("rank-from")
    elif launch.pod.labels:
        controller_source = f"labels in {options.podinfo}"
    framework_source = "the command"
    if "framework" in options.settings:
        framework_source = options.source("framework")
    timeout = f"{options.timeout:g}s" if options.timeout else "none"
    return [
        ("FACT", "VALUE", "FROM"),
        ("controller", group.controller, controller_source),
        ("scope", group.scope, options.source("scope")),
        ("rank", f"{group.rank} ({group.role})", group.sources["rank"]),
        ("size", str(group.size), group.sources["size"]),
        ("leader", group.leader.name, group.sources["names"]),
        ("peers", some_of([peer.host for peer in group.members[:4]], group.size), ""),
        ("framework", ", ".join(launch.frameworks) or "none", framework_source),
        ("waits for", waits_for, options.source("wait")),
        ("timeout", timeout, options.source("timeout")),
    ]


def _variables(launch: Launch) -> Rows:
    rows = [("VARIABLE", "VALUE", "FROM")]
    for name, value in shown_env(launch).items():
        if name == "LWSBOOT_PEERS":
            value = shorten(value, _WIDEST_ALIGNED_CELL)
        if name != "LWSBOOT_STATE":
            rows.append((name, shorten(value, 400), launch.env[name].source))
    return rows + [(name, "(removed)", "a service link") for name in launch.unset]
