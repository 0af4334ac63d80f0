"""Judges by its form what a DNS name that the user wrote stands for. `labels` is the name, split at its dots."""

import re

from lwsboot.core.base.parsing import split_ordinal
from lwsboot.core.model.group import Member

_OUTSIDE_DOMAINS = ("com", "net", "org", "edu", "gov", "io", "internal", "lan", "local")


def names_a_pod(labels: list[str], leader: Member) -> bool:
    """Returns whether the name looks like a pod's, which is <host>-<number>.<subdomain>.

    A Service's name is <name>, <name>.<namespace> or <name>.<namespace>.svc.
    """
    _, subdomain, namespace, *_ = [*leader.name.split("."), "", ""]
    numbered = split_ordinal(labels[0])
    if len(labels) == 1:
        numbered_leader = split_ordinal(leader.host)
        return bool(numbered and numbered_leader and f"{numbered[0]}-".startswith(f"{numbered_leader[0]}-"))
    has_svc_third = labels[2:3] == ["svc"]
    if labels[1] == subdomain and not has_svc_third:
        return bool(numbered) or subdomain != namespace
    is_a_service = labels[1:] == [namespace] or has_svc_third
    return bool(numbered) and not is_a_service and not _is_outside_the_cluster(labels)


def _is_outside_the_cluster(labels: list[str]) -> bool:
    if len(labels) > 3:
        return labels[3] != "svc"
    return labels[-1] in _OUTSIDE_DOMAINS


def is_sibling_of(labels: list[str], leader: Member) -> bool:
    """Returns whether this is the name of another pod of the leader's own set, such as llm-0.llm beside llm-1.llm."""
    host, subdomain, namespace = [*labels, "", ""][:3]
    is_in_same_set = _without_numbers(host) == _without_numbers(leader.host) and host != leader.host
    has_same_service = subdomain == leader.service or (subdomain == host and leader.service == leader.host)
    return leader.shares_a_service and is_in_same_set and has_same_service and namespace in ("", leader.namespace)


def _without_numbers(host: str) -> str:
    return re.sub(r"(-[0-9]+)+$", "", host)
