"""The gates: what a pod waits for before it starts its workload.

This table says when each gate applies, which `plan` needs too. The waiting itself is in `agent/gates/NAME.py`.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from lwsboot.core.base.wording import counted
from lwsboot.core.model.launch import Launch


class Gate(NamedTuple):
    """One condition that a pod waits for."""

    name: str  # The name of its module in `agent/gates/`.
    applies: Callable[[Launch], bool]
    waits_for: Callable[[Launch], str]  # Returns it in words, or nothing if no other pod is involved.
    needs_every_pod: Callable[[Launch], bool] = lambda launch: False
    needs_addresses: bool = False  # Such a gate comes after the placeholders have been filled.


def _describe_roll_call(launch: Launch) -> str:
    text = f"the roll call of {counted(launch.group.size, 'pod')}"
    if launch.wait_port:
        text += f" and the leader's port {launch.wait_port}"
    return text


def _describe_names(launch: Launch) -> str:
    if launch.wait == "all":
        return f"the names of {counted(len(launch.awaited), 'pod')}"
    if launch.group.rank > 0:
        return "the leader's name"
    return ""


# A pod passes the gates in this order. The roll call covers the names and the leader's port too.
_TABLE = (
    Gate(
        "roll_call",
        applies=lambda launch: launch.roll_call is not None,
        waits_for=_describe_roll_call,
        needs_every_pod=lambda launch: True,
    ),
    Gate(
        "names",
        applies=lambda launch: launch.wait != "none" and not launch.roll_call,
        waits_for=_describe_names,
        needs_every_pod=lambda launch: launch.wait == "all",
    ),
    Gate(
        "leader_port",
        applies=lambda launch: bool(launch.wait_port) and not launch.roll_call,
        waits_for=lambda launch: f"the leader's port {launch.wait_port}",
    ),
    Gate(
        "ray",
        applies=lambda launch: launch.ray_head is not None,
        waits_for=lambda launch: counted(launch.group.size, "Ray node"),
        needs_every_pod=lambda launch: True,
        needs_addresses=True,
    ),
)


def of(launch: Launch) -> list[Gate]:
    """Returns the gates that this pod must pass, in order."""
    return [gate for gate in _TABLE if gate.applies(launch)]


def describe(launch: Launch) -> str:
    """Returns all that the pod waits for, in words."""
    return in_words(of(launch), launch) or "nothing"


def in_words(gates: Iterable[Gate], launch: Launch) -> str:
    """Returns what these gates wait for. It is empty if no other pod is involved."""
    descriptions = [gate.waits_for(launch) for gate in gates]
    return " and ".join(text for text in descriptions if text)


def wait_for_a_peer(launch: Launch) -> bool:
    """Returns whether the pod waits for any other pod."""
    return any(gate.waits_for(launch) for gate in of(launch))


def need_every_pod(launch: Launch) -> bool:
    """Returns whether the pod waits for all other pods."""
    return any(gate.needs_every_pod(launch) for gate in of(launch))
