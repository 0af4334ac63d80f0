"""A Launch for people: in one line, or as a table with the source of each fact."""

from collections.abc import Sequence

from lwsboot.core.base.wording import counted, printable, shorten, some_of
from lwsboot.core.model.launch import Launch
from lwsboot.core.render.masked import join_command, masked, shown_env


def summary(launch: Launch) -> str:
    group = launch.group
    each = f"{counted(launch.processes, 'process')} in each of " if launch.processes else ""
    where = group.controller + ("" if group.scope == "group" else f", scope {group.scope}")
    return (
        f"rank {group.rank} of {group.size} ({where}), leader {group.leader.name}; "
        f"{', '.join(launch.frameworks) or 'no framework'}, {each}{counted(group.size, 'pod')}"
    )


def columns(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    """Aligned columns. A long cell pushes its own row to the right, not all of them."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max((len(cell) for cell in column if len(cell) <= 64), default=0) for column in zip(*cells, strict=True)]
    return "".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in cells)


def as_table(launch: Launch, waits_for: str) -> str:
    group, options = launch.group, launch.options
    facts = [
        ("FACT", "VALUE", "FROM"),
        (
            "controller",
            group.controller,
            f"labels in {options.podinfo}" if launch.pod.labels else "env, hostname and /etc/hosts",
        ),
        ("scope", group.scope, options.source("scope")),
        ("rank", f"{group.rank} ({group.role})", group.sources["rank"]),
        ("size", str(group.size), group.sources["size"]),
        ("leader", group.leader.name, group.sources["names"]),
        ("peers", some_of([peer.host for peer in group.members[:4]], group.size), ""),
        (
            "framework",
            ", ".join(launch.frameworks) or "none",
            options.source("framework") if "framework" in options.settings else "the command",
        ),
        ("waits for", waits_for, options.source("wait")),
        ("timeout", f"{options.timeout:g}s" if options.timeout else "none", options.source("timeout")),
    ]
    variables = [("VARIABLE", "VALUE", "FROM")]
    for name, value in shown_env(launch).items():
        source = launch.env[name].source
        if name != "LWSBOOT_STATE":
            short = shorten(value, 64) if name == "LWSBOOT_PEERS" else shorten(value, 400)
            variables.append((name, short, source))
    variables += [(name, "(removed)", "a service link") for name in launch.unset]
    commands = {**launch.helpers, "command": launch.command}
    tail = columns([(title, join_command(masked(launch, words))) for title, words in commands.items() if words])
    return "\n".join(filter(None, (columns(facts), columns(variables), tail)))
