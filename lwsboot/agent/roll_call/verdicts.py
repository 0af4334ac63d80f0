"""What the leader makes of the check-ins, and of the ring's reports."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from lwsboot.agent.roll_call.messages import Route
from lwsboot.agent.roll_call.registry import Registration, Registry
from lwsboot.core.base.wording import printable, shorten, some_of
from lwsboot.core.model.roll_call import RollCallVerdict
from lwsboot.core.roll_call import comparison

_MOST = 8  # Of each sort.
_FAR_OFF = 30.0  # Seconds. A check-in may have waited for some of them.


class Decision(NamedTuple):
    own: RollCallVerdict
    sent: RollCallVerdict  # Whoever reaches the port gets this, so it holds no text of the user's.


def _bounded(verdict: RollCallVerdict) -> RollCallVerdict:
    return verdict._replace(message=shorten(verdict.message, 600), fix=shorten(verdict.fix, 400))


def _ruling(own: RollCallVerdict, sent: RollCallVerdict | None = None) -> Decision:
    return Decision(_bounded(own), _bounded(sent or own))


def on_check_ins(seats: Registry) -> list[Decision]:
    """What is only suspicious waits until all are here, so that it is said once and by the true majority."""
    pods = sorted((seat.participant for seat in seats.by_line.values()), key=lambda pod: pod.rank)
    differences = list(islice(comparison.fatal(pods), _MOST))
    differences += islice(comparison.suspicious(pods), _MOST if seats.is_full else 0)
    rulings = [_ruling(each.verdict(), each.verdict(with_values=not each.is_private)) for each in differences]
    others = [*islice(_ranks_taken_twice(seats), _MOST), *(_clocks(seats) if seats.is_full else ())]
    return sorted([*rulings, *map(_ruling, others)], key=lambda ruling: not ruling.own.is_fatal)


def _ranks_taken_twice(seats: Registry) -> Iterator[RollCallVerdict]:
    for holders in seats.contested():
        newest = max(seat.seated_at for seat in holders)
        alive = [seat for seat in holders if seat.heard_at >= newest]  # One that died unnoticed is no rival.
        if alive[1:]:
            who = some_of([f"{seat.card.name} at {seat.line.address or 'this pod'}" for seat in alive], limit=3)
            yield RollCallVerdict(
                "rank-twice",
                True,
                [seat.card.name for seat in alive[:10]],
                f"rank {alive[0].card.rank} is taken twice: by {who}",
                "Delete the pod that doesn't belong, or correct its rank. Only one container of a pod may check in.",
            )


def _clocks(seats: Registry) -> Iterator[RollCallVerdict]:
    in_order = sorted(seats.by_line.values(), key=lambda seat: seat.clock_ahead)
    middle = in_order[(len(in_order) - 1) // 2 : len(in_order) // 2 + 1]
    usual = min(middle, key=lambda seat: seat.card.rank).clock_ahead
    if odd := [seat for seat in in_order if abs(seat.clock_ahead - usual) > _FAR_OFF]:
        worst = max(odd, key=lambda seat: abs(seat.clock_ahead - usual))
        gap = worst.clock_ahead - usual
        message = f"the clock of {worst.card.name} is {abs(gap):.0f}s {'ahead of' if gap > 0 else 'behind'} the others'"
        rest = f", and {len(odd) - 1} more are far off" if odd[1:] else ""
        yield RollCallVerdict("clock", False, [seat.card.name for seat in odd[:10]], message + rest, "")


class BrokenLink(NamedTuple):
    """In the ring."""

    caller: Registration
    called: Registration
    route: Route
    why: str


def breaks(caller: Registration, called: Registration) -> Iterator[BrokenLink]:
    """Where the pod's own address fails, the others add nothing."""
    unreachable = caller.report.unreachable if caller.report else {}
    for route in called.card.routes:
        if not route.address or route.address in unreachable:
            yield BrokenLink(caller, called, route, unreachable.get(route.address, ""))
            if not route.chosen_by:
                return


def on_breaks(found: Iterable[BrokenLink]) -> list[Decision]:
    serious = sorted(
        (each for each in found if each.route.if_unreachable != "steer"),
        key=lambda each: (each.route.if_unreachable != "hold", each.called.card.rank),
    )
    return [_ruling(_on_break(each)) for each in serious[:_MOST]]


def _on_break(each: BrokenLink) -> RollCallVerdict:
    caller, called, route = each.caller.card.name, each.called.card.name, each.route
    chosen_by = printable(shorten(route.chosen_by))
    fix = "Set it to the interface that has the pod's address, or remove it."
    if not route.address:
        pods, message = [called], f"{called} has {chosen_by}, but no such interface that is up and has an address"
    else:
        where = f"{route.address} ({f'by its {chosen_by}' if chosen_by else f'port {each.called.card.port}'})"
        pods, message = [called, caller], f"{caller} can't connect to {called} at {where}: {printable(each.why)}"
        fix = fix if chosen_by else "Check the routes between their nodes, and that no NetworkPolicy blocks that port."
    return RollCallVerdict("unreachable", route.if_unreachable == "hold", pods, message, fix)
