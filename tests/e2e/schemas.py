"""Holds plan's tables of fields against the cluster's own schemas."""

import json
import re

from lwsboot.tools.manifest.admission.schema import Fields, ListOf, MapOf
from tests.e2e.kube import Namespace

AFTER_LWS_0_10 = {"groupIdentity", "scheduling", "maxGroupRestarts", "restartBackoff"}
ONLY_IN_KUBERNETES_1_35 = {"workloadRef"}  # The MPI Operator's schema has it.


def differences(ours, theirs, schemas, path=""):
    """Between one of plan's tables and an OpenAPI schema."""
    while reference := theirs.get("$ref") or theirs.get("allOf", [{}])[0].get("$ref"):
        theirs = schemas[reference.rpartition("/")[2]]
    kind = theirs.get("type", "either")
    if isinstance(ours, Fields):
        known = theirs.get("properties", {})
        yield from (f"{path}.{name} is missing" for name in known.keys() - ours.known.keys())
        # Of all the schemas here, JobSet's has the newest pods. A CRD keeps only a part of a template's metadata.
        if not schemas and not re.search(r"metadata$|(leader|worker)Template\.spec", path):
            extra = ours.known.keys() - known.keys() - AFTER_LWS_0_10 - ONLY_IN_KUBERNETES_1_35
            yield from (f"{path}.{name} is none" for name in extra)
        for name in known.keys() & ours.known.keys():
            yield from differences(ours.known[name], known[name], schemas, f"{path}.{name}")
    elif isinstance(ours, ListOf):
        if not schemas and list(ours.keys) != theirs.get("x-kubernetes-list-map-keys", []):
            yield f"{path} has other keys"
        yield from differences(ours.item, theirs["items"], schemas, path)
    elif isinstance(ours, MapOf):
        yield from differences(ours.value, theirs["additionalProperties"], schemas, path)
    elif ours:
        if kind != {"text": "string", "number": "integer", "boolean": "boolean"}.get(ours.kind, "either"):
            yield f"{path} is of the type {kind}"
        if not schemas and "enum" in theirs and set(theirs["enum"]) != set(ours.choices):
            yield f"{path} is one of {theirs['enum']}"


def differences_of(kind):
    cluster, (group, _, version) = Namespace(""), kind.api_version.partition("/")
    if kind.is_custom:
        crd = json.loads(cluster.kubectl("get", "crd", f"{kind.plural}.{group}", "-o", "json"))
        (served,) = [each["schema"]["openAPIV3Schema"] for each in crd["spec"]["versions"] if each["name"] == version]
        return sorted(differences(kind.spec_fields, served["properties"]["spec"], {}))
    document = json.loads(cluster.kubectl("get", "--raw", f"/openapi/v3/apis/{kind.api_version}"))
    schemas = document["components"]["schemas"]
    return sorted(differences(kind.spec_fields, schemas[f"io.k8s.api.{group}.{version}.{kind.name}Spec"], schemas))
