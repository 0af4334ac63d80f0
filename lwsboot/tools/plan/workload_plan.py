"""Workloads -> every pod's Launch. Pods are handed on and not kept, so memory doesn't grow with peer lists."""

from collections.abc import Callable
from typing import NamedTuple

from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import FieldError
from lwsboot.tools.plan.admission import AdmissionResult
from lwsboot.tools.plan.container import PlannedContainer, worth_planning
from lwsboot.tools.plan.container_planner import ContainerPlanner, PodPlan

EachPod = Callable[[PodPlan], object]


class PlannedWorkload(NamedTuple):
    workload: Workload
    containers: tuple[PlannedContainer, ...] = ()
    wrong_field: FieldError | None = None  # It ended the planning.


def planners(workload: Workload, related: RelatedObjects) -> dict[str, list[ContainerPlanner]]:
    """By each template's title."""
    return {
        template.title: [ContainerPlanner(each) for each in worth_planning(workload, template, related)]
        for template in workload.templates()
    }


def plan_workload(workload: Workload, related: RelatedObjects, each_pod: EachPod) -> PlannedWorkload:
    try:
        by_template = planners(workload, related)
        for pod in workload.pods():
            for planner in by_template[pod.template.title]:
                each_pod(planner.plan(pod))
    except FieldError as error:
        return PlannedWorkload(workload, wrong_field=error)
    return PlannedWorkload(workload, tuple(planner.result() for each in by_template.values() for planner in each))


def plan_all(admitted: AdmissionResult, each_pod: EachPod = lambda pod: None) -> list[PlannedWorkload]:
    return [plan_workload(workload, admitted.related, each_pod) for workload in admitted.workloads]
