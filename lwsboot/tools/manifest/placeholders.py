"""Fills the placeholders in a file that is meant for envsubst, sed or a template engine, so that it can be planned.

A placeholder in a name becomes a valid name, and one in a number becomes a number. Like those tools, the filling
replaces it throughout its file. One that stands only in a command or a variable becomes an unknown value.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import NamedTuple

from lwsboot.core.base.masking import secrets_in
from lwsboot.core.base.secret_values import looks_secret
from lwsboot.tools.manifest import kinds, loading
from lwsboot.tools.manifest.admission import checks, schema
from lwsboot.tools.manifest.admission.schema import Fields, ListOf, MapOf, Scalar
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.skipped_objects import is_helm_template
from lwsboot.tools.manifest.tree import FieldError, Node

# Shells and the kubelet read these forms too, so in a command they show nothing.
_VARIABLE = r"\$\{(?P<braced>[A-Za-z_]\w*)(?::?[-=][^${}]*)?\}|\$(?P<bare>[A-Za-z_]\w*)|\$\((?P<kubelet>[A-Za-z_]\w*)\)"
_MARKED = (
    r"__(?P<underscores>[A-Z][A-Z0-9_]*?)__"
    r"|<(?P<angles>[A-Za-z][-\w]*(?: [-\w]+){0,5})>"
)
_ONLY_IN_FIELDS = (
    r"\{\{ *(?P<braces>[.\w]+)[^{}]*\}\}|[%@{](?P<enclosed>[A-Za-z_]\w+)[%@}]"
    r"|(?<![\w$])(?P<capitals>[A-Z]+(?:_[A-Z]+)+|PLACEHOLDER|CHANGEME|REPLACEME|TODO|XXX+)(?!\w)"
)
_PLACEHOLDER = re.compile(f"{_VARIABLE}|{_MARKED}|{_ONLY_IN_FIELDS}")
_IN_PLACE_OF_A_NUMBER = re.compile(
    r"[A-Z]|[A-Z]*(NUM|COUNT|SIZE|NODES|GPUS|REPLICAS|WORKERS|PORT)[A-Z]*"
    r"|(?i:[-\w]*(template|placeholder|replace|change.?me|todo|xxx|your)[-\w]*)"
)
# In a name, one of these is a mistake: nothing expands it there. And the command needs it as it is.
_SET_IN_THE_POD = re.compile(r"\$\(?(LWS_(LEADER_ADDRESS|WORKER_INDEX)|JOB_COMPLETION_INDEX|HOSTNAME|LWSBOOT_\w+)\)?")

# The text under these keys can have no capitals. Under the next ones, and in the mappings, it can.
_DNS_NAMES = {"name", "generateName", "namespace", "serviceName", "subdomain", "hostname", "serviceAccountName"}
_DNS_NAMES |= {"serviceAccount", "priorityClassName", "schedulerName", "runtimeClassName", "claimName", "queue"}
_OTHER_NAMES = {"image", "key"}
_MAPS_OF_NAMES = {"labels", "matchLabels", "selector", "nodeSelector"}
_COMMANDS = {"command", "args", "value"}
_SERVICE_PORTS = schema.fields({"ports": ListOf(schema.fields({"port nodePort": Scalar("number")}))})

_NUMBERS = ("2", "16")  # The second is above the usual number of devices in a pod, so a comparison with that changes.


class Placeholder(NamedTuple):
    """One placeholder, at its first place in a file."""

    text: str
    node: Node
    stand_in: str
    other_stand_in: str = ""  # A number or a choice has one, so that `plan` can tell what depends on the value.

    @property
    def is_number(self) -> bool:
        """Whether it stands for a number or a quantity."""
        return self.stand_in == _NUMBERS[0]


class Filling:
    """The placeholders of some objects."""

    def __init__(self, objects: Sequence[KubeObject]) -> None:
        self._objects = objects
        self._by_file: dict[str, dict[str, Placeholder]] = defaultdict(dict)  # The inner key is `_name_of` one.
        for source in objects:
            for name, placeholder in _placeholders_of(source):
                self._add(self._by_file[source.node.file], name, placeholder)

    @staticmethod
    def _add(found: dict[str, Placeholder], name: str, placeholder: Placeholder) -> None:
        if name in found and (found[name].is_number or not placeholder.is_number):  # A number suits a name too.
            return
        is_taken = any(other.stand_in == placeholder.stand_in for other in found.values())
        if is_taken and placeholder.stand_in.endswith("-xx"):
            placeholder = placeholder._replace(stand_in=f"{placeholder.stand_in}{len(found)}")
        found[name] = placeholder

    @property
    def placeholders(self) -> list[Placeholder]:
        """All placeholders that were found."""
        return [placeholder for found in self._by_file.values() for placeholder in found.values()]

    def objects(self, with_other_stand_ins: bool = False) -> list[KubeObject]:
        """Returns the objects with their placeholders filled."""
        filled = []
        for source in self._objects:
            found = self._by_file.get(source.node.file)
            if found and not is_helm_template(source):
                stand_ins = {name: placeholder.stand_in for name, placeholder in found.items()}
                if with_other_stand_ins:
                    stand_ins |= {name: each.other_stand_in for name, each in found.items() if each.other_stand_in}
                source = next(loading.objects([_filled(source.node, stand_ins)], source.namespace), source)
                source = source._replace(stand_ins=tuple(stand_ins.items()))
            filled.append(source)
        return filled


def _placeholders_of(source: KubeObject) -> Iterator[tuple[str, Placeholder]]:
    """Only a workload and its Services are searched, since `plan` judges no other object."""
    try:
        kind = kinds.kind_of(source)
    except FieldError:
        return
    if source.kind == "Service":
        yield from _search(source.node["spec"], _SERVICE_PORTS, "")
    elif kind and not is_helm_template(source):
        found = list(_search(source.node, checks.fields_of(kind), ""))
        secrets = set()
        if found:
            secrets = set(_secrets_in(source.node))
        for name, placeholder in found:
            # Filling a part of a secret would keep it from being masked.
            if name.startswith("$") or not any(placeholder.text in secret for secret in secrets):
                yield name, placeholder


def _secrets_in(node: Node) -> Iterator[str]:
    if isinstance(node.value, str):
        yield from secrets_in(node.value)
    elif isinstance(node.value, dict):
        name, value = node["name"].value, node["value"].value
        if isinstance(name, str) and isinstance(value, str) and looks_secret(name):
            yield value
        for child in node.value.values():
            yield from _secrets_in(child)
    else:
        for child in node.value or ():
            yield from _secrets_in(child)


def _search(node: Node, expected: schema.Type, parent_key: str) -> Iterator[tuple[str, Placeholder]]:
    """`parent_key` is the key of the nearest mapping or list around the node."""
    if isinstance(expected, Scalar) and (expected.kind != "text" or expected.choices):
        yield from _in_typed_field(node, expected)
    elif isinstance(node.value, str) or isinstance(expected, Scalar):
        yield from _in_text(node, parent_key)
    elif isinstance(node.value, list):
        item_type = expected.item if isinstance(expected, ListOf) else None
        for item in node.value:
            yield from _search(item, item_type, node.key)
    elif isinstance(node.value, dict):
        for key, child in node.value.items():
            yield from _in_key(key, child, node.key)
            yield from _search(child, _type_of_field(expected, key), node.key or parent_key)


def _type_of_field(expected: schema.Type, key: str) -> schema.Type:
    if isinstance(expected, Fields):
        return expected.known.get(key)
    if isinstance(expected, MapOf):
        return expected.value
    return None


def _in_typed_field(node: Node, expected: Scalar) -> Iterator[tuple[str, Placeholder]]:
    text = _text_of(node)
    stand_ins = _NUMBERS
    if expected.choices:
        stand_ins = (expected.choices[0], expected.choices[-1])
    elif expected.kind == "boolean":
        stand_ins = ("false", "true")
    if text.replace("_", "").lower() in map(str.lower, expected.choices):  # It is right, or misspelt.
        return
    for match in _PLACEHOLDER.finditer(text):
        yield _name_of(match), Placeholder(match[0], node, *stand_ins)
    if expected.kind in ("number", "quantity") and _IN_PLACE_OF_A_NUMBER.fullmatch(text):
        yield text, Placeholder(text, node, *stand_ins)


def _in_text(node: Node, parent_key: str) -> Iterator[tuple[str, Placeholder]]:
    is_a_variable = parent_key in ("env", "secretKeyRef", "configMapKeyRef", "httpHeaders", "items")
    is_a_dns_name = node.key in _DNS_NAMES and not is_a_variable and parent_key not in _MAPS_OF_NAMES
    is_another_name = parent_key in _MAPS_OF_NAMES or (node.key in _OTHER_NAMES and not is_a_variable)
    is_in_command = (node.key or parent_key) in _COMMANDS
    text = _text_of(node)
    if not (is_a_dns_name or is_another_name or "__" in text or "<" in text):  # Scripts are long.
        return
    for match in _PLACEHOLDER.finditer(text):
        name = _name_of(match)
        if _SET_IN_THE_POD.fullmatch(name):
            continue
        if is_a_dns_name or (is_another_name and not match["capitals"]):
            yield name, Placeholder(match[0], node, _as_dns_label(name))
        elif is_in_command and _is_surely_a_placeholder(match):
            yield name, Placeholder(match[0], node, f"$({'_'.join(_words_of(name)).upper()})")


def _in_key(key: str, child: Node, parent_key: str) -> Iterator[tuple[str, Placeholder]]:
    if parent_key not in (*_MAPS_OF_NAMES, "annotations", "limits", "requests"):
        return
    for match in _PLACEHOLDER.finditer(key):
        if match["capitals"] and parent_key not in ("limits", "requests"):  # Such a key is valid.
            continue
        stand_in = _as_dns_label(_name_of(match))
        if parent_key in ("limits", "requests") and "/" not in key:
            stand_in = f"example.com/{stand_in}"
        yield _name_of(match), Placeholder(match[0], child, stand_in)


def _is_surely_a_placeholder(match: re.Match[str]) -> bool:
    """Returns whether it is one even in a command, where `<think>` or `<EOS>` may be a model's token."""
    words = match["angles"] or ""
    has_several_capitals = words.isupper() and len(_words_of(words)) > 1
    return bool(match["underscores"]) or has_several_capitals or words.lower().startswith(("your", "my-", "my_"))


def _name_of(match: re.Match[str]) -> str:
    """Returns a text that is equal for all spellings of one placeholder, such as $NAME and ${NAME}."""
    if variable := match["braced"] or match["bare"]:
        return f"${variable}"
    return match[0]


def _words_of(name: str) -> list[str]:
    return re.findall(r"[a-z][a-z0-9]*", name.lower())


def _as_dns_label(name: str) -> str:
    """Returns a name that is valid everywhere, and short enough for any limit. Its ending shows that it is made up."""
    return ("-".join(_words_of(name))[:10].strip("-") or "name") + "-xx"


def _text_of(node: Node) -> str:
    """Returns a scalar's text. YAML takes a placeholder such as {replicas} for a mapping with one key."""
    if isinstance(node.value, str):
        return node.value
    if isinstance(node.value, dict) and not node.is_bare and len(node.value) == 1:
        ((key, child),) = node.value.items()
        if child.value is None:
            return f"{{{key}}}"
    return ""


def _filled(node: Node, stand_ins: Mapping[str, str], parent_key: str = "") -> Node:
    """Returns a copy of the node with the stand-ins in place of their placeholders."""
    filled = copy(node)
    text = _text_of(node)
    is_name_of_variable = parent_key == "env" and node.key == "name" and "$" not in text
    if text in stand_ins and not is_name_of_variable:
        filled.value = stand_ins[text]
        filled.is_bare = node.is_bare or isinstance(node.value, dict)
    elif isinstance(node.value, str) and not is_name_of_variable:
        filled.value = _filled_text(node.value, stand_ins)
    elif isinstance(node.value, list):
        filled.value = [_filled(item, stand_ins, node.key) for item in node.value]
    elif isinstance(node.value, dict):
        filled.value = {
            _filled_text(key, stand_ins): _filled(child, stand_ins, node.key or parent_key)
            for key, child in node.value.items()
        }
    filled.was_placeholder = isinstance(filled.value, str) and filled.value != node.value
    return filled


def _filled_text(text: str, stand_ins: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: stand_ins.get(_name_of(match), match[0]), text)
