"""Builds a pod's Launch from its Group and its command. It is pure, so `plan` shows what `run` does."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from lwsboot.core import frameworks
from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.base.parsing import is_service_link
from lwsboot.core.command import calls
from lwsboot.core.command.script_context import Absence, ScriptContext
from lwsboot.core.launch import identity, nested_start, waits
from lwsboot.core.launch.draft import LaunchDraft, LaunchInputs, ReadConfig
from lwsboot.core.launch.environment import LaunchEnv
from lwsboot.core.model.group import Group
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod
from lwsboot.core.model.saved_state import VARIABLE, SavedState


class LaunchRequest(NamedTuple):
    """All that a Launch is built from, apart from the Group."""

    pod: Pod  # Its env is the user's own. What an outer lwsboot exported is in `outer_exports`.
    options: Options
    command: Sequence[str] | None
    outer: SavedState
    outer_exports: Mapping[str, str]
    read_config: ReadConfig
    script_context: ScriptContext


def build(request: LaunchRequest, group: Group) -> Launch:
    """Returns the pod's Launch. Raises Error if the start can't work, or if the pod would run alone by accident."""
    env = LaunchEnv(request.pod, group, request.options, request.command)
    draft, framework_names = _configure_frameworks(request, group, env)
    _check_min_size(draft)
    if group.unknown_peers:  # The values of a group of one would be wrong.
        draft.exports = {}
        draft.workload.slots = None
        if group.unknown_peers.is_certain:
            env.drop_identity()
    if env.refers_to_hostfile:
        _ensure_hostfile(draft)
    env.add_exports(draft.exports)
    env.check_lengths(draft.command or ())
    launch = _assemble(request, env, draft, framework_names)
    state = nested_start.state_of(launch, request.outer)
    return launch._replace(env={**launch.env, VARIABLE: Fact(state.encode(), "lwsboot")})


def _configure_frameworks(request: LaunchRequest, group: Group, env: LaunchEnv) -> tuple[LaunchDraft, tuple[str, ...]]:
    """Returns the draft with what the frameworks need, and their names."""
    new_draft = partial(_new_draft, request, group, env)
    draft = new_draft(group.rank, request.options)
    identity.check_users_values(draft, env.overruled_identity)
    if request.outer.has_frameworks_for(request.options) and not frameworks.recognise(env.command or ()):
        exports = {name: value for name, value in request.outer_exports.items() if name not in env.identity}
        return draft, nested_start.inherit(draft, request.outer, exports)
    if "none" in request.options.framework and not group.operator and not group.unknown_peers:
        return draft, ()
    from lwsboot.core.launch import configuration, single_job_check

    draft, names = configuration.configure_or_accept_own_layout(draft, new_draft)
    single_job_check.check(draft, names, request.command)
    return draft, names


def _new_draft(request: LaunchRequest, group: Group, env: LaunchEnv, rank: int, options: Options) -> LaunchDraft:
    """Starts a draft for this pod; or with another `rank`, for the pod of that rank as far as it can be guessed."""
    variables = dict(env.before_frameworks)
    script_context = _with_exports_left_open(request, env.command or (), variables)
    if rank != group.rank:
        from lwsboot.core.launch import other_pods

        variables = other_pods.env_of(rank, group, variables)
        script_context = other_pods.script_context_of(rank, group, script_context)
    inputs = LaunchInputs(
        pod=request.pod,
        group=group._replace(rank=rank),
        options=options,
        variables=variables,
        parsed_command=calls.read(env.command or (), script_context),
        script_context=script_context,
        absence=request.script_context.absence,
        read_config=request.read_config,
        ray_is_up="ray" in request.outer.workload or request.options.ray == "running",
    )
    return LaunchDraft(inputs, env.command)


def _with_exports_left_open(request: LaunchRequest, command: Sequence[str], env: Mapping[str, str]) -> ScriptContext:
    """A script is read before the frameworks are configured, so what they may set or drop counts as unknown."""
    context = request.script_context
    if context.is_without_lwsboot:
        return context

    def is_exported_here(name: str) -> bool:
        exporters = frameworks.EXPORTED_BY_SOME.get(name)
        if not exporters:
            return frameworks.EXPORTED.fullmatch(name) is not None
        in_command = frameworks.launchers(calls.read_for_any_pod(command, context).calls)
        return any(each in in_command or each in request.options.framework for each in exporters)

    def absence(name: str) -> Absence:
        if name in env or is_exported_here(name):
            return "unknown"
        return context.absence(name)

    without_links = {name: value for name, value in env.items() if not is_service_link(value)}
    return context._replace(env=without_links, absence=absence)


def _check_min_size(draft: LaunchDraft) -> None:
    options = draft.inputs.options
    if options.min_size and not options.size and draft.command and draft.peers.rejoining != "at any time":
        source = options.source("min-size")
        cause = f"{source} leaves the size open, but the command gives no range of nodes"
        raise Error(cause, set_option("size", options.min_size), setting=source)


def _ensure_hostfile(draft: LaunchDraft) -> None:
    """The command refers to $(LWSBOOT_HOSTFILE), so there must be one, whatever the framework."""
    from lwsboot.core.frameworks import hostfiles
    from lwsboot.core.frameworks.setup import Setup

    if draft.workload.slots or hostfiles.operators_hostfile(draft.inputs.group):
        return
    setup = Setup(draft, "", None)
    if draft.framework_configs:
        setup = Setup(draft, draft.framework_configs[-1].framework, draft.framework_configs[-1].call)
    hostfiles.add_hostfiles(setup, draft.inputs.options.slots or 1)


def _check_watchdog_port(draft: LaunchDraft) -> None:
    """The watchdog might get the port before the workload does. Every pod checks, so that all give the same error."""
    from lwsboot.core.launch import roll_call_choice

    port = draft.inputs.options.watchdog_port
    if port in roll_call_choice.workloads_ports(draft):
        raise Error(f"the workload has port {port}, and the watchdog needs it", set_option("watchdog-port", port - 100))


def _assemble(request: LaunchRequest, env: LaunchEnv, draft: LaunchDraft, names: tuple[str, ...]) -> Launch:
    group = draft.inputs.group
    workload = draft.workload
    wait, awaited = waits.choose_peers(draft, names)
    roll_call = None
    if request.options.roll_call == "on" and group.size > 1:
        from lwsboot.core.launch import roll_call_choice

        roll_call = roll_call_choice.choose(draft, awaited, request.outer)
    if request.options.watchdog == "on" and group.size > 1:
        _check_watchdog_port(draft)
    return Launch(
        pod=request.pod,
        group=group,
        options=request.options,
        env=env.changes,
        origins=env.origins,
        private=frozenset(env.private),
        unset=tuple(draft.unset),
        command=None if draft.command is None else tuple(draft.command),
        parsed_command=draft.inputs.parsed_command,
        job_calls=draft.calls.job,
        added=tuple(draft.inserted),
        removed=tuple(draft.removed),
        frameworks=names,
        framework_configs=tuple(draft.framework_configs),
        wait=wait,
        awaited=awaited,
        wait_port=waits.choose_port(draft),
        needs_no_names=waits.needs_no_names(draft, env.users_texts()),
        roll_call=roll_call,
        has_watchdog=request.options.watchdog == "on" and "watchdog" not in request.outer.workload,
        rejoining=draft.peers.rejoining,
        ray_head=workload.ray_head,
        needs_ray=workload.needs_ray,
        slots=workload.slots,
        processes=workload.processes,
        pooled_processes=workload.pooled_processes,
        serve_port=workload.serve_port,
        headless=workload.headless,
        passive=workload.passive,
        notes=(*group.notes, *env.notes, *draft.notes),
    )
