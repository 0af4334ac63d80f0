"""A watch and a write outlast whatever the API server does."""

import json
from functools import partial
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from lwsboot.tools.monitor import informer, writer
from lwsboot.tools.monitor.client import MonitorClient
from lwsboot.tools.monitor.gaps import Gaps
from lwsboot.tools.monitor.informer import Informer
from lwsboot.tools.monitor.stores import ObjectList
from lwsboot.tools.status import api_client, incidents
from lwsboot.tools.status.api_client import PODS, RefusedError, UnreachableError
from lwsboot.tools.status.connection import connect
from tests.support import LWSBOOT, eventually, logs, lwsboot, running
from tests.tools.status.test_history import STORED


def pod(name, version):
    return {"metadata": {"name": name, "uid": name, "resourceVersion": version}}


def listing(version, *pods):
    return 200, {"items": list(pods), "metadata": {"resourceVersion": version}}, {}


def stream(*changes):
    return 200, b"".join(json.dumps({"type": kind, "object": item}).encode() + b"\n" for kind, item in changes), {}


def test_a_watch_resumes_where_it_was_and_lists_again_only_when_it_must(cluster, monkeypatch):
    monkeypatch.setattr(informer, "time", SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: None))
    monkeypatch.setattr(informer, "_LONGEST_PAUSE", 10**6)
    script = [
        ("list", listing("1", pod("a", "1"), pod("b", "1"))),
        ("1", stream(("ADDED", pod("c", "2")), ("BOOKMARK", pod("", "5")))),
        ("5", (503, {}, {})),
        ("5", (429, {}, {})),
        ("5", (403, {}, {})),
        ("5", (200, stream(("DELETED", pod("c", "6")))[1] + b'{"type": "ADD', {})),
        ("6", stream(("ERROR", {"code": 410, "message": "too old resource version"}))),
        ("list", listing("9", pod("b", "8"))),
        ("9", (404, {}, {})),
    ]
    asked, held = [], []

    def reply(target):
        asked.append(dict(parse_qsl(urlsplit(target).query)).get("resourceVersion", "list"))
        held.append("".join(item["metadata"]["name"] for item in store.all()))
        return script[len(asked) - 1][1]

    cluster.server.reply = reply
    store = ObjectList(lambda _: None)
    watch = Informer(MonitorClient(partial(connect, str(cluster.kubeconfig), None)), PODS, "team", "", store)
    watch.start()
    eventually(lambda: watch.is_missing)
    assert asked == [version for version, _ in script]
    assert held == ["", "ab", "abc", "abc", "abc", "abc", "ab", "ab", "b"]


def test_a_token_that_stays_expired_for_a_while_is_read_again(cluster, monkeypatch):
    monkeypatch.setattr(api_client, "_SECONDS_BETWEEN_LOGINS", 0)
    cluster.config["users"][0]["user"]["token"] = "expired"
    cluster.save()
    client = MonitorClient(partial(connect, str(cluster.kubeconfig), None))
    for _ in range(2):
        with pytest.raises(Exception, match="401"):
            client.items(PODS, "team")
    cluster.config["users"][0]["user"]["token"] = "t0ken"
    cluster.save()
    assert client.items(PODS, "team") == []


@pytest.mark.parametrize(
    ("errors", "lost"),
    [
        ([UnreachableError("down"), RefusedError(429, ""), RefusedError(503, ""), RefusedError(403, "")], 0),
        ([RefusedError(500, ""), RefusedError(404, "")], 0),
        ([RefusedError(403, "")] * 4, 1),
        ([RefusedError(500, "failed calling webhook")] * 8, 1),
        ([RefusedError(422, "a line of the log")], 1),
    ],
)
def test_a_write_is_tried_again_unless_that_is_of_no_use(monkeypatch, capfd, errors, lost):
    monkeypatch.setattr(writer, "_FIRST_PAUSE", 0)
    remaining = list(errors)

    def delete(*_):
        if remaining:
            raise remaining.pop(0)

    sender = writer.Writer(SimpleNamespace(delete=delete))
    sender.delete(incidents.from_object(STORED[0]))
    sender.flush(60)
    assert (remaining, sender.lost) == ([], lost) and "a line of the log" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("forbidden", "cause"),
    [(None, "has no CRD"), ("incidents", "may not list incidents"), ("pods", "may not list and watch pods")],
)
def test_what_cannot_work_is_said_at_the_start(cluster, tmp_path, forbidden, cause):
    if forbidden:
        cluster.items["incidents"] = []
        cluster.forbidden.add(forbidden)
    done = lwsboot("monitor", "--metrics-port=0", env={"KUBECONFIG": str(cluster.kubeconfig), "TMPDIR": str(tmp_path)})
    assert done.returncode == 2 and cause in done.stderr


def test_pods_that_have_become_forbidden_count_as_a_watch_that_is_down(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    watches = [Informer(None, resource, "team", "", None) for resource in (PODS, api_client.EVENTS)]
    for watch in watches:
        watch.failure, watch.is_forbidden = RefusedError(403, ""), True
    assert Gaps("team").update(watches, 0) == 1


def test_a_kind_that_cannot_be_listed_at_the_start_is_named(cluster, tmp_path):
    cluster.items["incidents"] = []
    cluster.broken.add("jobsets")
    env = {"KUBECONFIG": str(cluster.kubeconfig), "TMPDIR": str(tmp_path)}
    with running([LWSBOOT, "monitor", "--metrics-port=0"], env=env) as monitor:
        logs(monitor, "jobsets")
        assert "can't watch" in monitor.log()
