"""Reads a StatefulSet's spec and pods."""

import re

from lwsboot.core.base.errors import variable_for
from lwsboot.core.base.parsing import split_ordinal
from lwsboot.core.controllers.contract import FromApi
from lwsboot.core.controllers.signs import STATEFULSET_POD_NAME
from lwsboot.core.model.group import Group, Member
from lwsboot.core.model.options import ANNOTATION_PREFIX, Options
from lwsboot.core.model.pod import Pod

_SIZE_FLAG = r"""lwsboot["']?\s+(?:run|init|sidecar)\s(?:(?!--\s)\S+\s+){0,40}?--size[=\s]+["']?([^\s"']+)"""


def options_from(spec: FromApi, pod: Pod, options: Options) -> dict[str, object]:
    """Returns the size, the first ordinal and the subdomain."""
    return {
        "size": spec.get("replicas", 1),
        "first-ordinal": spec.get("ordinals", {}).get("start"),
        "subdomain": spec.get("serviceName"),
    }


def fewest_pods(pod: Pod) -> int:
    """Counts up to the ordinal in the pod's name."""
    if label := pod.label(STATEFULSET_POD_NAME):
        name = label.value
    elif pod.own_entry():
        name = pod.host
    else:  # Under hostNetwork, a number in the hostname is the node's.
        return 1
    if parts := split_ordinal(name):
        return parts[1] + 1
    return 1


def why_not_created(spec: FromApi, group: Group, peer: Member) -> str | None:
    """Returns the cause if the set has too few replicas, or creates them one by one."""
    if spec["replicas"] < group.size:
        return f"the StatefulSet has {spec['replicas']} replicas, but the size is {group.size}; correct --size"
    if spec.get("podManagementPolicy") == "OrderedReady":
        return "the StatefulSet creates a pod only once the lower ones are ready; set `podManagementPolicy: Parallel`"
    return None


def sizes_in(peers_pod: FromApi) -> set[str]:
    """Returns the sizes as lwsboot would take them in that pod: from a flag, else a variable, else the annotation.

    Empty text stands for an unknown size.
    """
    spec = peers_pod.get("spec", {})
    sizes = set()
    for container in (*spec.get("initContainers", []), *spec.get("containers", [])):
        sizes.update(_sizes_in_container(container))
    annotation = peers_pod["metadata"].get("annotations", {}).get(ANNOTATION_PREFIX + "size")
    if annotation and not sizes:
        return {annotation}
    return sizes


def _sizes_in_container(container: FromApi) -> list[str]:
    command = " ".join([*container.get("command", []), *container.get("args", [])])
    in_env = [entry.get("value", "") for entry in container.get("env", []) if entry["name"] == variable_for("size")]
    return re.findall(_SIZE_FLAG, command) or in_env[-1:]
