"""lwsboot's annotations, where they don't reach the pods or don't agree."""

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
_PORT = {"lwsboot/port": "23456"}  # For the examples.


def own_annotations(annotations: Node) -> dict[str, Node]:
    prefixes = (ANNOTATION_PREFIX, ENV_ANNOTATION_PREFIX)
    return {key: node for key, node in annotations.mapping().items() if key.startswith(prefixes)}


def on_set(workload: Workload) -> dict[str, Node]:
    return own_annotations(workload.source.node["metadata"]["annotations"]) | own_annotations(workload.annotations)


@rule(
    "annotation-on-set",
    "warning",
    Workload,
    "An `lwsboot/` or `env.lwsboot/` annotation is on the set, but not on its pods",
    "Put it in each pod template",
    Example("LeaderWorkerSet", "template.metadata.annotations", None, _PORT, {"metadata.annotations": _PORT}),
)
def annotation_on_set(workload: Workload, containers: Containers) -> Iterator[Problem]:
    fix = "Put it in each pod template's metadata.annotations; `lwsboot inject` copies it there."
    for key, node in on_set(workload).items():
        if any(key not in container.template.annotations.mapping() for container in _readers(containers)):
            yield Problem(node, f"{key} is on the set, but a pod sees only its own annotations", fix)


@rule(
    "annotation-needs-volume",
    "warning",
    Workload,
    "The container doesn't mount the annotations",
    "Mount the Downward API",
    Example("LeaderWorkerSet", "container.volumeMounts", None, MOUNTS, {"template.metadata.annotations": _PORT}),
)
def annotation_needs_volume(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in containers:
        present = own_annotations(container.template.annotations)
        podinfo = container.options.podinfo if container.options else DEFAULT_PODINFO
        if not container.mode or not present:
            continue
        if "annotations" not in kubelet.mounted_fields(container.template.spec, container.node, podinfo):
            key, node = next(iter(present.items()))
            message = f"{key} has no effect: {container.name} doesn't mount the annotations at {podinfo}"
            yield Problem(node, message, mount_podinfo(podinfo))


@rule(
    "annotations-differ",
    "error",
    Workload,
    "Templates of one job disagree; a warning but for `port`, `jobs` and `tf-roles`",
    "Give all the same value",
    Example(
        "LeaderWorkerSet",
        "parent.leaderTemplate.metadata.annotations",
        None,
        _PORT,
        {"parent.leaderTemplate": TEMPLATE, "template.metadata.annotations": _PORT},
    ),
)
def annotations_differ(workload: Workload, containers: Containers) -> Iterator[Problem]:
    together = _readers(containers)
    if not workload.ranks.templates_form_one_job:
        first = next((each for each in together if _scope(each) == "jobset"), None)
        together = [first, *(each for each in together if each is not first and _scope(each) != "pod")] if first else []
    for other in together[1:]:
        yield from _differences(together[0], other)


def _readers(containers: Containers) -> Containers:
    """Those that call lwsboot, or in a preview all."""
    return [container for container in containers if container.mode] or containers


def _scope(container: PlannedContainer) -> str | None:
    return container.options.scope if container.options else None


def _differences(first: PlannedContainer, second: PlannedContainer) -> Iterator[Problem]:
    ours, theirs = own_annotations(first.template.annotations), own_annotations(second.template.annotations)
    one_job = {_scope(first), _scope(second)} <= {"group", "jobset"}
    for key, node in (ours | theirs).items():
        if key not in ours or key not in theirs or ours[key].text() != theirs[key].text():
            name = key.removeprefix(ANNOTATION_PREFIX)
            in_effect = {each.options.settings.get(name, ("",))[0] for each in (first, second) if each.options}
            yield Problem(
                node,
                f"{key} differs between {first.template.title} and {second.template.title}, whose pods form one job",
                "Give both the same value.",
                is_certain=key in _MUST_AGREE and one_job and len(in_effect) > 1,
            )
