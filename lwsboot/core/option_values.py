"""Parses the values of options that have a syntax of their own. A ValueError says what the text must be."""

import re

from lwsboot.core.base.parsing import is_dns_label, is_ip
from lwsboot.core.model.options import TF_ROLES, ReplicatedJob, Task

_SECONDS = {
    "ms": 0.001,
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}


def duration(text: str) -> float:
    """Returns the seconds in a text such as 90, 90s or 1h30m."""
    number = r"[0-9]{1,9}(?:\.[0-9]{1,9})?"
    if re.fullmatch(number, text):
        return float(text)
    part = rf"({number}) ?([a-z]{{1,12}}) ?"
    parts = []
    if re.fullmatch(f"(?:{part}){{1,5}}", text.lower()):
        parts = re.findall(part, text.lower())
    units = [_SECONDS.get(unit) for _, unit in parts]
    if not parts or None in units or len(set(units)) < len(units):
        raise ValueError("a duration such as 90, 90s, 10m, 1h30m or 1d")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in parts)


def period(text: str) -> float:
    """Parses --stall-after."""
    seconds = duration(text)
    if seconds < 1:
        raise ValueError("a duration of at least 1s")
    return seconds


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def jobs(text: str) -> tuple[ReplicatedJob, ...]:
    """Parses --jobs."""
    parsed = []
    for item in _items(text):
        match = re.fullmatch(r"([-a-z0-9]{1,63})=([0-9]{1,18})x([0-9]{1,18})", item)
        if not match:
            raise ValueError("a list of NAME=REPLICASxCOMPLETIONS")
        parsed.append(ReplicatedJob(match[1], int(match[2]), int(match[3])))
    if len({job.name for job in parsed}) < len(parsed):
        raise ValueError("a list that names each replicatedJob once")
    return tuple(parsed)


def tasks(text: str) -> tuple[Task, ...]:
    """Parses --tasks."""
    parsed: dict[str, Task] = {}
    for item in _items(text):
        match = re.fullmatch(r"([-a-z0-9]{1,63}) ?= ?([1-9][0-9]{0,17})", item.lower())
        if not match or match[1] in parsed:
            raise ValueError("a list of NAME=REPLICAS that names each task once")
        parsed[match[1]] = Task(match[1], int(match[2]))
    return tuple(parsed.values())


def tf_roles(text: str) -> tuple[tuple[str, str], ...]:
    """Parses --tf-roles into each role, with its count or replicatedJob if it has one."""
    items = [item.partition("=") for item in _items(text)]
    roles = tuple((role, share) for role, _, share in items)
    if not all(role in TF_ROLES and (not share or is_dns_label(share)) for role, share in roles):
        raise ValueError(f"a list of ROLE, ROLE=COUNT or ROLE=REPLICATEDJOB, with the roles {', '.join(TF_ROLES)}")
    return roles


def dns_label(text: str) -> str:
    """Returns the text if it can be the name of a Service."""
    if not is_dns_label(text):
        raise ValueError("the name of a Service: lower-case letters, digits and dashes")
    return text


def ip(text: str) -> str:
    """Returns the text if it is an IP address."""
    if not is_ip(text):
        raise ValueError("an IPv4 or IPv6 address")
    return text
