"""Reads the reply of NCCL's RAS service, which counts the collectives that each rank of the job has launched."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

REQUEST = b"TIMEOUT 5\nSET FORMAT json\nSTATUS\n"

NcclProcess = tuple[str, int]  # Its host's IP address, and its PID. RAS numbers the ranks anew in each communicator.
_Counts = tuple[int, ...]  # For each sort of collective.


class NcclCounts(NamedTuple):
    """One reply."""

    communicators: dict[str, dict[NcclProcess, _Counts]]
    missing: dict[str, set[NcclProcess]]  # For each communicator, the processes that don't answer RAS.

    @property
    def processes(self) -> set[NcclProcess]:
        """All processes that have answered."""
        return {process for ranks in self.communicators.values() for process in ranks}

    def has_same_counts_as(self, earlier: "NcclCounts") -> bool:
        """Returns whether no rank has launched a collective in between. One may have stopped answering."""
        if self.communicators.keys() != earlier.communicators.keys():
            return False
        return all(ranks.items() <= earlier.communicators[key].items() for key, ranks in self.communicators.items())


class NcclStandstill(NamedTuple):
    """Who waits for whom, according to counts that haven't changed for the whole period."""

    behind: frozenset[NcclProcess] = frozenset()
    differing: frozenset[NcclProcess] = frozenset()  # They have launched as many collectives, but of another sort.
    missing: frozenset[NcclProcess] = frozenset()
    waiting: frozenset[NcclProcess] = frozenset()  # They are the furthest in a communicator that others hold up.


def parse_reply(reply: str) -> NcclCounts | None:
    """Returns the counts. It returns None for anything else, such as the text of an NCCL before 2.28.7."""
    document = reply[max(reply.find("{"), 0) :]
    document = re.sub(r'(\d)(\s*\n\s*"status")', r"\1,\2", document)  # NCCL 2.28.9 leaves this comma out.
    communicators = {}
    missing = {}
    try:
        for entry in json.loads(document)["communicators"]:
            key = f"{entry['hash']} {entry['secondary_hash']}"
            communicators[key] = {_process(rank): _counts(rank) for rank in entry["ranks"]}
            # A rank that answers may be missing too: it hasn't made the communicator yet, or has destroyed it.
            missing[key] = {_process(rank) for rank in entry["missing_ranks"] if _is_unresponsive(rank)}
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return None
    return NcclCounts(communicators, missing)


def _process(rank: Any) -> NcclProcess:
    return str(rank["host"]), int(rank["pid"])


def _counts(rank: Any) -> _Counts:
    return tuple(int(count) for _, count in sorted(rank["collective_counts"].items()))


def _is_unresponsive(rank: Any) -> bool:
    status = rank.get("status", rank)
    return bool(status["unresponsive"] or status["considered_dead"])


def standstill_in(counts: NcclCounts) -> NcclStandstill:
    """Compares the ranks of each communicator. It is for counts that stand still: moving ones differ in any job."""
    behind: set[NcclProcess] = set()
    differing: set[NcclProcess] = set()
    waiting: set[NcclProcess] = set()
    for key, ranks in counts.communicators.items():
        are_all_level = len(set(ranks.values())) < 2 and not counts.missing[key]
        if are_all_level or not ranks:
            continue
        furthest = _furthest(list(ranks.values()))
        for process, own in ranks.items():
            if own == furthest:
                waiting.add(process)
            elif sum(own) < sum(furthest):
                behind.add(process)
            else:
                differing.add(process)
    # A rank may be behind in one communicator only because it waits in another.
    if behind - waiting or differing - waiting:
        behind -= waiting
        differing -= waiting
    waiting -= behind | differing
    missing = frozenset(process for of_one in counts.missing.values() for process in of_one)
    return NcclStandstill(frozenset(behind), frozenset(differing), missing, frozenset(waiting))


def _furthest(all_counts: Sequence[_Counts]) -> _Counts:
    """Returns the most common counts among those with the highest total."""
    highest = max(map(sum, all_counts))
    return Counter(counts for counts in all_counts if sum(counts) == highest).most_common(1)[0][0]
