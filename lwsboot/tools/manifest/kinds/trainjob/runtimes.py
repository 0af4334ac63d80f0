"""Finding the runtime that a TrainJob refers to."""

from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import RelatedObjects

CLUSTER_RUNTIME = "ClusterTrainingRuntime"


def runtime_of(trainjob: KubeObject, related: RelatedObjects) -> KubeObject | None:
    """Returns the TrainJob's runtime, or None if it isn't among the related objects."""
    kind, name = _runtime_reference(trainjob)
    for runtime in related.of_kind(kind):
        if runtime.name != name or runtime.api_group != trainjob.api_group:
            continue
        if kind == CLUSTER_RUNTIME or runtime.namespace == trainjob.namespace:
            return runtime
    return None


def why_missing(trainjob: KubeObject, related: RelatedObjects) -> str:
    """Returns why the TrainJob has no runtime and how to supply it, or nothing if it has one."""
    if runtime_of(trainjob, related):
        return ""
    kind, name = _runtime_reference(trainjob)
    if not name:
        return "it names no runtime"
    command = f"kubectl get {kind.lower()} {name} -o yaml"
    return f"its pods come from the {kind} {name}, which isn't in these files; add the output of `{command}`"


def _runtime_reference(trainjob: KubeObject) -> tuple[str, str]:
    """Returns the kind and the name of the runtime."""
    reference = trainjob.node["spec"]["runtimeRef"]
    return reference["kind"].text(CLUSTER_RUNTIME), reference["name"].text()
