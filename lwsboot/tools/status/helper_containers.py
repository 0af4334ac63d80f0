"""Tells the containers that do a job's work from their helpers."""

import re

from lwsboot.tools.manifest import containers
from lwsboot.tools.manifest.kinds.contract.pods import Template

_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_NAME_OF_A_HELPER = re.compile(
    r"proxy|sidecar|helper|shipper|exporter|fluent|logg(er|ing)|\blogs?\b|tensorboard|monitor"
)


def main_containers(template: Template) -> set[str]:
    """Returns their names, or none where the template doesn't show them. One that a webhook adds is a helper."""
    every = {each["name"].text(): each for each in template.spec["containers"]}
    commands = {name: containers.argv(each) for name, each in every.items()}
    with_launcher = {
        name for name in every if containers.recognised(every[name]) or containers.lwsboot_call(commands[name])
    }
    with_accelerators = {name for name, each in every.items() if containers.accelerators(each)}
    named = every.keys() & {template.configured_container, template.annotations[_DEFAULT_CONTAINER].text(), "main"}
    others = {name for name in every if len(every) == 1 or not _NAME_OF_A_HELPER.search(name)}
    return with_launcher or with_accelerators or named or (others if len(others) == 1 else set())
