"""python -m benchmarks [NAME...]: each measure beside its baseline, in one run. Exits 1 if a target is missed."""

import json
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from benchmarks import (
    cost,
    large_groups,
    latency,
    monitor,
    plan_speed,
    plot,
    roll_call_pods,
    roll_call_size,
    status,
    watchdog,
)
from benchmarks.measure import Result, wait_until_idle

BENCHMARKS = {
    "start-up": cost.start_up,
    "plan": cost.planning,
    "plan-speed": plan_speed.plan_speed,
    "scaling": cost.scaling,
    "existing": large_groups.existing_peers,
    "queries": large_groups.queries,
    "latency": latency.by_dns_setup,
    "serve-stale": latency.serve_stale,
    "crowd": latency.crowd,
    "simulated-pods": roll_call_size.simulated_pods,
    "group-queries": roll_call_size.queries,
    "real-pods": roll_call_pods.against_other_barriers,
    "incidents": roll_call_pods.time_to_name,
    "resizing": roll_call_pods.resizing,
    "crashes": roll_call_pods.crashes,
    "restarts": roll_call_pods.restarts,
    "status": status.against_kubectl,
    "monitor-size": monitor.size,
    "monitor-flood": monitor.flood,
    "watchdog-cost": watchdog.cost,
    "watchdog-throughput": watchdog.throughput,
    "watchdog-verdicts": watchdog.time_to_verdict,
    "watchdog-pods": watchdog.simulated_pods,
}
OUTCOMES = {True: "met", False: "MISSED", None: "no target"}


def results_of(name: str) -> Iterator[Result]:
    """A benchmark that fails counts as a miss. The others still run, since a whole run takes over an hour."""
    try:
        wait_until_idle()
        yield from BENCHMARKS[name]()
    except Exception:
        traceback.print_exc()
        yield Result(f"The benchmark `{name}`", "failed", "", "", met=False)


results = []
for name in sys.argv[1:] or BENCHMARKS:
    for result in results_of(name):
        print(
            f"| {result.measure} | {result.ours} | {result.baseline} | {result.ratio} | {OUTCOMES[result.met]} |",
            flush=True,
        )
        results.append(result)
Path("build").mkdir(exist_ok=True)
Path("build/bench.json").write_text(json.dumps([result._asdict() for result in results], indent=1))
if latencies := [result.series for result in results if result.series]:
    plot.draw(latencies, "docs/latency.svg")
sys.exit(False in (result.met for result in results))
