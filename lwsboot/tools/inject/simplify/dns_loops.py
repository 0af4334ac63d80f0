"""Removes loops that only wait for the leader's name.

Such a loop can go where nothing needs that name before lwsboot, which waits for it too.
"""

import re
from collections.abc import Sequence

from lwsboot.core.command import calls
from lwsboot.core.model.command import Call
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.simplify import removals
from lwsboot.tools.inject.simplify.job_commands import ContainerCommand, JobCommands
from lwsboot.tools.inject.simplify.removals import PendingRemovals, SourceEdit
from lwsboot.tools.manifest import editable
from lwsboot.tools.plan import invocation
from lwsboot.tools.plan.container import Container

_LOOK_UP_PROGRAMS = ("getent", "nslookup", "host")
_IDLE_PROGRAMS = ("echo", "sleep", "set", "true", ":")
_END = r"[ \t]*[;\n]\s*"
_SILENCED = r"(?:[ \t]*(?:[12&]?>[ \t]*/dev/null|2>&1))*"
_IDLE_CALL = rf"(?:echo|sleep|set|true|:)(?:[ \t]+{removals.WORD})*"
_OPENING = r"(?:until|while[ \t]+!)[ \t]+"
_LONGEST_OPENING = 32  # The search for it looks back no further than this many characters.
_LOOK_UP = rf"(?:getent[ \t]+a?hosts|nslookup|host)[ \t]+{removals.WORD}{_SILENCED}"
_LOOP = rf"{_OPENING}{_LOOK_UP}{_END}do\s+(?:{_IDLE_CALL}{_END})+done"
_ONLY_A_LOOP = rf"\s*(?:{_IDLE_CALL}{_END})*{_LOOP}(?:{_END}{_IDLE_CALL})*[;\s]*"


def remove(editor: ManifestEditor, job: JobCommands) -> list[str]:
    """Removes such loops from the job's scripts, and init containers that are only such a loop. Says which."""
    removed = []
    pending = PendingRemovals()
    all_may_go = all(_gather_loops(pending, command) for command in job.commands)
    if all_may_go and pending.apply(editor, job):
        removed.append("the loop that waits for the leader's name")
    for container, commands in job.by_container.items():
        if init_container := _waiting_init_container(container, commands):
            spec = editor.template(job.workload, container.template)["spec"]
            spec["initContainers"].remove(editor.container(init_container))
            if not editable.items(spec, "initContainers"):
                del spec["initContainers"]
            removed.append(f"the init container {init_container.name}")
    return removed


def _gather_loops(pending: PendingRemovals, command: ContainerCommand) -> bool:
    """Records the removal of one pod's loops. Returns False if one must stay, since another pod may share it."""
    earlier_calls = _calls_before_lwsboot(command)
    for index, call in enumerate(earlier_calls):
        if call.program not in _LOOK_UP_PROGRAMS or not call.place or call.is_captured:
            continue
        position = command.position_of(call, 0)
        if not position or position.offset is None:
            continue
        script = position.text.value(command.container)
        loop = _loop_around(script, position.offset)
        if not loop:
            continue
        change = removals.of_statement(script, *loop.span())
        if not change or not command.lwsboot_call or not _is_awaited_by_lwsboot(command, call):
            return False
        later_calls = (later for later in earlier_calls[index + 1 :] if later.place != call.place)
        if not all(map(_is_idle, later_calls)):
            return False
        pending.add(command.container, [SourceEdit(position.text, change)])
    return True


def _loop_around(script: str, offset: int) -> re.Match[str] | None:
    """Returns the loop whose condition is the look-up at this offset, if it does nothing but wait."""
    text_before = script[max(offset - _LONGEST_OPENING, 0) : offset]
    opening = re.search(rf"(?<![^\s;]){_OPENING}\Z", text_before)
    if not opening:
        return None
    return re.compile(_LOOP).match(script, offset - len(opening[0]))


def _calls_before_lwsboot(command: ContainerCommand) -> Sequence[Call]:
    all_calls = command.parsed_command.calls
    if not command.lwsboot_call:
        return all_calls
    return all_calls[: all_calls.index(command.lwsboot_call)]


def _is_awaited_by_lwsboot(command: ContainerCommand, look_up: Call) -> bool:
    """Returns whether the look-up is for the leader's name, and lwsboot's own wait for it comes early enough."""
    if any("/dev/tcp" in script for script in command.parsed_command.scripts):  # A redirection may connect to it.
        return False
    leader = command.launch.group.leader
    if leader not in command.launch.awaited or not look_up.arguments:
        return False
    name = look_up.arguments[-1].lower().rstrip(".")
    return "." in name and f"{leader.name}.".startswith(f"{name}.")


def _is_idle(call: Call) -> bool:
    return call.program in _IDLE_PROGRAMS and not call.is_captured


def _waiting_init_container(container: Container, commands: Sequence[ContainerCommand]) -> Container | None:
    """Returns the user's last init container if it only waits, and the pod's only container starts with lwsboot."""
    spec = container.template.spec
    user_nodes = [node for node in spec["initContainers"] if node["command"].texts()[:2] != ["lwsboot", "install"]]
    if not user_nodes or user_nodes[-1]["restartPolicy"] or len(list(spec["containers"])) > 1:
        return None
    last = Container(container.workload, container.template, user_nodes[-1], container.related)
    if not all(map(_starts_with_lwsboot, commands)) or not last.node["command"]:
        return None
    if all(_only_waits(last, command) for command in commands):
        return last
    return None


def _starts_with_lwsboot(command: ContainerCommand) -> bool:
    return bool(command.lwsboot_call) and all(map(_is_idle, _calls_before_lwsboot(command)))


def _only_waits(init_container: Container, command: ContainerCommand) -> bool:
    """Returns whether the init container does nothing in the pod of `command` but wait for the leader's name."""
    env = init_container.view(command.pod).env()
    words = invocation.expanded(init_container.node, env)
    parsed = calls.read(words, init_container.script_context(command.pod, env))
    if not parsed.calls or parsed.problem:
        return False
    for call in parsed.calls:
        if not call.place or not re.fullmatch(_ONLY_A_LOOP, call.place.script):
            return False
        if _is_idle(call):
            continue
        if call.program not in _LOOK_UP_PROGRAMS or not _is_awaited_by_lwsboot(command, call):
            return False
    return True
