"""Tells from the metrics of vLLM or SGLang whether requests are pending while the step counter stands still."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from lwsboot.core.watchdog.stacks import Stack

_PENDING = (
    "vllm:num_requests_running",
    "vllm:num_requests_waiting",
    "sglang:num_running_reqs",
    "sglang:num_queue_reqs",
)
_SGLANG_LOOP = "sglang:scheduler_iterations_total"
_SGLANG_ACTIVE = "sglang:http_requests_active"
_STEPS = (
    *("vllm:iteration_tokens_total_count", "vllm:generation_tokens_total"),
    *("sglang:realtime_tokens_total", "sglang:generation_tokens_total", _SGLANG_LOOP),
)
_VLLM_SLEEP = "vllm:engine_sleep_state"
_NAMES = "|".join((*_PENDING, *_STEPS, _SGLANG_ACTIVE, _VLLM_SLEEP))
_SAMPLE = re.compile(rf"(?m)^({_NAMES})(\{{.*\}})? ([0-9]{{1,20}}(?:\.[0-9]{{1,20}})?(?:e\+?[0-9]{{1,2}})?)$")
_ENGINE_LABEL = re.compile(r'[{,]engine="(\d{1,9})"')


class EngineMetrics(NamedTuple):
    """The metrics of one engine. A data-parallel vLLM has several."""

    pending: int
    steps: float


def parse_metrics(text: str) -> dict[str, EngineMetrics]:
    """Returns the metrics by engine. It is empty if the text has no step counter."""
    pending: Counter[str] = Counter()
    steps: dict[str, float] = {}
    asleep = set()
    # SGLang's scheduler sets its gauges itself. If it is stuck, only the HTTP server knows of new requests.
    counts_active_requests = f"\n{_SGLANG_LOOP}" in text
    for name, labels, value in _SAMPLE.findall(text):
        engine = "".join(_ENGINE_LABEL.findall(labels)[:1])
        if name in _STEPS:
            steps[engine] = steps.get(engine, 0) + float(value)
        elif name in _PENDING or (name == _SGLANG_ACTIVE and counts_active_requests and 'method="POST"' in labels):
            pending[engine] += int(float(value))
        elif name == _VLLM_SLEEP and 'sleep_state="awake"' in labels and not float(value):
            asleep.add(engine)
    for engine in asleep:  # Its owner has paused it, and requests rightly wait.
        pending[engine] = 0
    return {engine: EngineMetrics(pending[engine], count) for engine, count in steps.items()}


def is_in_a_step(engine_stack: Stack) -> bool:
    """Returns whether vLLM's engine is working on a request.

    Its gauges change only after a step. So they still show no request if it hangs in the first step after a pause.
    """
    return any(frame.plain_name == "_process_engine_step" for frame in engine_stack)


class ServerProgress:
    """The history of one server's metrics."""

    def __init__(self) -> None:
        self._latest: Mapping[str, EngineMetrics] = {}
        self._latest_at = 0.0
        self._stuck_since: dict[str, float] = {}

    def add(self, engines: Mapping[str, EngineMetrics], now: float, engine_is_in_a_step: bool = False) -> None:
        """Takes a new reading. An empty one, from a server that doesn't answer, shows no stall."""
        if engine_is_in_a_step and self.stands_still(engines):
            engines = {name: metrics._replace(pending=metrics.pending or 1) for name, metrics in engines.items()}
        stuck_since = {}
        for name, metrics in engines.items():
            if not metrics.pending:
                continue
            stuck_since[name] = now
            if name in self._stuck_since and metrics.steps == self._latest[name].steps:
                stuck_since[name] = self._stuck_since[name]
        self._stuck_since = stuck_since
        self._latest = engines
        self._latest_at = now

    def stands_still(self, engines: Mapping[str, EngineMetrics]) -> bool:
        """Returns whether no engine has made a step since the last reading."""
        if not engines or engines.keys() != self._latest.keys():
            return False
        return all(metrics.steps == self._latest[name].steps for name, metrics in engines.items())

    @property
    def stuck_since(self) -> float | None:
        """The time since which some engine has had requests, and has made no step."""
        return min(self._stuck_since.values(), default=None)

    def stalled_requests(self, period: float) -> int:
        """Counts the requests of the engines that have made no step for the whole period."""
        stalled = [name for name, since in self._stuck_since.items() if self._latest_at - since >= period]
        return sum(self._latest[name].pending for name in stalled)
