"""Groups that the scheduler can't place, and Volcano settings that don't reach it."""

from collections.abc import Iterator, Mapping

from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import TEMPLATE, Example, lwsboot
from lwsboot.tools.manifest import tpu
from lwsboot.tools.manifest.containers import accelerators
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.leaderworkerset.workload import QUEUE, TOPOLOGIES, LeaderWorkerSet
from lwsboot.tools.manifest.tree import Node

_BY_GROUP, _BY_SUBGROUP = TOPOLOGIES
_READ_FROM_PODS = (
    "volcano.sh/task-spec",
    "volcano.sh/numa-topology-policy",
    "volcano.sh/vgpu-mode",
    "volcano.sh/task-priority",
)
_TO_THE_SET = "Move it to the set's metadata.annotations."

# For the examples.
_KIND, _POOL = "LeaderWorkerSet", "cloud.google.com/gke-nodepool"
_CPU_LEADER = {"container.resources.limits": {"google.com/tpu": 4}, "parent.leaderTemplate": TEMPLATE}
_ON_VOLCANO = {"pod.schedulerName": "volcano"}


@rule(
    "leader-topology",
    "error",
    LeaderWorkerSet,
    "A CPU leader must share a topology domain with TPU workers",
    "Subgroup topology with `LeaderExcluded`",
    Example(
        _KIND,
        "metadata.annotations",
        {_BY_GROUP: _POOL},
        {_BY_SUBGROUP: _POOL},
        {**_CPU_LEADER, "parent.subGroupPolicy": {"subGroupSize": 1, "subGroupPolicyType": "LeaderExcluded"}},
    ),
)
def leader_topology(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    fix = "Use subgroup-exclusive-topology with `subGroupPolicyType: LeaderExcluded`."
    return _unlike_nodes(lws, lws.annotations[_BY_GROUP], "group", fix)


@rule(
    "subgroup-topology",
    "error",
    LeaderWorkerSet,
    "A CPU leader shares subgroup 0 with TPU workers",
    "`LeaderExcluded`",
    Example(
        _KIND,
        "parent.subGroupPolicy",
        {"subGroupSize": 2},
        {"subGroupSize": 1, "subGroupPolicyType": "LeaderExcluded"},
        {**_CPU_LEADER, "metadata.annotations": {_BY_SUBGROUP: _POOL}},
    ),
)
def subgroup_topology(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    if lws.subgroup_size > 1 and lws.subgroup_policy == "LeaderWorker":
        fix = "Set `subGroupPolicyType: LeaderExcluded`."
        yield from _unlike_nodes(lws, lws.annotations[_BY_SUBGROUP], "subgroup 0", fix)


def _unlike_nodes(lws: LeaderWorkerSet, topology: Node, unit: str, fix: str) -> Iterator[Problem]:
    if lws.size == 1 or not topology:
        return
    leader, worker, key = lws.templates()[0], lws.templates()[-1], topology.text()
    ours, theirs = (template.spec["nodeSelector"].text_map() for template in (leader, worker))
    clashes = {name for name in ours.keys() & theirs.keys() if ours[name] != theirs[name]}
    cpu_leader = tpu.chips(worker.spec) and not tpu.chips(leader.spec) and not _goes_to_tpu_nodes(leader, theirs)
    # A pool or a host has one kind of node, and a zone has many. Of a rack, the file says nothing.
    is_certain = key in clashes or "pool" in key or key.endswith("hostname")
    if (clashes or cpu_leader) and (is_certain or not key.endswith(("/zone", "/region"))):
        who = "a CPU leader and TPU workers" if cpu_leader else "a leader and workers that select different nodes"
        yield Problem(topology, f"{unit} must fit one {key}, but holds {who}", fix, is_certain)


def _goes_to_tpu_nodes(leader: Template, workers_selector: Mapping[str, str]) -> bool:
    """A pod that asks for no TPU must tolerate their taint by itself."""
    spec = leader.spec
    selects = spec["nodeSelector"].text_map().items() & workers_selector.items() or spec["affinity"]["nodeAffinity"]
    return bool(selects) and any(each["key"].text() in ("", "google.com/tpu") for each in spec["tolerations"])


@rule(
    "gang-topology",
    "warning",
    LeaderWorkerSet,
    "A Volcano gang with exclusive topology",
    "`LeaderReady`, or drop one",
    Example(
        _KIND, "spec.startupPolicy", None, "LeaderReady", {**_ON_VOLCANO, "metadata.annotations": {_BY_GROUP: "rack"}}
    ),
)
def gang_topology(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    message = "with gang scheduling on, the leader is placed only with its workers, which exist only once it is placed"
    if lws.size != 1 and (topology := lws.annotations[_BY_GROUP]) and lws.on_volcano and not lws.waits_for_leader:
        yield Problem(topology, message, "Set `startupPolicy: LeaderReady`, or remove exclusive-topology.")


@rule(
    "no-gang",
    "warning",
    LeaderWorkerSet,
    "Several groups, no gang scheduler and no timeout",
    "Either of the two",
    Example(
        _KIND,
        "container.command",
        lwsboot("--timeout 0 -- torchrun train.py"),
        lwsboot("--timeout 1h -- torchrun train.py"),
        {"spec.replicas": 2, "container.resources.limits": {"nvidia.com/gpu": 1}},
    ),
)
def no_gang(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    message = "groups that are each placed in part can hold accelerators for ever, since the wait has no timeout"
    is_queued = any("kueue" in key for key in lws.source.node["metadata"]["labels"].mapping())
    for container in containers:
        scheduler = container.template.spec["schedulerName"].text("default-scheduler")
        is_ganged = is_queued or lws.spec["scheduling"] or scheduler != "default-scheduler"
        forever = container.mode and any(launch.awaited and not launch.options.timeout for launch in container.launches)
        if forever and lws.replicas > 1 and accelerators(container.node) and not is_ganged:
            yield Problem(container.command_node, message, "Use a gang scheduler, or a finite --timeout.")


@rule(
    "volcano-annotation",
    "warning",
    LeaderWorkerSet,
    "Its prefix or place keeps an annotation from the PodGroup",
    "`volcano.sh/...`, on the set",
    Example(_KIND, "metadata.annotations", {"volcano.sh/queue-name": "gpu"}, {QUEUE: "gpu"}, _ON_VOLCANO),
)
def volcano_annotation(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    on_set = _volcano_annotations(lws)
    for key, node in on_set.items():
        if key == "volcano.sh/queue-name":
            yield Problem(node, f"{key} doesn't choose the queue", f"Call it {QUEUE}.")
        elif key != QUEUE and not key.startswith("volcano.sh/"):
            message = f"{key} won't reach the PodGroup: only keys that start with volcano.sh/ are copied"
            yield Problem(node, message, f"Call it volcano.sh/{key.rpartition('/')[2]}.")
    places = [lws.source.node["metadata"]["labels"], *(template.annotations for template in lws.templates())]
    for key, node in (entry for place in places for entry in place.mapping().items()):
        if (key == QUEUE or key.startswith("volcano.sh/")) and key not in on_set and key not in _READ_FROM_PODS:
            yield Problem(node, f"{key} won't reach the PodGroup from here", _TO_THE_SET)


@rule(
    "volcano-scheduler",
    "warning",
    LeaderWorkerSet,
    "A template lacks `schedulerName: volcano`",
    "Add it",
    Example(_KIND, "pod.schedulerName", None, "volcano", {"metadata.annotations": {QUEUE: "gpu"}}),
)
def volcano_scheduler(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    for template in lws.templates() if _volcano_annotations(lws) or lws.on_volcano else ():
        if (scheduler := template.spec["schedulerName"]).text() != "volcano":
            message = f"Volcano won't schedule the pods of {template.title}, so the gang doesn't hold"
            yield Problem(scheduler, message, "Set `schedulerName: volcano` in each template.")


def _volcano_annotations(lws: LeaderWorkerSet) -> dict[str, Node]:
    return {key: node for key, node in lws.annotations.mapping().items() if "volcano.sh/" in key}


@rule(
    "misplaced-annotation",
    "warning",
    LeaderWorkerSet,
    "A topology annotation is on a pod template",
    "Move it to the set",
    Example(
        _KIND, "metadata.annotations", None, {_BY_GROUP: "rack"}, {"template.metadata.annotations": {_BY_GROUP: "rack"}}
    ),
)
def misplaced_annotation(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    for template in lws.templates():
        for key in TOPOLOGIES:
            if (stray := template.annotations[key]) and not lws.annotations[key]:
                yield Problem(stray, f"{key} is read from the LeaderWorkerSet, not from its pod template", _TO_THE_SET)
