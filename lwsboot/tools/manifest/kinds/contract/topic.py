"""The base class of a workload's optional topics, such as its ranks and its DNS names."""

from collections.abc import Iterator
from typing import Protocol

from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.tree import Node


class TopicOwner(Protocol):
    """What any topic may read of its workload. `Workload` imports the topics, so they can't import it."""

    name: str
    spec: Node

    def count(self) -> int:
        """Returns the number of pods."""

    def pods(self) -> Iterator[FakePod]:
        """Yields the pods."""


class Topic:
    """One side of a controller's behaviour. A subclass that reads more declares `workload` with its kind's class."""

    def __init__(self, workload: TopicOwner) -> None:
        self.workload = workload
