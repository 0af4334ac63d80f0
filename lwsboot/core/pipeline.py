"""Pod -> Options -> Group -> Launch. What needs I/O comes in as a function, so `run` and `plan` share all of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lwsboot.core import controllers, frameworks, options
from lwsboot.core.base.errors import ConflictError, Error
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.frameworks import hand_wired
from lwsboot.core.frameworks.setup import ReadConfig
from lwsboot.core.launch import builder
from lwsboot.core.model.group import Group, MissingFactError, Owner, UnseenGroupError
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Pod
from lwsboot.core.model.saved_state import VARIABLE, SavedState

# Returns the owner's spec, or raises an Error that says why it can't.
ReadSpec = Callable[[Owner], Mapping[str, Any]]
_NEED_THE_GROUP = {"framework", "scope", "wait", "wait-port", "out"}


def resolve_options(flags: Mapping[str, str], env: Mapping[str, str], annotations: Mapping[str, str]) -> Options:
    outer = SavedState.decode(env.get(VARIABLE, ""))
    return options.parse(options.gather(flags, outer.undo(env), outer, annotations))


def derive(
    pod: Pod,
    flags: Mapping[str, str],
    command: Sequence[str] | None,
    read_spec: ReadSpec,
    read_config: ReadConfig = lambda path: None,
    script_context: ScriptContext | None = None,
) -> Launch:
    chosen = resolve_options(flags, pod.env, pod.annotations or {})
    outer = SavedState.decode(pod.env.get(VARIABLE, ""))
    outer_exports, pod = outer.own(pod.env), pod._replace(env=outer.undo(pod.env))
    misspelt = options.misspellings(pod.env, (pod.annotations or {}) if chosen.annotations == "on" else {})

    def build(of: Group) -> Launch:
        of = of._replace(notes=(*misspelt, *of.notes))
        return builder.build(
            pod, of, chosen, command, outer, outer_exports, read_config, script_context or ScriptContext()
        )

    try:
        group, chosen = _find_group(pod, chosen, read_spec)
    except UnseenGroupError as error:
        if unaided := _if_wired_by_hand(controllers.without_peers(error, pod, chosen), chosen, build):
            return unaided
        raise
    has_no_ranks = bool(group.operator and group.operator.gives_no_ranks)
    if has_no_ranks and (program := _other_launcher(command, chosen)):
        doubt = Error(
            f"without a Master, nothing shows whether {program} is meant to span the pods",
            "If it is, name its framework with --framework.",
        )
        group = controllers.alone_despite(doubt, pod, chosen, may_be_independent=True) or group
    try:
        return build(group)
    except Error as error:
        is_sure = isinstance(error, ConflictError) and not has_no_ranks
        if group.operator and not is_sure and (alone := controllers.alone_despite(error, pod, chosen, has_no_ranks)):
            return build(alone)
        raise


def _if_wired_by_hand(alone: Group | None, chosen: Options, build: Callable[[Group], Launch]) -> Launch | None:
    """A command that works without lwsboot isn't refused for a group that only lwsboot would need."""
    if not alone or chosen.settings.keys() & _NEED_THE_GROUP:
        return None
    try:
        made = build(alone)
    except Error:
        return None
    return made if hand_wired.needs_nothing(made.job_calls, made.parsed_command.calls, made.pod.env) else None


def _other_launcher(command: Sequence[str] | None, chosen: Options) -> str:
    """Of the launchers, only torchrun reads what such an operator sets. One that the user names is meant."""
    found = frameworks.recognise(command or ()) if "auto" in chosen.framework else {}
    return "" if "torchrun" in found else next((call.program for call in found.values()), "")


def _find_group(pod: Pod, chosen: Options, read_spec: ReadSpec) -> tuple[Group, Options]:
    try:
        return _work_out_group(pod, chosen, read_spec)
    except Error as error:
        if alone := controllers.alone_despite(error, pod, chosen):
            return alone, chosen
        raise


def _work_out_group(pod: Pod, chosen: Options, read_spec: ReadSpec) -> tuple[Group, Options]:
    try:
        return controllers.derive(pod, chosen), chosen
    except MissingFactError as error:
        missing = error
    try:
        controller = controllers.chosen(pod, chosen)
        if not controller or not missing.owner or chosen.api == "off":
            raise Error("the API was not asked")
        resource = missing.owner.resource
        spec = read_spec(missing.owner)
        try:
            found = controllers.settled_options(controller, spec, pod, chosen)
        except (LookupError, TypeError, AttributeError):
            raise Error(f"the spec of {resource}/{missing.owner.name} has an unknown shape") from None
        chosen = options.with_defaults(chosen, found, f"the spec of {resource}/{missing.owner.name}")
    except Error as unreadable:
        if unreadable.code == "unclear-tasks":
            raise
        if missing.second_best:
            for name, (value, source) in missing.second_best.items():
                chosen = options.with_defaults(chosen, {name: value}, source)
            return controllers.derive(pod, chosen), chosen
        cause, fix = f"{missing.cause}, and {unreadable.cause}", f"{missing.fix}\n{unreadable.fix}"
        raise MissingFactError(cause, fix, missing.owner) from None
    return controllers.derive(pod, chosen), chosen
