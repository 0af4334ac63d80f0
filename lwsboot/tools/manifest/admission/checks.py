"""Finds what the API server or a webhook would refuse, or would accept and then fail to create.

`check_object` checks an object as it is sent. `check_workload` checks one workload, and an object may hold several.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from lwsboot.core.base import limits
from lwsboot.tools.manifest.admission import field_types, names, pod, schema
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.manifest.kinds.contract.kind import Kind
from lwsboot.tools.manifest.kinds.contract.pods import DOMAIN, Template
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import FieldError, Node

# After a finding with one of these codes, a workload's pods can't be worked out.
UNPLANNABLE = ("invalid-name", "subgroup-size", "coordinator", "not-indexed", "variable-too-long")
_LONGEST_HOSTNAME = 64  # This is the kernel's limit.


def is_patch(source: KubeObject, workloads: Sequence[Workload]) -> bool:
    """Returns whether the object only changes a few fields of one that is elsewhere, as a Kustomize patch does."""
    spec = source.node["spec"]
    if not spec or _holds_template(spec):
        return False
    return not any(template.node for workload in workloads for template in workload.templates())


def _holds_template(node: Node) -> bool:
    """Returns whether there is a template at any depth, even a misspelt or misplaced one."""
    if isinstance(node.value, dict):
        return any(key.lower().endswith("template") or _holds_template(child) for key, child in node.value.items())
    if isinstance(node.value, list):
        return any(_holds_template(item) for item in node.value)
    return False


def fields_of(kind: Kind) -> schema.Fields:
    """Returns the types of the fields in a whole object of this kind."""
    return field_types.of_object(kind.api_version, field_types.of_spec(kind.label) or kind.spec_fields)


def check_object(source: KubeObject, kind: Kind) -> Iterator[Finding]:
    """Yields what is wrong with an object's fields and metadata, and what its kind refuses in the object as a whole."""
    yield from schema.check(source.node, fields_of(kind), kind.is_custom)
    yield from names.metadata(source.node["metadata"])
    yield from kind.object_admission_errors(source)


def check_workload(workload: Workload, kind: Kind) -> Iterator[Finding]:
    """Yields what is wrong with a workload's pod templates and names. Raises FieldError if it can't be read further."""
    claimed_volumes = {claim["metadata"]["name"].text() for claim in workload.additions.volume_claims()}
    for template in workload.templates():
        added_volumes = claimed_volumes.union(workload.additions.volume_names(template))
        containers = template.spec["containers"]
        if not list(containers):
            raise FieldError(containers, "a list of containers")
        yield from names.metadata(template.node["metadata"])
        yield from pod.check(template.spec, added_volumes)
        yield from _check_subdomain(workload, template)
        yield from _check_full_hostnames(workload, template)
    metadata = workload.source.node["metadata"]
    yield from names.dns_label(metadata["name"], workload.name, "the name", first_letter=workload.dns.makes_service)
    yield from names.dns_label(metadata["namespace"], workload.namespace, "the namespace", first_letter=False)
    yield from kind.admission_errors(workload)


def _check_subdomain(workload: Workload, template: Template) -> Iterator[Finding]:
    if template.subdomain and not workload.dns.makes_service:
        node = workload.dns.subdomain_field(template)
        yield from names.dns_label(node, template.subdomain, "the subdomain", first_letter=False)


def _check_full_hostnames(workload: Workload, template: Template) -> Iterator[Finding]:
    """Yields a finding if setHostnameAsFQDN gives one of the template's pods too long a hostname."""
    setting = template.spec["setHostnameAsFQDN"]
    if not setting.is_true():
        return
    full_names = (
        f"{planned.hostname}.{planned.subdomain}.{workload.namespace}.svc.{DOMAIN}"
        for planned in islice(workload.pods(), limits.PLAN_PODS)
        if planned.template.title == template.title and planned.subdomain  # Without one, the field is ignored.
    )
    longest = max(full_names, key=len, default="")
    yield from names.too_long(setting, longest, _LONGEST_HOSTNAME, "the hostname")
