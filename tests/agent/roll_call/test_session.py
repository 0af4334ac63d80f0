"""A worker's connection to its leader, on a clock that the test moves."""

from types import SimpleNamespace

import pytest

from lwsboot.agent.connections.client import NoAnswerError
from lwsboot.agent.roll_call import coordinator, session
from lwsboot.agent.roll_call.messages import Ping
from lwsboot.core.system.background import Deadline


def test_a_leader_that_only_pings_is_not_taken_for_dead(launch, monkeypatch):
    worker = session.Session(launch(roll_call="on"), Deadline(0), execs=True)
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(session, "time", SimpleNamespace(monotonic=lambda: clock.now))
    for _ in range(10):
        clock.now += coordinator.SILENCE_TIMEOUT / 2
        assert worker._receive(SimpleNamespace(receive=Ping)) == Ping()
    clock.now += coordinator.SILENCE_TIMEOUT + 1
    with pytest.raises(NoAnswerError):
        worker._receive(SimpleNamespace(receive=lambda: None))
