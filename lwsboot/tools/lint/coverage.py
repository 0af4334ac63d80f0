"""What was checked, and what wasn't and why. "No findings" means little without it."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lwsboot.core import frameworks
from lwsboot.core.base.secret_values import hide, looks_secret
from lwsboot.core.base.wording import shorten
from lwsboot.core.model.framework_config import CheckedSetting, FrameworkConfig
from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint import job_pods, leader_address, positions, sizes
from lwsboot.tools.lint.contract import Containers
from lwsboot.tools.manifest import tpu
from lwsboot.tools.manifest.containers import accelerators, entrypoint, gpus
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.tree import FieldError, Node
from lwsboot.tools.plan.admission import AdmissionResult
from lwsboot.tools.plan.container import PlannedContainer
from lwsboot.tools.plan.workload_plan import PlannedWorkload

_WIRING = {"node count": ("node count",), "ranks": ("rank", "data-parallel rank"), "leader": ("leader", "rendezvous")}
_LABEL = re.compile(r"\$[({]([^)}]*)")
Outcome = tuple[str, str, Node]  # What, why it wasn't checked, and where.


class CoverageCheck(NamedTuple):
    what: str
    reason: str  # Why it wasn't made. Empty if it was.
    workload: str  # Empty for what wasn't planned at all.
    file: str
    line: int

    @property
    def message(self) -> str:
        return f"{self.what} not checked: {self.reason}" if self.reason else f"{self.what} checked"


def checks(admitted: AdmissionResult, planned: Iterable[PlannedWorkload]) -> list[CoverageCheck]:
    found = [CoverageCheck(each.what, each.reason, "", each.file, each.line) for each in admitted.skipped]
    sources = set()
    for each in planned:
        sources.add(each.workload.source)
        found += _of_workload(each)
    for source in dict.fromkeys(source for source, _ in admitted.refusals if source not in sources):
        title = f"{source.kind} {source.name}"
        found.append(CoverageCheck("pods", "the cluster would refuse it", title, source.node.file, source.node.line))
    return found


def _of_workload(planned: PlannedWorkload) -> Iterator[CoverageCheck]:
    workload, node = planned.workload, planned.workload.source.node
    try:
        outcomes = (
            [("pods", "a field is invalid", node)]
            if planned.wrong_field
            else [*_outcomes(workload, planned.containers)]
        )
    except FieldError:
        outcomes = [("pods", "a field is invalid", node)]
    secrets = {secret for each in planned.containers for launch in each.launches for secret in launch.secrets}
    missed = {what for what, reason, _ in outcomes if reason}
    kept = {(what, reason): place for what, reason, place in reversed(outcomes) if reason or what not in missed}
    for (what, reason), place in reversed(kept.items()):
        yield CoverageCheck(what, hide(reason, secrets), workload.title, place.file, place.line)


def _outcomes(workload: Workload, containers: Containers) -> Iterator[Outcome]:
    yield "fields and names", "", workload.source.node
    for container in containers:
        if container.failure:
            yield "launch", f"{container.failure.pod.name} has no plan", container.command_node
        elif container.independent:
            yield "launch", "its command shows no peers, so each pod is taken to work alone", container.command_node
        elif not container.meets_peers:
            yield "launch", _why_unseen(container), container.command_node
        else:
            yield "surroundings", "", container.template.node
            for launch in container.launches:
                yield from _of_launch(container, launch, containers)
        if tpu.chips(container.template.spec):
            has_topology = tpu.hosts_in_slice(container.template.node)
            yield "TPU hosts", "" if has_topology else "no nodeSelector names the topology", container.template.node


def _why_unseen(container: PlannedContainer) -> str:
    reading = container.parsed_command
    if entrypoint(container.node) is None:
        return f"container {container.name} relies on its image's ENTRYPOINT"
    if reading.problem:
        return f"the script {reading.problem}"
    if container.unread_script:
        return f"{shorten(container.unread_script, 40)} is not in these files"
    python = next((call for call in reversed(reading.calls) if call.interpreter), None)
    program = shorten(python.program, 40) if python else f"what container {container.name} runs"
    return f"{program} is no launcher that lwsboot knows"


def _of_launch(container: PlannedContainer, launch: Launch, containers: Containers) -> Iterator[Outcome]:
    here = [each for each in launch.framework_configs if not (each.call and each.call.is_elsewhere)]
    node = positions.of(container)
    if launch.parsed_command.problem:
        yield "the rest of the script", f"it {launch.parsed_command.problem}", node
    beyond = job_pods.why_not_the_group(container, containers)
    for wiring in here:
        for what, subjects in _WIRING.items():
            claims = [each for each in wiring.checked_settings if each.subject in subjects]
            reason = beyond or _why_unknown(container, launch, wiring, claims)
            if what == "leader" and not reason:
                unknown = (
                    each for each in leader_address.dials(container) if each.destination.sort in ("unknown", "beyond")
                )
                reason = next((each.message for each in unknown), "")
            if not claims and not reason and not container.mode and wiring.framework == "mpi":
                reason = "mpirun reads its hosts as it runs"
            if not claims and not reason and not container.mode and wiring.missing_flags and container.unread_script:
                reason = f"{shorten(container.unread_script, 40)} is not in these files"
            if claims or reason or container.mode:
                yield what, reason, positions.of(container, claims[0].fact.source if claims else "", wiring.call)
        if wiring.call and len(container.workload.templates()) > 1:
            yield "flags among the pods", _why_unknown(container, launch, wiring, []), node
    if accelerators(container.node) or container.node["resources"]["claims"]:
        yield from _gpu_count(container, launch, here, beyond, containers)


def _gpu_count(
    container: PlannedContainer, launch: Launch, here: list[FrameworkConfig], beyond: str, containers: Containers
) -> Iterator[Outcome]:
    starters = [each for each in here if each.call and frameworks.named(each.framework).processes.one_per_gpu]
    node = positions.of(container)
    if launch.group.rank and (launch.pooled_processes or not starters):
        return  # The leader's command has the count.
    if container.runs_jax:
        return
    if not gpus(container.node):
        yield "device count", "only GPUs in `limits` are counted against processes", node
        return
    processes, devices, _ = sizes.process_count(container, launch, containers)
    if processes:
        is_shared = processes < devices and sizes.leaves_gpus_to_others(container, launch)
        yield "GPU count", beyond or ("the launcher may be given only some of them" if is_shared else ""), node
    else:
        for wiring in starters:
            claims = [each for each in wiring.checked_settings if each.subject == "parallel size"]
            if reason := _why_unknown(container, launch, wiring, claims):
                yield "GPU count", reason, node
                return
        yield "GPU count", "the command doesn't give a number of processes for each pod", node


def _why_unknown(
    container: PlannedContainer, launch: Launch, wiring: FrameworkConfig, claims: list[CheckedSetting]
) -> str:
    if wiring.call and wiring.call.repeated:
        return f"the script may call {wiring.framework} in several ways, or not at all"
    if unknown := next((each for each in claims if not each.is_known), None):
        return _origin(container, launch, unknown.fact.value)
    if wiring.unclear and not any(each.subject != "parallel size" for each in claims):
        if "$" in wiring.unclear:
            return f"{_origin(container, launch, wiring.unclear)}, and may hold flags"
        return f"{shorten(wiring.unclear, 60)} can't be read"
    return ""


def _origin(container: PlannedContainer, launch: Launch, value: str) -> str:
    name = shorten(label[1] if (label := _LABEL.search(value)) else "...", 40)
    if reason := launch.parsed_command.reasons.get(name):
        return f"`$({name})` {reason}" if reason.endswith("output") else f"`${name}` {reason}"
    source = next((each["valueFrom"] for each in container.node["env"] if each["name"].text() == name), None)
    if source is None:
        return f"`${name}` " + (
            f"may come from {container.unseen_env}" if container.unseen_env else "is not in these files"
        )
    if source["configMapKeyRef"]:
        return f"`${name}` comes from a ConfigMap that is not in these files"
    if source["secretKeyRef"] or looks_secret(name):
        return f"`${name}` comes from a Secret" if source else f"`${name}` looks like a secret"
    return f"`${name}` is known only in the pod"
