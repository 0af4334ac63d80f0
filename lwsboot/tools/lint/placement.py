"""Rules on groups that the scheduler can't place, and on Volcano settings that don't reach it."""

from collections.abc import Iterator, Mapping

from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import TEMPLATE, Example, lwsboot
from lwsboot.tools.manifest import tpu
from lwsboot.tools.manifest.containers import accelerators
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.leaderworkerset.workload import QUEUE, TOPOLOGIES, LeaderWorkerSet
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer

_BY_GROUP, _BY_SUBGROUP = TOPOLOGIES
_VOLCANO_READS_FROM_PODS = (
    "volcano.sh/task-spec",
    "volcano.sh/numa-topology-policy",
    "volcano.sh/vgpu-mode",
    "volcano.sh/task-priority",
)
_MOVE_TO_THE_SET = "Move it to the set's metadata.annotations."

# The rules' examples use these.
_KIND = "LeaderWorkerSet"
_POOL = "cloud.google.com/gke-nodepool"
_CPU_LEADER = {"container.resources.limits": {"google.com/tpu": 4}, "parent.leaderTemplate": TEMPLATE}
_ON_VOLCANO = {"pod.schedulerName": "volcano"}


@rule(
    "leader-topology",
    "error",
    LeaderWorkerSet,
    "`exclusive-topology` puts the whole group in one topology domain, such as a node pool. The leader and the "
    "workers need different nodes, for example CPU and TPU nodes",
    "Use the annotation `subgroup-exclusive-topology` instead, with `subGroupPolicyType: LeaderExcluded`",
    Example(
        _KIND,
        "metadata.annotations",
        {_BY_GROUP: _POOL},
        {_BY_SUBGROUP: _POOL},
        {**_CPU_LEADER, "parent.subGroupPolicy": {"subGroupSize": 1, "subGroupPolicyType": "LeaderExcluded"}},
    ),
)
def leader_topology(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    """Reports a group that must fit one topology domain, though its leader and workers need different nodes."""
    fix = "Use subgroup-exclusive-topology with `subGroupPolicyType: LeaderExcluded`."
    yield from _conflicting_nodes(lws, lws.annotations[_BY_GROUP], "group", fix)


@rule(
    "subgroup-topology",
    "error",
    LeaderWorkerSet,
    "`subgroup-exclusive-topology` puts the leader in one topology domain with the workers of subgroup 0. They need "
    "different nodes, for example CPU and TPU nodes",
    "Set `subGroupPolicyType: LeaderExcluded`, so that the leader is in no subgroup",
    Example(
        _KIND,
        "parent.subGroupPolicy",
        {"subGroupSize": 2},
        {"subGroupSize": 1, "subGroupPolicyType": "LeaderExcluded"},
        {**_CPU_LEADER, "metadata.annotations": {_BY_SUBGROUP: _POOL}},
    ),
)
def subgroup_topology(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    """Reports a subgroup 0 that must fit one topology domain, though its leader and workers need different nodes."""
    if lws.subgroup_size > 1 and lws.subgroup_policy == "LeaderWorker":
        fix = "Set `subGroupPolicyType: LeaderExcluded`."
        yield from _conflicting_nodes(lws, lws.annotations[_BY_SUBGROUP], "subgroup 0", fix)


def _conflicting_nodes(lws: LeaderWorkerSet, topology: Node, unit: str, fix: str) -> Iterator[Problem]:
    """Yields a Problem if the leader and the workers need nodes that one domain of the topology may not have."""
    if lws.size == 1 or not topology:
        return
    leader = lws.templates()[0]
    worker = lws.templates()[-1]
    key = topology.text()
    leader_selector = leader.spec["nodeSelector"].text_map()
    worker_selector = worker.spec["nodeSelector"].text_map()
    common_labels = leader_selector.keys() & worker_selector.keys()
    conflicting_labels = {label for label in common_labels if leader_selector[label] != worker_selector[label]}

    if tpu.chips(worker.spec) and not tpu.chips(leader.spec) and not _goes_to_tpu_nodes(leader, worker_selector):
        pods = "a CPU leader and TPU workers"
    elif conflicting_labels:
        pods = "a leader and workers that select different nodes"
    else:
        return
    # A pool or a host has one kind of node, and a zone has many. The file doesn't say what a rack has.
    is_certain = key in conflicting_labels or "pool" in key or key.endswith("hostname")
    if is_certain or not key.endswith(("/zone", "/region")):
        yield Problem(topology, f"{unit} must fit one {key}, but holds {pods}", fix, is_certain)


def _goes_to_tpu_nodes(leader: Template, worker_selector: Mapping[str, str]) -> bool:
    """Returns whether a leader that asks for no TPU selects the workers' nodes anyway."""
    spec = leader.spec
    shared_selectors = spec["nodeSelector"].text_map().items() & worker_selector.items()
    if not shared_selectors and not spec["affinity"]["nodeAffinity"]:
        return False
    # A pod that asks for no TPU must tolerate the taint of those nodes by itself.
    return any(toleration["key"].text() in ("", "google.com/tpu") for toleration in spec["tolerations"])


@rule(
    "gang-topology",
    "warning",
    LeaderWorkerSet,
    "With `exclusive-topology`, the workers are created only once the leader is scheduled. Volcano's gang scheduling "
    "doesn't schedule the leader without them",
    "Set `spec.startupPolicy` to `LeaderReady`, or remove the `exclusive-topology` annotation",
    Example(
        _KIND, "spec.startupPolicy", None, "LeaderReady", {**_ON_VOLCANO, "metadata.annotations": {_BY_GROUP: "rack"}}
    ),
)
def gang_topology(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    """Reports a Volcano gang whose workers, under exclusive topology, exist only once the leader is placed."""
    if lws.size == 1:
        return
    topology = lws.annotations[_BY_GROUP]
    message = "with gang scheduling on, the leader is placed only with its workers, which exist only once it is placed"
    if topology and lws.on_volcano and not lws.waits_for_leader:
        yield Problem(topology, message, "Set `startupPolicy: LeaderReady`, or remove exclusive-topology.")


@rule(
    "no-gang",
    "warning",
    LeaderWorkerSet,
    "Without gang scheduling, several groups may each get only some of their pods scheduled. With `--timeout 0`, "
    "those pods then occupy their accelerators for ever",
    "Use a gang scheduler such as Volcano, or set `--timeout` to a limit such as `1h`",
    Example(
        _KIND,
        "container.command",
        lwsboot("--timeout 0 -- torchrun train.py"),
        lwsboot("--timeout 1h -- torchrun train.py"),
        {"spec.replicas": 2, "container.resources.limits": {"nvidia.com/gpu": 1}},
    ),
)
def no_gang(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    """Reports groups that may each be placed in part, and then wait without a timeout on their accelerators."""
    message = "groups that are each placed in part can hold accelerators for ever, since the wait has no timeout"
    is_in_kueue = any("kueue" in key for key in lws.source.node["metadata"]["labels"].mapping())
    for container in containers:
        scheduler = container.template.spec["schedulerName"].text("default-scheduler")
        may_be_a_gang = is_in_kueue or lws.spec["scheduling"] or scheduler != "default-scheduler"
        if (
            _waits_without_timeout(container)
            and lws.replicas > 1
            and accelerators(container.node)
            and not may_be_a_gang
        ):
            yield Problem(container.command_node, message, "Use a gang scheduler, or a finite --timeout.")


def _waits_without_timeout(container: PlannedContainer) -> bool:
    if not container.mode:
        return False
    return any(launch.awaited and not launch.options.timeout for launch in container.launches)


@rule(
    "volcano-annotation",
    "warning",
    LeaderWorkerSet,
    "A Volcano annotation has no effect on the PodGroup, because its key is wrong or it isn't among the annotations "
    "of the LWS itself",
    "Put it in `metadata.annotations` of the LWS, with a key that starts with `volcano.sh/`. For the queue, use "
    "`scheduling.volcano.sh/queue-name`",
    Example(_KIND, "metadata.annotations", {"volcano.sh/queue-name": "gpu"}, {QUEUE: "gpu"}, _ON_VOLCANO),
)
def volcano_annotation(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    """Reports Volcano annotations whose name or place keeps them from the PodGroup."""
    on_set = _volcano_annotations(lws)
    for key, node in on_set.items():
        if key == "volcano.sh/queue-name":
            yield Problem(node, f"{key} doesn't choose the queue", f"Call it {QUEUE}.")
        elif not _is_for_the_pod_group(key):
            message = f"{key} won't reach the PodGroup: only keys that start with volcano.sh/ are copied"
            yield Problem(node, message, f"Call it volcano.sh/{key.rpartition('/')[2]}.")

    wrong_places = [lws.source.node["metadata"]["labels"], *(template.annotations for template in lws.templates())]
    for place in wrong_places:
        for key, node in place.mapping().items():
            if _is_for_the_pod_group(key) and key not in on_set and key not in _VOLCANO_READS_FROM_PODS:
                yield Problem(node, f"{key} won't reach the PodGroup from here", _MOVE_TO_THE_SET)


def _is_for_the_pod_group(key: str) -> bool:
    """Returns whether LWS passes an annotation of the set with this key on to the PodGroup."""
    return key == QUEUE or key.startswith("volcano.sh/")


@rule(
    "volcano-scheduler",
    "warning",
    LeaderWorkerSet,
    "The LWS uses Volcano, but one of its pod templates doesn't name that scheduler, so its pods aren't scheduled as "
    "a gang",
    "Set `schedulerName: volcano` in every pod template",
    Example(_KIND, "pod.schedulerName", None, "volcano", {"metadata.annotations": {QUEUE: "gpu"}}),
)
def volcano_scheduler(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    """Reports a template that doesn't name Volcano as its scheduler, in a set that otherwise uses it."""
    if not _volcano_annotations(lws) and not lws.on_volcano:
        return
    for template in lws.templates():
        scheduler = template.spec["schedulerName"]
        if scheduler.text() != "volcano":
            message = f"Volcano won't schedule the pods of {template.title}, so they aren't scheduled as a gang"
            yield Problem(scheduler, message, "Set `schedulerName: volcano` in each template.")


def _volcano_annotations(lws: LeaderWorkerSet) -> dict[str, Node]:
    return {key: node for key, node in lws.annotations.mapping().items() if "volcano.sh/" in key}


@rule(
    "misplaced-annotation",
    "warning",
    LeaderWorkerSet,
    "A topology annotation is on a pod template, where LWS doesn't read it",
    "Move the annotation to `metadata.annotations` of the LWS itself",
    Example(
        _KIND, "metadata.annotations", None, {_BY_GROUP: "rack"}, {"template.metadata.annotations": {_BY_GROUP: "rack"}}
    ),
)
def misplaced_annotation(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    """Reports a topology annotation that is only on a pod template, where LWS doesn't read it."""
    for template in lws.templates():
        for key in TOPOLOGIES:
            annotation = template.annotations[key]
            if annotation and not lws.annotations[key]:
                message = f"{key} is read from the LeaderWorkerSet, not from its pod template"
                yield Problem(annotation, message, _MOVE_TO_THE_SET)
