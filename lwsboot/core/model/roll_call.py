"""How a pod takes part in the roll call."""

from typing import Literal, NamedTuple

from lwsboot.core.model.group import Member

DEFAULT_PORT = 9902
PORTS = 9  # The leader has the first. A worker takes the first of the other eight that is free on its host.

# When a framework takes in a pod that starts again by itself.
Rejoining = Literal["never", "while the leader runs", "at any time"]


class RollCall(NamedTuple):
    """The roll call that a pod is to attend before it starts its workload."""

    port: int
    connects_to: tuple[Member, ...]  # The workload connects to these by name, so their names must lead to them.
    rejoining: Rejoining
    running_port: int | None  # The leader's rendezvous port, if its server tolerates a test connection.
    is_over: bool  # An outer lwsboot has passed the roll call already.
