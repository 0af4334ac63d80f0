"""Puts the call of lwsboot into one container's command or script."""

from lwsboot.core.base.errors import Error
from lwsboot.tools.inject import source_positions
from lwsboot.tools.inject.additions import set_variable
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.script_placement import Placement
from lwsboot.tools.inject.selected_container import Report, SelectedContainer, name_of, names_a_framework
from lwsboot.tools.manifest import containers
from lwsboot.tools.manifest.editable import TextChange
from lwsboot.tools.plan.container import Container, PlannedContainer


def wrap(editor: ManifestEditor, choice: SelectedContainer, program: str, report: Report) -> None:
    """Puts `program run --` in front of the launcher in the container's script, or else of its whole command."""
    if choice.placement and choice.placement.is_inside:
        _wrap_launcher(editor, choice.container, choice.placement, program, report)
    else:
        _wrap_command(editor, choice, program, report)


def _wrap_launcher(
    editor: ManifestEditor, container: PlannedContainer, placement: Placement, program: str, report: Report
) -> None:
    data = editor.container(container)
    name = name_of(container)
    for (text, offset), options in placement.options.items():
        assert offset is not None
        prefix = " ".join((program, "run", *options, "-- "))
        source_positions.edit(editor, container, text, TextChange(offset, offset, prefix))
    report(f"added lwsboot to {name}, in front of the launcher in its script")
    sets_on_conflict = container.options and "on-conflict" in container.options.settings
    if placement.has_unknown_ranks and not sets_on_conflict:
        set_variable(data, "on-conflict", {"value": "warn"})
        report(f"lwsboot will only warn of a contradiction in {name}: its rank or size can't be checked from here")


def _wrap_command(editor: ManifestEditor, choice: SelectedContainer, program: str, report: Report) -> None:
    container = choice.container
    data = editor.container(container)
    name = name_of(container)
    field = _field_to_wrap(container)
    words = data.get(field) or containers.entrypoint(container.node) or ()
    data[field] = [program, "run", "--", *words]
    report(f"added lwsboot to {name}")

    reason = _why_only_wait(container)
    if reason and not names_a_framework(container) and not _has_framework_none(container):
        set_variable(data, "framework", {"value": "none"})
        report(f"lwsboot will only wait in {name}: {reason}")
    elif choice.placement:
        obstacle = choice.placement.obstacle or "no pod is made"
        report(
            f"lwsboot wraps the whole script of {name}, since {obstacle}; "
            "so it waits before the script starts, and adds no flag inside it"
        )


def _why_only_wait(container: PlannedContainer) -> str:
    """Returns why lwsboot should set up no framework in this container."""
    if container.runs_jax:
        return "on TPUs, JAX finds its peers by itself"
    previews = container.launches
    if not container.is_wired and previews and not any(launch.frameworks for launch in previews):
        return "it runs no framework that lwsboot knows; name one in LWSBOOT_FRAMEWORK to have it set up"
    return ""


def _has_framework_none(container: PlannedContainer) -> bool:
    return container.options is not None and "none" in container.options.framework


def _field_to_wrap(container: Container) -> str:
    """Returns "command" or "args". An image's ENTRYPOINT that only goes on to run the `args` is left in place."""
    node = container.node
    entrypoint = containers.entrypoint(node)
    if node["command"]:
        return "command"
    if entrypoint and not containers.is_a_wrapper(entrypoint):
        return "command"
    if node["args"] and (entrypoint is not None or container.launchers):
        return "args"
    raise Error(
        f"{node.place}: {name_of(container)} relies on its image's ENTRYPOINT, which lwsboot can't see",
        "Write it out as the container's `command:`. This prints it:\n"
        "  docker inspect --format '{{json .Config.Entrypoint}} {{json .Config.Cmd}}' " + node["image"].text(),
    )
