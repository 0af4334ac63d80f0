"""Rules for pods that don't match their TPU slices."""

from collections.abc import Iterator
from typing import NamedTuple

from lwsboot.core import frameworks
from lwsboot.core.base.wording import counted
from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import MAIN, Example, lwsboot
from lwsboot.tools.manifest import tpu
from lwsboot.tools.manifest.containers import accelerators
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.jobset.workload import EXCLUSIVE_JOBS, JobSet
from lwsboot.tools.manifest.kinds.leaderworkerset.workload import TOPOLOGIES, LeaderWorkerSet
from lwsboot.tools.manifest.kinds.tasks import TaskJob

_NODE_POOL = "cloud.google.com/gke-nodepool"
_ONE_OR_TWO_HOSTS = "2x4"  # Its eight chips come as one machine or as two.
_SUBSLICE_VARIABLES = ("TPU_HOST_BOUNDS", "TPU_PROCESS_BOUNDS")
_EXCLUSIVE_GROUPS, _EXCLUSIVE_SUBGROUPS = TOPOLOGIES

# These two are for the examples.
_CHIPS = {"container.resources.limits": {"google.com/tpu": 4}}
_ON_TPUS = {**_CHIPS, "container.command": ["python", "train.py"]}


class _Slices(NamedTuple):
    """How the manifest divides its pods with TPUs among slices."""

    pods_in_each: int
    number: int


def _intended_slices(workload: Workload, template: Template) -> _Slices:
    """Returns how many pods are taken to form one slice, such as a Job or a subgroup, and how many slices there are."""
    if template.batch is not None:
        return _Slices(template.completions, template.jobs)
    if isinstance(workload, LeaderWorkerSet):
        pods_in_group = workload.size
        leader = workload.templates()[0]
        if not tpu.chips(leader.spec):
            pods_in_group -= 1
        pods_in_slice = workload.subgroup_size or pods_in_group
        slices_in_group = pods_in_group // max(pods_in_slice, 1)
        return _Slices(pods_in_slice, workload.replicas * slices_in_group)
    if isinstance(workload, TaskJob):
        return _Slices(sum(task.replicas for task in _multi_host_templates(workload)), 1)
    return _Slices(workload.count(), 1)


def _multi_host_templates(workload: Workload) -> list[Template]:
    """Returns the templates whose pods ask for a slice of several hosts. One template stands for a whole group."""
    templates = [template for template in workload.templates() if tpu.hosts_in_slice(template.node) > 1]
    if workload.ranks.makes_groups:
        return templates[-1:]
    return templates


@rule(
    "tpu-hosts",
    "error",
    Workload,
    "A TPU slice needs one pod on each of its hosts, but the number of pods differs from the number of hosts in the "
    "TPU topology",
    "Give each slice as many pods as it has hosts, or choose another topology",
    Example("JobSet", "pod.nodeSelector", {tpu.TOPOLOGY: "4x4"}, {tpu.TOPOLOGY: "2x4"}, _ON_TPUS),
)
def tpu_hosts(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a TPU topology that has more or fewer hosts than there are pods to form the slice."""
    for template in _multi_host_templates(workload):
        hosts = tpu.hosts_in_slice(template.node)
        pods, slices = _intended_slices(workload, template)
        topology = tpu.topology_of(template.node)
        is_set_by_hand = _sets_tpu_variables(template)
        fills_whole_slices = pods * slices % hosts == 0 and (pods == 1 or not workload.dns.makes_service)
        fits_one_host = pods == 1 and topology.text() == _ONE_OR_TWO_HOSTS
        if pods and pods != hosts and not fills_whole_slices and not fits_one_host:
            yield Problem(
                topology,
                f"a {topology.text()} slice has {hosts} hosts, but {counted(pods, 'pod')} with TPUs would form it",
                f"Give each slice {hosts} pods, or choose another topology.",
                is_certain=not is_set_by_hand,
            )


def _sets_tpu_variables(template: Template) -> bool:
    """Returns whether the user sets the variables that list the slice's hosts, or that select a part of it."""
    names: set[str] = set()
    for container in template.spec["containers"]:
        names.update(entry["name"].text() for entry in container["env"])
    return tpu.requests_of(template.spec).set_by_hand or not names.isdisjoint(_SUBSLICE_VARIABLES)


@rule(
    "tpu-slices",
    "warning",
    Workload,
    "The workload uses several TPU slices, and nothing keeps the pods of each Job, group or subgroup on the same slice",
    "Set the workload's `exclusive-topology` annotation to `cloud.google.com/gke-nodepool`. With LWS subgroups, use "
    "`subgroup-exclusive-topology`",
    Example(
        "JobSet",
        "metadata.annotations",
        None,
        {EXCLUSIVE_JOBS: _NODE_POOL},
        {**_ON_TPUS, "pod.nodeSelector": {tpu.TOPOLOGY: "2x4"}, "spec.replicatedJobs.0.replicas": 2},
    ),
)
def tpu_slices(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a workload on several TPU slices, in which nothing keeps each Job or group within one slice."""
    annotation = _exclusive_placement_annotation(workload)
    if not annotation:
        return
    unplaced_templates = []
    slice_count = 0
    for template in _multi_host_templates(workload):
        slices = _intended_slices(workload, template)
        if slices.pods_in_each > 1 and not _has_placement(workload, template):
            unplaced_templates.append(template)
            slice_count += slices.number
    if slice_count > 1:
        yield Problem(
            tpu.topology_of(unplaced_templates[0].node),
            f"there are {slice_count} slices, and the pods that must form one may be spread over several",
            f"Annotate the set with `{annotation}: {_NODE_POOL}`.",
        )


def _exclusive_placement_annotation(workload: Workload) -> str:
    """Returns the annotation that keeps the pods of each slice together. It is empty if the kind has none."""
    if isinstance(workload, LeaderWorkerSet):
        if workload.subgroup_size:
            return _EXCLUSIVE_SUBGROUPS
        return _EXCLUSIVE_GROUPS
    if isinstance(workload, JobSet):
        return EXCLUSIVE_JOBS
    return ""


def _has_placement(workload: Workload, template: Template) -> bool:
    """Returns whether an annotation, a node selector or a pod affinity may keep the template's pods together."""
    annotated_nodes = [workload.source.node, template.node]
    for job in workload.spec["replicatedJobs"]:
        if job["name"].text() == template.title:
            annotated_nodes.append(job["template"])
    keys = [key for node in annotated_nodes for key in node["metadata"]["annotations"].mapping()]
    if any(key.endswith("-topology") for key in keys):  # The annotations of Kueue and GKE have this ending too.
        return True
    return bool(template.spec["nodeSelector"][_NODE_POOL] or template.spec["affinity"]["podAffinity"])


@rule(
    "idle-leader",
    "warning",
    LeaderWorkerSet,
    "The workers treat the leader pod as rank 0 of their job, but it has no accelerator and never joins the job",
    "Give the workers `--scope workers`. With subgroups, set `subGroupPolicyType: LeaderExcluded` instead",
    Example(
        "LeaderWorkerSet",
        "parent.workerTemplate.spec.containers.0.command",
        lwsboot("--framework jax -- python train.py"),
        lwsboot("--framework jax --scope workers -- python train.py"),
        {**_CHIPS, "parent.leaderTemplate": {"spec": {"containers": [{**MAIN, "command": ["python", "serve.py"]}]}}},
    ),
)
def idle_leader(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    """Reports workers that take the leader pod for rank 0, although it has no accelerator and never joins the job."""
    if _leader_may_join(lws, containers):
        return
    fix = "Give the workers --scope workers."
    if lws.subgroup_size:
        fix = "Set `subGroupPolicyType: LeaderExcluded`."
    for container in containers:
        if not container.mode or not accelerators(container.node):
            continue
        for pod, launch in container.samples:
            if launch.group.leader.host == pod.group and _frameworks_are_the_job(launch):
                message = f"{pod.name} takes {pod.group} for rank 0, which has no accelerator and never joins"
                yield Problem(container.command_node, message, fix)


def _leader_may_join(lws: LeaderWorkerSet, containers: Containers) -> bool:
    leader = lws.templates()[0]
    if any(container.meets_peers for container in containers if container.template.title == leader.title):
        return True
    return any(accelerators(node) for node in leader.spec["containers"])


def _frameworks_are_the_job(launch: Launch) -> bool:
    used_frameworks = frameworks.of(launch)
    return bool(used_frameworks) and all(framework.processes.are_the_job for framework in used_frameworks)
