"""The roll call in `plan` and `inject`."""

import json

import pytest
import yaml

from lwsboot import api
from tests.support import lwsboot
from tests.support.manifests import (
    container,
    job,
    jobset,
    lws,
    replicated,
    service,
    statefulset,
    template,
    with_podinfo,
)
from tests.tools.support import inject, text_of

ON = {"name": "LWSBOOT_ROLL_CALL", "value": "on"}
PROBE = {"exec": {"command": ["lwsboot", "probe", "ready"]}}


def run(options="--roll-call=on", **fields):
    return with_podinfo(container("lwsboot", "run", *options.split(), "--", "torchrun", "a.py", **fields))


def findings(*objects):
    return {each.code: each for each in api.plan(text=text_of(*objects)).findings}


def two_templates(leader, worker, **shape):
    return lws("a", 3, worker, shape={"leaderTemplate": template("a", leader), **shape})


def test_plan_shows_it():
    text = text_of(lws("a", 3, run()))
    assert lwsboot("plan", "-", stdin=text).stdout.count("the roll call of 3 pods") == 3
    pods = json.loads(lwsboot("plan", "-", "-o", "json", stdin=text).stdout)["pods"]
    assert [pod["roll_call_port"] for pod in pods] == [9902] * 3


@pytest.mark.parametrize(
    ("leader", "worker", "words"),
    [
        (run(), run(""), "a-0 waits in the roll call for a-0-1, which holds none"),
        (run(""), run(), "a-0-1 waits in the roll call for a-0, which holds none"),
        (run(), container("torchrun", "a.py"), "which doesn't run lwsboot"),
        (run(), run("--roll-call=on --roll-call-port 7000"), "which runs its own on port"),
        (run(), run("--roll-call=on --scope workers"), "which has another scope"),
    ],
)
def test_only_some_pods_have_it(leader, worker, words):
    found = findings(two_templates(leader, worker))["roll-call-partial"]
    assert found.severity == "error" and words in found.message


def test_pods_outside_the_job_need_none():
    assert findings(two_templates(container("router"), run("--roll-call=on --scope workers"))) == {}
    jobs = replicated("w", 1, 2, run("--roll-call=on --size 2")), replicated("x", 1, 2, container("other"))
    assert findings(jobset("a", *jobs)) == {}


def test_an_image_may_bring_lwsboot():
    assert findings(two_templates(run(), container(env=[ON], args=["a.py"]))) == {}
    assert findings(two_templates(run(), container(args=["a.py"])))["roll-call-partial"].severity == "warning"


@pytest.mark.parametrize(
    ("fields", "strategy", "deadlocks"),
    [
        ({}, None, False),
        ({"readinessProbe": PROBE}, None, True),
        ({"startupProbe": {**PROBE, "failureThreshold": 999}}, None, True),
        ({"readinessProbe": PROBE}, {"type": "OnDelete"}, False),
        ({"readinessProbe": PROBE}, {"rollingUpdate": {"maxUnavailable": "100%"}}, True),  # It is feature-gated.
        ({}, {"rollingUpdate": {"partition": 1}}, True),
    ],
)
def test_a_statefulsets_rolling_update(fields, strategy, deadlocks):
    made = statefulset("a", 2, run("--roll-call=on --size 2", **fields), updateStrategy=strategy)
    assert list(findings(service("a"), made)) == ["roll-call-update"] * deadlocks


@pytest.mark.parametrize("probe", [PROBE, {"tcpSocket": {"port": 29500}}])
def test_it_keeps_a_leader_unready_that_would_be_ready_without_it(probe):
    assert findings(lws("a", 2, run("", readinessProbe=probe), startupPolicy="LeaderReady")) == {}
    assert list(findings(lws("a", 2, run(readinessProbe=probe), startupPolicy="LeaderReady"))) == ["leader-ready"]


def with_second(pod, **fields):
    return {**pod, "containers": [*pod["containers"], {"name": "second", "image": "other:1", **fields}]}


@pytest.mark.parametrize(("port", "deadlocks"), [(8000, True), (9400, False)])
def test_a_probe_of_another_container_that_asks_the_server(port, deadlocks):
    server = container("lwsboot", "run", "--roll-call=on", "--size=2", "--", "vllm", "serve", "m", "-tp=2")
    pod = with_second(server, command=["proxy"], readinessProbe={"tcpSocket": {"port": port}})
    assert ("roll-call-update" in findings(service("a"), statefulset("a", 2, pod))) == deadlocks


@pytest.mark.parametrize(("options", "severity"), [((), "error"), (("--roll-call-port=7000",), None)])
def test_two_containers_of_a_pod_hold_it(options, severity):
    pod = with_second(run(), command=["lwsboot", "run", "--roll-call=on", *options, "--framework=none", "--", "other"])
    found = findings(lws("a", 2, pod)).get("roll-call-port")
    assert (found and found.severity) == severity


def policy(name="p", **spec):
    return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec}


def only(**port):
    return [{"ports": [port]}]


@pytest.mark.parametrize(
    ("policies", "blocks"),
    [
        ([policy(podSelector={})], True),
        ([policy(ingress=only(port=20000, endPort=65535))], True),
        ([policy(ingress=only(port=9902))], True),
        ([policy(ingress=only(port="http"))], True),
        ([policy(ingress=only(protocol="UDP"))], True),
        ([policy(ingress=[{}], egress=only(port=53))], True),
        ([policy(podSelector={"matchExpressions": [{"key": "app", "operator": "In", "values": ["a"]}]})], True),
        ([policy(podSelector={"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]})], False),
        ([policy(podSelector={"matchLabels": {"app": "b"}})], False),
        ([policy(ingress=only(port=9902, endPort=9910))], False),
        ([policy(ingress=only(protocol="TCP"))], False),
        ([policy(policyTypes=["Egress"], egress=[{}])], False),
        ([policy(), policy("q", ingress=[{"from": [{"podSelector": {}}]}])], False),
    ],
)
def test_a_network_policy(policies, blocks):
    assert findings(lws("a", 2, run()), *policies).keys() - {"network-policy"} == (
        {"roll-call-policy"} if blocks else set()
    )
    assert ("ROLL_CALL" in inject(lws("a", 2, container("torchrun", "a.py")), *policies)) != blocks


@pytest.mark.parametrize(("retries", "codes"), [(0, []), (3, ["roll-call-restart"])])
def test_an_mpi_leader_that_is_retried(retries, codes):
    made = job("a", 2, run("--roll-call=on --size=2 --framework=mpi"), backoffLimit=retries)
    assert list(findings(service("a"), made)) == codes


PLAIN = container("torchrun", "a.py")


@pytest.mark.parametrize(
    ("made", "count"),
    [(two_templates(PLAIN, PLAIN), 2), (job("a", 2, PLAIN), 1)],
    ids=["lws", "job"],
)
def test_inject_turns_it_on_unless_told_not_to(made, count):
    made = json.loads(json.dumps(made))
    assert inject(made).count("LWSBOOT_ROLL_CALL") == count
    earlier = lwsboot("inject", "--roll-call", "off", "--image", "i", stdin=text_of(made), check=True).stdout
    assert "ROLL_CALL" not in earlier
    assert lwsboot("inject", "--image", "i", stdin=earlier, check=True).stdout == earlier


@pytest.mark.parametrize(
    ("made", "reason"),
    [
        (two_templates(run(""), PLAIN), "which holds none"),
        (statefulset("a", 2, container("torchrun", "a.py", readinessProbe=PROBE)), "is restarted alone"),
        (
            lws(
                "a",
                2,
                container("torchrun", "x", readinessProbe={"tcpSocket": {"port": 29500}}),
                startupPolicy="LeaderReady",
            ),
            "created only once the leader is ready",
        ),
        (lws("a", 2, container("vllm", "serve", "m", "-tp=2", "--port=9905")), "the workload has port 9905"),
        (lws("a", 2, with_second(PLAIN, ports=[{"containerPort": 9902}])), "needs port 9902"),
        (lws("a", 2, container("torchrun", "x", livenessProbe={"tcpSocket": {"port": 29500}})), "liveness"),
    ],
)
def test_inject_leaves_it_off_where_it_would_stall_and_says_why(made, reason):
    done = lwsboot(
        "inject", "--image", "i", stdin=text_of(made, lws("b", 2, container("torchrun", "b.py"))), check=True
    )
    first, second, *_ = yaml.safe_load_all(done.stdout)
    assert "ROLL_CALL" not in str(first) and "ROLL_CALL" in str(second)
    assert "left the roll call off in" in done.stderr and reason in done.stderr
    assert "turned the roll call on in LeaderWorkerSet b; its pods must reach each other's TCP ports" in done.stderr


def test_a_probe_that_needs_the_peers_anyway_is_no_obstacle():
    server = container("vllm", "serve", "m", "-tp=3")
    probed = container("vllm", "serve", "m", "-tp=3", livenessProbe={"tcpSocket": {"port": 8000}})
    assert inject(two_templates(probed, server)).count("ROLL_CALL") == 2


def test_inject_keeps_the_users_own_choice():
    assert "ROLL_CALL" not in inject(lws("a", 2, PLAIN, annotations={"lwsboot/roll-call": "off"}))
