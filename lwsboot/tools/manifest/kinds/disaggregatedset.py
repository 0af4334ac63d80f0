"""The kind DisaggregatedSet, which makes LeaderWorkerSets and adds rules to theirs."""

from collections.abc import Iterator

from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds import leaderworkerset
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.kind import Expansion, Kind, Sample
from lwsboot.tools.manifest.kinds.contract.pods import REVISION
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.leaderworkerset.workload import TOPOLOGIES, LeaderWorkerSet
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node


def _scales_externally(role: Node) -> bool:
    return role["scaling"]["mode"].text() == "External"


def _split(source: KubeObject) -> list[Workload]:
    """Returns one LeaderWorkerSet for each role in each slice."""
    spec = source.node["spec"]
    workloads: list[Workload] = []
    for slice_index in range(spec["slices"].bounded(1, 1, 100)):
        for role_index, role in enumerate(spec["roles"]):
            workloads.append(_make_workload(source, slice_index, role_index, role))
    return workloads


def _make_workload(source: KubeObject, slice_index: int, role_index: int, role: Node) -> LeaderWorkerSet:
    role_name = role["name"].text()
    revision = REVISION[:8]
    lws = LeaderWorkerSet(source, role["spec"])
    lws.spec_path = ("spec", "roles", role_index, "spec")
    lws.name = f"{source.name}-{slice_index}-{revision}-{role_name}"
    lws.annotations = role["metadata"]["annotations"]
    lws.is_scaled_externally = _scales_externally(role)
    values = {"name": source.name, "role": role_name, "slice": str(slice_index), "revision": revision}
    labels = {f"disaggregatedset.x-k8s.io/{key}": value for key, value in values.items()}
    lws.extra_labels = {**labels, "app": f"{source.name}-{slice_index}-{role_name}"}
    return lws


def _check_set(source: KubeObject) -> Iterator[Finding]:
    spec = source.node["spec"]
    roles = list(spec["roles"])
    placement = spec["placementPolicy"]
    has_placement = placement["type"].text("None") != "None"
    if has_placement and not placement["topology"]:
        yield _role_error(placement, "placementPolicy needs a topology", "Add the key of a node label as `topology`.")
    has_replicas = [role["spec"]["replicas"].number(1) > 0 for role in roles if not _scales_externally(role)]
    if any(has_replicas) and not all(has_replicas):
        yield _role_error(spec["roles"], "some roles have 0 replicas and others don't", "Scale all to 0, or none.")
    if spec["slices"].number(1) > 1 and any(map(_scales_externally, roles)):
        yield _role_error(spec["slices"], "a role that scales externally allows only one slice", "Remove `slices`.")
    for role in roles:
        yield from _check_role(role, has_placement)


def _check_role(role: Node, has_placement: bool) -> Iterator[Finding]:
    spec = role["spec"]
    yield from names.dns_label(role["name"], role["name"].text(), "the role's name", first_letter=False)
    yield from names.metadata(role["metadata"])
    partition = spec["rolloutStrategy"]["rollingUpdateConfiguration"]["partition"]
    if partition.number(0):
        fix = "Remove it: the set rolls out all roles together."
        yield _role_error(partition, "a role can't have a partition", fix)
    network = spec["networkConfig"]
    if network.value is not None and not network["subdomainPolicy"]:
        yield _role_error(network, "a role's networkConfig needs subdomainPolicy", "Add it.")
    # For the other kinds, a webhook rewrites fractions before they are checked.
    fractions = [amount for amount in _resource_amounts(spec) if amount.scalar_type() == "fraction"]
    for amount in fractions:
        yield error("unquoted-value", amount, "in a DisaggregatedSet, a fraction must be text", "Put it in quotes.")
    if has_placement:
        for annotation in _topology_annotations(role):
            yield _role_error(annotation, f"{annotation.key} is refused beside placementPolicy", "Keep one of them.")


def _role_error(node: Node, message: str, fix: str) -> Finding:
    return error("roles", node, message, fix)


def _resource_amounts(role_spec: Node) -> list[Node]:
    """Returns every limit and every request of the role's containers."""
    pod_specs = [role_spec["leaderWorkerTemplate"][key]["spec"] for key in ("leaderTemplate", "workerTemplate")]
    all_resources: list[Node] = []
    for pod_spec in pod_specs:
        containers = (*pod_spec["initContainers"], *pod_spec["containers"])
        all_resources += [container["resources"] for container in containers]
    amounts: list[Node] = []
    for resources in all_resources:
        amounts += resources["limits"].mapping().values()
        amounts += resources["requests"].mapping().values()
    return amounts


def _topology_annotations(role: Node) -> list[Node]:
    """Returns LWS's annotations for exclusive placement, from the role and from its templates."""
    group_spec = role["spec"]["leaderWorkerTemplate"]
    owners = (role, group_spec["leaderTemplate"], group_spec["workerTemplate"])
    all_annotations = [owner["metadata"]["annotations"] for owner in owners]
    topologies: list[Node] = []
    for annotations in all_annotations:
        topologies += [annotations[key] for key in TOPOLOGIES if annotations[key]]
    return topologies


def _sample_spec(sample: Sample) -> Data:
    return {"roles": [{"name": name, "spec": leaderworkerset.sample_spec(sample)} for name in ("prefill", "decode")]}


KIND = Kind(
    "DisaggregatedSet",
    "disaggregatedset.x-k8s.io/v1",
    LeaderWorkerSet,
    _sample_spec,
    admission_errors=leaderworkerset.KIND.admission_errors,
    object_admission_errors=_check_set,
    expansion=Expansion(split=_split),
)
