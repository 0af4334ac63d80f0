"""Puts lwsboot into one container, and tells it what its pod can't see."""

from collections.abc import Mapping

from lwsboot.core.base.errors import Error, variable_for
from lwsboot.core.model.options import ANNOTATION_PREFIX, ENV_ANNOTATION_PREFIX, Options
from lwsboot.core.options import resolve_options
from lwsboot.tools.inject import additions, source_positions
from lwsboot.tools.inject.additions import WRAPPER, set_variable
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.selection import Report, SelectedContainer, name_of, names_a_framework
from lwsboot.tools.manifest import containers
from lwsboot.tools.manifest.editable import TextChange
from lwsboot.tools.plan import invocation, kubelet
from lwsboot.tools.plan.container import Container, PlannedContainer


def wrap(editor: ManifestEditor, chosen: SelectedContainer, program: str, report: Report) -> None:
    container, placement = chosen.container, chosen.placement
    data, name = editor.container(container), name_of(container)
    if placement and placement.is_inside:
        for (text, offset), options in placement.options.items():
            assert offset is not None
            source_positions.amend(
                editor, container, text, TextChange(offset, offset, " ".join((program, "run", *options, "-- ")))
            )
        report(f"added lwsboot to {name}, in front of the launcher in its script")
        if placement.has_unknown_ranks and not (container.options and "on-conflict" in container.options.settings):
            set_variable(data, "on-conflict", {"value": "warn"})
            report(f"lwsboot will only warn of a contradiction in {name}: its rank or size can't be checked from here")
        return
    field = _field_to_wrap(container)
    own = data.get(field) or containers.entrypoint(container.node) or ()
    data[field] = [program, *WRAPPER[1:], *own]
    report(f"added lwsboot to {name}")
    if (reason := _why_only_wait(container)) and not names_a_framework(container) and not _says_none(container):
        set_variable(data, "framework", {"value": "none"})
        report(f"lwsboot will only wait in {name}: {reason}")
    elif placement:
        report(
            f"it stands in front of the whole script of {name}, since {placement.obstacle or 'no pod is made'}; "
            "so it waits before the script starts, and adds no flag inside it"
        )


def _why_only_wait(container: PlannedContainer) -> str:
    if container.runs_jax:
        return "on TPUs, JAX learns of its peers by itself"
    previews = container.launches
    if not container.is_wired and not any(launch.frameworks for launch in previews) and previews:
        return "it runs no framework that lwsboot knows; name one in LWSBOOT_FRAMEWORK to have it set up"
    return ""


def _says_none(container: PlannedContainer) -> bool:
    return bool(container.options and "none" in container.options.framework)


def _field_to_wrap(container: Container) -> str:
    """An ENTRYPOINT that only hands on to the `args` stays the image's own affair."""
    node, entrypoint = container.node, containers.entrypoint(container.node)
    if node["command"]:
        return "command"
    hands_on = not entrypoint or containers.is_a_wrapper(entrypoint)
    if hands_on and node["args"] and (entrypoint is not None or container.launchers):
        return "args"
    if hands_on:
        raise Error(
            f"{node.place}: {name_of(container)} relies on its image's ENTRYPOINT, which lwsboot can't see",
            "Write it out as the container's `command:`. This prints it:\n"
            "  docker inspect --format '{{json .Config.Entrypoint}} {{json .Config.Cmd}}' " + node["image"].text(),
        )
    return "command"


def tell_facts(editor: ManifestEditor, chosen: SelectedContainer, subdomain: str) -> Options:
    """Returns the options that the container had."""
    container = chosen.container
    workload, template, node = container.workload, container.template, container.node
    pod, data = editor.template(workload, template), editor.container(container)
    env = {each["name"].text(): each["value"].text() for each in node["env"] if "$(" not in each["value"].text()}
    given = invocation.of_call(container.lwsboot_call).flags if container.lwsboot_call else {}
    flags = {key: text for key, text in given.items() if "$(" not in text}
    written_out = (pod.get("metadata") or {}).get("annotations") or {}
    annotations = {str(key): str(value) for key, value in written_out.items() if value is not None}
    options = resolve_options(flags, env, annotations)
    if chosen.implied_scope and "scope" not in options.settings:
        options = options._replace(scope=chosen.implied_scope)
        set_variable(data, "scope", {"value": options.scope})
    mounted = kubelet.mounted_fields(template.spec, node, options.podinfo)
    if _needs_podinfo(container, annotations) and not mounted.keys() >= {"labels", "annotations"}:
        additions.add_podinfo(pod["spec"], data, node, options.podinfo, claims_of(container))
    facts = {} if options.scope == "pod" else dict(workload.ranks.options_beside(template, options))
    if workload.spec_source is not workload.source and not workload.editing.override_path(template, container.name):
        facts = {}  # They would hold for one of the jobs that share it.
    if workload.ranks.needs_no_options(template, container.name):
        facts = {option: value for option, value in facts.items() if option in options.settings}
    if "size" in facts and "size" not in options.settings and (options.min_size or _may_grow(chosen)):
        facts["min-size"] = facts.pop("size")
    if template.spec["hostNetwork"].is_true():
        set_variable(data, "pod-ip", {"valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
        facts |= {"subdomain": subdomain} if subdomain and not workload.additions.env_has_subdomain else {}
    for option, value in facts.items():
        if option not in flags and (variable_for(option) in env or (option, value) != ("first-ordinal", "0")):
            set_variable(data, option, {"value": value})
    return options


def _needs_podinfo(container: Container, annotations: Mapping[str, str]) -> bool:
    has_settings = any(key.startswith((ANNOTATION_PREFIX, ENV_ANNOTATION_PREFIX)) for key in annotations)
    return has_settings or not container.workload.additions.env_has_identity


def _may_grow(chosen: SelectedContainer) -> bool:
    """Several Jobs in one group can't: their ranks count on the completions."""
    container = chosen.container
    claims = (
        claim
        for launch in container.launches
        for wiring in launch.framework_configs
        for claim in wiring.checked_settings
    )
    has_a_range = any(each.subject == "node count" and len(set(each.fact.value.split(":"))) > 1 for each in claims)
    return has_a_range and (container.template.jobs == 1 or chosen.scope == "job")


def claims_of(container: Container) -> list[str]:
    return [each["metadata"]["name"].text() for each in container.workload.additions.volume_claims()]
