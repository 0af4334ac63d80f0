"""Finds a pod's Group. What the pod can't see of it is read from its owner's spec, where that is allowed."""

from collections.abc import Callable, Mapping
from typing import Any

from lwsboot.core import controllers
from lwsboot.core.base.errors import Error
from lwsboot.core.model.group import Group, MissingFactError, Owner
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Pod
from lwsboot.core.options import with_defaults

# Returns the owner's spec, or raises an Error that says why it can't.
ReadSpec = Callable[[Owner], Mapping[str, Any]]


def find_group(pod: Pod, options: Options, read_spec: ReadSpec) -> tuple[Group, Options]:
    """Returns the group, and the options with those that the owner's spec has settled."""
    try:
        return _derive(pod, options, read_spec)
    except Error as error:
        alone = controllers.alone_despite(error, pod, options)
        if not alone:
            raise
        return alone, options


def _derive(pod: Pod, options: Options, read_spec: ReadSpec) -> tuple[Group, Options]:
    try:
        return controllers.derive(pod, options), options
    except MissingFactError as error:
        missing = error
    try:
        options = _with_owners_spec(pod, options, missing.owner, read_spec)
    except Error as unreadable:
        if unreadable.code == "unclear-tasks":
            raise
        if not missing.second_best:
            cause = f"{missing.cause}, and {unreadable.cause}"
            raise MissingFactError(cause, f"{missing.fix}\n{unreadable.fix}", missing.owner) from None
        for name, (value, source) in missing.second_best.items():
            options = with_defaults(options, {name: value}, source)
    return controllers.derive(pod, options), options


def _with_owners_spec(pod: Pod, options: Options, owner: Owner | None, read_spec: ReadSpec) -> Options:
    controller = controllers.choose_controller(pod, options)
    if not controller or not owner or options.api == "off":
        raise Error("the API was not asked")
    source = f"the spec of {owner.resource}/{owner.name}"
    spec = read_spec(owner)
    try:
        settled = controllers.settled_options(controller, spec, pod, options)
    except (LookupError, TypeError, AttributeError):
        raise Error(f"{source} has an unexpected format") from None
    return with_defaults(options, settled, source)
