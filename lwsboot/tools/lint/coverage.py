"""Lists what `plan` has checked, and what it hasn't and why. "No findings" means little without that."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from lwsboot.core.base.secret_values import hide, looks_secret
from lwsboot.core.base.wording import shorten
from lwsboot.core.model.framework_config import CheckedSetting, FrameworkConfig
from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint import gpu_counts, job_pods, leader_address, positions
from lwsboot.tools.lint.contract import Containers
from lwsboot.tools.manifest import tpu
from lwsboot.tools.manifest.containers import accelerators, entrypoint, gpus
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.placeholders import Placeholder
from lwsboot.tools.manifest.tree import FieldError, Node
from lwsboot.tools.plan.admission import AdmissionResult
from lwsboot.tools.plan.container import PlannedContainer
from lwsboot.tools.plan.workload_plan import PlannedWorkload

# The checks that compare a framework's settings with the group, each with the subjects of those settings.
_SUBJECTS_BY_CHECK = {
    "node count": ("node count",),
    "ranks": ("rank", "process rank", "data-parallel rank"),
    "leader": ("leader", "rendezvous"),
}
_CHECKS_OF_NUMBERS = ("node count", "ranks", "GPU count", "TPU hosts")
_UNKNOWN_PART = re.compile(r"\$[({]([^)}]*)")  # In a value, $(NAME) and ${NAME} stand for text that isn't known.


class CoverageCheck(NamedTuple):
    """One check that `plan` has made, or couldn't make."""

    what: str
    reason: str  # Why the check wasn't made. It is empty if it was.
    workload: str  # It is empty for an object that wasn't planned at all.
    file: str
    line: int

    @property
    def message(self) -> str:
        """The line for a report, which says whether the check was made, and if not, why."""
        if self.reason:
            return f"{self.what} not checked: {self.reason}"
        return f"{self.what} checked"


class _Outcome(NamedTuple):
    """A check for one sample pod. Those of a workload are merged into its CoverageChecks."""

    what: str
    reason: str
    node: Node


def checks(admitted: AdmissionResult, planned: Iterable[PlannedWorkload]) -> list[CoverageCheck]:
    """Returns the checks of the skipped objects, then of the planned workloads, then of the refused objects."""
    all_checks = [CoverageCheck(item.what, item.reason, "", item.file, item.line) for item in admitted.skipped]
    all_checks += map(_placeholder_check, admitted.placeholders)
    files_with_numbers = {each.node.file for each in admitted.placeholders if each.is_number}
    covered_sources = set()
    for plan in planned:
        covered_sources.add(plan.workload.source)
        for check in _workload_checks(plan):
            if plan.workload.source.node.file in files_with_numbers and check.what in _CHECKS_OF_NUMBERS:
                check = check._replace(reason=check.reason or "a placeholder hides a number")
            all_checks.append(check)
    for source, _ in admitted.refusals:
        if source not in covered_sources:
            covered_sources.add(source)
            title = f"{source.kind} {source.name}"
            node = source.node
            reason = "the cluster would refuse it"
            if node.file in admitted.files_with_two_stand_ins:
                reason = "the cluster would refuse it, at least with the stand-ins for its placeholders"
            all_checks.append(CoverageCheck("pods", reason, title, node.file, node.line))
    return all_checks


def _placeholder_check(placeholder: Placeholder) -> CoverageCheck:
    reason = f"it is a placeholder, for which the plan has {placeholder.stand_in}"
    return CoverageCheck(shorten(placeholder.text, 60), reason, "", placeholder.node.file, placeholder.node.line)


def _workload_checks(plan: PlannedWorkload) -> Iterator[CoverageCheck]:
    outcomes = _outcomes_unless_invalid(plan)
    secrets: set[str] = set()
    for container in plan.containers:
        for launch in container.launches:
            secrets |= launch.secrets
    for what, reason, node in _merged(outcomes):
        yield CoverageCheck(what, hide(reason, secrets), plan.workload.title, node.file, node.line)


def _outcomes_unless_invalid(plan: PlannedWorkload) -> list[_Outcome]:
    invalid = _Outcome("pods", "a field is invalid", plan.workload.source.node)
    if plan.wrong_field:
        return [invalid]
    try:
        return list(_workload_outcomes(plan.workload, plan.containers))
    except FieldError:
        return [invalid]


def _merged(outcomes: Sequence[_Outcome]) -> list[_Outcome]:
    """Returns each outcome once, with its first node, in the order of the last occurrences.

    A check counts as made only if it was made everywhere.
    """
    missed = {outcome.what for outcome in outcomes if outcome.reason}
    distinct: dict[tuple[str, str], _Outcome] = {}
    for outcome in reversed(outcomes):
        if outcome.reason or outcome.what not in missed:
            distinct[outcome.what, outcome.reason] = outcome
    return list(reversed(distinct.values()))


def _workload_outcomes(workload: Workload, containers: Containers) -> Iterator[_Outcome]:
    yield _Outcome("fields and names", "", workload.source.node)
    for container in containers:
        template = container.template
        if reason := _why_launch_unchecked(container):
            yield _Outcome("launch", reason, container.command_node)
        else:
            yield _Outcome("surroundings", "", template.node)
            for launch in container.launches:
                yield from _launch_outcomes(container, launch, containers)
        if tpu.chips(template.spec):
            if tpu.hosts_in_slice(template.node):
                yield _Outcome("TPU hosts", "", template.node)
            else:
                yield _Outcome("TPU hosts", "no nodeSelector names the topology", template.node)


def _why_launch_unchecked(container: PlannedContainer) -> str:
    """Returns why nothing about the container's start was checked. It is empty if something was."""
    if container.failure:
        return f"{container.failure.pod.name} has no plan"
    if container.independent:
        return "its command shows no peers, so each pod is assumed to work alone"
    if not container.meets_peers:
        return _why_no_launcher(container)
    return ""


def _why_no_launcher(container: PlannedContainer) -> str:
    command = container.parsed_command
    if entrypoint(container.node) is None:
        return f"container {container.name} relies on its image's ENTRYPOINT"
    if command.problem:
        return f"the script {command.problem}"
    if container.unread_script:
        return _script_is_missing(container)
    for call in reversed(command.calls):
        if call.interpreter:
            return f"{shorten(call.program, 40)} is not a launcher that lwsboot knows"
    return f"what container {container.name} runs is not a launcher that lwsboot knows"


def _script_is_missing(container: PlannedContainer) -> str:
    return f"{shorten(container.unread_script, 40)} is not in these files"


def _launch_outcomes(container: PlannedContainer, launch: Launch, containers: Containers) -> Iterator[_Outcome]:
    node = positions.of(container)
    if launch.parsed_command.problem:
        yield _Outcome("the rest of the script", f"it {launch.parsed_command.problem}", node)
    why_not_the_group = job_pods.why_not_the_group(container, containers)
    for config in _configs_in_this_pod(launch):
        yield from _setting_outcomes(container, launch, config, why_not_the_group)
        if config.call and len(container.workload.templates()) > 1:
            yield _Outcome("flags among the pods", _why_unknown(container, launch, config, []), node)

    has_devices = accelerators(container.node) or container.node["resources"]["claims"]
    if has_devices and _has_a_device_check(container, launch):
        if gpus(container.node):
            yield _Outcome("GPU count", _why_gpus_unchecked(container, launch, containers, why_not_the_group), node)
        else:
            yield _Outcome("device count", "only GPUs in `limits` are counted against processes", node)


def _configs_in_this_pod(launch: Launch) -> list[FrameworkConfig]:
    """Returns the configs without those whose call the script makes only in other pods."""
    return [config for config in launch.framework_configs if not (config.call and config.call.is_elsewhere)]


def _setting_outcomes(
    container: PlannedContainer, launch: Launch, config: FrameworkConfig, why_not_the_group: str
) -> Iterator[_Outcome]:
    """Yields whether the framework's node count, ranks and leader were compared with the group."""
    for what, subjects in _SUBJECTS_BY_CHECK.items():
        settings = [setting for setting in config.checked_settings if setting.subject in subjects]
        reason = why_not_the_group or _why_unknown(container, launch, config, settings)
        if not reason and "leader" in subjects:
            reason = _why_leader_unresolved(container)
        if not reason and not settings and not container.mode:
            reason = _why_settings_unseen(container, config)

        if settings:
            yield _Outcome(what, reason, positions.of(container, settings[0].fact.source, config.call))
        elif reason or container.mode:
            yield _Outcome(what, reason, positions.of(container, call=config.call))


def _why_leader_unresolved(container: PlannedContainer) -> str:
    for reference in leader_address.references(container):
        if reference.destination.sort in ("unknown", "beyond"):
            return reference.message
    return ""


def _why_settings_unseen(container: PlannedContainer, config: FrameworkConfig) -> str:
    """Returns why the framework may get a setting that its command doesn't show. It is empty if it can't."""
    if config.framework == "mpi":
        return "mpirun reads its hosts as it runs"
    if config.missing_flags and container.unread_script:
        return _script_is_missing(container)
    return ""


def _has_a_device_check(container: PlannedContainer, launch: Launch) -> bool:
    """Returns whether it makes sense to compare this pod's processes with its devices."""
    configs = gpu_counts.with_process_per_gpu(_configs_in_this_pod(launch))
    if launch.group.rank and (launch.pooled_processes or not configs):
        return False  # The leader's command has the count.
    return not container.runs_jax


def _why_gpus_unchecked(
    container: PlannedContainer, launch: Launch, containers: Containers, why_not_the_group: str
) -> str:
    """Returns why the processes weren't compared with the GPUs. It is empty if they were."""
    processes, devices, _ = gpu_counts.of(container, launch, containers)
    if processes:
        if why_not_the_group:
            return why_not_the_group
        if processes < devices and gpu_counts.leaves_gpus_to_others(container, launch):
            return "the launcher may be given only some of them"
        return ""
    for config in gpu_counts.with_process_per_gpu(_configs_in_this_pod(launch)):
        sizes = [setting for setting in config.checked_settings if setting.subject == "parallel size"]
        if reason := _why_unknown(container, launch, config, sizes):
            return reason
    return "the command doesn't give a number of processes for each pod"


def _why_unknown(
    container: PlannedContainer, launch: Launch, config: FrameworkConfig, settings: list[CheckedSetting]
) -> str:
    """Returns why the values that the framework gets for these settings aren't known. It is empty if they are."""
    if config.call and config.call.repeated:
        return f"the script may call {config.framework} in several ways, or not at all"
    for setting in settings:
        if not setting.is_known:
            return _origin(container, launch, setting.fact.value)
    # A hidden flag may supply a setting that is absent, or multiply a parallel size.
    if config.unclear and all(setting.subject == "parallel size" for setting in settings):
        if "$" in config.unclear:
            return f"{_origin(container, launch, config.unclear)}, and may hold flags"
        return f"{shorten(config.unclear, 60)} can't be read"
    return ""


def _origin(container: PlannedContainer, launch: Launch, value: str) -> str:
    """Returns a clause that says where the first unknown part of a value comes from."""
    name = "..."
    if match := _UNKNOWN_PART.search(value):
        name = shorten(match[1], 40)
    reason = launch.parsed_command.reasons.get(name)
    if not reason:
        return f"`${name}` {_origin_of_variable(container, name)}"
    is_a_command_substitution = reason.endswith("output")
    if is_a_command_substitution and container.workload.source.has_stand_in(f"$({name})"):
        return f"`{name}` is a placeholder"
    if is_a_command_substitution:
        return f"`$({name})` {reason}"
    return f"`${name}` {reason}"


def _origin_of_variable(container: PlannedContainer, name: str) -> str:
    """Returns where one of the container's variables comes from, in words that follow its name."""
    entry = positions.in_env(container, name)
    if entry is None:
        if container.unseen_env:
            return f"may come from {container.unseen_env}"
        return "is not in these files"
    source = entry["valueFrom"]
    if source["configMapKeyRef"]:
        return "comes from a ConfigMap that is not in these files"
    if source["secretKeyRef"] or looks_secret(name):
        if source:
            return "comes from a Secret"
        return "looks like a secret"
    return "is known only in the pod"
