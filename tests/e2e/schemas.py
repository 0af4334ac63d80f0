"""Generates the field types that `plan` checks from the cluster's OpenAPI and CRD schemas. `make fields` runs it.

The format is described in lwsboot/tools/manifest/admission/field_types.py. Kubernetes' own types keep their names, and
a CRD's types are named by their path. A CRD holds its own copy of each Kubernetes type that it uses, from whichever
release it was built with. All copies of a type are merged into one, which accepts whatever any of them does.
"""

import json
import sys
from pathlib import Path
from typing import NamedTuple

import yaml

from lwsboot.tools.manifest.admission.field_types import DATA_FILE, METADATA_TYPE, spec_type_name
from lwsboot.tools.manifest.kinds import KINDS
from tests.e2e.kube import Namespace

AMENDMENTS = yaml.safe_load(Path(__file__).with_name("schema_amendments.yaml").read_text())
SPEC_TYPES = [spec_type_name(kind.label) for kind in KINDS]
SCALAR_TYPES = {"string": "text", "integer": "number", "boolean": "boolean"}
INTEGER_LIMITS = {"int32": 2**31, "int64": 2**63}


class Schemas(NamedTuple):
    """The schemas that a cluster serves for lwsboot's kinds, each under the name of its type."""

    built_in: dict
    custom: dict  # The schema of each CRD's `spec`.


def read_schemas():
    """Returns the cluster's schemas. A kind is left out if its CRD is absent, or is a stand-in without fields."""
    cluster = Namespace("")
    crds = {crd["metadata"]["name"]: crd for crd in cluster.get("crd")}
    schemas = Schemas({}, {})
    for kind in KINDS:
        if not kind.is_custom:
            document = json.loads(cluster.kubectl("get", "--raw", f"/openapi/v3/apis/{kind.api_version}"))
            for full_name, schema in document["components"]["schemas"].items():
                schemas.built_in[full_name.rpartition(".")[2]] = schema
        elif crd := crds.get(f"{kind.plural}.{kind.api_group}"):
            versions = {version["name"]: version for version in crd["spec"]["versions"]}
            root = versions[kind.api_version.partition("/")[2]]["schema"]["openAPIV3Schema"]
            if "properties" in root:
                schemas.custom[spec_type_name(kind.label)] = root["properties"]["spec"]
    return schemas


class Converter:
    """Collects types from schemas. Built-in ones must come first, since they name the types inside a CRD's copies."""

    def __init__(self, built_in):
        self.types = {}
        self.published_choices = {}  # The enums of built-in types, which count only where an amendment says so.
        self._built_in = built_in

    def add_built_in(self, name):
        """Adds one of Kubernetes' own types, and those that it holds."""
        if name not in self.types:
            self._add_object(name, self._built_in[name], is_built_in=True)

    def add_custom(self, name, schema):
        """Adds a CRD's type, and those that it holds."""
        self._add_object(name, schema, is_built_in=False)

    def _add_object(self, name, schema, is_built_in):
        fields = self.types.setdefault(name, {})
        required = self._required(name, schema)
        for key, field_schema in schema["properties"].items():
            path = f"{name}.{key}"
            field = self._convert(field_schema, path, fields.get(key, {}))
            if key in required:
                field["required"] = True
            if is_built_in and "choices" in field:
                self.published_choices[path] = field.pop("choices")
            if key in fields:
                field = loosest(path, fields[key], field)
            fields[key] = field

    def _required(self, name, schema):
        """Returns the fields without which the API server refuses an object of this type."""
        # Kubernetes' own types are validated in Go, where an absent field is a zero value, and often a valid one.
        # Under a CRD, a mutating webhook writes those zero values into the object before the schema is applied.
        if name.partition(".")[0] in self._built_in:
            return []
        return [key for key in schema.get("required", ()) if "default" not in schema["properties"][key]]

    def _convert(self, schema, path, earlier):
        """Returns a schema as a field. `earlier` is the same field in the copies so far, and may name its type."""
        reference = schema.get("$ref") or schema.get("allOf", [{}])[0].get("$ref")
        if reference:
            return self._convert_reference(reference.rpartition(".")[2], path)
        if schema.get("x-kubernetes-preserve-unknown-fields"):
            return {"type": "any"}
        if schema.get("type") == "array":
            items = self._convert(schema["items"], path, earlier.get("items", {}))
            return {"type": "list", "items": items, **list_rules(schema)}
        if "additionalProperties" in schema:
            values = self._convert(schema["additionalProperties"], path, earlier.get("items", {}))
            return {"type": "map", "items": values}
        if schema.get("type") != "object":
            return scalar(schema)
        name = AMENDMENTS["copies"].get(path, path)
        if earlier.get("type") in self.types:
            name = earlier["type"]
        if name in self._built_in:
            self.add_built_in(name)
        if "properties" in schema:
            self.add_custom(name, schema)
        if name in self.types:
            return {"type": name}
        return {"type": "any"}

    def _convert_reference(self, name, path):
        if name == "Quantity":
            return {"type": "quantity"}
        if "properties" not in self._built_in[name]:
            return self._convert(self._built_in[name], path, {})
        self.add_built_in(name)
        return {"type": name}


def list_rules(schema):
    """Returns the keys of a list and the bounds of its length."""
    rules = {}
    if "x-kubernetes-list-map-keys" in schema:
        rules["keys"] = schema["x-kubernetes-list-map-keys"]
    if schema.get("minItems"):
        rules["fewest"] = schema["minItems"]
    if "maxItems" in schema:
        rules["most"] = schema["maxItems"]
    return rules


def scalar(schema):
    """Returns a scalar's type, with its choices or its range."""
    if schema.get("x-kubernetes-int-or-string") or schema.get("format") == "int-or-string":
        # In a CRD, only its pattern tells a quantity from a port or a percentage.
        if "[KMGTPE]i" in schema.get("pattern", ""):
            return {"type": "quantity"}
        return {"type": "number or text"}
    field = {"type": SCALAR_TYPES.get(schema.get("type"), "any")}
    if field["type"] == "text" and "enum" in schema:
        field["choices"] = schema["enum"]
    if field["type"] == "number" and ("minimum" in schema or "maximum" in schema):
        limit = INTEGER_LIMITS[schema.get("format", "int64")]
        field["low"] = schema.get("minimum", -limit)
        field["high"] = schema.get("maximum", limit - 1)
    return field


def loosest(path, first, second):
    """Returns a field that accepts whatever either copy of it does. It keeps only the rules on which they agree."""
    if first["type"] != second["type"]:
        raise SystemExit(f"{path} is {first['type']} in one schema and {second['type']} in another")
    field = {rule: value for rule, value in first.items() if second.get(rule) == value}
    if "items" in first:
        field["items"] = loosest(path, first["items"], second["items"])
    return field


def amend(types, published_choices):
    """Merges the amendments into the types, and returns the paths of those that had no effect."""
    unused = []
    for amendment in AMENDMENTS["amendments"]:
        for name, fields in amendment.get("add", {}).items():
            for key, field in fields.items():
                if key in types.setdefault(name, {}):
                    unused.append(f"{name}.{key}")
                else:
                    types[name][key] = dict(field)
        for path in amendment.get("fields", ()):
            name, _, key = path.rpartition(".")
            if key not in types.get(name, {}):
                unused.append(path)
                continue
            rules = dict(amendment["set"])
            if rules.get("choices") == "published":
                rules["choices"] = published_choices[path]
            types[name][key] = with_rules(types[name][key], rules)
    return unused


def with_rules(field, rules):
    """Returns a field with these rules set. A null removes a rule, and a type replaces the whole field."""
    if "type" in rules:
        return rules
    return {rule: value for rule, value in (field | rules).items() if value is not None}


def reachable(types, roots):
    """Returns the types that the roots hold at any depth, and the roots themselves."""
    kept = {}
    pending = list(roots)
    while pending:
        name = pending.pop()
        if name in kept or name not in types:
            continue
        kept[name] = types[name]
        for field in types[name].values():
            while "items" in field:
                field = field["items"]
            pending.append(field["type"])
    return kept


def generate(schemas):
    """Returns the types of all kinds that have a schema or amendments, and the paths of unused amendments."""
    converter = Converter(schemas.built_in)
    roots = [METADATA_TYPE, *SPEC_TYPES]
    for name in roots:
        if name in schemas.built_in:
            converter.add_built_in(name)
    for name, schema in schemas.custom.items():
        converter.add_custom(name, schema)
    unused = amend(converter.types, converter.published_choices)
    return reachable(converter.types, roots), unused


def as_json(types):
    """Returns the text of the data file. It is sorted and has one field on each line, so that a diff is readable."""
    blocks = []
    for name, fields in sorted(types.items()):
        lines = [f"  {json.dumps(key)}: {json.dumps(ordered(field))}" for key, field in sorted(fields.items())]
        blocks.append(f"{json.dumps(name)}: {{\n" + ",\n".join(lines) + "\n}")
    return "{\n" + ",\n".join(blocks) + "\n}\n"


def ordered(field):
    """Returns a field with its type first, and its rules in alphabetical order."""
    return {"type": field["type"], **dict(sorted(field.items()))}


def by_path(types):
    """Returns the fields of all types, each under TYPE.FIELD."""
    return {f"{name}.{key}": field for name, fields in types.items() for key, field in fields.items()}


def main():
    """Rewrites the data file from the cluster that kubectl points at."""
    types, unused = generate(read_schemas())
    committed = json.loads(DATA_FILE.read_text())
    lost = [name for name in SPEC_TYPES if name in committed and name not in types]
    if lost:
        raise SystemExit(f"the cluster has no schema for {', '.join(lost)}; `make fields` installs all CRDs")
    for path in unused:
        print(f"schema_amendments.yaml: the amendment of {path} has no effect; remove it", file=sys.stderr)
    DATA_FILE.write_text(as_json(types))


if __name__ == "__main__":
    main()
