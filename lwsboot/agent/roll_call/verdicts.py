"""The leader's verdicts on the check-ins, and on the reports of the connectivity check."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from lwsboot.agent.roll_call.messages import Route
from lwsboot.agent.roll_call.registry import Registration, Registry
from lwsboot.core import log_lines
from lwsboot.core.base.wording import printable, shorten, some_of
from lwsboot.core.model.fingerprint import RollCallVerdict
from lwsboot.core.roll_call import comparison

_MAX_OF_EACH_KIND = 8
_MAX_CLOCK_SKEW = 30.0  # It is this many seconds because a check-in may have waited for some of them.


class Decision(NamedTuple):
    """One verdict, as the leader logs it and as the other pods get it."""

    private: RollCallVerdict
    public: RollCallVerdict  # Whoever reaches the port gets this, so it holds no text of the user's.


class BrokenLink(NamedTuple):
    """An address at which one pod can't reach the next pod of the ring."""

    source: Registration
    target: Registration
    route: Route
    reason: str


def _shortened(verdict: RollCallVerdict) -> RollCallVerdict:
    return verdict._replace(message=shorten(verdict.message, 600), fix=shorten(verdict.fix, 400))


def _decision(private: RollCallVerdict, public: RollCallVerdict | None = None) -> Decision:
    return Decision(_shortened(private), _shortened(public or private))


def on_check_ins(registry: Registry) -> list[Decision]:
    """Returns the verdicts on the pods that have checked in, the fatal ones first.

    What is only suspicious waits until all pods are there, so that it is reported once and by the true majority.
    """
    pods = [registration.participant for registration in registry.by_connection.values()]
    pods.sort(key=lambda pod: pod.rank)
    differences = list(islice(comparison.fatal(pods), _MAX_OF_EACH_KIND))
    if registry.is_full:
        differences += islice(comparison.suspicious(pods), _MAX_OF_EACH_KIND)
    decisions = [
        _decision(difference.verdict(), difference.verdict(with_values=not difference.is_private))
        for difference in differences
    ]
    decisions += map(_decision, islice(_on_duplicate_ranks(registry), _MAX_OF_EACH_KIND))
    if registry.is_full and (clock_verdict := _on_clocks(registry)):
        decisions.append(_decision(clock_verdict))
    return sorted(decisions, key=lambda decision: not decision.private.is_fatal)


def _on_duplicate_ranks(registry: Registry) -> Iterator[RollCallVerdict]:
    for same_rank in registry.duplicate_ranks():
        # A pod that has sent nothing since the newest one registered may have died unnoticed, so it doesn't count.
        newest = max(pod.registered_at for pod in same_rank)
        alive = [pod for pod in same_rank if pod.last_message_at >= newest]
        if len(alive) < 2:
            continue
        claimants = [f"{pod.check_in.name} at {pod.connection.address or 'this pod'}" for pod in alive]
        yield RollCallVerdict(
            code="rank-twice",
            is_fatal=True,
            pods=[pod.check_in.name for pod in alive[:10]],
            message=f"rank {alive[0].check_in.rank} is claimed more than once: by {some_of(claimants, limit=3)}",
            fix="Delete the pod that doesn't belong, or correct its rank. Only one container of a pod may check in.",
        )


def _on_clocks(registry: Registry) -> RollCallVerdict | None:
    """Returns a verdict if some pod's clock is far from the median. Of two middle pods, the lower rank counts."""
    by_clock = sorted(registry.by_connection.values(), key=lambda pod: pod.clock_ahead)
    middle = by_clock[(len(by_clock) - 1) // 2 : len(by_clock) // 2 + 1]
    median = min(middle, key=lambda pod: pod.check_in.rank).clock_ahead
    skewed = [pod for pod in by_clock if abs(pod.clock_ahead - median) > _MAX_CLOCK_SKEW]
    if not skewed:
        return None
    worst = max(skewed, key=lambda pod: abs(pod.clock_ahead - median))
    skew = worst.clock_ahead - median
    direction = "ahead of" if skew > 0 else "behind"
    message = f"the clock of {worst.check_in.name} is {abs(skew):.0f}s {direction} the others'"
    if len(skewed) > 1:
        message += f", and {len(skewed) - 1} more clocks differ widely"
    return RollCallVerdict("clock", False, [pod.check_in.name for pod in skewed[:10]], message, "")


def broken_links(source: Registration, target: Registration) -> Iterator[BrokenLink]:
    """Yields the routes of `target` that have no address, or that `source` has reported as unreachable."""
    unreachable = {}
    if source.report:
        unreachable = source.report.unreachable
    for route in target.check_in.routes:
        if route.address and route.address not in unreachable:
            continue
        yield BrokenLink(source, target, route, unreachable.get(route.address, ""))
        if not route.chosen_by:  # If the pod's own address fails, the others add nothing.
            return


def on_broken_links(links: Iterable[BrokenLink]) -> list[Decision]:
    """Returns the verdicts on the links that lwsboot can't fix by itself, the fatal ones first."""
    unfixable = [link for link in links if link.route.if_unreachable != "steer"]
    unfixable.sort(key=lambda link: (link.route.if_unreachable != "hold", link.target.check_in.rank))
    return [_decision(_on_broken_link(link)) for link in unfixable[:_MAX_OF_EACH_KIND]]


def _on_broken_link(link: BrokenLink) -> RollCallVerdict:
    source = link.source.check_in.name
    target = link.target.check_in.name
    route = link.route
    is_fatal = route.if_unreachable == "hold"
    chosen_by = printable(shorten(route.chosen_by))
    fix = "Set it to the interface that has the pod's address, or remove it."
    if not route.address:
        message = f"{target} has {chosen_by}, but no such interface that is up and has an address"
        return RollCallVerdict("unreachable", is_fatal, [target], message, fix)
    if chosen_by:
        address = f"{route.address} (by its {chosen_by})"
    else:
        address = f"{route.address} (port {link.target.check_in.port})"
        fix = "Check the routes between their nodes, and that no NetworkPolicy blocks that port."
    message = log_lines.UNREACHABLE.format(source=source, target=target, address=address, reason=printable(link.reason))
    return RollCallVerdict("unreachable", is_fatal, [target, source], message, fix)
