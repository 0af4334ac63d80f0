"""What the preview mends, and so would hide; and what the image's version doesn't have."""

import re
from collections.abc import Iterator

from lwsboot.core import frameworks
from lwsboot.core.base.wording import dotted
from lwsboot.core.frameworks.setup import ALONE
from lwsboot.core.model.framework_config import FrameworkConfig, MissingFlag
from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint import job_pods, positions
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import Example, lwsboot
from lwsboot.tools.lint.startup import refusals
from lwsboot.tools.manifest.containers import entrypoint, version_in_tag
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan.container import PlannedContainer

_BY_HAND = "vllm serve my-model -tp 2 --nnodes 2 --node-rank $LWS_WORKER_INDEX --master-addr $LWS_LEADER_ADDRESS"
_INSTALLERS = ("pip", "pip3", "uv")


def _lacking(container: PlannedContainer, containers: Containers) -> list[tuple[FakePod, FrameworkConfig]]:
    is_judged = not container.mode and container.meets_peers
    found = [
        (pod, each)
        for pod, launch in container.samples
        for each in launch.framework_configs
        if each.missing_flags and is_judged
    ]
    return [] if found and job_pods.why_not_the_group(container, containers) else found


@rule(
    "runs-alone",
    "warning",
    Workload,
    "Without lwsboot, the framework is given no node count or rank",
    "Pass them, or add lwsboot",
    Example("LeaderWorkerSet", "container.command", ["torchrun", "train.py"], lwsboot("-- torchrun train.py")),
)
def runs_alone(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in containers:
        for _, wiring in _lacking(container, containers):
            may_be_on_ray = frameworks.named(wiring.framework).serves and container.unread_script
            if not may_be_on_ray and (flags := [lack.flag for lack in wiring.missing_flags if lack.effect == ALONE]):
                message = f"{wiring.framework} is given no {' or '.join(flags)}, so {ALONE}"
                node = positions.of(container, call=wiring.call)
                yield Problem(node, message, _remedy(container, wiring, flags[0], "Pass that"))
                break


def _remedy(container: PlannedContainer, wiring: FrameworkConfig, flag: str, by_hand: str) -> str:
    """An image that is too old for the flag is not helped by lwsboot adding it."""
    version, versions = (
        version_of(container, wiring.framework),
        frameworks.named(wiring.framework).distribution.features,
    )
    if version and flag in versions and version < versions[flag].first:
        return versions[flag].remedy
    return f"{by_hand}, or let `lwsboot inject` add lwsboot."


@rule(
    "missing-flag",
    "error",
    Workload,
    "A pod lacks a flag that its role needs, or has one that it must not have. lwsboot mends most of these",
    "Correct the command, or add lwsboot",
    Example(
        "LeaderWorkerSet",
        "container.command",
        ["sh", "-c", _BY_HAND],
        ["sh", "-c", f'[ "$LWS_WORKER_INDEX" = 0 ] || ROLE=--headless; {_BY_HAND} ${{ROLE:-}}'],
    ),
)
def missing_flag(workload: Workload, containers: Containers) -> Iterator[Problem]:
    yield from refusals(containers, ("flags-not-added", "mpirun-on-worker", "never-serves"))
    yield from _beyond_mending(containers)
    lacking = [(container, *each) for container in containers for each in _lacking(container, containers)]
    alone = {
        container for container, _, wiring in lacking if any(lack.effect == ALONE for lack in wiring.missing_flags)
    }
    told = set(alone)  # With no node count or rank, the rest is beside the point.
    for container, pod, wiring in lacking:
        version = version_of(container, wiring.framework)
        for lack in wiring.missing_flags if container not in told else ():
            if (version or _likely_version(container, wiring) or lack.since) >= lack.since:
                told.add(container)
                is_certain = entrypoint(container.node) is not None and bool(version or not lack.since)
                node = positions.of(container, lack.flag if lack.is_in_the_way else "", wiring.call)
                yield Problem(node, *_in_words(container, pod, wiring, lack), is_certain)


def _beyond_mending(containers: Containers) -> Iterator[Problem]:
    for container in containers:
        for note in (each for each in container.notes.values() if each.event == "never-serves"):
            has_neighbours = len(list(container.template.spec["containers"])) > 1  # One may have the server.
            node = positions.of(container, note.setting)
            yield Problem(node, note.cause, f"{note.fix.capitalize()}.", is_certain=not has_neighbours)


def _in_words(container: PlannedContainer, pod: FakePod, wiring: FrameworkConfig, lack: MissingFlag) -> tuple[str, str]:
    version = version_of(container, wiring.framework)
    if lack.is_in_the_way:
        return f"the worker {pod.name} has {lack.flag}, but {lack.effect}", "Keep it to the leader."
    since = f"from {dotted(lack.since)} on, " if lack.since and not version else ""
    message = f"in {pod.name}, {wiring.framework} has no {lack.flag}, so {since}{lack.effect}"
    return message, _remedy(container, wiring, lack.flag, f"Add {lack.flag} in this pod")


def version_of(container: PlannedContainer, framework: str) -> tuple[int, ...]:
    """Empty unless the image's tag tells it, and the command installs nothing."""
    calls = (
        call
        for launch in container.launches
        for call in (*launch.parsed_command.calls, *container.parsed_command.calls)
    )
    installs = any(call.program in _INSTALLERS or "install" in call.words for call in calls)
    return () if installs else version_in_tag(container.node, framework)


def _likely_version(container: PlannedContainer, wiring: FrameworkConfig) -> tuple[int, ...]:
    """Of someone else's build. It is enough to hold a warning back, but not to give one."""
    found = re.search(rf"{wiring.framework}[^/:]*:(?:.*-)?v?(0)\.(\d\d?)\.(\d\d?)", container.node["image"].text())
    return tuple(map(int, found.groups())) if found else ()


@rule(
    "image-version",
    "error",
    Workload,
    "The version in a well-known image's tag lacks a flag, a script or Ray",
    "Change the image or the command",
    Example(
        "LeaderWorkerSet",
        "container.image",
        "vllm/vllm-openai:v0.10.2",
        "vllm/vllm-openai:v0.11.2",
        {"container.command": lwsboot("-- vllm serve my-model -tp 2")},
    ),
)
def image_version(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in (each for each in containers if each.meets_peers):
        if container.failure and container.failure.error.code == "image-version":
            yield Problem(container.node["image"], container.failure.error.cause, container.failure.error.fix)
            continue
        for name in frameworks.PROGRAMS:
            version = version_of(container, name)
            used = {word for launch in container.launches for word in _used(container, launch)} if version else ()
            for word, (first, gone, remedy) in frameworks.named(name).distribution.features.items():
                if word in used and (version < first or (gone and version >= gone)):
                    when = f"came with {dotted(first)}" if version < first else f"went with {dotted(gone)}"
                    message = f"the image's version {dotted(version)} has no {word}, which {when}"
                    yield Problem(container.node["image"], message, remedy)
                    break


def _used(container: PlannedContainer, launch: Launch) -> Iterator[str]:
    for wiring in launch.framework_configs:
        if wiring.call and not wiring.call.repeated:
            yield from (wiring.framework, *wiring.given, *wiring.call.words[: wiring.call.arguments_at])
    if container.mode:
        yield from (*(launch.command or ()), *(["ray"] if launch.needs_ray else []))
