"""What stands in the files and can't be planned: templates, Kustomize's patches, and other kinds of job."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from lwsboot.tools.manifest import kustomize, loading, tree
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node, TemplateError

BUILD_FIRST = "plan the output of `kustomize build`"
RENDER_FIRST = "it is an unrendered template; plan the output of `helm template`"
_HELM = re.compile(r'\{\{-?(?:[^{}\n]{0,200}\.(?:Values|Release|Chart)\.| *include ")')
_WITHOUT_RANKS = ("Pod", "PodTemplate", "Deployment", "ReplicaSet", "DaemonSet", "CronJob", "CustomResourceDefinition")
_WITH_PODS_ELSEWHERE = ("LLMInferenceService", "DynamoGraphDeployment")


class SkippedObject(NamedTuple):
    what: str
    reason: str
    file: str
    line: int
    is_patched: bool = False  # The object is planned all the same.
    is_a_workload: bool = False  # Of a kind that could be planned, with one more object.


class LoadedFiles(NamedTuple):
    objects: list[KubeObject]
    skipped: list[SkippedObject]
    texts: dict[str, str]  # By each file's name.


def load(paths: Iterable[str], namespace: str = "default") -> LoadedFiles:
    """A template ends the run only if nothing else is there."""
    loaded, templates = LoadedFiles([], [], {}), []
    files = list(dict.fromkeys(loading.find_files(paths)))
    patches = kustomize.patches_around(files)
    for path in files:
        name = loading.display_name(path)
        text = loaded.texts[name] = loading.read(path)
        if os.path.basename(path) in kustomize.FILE_NAMES:
            reason = f"its changes aren't applied; {BUILD_FIRST}"
            loaded.skipped.append(SkippedObject("the Kustomize directory", reason, name, 1))
        elif os.path.abspath(path) in patches.files:
            loaded.skipped.append(SkippedObject("the file", f"it is a Kustomize patch; {BUILD_FIRST}", name, 1))
        else:
            try:
                loaded.objects.extend(loading.objects(tree.parse(text, name), namespace))
            except TemplateError as error:
                templates.append(error)
                loaded.skipped.append(SkippedObject("the file", RENDER_FIRST, name, error.line))
    for source in (each for each in loaded.objects if patches.change(each) and _has_containers(each.node)):
        what, node = f"the patch of {source.kind} {source.name}", source.node
        reason = f"it isn't applied, so errors here are only warnings; {BUILD_FIRST}"
        loaded.skipped.append(SkippedObject(what, reason, node.file, node.line, is_patched=True))
    if templates and not loaded.objects:
        raise templates[0]
    return loaded


def is_a_template(source: KubeObject) -> bool:
    """One that happens to be valid YAML. Other braces may be a chat template, or a program's own."""
    return "{{" in source.name or _refers_to_values(source.node)


def _refers_to_values(node: Node) -> bool:
    if isinstance(node.value, str):
        return "{{" in node.value and _HELM.search(node.value) is not None
    children = node.value.values() if isinstance(node.value, dict) else node.value or ()
    return any(map(_refers_to_values, children))


def is_another_job(source: KubeObject) -> bool:
    """Of an object whose kind `plan` doesn't know."""
    return source.kind in _WITH_PODS_ELSEWHERE or (source.kind not in _WITHOUT_RANKS and _has_containers(source.node))


def _has_containers(node: Node) -> bool:
    if isinstance(node.value, dict):
        return isinstance(node["containers"].value, list) or any(map(_has_containers, node.value.values()))
    return isinstance(node.value, list) and any(map(_has_containers, node.value))
