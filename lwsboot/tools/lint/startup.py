"""What lwsboot or the framework would run into at the start."""

from collections.abc import Iterator

from lwsboot.core.base.errors import ConflictError, set_option, variable_for
from lwsboot.core.model.options import Options
from lwsboot.tools.lint import positions
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import Example, commands, lwsboot
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan.container import PlanFailure, PlannedContainer

FLAG_EVENTS, SIZE_EVENTS = ("conflict",), ("parallel-size", "no-parallel-size")
_JUDGED_ELSEWHERE = ("cluster-dns", "other-leader", "never-serves", *FLAG_EVENTS, *SIZE_EVENTS)


@rule(
    "startup-error",
    "error",
    Workload,
    "lwsboot would fail in the pod",
    "As its message says",
    commands("--wait everyone -- torchrun train.py", "--wait all -- torchrun train.py"),
)
def startup_error(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in containers:
        if container.failure and not isinstance(error := container.failure.error, ConflictError):
            has_no_names = error.code in ("no-subdomain", "no-svc-plugin")
            has_own_rule = has_no_names and container.mode and not container.template.subdomain
            if not has_own_rule and error.code != "image-version":
                yield failed_start(container, container.failure)


def refusals(containers: Containers, codes: tuple[str, ...]) -> Iterator[Problem]:
    """Reports the starts that lwsboot would refuse with one of these codes."""
    for container in containers:
        if container.failure and container.failure.error.code in codes:
            yield failed_start(container, container.failure)


def failed_start(container: PlannedContainer, failure: PlanFailure) -> Problem:
    outcome = "would fail to start" if container.mode else "has no preview"
    message = f"{failure.pod.name} {outcome}: {failure.error.cause}"
    node = positions.of(container, failure.error.setting)
    return Problem(node, message, failure.error.fix, is_certain=bool(container.mode))


@rule(
    "startup-warning",
    "warning",
    Workload,
    "lwsboot would warn in the pod",
    "As its message says",
    commands("--framework vllm -- ./serve.sh", "--framework none -- ./serve.sh"),
)
def startup_warning(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in containers:
        for note in container.notes.values() if container.mode else ():
            has_own_rule = note.event == "unknown-group" and note.code == "no-svc-plugin" and workload.count() > 1
            if note.level == "warning" and note.event not in _JUDGED_ELSEWHERE and not has_own_rule:
                fix = note.fix or "correct or remove it"
                yield Problem(container.command_node, note.cause, fix[0].upper() + fix[1:].rstrip(".") + ".")


@rule(
    "stale-size",
    "error",
    Workload,
    "`--size`, `--jobs` or another stated fact differs from the manifest",
    "Correct it, or inject again",
    Example(
        "StatefulSet",
        "container.command",
        lwsboot("--size 3 -- torchrun train.py"),
        lwsboot("--size 2 -- torchrun train.py"),
    ),
)
def stale_size(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in containers:
        if container.mode and container.options and container.options.scope != "pod" and workload.count():
            yield from _stale_facts(container, container.options)


def _stale_facts(container: PlannedContainer, options: Options) -> Iterator[Problem]:
    workload, template = container.workload, container.template
    facts = workload.ranks.options_beside(template, options)
    if options.jobs:
        facts |= workload.ranks.options_for(template, "jobset")
    if template.subdomain and template.spec["hostNetwork"].is_true() and not workload.dns.makes_service:
        facts["subdomain"] = template.subdomain
    for name, right in facts.items():
        assumed = "0" if name == "first-ordinal" and options.size else None
        given, source = options.settings.get(name, (assumed, f"the default --{name}"))
        if given is not None and given.replace(" ", "").lower() != right.lower():
            entries = (each for each in container.node["env"] if each["name"].text() == variable_for(name))
            node = next(entries, None) or template.annotations[f"lwsboot/{name}"] or container.command_node
            fix = f"Set --{name} to {right}; `lwsboot inject` refreshes its own variables."
            yield Problem(node, f"{source} is {given}, but the manifest makes it {right}", fix)


@rule(
    "needs-role",
    "warning",
    Workload,
    "lwsboot must read the API, and no Role in the files allows it",
    "State the fact, or add the Role",
    commands("-- torchrun train.py", "--size 2 -- torchrun train.py", "StatefulSet"),
)
def needs_role(workload: Workload, containers: Containers) -> Iterator[Problem]:
    for container in containers:
        if owner := container.lacks_role:
            options, subdomain = container.options or Options(), ("subdomain", container.template.subdomain)
            fact = next(iter(workload.ranks.options_for(container.template, options.scope).items()), subdomain)
            where = container.related.where
            message = f"lwsboot must read {owner.resource}/{owner.name} from the API, and no Role {where} allows that"
            yield Problem(
                container.command_node, message, set_option(*(subdomain if fact[0] in options.settings else fact))
            )
