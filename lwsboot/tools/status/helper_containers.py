"""Tells the containers that do a job's work from their helpers."""

import re

from lwsboot.tools.manifest import containers
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.tree import Node

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_NAME_OF_A_HELPER = re.compile(
    r"proxy|sidecar|helper|shipper|exporter|fluent|logg(er|ing)|\blogs?\b|tensorboard|monitor"
)


def main_containers(template: Template) -> set[str]:
    """Returns the names of the containers that do the work, or none if the template doesn't show which they are.

    A container that a webhook adds isn't in the template, and so counts as a helper.
    """
    by_name = {container["name"].text(): container for container in template.spec["containers"]}
    with_launcher = {name for name, container in by_name.items() if _runs_a_launcher(container)}
    with_accelerators = {name for name, container in by_name.items() if containers.accelerators(container)}
    usual_names = {template.configured_container, template.annotations[_DEFAULT_CONTAINER].text(), "main"}
    for names in (with_launcher, with_accelerators, by_name.keys() & usual_names):
        if names:
            return names
    if len(by_name) == 1:
        return set(by_name)
    not_named_like_helpers = {name for name in by_name if not _NAME_OF_A_HELPER.search(name)}
    if len(not_named_like_helpers) == 1:
        return not_named_like_helpers
    return set()


def _runs_a_launcher(container: Node) -> bool:
    command = containers.argv(container)
    return bool(containers.recognised(container) or containers.lwsboot_call(command))
