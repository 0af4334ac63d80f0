"""Stand-ins for what is known only after the wait. No real argument or variable can hold their NULs."""

import re
from collections.abc import Mapping

POD_IP = "\0pod-ip\0"
POD_INTERFACE = "\0pod-interface\0"
LEADER_IP = "\0leader-ip\0"
LEADER_IP_BEFORE_PORT = "\0leader-ip:\0"  # In brackets if it is IPv6.


def has_placeholder(text: str) -> bool:
    """Returns whether the text still has a placeholder."""
    return "\0" in text


def holds_leader_ip(text: str) -> bool:
    """Returns whether the text has a placeholder for the leader's address."""
    return LEADER_IP in text or LEADER_IP_BEFORE_PORT in text


def fill(text: str, values: Mapping[str, str]) -> str:
    """Replaces each placeholder for which there is a value."""
    if not has_placeholder(text):
        return text
    return re.sub(r"\x00[^\x00]+\x00", lambda match: values.get(match[0], match[0]), text)


def display(text: str) -> str:
    """Writes each placeholder for people, as in <pod-ip>."""
    if not has_placeholder(text):
        return text
    return re.sub(r"\x00([-a-z]+):?\x00", r"<\1>", text)
