"""Rules for flags that a command lacks, and for features that its image's version lacks.

The preview of a manifest without lwsboot adds the missing flags, so it would hide these mistakes.
"""

import re
from collections.abc import Iterator

from lwsboot.core import frameworks
from lwsboot.core.base.wording import dotted
from lwsboot.core.framework_table import PROGRAMS
from lwsboot.core.frameworks.setup import ALONE
from lwsboot.core.model.framework_config import FrameworkConfig, MissingFlag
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


def _incomplete_configs(container: PlannedContainer, containers: Containers) -> list[tuple[FakePod, FrameworkConfig]]:
    """Returns the configs that have missing flags, each with its pod, if the container runs without lwsboot."""
    if container.mode or not container.meets_peers:
        return []
    incomplete: list[tuple[FakePod, FrameworkConfig]] = []
    for pod, launch in container.samples:
        incomplete.extend((pod, config) for config in launch.framework_configs if config.missing_flags)
    if incomplete and job_pods.why_not_the_group(container, containers):
        return []
    return incomplete


def _missing_peer_flags(config: FrameworkConfig) -> list[str]:
    """Returns the missing flags without which each pod runs alone, such as those for the node count and the rank."""
    return [missing.flag for missing in config.missing_flags if missing.effect == ALONE]


@rule(
    "runs-alone",
    "warning",
    Workload,
    "The container doesn't use lwsboot, and its framework is given no node count or rank, so each pod runs as a "
    "separate job",
    "Pass the node count and the rank to the framework, or add lwsboot with `lwsboot inject`",
    Example("LeaderWorkerSet", "container.command", ["torchrun", "train.py"], lwsboot("-- torchrun train.py")),
)
def runs_alone(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a container without lwsboot whose framework gets no node count or rank, so that each pod runs alone."""
    for container in containers:
        for _, config in _incomplete_configs(container, containers):
            may_be_on_ray = frameworks.named(config.framework).serves and container.unread_script
            flags = _missing_peer_flags(config)
            if flags and not may_be_on_ray:
                message = f"{config.framework} is given no {' or '.join(flags)}, so {ALONE}"
                node = positions.of(container, call=config.call)
                yield Problem(node, message, _fix(container, config, flags[0], "Pass that"))
                break


def _fix(container: PlannedContainer, config: FrameworkConfig, flag: str, manual_fix: str) -> str:
    """Returns the fix for a missing flag. If the image is too old for the flag, adding it doesn't help."""
    version = _version_of(container, config.framework)
    features = frameworks.named(config.framework).distribution.features
    if version and flag in features and version < features[flag].first:
        return features[flag].remedy
    return f"{manual_fix}, or let `lwsboot inject` add lwsboot."


@rule(
    "missing-flag",
    "error",
    Workload,
    "The leader or a worker lacks a flag that its role needs, such as `--headless` on a vLLM worker, or has a flag "
    "that its role must not have",
    "Add or remove the flag that the finding names. lwsboot corrects most of these flags if you add it with `lwsboot "
    "inject`",
    Example(
        "LeaderWorkerSet",
        "container.command",
        ["sh", "-c", _BY_HAND],
        ["sh", "-c", f'[ "$LWS_WORKER_INDEX" = 0 ] || ROLE=--headless; {_BY_HAND} ${{ROLE:-}}'],
    ),
)
def missing_flag(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a pod that lacks a flag which its role needs, or has one that its role must not have."""
    yield from refusals(containers, ("flags-not-added", "mpirun-on-worker", "never-serves"))
    for container in containers:
        yield from _never_serves(container)
    for container in containers:
        yield from _flags_of_first_faulty_config(container, containers)


def _never_serves(container: PlannedContainer) -> Iterator[Problem]:
    """Reports flags with which no pod would serve requests. lwsboot can't fix those."""
    for note in container.notes.values():
        if note.event == "never-serves":
            has_other_containers = len(list(container.template.spec["containers"])) > 1  # One may run the server.
            node = positions.of(container, note.setting)
            yield Problem(node, note.cause, f"{note.fix.capitalize()}.", is_certain=not has_other_containers)


def _flags_of_first_faulty_config(container: PlannedContainer, containers: Containers) -> list[Problem]:
    """Reports the missing flags of the first config that lacks any which its framework's version needs."""
    incomplete = _incomplete_configs(container, containers)
    if any(_missing_peer_flags(config) for _, config in incomplete):
        return []  # With no node count or rank, the other flags don't matter.
    for pod, config in incomplete:
        version = _version_of(container, config.framework) or _likely_version(container, config)
        needed = [missing for missing in config.missing_flags if not version or version >= missing.since]
        if needed:
            return [_flag_problem(container, pod, config, missing) for missing in needed]
    return []


def _flag_problem(container: PlannedContainer, pod: FakePod, config: FrameworkConfig, missing: MissingFlag) -> Problem:
    depends_on_unknown_version = missing.since and not _version_of(container, config.framework)
    is_certain = entrypoint(container.node) is not None and not depends_on_unknown_version
    if missing.is_in_the_way:
        node = positions.of(container, missing.flag, config.call)
        message = f"the worker {pod.name} has {missing.flag}, but {missing.effect}"
        return Problem(node, message, "Keep it to the leader.", is_certain)

    effect = missing.effect
    if depends_on_unknown_version:
        effect = f"from {dotted(missing.since)} on, {effect}"
    node = positions.of(container, call=config.call)
    message = f"in {pod.name}, {config.framework} has no {missing.flag}, so {effect}"
    fix = _fix(container, config, missing.flag, f"Add {missing.flag} in this pod")
    return Problem(node, message, fix, is_certain)


def _version_of(container: PlannedContainer, framework: str) -> tuple[int, ...]:
    """Returns the framework's version. It is empty unless the image's tag tells it and the command installs nothing."""
    for launch in container.launches:
        for call in (*launch.parsed_command.calls, *container.parsed_command.calls):
            if call.program in _INSTALLERS or "install" in call.words:
                return ()
    return version_in_tag(container.node, framework)


def _likely_version(container: PlannedContainer, config: FrameworkConfig) -> tuple[int, ...]:
    """Returns the version that the tag of a third party's image suggests. It is empty if the tag suggests none.

    That is enough to suppress a warning, but not to give one.
    """
    match = re.search(rf"{config.framework}[^/:]*:(?:.*-)?v?(0)\.(\d\d?)\.(\d\d?)", container.node["image"].text())
    if not match:
        return ()
    return tuple(map(int, match.groups()))


@rule(
    "image-version",
    "error",
    Workload,
    "The command needs a flag, a script or Ray, which the image doesn't have in the version that its tag names. "
    "`plan` checks this only for well-known images",
    "Use a version of the image that has the feature, or change the command so that it doesn't need it",
    Example(
        "LeaderWorkerSet",
        "container.image",
        "vllm/vllm-openai:v0.10.2",
        "vllm/vllm-openai:v0.11.2",
        {"container.command": lwsboot("-- vllm serve my-model -tp 2")},
    ),
)
def image_version(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a command that uses a flag, a script or Ray, which the version in its image's tag doesn't have."""
    for container in containers:
        if not container.meets_peers:
            continue
        failure = container.failure
        if failure and failure.error.code == "image-version":
            yield Problem(container.node["image"], failure.error.cause, failure.error.fix)
        else:
            for framework in PROGRAMS:
                yield from _unavailable_feature(container, framework)


def _unavailable_feature(container: PlannedContainer, framework: str) -> Iterator[Problem]:
    """Reports the first feature of the framework that the container uses, and that its version doesn't have."""
    version = _version_of(container, framework)
    if not version:
        return
    used_features = _used_features(container)
    for feature, (first_version, removed_in, remedy) in frameworks.named(framework).distribution.features.items():
        if feature not in used_features:
            continue
        if version < first_version:
            when = f"came with {dotted(first_version)}"
        elif removed_in and version >= removed_in:
            when = f"went with {dotted(removed_in)}"
        else:
            continue
        message = f"the image's version {dotted(version)} has no {feature}, which {when}"
        yield Problem(container.node["image"], message, remedy)
        return


def _used_features(container: PlannedContainer) -> set[str]:
    """Returns the frameworks, flags and programs that the container is certain to use, and what lwsboot adds."""
    features: set[str] = set()
    for launch in container.launches:
        for config in launch.framework_configs:
            if config.call and not config.call.repeated:
                features.add(config.framework)
                features.update(config.given)
                features.update(config.call.words[: config.call.arguments_at])
        if container.mode:
            features.update(launch.command or ())
            if launch.needs_ray:
                features.add("ray")
    return features
