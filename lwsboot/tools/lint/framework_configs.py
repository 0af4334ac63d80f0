"""What the user gave the frameworks in a container, over all of its sample pods."""

from collections.abc import Iterator

from lwsboot.core.model.framework_config import CheckedSetting, FrameworkConfig
from lwsboot.tools.plan.container import PlannedContainer


def of(container: PlannedContainer) -> Iterator[FrameworkConfig]:
    """Yields the config of each framework in each sample pod."""
    for launch in container.launches:
        yield from launch.framework_configs


def checked_settings(container: PlannedContainer) -> Iterator[CheckedSetting]:
    """Yields the flags and variables that lwsboot has compared with the group, in any sample pod."""
    for config in of(container):
        yield from config.checked_settings
