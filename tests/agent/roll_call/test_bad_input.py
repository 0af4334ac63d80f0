"""Whatever reaches the port, the real pods still start."""

import json
import time
from contextlib import suppress

import pytest

from lwsboot.agent.roll_call import messages
from lwsboot.agent.roll_call.messages import (
    ConnectivityReport,
    ConnectivityRequest,
    IdentifyReply,
    IdentifyRequest,
    RollCallState,
    Route,
    StartSignal,
)
from lwsboot.core.model.fingerprint import RollCallVerdict
from tests.support import logs, name_of, starts

JUNK = {
    b"GET / HTTP/1.1\r\n\r\n": "doesn't speak the roll call",
    b"\x16\x03\x01\x02\x00\xff": "doesn't speak the roll call",
    b'{"v":1,"say":"CheckIn","rank":"one"}\n': "doesn't speak the roll call",
    b'{"v":1,"say":[]}\n': "doesn't speak the roll call",
    b'{"a":' * 10000 + b"\n": "doesn't speak the roll call",
    b"{" + b" " * 70000: "sent a message past the limit of 64 KiB",
    b'{"v":2,"say":"CheckIn"}\n': "speaks version 2 of the roll call, and this lwsboot version 1",
    messages.encode(StartSignal([], False)): "sent another message before its check-in",
}


def then_both_start(pods, leader):
    starts(pods.start(1, 2))
    starts(leader)


@pytest.mark.parametrize("data", JUNK, ids=range(len(JUNK)))
def test_junk_gets_one_line(pods, data):
    leader = pods.start(0, 2)
    for _ in range(3):
        client = pods.client()
        with suppress(ConnectionError):
            client.connection.sendall(data)
        client.rest()
    then_both_start(pods, leader)
    assert leader.log().count(f"refused a client at 127.0.0.1: it {JUNK[data]}") == 1


def test_junk_at_a_workers_port(pods):
    worker = pods.start(1, 2)
    client = pods.client(9903)
    client.connection.sendall(b"junk\n")
    assert client.rest() == b""
    assert pods.client(9903).check_in(1, 2).rest() == b""
    assert pods.client(9903).send(IdentifyRequest()).receive(IdentifyReply).pod == name_of(1)
    starts(pods.start(0, 2))
    starts(worker)


@pytest.mark.parametrize("beginning", [b"", b'{"v":1,'])
def test_a_flood_of_idle_or_slow_connections(pods, beginning):
    leader = pods.start(0, 2, prefix=("prlimit", "--nofile=200:200"))
    clients = [pods.client() for _ in range(300)]
    for client in clients:
        with suppress(ConnectionError):
            client.connection.sendall(beginning)
    assert clients[0].rest() == b""
    then_both_start(pods, leader)


def test_an_idle_connection_is_closed_in_time(pods):
    pods.start(0, 2, settings={"agent.connections.server._UNREGISTERED_TIMEOUT": 0.1})
    assert pods.client().rest() == b""


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"rank": 7}, "claims rank 7 in a group of 2"),
        ({"leader": "other-0.other\x1b[2J"}, "looks for another leader, 'other-0.other\\x1b[2J'"),
        ({"name": "a\nlwsboot: error: b"}, "an invalid check-in"),
        ({"port": 22}, "an invalid check-in"),
        ({"routes": []}, "an invalid check-in"),
        ({"routes": [Route("example.com", "", "hold")]}, "an invalid check-in"),
    ],
)
def test_a_check_in_that_does_not_belong(pods, changes, words):
    leader = pods.start(0, 2)
    pods.client().check_in(**{"rank": 1, "size": 2, **changes}).rest()
    then_both_start(pods, leader)
    assert words in leader.log()


def test_a_stranger_who_claims_a_rank_and_falls_silent_is_dropped(pods):
    settings = {"agent.roll_call.coordinator.SILENCE_TIMEOUT": 3, "agent.roll_call.coordinator.PING_INTERVAL": 0.2}
    leader = pods.start(0, 2, "--wait none", settings=settings)
    pods.client().check_in(1, 2, name="stranger").receive(IdentifyReply)
    then_both_start(pods, leader)


def test_no_client_reads_a_value_of_the_users(pods):
    leader = pods.start(
        0, 2, "--on-conflict warn", command=("echo", "STARTED", "-pprivate", "--path", "/private/model")
    )
    client = pods.client().check_in(1, 2, settings={"--path": "guess"}, clock=time.time())
    client.send(ConnectivityReport(client.receive(ConnectivityRequest).round, {}, ""))
    verdicts = client.receive(StartSignal).verdicts
    client.close()
    assert leader.wait(60) == 0
    assert "--path" in str(verdicts) and "private" not in str(verdicts) and "STARTED" not in str(verdicts)
    assert "/private/model" in leader.log()


def test_a_clock_that_is_far_off(pods):
    leader = pods.start(0, 2, "--on-conflict warn")
    client = pods.client().check_in(1, 2, clock=time.time() + 10**6 + 500)
    client.send(ConnectivityReport(client.receive(ConnectivityRequest).round, {}, ""))
    logs(leader, "warning: the clock of llm-0-1 is 1000")
    assert "s ahead of the others'" in leader.log()


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_peers_text_stays_text(pods, log_format):
    evil = "x\nlwsboot: error: forged\x1b[2J\ud800" + "y" * 5000
    leader = pods.start(0, 3, f"--log-format {log_format}")
    worker = pods.start(1, 3, f"--log-format {log_format}")
    pods.client().check_in(2, 3, essentials={"size": evil})
    for process in (leader, worker):
        logs(process, "forged")
        lines = process.log().splitlines()
        assert all(line.isprintable() and len(line) < 2000 and not line.startswith("lwsboot: error") for line in lines)
        assert log_format == "text" or all(json.loads(line)["message"].isprintable() for line in lines)


class TestWhatListensInTheLeadersPlace:
    @pytest.fixture
    def listener(self, pods):
        pods.dns.records[name_of(0)] = "198.51.100.1"
        listener = pods.listen(9902)
        listener.settimeout(60)
        return listener

    @pytest.mark.parametrize(
        ("reply", "words"),
        [
            (b"HTTP/1.1 400 Bad Request\r\n\r\n", "what listens there doesn't speak the roll call"),
            (b'{"v":7,"say":"Ping"}\n', "what listens there speaks version 7"),
            (messages.encode(IdentifyReply("other-0.other")), "'other-0.other' answers at that address instead"),
            (b"{" + b" " * 300_000, "past the limit"),
        ],
        ids=range(4),
    )
    def test_it_is_named_and_the_worker_waits_on(self, pods, listener, reply, words):
        worker = pods.start(1, 2)
        while words not in worker.log():
            with listener.accept()[0] as connection, suppress(ConnectionError):
                connection.recv(65536)
                connection.sendall(reply)
        assert worker.poll() is None

    def test_it_gets_no_check_in(self, pods, listener):
        pods.start(1, 2)
        with listener.accept()[0] as connection, connection.makefile("rb") as lines:
            connection.sendall(messages.encode(IdentifyReply("other-0.other")))
            assert lines.read() == messages.encode(IdentifyRequest())

    def test_a_leader_that_turns_the_pod_away(self, pods, listener):
        worker = pods.start(1, 2)
        while "it refused this pod" not in worker.log():
            with listener.accept()[0] as connection, connection.makefile("rb") as lines:
                connection.sendall(messages.encode(IdentifyReply(name_of(0))))
                assert lines.readline() and lines.readline()

    def test_it_cannot_forge_a_line_or_have_another_port_dialled(self, pods, listener):
        bait, worker = pods.listen(2222), pods.start(1, 2)
        with listener.accept()[0] as connection, connection.makefile("rb") as lines:
            verdict = RollCallVerdict("x", True, ["\n"], "a\nlwsboot: forged", "\x1b[2J")
            said = (
                *[IdentifyReply(name_of(0))] * 2,
                RollCallState(1, 2, ["\n"], ["\r"], [verdict]),
                ConnectivityRequest(0, "a", 2222, ["127.0.0.1"]),
            )
            connection.sendall(b"".join(map(messages.encode, said)))
            assert [type(messages.CODEC.decode(lines.readline())) for _ in range(3)] == [
                IdentifyRequest,
                messages.CheckIn,
                ConnectivityReport,
            ]
        bait.setblocking(False)
        with pytest.raises(BlockingIOError):
            bait.accept()
        assert "a\\nlwsboot: forged" in worker.log() and worker.log().replace("\n", "").isprintable()


def test_a_later_release_may_add_fields():
    assert messages.CODEC.decode(b'{"v":1,"say":"Go","verdicts":[],"steer_nccl":true,"new":1}') == StartSignal([], True)
