"""The Terms of a group's pods -> who is the odd one out."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.base.wording import printable, some_of
from lwsboot.core.model.roll_call import Fingerprint, RollCallVerdict
from lwsboot.core.roll_call.fingerprint import ATTEMPT, SIZE

_MOST_NAMED = 3
_FIXES = {
    SIZE: "Replace the pods that were made for another size; a rollout does that by itself.",
    ATTEMPT: "The controller replaces the pods of the earlier attempt; delete any that stays.",
}


class Participant(NamedTuple):
    name: str
    rank: int
    address: str
    terms: Fingerprint


Camp = tuple[str | None, list[Participant]]  # A value, or None for its absence, and those who have it.


class Difference(NamedTuple):
    thing: str
    camps: list[Camp]  # The usual one is last.
    is_fatal: bool = False
    is_private: bool = False  # Its values are the user's own text.

    def verdict(self, with_values: bool = True) -> RollCallVerdict:
        *odd, (usual, most) = self.camps
        names = [pod.name for _, pods in odd for pod in pods]
        is_rest = len(most) > 1 and len(odd) <= _MOST_NAMED
        others = f"the other {len(most)}" if is_rest else _names(most)
        if with_values:
            clauses = [f"{_names(pods)} {_has(pods)} {self._with(value)}" for value, pods in odd[:_MOST_NAMED]]
            theirs = "none" if usual is None else printable(usual) or "it"
            message = "; ".join([*clauses, f"{others} {_has(most)} {theirs}"])
        else:
            thing = "a flag" if re.match("-[^-].", self.thing) else printable(self.thing)  # Such as -pVALUE.
            differ = "differ" if names[1:] else "differs"
            message = f"{some_of(names, limit=_MOST_NAMED)} {differ} from {others} in {thing}"
            message += "; the leader's log has the values"
        fix = _FIXES.get(self.thing, f"Make it the same in every pod, and replace {some_of(names, limit=_MOST_NAMED)}.")
        return RollCallVerdict("differs", self.is_fatal, names[:10], message, fix if self.is_fatal else "")

    def _with(self, value: str | None) -> str:
        return printable(f"no {self.thing}" if value is None else f"{self.thing} {value}".rstrip())


def _names(pods: Sequence[Participant]) -> str:
    return some_of([pod.name for pod in pods[:_MOST_NAMED]], len(pods))


def _has(pods: Sequence[Participant]) -> str:
    return "have" if pods[1:] else "has"


def fatal(pods: Sequence[Participant]) -> Iterator[Difference]:
    for thing, camps in _disputes(pods, lambda terms: terms.essentials, counts_absence=False):
        if thing == ATTEMPT:  # The latest is right, however few have it yet.
            camps.sort(key=lambda camp: whole_number(camp[0] or "") or 0)
        yield Difference(thing, camps, is_fatal=True)


def suspicious(pods: Sequence[Participant]) -> Iterator[Difference]:
    for thing, camps in _disputes(pods, lambda terms: terms.traits, counts_absence=False):
        yield Difference(thing, camps)
    for cast in _split([pod for pod in pods if pod.terms.program], lambda terms: terms.part):
        # A leader with a program of its own is a usual design.
        workers = [pod for pod in cast if pod.rank]
        for thing, camps in _disputes(workers, lambda terms: {"the program": terms.program}, counts_absence=False):
            yield Difference(thing, camps, is_private=True)
    for cast in _split(pods, lambda terms: f"{terms.part}/{terms.program}"):
        for thing, camps in _disputes(cast, lambda terms: terms.settings, counts_absence=True):
            if not _is_each_pods_own(camps):
                yield Difference(thing, camps, is_private=True)


def _split(pods: Sequence[Participant], key: Callable[[Fingerprint], str]) -> list[list[Participant]]:
    casts: dict[str, list[Participant]] = {}
    for pod in pods:
        casts.setdefault(key(pod.terms), []).append(pod)
    return list(casts.values())


def _disputes(
    pods: Sequence[Participant], values_of: Callable[[Fingerprint], Mapping[str, str | None]], counts_absence: bool
) -> Iterator[tuple[str, list[Camp]]]:
    first = values_of(pods[0].terms) if pods else {}
    things: set[str] = set()
    for pod in pods:
        if (own := values_of(pod.terms)) != first:
            things.update(thing for thing, _ in own.items() ^ first.items())
    for thing in sorted(things)[:200]:  # A stranger could make up any number.
        camps: dict[str | None, list[Participant]] = {}
        for pod in pods:
            own = values_of(pod.terms)
            if own.get(thing) is not None or (counts_absence and thing not in own):
                camps.setdefault(own.get(thing), []).append(pod)
        if len(camps) > 1:  # Without a majority, the lowest rank sets the standard.
            yield thing, sorted(camps.items(), key=lambda camp: (len(camp[1]), -min(pod.rank for pod in camp[1])))


def _is_each_pods_own(camps: Sequence[Camp]) -> bool:
    """Such as `--host $(POD_IP)` or `--out /logs/$(LWSBOOT_RANK)`: all differ, and by the pod's identity."""
    if any(value is None or pods[1:] for value, pods in camps):
        return False
    return len(camps) > 3 or all(_holds_identity(value or "", pod) for value, (pod,) in camps)


def _holds_identity(value: str, pod: Participant) -> bool:
    return pod.name in value or pod.address in value or str(pod.rank) in re.findall("[0-9]+", value)
