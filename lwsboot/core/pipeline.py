"""The pipeline: Pod -> Options -> Group -> Launch.

What needs I/O comes in as a function, so `run`, `plan` and `local` share all of it.
"""

from collections.abc import Mapping, Sequence

from lwsboot.core import controllers, frameworks, options
from lwsboot.core.base.errors import ConflictError, Error
from lwsboot.core.command.script_context import NOTHING_KNOWN, ScriptContext
from lwsboot.core.grouping import ReadSpec, find_group
from lwsboot.core.launch import builder
from lwsboot.core.launch.builder import LaunchRequest
from lwsboot.core.launch.draft import ReadConfig
from lwsboot.core.model.group import Group, UnseenGroupError
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.pod import Pod
from lwsboot.core.model.saved_state import VARIABLE, SavedState

_NEED_THE_GROUP = {"framework", "scope", "wait", "wait-port", "out"}


def derive(
    pod: Pod,
    flags: Mapping[str, str],
    command: Sequence[str] | None,
    read_spec: ReadSpec,
    read_config: ReadConfig = lambda path: None,
    script_context: ScriptContext = NOTHING_KNOWN,
) -> Launch:
    """Returns what this pod will do. Raises Error if it can't start."""
    pod_options = options.resolve_options(flags, pod.env, pod.annotations or {})
    outer = SavedState.decode(pod.env.get(VARIABLE, ""))
    outer_exports = outer.unchanged_exports(pod.env)
    pod = pod._replace(env=outer.undo(pod.env))
    request = LaunchRequest(pod, pod_options, command, outer, outer_exports, read_config, script_context)
    try:
        group, pod_options = find_group(pod, pod_options, read_spec)
    except UnseenGroupError as error:
        launch = _build_if_wired_by_hand(request, error)
        if not launch:
            raise
        return launch
    request = request._replace(options=pod_options)
    if group.operator:
        return _build_under_operator(request, group, group.operator.gives_no_ranks)
    return _build(request, group)


def _build(request: LaunchRequest, group: Group) -> Launch:
    annotations = request.pod.annotations if request.options.annotations == "on" else None
    misspelt = options.misspellings(request.pod.env, annotations or {})
    return builder.build(request, group._replace(notes=(*misspelt, *group.notes)))


def _build_if_wired_by_hand(request: LaunchRequest, error: UnseenGroupError) -> Launch | None:
    """A command that works without lwsboot isn't refused for a group that only lwsboot would need."""
    from lwsboot.core.frameworks import hand_wired

    alone = controllers.without_peers(error, request.pod, request.options)
    if not alone or request.options.settings.keys() & _NEED_THE_GROUP:
        return None
    try:
        launch = _build(request, alone)
    except Error:
        return None
    if hand_wired.needs_nothing(launch.job_calls, launch.parsed_command.calls, launch.pod.env):
        return launch
    return None


def _build_under_operator(request: LaunchRequest, group: Group, gives_no_ranks: bool) -> Launch:
    """The operator may have set up all that the command needs. So a start that fails is tried again without a group."""
    if gives_no_ranks and (program := _launcher_that_operator_misses(request)):
        doubt = Error(
            f"without a Master, nothing shows whether {program} is meant to span the pods",
            "If it is, name its framework with --framework.",
        )
        group = controllers.alone_despite(doubt, request.pod, request.options, may_be_independent=True) or group
    try:
        return _build(request, group)
    except Error as error:
        is_surely_wrong = isinstance(error, ConflictError) and not gives_no_ranks
        if is_surely_wrong or not group.operator:
            raise
        alone = controllers.alone_despite(error, request.pod, request.options, may_be_independent=gives_no_ranks)
        if not alone:
            raise
        return _build(request, alone)


def _launcher_that_operator_misses(request: LaunchRequest) -> str:
    """Of the launchers, only torchrun reads what such an operator sets. A named one is meant for the group."""
    if "auto" not in request.options.framework:
        return ""
    launchers = frameworks.recognise(request.command or ())
    if not launchers or "torchrun" in launchers:
        return ""
    return next(iter(launchers.values())).program
