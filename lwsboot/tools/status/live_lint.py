"""Runs the lint of `plan` on live objects, among the Services, policies, ConfigMaps and Roles that really exist."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from lwsboot.core import frameworks
from lwsboot.tools import lint
from lwsboot.tools.lint.deadlocks import need_names
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import FieldError
from lwsboot.tools.plan.admission import AdmissionResult
from lwsboot.tools.plan.container import PlannedContainer
from lwsboot.tools.plan.workload_plan import PlannedWorkload, planners
from lwsboot.tools.status.api_client import Resource
from lwsboot.tools.status.cluster_reader import NAMESPACES, SERVICES, ClusterReader
from lwsboot.tools.status.found_workloads import FoundWorkload
from lwsboot.tools.status.objects import as_object, field_at

_NETWORK_POLICIES = Resource("networking.k8s.io/v1", "networkpolicies")
_CONFIG_MAPS = Resource("v1", "configmaps")
_RBAC_VERSION = "rbac.authorization.k8s.io/v1"
_MAX_PODS = 128
_SAMPLES_PER_TEMPLATE = 4
_MAX_CONFIG_MAPS = 16


class LiveFinding(NamedTuple):
    """A lint finding in a live object, which has a field's path in place of a line."""

    finding: Finding  # Its file names the object.
    field: str


class LiveLintResult(NamedTuple):
    """The findings for one workload, and what planning it has shown about its pods."""

    findings: Sequence[LiveFinding] = ()
    pods_meet: bool = False
    needs_names: str = ""  # Whose DNS names the pods need: `leader`, `all`, or nobody's.
    ranks: Mapping[str, int] = {}  # By host, where lwsboot may count differently from the controller.
    not_checked: Sequence[str] = ()
    launchers_give_up: bool = False  # They exit if their peers never come, as torchrun does. Ray waits forever.
    first_host: str = ""  # A pod of the first group.
    only_in_later_groups: Collection[str] = ()  # The codes of errors that the first group doesn't have.

    @property
    def errors(self) -> set[str]:
        """The codes of the findings that are errors."""
        return {finding.code for finding, _ in self.findings if finding.severity == "error"}


def check(target: FoundWorkload, all_workloads: Sequence[FoundWorkload], reader: ClusterReader) -> LiveLintResult:
    """Plans and lints one workload, with the others as related objects."""
    workload = target.live.workload
    if target.is_reconstructed:
        note = f"{target.title} is reconstructed from its {target.live.part_kind}s, and not linted"
        return LiveLintResult(not_checked=[note])
    if not workload.is_worth_planning(RelatedObjects([], is_live=True)):
        return LiveLintResult()
    objects = [other.live.workload.source for other in all_workloads]
    objects += _read_related_objects(target.live.data, reader)
    related = RelatedObjects(objects, is_live=True)
    try:
        pods, is_sample = _pods_to_plan(workload)
        containers = _plan(workload, related, pods, is_sample, reader)
        refusals = [(workload.source, error) for error in target.kind.admission_errors(workload)]
    except FieldError as error:
        return LiveLintResult(not_checked=[f"{target.title} wasn't linted: {error.cause}"])

    admission = AdmissionResult([workload], related, [*refusals], [])
    findings = _lint(admission, workload, containers, reader)
    later_errors = {finding.code for finding in findings if finding.severity == "error" and workload.ranks.makes_groups}
    if later_errors:  # A leader's name may be written out, say, and so be right for the first group only.
        first_group = [pod for pod in pods if pod.group == pods[0].group]
        first_containers = _plan(workload, related, first_group, is_sample, reader)
        later_errors -= {finding.code for finding in _lint(admission, workload, first_containers, reader)}

    not_checked = []
    if is_sample:
        not_checked.append(f"{target.title} is large, so the lint didn't compare its pods with each other")
    return LiveLintResult(
        _with_fields(findings, objects),
        pods_meet=any(container.meets_peers for container in containers),
        needs_names=_needed_names(containers),
        ranks=_ranks(workload, containers),
        not_checked=not_checked,
        launchers_give_up=_launchers_give_up(containers),
        first_host=pods[0].hostname if pods else "",
        only_in_later_groups=later_errors,
    )


def _read_related_objects(data: Data, reader: ClusterReader) -> Iterator[KubeObject]:
    namespace = data["metadata"]["namespace"]
    for kind, resource in (("Service", SERVICES), ("NetworkPolicy", _NETWORK_POLICIES)):
        for item in reader.items_in(resource, namespace) or []:
            yield as_object(kind, resource.api_version, item)
    if namespace_object := reader.get(NAMESPACES, None, namespace):
        yield as_object("Namespace", "v1", namespace_object)
    names = dict.fromkeys(_config_maps_in(data["spec"]))
    for name in islice(names, _MAX_CONFIG_MAPS):
        if config_map := reader.get(_CONFIG_MAPS, namespace, name):
            yield as_object("ConfigMap", "v1", config_map)


def _config_maps_in(value: Any) -> Iterator[str]:
    """Yields the name of every ConfigMap that is referred to anywhere in this JSON value."""
    if isinstance(value, list):
        for child in value:
            yield from _config_maps_in(child)
    elif isinstance(value, dict):
        for key, child in value.items():
            is_reference = key in ("configMap", "configMapRef", "configMapKeyRef") and isinstance(child, dict)
            if is_reference and child.get("name"):
                yield child["name"]
            else:
                yield from _config_maps_in(child)


def _pods_to_plan(workload: Workload) -> tuple[list[FakePod], bool]:
    """Returns the pods to plan, and whether they are only a sample of their groups.

    Two whole groups show all that more would. Of a large one, a few pods of each template must do.
    """
    count = workload.count()
    if workload.ranks.makes_groups:
        count = min(count, 2 * workload.ranks.first_group_size())
    pods = islice(workload.pods(), count)
    if count <= _MAX_PODS:
        return list(pods), False
    sample = []
    count_by_template = Counter[str]()
    for pod in pods:
        count_by_template[pod.template.title] += 1
        if count_by_template[pod.template.title] <= _SAMPLES_PER_TEMPLATE:
            sample.append(pod)
    return sample, True


def _plan(
    workload: Workload, related: RelatedObjects, pods: Sequence[FakePod], is_sample: bool, reader: ClusterReader
) -> list[PlannedContainer]:
    containers = []
    for title, template_planners in planners(workload, related).items():
        template_pods = [pod for pod in pods if pod.template.title == title]
        for planner in template_planners:
            for pod in template_pods:
                planner.plan(pod)
            container = planner.result()
            if is_sample:  # The rules that compare a job's pods with each other need all of them.
                container = replace(container, jobs={})
            if container.lacks_role and _may_have_role(container, reader):
                container = replace(container, lacks_role=None)
            containers.append(container)
    return containers


def _may_have_role(container: PlannedContainer, reader: ClusterReader) -> bool:
    """Returns whether the pod may read its owner, or that can't be checked.

    Roles are many, and often forbidden, so they are read only for a pod that needs one.
    """
    owner = container.lacks_role
    assert owner
    objects = []
    for kind in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"):
        resource = Resource(_RBAC_VERSION, f"{kind.lower()}s", is_namespaced=not kind.startswith("Cluster"))
        items = reader.items_in(resource, owner.namespace)
        if items is None:
            return True
        objects += [as_object(kind, _RBAC_VERSION, item) for item in items]
    account = container.template.spec["serviceAccountName"].text("default")
    return RelatedObjects(objects).may_get(account, owner)


def _lint(
    admission: AdmissionResult, workload: Workload, containers: Sequence[PlannedContainer], reader: ClusterReader
) -> Sequence[Finding]:
    ignored_codes = []
    if reader.is_unreadable(SERVICES):
        ignored_codes.append("service-missing")
    return lint.findings(admission, [PlannedWorkload(workload, tuple(containers))], ignored_codes)


def _with_fields(findings: Sequence[Finding], objects: Sequence[KubeObject]) -> list[LiveFinding]:
    roots = {item.node.file: item.node for item in objects}
    return [LiveFinding(finding._replace(line=0), field_at(roots[finding.file], finding.line)) for finding in findings]


def _needed_names(containers: Sequence[PlannedContainer]) -> str:
    users_of_names = [container for container in need_names(containers) if container.meets_peers]
    if not users_of_names:
        return ""
    for container in users_of_names:
        if any(launch.wait == "all" for launch in container.launches):
            return "all"
    return "leader"


def _ranks(workload: Workload, containers: Sequence[PlannedContainer]) -> dict[str, int]:
    """Returns lwsboot's rank for each host, if it makes one group of all the workload's pods."""
    if workload.ranks.makes_groups:
        return {}
    by_leader = {}
    for container in containers:
        for launch in container.launches:
            by_leader[launch.group.leader] = launch.group
    for group in by_leader.values():
        if group.size == workload.count():
            return {member.host: rank for rank, member in enumerate(group.members)}
    return {}


def _launchers_give_up(containers: Sequence[PlannedContainer]) -> bool:
    used = [frameworks.named(name) for container in containers for name in container.launchers]
    return (
        bool(used)
        and all(framework.command_line.is_launcher for framework in used)
        and not any(container.parsed_command.is_endless for container in containers)
    )
