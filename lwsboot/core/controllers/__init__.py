"""Pod -> Group."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from lwsboot.core.base.errors import Error
from lwsboot.core.controllers import custom, standalone
from lwsboot.core.controllers.contract import Controller
from lwsboot.core.model.group import Group, MemberList
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Pod

# In the order of testing: most pods look like those of a controller further down too.
_TABLE = (
    "leaderworkerset",
    "trainjob",
    "jobset",
    "mpijob",
    "volcano",
    "pytorchjob",
    "tfjob",
    "job",
    "statefulset",
    "custom",
)
CONTROLLERS: dict[str, Controller] = {name: import_module(f"{__name__}.{name}").CONTROLLER for name in _TABLE}
POD_GROUP = "scheduling.k8s.io/group-name"


def recognise(pod: Pod) -> str | None:
    return next((name for name, controller in CONTROLLERS.items() if controller.owns(pod)), None)


def chosen(pod: Pod, options: Options) -> str | None:
    if custom.is_asked_for(options):
        return "custom"
    name, task_names = recognise(pod), {task.name for task in options.tasks}
    if task_names and pod.labels is None and pod.hosts.managed and name in (None, "statefulset"):  # By its looks alone.
        return next((other for other, controller in CONTROLLERS.items() if controller.fits(pod, task_names)), name)
    return name


def derive(pod: Pod, options: Options) -> Group:
    name = chosen(pod, options)
    if options.scope == "pod":
        group = _switched_off(pod, options, name)
    else:
        group = CONTROLLERS[name].derive(pod, options) if name else standalone.derive(pod, options)
    return _completed(pod, group)


def alone_despite(error: Error, pod: Pod, options: Options, may_be_independent: bool = False) -> Group | None:
    """For a pod whose group can't be worked out. Its command may need none, as when it is wired by hand."""
    name = chosen(pod, options)
    owners = (controller for controller in CONTROLLERS.values() if controller.owns(pod))
    may_go_on = error.code == "unclear-tasks" or all(controller.may_run_alone for controller in owners)
    if not name or name == "custom" or not may_go_on:
        return None
    if not (group := without_peers(error, pod, options)):
        return None
    if may_be_independent and group.unknown_peers:  # Then the other pods need not be its peers.
        return group._replace(unknown_peers=group.unknown_peers._replace(is_certain=False))
    return group


def without_peers(error: Error, pod: Pod, options: Options) -> Group | None:
    """Returns a group of one that remembers `error`. None if an option needs the real group."""
    if options.roll_call == "on" or options.min_size:
        return None
    try:
        return _completed(pod, standalone.derive(pod, options, error))
    except Error:
        return None


def _completed(pod: Pod, group: Group) -> Group:
    if pod_group := pod.annotation(POD_GROUP):
        group = group._replace(exports={**group.exports, "LWSBOOT_POD_GROUP": pod_group})
    return _on_one_host(group, pod.port_offsets) if pod.port_offsets else group


def settled_options(controller: str, spec: Mapping[str, Any], pod: Pod, options: Options) -> dict[str, str]:
    """The options that the owner's spec settles."""
    found = CONTROLLERS[controller].options_from(spec, pod, options)
    return {name: str(value) for name, value in found.items() if value not in (None, "")}


def _switched_off(pod: Pod, options: Options, controller: str | None) -> Group:
    """A group of one that never fails, and still describes the whole group where that is known."""
    alone = standalone.alone(pod, controller or "standalone", "pod")
    if controller:
        try:
            known = CONTROLLERS[controller].derive(pod, options._replace(scope="group", size=None))
        except Error:
            return alone._replace(exports=CONTROLLERS[controller].exports(pod))
        me = known.me if known.me.address else alone.me
        if not pod.own_entry() or not me.shares_a_service:  # There is no wait, and /etc/hosts lacks its name.
            me = me._replace(address="localhost")
        return known._replace(
            scope="pod", member_list=MemberList([me]), rank=0, sources=alone.sources, notes=(), operator=None
        )
    return alone


def _on_one_host(group: Group, offsets: Mapping[str, int]) -> Group:
    members = (peer._replace(address="127.0.0.1", port_offset=offsets.get(peer.name, 0)) for peer in group.members)
    return group._replace(member_list=MemberList(members), whole=group.whole._replace(leader="127.0.0.1"))
