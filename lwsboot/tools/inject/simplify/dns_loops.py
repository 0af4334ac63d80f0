"""Loops that only wait for the leader's name, where nothing needs that name before lwsboot, which waits for it too."""

import re
from collections.abc import Iterator, Sequence

from lwsboot.core.command import calls
from lwsboot.core.model.command import Call
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.simplify import removals
from lwsboot.tools.inject.simplify.job_commands import ContainerCommand, JobCommands
from lwsboot.tools.manifest import editable
from lwsboot.tools.plan import invocation
from lwsboot.tools.plan.container import Container

_LOOK_UPS = ("getent", "nslookup", "host")
_IDLE = ("echo", "sleep", "set", "true", ":")
_END = r"[ \t]*[;\n]\s*"
_SILENCED = r"(?:[ \t]*(?:[12&]?>[ \t]*/dev/null|2>&1))*"
_IDLING = rf"(?:echo|sleep|set|true|:)(?:[ \t]+{removals.WORD})*"
_OPENING = r"(?:until|while[ \t]+!)[ \t]+"
_LOOK_UP = rf"(?:getent[ \t]+a?hosts|nslookup|host)[ \t]+{removals.WORD}{_SILENCED}"
_LOOP = rf"{_OPENING}{_LOOK_UP}{_END}do\s+(?:{_IDLING}{_END})+done"
_ONLY_A_LOOP = rf"\s*(?:{_IDLING}{_END})*{_LOOP}(?:{_END}{_IDLING})*[;\s]*"


def remove(editor: ManifestEditor, job: JobCommands) -> list[str]:
    cuts = removals.PendingRemovals()
    is_sure = all(_from_script(cuts, run) for run in job.runs)
    removed = ["the loop that waits for the leader's name"] if is_sure and cuts.apply(editor, job) else []
    for container, runs in job.containers.items():
        if waiter := _waiting_init_container(container, runs):
            spec = editor.template(job.workload, container.template)["spec"]
            spec["initContainers"].remove(editor.container(waiter))
            if not editable.items(spec, "initContainers"):
                del spec["initContainers"]
            removed.append(f"the init container {waiter.name}")
    return removed


def _before_lwsboot(run: ContainerCommand) -> Sequence[Call]:
    return (
        run.parsed_command.calls[: run.parsed_command.calls.index(run.lwsboot)]
        if run.lwsboot
        else run.parsed_command.calls
    )


def _is_awaited(run: ContainerCommand, look_up: Call) -> bool:
    leader, name = run.launch.group.leader, "".join(look_up.arguments[-1:]).lower().rstrip(".")
    if any(
        call.place and "/dev/tcp" in call.place.script for call in run.parsed_command.calls
    ):  # A redirection may dial it.
        return False
    return leader in run.launch.awaited and "." in name and f"{leader.name}.".startswith(f"{name}.")


def _from_script(cuts: removals.PendingRemovals, run: ContainerCommand) -> bool:
    """False if this pod has a loop that must stay, and which another pod may share."""
    before = _before_lwsboot(run)
    for at, call in enumerate(before):
        spot = run.spot(call, 0) if call.program in _LOOK_UPS and call.place and not call.is_captured else None
        if not spot or spot.offset is None:
            continue
        script = spot.text.value(run.container)
        opening = re.search(rf"(?<![^\s;]){_OPENING}\Z", script[max(spot.offset - 32, 0) : spot.offset])
        loop = opening and re.compile(_LOOP).match(script, spot.offset - len(opening[0]))
        if not loop:
            continue
        others = (each for each in before[at + 1 :] if each.place != call.place)
        change = removals.statement(script, *loop.span())
        if not (change and run.lwsboot and _is_awaited(run, call)) or not all(map(_is_idle, others)):
            return False
        cuts.add(run.container, [(spot.text, change)])
    return True


def _is_idle(call: Call) -> bool:
    return call.program in _IDLE and not call.is_captured


def _waiting_init_container(container: Container, runs: Sequence[ContainerCommand]) -> Container | None:
    """The last of the user's, in a pod whose only container does nothing before lwsboot."""
    spec = container.template.spec
    first = [each for each in spec["initContainers"] if each["command"].texts()[:2] != ["lwsboot", "install"]]
    if not first or first[-1]["restartPolicy"] or len(list(spec["containers"])) > 1:
        return None
    waiter = Container(container.workload, container.template, first[-1], container.related)
    is_first = all(run.lwsboot and all(map(_is_idle, _before_lwsboot(run))) for run in runs)
    return (
        waiter if is_first and waiter.node["command"] and all(all(_only_waits(waiter, run)) for run in runs) else None
    )


def _only_waits(waiter: Container, run: ContainerCommand) -> Iterator[bool]:
    env = waiter.view(run.pod).env()
    reading = calls.read(invocation.expanded(waiter.node, env), waiter.script_context(run.pod, env))
    yield bool(reading.calls) and not reading.problem
    for call in reading.calls:
        yield bool(call.place and re.fullmatch(_ONLY_A_LOOP, call.place.script))
        yield _is_idle(call) or (call.program in _LOOK_UPS and _is_awaited(run, call))
