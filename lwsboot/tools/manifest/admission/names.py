"""The rules for names, labels and selectors."""

import re
from collections.abc import Iterator
from hashlib import sha1

from lwsboot.core.base.parsing import is_dns_label
from lwsboot.core.base.wording import quoted
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.tree import RENDER_FIRST, Node

_LABEL = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_LABEL_RULE = "Use at most 63 letters, digits, dashes, underscores and dots, with a letter or digit at each end."


def hashed(*parts: object) -> str:
    """As LWS and JobSet hash a name into a label."""
    return sha1("/".join(map(str, parts)).encode(errors="replace"), usedforsecurity=False).hexdigest()


def advice(text: str, rule: str) -> str:
    return RENDER_FIRST if "{{" in text else "Fill in the placeholder first." if "$" in text else rule


def dns_label(node: Node, name: str, what: str, first_letter: bool = True) -> Iterator[Finding]:
    """Its length is for `too_long` to judge."""
    if not is_dns_label(name[:62] + name[62:][-1:]) or (first_letter and not name[0].isalpha()):
        rule = f"Use lower-case letters, digits and dashes{', starting with a letter' if first_letter else ''}."
        yield error("invalid-name", node, f"{what} {quoted(name)} can't be part of a DNS name", advice(name, rule))


def too_long(node: Node, name: str, limit: int, what: str) -> Iterator[Finding]:
    if len(name) > limit:
        message = f"{what} {quoted(name)} has {len(name)} characters; past {limit}, its pods never start"
        yield error("name-too-long", node, message, f"Shorten the name by {len(name) - limit}.")


def is_key(text: str) -> bool:
    """Of a label or an annotation: a name, with or without a DNS name and a slash before it."""
    prefix, slash, name = text.rpartition("/")
    return bool(_LABEL.fullmatch(name)) and (not slash or all(map(is_dns_label, prefix.split("."))))


def metadata(node: Node) -> Iterator[Finding]:
    yield from labels(node["labels"])
    for key, each in node["annotations"].mapping().items():
        if not is_key(key.lower()):
            yield error("invalid-label", each, f"{quoted(key)} can't be an annotation's key", advice(key, _LABEL_RULE))


def labels(node: Node) -> Iterator[Finding]:
    for key, value in node.text_map().items():
        if not is_key(key):
            yield error("invalid-label", node[key], f"{quoted(key)} can't be a label's key", advice(key, _LABEL_RULE))
        elif value and not _LABEL.fullmatch(value):
            message = f"{quoted(value)} can't be the value of the label {key}"
            yield error("invalid-label", node[key], message, advice(value, _LABEL_RULE))


def selector(spec: Node) -> Iterator[Finding]:
    """Of a StatefulSet, or of a Job with `manualSelector`."""
    chosen, own = spec["selector"], spec["template"]["metadata"]["labels"]
    if not (chosen["matchLabels"] or chosen["matchExpressions"]):
        yield error(
            "invalid-field", chosen, "there is no selector", "Add one whose matchLabels are the template's labels."
        )
    elif not chosen["matchLabels"].text_map().items() <= own.text_map().items():
        message = "the selector doesn't match the template's labels"
        yield error("invalid-field", chosen["matchLabels"], message, "Make them agree.")
