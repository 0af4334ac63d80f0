"""Whether a job can get lwsboot as a whole. It gets it in every pod, or in none."""

from collections.abc import Sequence
from itertools import combinations

from lwsboot.core.model.launch import Launch
from lwsboot.tools.inject.additions import BUNDLED_PROGRAM
from lwsboot.tools.inject.script_placement import program_that_may_start_ray
from lwsboot.tools.inject.selected_container import SelectedContainer, by_job
from lwsboot.tools.lint import job_pods
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.plan.container import PlannedContainer

_MOST_PODS_COMPARED = 32  # A JobSet may have hundreds of templates.


def reasons_to_skip(selected: Sequence[SelectedContainer]) -> dict[str, str]:
    """Returns, by the title of each template whose job should get no lwsboot, why it shouldn't."""
    planned = tuple(choice.container for choice in selected)
    new = [choice for choice in selected if not choice.container.mode]
    reasons = {}
    for job in by_job(new):
        if reason := _why_skip(job, planned):
            for choice in job:
                reasons[choice.container.template.title] = reason
    return reasons


def _why_skip(job: Sequence[SelectedContainer], planned: Sequence[PlannedContainer]) -> str:
    """Returns why these containers should get no lwsboot. `planned` has all the selected ones of their workload."""
    if job[0].spans_templates:
        if template := _template_left_out(job[0], planned):
            return f"the pods of {template.title} would have no lwsboot, and are of the same job"
        if _is_injected_elsewhere(job, planned) and not any(map(_lacks_a_flag, job)):
            return "another template of this job already runs lwsboot"
    for choice in job:
        if _is_configured_by_hand(choice):
            reason = job_pods.why_not_the_group(choice.container, planned)
            if reason:
                return reason
    return _why_launchers_may_not_meet(job)


def _template_left_out(choice: SelectedContainer, planned: Sequence[PlannedContainer]) -> Template | None:
    """Returns a template of the container's job in which no container is selected."""
    covered = {container.template.title for container in planned}
    for template in choice.container.workload.templates():
        if template.title not in covered and not template.is_mpi_worker and _is_in_the_job(template, choice):
            return template
    return None


def _is_in_the_job(template: Template, choice: SelectedContainer) -> bool:
    """Returns whether the template's pods belong to the container's job.

    A leader doesn't if the scope leaves it out, and nor does a template of which no pod is made.
    """
    if not choice.is_planned_in_its_scope:
        return choice.scope != "workers"
    container = choice.container
    member_hosts: set[str] = set()
    for launch in container.launches:
        member_hosts.update(member.host for member in launch.group.members)
    hosts = (pod.hostname for pod in container.workload.pods() if pod.template.title == template.title)
    return not member_hosts or any(host in member_hosts for host in hosts)


def _is_injected_elsewhere(job: Sequence[SelectedContainer], planned: Sequence[PlannedContainer]) -> bool:
    """Returns whether an earlier run has added lwsboot to another template of the workload."""
    job_templates = {choice.container.template.title for choice in job}
    for container in planned:
        call = container.lwsboot_call
        if call and call.words[0] == BUNDLED_PROGRAM and container.template.title not in job_templates:
            return True
    return False


def _lacks_a_flag(choice: SelectedContainer) -> bool:
    return any(config.missing_flags or not config.call for config in choice.framework_configs())


def _is_configured_by_hand(choice: SelectedContainer) -> bool:
    """Returns whether the user's own flags or variables state a rank, a node count or a peer."""
    if not choice.is_planned_in_its_scope:
        return False
    return any(setting.subject != "parallel size" for setting in choice.checked_settings())


def _why_launchers_may_not_meet(job: Sequence[SelectedContainer]) -> str:
    """Returns why the pods' launchers may not find each other once lwsboot has completed them.

    Each pod's lwsboot sees only its own launcher, and completes it for peers that run the same.
    """
    launches: list[Launch] = []
    for choice in job:
        launches += choice.container.launches
    for launch in launches:
        if program := program_that_may_start_ray(launch):
            return f"{launch.group.me.host} first runs {program}, which lwsboot can't read, and which may start Ray"
    templates = {choice.container.template.title for choice in job}
    if len(templates) < len(job):  # A pod has several of the job's containers.
        return ""
    for first, second in combinations(launches[:_MOST_PODS_COMPARED], 2):
        if reason := _why_frameworks_differ(first, second):
            return reason
    return ""


def _why_frameworks_differ(first: Launch, second: Launch) -> str:
    if first.group.leader != second.group.leader:
        return ""
    first_frameworks = _frameworks_in_pod(first)
    second_frameworks = _frameworks_in_pod(second)
    if not first_frameworks or not second_frameworks or first_frameworks & second_frameworks:
        return ""
    return (
        f"{first.group.me.host} runs {min(first_frameworks)} and {second.group.me.host} runs {min(second_frameworks)}, "
        "and the files don't show how they connect"
    )


def _frameworks_in_pod(launch: Launch) -> set[str]:
    names = {launcher.framework for launcher in launch.own_job_calls}
    if launch.needs_ray or launch.options.ray == "running":
        names.add("ray")
    return names
