"""Which containers of a workload get lwsboot."""

from collections.abc import Sequence

from lwsboot.core import frameworks
from lwsboot.tools.inject import earlier_steps, whole_jobs
from lwsboot.tools.inject.script_placement import Placement
from lwsboot.tools.inject.selected_container import Report, SelectedContainer, is_main, name_of, names_a_framework
from lwsboot.tools.manifest.containers import argv, entrypoint
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.plan.container import Container
from lwsboot.tools.plan.container_planner import ContainerPlanner, PodPlan
from lwsboot.tools.plan.sampling import Sampler


def candidates(workload: Workload, related: RelatedObjects) -> list[Container]:
    """Returns the containers of each template, and its init containers that call lwsboot."""
    containers = []
    for template in workload.templates():
        init_containers = [Container(workload, template, node, related) for node in template.spec["initContainers"]]
        main_containers = [Container(workload, template, node, related) for node in template.spec["containers"]]
        with_lwsboot = [container for container in init_containers if container.mode]
        if main_containers:
            containers += [*with_lwsboot, *main_containers]
    return containers


def select(containers: Sequence[Container], only: Sequence[str], report: Report) -> list[SelectedContainer]:
    """Returns those of one workload's candidates that get lwsboot or have it, and reports why the others don't."""
    why_skipped = {container: _why_skip(container, only) for container in containers}
    selected = _plan([container for container in containers if not why_skipped[container]])
    why_job_skipped = whole_jobs.reasons_to_skip(selected)

    for container, reason in why_skipped.items():
        if reason:
            report(f"left {name_of(container)} as it is: {reason}")
    kept = []
    for choice in selected:
        container = choice.container
        reason = why_job_skipped.get(container.template.title, "")
        if container.mode or not reason:
            kept.append(choice)
        elif only:
            report(f"wrapped {name_of(container)} as --only asks, though {reason}")
            kept.append(choice)
        else:
            hint = f"--only {container.workload.source.name} wraps every pod"
            report(f"left {name_of(container)} as it is: {reason} ({hint})")
    return kept


def _why_skip(container: Container, only: Sequence[str]) -> str:
    """Returns why this container, looked at by itself, gets no lwsboot."""
    if not container.mode:
        reason = container.workload.editing.why_not_wrap(container.template, container.name)
        if reason:
            return reason
    if only:
        if _is_named(container, only):
            return ""
        return "--only doesn't name it"
    if container.mode or names_a_framework(container):
        return ""
    return _why_not_recognised(container)


def _is_named(container: Container, only: Sequence[str]) -> bool:
    if name_of(container) in only:
        return True
    # Naming only the workload means its main container, not a log shipper beside it.
    return container.workload.source.name in only and is_main(container)


def _why_not_recognised(container: Container) -> str:
    """Returns why the manifest doesn't show the container to be part of a job that lwsboot can set up."""
    name = name_of(container)
    if container.template.is_mpi_worker:
        return f"in {container.template.title} it only runs sshd, and needs no lwsboot (--only {name} adds it anyway)"
    is_known_job = (container.is_wired or container.runs_jax) and is_main(container)
    if is_known_job and not container.launchers and not _shows_its_command(container):
        return "it relies on its image's ENTRYPOINT, which lwsboot can't see; write that out as its `command`"
    if not frameworks.launchers(container.parsed_command.calls) and not is_known_job:
        return f"{_why_no_launcher(container)} (--only {name} adds it anyway)"
    if container.works_alone or container.is_a_sweep:
        return f"its pods work alone (--only {name} makes them one job)"
    return ""


def _shows_its_command(container: Container) -> bool:
    return entrypoint(container.node) is not None and bool(argv(container.node))


def _why_no_launcher(container: Container) -> str:
    for call in container.parsed_command.calls:
        words: Sequence[str] = call.words
        if call.program == "sudo":
            words = [word for word in call.words[1:] if not word.startswith("-")]
        elif not call.is_captured:
            continue
        for framework in frameworks.recognise(words):
            if call.is_captured:
                return f"it calls {framework} inside $(...)"
            return f"it calls {framework} through sudo"
    return "it runs no framework that lwsboot knows"


def _plan(containers: Sequence[Container]) -> list[SelectedContainer]:
    """Returns the containers with their plans. Only one that is new to lwsboot needs a preview of each pod."""
    planners = [ContainerPlanner(container) for container in containers]
    placements = {planner: Placement(planner.container) for planner in planners if _is_a_new_script(planner.container)}
    new_planners = [planner for planner in planners if not planner.container.mode]
    earlier_containers = _preview_pods(new_planners, placements)
    return [
        SelectedContainer(
            planner.result(), planner.implied_scope, placements.get(planner), earlier_containers.get(planner, "")
        )
        for planner in planners
    ]


def _preview_pods(
    planners: Sequence[ContainerPlanner], placements: dict[ContainerPlanner, Placement]
) -> dict[ContainerPlanner, str]:
    """Adds the planned pods to the placements. Returns each container's init container or hook that may wait."""
    if not planners:
        return {}
    by_template: dict[str, list[ContainerPlanner]] = {}
    for planner in planners:
        by_template.setdefault(planner.container.template.title, []).append(planner)
    earlier_containers: dict[ContainerPlanner, str] = {}
    planner_of = {planner.container: planner for planner in planners}

    def add(pod_plan: PodPlan) -> None:
        pod, container, launch = pod_plan
        planner = planner_of[container]
        if planner in placements:
            placements[planner].add(launch)
        if launch and not earlier_containers.get(planner):
            earlier_containers[planner] = earlier_steps.before_container(container, pod, launch.group)

    Sampler(by_template, add).plan(planners[0].container.workload)
    return earlier_containers


def _is_a_new_script(container: Container) -> bool:
    if container.mode:
        return False
    command = container.parsed_command
    return bool(command.problem) or any(call.in_script for call in command.calls)
