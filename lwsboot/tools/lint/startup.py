"""Rules for the errors and warnings that lwsboot or the framework would run into when a pod starts."""

from collections.abc import Iterator

from lwsboot.core.base.errors import ConflictError, set_option, variable_for
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import Options
from lwsboot.tools.lint import positions
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import Example, commands, lwsboot
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlanFailure, PlannedContainer

FLAG_EVENTS = ("conflict",)  # The rule `flag-conflict` reports these.
SIZE_EVENTS = ("parallel-size", "no-parallel-size")  # The rule `parallel-size` reports these.
_EVENTS_WITH_OWN_RULE = ("cluster-dns", "other-leader", "never-serves", *FLAG_EVENTS, *SIZE_EVENTS)


@rule(
    "startup-error",
    "error",
    Workload,
    "lwsboot would exit with an error when the pod starts, for example because an option is invalid",
    "Follow the fix that the finding gives, which is the one that lwsboot would print in the pod",
    commands("--wait everyone -- torchrun train.py", "--wait all -- torchrun train.py"),
)
def startup_error(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports an error that lwsboot would end with in the pod, unless a more specific rule covers it."""
    for container in containers:
        if container.failure and not _failure_has_own_rule(container, container.failure):
            yield failed_start(container, container.failure)


def _failure_has_own_rule(container: PlannedContainer, failure: PlanFailure) -> bool:
    error = failure.error
    if isinstance(error, ConflictError) or error.code == "image-version":
        return True
    lacks_dns_names = error.code in ("no-subdomain", "no-svc-plugin")
    return lacks_dns_names and bool(container.mode) and not container.template.subdomain


def refusals(containers: Containers, codes: tuple[str, ...]) -> Iterator[Problem]:
    """Reports the starts that lwsboot would refuse with one of these codes."""
    for container in containers:
        if container.failure and container.failure.error.code in codes:
            yield failed_start(container, container.failure)


def failed_start(container: PlannedContainer, failure: PlanFailure) -> Problem:
    """Returns the problem for a pod that couldn't be planned. It is certain only if the container calls lwsboot."""
    if container.mode:
        message = f"{failure.pod.name} would fail to start: {failure.error.cause}"
    else:
        message = f"{failure.pod.name} has no preview: {failure.error.cause}"
    node = positions.of(container, failure.error.setting)
    return Problem(node, message, failure.error.fix, is_certain=bool(container.mode))


@rule(
    "startup-warning",
    "warning",
    Workload,
    "lwsboot would log a warning when the pod starts",
    "Follow the fix that the finding gives",
    commands("--framework vllm -- ./serve.sh", "--framework none -- ./serve.sh"),
)
def startup_warning(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a warning that lwsboot would log in the pod, unless a more specific rule covers it."""
    for container in containers:
        if not container.mode:
            continue
        for note in container.notes.values():
            if note.level == "warning" and not _note_has_own_rule(note, workload):
                yield Problem(container.command_node, note.cause, _as_sentence(note.fix or "correct or remove it"))


def _note_has_own_rule(note: Note, workload: Workload) -> bool:
    if note.event in _EVENTS_WITH_OWN_RULE:
        return True
    return note.event == "unknown-group" and note.code == "no-svc-plugin" and workload.count() > 1


def _as_sentence(clause: str) -> str:
    return clause[0].upper() + clause[1:].rstrip(".") + "."


@rule(
    "stale-size",
    "error",
    Workload,
    "An option that describes the workload, such as `--size` or `--jobs`, doesn't match the manifest. This often "
    "happens after a change to `replicas`",
    "Set the option to the value that the finding gives. If `lwsboot inject` added it, run that again",
    Example(
        "StatefulSet",
        "container.command",
        lwsboot("--size 3 -- torchrun train.py"),
        lwsboot("--size 2 -- torchrun train.py"),
    ),
)
def stale_size(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports an option of lwsboot, such as --size, whose value isn't the one that follows from the manifest."""
    for container in containers:
        if container.mode and container.options and container.options.scope != "pod" and workload.count():
            yield from _stale_options(container, container.options)


def _stale_options(container: PlannedContainer, options: Options) -> Iterator[Problem]:
    for name, expected in _expected_options(container, options).items():
        if name in options.settings:
            actual, source = options.settings[name]
        elif name == "first-ordinal" and options.size:
            actual = "0"
            source = f"the default --{name}"
        else:
            continue
        if actual.replace(" ", "").lower() != expected.lower():
            message = f"{source} is {actual}, but the manifest makes it {expected}"
            fix = f"Set --{name} to {expected}; `lwsboot inject` refreshes its own variables."
            yield Problem(_option_node(container, name), message, fix)


def _expected_options(container: PlannedContainer, options: Options) -> dict[str, str]:
    """Returns the values that the manifest implies for lwsboot's options, by name."""
    workload = container.workload
    template = container.template
    expected = workload.ranks.options_beside(template, options)
    if options.jobs:
        expected |= workload.ranks.options_for(template, "jobset")
    if template.subdomain and template.spec["hostNetwork"].is_true() and not workload.dns.makes_service:
        expected["subdomain"] = template.subdomain
    return expected


def _option_node(container: PlannedContainer, name: str) -> Node:
    """Returns the variable or the annotation that sets an option, or else the command."""
    variable = positions.in_env(container, variable_for(name))
    return variable or container.template.annotations[f"lwsboot/{name}"] or container.command_node


@rule(
    "needs-role",
    "warning",
    Workload,
    "lwsboot must read the workload from the Kubernetes API, for example to learn its size, but no Role in the files "
    "allows that",
    "Set the option that the finding names, such as `--size`, or give the pod's service account a Role that can read "
    "the workload",
    commands("-- torchrun train.py", "--size 2 -- torchrun train.py", "StatefulSet"),
)
def needs_role(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a container in which lwsboot must read the pod's owner from the API, with no Role that allows it."""
    for container in containers:
        if owner := container.lacks_role:
            option, value = _option_that_avoids_the_api(workload, container)
            where = container.related.where
            message = f"lwsboot must read {owner.resource}/{owner.name} from the API, and no Role {where} allows that"
            yield Problem(container.command_node, message, set_option(option, value))


def _option_that_avoids_the_api(workload: Workload, container: PlannedContainer) -> tuple[str, str]:
    """Returns the name and value of the first option that the kind needs, or of --subdomain if that one is given."""
    options = container.options or Options()
    needed_options = workload.ranks.options_for(container.template, options.scope)
    if needed_options:
        name = next(iter(needed_options))
        if name not in options.settings:
            return name, needed_options[name]
    return "subdomain", container.template.subdomain
