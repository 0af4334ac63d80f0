"""Which containers of a workload get lwsboot. A job gets it in every pod, or in none."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

from lwsboot.core import frameworks
from lwsboot.core.base.errors import variable_for
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.options import ANNOTATION_PREFIX
from lwsboot.core.options import tidied
from lwsboot.tools.inject import earlier_steps
from lwsboot.tools.inject.additions import WRAPPER
from lwsboot.tools.inject.script_placement import Placement, may_start_ray
from lwsboot.tools.lint import job_pods
from lwsboot.tools.lint.metadata import on_set
from lwsboot.tools.manifest.containers import argv, entrypoint
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.plan.container import Container, PlannedContainer, worth_planning
from lwsboot.tools.plan.container_planner import ContainerPlanner

Report = Callable[[str], None]
_MOST_COMPARED = 32  # Pods. A JobSet may have hundreds of templates.


class SelectedContainer(NamedTuple):
    container: PlannedContainer  # Its plan is a preview, unless it calls lwsboot already.
    implied_scope: str | None
    placement: Placement | None  # For a script.
    earlier_container: str  # An init container or a hook that may wait for a peer.

    @property
    def needs_lwsboot(self) -> bool:
        """Whether its pods form no job without it."""
        lacks_a_flag = any(
            wiring.missing_flags for launch in self.container.launches for wiring in launch.framework_configs
        )
        return lacks_a_flag or names_a_framework(self.container)

    @property
    def scope(self) -> str:
        """The preview doesn't see the set's annotations, which `inject` hands down."""
        options, on_the_set = self.container.options, on_set(self.container.workload).get(ANNOTATION_PREFIX + "scope")
        is_own = options and options.source("scope") not in ("default", "--scope")
        if on_the_set and not is_own:
            return tidied("scope", on_the_set.text())
        return options.scope if options else self.implied_scope or "group"


def name_of(container: Container) -> str:
    return f"{container.workload.source.name}/{container.name}"


def candidates(workload: Workload, related: RelatedObjects) -> list[list[Container]]:
    """For each template: its containers, and the init containers that call lwsboot."""
    found = []
    for template in workload.templates():
        first, main = (
            [Container(workload, template, node, related) for node in template.spec[key]]
            for key in ("initContainers", "containers")
        )
        found.append([*(each for each in first if each.mode and main), *main])
    return found


def choose(by_template: Sequence[Sequence[Container]], only: Sequence[str], report: Report) -> list[SelectedContainer]:
    reasons = {each: _why_not(each, only) for containers in by_template for each in containers}
    chosen = _planned([each for each, reason in reasons.items() if not reason])
    new = [each for each in chosen if not each.container.mode]
    planned = tuple(each.container for each in chosen)
    refusals: dict[str, str] = {}  # By the template's title.
    for job in by_job(new):
        whole = job[0].container.workload.templates() if _spans_templates(job[0]) else []
        if reason := _why_not_whole(job, whole, planned):
            refusals |= {each.container.template.title: reason for each in job}
    for container, reason in reasons.items():
        if reason:
            report(f"left {name_of(container)} as it is: {reason}")
    for each in new:
        name, reason = name_of(each.container), refusals.get(each.container.template.title, "")
        if reason and only:
            report(f"wrapped {name} as --only asks, though {reason}")
        elif reason:
            report(f"left {name} as it is: {reason} (--only {each.container.workload.source.name} wraps every pod)")
    return [each for each in chosen if only or each.container.mode or each.container.template.title not in refusals]


def _why_not(container: Container, only: Sequence[str]) -> str:
    name = name_of(container)
    if not container.mode and (reason := container.workload.editing.why_not_wrap(container.template, container.name)):
        return reason
    if only:  # Naming only the workload means its main container, not a log shipper beside it.
        is_named = name in only or (container.workload.source.name in only and _is_main(container))
        return "" if is_named else "--only doesn't name it"
    if container.mode or names_a_framework(container):
        return ""
    if container.template.is_mpi_worker:
        return f"in {container.template.title} it only runs sshd, and needs no lwsboot (--only {name} adds it anyway)"
    is_known = (container.is_wired or container.runs_jax) and _is_main(container)
    if is_known and not container.launchers and not _shows_its_command(container):
        return "it relies on its image's ENTRYPOINT, which lwsboot can't see; write that out as its `command`"
    if not frameworks.launchers(container.parsed_command.calls) and not is_known:
        return f"{_why_no_launcher(container)} (--only {name} adds it anyway)"
    if container.works_alone or container.is_a_sweep:
        return f"its pods work alone (--only {name} makes them one job)"
    return ""


def _shows_its_command(container: Container) -> bool:
    return entrypoint(container.node) is not None and bool(argv(container.node))


def _why_no_launcher(container: Container) -> str:
    for call in container.parsed_command.calls:
        words = [word for word in call.words[1:] if word[:1] != "-"] if call.program == "sudo" else call.words
        if (call.is_captured or call.program == "sudo") and (found := frameworks.recognise(words)):
            return f"it calls {next(iter(found))} {'inside $(...)' if call.is_captured else 'through sudo'}"
    return f"it runs no framework that lwsboot {'sets up' if container.launchers else 'knows'}"


def _is_main(container: Container) -> bool:
    likeliest = worth_planning(container.workload, container.template, container.related)
    return any(each.node is container.node for each in likeliest)


def names_a_framework(container: Container) -> bool:
    by_variable = (each["value"] for each in container.node["env"] if each["name"].text() == variable_for("framework"))
    key = ANNOTATION_PREFIX + "framework"
    annotation = container.template.annotations[key] or on_set(container.workload).get(key)
    named = next(by_variable, None) or (annotation if annotation and _is_main(container) else None)
    return bool(named and named.text().lower() not in ("auto", "none"))


def _planned(containers: Sequence[Container]) -> list[SelectedContainer]:
    """Only a container that is new to lwsboot needs a preview of each pod."""
    planners = [ContainerPlanner(each) for each in containers]
    placements = {each: Placement(each.container) for each in planners if _is_a_new_script(each.container)}
    of_template: dict[str, list[ContainerPlanner]] = {}
    for planner in (each for each in planners if not each.container.mode):
        of_template.setdefault(planner.container.template.title, []).append(planner)
    earlier = dict.fromkeys(planners, "")
    for pod in containers[0].workload.pods() if of_template else ():
        for planner in of_template.get(pod.template.title, ()):
            launch = planner.plan(pod).launch
            if planner in placements:
                placements[planner].add(launch)
            if launch and not earlier[planner]:
                earlier[planner] = earlier_steps.before_container(planner.container, pod, launch.group)
    return [
        SelectedContainer(each.result(), each.implied_scope, placements.get(each), earlier[each]) for each in planners
    ]


def _is_a_new_script(container: Container) -> bool:
    reading = container.parsed_command
    return not container.mode and (bool(reading.problem) or any(call.in_script for call in reading.calls))


def _spans_templates(chosen: SelectedContainer) -> bool:
    is_one_job = chosen.container.workload.ranks.templates_form_one_job and chosen.scope not in ("pod", "task")
    return chosen.scope == "jobset" or is_one_job


def by_job(chosen: Sequence[SelectedContainer]) -> list[list[SelectedContainer]]:
    """Sorts the containers of one workload into those whose pods work together."""
    found: dict[str | None, list[SelectedContainer]] = {}
    for each in chosen:
        found.setdefault(None if _spans_templates(each) else each.container.template.title, []).append(each)
    return list(found.values())


def _why_not_whole(
    job: Sequence[SelectedContainer], whole: Sequence[Template], planned: Sequence[PlannedContainer]
) -> str:
    covered = {each.template.title for each in planned} if whole else set()
    own = {each.container.template.title for each in job}
    for template in (each for each in whole if each.title not in covered and not each.is_mpi_worker):
        if _is_in_the_job(template, job[0]):
            return f"the pods of {template.title} would have no lwsboot, and are of the same job"
    is_injected = whole and any(
        each.lwsboot_call and each.lwsboot_call.words[0] == WRAPPER[0] and each.template.title not in own
        for each in planned
    )
    if is_injected and not any(_lacks_a_flag(each.container) for each in job):
        return "its job was injected without it, and works so"
    for each in filter(_is_wired_by_hand, job):
        if reason := job_pods.why_not_the_group(each.container, planned):
            return reason
    return _why_launchers_may_not_meet(job)


def _why_launchers_may_not_meet(job: Sequence[SelectedContainer]) -> str:
    """Each pod's lwsboot sees only its own launcher, and completes it for peers that run the same."""
    launches = [launch for each in job for launch in each.container.launches]
    for launch in launches:
        if script := may_start_ray(launch):
            return f"{launch.group.me.host} first runs {script}, which lwsboot can't read, and which may start Ray"
    if len({each.container.template.title for each in job}) < len(job):  # Several containers of one pod.
        return ""
    for one, other in combinations(launches[:_MOST_COMPARED], 2):
        ours, theirs = _own_frameworks(one), _own_frameworks(other)
        if one.group.leader == other.group.leader and ours and theirs and not ours & theirs:
            return (
                f"{one.group.me.host} runs {min(ours)} and {other.group.me.host} runs {min(theirs)}, "
                "and the files don't show how they meet"
            )
    return ""


def _own_frameworks(launch: Launch) -> set[str]:
    names = {each.framework for each in launch.own_job_calls}
    if launch.needs_ray or launch.options.ray == "running":
        names.add("ray")
    return names


def _lacks_a_flag(container: PlannedContainer) -> bool:
    return any(
        wiring.missing_flags or not wiring.call for launch in container.launches for wiring in launch.framework_configs
    )


def _is_wired_by_hand(chosen: SelectedContainer) -> bool:
    claims = (
        claim
        for launch in chosen.container.launches
        for wiring in launch.framework_configs
        for claim in wiring.checked_settings
    )
    is_previewed = chosen.container.options and chosen.container.options.scope == chosen.scope
    return bool(is_previewed) and any(each.subject != "parallel size" for each in claims)


def _is_in_the_job(template: Template, chosen: SelectedContainer) -> bool:
    """A leader is not if the scope leaves it out, and nor is a template of which no pod is made."""
    container = chosen.container
    if not container.options or container.options.scope != chosen.scope:
        return chosen.scope != "workers"
    members = {member.host for launch in container.launches for member in launch.group.members}
    hosts = (pod.hostname for pod in container.workload.pods() if pod.template.title == template.title)
    return not members or any(host in members for host in hosts)
