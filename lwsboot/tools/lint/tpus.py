"""Pods that don't make up their TPU slices."""

from collections.abc import Iterator

from lwsboot.core import frameworks
from lwsboot.core.base.wording import counted
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import MAIN, Example, lwsboot
from lwsboot.tools.manifest import tpu
from lwsboot.tools.manifest.containers import accelerators
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.jobset.workload import EXCLUSIVE_JOBS, JobSet
from lwsboot.tools.manifest.kinds.leaderworkerset.workload import TOPOLOGIES, LeaderWorkerSet
from lwsboot.tools.manifest.kinds.tasks import TaskJob

_POOL = "cloud.google.com/gke-nodepool"
_ALSO_ONE_HOST = "2x4"  # Its eight chips come as one machine or as two.
_SUBSLICING = ("TPU_HOST_BOUNDS", "TPU_PROCESS_BOUNDS")
_CHIPS = {"container.resources.limits": {"google.com/tpu": 4}}
_ON_TPUS = {**_CHIPS, "container.command": ["python", "train.py"]}


def _units(workload: Workload, template: Template) -> tuple[int, int]:
    """How many pods with TPUs are taken for one slice, and how many such slices there are."""
    if template.batch is not None:
        return template.completions, template.jobs
    if isinstance(workload, LeaderWorkerSet):
        hosts = workload.size - (not tpu.chips(workload.templates()[0].spec))
        each = workload.subgroup_size or hosts
        return each, workload.replicas * (hosts // max(each, 1))
    if isinstance(workload, TaskJob):
        return sum(each.replicas for each in _on_slices(workload)), 1
    return workload.count(), 1


def _on_slices(workload: Workload) -> list[Template]:
    found = [each for each in workload.templates() if tpu.hosts_in_slice(each.node) > 1]
    return found[-1:] if workload.ranks.makes_groups else found


@rule(
    "tpu-hosts",
    "error",
    Workload,
    "The number of pods is not that of the hosts in the TPU topology",
    "Make them equal",
    Example("JobSet", "pod.nodeSelector", {tpu.TOPOLOGY: "4x4"}, {tpu.TOPOLOGY: "2x4"}, _ON_TPUS),
)
def tpu_hosts(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for template in _on_slices(workload):
        hosts, (pods, slices) = tpu.hosts_in_slice(template.node), _units(workload, template)
        topology = tpu.topology_of(template.node)
        names = {entry["name"].text() for each in template.spec["containers"] for entry in each["env"]}
        is_by_hand = tpu.requests_of(template.spec).set_by_hand or names.intersection(_SUBSLICING)
        fills_slices = pods * slices % hosts == 0 and (pods == 1 or not workload.dns.makes_service)
        if pods and pods != hosts and not fills_slices and not (pods == 1 and topology.text() == _ALSO_ONE_HOST):
            yield Problem(
                topology,
                f"a {topology.text()} slice has {hosts} hosts, but {counted(pods, 'pod')} with TPUs would form it",
                f"Give each slice {hosts} pods, or choose another topology.",
                is_certain=not is_by_hand,
            )


@rule(
    "tpu-slices",
    "warning",
    Workload,
    "Several TPU slices, and nothing keeps each Job or group within one",
    "`exclusive-topology` on the node pool",
    Example(
        "JobSet",
        "metadata.annotations",
        None,
        {EXCLUSIVE_JOBS: _POOL},
        {**_ON_TPUS, "pod.nodeSelector": {tpu.TOPOLOGY: "2x4"}, "spec.replicatedJobs.0.replicas": 2},
    ),
)
def tpu_slices(workload: Workload, containers: Containers) -> Iterator[Problem]:
    if isinstance(workload, LeaderWorkerSet):
        key = TOPOLOGIES[bool(workload.subgroup_size)]
    elif isinstance(workload, JobSet):
        key = EXCLUSIVE_JOBS
    else:
        return
    loose = [each for each in _on_slices(workload) if _units(workload, each)[0] > 1 and not _is_placed(workload, each)]
    if (slices := sum(_units(workload, each)[1] for each in loose)) > 1:
        yield Problem(
            tpu.topology_of(loose[0].node),
            f"there are {slices} slices, and the pods that must form one may be spread over several",
            f"Annotate the set with `{key}: {_POOL}`.",
        )


def _is_placed(workload: Workload, template: Template) -> bool:
    holders = [workload.source.node, template.node]
    holders += [each["template"] for each in workload.spec["replicatedJobs"] if each["name"].text() == template.title]
    keys = [key for each in holders for key in each["metadata"]["annotations"].mapping()]
    is_annotated = any(key.endswith("-topology") for key in keys)  # Kueue's and GKE's end so too.
    return is_annotated or bool(template.spec["nodeSelector"][_POOL] or template.spec["affinity"]["podAffinity"])


@rule(
    "idle-leader",
    "warning",
    LeaderWorkerSet,
    "The workers count a leader into their job that has no accelerator and doesn't join",
    "`--scope workers`, or `LeaderExcluded`",
    Example(
        "LeaderWorkerSet",
        "parent.workerTemplate.spec.containers.0.command",
        lwsboot("--framework jax -- python train.py"),
        lwsboot("--framework jax --scope workers -- python train.py"),
        {**_CHIPS, "parent.leaderTemplate": {"spec": {"containers": [{**MAIN, "command": ["python", "serve.py"]}]}}},
    ),
)
def idle_leader(lws: LeaderWorkerSet, containers: Containers) -> Iterator[Problem]:
    leader = lws.templates()[0]
    joins = any(each.meets_peers for each in containers if each.template.title == leader.title)
    if joins or any(map(accelerators, leader.spec["containers"])):
        return
    fix = "Set `subGroupPolicyType: LeaderExcluded`." if lws.subgroup_size else "Give the workers --scope workers."
    for container in (each for each in containers if each.mode and accelerators(each.node)):
        for pod, launch in container.samples:
            used = frameworks.of(launch)
            if launch.group.leader.host == pod.group and used and all(each.processes.are_the_job for each in used):
                message = f"{pod.name} takes {pod.group} for rank 0, which has no accelerator and never joins"
                yield Problem(container.command_node, message, fix)
