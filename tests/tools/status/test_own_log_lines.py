"""`status` reads lwsboot's own log: as release 5a433e7 wrote it, and as the current code writes it."""

import json

import pytest

from lwsboot.agent.roll_call.messages import RollCallState
from lwsboot.agent.roll_call.progress import ProgressLog
from lwsboot.agent.wait.progress import Progress
from lwsboot.agent.wait.state import WaitState
from lwsboot.core import log_lines
from lwsboot.core.log_lines import LineTemplate
from lwsboot.core.model.fingerprint import RollCallVerdict
from lwsboot.core.render import masked
from lwsboot.core.system import log
from lwsboot.tools.status import logs
from tests.support import prepare

WAITING = "lwsboot: waiting for llm-0.llm.default.svc.cluster.local, llm-0-1 (not in DNS yet); 0s so far"
ROLL_CALL = "lwsboot: roll call: 2 of 4 are here; missing: llm-0-1, llm-0-3; 12s so far"
SAMPLE_VALUES = {
    "address": "fd00::2 (port 9903)",
    "command": "vllm serve; added --nnodes 2",
    "conflict": "llm-0-1 has size 2; the other 2 have 3",
    "duration": "5m",
    "finding": "rank 1 (llm-0-1) is in f (a.py:1); rank 0 waits in barrier (a.py:2)",
    "fix": "Replace it. Then wait.",
    "here": 2,
    "names": "llm-0-1, llm-0-3",
    "reason": "no reply",
    "seconds": 12,
    "size": 4,
    "source": "llm-0",
    "state": "2 of 4",
    "summary": "one; two",
    "target": "llm-0-1",
    "verb": "are",
    "verdict": "no progress for 5m: llm-0-1 doesn't answer",
    "what": "llm-0 (not in DNS yet)",
}
TEMPLATES = {name: value for name, value in vars(log_lines).items() if isinstance(value, LineTemplate)}


def read(*lines):
    return logs.lines_of("".join(f"2026-01-01T00:00:00Z {line}\n" for line in lines))


class TestRelease5a433e7:
    """These lines must never be reworded."""

    def test_a_wait_for_names(self):
        wait = logs.wait_in(read(WAITING))
        assert wait.summary == "waiting for llm-0.llm.default.svc.cluster.local, llm-0-1 (not in DNS yet)"
        assert (wait.awaited, wait.is_roll_call, wait.pods_present) == (["llm-0", "llm-0-1"], False, None)

    @pytest.mark.parametrize(
        ("line", "awaited", "present"),
        [
            (ROLL_CALL, ["llm-0-1", "llm-0-3"], 2),
            ("lwsboot: roll call: 1 of 13 is here; missing: a, b and 10 more; 0s so far", ["a", "b"], 1),
            ("lwsboot: roll call: 2 of 2 are here; a has size 3; b has 2; 60s so far", [], 2),
        ],
    )
    def test_a_roll_call(self, line, awaited, present):
        wait = logs.wait_in(read(line))
        assert (wait.awaited, wait.is_roll_call, wait.pods_present) == (awaited, True, present)

    def test_a_json_line(self):
        entry = {"time": "", "level": "info", "event": "waiting", "message": ROLL_CALL.removeprefix("lwsboot: ")}
        assert logs.wait_in(read(json.dumps(entry))) == logs.wait_in(read(ROLL_CALL))

    @pytest.mark.parametrize("fix", ["Check the routes.", ""])
    def test_a_blocked_start(self, fix):
        conflict = "llm-0 can't connect to llm-0-1 at 10.0.0.2 (port 9903): no reply"
        (line,) = logs.wait_in(read(ROLL_CALL, f"lwsboot: warning: {conflict}; the group holds. {fix}")).conflicts
        assert log_lines.START_BLOCKED.match(line.text) == {"conflict": conflict, "fix": fix}
        assert log_lines.UNREACHABLE.match(conflict)["target"] == "llm-0-1"

    def test_an_ignored_conflict(self):
        line = "lwsboot: warning: a has size 3; b has 2; going on, as --on-conflict says. Replace it."
        assert logs.wait_in(read(ROLL_CALL, line)).conflicts == []

    @pytest.mark.parametrize(
        "line",
        ["lwsboot: waited 3.1s for the leader's name", "lwsboot: running vllm serve", "lwsboot: error: anything"],
    )
    def test_the_end_of_a_wait(self, line):
        assert logs.wait_in(read(WAITING, line)) is None

    @pytest.mark.parametrize(
        "line",
        [
            "lwsboot: error: timed out after 0.5s waiting for llm-0.llm.default.svc.cluster.local (not in DNS yet)",
            "lwsboot: error: timed out after 1e+06s in the roll call: 1 of 2 is here; missing: llm-0-1",
        ],
    )
    def test_a_timeout_is_a_lost_peer(self, line):
        assert logs.final_error(read(line))[:2] == ("", line)


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_reads_back_its_own_fields(name):
    fields = TEMPLATES[name].match(TEMPLATES[name].format(**SAMPLE_VALUES))
    assert fields
    assert float(fields.pop("seconds", 12)) == 12
    assert fields == {field: str(SAMPLE_VALUES[field]) for field in fields}


def test_a_reworded_template_still_reads_its_earlier_spelling():
    template = LineTemplate("after {seconds:.1f}s: {what}", earlier=("{what} ({seconds:.0f}s)",))
    assert template.format(seconds=2, what="a") == "after 2.0s: a"
    assert template.match("a (2s)") == {"what": "a", "seconds": "2"}
    assert template.match("a (long)") is None


class StoppedClock:
    """A Deadline whose time the test sets."""

    elapsed = 0.0
    timeout = 600.0


@pytest.mark.parametrize("log_format", ["text", "json"])
class TestTheCurrentWriters:
    @pytest.fixture
    def launch(self, lws_env):
        return prepare(lws_env(1), ["true"])

    @pytest.fixture
    def written(self, launch, log_format, capfd, monkeypatch, tmp_path):
        """Returns a function that reads the lines logged since its last call."""
        monkeypatch.setattr(log, "TERMINATION_LOG", str(tmp_path / "absent"))
        log.use_format(log_format)
        return lambda: read(*capfd.readouterr().err.splitlines())

    def test_a_wait_for_names(self, launch, written, monkeypatch):
        monkeypatch.setattr("lwsboot.agent.wait.diagnosis.likely_causes", lambda launch, status: [])
        clock = StoppedClock()
        progress = Progress(launch, clock)
        status = WaitState("absent", launch.group.members[:2], total=2)
        clock.elapsed = 5.0
        progress.update(lambda: status)
        waiting = written()
        wait = logs.wait_in(waiting)
        assert (wait.awaited, wait.is_roll_call) == ([pod.host for pod in status.peers], False)
        assert "5" not in wait.summary

        progress.done("the leader's name")
        assert logs.wait_in(waiting + written()) is None
        log.info("exec", masked.exec_message(launch))
        assert logs.wait_in(waiting + written()) is None
        log.failure(progress.timed_out(status))
        failure = written()
        assert logs.wait_in(waiting + failure) is None
        assert logs.final_error(failure).lost_peer

    def test_a_roll_call(self, written):
        verdict = RollCallVerdict("differs", True, ["llm-0-1"], "llm-0-1 has size 2", "Replace it.")
        progress_log = ProgressLog(StoppedClock())
        progress_log.update(RollCallState(2, 4, ["llm-0-2", "llm-0-3"], [], [verdict]))
        progress_log.log_start([verdict])
        wait = logs.wait_in(written())
        assert (wait.awaited, wait.is_roll_call, wait.pods_present) == (["llm-0-2", "llm-0-3"], True, 2)
        (blocked,) = wait.conflicts
        assert log_lines.START_BLOCKED.match(blocked.text) == {"conflict": verdict.message, "fix": verdict.fix}

        log.failure(progress_log.timed_out())
        assert logs.final_error(written()).lost_peer
