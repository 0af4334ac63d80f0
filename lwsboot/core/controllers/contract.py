"""What the rest of lwsboot may know of a controller, from inside one of its pods."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lwsboot.core.model.group import Group, Member
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod

FromApi = Mapping[str, Any]


class PodQuery(NamedTuple):
    """How to ask the API for a peer's pod: by its name, or else by a label selector. With neither, it can't be."""

    name: str = ""
    selector: str = ""
    is_certain: bool = True  # Else finding nothing doesn't show that the pod is gone.


class Controller(NamedTuple):
    owns: Callable[[Pod], bool]
    derive: Callable[[Pod, Options], Group]  # Raises MissingFactError for what only the owner's spec holds.
    exports: Callable[[Pod], Mapping[str, Fact]]  # Its own variables, also where `derive` fails.
    options_from: Callable[[FromApi, Pod, Options], Mapping[str, object]]  # What the owner's spec settles.
    sets_leader_address: bool = False  # Then LWS_LEADER_ADDRESS is its own, and `derive` has checked it.
    may_run_alone: bool = False  # Where `derive` fails, a command that needs nothing of lwsboot still runs.
    pods_finish: bool = True  # A pod that succeeds is not started again, and loses its DNS name.
    fits: Callable[[Pod, set[str]], bool] = lambda pod, task_names: False  # A pod that only --tasks marks as a job's.

    # For the roll call.
    revision: Callable[[Pod], Fact | None] = lambda pod: None  # The same in all pods that one spec has made.
    attempt: Callable[[Pod], Fact | None] = lambda pod: None  # It counts the restarts of the whole group.

    # For the optional API reads.
    fewest_pods: Callable[[Pod], int] = lambda pod: 1  # That the group can have, by this pod's index.
    find_peer: Callable[[Pod, Group, Member], PodQuery] = lambda pod, group, peer: PodQuery(peer.host)
    why_not_created: Callable[[FromApi, Group, Member], str | None] = lambda spec, group, peer: None
    sizes_in: Callable[[FromApi], set[str]] = lambda peers_pod: set()  # For which a peer's pod was made.
    other_start: Callable[[Pod, FromApi], str | None] = lambda pod, peers_pod: None  # Why it is of another one.
