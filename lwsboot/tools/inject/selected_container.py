"""A container that is to get lwsboot or has it already, and what the later steps ask about it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from lwsboot.core.base.errors import variable_for
from lwsboot.core.model.framework_config import CheckedSetting, FrameworkConfig
from lwsboot.core.model.options import ANNOTATION_PREFIX
from lwsboot.core.options import tidied
from lwsboot.tools.inject.script_placement import Placement
from lwsboot.tools.lint.metadata import on_set
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import Container, PlannedContainer, worth_planning

Report = Callable[[str], None]  # It takes one line for the user about what was done, or left undone.


class SelectedContainer(NamedTuple):
    """A container that `inject` has selected, with what the plans of its pods showed."""

    container: PlannedContainer  # Its plan is a preview, unless it calls lwsboot already.
    implied_scope: str | None
    placement: Placement | None  # Only a script that is new to lwsboot has one.
    earlier_container: str  # This names an init container or a hook that may wait for a peer.

    @property
    def needs_lwsboot(self) -> bool:
        """Whether its pods form no job without lwsboot."""
        lacks_a_flag = any(config.missing_flags for config in self.framework_configs())
        return lacks_a_flag or names_a_framework(self.container)

    @property
    def scope(self) -> str:
        """Its scope after the edit. The preview doesn't see the set's annotations, which `inject` copies."""
        options = self.container.options
        set_annotation = on_set(self.container.workload).get(ANNOTATION_PREFIX + "scope")
        has_own_scope = options and options.source("scope") not in ("default", "--scope")
        if set_annotation and not has_own_scope:
            return tidied("scope", set_annotation.text())
        if options:
            return options.scope
        return self.implied_scope or "group"

    @property
    def is_planned_in_its_scope(self) -> bool:
        """Whether its plan was made with the scope that it has after the edit."""
        options = self.container.options
        return options is not None and options.scope == self.scope

    @property
    def spans_templates(self) -> bool:
        """Whether its job takes in the pods of the workload's other templates."""
        is_one_job = self.container.workload.ranks.templates_form_one_job and self.scope not in ("pod", "task")
        return self.scope == "jobset" or is_one_job

    def framework_configs(self) -> Iterator[FrameworkConfig]:
        """Yields the framework configs of all its sampled pods."""
        for launch in self.container.launches:
            yield from launch.framework_configs

    def checked_settings(self) -> Iterator[CheckedSetting]:
        """Yields the user's flags and variables that lwsboot has compared with the group, in all its sampled pods."""
        for config in self.framework_configs():
            yield from config.checked_settings


def by_job(selected: Sequence[SelectedContainer]) -> list[list[SelectedContainer]]:
    """Returns the containers of one workload, sorted into those whose pods work together."""
    jobs: dict[str | None, list[SelectedContainer]] = {}  # The job that spans templates has the key None.
    for choice in selected:
        key = None
        if not choice.spans_templates:
            key = choice.container.template.title
        jobs.setdefault(key, []).append(choice)
    return list(jobs.values())


def name_of(container: Container) -> str:
    """Returns WORKLOAD/CONTAINER, as `--only` takes it."""
    return f"{container.workload.source.name}/{container.name}"


def is_main(container: Container) -> bool:
    """Returns whether the container is among those of its pod that are the likeliest to be the job."""
    likeliest = worth_planning(container.workload, container.template, container.related)
    return any(other.node is container.node for other in likeliest)


def names_a_framework(container: Container) -> bool:
    """Returns whether the user has named the container's framework, by a variable or by an annotation."""
    setting = _framework_setting(container)
    return setting is not None and setting.text().lower() not in ("auto", "none")


def _framework_setting(container: Container) -> Node | None:
    key = ANNOTATION_PREFIX + "framework"
    annotation = container.template.annotations[key] or on_set(container.workload).get(key)
    entries = [entry for entry in container.node["env"] if entry["name"].text() == variable_for("framework")]
    if entries and entries[0]["value"]:
        return entries[0]["value"]
    if annotation and is_main(container):
        return annotation
    return None
