"""DisaggregatedSet, which makes LeaderWorkerSets and adds rules to theirs."""

from collections.abc import Iterator

from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.admission.fields import METADATA, TEXT, between, one_of
from lwsboot.tools.manifest.admission.schema import ListOf, fields
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds import leaderworkerset
from lwsboot.tools.manifest.kinds.contract import REVISION, Data, Kind, Sample, Workload
from lwsboot.tools.manifest.kinds.leaderworkerset import TOPOLOGIES, LeaderWorkerSet
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node

_ROLE = fields(
    {
        "name*": TEXT,
        "metadata": METADATA,
        "spec": leaderworkerset.SPEC,
        "scaling": fields({"mode": one_of("Static External")}),
    }
)
_SPEC = fields(
    {
        "roles*": ListOf(_ROLE, ("name",), fewest=2, most=10),
        "slices": between(1, 100),
        "placementPolicy": fields({"topology": TEXT, "type": one_of("None ExclusiveSlice ExclusiveTopology")}),
    }
)


def _scales_externally(role: Node) -> bool:
    return role["scaling"]["mode"].text() == "External"


def _split(source: KubeObject) -> list[Workload]:
    """One LeaderWorkerSet for each role in each slice."""
    spec = source.node["spec"]
    found: list[Workload] = []
    for index in range(spec["slices"].bounded(1, 1, 100)):
        for place, role in enumerate(spec["roles"]):
            name = role["name"].text()
            workload = LeaderWorkerSet(source, role["spec"])
            workload.spec_path = ("spec", "roles", place, "spec")
            workload.name = f"{source.name}-{index}-{REVISION[:8]}-{name}"
            workload.annotations = role["metadata"]["annotations"]
            workload.scaled_from_outside = _scales_externally(role)
            values = {"name": source.name, "role": name, "slice": str(index), "revision": REVISION[:8]}
            labels = {f"disaggregatedset.x-k8s.io/{key}": value for key, value in values.items()}
            workload.extra_labels = {**labels, "app": f"{source.name}-{index}-{name}"}
            found.append(workload)
    return found


def _check(source: KubeObject) -> Iterator[Finding]:
    spec = source.node["spec"]
    roles, placement = list(spec["roles"]), spec["placementPolicy"]
    is_placed = placement["type"].text("None") != "None"
    if is_placed and not placement["topology"]:
        yield _refused(placement, "placementPolicy needs a topology", "Add the key of a node label as `topology`.")
    if len({role["spec"]["replicas"].number(1) > 0 for role in roles if not _scales_externally(role)}) > 1:
        yield _refused(spec["roles"], "some roles have 0 replicas and others don't", "Scale all to 0, or none.")
    if spec["slices"].number(1) > 1 and any(map(_scales_externally, roles)):
        yield _refused(spec["slices"], "a role that scales externally allows only one slice", "Remove `slices`.")
    for role in roles:
        own = role["spec"]
        yield from names.dns_label(role["name"], role["name"].text(), "the role's name", first_letter=False)
        yield from names.metadata(role["metadata"])
        if (partition := own["rolloutStrategy"]["rollingUpdateConfiguration"]["partition"]).number(0):
            yield _refused(
                partition, "a role can't have a partition", "Remove it: the set rolls out all roles together."
            )
        if own["networkConfig"].value is not None and not own["networkConfig"]["subdomainPolicy"]:
            yield _refused(own["networkConfig"], "a role's networkConfig needs subdomainPolicy", "Add it.")
        for amount in _fractions(own):  # For the other kinds, a webhook rewrites them before they are checked.
            yield error("unquoted-value", amount, "in a DisaggregatedSet, a fraction must be text", "Put it in quotes.")
        for annotation in _topology_annotations(role) if is_placed else ():
            yield _refused(annotation, f"{annotation.key} is refused beside placementPolicy", "Keep one of them.")


def _refused(node: Node, message: str, fix: str) -> Finding:
    return error("roles", node, message, fix)


def _fractions(spec: Node) -> list[Node]:
    pods = [spec["leaderWorkerTemplate"][key]["spec"] for key in ("leaderTemplate", "workerTemplate")]
    resources = [each["resources"] for pod in pods for each in (*pod["initContainers"], *pod["containers"])]
    amounts = [
        amount for each in resources for kind in ("limits", "requests") for amount in each[kind].mapping().values()
    ]
    return [amount for amount in amounts if amount.read_as() == "fraction"]


def _topology_annotations(role: Node) -> list[Node]:
    shape = role["spec"]["leaderWorkerTemplate"]
    places = [each["metadata"]["annotations"] for each in (role, shape["leaderTemplate"], shape["workerTemplate"])]
    return [place[key] for place in places for key in TOPOLOGIES if place[key]]


def _sample_spec(sample: Sample) -> Data:
    return {"roles": [{"name": name, "spec": leaderworkerset.sample_spec(sample)} for name in ("prefill", "decode")]}


KIND = Kind(
    "DisaggregatedSet",
    "disaggregatedset.x-k8s.io/v1",
    LeaderWorkerSet,
    _SPEC,
    _sample_spec,
    split=_split,
    refusals=_check,
)
