"""Kubernetes' rules for names, labels and selectors."""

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
    """Returns the hash that LWS and JobSet put into a label for a name with these parts."""
    name = "/".join(map(str, parts))
    return sha1(name.encode(errors="replace"), usedforsecurity=False).hexdigest()


def advice(text: str, rule: str) -> str:
    """Returns the fix for an invalid name. That is the rule, unless the name still holds a template or placeholder."""
    if "{{" in text:
        return RENDER_FIRST
    if "$" in text:
        return "Fill in the placeholder first."
    return rule


def dns_label(node: Node, name: str, what: str, first_letter: bool = True) -> Iterator[Finding]:
    """Yields a finding if a name can't be part of a DNS name. Its length is left to `too_long`."""
    shortened = name[:62] + name[62:][-1:]  # The last character stays, since it has a rule of its own.
    if is_dns_label(shortened) and (not first_letter or name[0].isalpha()):
        return
    rule = "Use lower-case letters, digits and dashes."
    if first_letter:
        rule = "Use lower-case letters, digits and dashes, starting with a letter."
    yield error("invalid-name", node, f"{what} {quoted(name)} can't be part of a DNS name", advice(name, rule))


def too_long(node: Node, name: str, limit: int, what: str) -> Iterator[Finding]:
    """Yields a finding if a name is longer than the limit past which pods never start."""
    if len(name) > limit:
        message = f"{what} {quoted(name)} has {len(name)} characters; past {limit}, its pods never start"
        yield error("name-too-long", node, message, f"Shorten the name by {len(name) - limit}.")


def is_dns_name(text: str) -> bool:
    """Returns whether the text consists of DNS labels with dots between them."""
    return all(is_dns_label(part) for part in text.split("."))


def is_key(text: str) -> bool:
    """Returns whether the text can be a label's or an annotation's key: a name, perhaps after a DNS name and slash."""
    prefix, slash, name = text.rpartition("/")
    if not _LABEL.fullmatch(name):
        return False
    return not slash or is_dns_name(prefix)


def metadata(node: Node) -> Iterator[Finding]:
    """Yields a finding for each invalid label, and for each annotation with an invalid key."""
    yield from labels(node["labels"])
    for key, value in node["annotations"].mapping().items():
        if not is_key(key.lower()):
            yield error("invalid-label", value, f"{quoted(key)} can't be an annotation's key", advice(key, _LABEL_RULE))


def labels(node: Node) -> Iterator[Finding]:
    """Yields a finding for each label whose key or value is invalid."""
    for key, value in node.text_map().items():
        if not is_key(key):
            yield error("invalid-label", node[key], f"{quoted(key)} can't be a label's key", advice(key, _LABEL_RULE))
        elif value and not _LABEL.fullmatch(value):
            message = f"{quoted(value)} can't be the value of the label {key}"
            yield error("invalid-label", node[key], message, advice(value, _LABEL_RULE))


def selector(spec: Node) -> Iterator[Finding]:
    """Yields a finding unless the selector of a StatefulSet, or of a Job with `manualSelector`, fits its template."""
    pod_selector = spec["selector"]
    template_labels = spec["template"]["metadata"]["labels"]
    match_labels = pod_selector["matchLabels"]
    if not match_labels and not pod_selector["matchExpressions"]:
        fix = "Add one whose matchLabels are the template's labels."
        yield error("invalid-field", pod_selector, "there is no selector", fix)
    elif not match_labels.text_map().items() <= template_labels.text_map().items():
        message = "the selector doesn't match the template's labels"
        yield error("invalid-field", match_labels, message, "Make them agree.")
