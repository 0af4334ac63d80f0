"""What the rest of lwsboot may know of a controller, from inside one of its pods."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple

from lwsboot.core.model.group import Group, Member
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod

FromApi = Mapping[str, Any]


class PodQuery(NamedTuple):
    """How to ask the API for a peer's pod: by its name, or else by a label selector. With neither, there is no way."""

    name: str = ""
    selector: str = ""
    is_certain: bool = True  # If not, finding nothing doesn't show that the pod is gone.


class Controller(NamedTuple):
    """One controller. Its module ends in `CONTROLLER = Controller(derive, ...)`."""

    derive: Callable[[Pod, Options], Group]  # Raises MissingFactError for what only the owner's spec holds.
    owns: Callable[[Pod], bool] = lambda pod: True  # Takes a closer look at a pod that passed the table's test.
    exports: Callable[[Pod], Mapping[str, Fact]] = lambda pod: {}  # Returns its own variables, even if `derive` fails.
    sets_leader_address: bool = False  # Then LWS_LEADER_ADDRESS is its own, and `derive` has checked it.
    may_run_alone: bool = False  # Where `derive` fails, a command that needs nothing of lwsboot still runs.
    pods_finish: bool = True  # A pod that succeeds is not started again, and loses its DNS name.

    # These are for the roll call.
    revision: Callable[[Pod], Fact | None] = lambda pod: None  # It is the same in all pods that one spec has made.
    attempt: Callable[[Pod], Fact | None] = lambda pod: None  # It counts the restarts of the whole group.

    # These are for the optional API reads, and are described in `api_reads/__init__.py`.
    options_from: Callable[[FromApi, Pod, Options], Mapping[str, object]] = lambda spec, pod, options: {}
    fewest_pods: Callable[[Pod], int] = lambda pod: 1
    find_peer: Callable[[Pod, Group, Member], PodQuery] = lambda pod, group, peer: PodQuery(peer.host)
    why_not_created: Callable[[FromApi, Group, Member], str | None] = lambda spec, group, peer: None
    sizes_in: Callable[[FromApi], set[str]] = lambda peers_pod: set()
    other_start: Callable[[Pod, FromApi], str | None] = lambda pod, peers_pod: None


def from_api_reads(module: str, function: str) -> Callable[..., Any]:
    """Returns a function of `api_reads/MODULE.py`, which is imported only when the function is called."""
    return lambda *arguments: getattr(import_module(f"{__package__}.api_reads.{module}"), function)(*arguments)
