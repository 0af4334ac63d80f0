"""`plan`'s lint on live objects, among the Services, policies, ConfigMaps and Roles that are really there."""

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
from lwsboot.tools.status.cluster_reader import NAMESPACES, ClusterReader
from lwsboot.tools.status.discovery import FoundWorkload
from lwsboot.tools.status.objects import as_object, field_at

SERVICES = Resource("v1", "services")
_POLICIES = Resource("networking.k8s.io/v1", "networkpolicies")
_CONFIG_MAPS = Resource("v1", "configmaps")
_RBAC = "rbac.authorization.k8s.io/v1"
_MOST_PODS, _SAMPLE, _MOST_CONFIG_MAPS = 128, 4, 16


class LiveFinding(NamedTuple):
    finding: Finding  # Its file names the object.
    field: str


class LiveLintResult(NamedTuple):
    findings: Sequence[LiveFinding] = ()
    pods_meet: bool = False
    needs_names: str = ""  # Whose DNS names: `leader` or `all`.
    ranks: Mapping[str, int] = {}  # By host, where lwsboot counts otherwise than the controller.
    not_checked: Sequence[str] = ()
    launchers_give_up: bool = False  # They exit if their peers never come, as torchrun does. Ray waits for ever.
    first_host: str = ""  # A pod of the first group.
    only_in_later_groups: Collection[str] = ()  # The codes of errors that the first group doesn't have.

    @property
    def errors(self) -> set[str]:
        return {each.finding.code for each in self.findings if each.finding.severity == "error"}


def check(subject: FoundWorkload, neighbours: Sequence[FoundWorkload], reader: ClusterReader) -> LiveLintResult:
    workload, title = subject.live.workload, subject.title
    if subject.is_surmised:
        return LiveLintResult(
            not_checked=[f"{title} is pieced together from its {subject.live.part_kind}s, and not linted"]
        )
    if not workload.is_worth_planning():
        return LiveLintResult()
    objects = [*(each.live.workload.source for each in neighbours), *_around(subject.live.data, reader)]
    related = RelatedObjects(objects, is_live=True)
    try:
        pods, is_whole = _pods_to_plan(workload)
        containers = [_with_roles(each, reader) for each in _plan(workload, related, pods, is_whole)]
        refusals = [(workload.source, each) for each in subject.kind.admission_errors(workload)]
    except FieldError as error:
        return LiveLintResult(not_checked=[f"{title} wasn't linted: {error.cause}"])
    ignored = ["service-missing"] if reader.is_forbidden(SERVICES) else []
    admitted = AdmissionResult([workload], related, [*refusals], [])
    found = lint.findings(admitted, [PlannedWorkload(workload, tuple(containers))], ignored)
    only_later = {each.code for each in found if each.severity == "error"} if workload.ranks.makes_groups else set()
    if only_later:  # Such as a leader's name that is written out for the first group.
        first_group = [pod for pod in pods if pod.group == pods[0].group]
        own = tuple(_with_roles(each, reader) for each in _plan(workload, related, first_group, is_whole))
        only_later -= {each.code for each in lint.findings(admitted, [PlannedWorkload(workload, own)], ignored)}
    roots = {each.node.file: each.node for each in objects}
    naming = [each for each in need_names(containers) if each.meets_peers]
    needs_all = any(launch.wait == "all" for each in naming for launch in each.launches)
    return LiveLintResult(
        [LiveFinding(each._replace(line=0), field_at(roots[each.file], each.line)) for each in found],
        pods_meet=any(each.meets_peers for each in containers),
        needs_names="all" if needs_all else "leader" if naming else "",
        ranks=_ranks(workload, containers),
        not_checked=[] if is_whole else [f"{title} is large, so the lint didn't compare its pods with each other"],
        launchers_give_up=_launchers_give_up(containers),
        first_host=pods[0].hostname if pods else "",
        only_in_later_groups=only_later,
    )


def _launchers_give_up(containers: Sequence[PlannedContainer]) -> bool:
    used = [frameworks.named(name) for each in containers for name in each.launchers]
    return (
        bool(used)
        and all(each.command_line.is_launcher for each in used)
        and not any(each.parsed_command.is_endless for each in containers)
    )


def _pods_to_plan(workload: Workload) -> tuple[list[FakePod], bool]:
    """Two whole groups show all that more would. Of a large one, a few pods of each template must do."""
    count = (
        min(workload.count(), 2 * workload.ranks.first_group_size())
        if workload.ranks.makes_groups
        else workload.count()
    )
    if count <= _MOST_PODS:
        return list(islice(workload.pods(), count)), True
    taken, pods = Counter[str](), []
    for pod in islice(workload.pods(), count):
        taken[pod.template.title] += 1
        if taken[pod.template.title] <= _SAMPLE:
            pods.append(pod)
    return pods, False


def _plan(
    workload: Workload, related: RelatedObjects, pods: Sequence[FakePod], is_whole: bool
) -> Iterator[PlannedContainer]:
    for title, own in planners(workload, related).items():
        for planner in own:
            for pod in (each for each in pods if each.template.title == title):
                planner.plan(pod)
            yield planner.result() if is_whole else replace(planner.result(), jobs={})


def _ranks(workload: Workload, containers: Sequence[PlannedContainer]) -> dict[str, int]:
    groups = {launch.group.leader: launch.group for each in containers for launch in each.launches}
    whole = (group for group in groups.values() if not workload.ranks.makes_groups and group.size == workload.count())
    return {member.host: rank for group in islice(whole, 1) for rank, member in enumerate(group.members)}


def _around(data: Data, reader: ClusterReader) -> Iterator[KubeObject]:
    namespace = data["metadata"]["namespace"]
    for kind, resource in (("Service", SERVICES), ("NetworkPolicy", _POLICIES)):
        yield from (as_object(kind, resource.api_version, each) for each in reader.items_in(resource, namespace) or [])
    if found := reader.get(NAMESPACES, None, namespace):
        yield as_object("Namespace", "v1", found)
    for name in islice(dict.fromkeys(_config_maps_in(data["spec"])), _MOST_CONFIG_MAPS):
        if found := reader.get(_CONFIG_MAPS, namespace, name):
            yield as_object("ConfigMap", "v1", found)


def _config_maps_in(value: Any) -> Iterator[str]:
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        if key in ("configMap", "configMapRef", "configMapKeyRef") and isinstance(child, dict) and child.get("name"):
            yield child["name"]
        else:
            yield from _config_maps_in(child)


def _with_roles(container: PlannedContainer, reader: ClusterReader) -> PlannedContainer:
    """Roles are many, and often forbidden, so they are read only for a pod that needs one."""
    if not (owner := container.lacks_role):
        return container
    objects = []
    for kind in ("Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"):
        resource = Resource(_RBAC, f"{kind.lower()}s", is_namespaced=not kind.startswith("Cluster"))
        if (items := reader.items_in(resource, owner.namespace)) is None:
            return replace(container, lacks_role=None)
        objects += [as_object(kind, _RBAC, each) for each in items]
    account = container.template.spec["serviceAccountName"].text("default")
    return replace(container, lacks_role=None) if RelatedObjects(objects).may_get(account, owner) else container
