"""What the API server or a webhook would refuse, or would accept and then fail to create.

`check_object` judges an object as it is sent. `check` judges one workload, of which an object may hold several.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from lwsboot.core.base import limits
from lwsboot.tools.manifest.admission import fields, names, pod, schema
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.manifest.kinds.contract import DOMAIN, Kind, Template, Workload
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import FieldError, Node

UNPLANNABLE = ("invalid-name", "subgroup-size", "coordinator", "not-indexed", "variable-too-long")


def is_patch(source: KubeObject, workloads: Sequence[Workload]) -> bool:
    """A Kustomize patch, say, which changes a few fields of an object that is elsewhere."""
    if not source.node["spec"] or _holds_template(source.node["spec"]):
        return False
    return not any(template.node for workload in workloads for template in workload.templates())


def _holds_template(node: Node) -> bool:
    """Also a misspelt or misplaced one."""
    if isinstance(node.value, dict):
        return any(key.lower().endswith("template") or _holds_template(each) for key, each in node.value.items())
    return isinstance(node.value, list) and any(map(_holds_template, node.value))


def check_object(source: KubeObject, kind: Kind) -> Iterator[Finding]:
    yield from schema.check(source.node, fields.whole_object(kind.api_version, kind.spec_fields), kind.is_custom)
    yield from names.metadata(source.node["metadata"])
    yield from kind.refusals(source)


def check(workload: Workload) -> Iterator[Finding]:
    claimed_volumes = {claim["metadata"]["name"].text() for claim in workload.volume_claims()}
    for template in workload.templates():
        if not list(template.spec["containers"]):
            raise FieldError(template.spec["containers"], "a list of containers")
        yield from names.metadata(template.node["metadata"])
        yield from pod.check(template.spec, claimed_volumes)
        yield from _dns_names(workload, template)
    metadata = workload.source.node["metadata"]
    yield from names.dns_label(metadata["name"], workload.name, "the name", first_letter=workload.makes_service)
    yield from names.dns_label(metadata["namespace"], workload.namespace, "the namespace", first_letter=False)
    yield from workload.refusals()


def _dns_names(workload: Workload, template: Template) -> Iterator[Finding]:
    spec = template.spec
    if template.subdomain and not workload.makes_service:
        node = workload.subdomain_field(template)
        yield from names.dns_label(node, template.subdomain, "the subdomain", first_letter=False)
    if spec["setHostnameAsFQDN"].is_true():
        pods = (each for each in islice(workload.pods(), limits.PLAN_PODS) if each.template.title == template.title)
        full_names = (f"{each.hostname}.{each.subdomain}.{workload.namespace}.svc.{DOMAIN}" for each in pods)
        yield from names.too_long(spec["setHostnameAsFQDN"], max(full_names, key=len, default=""), 64, "the hostname")
