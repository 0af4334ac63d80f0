"""Which reports make a verdict, and whom it names."""

import pytest

from lwsboot.core.watchdog import nccl_ras
from lwsboot.core.watchdog.comparison import PodView, find_stall
from lwsboot.core.watchdog.nccl_ras import NcclStandstill
from lwsboot.core.watchdog.reports import LONG_AGO, PodReport, RankReport
from tests.core.watchdog.ras_replies import reply

PLACES = {
    "backward": ("backward (train.py:88)", "collective"),
    "barrier": ("barrier (train.py:90)", "collective"),
    "sleeps": ("load_batch (data.py:41)", "idle"),
    "blocks": ("<module> (train.py:89)", "idle"),
    "works": ("evaluate (train.py:50)", "working"),
    "spins": ("<module> (train.py:89)", "spinning"),
    "polls": ("barrier (train.py:90)", "working"),
    "stopped": ("backward (train.py:88)", "stopped"),
}


def pod(rank, state, **changes):
    host = f"p-{rank}"
    if state in ("silent", "left", "never joined"):
        return PodView(host, state, None, 1)
    ranks = [RankReport(f"rank {rank}", 7, *PLACES[state], True)] if state in PLACES else []
    ended = [f"rank {rank}"] * (state == "ended")
    report = PodReport(ranks, ended, [], [f"10.0.0.{rank}"], [], LONG_AGO, {}, False, False, 0)
    return PodView(host, "answered", report._replace(**changes), 1)


def verdict(states, nccl=None, changes=None):
    pods = [pod(rank, state, **(changes or {}).get(rank, {})) for rank, state in enumerate(states.split(","))]
    return find_stall(pods, nccl or NcclStandstill(), 300)


@pytest.mark.parametrize(
    ("states", "pods", "finding"),
    [
        (
            "backward,backward,sleeps",
            ["p-2"],
            "rank 2 (p-2) is in load_batch (data.py:41); the other 2 wait in backward (train.py:88)",
        ),
        ("works,backward", ["p-0"], "rank 0 (p-0) is in evaluate (train.py:50); rank 1 waits in backward"),
        ("backward,barrier,backward", ["p-1"], "rank 1 (p-1) is in barrier"),
        ("sleeps,sleeps,backward", ["p-0", "p-1"], "rank 0, rank 1 (p-0, p-1) are in load_batch"),
        ("barrier,backward,stopped", ["p-2"], "rank 2 (p-2) is stopped in backward"),
        ("spins,spins,sleeps", ["p-2"], "rank 2 (p-2) is in load_batch"),
        ("spins,barrier,spins", ["p-1"], "rank 1 (p-1) is in barrier"),
        ("backward,ended,backward", ["p-1"], "rank 1 (p-1) has ended"),
        ("backward,barrier,silent", ["p-2"], "p-2 doesn't answer"),
        ("backward,silent,silent", ["p-0"], "p-0 gets no answer from any other pod"),
        ("backward,backward,backward", [], "no pod stands out; 3 ranks wait in backward"),
        ("backward,barrier", [], "no pod stands out; rank 0 waits in backward (train.py:88); rank 1 waits in barrier"),
        ("backward,barrier,sleeps", ["p-2"], "rank 2 (p-2) is in load_batch"),
        ("backward,barrier,backward,sleeps", ["p-3"], "rank 3 (p-3) is in load_batch"),
    ],
)
def test_verdicts(states, pods, finding):
    stall = verdict(states)
    assert stall.pods == pods and stall.finding.startswith(finding) and stall.is_certain


@pytest.mark.parametrize(
    "states",
    [
        "works,works,works",
        "works,works,barrier",  # One rank is done early.
        "spins,spins,spins",  # All compute on one line.
        "sleeps,works",  # Nothing shows that the first waits for the second.
        "sleeps,ended,ended",
        "sleeps,sleeps,ended",
        "sleeps,sleeps,left",
        "works,silent,silent",
        "starting,starting",
    ],
)
def test_what_may_be_healthy_gets_none(states):
    assert verdict(states) is None


@pytest.mark.parametrize("states", ["sleeps,sleeps", "sleeps,blocks", "blocks,sleeps"])
def test_ranks_that_may_all_sleep_on_purpose_blame_nobody_and_fail_no_probe(states):
    stall = verdict(states)
    assert (stall.pods, stall.is_certain) == ([], False) and "load_batch" in stall.finding


@pytest.mark.parametrize("absent", ["left", "never joined", "starting"])
def test_a_pod_that_could_not_be_looked_at_makes_a_verdict_uncertain(absent):
    stall = verdict(f"backward,backward,{absent}")
    assert (stall.pods, stall.is_certain) == (["p-2"], False)
    assert verdict(f"backward,backward,backward,sleeps,{absent}").pods == ["p-3"]


def test_most_ranks_must_have_stood_still_for_the_whole_period():
    early = {"ranks": [RankReport("rank 1", 7, *PLACES["backward"], False)]}
    assert verdict("backward,backward,works", changes={1: early}) is None
    assert "the other 2 wait" in verdict("backward,backward,sleeps", changes={1: early}).finding


@pytest.mark.parametrize(
    ("work", "is_stalled"),
    [
        ({"seconds_since_work": 299}, False),
        ({"seconds_since_work": 300}, True),
        ({"slow_transfers": {"198.51.100.1": 1}}, False),
        ({"slow_transfers": {"10.0.0.1": 1}}, True),
    ],
)
def test_work_in_one_pod_puts_the_verdict_off(work, is_stalled):
    assert bool(verdict("works,barrier,barrier", changes={0: work})) == is_stalled


def test_the_pod_at_which_lost_packets_meet_is_named():
    to_last = {"retransmits_to": ["10.0.0.2", "198.51.100.1"]}
    stall = verdict("backward,backward,backward", changes={0: to_last, 1: to_last})
    assert (stall.pods, stall.finding.split(";")[0]) == (["p-2"], "the packets between p-2 and 2 other pods get lost")


def test_a_server_is_stalled_only_with_requests():
    assert verdict("sleeps,stopped", changes={0: {"is_server": True}}) is None
    pending = {0: {"is_server": True, "stalled_requests": 3}}
    assert verdict("works,left", changes=pending)[::2] == (["p-1"], True)
    assert verdict("works,works", changes=pending).finding == "no pod stands out; 3 requests pending"


def test_a_verdict_on_thousands_stays_short():
    stall = verdict(",".join(["backward"] * 3000 + ["sleeps", "works"] * 1000))
    assert len(stall.pods) == 100 and len(stall.finding) < 400 and "and 997 more" in stall.finding


# NCCL


def standstill(*communicators, missing=()):
    def process(rank):
        return f"10.0.0.{rank}", 7

    named = [{process(rank): counts for rank, counts in each.items()} for each in communicators]
    return nccl_ras.standstill_in(nccl_ras.parse_reply(reply(*named, missing=list(map(process, missing)))))


TEN, NINE = {"AllReduce": 10}, {"AllReduce": 9}


@pytest.mark.parametrize(
    ("nccl", "finding"),
    [
        (standstill({0: TEN, 1: NINE, 2: TEN}), "rank 1 (p-1) is behind in collectives"),
        (standstill({0: TEN, 1: {**NINE, "Broadcast": 1}, 2: TEN}), "rank 1 (p-1) is at another collective"),
        (standstill({0: TEN, 2: TEN}, missing=[1]), "rank 1 (p-1) is out of NCCL's reach"),
        # Rank 2 is behind rank 0 only because it waits for rank 1.
        (standstill({0: TEN, 2: NINE}, {2: TEN, 1: NINE}), "rank 1 (p-1) is behind in collectives"),
    ],
)
def test_nccls_counts_tell_where_the_stacks_are_equal(nccl, finding):
    stall = verdict("polls,polls,polls", nccl)
    assert stall.pods == ["p-1"] and stall.finding.startswith(finding)


def test_equal_counts_and_finished_ranks_are_no_stall():
    assert verdict("spins,spins", standstill({0: TEN, 1: TEN})) is None
    assert verdict("works,ended", standstill({0: TEN}, missing=[1])) is None


def test_a_rank_that_stops_answering_does_not_count_as_progress():
    before = nccl_ras.parse_reply(reply({("a", 1): TEN, ("b", 1): NINE}))
    assert nccl_ras.parse_reply(reply({("a", 1): TEN}, missing=[("b", 1)])).has_same_counts_as(before)
    assert not nccl_ras.parse_reply(reply({("a", 1): TEN, ("b", 1): TEN})).has_same_counts_as(before)


def test_the_reply_of_nccl_2_28_9_lacks_a_comma():
    text = reply({("a", 1): TEN}, missing=[("b", 1)])
    assert nccl_ras.parse_reply(text.replace('"nvml_dev": 0,', '"nvml_dev": 0')) == nccl_ras.parse_reply(text) != None  # noqa: E711


@pytest.mark.parametrize("text", ["", "OK\nNCCL version 2.27.3", "{}", '{"communicators": [1]}', "{" * 10**5])
def test_other_replies_are_none(text):
    assert nccl_ras.parse_reply(text) is None
