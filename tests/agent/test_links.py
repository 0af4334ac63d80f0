"""A link that the kernel reports late must not block the roll call."""

from types import SimpleNamespace

import psutil
import pytest

from lwsboot.agent.pod import network

RUNNING = SimpleNamespace(isup=True, flags="up,broadcast,running")
NO_LINK = SimpleNamespace(isup=False, flags="up,broadcast")
OFF = SimpleNamespace(isup=False, flags="broadcast")


@pytest.mark.parametrize(
    ("states", "pauses"),
    [([RUNNING], 0), ([OFF], 0), ([NO_LINK, NO_LINK, RUNNING], 2), ([NO_LINK] * 100, 40)],
    ids=["running", "switched off", "late", "never"],
)
def test_only_a_needed_interface_without_a_link_is_waited_for(monkeypatch, states, pauses):
    remaining, slept = iter(states), []
    monkeypatch.setattr(psutil, "net_if_stats", lambda: {"eth1": next(remaining), "docker0": NO_LINK})
    monkeypatch.setattr(network.time, "sleep", slept.append)
    network.wait_for_links(["eth1:1", ""])
    assert len(slept) == pauses
