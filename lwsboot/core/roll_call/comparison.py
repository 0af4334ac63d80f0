"""Compares the fingerprints of a group's pods, and names the pods that differ from the majority."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.base.wording import printable, some_of
from lwsboot.core.model.fingerprint import Fingerprint, RollCallVerdict
from lwsboot.core.roll_call.fingerprint import ATTEMPT, SIZE

_MAX_PODS_NAMED = 3
_MAX_NAMES_COMPARED = 200  # Anyone who reaches the port could make up any number of them.
_FIXES = {
    SIZE: "Replace the pods that were created for another size; a rollout does that by itself.",
    ATTEMPT: "The controller replaces the pods of the earlier attempt; delete any that stays.",
}

_ValuesOf = Callable[[Fingerprint], Mapping[str, str | None]]


class Participant(NamedTuple):
    """One pod in a comparison."""

    name: str
    rank: int
    address: str
    fingerprint: Fingerprint


class ValueGroup(NamedTuple):
    """The pods that have the same value for one setting."""

    value: str | None  # It is None for the pods that lack the setting.
    pods: list[Participant]


class Difference(NamedTuple):
    """One setting in which the pods differ."""

    setting: str  # The setting's name, as a message gives it.
    groups: list[ValueGroup]  # The group with the expected value is last.
    is_fatal: bool = False
    is_private: bool = False  # Its values are the user's own text.

    def verdict(self, with_values: bool = True) -> RollCallVerdict:
        """Returns the verdict on the pods that differ. Without `with_values`, its message shows none of the values."""
        outliers = [pod.name for group in self.groups[:-1] for pod in group.pods]
        outliers_in_words = some_of(outliers, limit=_MAX_PODS_NAMED)
        if with_values:
            message = self._message_with_values()
        else:
            verb = "differ" if len(outliers) > 1 else "differs"
            message = f"{outliers_in_words} {verb} from {self._majority_in_words()} in {self._public_name()}"
            message += "; the leader's log has the values"
        fix = ""
        if self.is_fatal:
            fix = _FIXES.get(self.setting, f"Make it the same in every pod, and replace {outliers_in_words}.")
        return RollCallVerdict("differs", self.is_fatal, outliers[:10], message, fix)

    def _message_with_values(self) -> str:
        *minorities, majority = self.groups
        clauses = [
            f"{_names(group.pods)} {_has_or_have(group.pods)} {self._name_and_value(group.value)}"
            for group in minorities[:_MAX_PODS_NAMED]
        ]
        expected = "none"
        if majority.value is not None:
            expected = printable(majority.value) or "it"  # A switch has an empty value.
        clauses.append(f"{self._majority_in_words()} {_has_or_have(majority.pods)} {expected}")
        return "; ".join(clauses)

    def _majority_in_words(self) -> str:
        *minorities, majority = self.groups
        if len(majority.pods) > 1 and len(minorities) <= _MAX_PODS_NAMED:
            return f"the other {len(majority.pods)}"
        return _names(majority.pods)

    def _public_name(self) -> str:
        if re.match("-[^-].", self.setting):  # The name may contain the value, as in -pVALUE.
            return "a flag"
        return printable(self.setting)

    def _name_and_value(self, value: str | None) -> str:
        if value is None:
            return printable(f"no {self.setting}")
        return printable(f"{self.setting} {value}".rstrip())


def _names(pods: Sequence[Participant]) -> str:
    return some_of([pod.name for pod in pods[:_MAX_PODS_NAMED]], len(pods))


def _has_or_have(pods: Sequence[Participant]) -> str:
    if len(pods) > 1:
        return "have"
    return "has"


def fatal(pods: Sequence[Participant]) -> Iterator[Difference]:
    """Yields the differences with which the job can't work."""
    for name, groups in _differing(pods, lambda fingerprint: fingerprint.essentials, counts_absence=False):
        if name == ATTEMPT:  # The latest attempt is the right one, however few pods have it yet.
            groups.sort(key=lambda group: whole_number(group.value or "") or 0)
        yield Difference(name, groups, is_fatal=True)


def suspicious(pods: Sequence[Participant]) -> Iterator[Difference]:
    """Yields the differences that are probably mistakes: in traits, in the program, and in the user's settings."""
    for name, groups in _differing(pods, lambda fingerprint: fingerprint.traits, counts_absence=False):
        yield Difference(name, groups)
    yield from _program_differences(pods)
    for same_program in _group_by(pods, lambda fingerprint: f"{fingerprint.part}/{fingerprint.program}"):
        for name, groups in _differing(same_program, lambda fingerprint: fingerprint.settings, counts_absence=True):
            if not _is_per_pod(groups):
                yield Difference(name, groups, is_private=True)


def _program_differences(pods: Sequence[Participant]) -> Iterator[Difference]:
    def program_of(fingerprint: Fingerprint) -> dict[str, str]:
        return {"the program": fingerprint.program}

    with_known_program = [pod for pod in pods if pod.fingerprint.program]
    for same_part in _group_by(with_known_program, lambda fingerprint: fingerprint.part):
        workers = [pod for pod in same_part if pod.rank]  # A leader with a program of its own is a usual design.
        for name, groups in _differing(workers, program_of, counts_absence=False):
            yield Difference(name, groups, is_private=True)


def _group_by(pods: Sequence[Participant], key: Callable[[Fingerprint], str]) -> list[list[Participant]]:
    groups: dict[str, list[Participant]] = {}
    for pod in pods:
        groups.setdefault(key(pod.fingerprint), []).append(pod)
    return list(groups.values())


def _differing(
    pods: Sequence[Participant], values_of: _ValuesOf, counts_absence: bool
) -> Iterator[tuple[str, list[ValueGroup]]]:
    """Yields each setting that has several values, with its groups in order of size.

    A pod whose value isn't known is left out. So is one that lacks the setting, unless `counts_absence` is set.
    """
    for name in _names_that_vary(pods, values_of)[:_MAX_NAMES_COMPARED]:
        pods_by_value: dict[str | None, list[Participant]] = {}
        for pod in pods:
            values = values_of(pod.fingerprint)
            value = values.get(name)
            if value is not None or (counts_absence and name not in values):
                pods_by_value.setdefault(value, []).append(pod)
        if len(pods_by_value) > 1:
            groups = [ValueGroup(value, members) for value, members in pods_by_value.items()]
            # Without a majority, the lowest rank sets the standard.
            groups.sort(key=lambda group: (len(group.pods), -min(pod.rank for pod in group.pods)))
            yield name, groups


def _names_that_vary(pods: Sequence[Participant], values_of: _ValuesOf) -> list[str]:
    if not pods:
        return []
    first_values = values_of(pods[0].fingerprint)
    names: set[str] = set()
    for pod in pods:
        values = values_of(pod.fingerprint)
        if values != first_values:
            names.update(name for name, _ in values.items() ^ first_values.items())
    return sorted(names)


def _is_per_pod(groups: Sequence[ValueGroup]) -> bool:
    """Returns whether each pod has its own value on purpose, as in `--host $(POD_IP)` or `--out /$(LWSBOOT_RANK)`."""
    if any(group.value is None or len(group.pods) > 1 for group in groups):
        return False
    return len(groups) > 3 or all(_contains_identity(group.value or "", group.pods[0]) for group in groups)


def _contains_identity(value: str, pod: Participant) -> bool:
    return pod.name in value or pod.address in value or str(pod.rank) in re.findall("[0-9]+", value)
