"""The pods that the Job controller makes."""

import re
from collections.abc import Iterator, Mapping

from lwsboot.core.controllers.job import INDEX, INDEX_VARIABLE, NAME, OLD_NAME
from lwsboot.tools.manifest import containers, mounts
from lwsboot.tools.manifest.kinds.contract.dns import Dns
from lwsboot.tools.manifest.kinds.contract.pods import UID, FakePod, Template
from lwsboot.tools.manifest.kinds.contract.ranks import Ranks
from lwsboot.tools.manifest.kinds.contract.restarts import RestartsUntilDone
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import Node

MAX_INDEXED_PARALLELISM = 100_000
UID_LABELS = ("batch.kubernetes.io/controller-uid", "controller-uid")
_RANDOM_SUFFIX = "xxxxx"


class Job(Workload):
    """A Job of Kubernetes. Its pods have ranks only if it is Indexed."""

    def __init__(self, source: KubeObject) -> None:
        super().__init__(source)
        self.ranks = _Ranks(self)
        self.dns = _Dns(self)
        self.restarts = RestartsUntilDone(self)

    @property
    def is_indexed(self) -> bool:
        """Whether each pod gets a completion index."""
        return self.spec["completionMode"].text() == "Indexed"

    def templates(self) -> list[Template]:
        template = self.spec["template"]
        return [Template("template", template, template["spec"]["subdomain"].text(), batch=self.spec)]

    def count(self) -> int:
        return self.templates()[0].completions

    def pods(self) -> Iterator[FakePod]:
        return make_pods(self.name, self.templates()[0], self.name, self.is_indexed, labels={}, annotations={})

    def is_worth_planning(self, related: RelatedObjects) -> bool:
        """Returns False for a Job that isn't Indexed, unless it asks for an index, which would fail."""
        if self.is_indexed:
            return True
        for container in containers.worth_planning(self.templates()[0].spec):
            if containers.lwsboot_call(containers.argv(container)) or uses_index(container):
                return True
        return script_with_index(self.templates()[0], related, self.namespace) is not None


class _Ranks(Ranks):
    workload: Job

    def missing_setting(self) -> str:
        if self.workload.is_indexed:
            return ""
        return "completionMode: Indexed"

    def options_for(self, template: Template, scope: str) -> dict[str, str]:
        return {"size": str(max(self.workload.count(), 1))}


class _Dns(Dns):
    def service_selector(self, template: Template) -> dict[str, str]:
        spec = self.workload.spec
        if spec["manualSelector"].is_true():  # Then the controller adds no label.
            return spec["selector"]["matchLabels"].text_map() or super().service_selector(template)
        return {OLD_NAME: self.workload.name}


def controller_labels(job_name: str) -> dict[str, str]:
    """Returns the labels by which the controller finds a Job's pods."""
    return {NAME: job_name, OLD_NAME: job_name, **dict.fromkeys(UID_LABELS, UID)}


def generated_name(job_name: str, index: str = "") -> str:
    """Returns the metadata.name of a Job's pod. The Job's name is cut so that the whole has at most 63 characters."""
    if index:
        return f"{job_name[: 56 - len(index)]}-{index}-{_RANDOM_SUFFIX}"
    return f"{job_name}-"[:58] + _RANDOM_SUFFIX


def make_pods(
    job_name: str,
    template: Template,
    group: str,
    is_indexed: bool,
    labels: Mapping[str, str],
    annotations: Mapping[str, str],
) -> Iterator[FakePod]:
    """Yields the pods of one Job. A real pod's name ends in five random characters, so these go by their hostnames."""
    assert template.batch is not None
    if not template.batch["manualSelector"].is_true():
        labels = {**controller_labels(job_name), **labels}
    for index in map(str, range(template.completions)):
        if is_indexed:
            index_metadata = {INDEX: index}
            env = {INDEX_VARIABLE: index}
            api_name = generated_name(job_name, index)
        else:
            index_metadata = {}
            env = {}
            api_name = generated_name(job_name)
        host = f"{job_name}-{index}"
        yield FakePod(
            name=host,
            hostname=host,
            subdomain=template.subdomain,
            template=template,
            group=group,
            labels={**labels, **index_metadata},
            annotations={**annotations, **index_metadata},
            env_after=env,
            api_name=api_name,
        )


def uses_index(container: Node) -> bool:
    """Returns whether the container's command mentions the variable with the completion index."""
    return any(INDEX_VARIABLE in word for word in containers.argv(container))


def script_with_index(template: Template, related: RelatedObjects, namespace: str) -> Node | None:
    """Returns a script from a ConfigMap that a container runs, and that reads the completion index with no default."""
    for container in template.spec["containers"]:
        if any(entry["name"].text() == INDEX_VARIABLE for entry in container["env"]):
            continue
        for script in mounts.scripts_in_command(template.spec, container, related, namespace):
            if re.search(rf"(?m)^[^#\n]*\$({INDEX_VARIABLE}\b|\{{{INDEX_VARIABLE}\}})", script.text()):
                return script
    return None
