"""Loads files for `plan`, and notes what can't be planned: templates, Kustomize's patches, and other kinds of job."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lwsboot.core.base.errors import Error
from lwsboot.tools.manifest import kustomize, loading, yaml_parser
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node, TemplateError

BUILD_FIRST = "plan the output of `kustomize build`"
RENDER_FIRST = "it is an unrendered template; plan the output of `helm template`"
_HELM_EXPRESSION = re.compile(r'\{\{-?(?:[^{}\n]{0,200}\.(?:Values|Release|Chart)\.| *include ")')
_SINGLE_VALUE = re.compile(r"\{\{\{? *\.?(?!(?:else|end)\b)([A-Za-z][\w.]{0,200}) *(?:\| *default\b[^{}|\n]*)?\}\}\}?")
_CRD = "CustomResourceDefinition"
_WITHOUT_RANKS = ("Pod", "PodTemplate", "Deployment", "ReplicaSet", "DaemonSet", "CronJob", _CRD)
_WITH_PODS_ELSEWHERE = ("LLMInferenceService", "DynamoGraphDeployment")


class SkippedObject(NamedTuple):
    """A file, an object or a patch that `plan` leaves out, and why."""

    what: str
    reason: str
    file: str
    line: int
    is_patched: bool = False  # Only the patch is left out. The object is planned all the same.
    is_a_workload: bool = False  # It is of a kind that could be planned, with one more object.


class LoadedFiles(NamedTuple):
    """The contents of the files that were given to `plan`."""

    objects: list[KubeObject]  # Those whose pods have no ranks come without their spec.
    skipped: list[SkippedObject]
    texts: dict[str, str]  # The key is the file's name.

    def whole_objects(self) -> Iterator[KubeObject]:
        """Parses the files again, and this time with the spec of each Deployment and the like."""
        for name in dict.fromkeys(source.node.file for source in self.objects):
            try:
                yield from loading.objects(yaml_parser.parse(self.texts[name], name, unread_kinds=[_CRD]))
            except Error:  # With those specs, the file passes a limit.
                yield from (source for source in self.objects if source.node.file == name)


def load(paths: Iterable[str], namespace: str = "default") -> LoadedFiles:
    """Reads these files and directories. An unrendered template raises TemplateError only if nothing else is there."""
    loaded = LoadedFiles(objects=[], skipped=[], texts={})
    template_errors = []
    files = list(dict.fromkeys(loading.find_files(paths)))
    patches = kustomize.patches_around(files)
    for path in files:
        name = loading.display_name(path)
        text = loading.read(path)
        loaded.texts[name] = text
        if os.path.basename(path) in kustomize.FILE_NAMES:
            reason = f"its changes aren't applied; {BUILD_FIRST}"
            loaded.skipped.append(SkippedObject("the Kustomize directory", reason, name, 1))
        elif os.path.abspath(path) in patches.files:
            loaded.skipped.append(SkippedObject("the file", f"it is a Kustomize patch; {BUILD_FIRST}", name, 1))
        else:
            try:
                loaded.objects.extend(loading.objects(_parse(text, name), namespace))
            except TemplateError as error:
                template_errors.append(error)
                loaded.skipped.append(SkippedObject("the file", RENDER_FIRST, name, error.line))
    if template_errors and not loaded.objects:
        raise template_errors[0]

    for source in loaded.objects:
        if patches.apply_to(source) and _has_containers(source.node):
            loaded.skipped.append(_skipped_patch_of(source))
    return loaded


def _parse(text: str, name: str) -> list[Node]:
    """Parses a file. A template that isn't Helm's, and has only single values, gets placeholders that YAML accepts."""
    try:
        return yaml_parser.parse(text, name, unread_kinds=_WITHOUT_RANKS)
    except TemplateError as error:
        with_placeholders = _SINGLE_VALUE.sub(lambda match: f"__{match[1].upper().replace('.', '_')}__", text)
        has_more_than_values = _HELM_EXPRESSION.search(text) or re.search(r"\{[{%]", with_placeholders)
        if has_more_than_values:
            raise
        try:
            return yaml_parser.parse(with_placeholders, name, unread_kinds=_WITHOUT_RANKS)
        except Error:
            raise error from None


def _skipped_patch_of(source: KubeObject) -> SkippedObject:
    what = f"the patch of {source.kind} {source.name}"
    reason = f"it isn't applied, so errors here are only warnings; {BUILD_FIRST}"
    return SkippedObject(what, reason, source.node.file, source.node.line, is_patched=True)


def is_helm_template(source: KubeObject) -> bool:
    """Returns whether the object is a Helm template that happens to be valid YAML.

    Only Helm's expressions count, since other braces may be a placeholder, a chat template, or a program's own.
    """
    return _has_helm_expression(source.node)


def is_a_template(source: KubeObject) -> bool:
    """Returns whether the object can't be planned until a template engine has rendered it."""
    return "{{" in source.name or is_helm_template(source)


def _has_helm_expression(node: Node) -> bool:
    if isinstance(node.value, str):
        return "{{" in node.value and _HELM_EXPRESSION.search(node.value) is not None
    if isinstance(node.value, dict):
        return any(map(_has_helm_expression, node.value.values()))
    return isinstance(node.value, list) and any(map(_has_helm_expression, node.value))


def is_another_job(source: KubeObject) -> bool:
    """Returns whether an object of a kind that `plan` doesn't know may be a multi-host job."""
    if source.kind in _WITH_PODS_ELSEWHERE:
        return True
    return source.kind not in _WITHOUT_RANKS and _has_containers(source.node)


def _has_containers(node: Node) -> bool:
    if isinstance(node.value, dict):
        return isinstance(node["containers"].value, list) or any(map(_has_containers, node.value.values()))
    return isinstance(node.value, list) and any(map(_has_containers, node.value))
