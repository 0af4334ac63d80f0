"""Reads from an API server that can be slow, overloaded or gone."""

import socket
import threading
import time

import pytest

from lwsboot.agent.kube import client as clients
from lwsboot.agent.kube import diagnosis, owners
from lwsboot.agent.pod import read
from tests.support import LWS, name_of, prepare, refused, starts
from tests.support.servers import Api

LEADER = name_of(0)


@pytest.fixture
def served(case_env, tmp_path):
    made = []

    def serve(name, spec=None, **changes):
        env = case_env(name, **changes)
        made.append(api := Api(tmp_path / name, socket.create_server(("127.0.0.1", 0))))
        api.reply = lambda path: (200, {"spec": spec}, {})
        return api, env | api.env

    yield serve
    for api in made:
        api.stop()


def job(name, replicas, completions):
    return {"name": name, "replicas": replicas, "template": {"spec": {"completions": completions}}}


@pytest.mark.parametrize(
    ("name", "spec", "scope", "path", "answer"),
    [
        (
            "statefulset-ordinals-start",
            {"replicas": 3, "ordinals": {"start": 5}},
            "group",
            "statefulsets/shard",
            (1, 3),
        ),
        ("statefulset-hostnetwork-k8s127", {"replicas": 2, "serviceName": "x"}, "group", "statefulsets/ring", (0, 2)),
        ("job-indexed", {"completions": 4, "template": {"spec": {}}}, "group", "jobs/pretrain", (2, 4)),
        (
            "jobset-second-replicatedjob",
            {"replicatedJobs": [job("driver", 3, 1), job("workers", 2, 3)]},
            "jobset",
            "jobsets/train",
            (6, 9),
        ),
        ("jobset-three-replicas", {"replicatedJobs": [job("workers", 3, 4)]}, "group", "jobsets/paralleljobs", (6, 12)),
    ],
)
def test_one_get_settles_the_size_for_inner_calls_too(served, name, spec, scope, path, answer):
    api, env = served(name, spec)
    outer = prepare(env, scope=scope, pod_ip="192.0.2.1")
    api.reply = lambda path: (500, {}, {})
    read.OWNER_SPECS.clear()
    for launch in (outer, prepare(outer.environment())):
        assert (launch.group.rank, launch.group.size) == answer
    assert [each.partition("/default/")[2] for each in api.requests] == [path]


def test_the_subgroup_policy_comes_from_the_set(served):
    spec = {"leaderWorkerTemplate": {"subGroupPolicy": {"subGroupPolicyType": "LeaderExcluded"}}}
    _, env = served("lws-excluded-worker", spec, annotations={LWS + "subgroup-policy-type": None})
    assert prepare(env, scope="subgroup").group.size == 2


def test_the_api_is_left_alone_when_it_is_not_needed(served):
    api, env = served("statefulset-tensorflow")
    prepare(env, size=3)
    prepare(env, scope="pod")
    with refused("LWSBOOT_SIZE"):
        prepare(env, api="off")
    assert api.requests == []


def test_429_is_honoured(served):
    api, env = served("statefulset-tensorflow")
    times = []

    def reply(path):
        times.append(time.monotonic())
        return (429, {}, {"Retry-After": "1"}) if len(times) == 1 else (200, {"spec": {"replicas": 3}}, {})

    api.reply = reply
    assert prepare(env).group.size == 3
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize(
    ("status", "body", "requests", "fragment"),
    [
        (403, {}, 1, "resources: [statefulsets], resourceNames: [tf-worker]"),
        (404, {}, 1, "404"),
        (503, {}, 5, "503"),
        (200, {"spec": {"ordinals": 1}}, 1, "unexpected format"),
        (200, [], 5, "JSON"),
    ],
)
def test_failures_end_in_the_flag_to_use(served, monkeypatch, status, body, requests, fragment):
    monkeypatch.setattr(owners, "_backoff", lambda attempt: 0)
    api, env = served("statefulset-tensorflow")
    api.reply = lambda path: (status, body, {})
    with refused(fragment, "LWSBOOT_SIZE"):
        prepare(env)
    assert len(api.requests) == requests


def test_an_api_that_hangs(served, monkeypatch):
    monkeypatch.setattr(owners, "_TIMEOUT", 0.5)
    monkeypatch.setattr(clients, "TIMEOUT", 600)
    api, env = served("statefulset-tensorflow")
    api.reply = lambda path: threading.Event().wait()
    with refused("within 0.5s"):
        prepare(env)


def test_an_api_that_is_gone(served, monkeypatch):
    monkeypatch.setattr(owners, "_backoff", lambda attempt: 0)
    with refused("can't be reached"):
        prepare({**served("job-indexed")[1], "KUBERNETES_SERVICE_PORT": "1"})


def test_a_high_index_spreads_its_read(case_env):
    low = prepare(case_env("job-indexed"), size=4).pod
    assert owners.spread(low) < 0.02
    assert owners.spread(low._replace(env={"JOB_COMPLETION_INDEX": "9999"})) == 20


def test_most_pods_of_a_large_group_never_ask(site):
    pod = site(777, 10000)
    api = pod.add_api()
    assert pod.run("--timeout=1").wait(30) == 124
    pod.dns.records[LEADER] = "127.0.0.2"
    starts(pod.run())
    assert api.requests == []


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        (
            {"containerStatuses": [{"image": "i:1", "state": {"waiting": {"reason": "ContainerCreating"}}}]},
            "is pulling its image i:1",
        ),
        ({"phase": "Succeeded"}, "has finished"),
        (None, "set `startupPolicy: LeaderCreated`"),
    ],
)
def test_diagnosis(served, status, cause):
    api, env = served("lws-leader")
    peer = {"metadata": {"name": "p"}, "spec": {"nodeName": "n"}, "status": status}
    replies = {
        "pods": (200 if status else 404, peer, {}),
        "leaderworkersets": (200, {"spec": {"startupPolicy": "LeaderReady"}}, {}),
    }
    api.reply = lambda path: replies.get(path.split("/")[-2], (403, {}, {}))
    launch = prepare(env)
    (found,), (obstacle,) = diagnosis.explain(clients.light_client(launch.pod), launch, launch.group.members[1:2])
    assert cause in found
    assert "(403) reading services" in obstacle
