"""Gives lwsboot in a container what it can't find out from inside its pod, such as the size of a StatefulSet."""

from collections.abc import Mapping

from lwsboot.core.base.errors import variable_for
from lwsboot.core.model.options import ANNOTATION_PREFIX, ENV_ANNOTATION_PREFIX, Options
from lwsboot.core.options import resolve_options
from lwsboot.tools.inject import additions
from lwsboot.tools.inject.additions import set_variable
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.inject.selected_container import SelectedContainer
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.plan import invocation, kubelet
from lwsboot.tools.plan.container import Container


def provide(editor: ManifestEditor, choice: SelectedContainer, subdomain: str) -> Options:
    """Adds the variables and the downward API volume that lwsboot needs. Returns the options that the container had."""
    container = choice.container
    template = container.template
    template_data = editor.template(container.workload, template)
    data = editor.container(container)
    env = _literal_env(container)
    flags = _literal_flags(container)
    annotations = _annotations(template_data)

    options = resolve_options(flags, env, annotations)
    if choice.implied_scope and "scope" not in options.settings:
        options = options._replace(scope=choice.implied_scope)
        set_variable(data, "scope", {"value": options.scope})

    mounted = kubelet.mounted_fields(template.spec, container.node, options.podinfo)
    if _needs_podinfo(container, annotations) and not mounted.keys() >= {"labels", "annotations"}:
        additions.add_podinfo(template_data["spec"], data, container, options.podinfo)

    values = _rank_options(choice, options)
    if template.spec["hostNetwork"].is_true():
        set_variable(data, "pod-ip", {"valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
        if subdomain and not container.workload.additions.env_has_subdomain:
            values["subdomain"] = subdomain
    _set_options(data, values, flags, env)
    return options


def _literal_env(container: Container) -> dict[str, str]:
    """Returns the container's variables, without those whose value has a $(REFERENCE)."""
    env = {}
    for entry in container.node["env"]:
        value = entry["value"].text()
        if "$(" not in value:
            env[entry["name"].text()] = value
    return env


def _literal_flags(container: Container) -> dict[str, str]:
    """Returns the flags of the container's call of lwsboot, without those whose value has a $(REFERENCE)."""
    if not container.lwsboot_call:
        return {}
    flags = invocation.of_call(container.lwsboot_call).flags
    return {option: value for option, value in flags.items() if "$(" not in value}


def _annotations(template_data: Data) -> dict[str, str]:
    metadata = template_data.get("metadata") or {}
    annotations = metadata.get("annotations") or {}
    return {str(key): str(value) for key, value in annotations.items() if value is not None}


def _needs_podinfo(container: Container, annotations: Mapping[str, str]) -> bool:
    has_settings = any(key.startswith((ANNOTATION_PREFIX, ENV_ANNOTATION_PREFIX)) for key in annotations)
    return has_settings or not container.workload.additions.env_has_identity


def _rank_options(choice: SelectedContainer, options: Options) -> dict[str, str]:
    """Returns the options, such as the size, that the controller doesn't give to the pod."""
    if options.scope == "pod":
        return {}
    container = choice.container
    workload = container.workload
    template = container.template
    values = dict(workload.ranks.options_beside(template, options))
    is_in_a_runtime = workload.spec_source is not workload.source
    if is_in_a_runtime and not workload.editing.override_path(template, container.name):
        return {}  # The values would be right for only one of the jobs that share the container.
    if workload.ranks.needs_no_options(template, container.name):
        values = {option: value for option, value in values.items() if option in options.settings}
    if "size" in values and "size" not in options.settings and (options.min_size or _may_grow(choice)):
        values["min-size"] = values.pop("size")
    return values


def _may_grow(choice: SelectedContainer) -> bool:
    """Returns whether the job is elastic. A group of several Jobs isn't: their ranks count on the completions."""
    node_counts = (setting.fact.value for setting in choice.checked_settings() if setting.subject == "node count")
    has_a_range = any(len(set(count.split(":"))) > 1 for count in node_counts)
    return has_a_range and (choice.container.template.jobs == 1 or choice.scope == "job")


def _set_options(data: Data, values: Mapping[str, str], flags: Mapping[str, str], env: Mapping[str, str]) -> None:
    """Sets a variable for each option that no flag gives. A default value is written only to refresh a variable."""
    for option, value in values.items():
        if option in flags:
            continue
        is_default = option == "first-ordinal" and value == "0"
        if not is_default or variable_for(option) in env:
            set_variable(data, option, {"value": value})
