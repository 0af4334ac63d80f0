"""Works out a pod's Group. Only the module of the controller that made the pod is imported."""

from collections.abc import Callable, Iterator, Mapping
from importlib import import_module

from lwsboot.core.base.errors import Error
from lwsboot.core.controllers import signs
from lwsboot.core.controllers.contract import Controller, FromApi
from lwsboot.core.model.group import Group
from lwsboot.core.model.options import WHO_THE_POD_IS, Options
from lwsboot.core.model.pod import Pod

POD_GROUP = "scheduling.k8s.io/group-name"

# Each controller's module, and a cheap test for its pods. The order matters: most pods pass a later test too.
_TABLE: dict[str, Callable[[Pod], bool]] = {
    "leaderworkerset": signs.is_leaderworkerset,
    "trainjob": signs.may_be_trainjob,
    "jobset": signs.is_jobset,
    "mpijob": signs.is_mpijob,
    "volcano": signs.may_be_volcano,
    "pytorchjob": signs.may_be_pytorchjob,
    "tfjob": signs.may_be_tfjob,
    "job": signs.is_job,
    "statefulset": signs.is_statefulset,
    "custom": lambda pod: False,  # The options choose it.
}


class _LazyControllers(Mapping[str, Controller]):
    """The controllers by name. Each one's module is imported when it is first looked up."""

    def __getitem__(self, name: str) -> Controller:
        if name not in _TABLE:
            raise KeyError(name)
        controller: Controller = import_module(f"{__name__}.{name}").CONTROLLER
        return controller

    def __iter__(self) -> Iterator[str]:
        return iter(_TABLE)

    def __len__(self) -> int:
        return len(_TABLE)


CONTROLLERS = _LazyControllers()


def _owners(pod: Pod) -> Iterator[str]:
    """Yields each controller to which the pod may belong, in the table's order."""
    return (name for name, shows_signs in _TABLE.items() if shows_signs(pod) and CONTROLLERS[name].owns(pod))


def recognise(pod: Pod) -> str | None:
    """Returns the name of the controller that made the pod, or None if lwsboot knows of none."""
    return next(_owners(pod), None)


def choose_controller(pod: Pod, options: Options) -> str | None:
    """Returns the name of the controller to go by. The options can overrule what the pod shows."""
    if any(option in options.settings for option in WHO_THE_POD_IS):
        return "custom"
    name = recognise(pod)
    # Without labels, only the hostname suggests a StatefulSet, so --tasks counts for more.
    if options.tasks and pod.labels is None and pod.hosts.managed and name in (None, "statefulset"):
        from lwsboot.core.controllers import tasks

        return tasks.guess_controller(pod, options)
    return name


def derive(pod: Pod, options: Options) -> Group:
    """Returns the pod's group. Raises MissingFactError if that takes the spec of the pod's owner."""
    name = choose_controller(pod, options)
    if name and options.scope != "pod":
        return _completed(pod, CONTROLLERS[name].derive(pod, options))
    from lwsboot.core.controllers import standalone

    if name:
        return _completed(pod, standalone.apart_from_group(pod, options, name, CONTROLLERS[name]))
    return _completed(pod, standalone.without_controller(pod, options))


def alone_despite(error: Error, pod: Pod, options: Options, may_be_independent: bool = False) -> Group | None:
    """Returns a group of one, if the controller lets the pod go on: a command that is wired by hand needs no group."""
    if choose_controller(pod, options) in (None, "custom"):
        return None
    if error.code != "unclear-tasks" and not all(CONTROLLERS[name].may_run_alone for name in _owners(pod)):
        return None
    group = without_peers(error, pod, options)
    if group and group.unknown_peers and may_be_independent:  # Then the other pods need not be its peers.
        return group._replace(unknown_peers=group.unknown_peers._replace(is_certain=False))
    return group


def without_peers(error: Error, pod: Pod, options: Options) -> Group | None:
    """Returns a group of one that remembers `error`, or None if an option needs the real group."""
    from lwsboot.core.controllers import standalone

    if options.roll_call == "on" or options.min_size:
        return None
    try:
        return _completed(pod, standalone.derive(pod, options, error))
    except Error:
        return None


def settled_options(controller: str, spec: FromApi, pod: Pod, options: Options) -> dict[str, str]:
    """Returns the options that the owner's spec settles, as text."""
    values = CONTROLLERS[controller].options_from(spec, pod, options)
    return {name: str(value) for name, value in values.items() if value not in (None, "")}


def _completed(pod: Pod, group: Group) -> Group:
    """Adds what is the same under every controller: the PodGroup's name, and the addresses under `local`."""
    if pod_group := pod.annotation(POD_GROUP):
        group = group._replace(exports={**group.exports, "LWSBOOT_POD_GROUP": pod_group})
    if pod.port_offsets:
        from lwsboot.core.controllers import loopback

        return loopback.move_group(group, pod.port_offsets)
    return group
