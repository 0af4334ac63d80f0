"""Rules for lwsboot's annotations, where they don't reach the pods or differ between them."""

from collections.abc import Iterator

from lwsboot.core.base.errors import mount_podinfo
from lwsboot.core.model.options import ANNOTATION_PREFIX, DEFAULT_PODINFO, ENV_ANNOTATION_PREFIX
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import MOUNTS, TEMPLATE, Example
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan import kubelet
from lwsboot.tools.plan.container import PlannedContainer

_MUST_AGREE = tuple(ANNOTATION_PREFIX + name for name in ("port", "jobs", "tf-roles"))
_PORT = {"lwsboot/port": "23456"}  # This is for the examples.


def _lwsboot_annotations(annotations: Node) -> dict[str, Node]:
    """Returns the annotations that set an option of lwsboot or a variable, by key."""
    prefixes = (ANNOTATION_PREFIX, ENV_ANNOTATION_PREFIX)
    return {key: node for key, node in annotations.mapping().items() if key.startswith(prefixes)}


def on_set(workload: Workload) -> dict[str, Node]:
    """Returns lwsboot's annotations on the workload itself, which its pods don't inherit, by key."""
    on_object = _lwsboot_annotations(workload.source.node["metadata"]["annotations"])
    return on_object | _lwsboot_annotations(workload.annotations)


@rule(
    "annotation-on-set",
    "warning",
    Workload,
    "An `lwsboot/` or `env.lwsboot/` annotation is on the workload, but not on its pod templates. A pod sees only its "
    "own annotations",
    "Put the annotation in `metadata.annotations` of each pod template",
    Example("LeaderWorkerSet", "template.metadata.annotations", None, _PORT, {"metadata.annotations": _PORT}),
)
def annotation_on_set(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports an annotation of lwsboot that is on the workload, but is missing from a pod template."""
    fix = "Put it in each pod template's metadata.annotations; `lwsboot inject` copies it there."
    for key, node in on_set(workload).items():
        if any(key not in container.template.annotations.mapping() for container in _readers(containers)):
            yield Problem(node, f"{key} is on the set, but a pod sees only its own annotations", fix)


@rule(
    "annotation-needs-volume",
    "warning",
    Workload,
    "The pod has annotations for lwsboot, but lwsboot can't read them because its container doesn't mount them",
    "Mount a Downward API volume at `/etc/podinfo`, with `metadata.annotations` in a file named `annotations`",
    Example("LeaderWorkerSet", "container.volumeMounts", None, MOUNTS, {"template.metadata.annotations": _PORT}),
)
def annotation_needs_volume(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a pod with lwsboot's annotations, in which the container that calls lwsboot doesn't mount them."""
    for container in containers:
        annotations = _lwsboot_annotations(container.template.annotations)
        if not container.mode or not annotations:
            continue
        podinfo = DEFAULT_PODINFO
        if container.options:
            podinfo = container.options.podinfo
        if "annotations" not in kubelet.mounted_fields(container.template.spec, container.node, podinfo):
            key, node = next(iter(annotations.items()))
            message = f"{key} has no effect: {container.name} doesn't mount the annotations at {podinfo}"
            yield Problem(node, message, mount_podinfo(podinfo))


@rule(
    "annotations-differ",
    "error",
    Workload,
    "The pod templates of one job have different values for an lwsboot annotation. It is an error for `lwsboot/port`, "
    "`lwsboot/jobs` and `lwsboot/tf-roles`, and a warning for the others",
    "Give the annotation the same value in every pod template",
    Example(
        "LeaderWorkerSet",
        "parent.leaderTemplate.metadata.annotations",
        None,
        _PORT,
        {"parent.leaderTemplate": TEMPLATE, "template.metadata.annotations": _PORT},
    ),
)
def annotations_differ(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports an annotation of lwsboot that differs between the pod templates of one job."""
    readers = _readers(containers)
    if not workload.ranks.templates_form_one_job:
        readers = _joined_by_scope(readers)
    for other in readers[1:]:
        yield from _differences(readers[0], other)


def _readers(containers: Containers) -> Containers:
    """Returns the containers that read the annotations: those that call lwsboot, or all of them in a preview."""
    return [container for container in containers if container.mode] or containers


def _joined_by_scope(containers: Containers) -> Containers:
    """Returns the first container with `--scope jobset`, and then the others that its job counts on."""
    for first in containers:
        if _scope(first) == "jobset":
            others = [other for other in containers if other is not first and _scope(other) != "pod"]
            return [first, *others]
    return []


def _scope(container: PlannedContainer) -> str | None:
    if container.options:
        return container.options.scope
    return None


def _differences(first: PlannedContainer, second: PlannedContainer) -> Iterator[Problem]:
    on_first = _lwsboot_annotations(first.template.annotations)
    on_second = _lwsboot_annotations(second.template.annotations)
    form_one_job = {_scope(first), _scope(second)} <= {"group", "jobset"}
    for key, node in (on_first | on_second).items():
        if key in on_first and key in on_second and on_first[key].text() == on_second[key].text():
            continue
        option = key.removeprefix(ANNOTATION_PREFIX)
        yield Problem(
            node,
            f"{key} differs between {first.template.title} and {second.template.title}, whose pods form one job",
            "Give both the same value.",
            is_certain=key in _MUST_AGREE and form_one_job and _differs_in_effect(option, first, second),
        )


def _differs_in_effect(option: str, first: PlannedContainer, second: PlannedContainer) -> bool:
    """Returns whether the containers end up with different values, since a flag or a variable may set it too."""
    if not first.options or not second.options:
        return False
    return first.options.text(option) != second.options.text(option)
