"""Plans every pod of a workload.

Each pod's plan is passed to a callback and isn't kept, so that memory doesn't grow with the lists of peers.
"""

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import FieldError
from lwsboot.tools.plan.admission import AdmissionResult
from lwsboot.tools.plan.container import PlannedContainer, worth_planning
from lwsboot.tools.plan.container_planner import ContainerPlanner, PodPlan
from lwsboot.tools.plan.overview import Overview
from lwsboot.tools.plan.sampling import Sampler

PodCallback = Callable[[PodPlan], object]


class PlannedWorkload(NamedTuple):
    """A workload, and either its planned containers or the invalid field that ended the planning."""

    workload: Workload
    containers: tuple[PlannedContainer, ...] = ()
    wrong_field: FieldError | None = None


def planners(workload: Workload, related: RelatedObjects) -> dict[str, list[ContainerPlanner]]:
    """Returns a planner for each container that is worth planning, by the title of its template."""
    by_template = {}
    for template in workload.templates():
        containers = worth_planning(workload, template, related)
        by_template[template.title] = [ContainerPlanner(container) for container in containers]
    return by_template


def plan_workload(
    workload: Workload, related: RelatedObjects, on_pod: PodCallback | None = None, summary: Overview | None = None
) -> PlannedWorkload:
    """Plans one workload, and calls `on_pod` for each planned container of each pod.

    Without `on_pod` it is much faster, since it infers what it can. It then fills the `summary`, if there is one.
    """
    try:
        by_template = planners(workload, related)
        if on_pod:
            for pod in workload.pods():
                for planner in by_template[pod.template.title]:
                    on_pod(planner.plan(pod))
        else:
            Sampler(by_template, lambda pod_plan: None, summary).plan(workload)
    except FieldError as error:
        return PlannedWorkload(workload, wrong_field=error)
    all_planners = chain.from_iterable(by_template.values())
    return PlannedWorkload(workload, tuple(planner.result() for planner in all_planners))


def plan_all(admitted: AdmissionResult, on_pod: PodCallback | None = None) -> list[PlannedWorkload]:
    """Plans every admitted workload, in the order of the files."""
    return [plan_workload(workload, admitted.related, on_pod) for workload in admitted.workloads]
