"""The fields of each kind and their types. They are read from field_types.json, which `make fields` generates.

The file maps the name of a type to its fields. Each field has a `type`, and may have rules:

- `text`, `number`, `boolean`, `number or text` and `quantity` may have the attributes of a `Scalar`.
- `list` and `map` describe their entries under `items`. A list may have the attributes of a `ListOf`.
- `any` isn't checked, and every other type is the name of one in the file.
- Any field may be `required`, or `common`, which makes it the first choice in the hint for a misplaced field.
"""

import json
from functools import cache
from math import inf
from pathlib import Path
from typing import Any

from lwsboot.tools.manifest.admission.schema import Fields, ListOf, MapOf, Scalar, Type

DATA_FILE = Path(__file__).with_name("field_types.json")
METADATA_TYPE = "ObjectMeta"


def spec_type_name(kind_label: str) -> str:
    """Returns the name under which the file holds a kind's `spec`, such as JobSetSpec."""
    return kind_label.replace(" ", "") + "Spec"


def of_spec(kind_label: str) -> Fields | None:
    """Returns the fields of a kind's `spec`, or None if none were generated for it."""
    name = spec_type_name(kind_label)
    if name not in _definitions():
        return None
    return named(name)


def of_object(api_version: str, spec: Fields | None) -> Fields:
    """Returns the fields of a whole object that has this `spec`."""
    known: dict[str, Type] = {
        "apiVersion": Scalar("text", choices=(api_version,)),
        "kind": Scalar("text"),
        "metadata": named(METADATA_TYPE),
        "spec": spec,
        "status": None,
    }
    return Fields(known, required=())


@cache
def named(name: str) -> Fields:
    """Returns the fields of a type in the file, such as PodTemplateSpec."""
    definition = _definitions()[name]
    common_first = sorted(definition, key=lambda key: not definition[key].get("common"))
    known = {key: _type_of(definition[key]) for key in common_first}
    required = tuple(key for key, field in definition.items() if field.get("required"))
    return Fields(known, required)


@cache
def _definitions() -> dict[str, dict[str, Any]]:
    definitions: dict[str, dict[str, Any]] = json.loads(DATA_FILE.read_bytes())
    return definitions


def _type_of(field: dict[str, Any]) -> Type:
    name = field["type"]
    if name == "any":
        return None
    if name == "map":
        return MapOf(_type_of(field["items"]))
    if name == "list":
        return ListOf(
            _type_of(field["items"]),
            keys=tuple(field.get("keys", ())),
            only_custom=field.get("only_custom", True),
            fewest=field.get("fewest", 0),
            most=field.get("most", inf),
        )
    if name in _definitions():
        return named(name)
    return Scalar(name, tuple(field.get("choices", ())), field.get("low", -inf), field.get("high", inf))
