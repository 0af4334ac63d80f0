"""For every code, a manifest that triggers it and a near twin that has no finding at all."""

import re
from pathlib import Path

import pytest

from lwsboot.tools import lint
from lwsboot.tools.plan.workload_plan import plan_all
from tests.support import LWS, REPOSITORY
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
from tests.tools.lint import test_every_controller
from tests.tools.lint.test_edge_cases import JUDGEMENTS
from tests.tools.manifest.refused_manifests import CASES
from tests.tools.operator_manifests import TRAPS
from tests.tools.support import admitted, inject, plan


def run(line="-- torchrun x", **fields):
    return container("lwsboot", "run", *line.split(), **fields)


def gpus(count, kind="nvidia.com/gpu"):
    return {"resources": {"limits": {kind: count}}}


def pick(bad, broken, fine=None):
    return broken if bad else fine


PROBED = {"readinessProbe": {"httpGet": {"path": "/health", "port": 8000}}}
SIZED = "--size 2 -- torchrun x"
VLLM = "-- vllm serve m -tp 2"
TPUS = run("--framework jax -- x", **gpus(4, "google.com/tpu"))
CPU_LEADER = {"leaderTemplate": template("a", run("--framework jax -- x"))}
VOLCANO = {**run(), "schedulerName": "volcano"}
PART = with_podinfo(run("--size 1 -- torchrun x"))
WHOLE = with_podinfo(run("--scope jobset --jobs a=1x1,b=1x1 -- torchrun x"))
TO_LEADER = "--master-addr=$(LWS_LEADER_ADDRESS)"
AS_WORKER = "[ $LWS_WORKER_INDEX = 0 ] || ROLE=--headless"
NATIVE = container(
    "sh",
    "-c",
    f"{AS_WORKER}; vllm serve m -tp=2 -n 2 -r $LWS_WORKER_INDEX {TO_LEADER} ${{ROLE:-}}",
)


def after(status):
    return {"dependsOn": [{"name": "a", "status": status}]}


def subgroups(size, policy="LeaderWorker"):
    return {"subGroupPolicy": {"subGroupSize": size, "subGroupPolicyType": policy}}


def serving(name, **selector):
    return service(
        name, clusterIP=None, publishNotReadyAddresses=None, ports=[{"port": 8000}], selector={"app": "a", **selector}
    )


def in_init(line):
    return {
        **container("x"),
        "initContainers": container("lwsboot", "init", "--out", "/o", *line.split(), name="init")["containers"],
    }


def two_templates(leader, worker):
    pod = with_podinfo(run())
    return lws(
        "a", 2, pod, shape={"leaderTemplate": template("a", pod, leader), "workerTemplate": template("a", pod, worker)}
    )


def variables(*pairs):
    return {"env": [{"name": name, "value": value} for name, value in pairs]}


E, W = "error", "warning"
RULES = [
    ("invalid-field", E, lambda bad: [lws("a", pick(bad, "two", 2), run())]),
    ("invalid-field", E, lambda bad: [lws("a", pick(bad, 0, 1), run())]),
    (
        "invalid-field",
        E,
        lambda bad: [{**lws("a", 2, run()), "apiVersion": f"leaderworkerset.{pick(bad, 'sigs.', 'x-')}k8s.io/v1"}],
    ),
    (
        "invalid-field",
        E,
        lambda bad: [
            service("a"),
            statefulset("a", 2, run(SIZED), selector={"matchLabels": {"app": pick(bad, "b", "a")}}),
        ],
    ),
    ("unquoted-value", E, lambda bad: [lws("a", 2, run(**variables(("A", pick(bad, 1, "1")))))]),
    (
        "not-indexed",
        E,
        lambda bad: [job("a", 1, container("x", "$(JOB_COMPLETION_INDEX)"), completionMode=pick(bad, None, "Indexed"))],
    ),
    (
        "leader-ready",
        W,
        lambda bad: [
            lws(
                "a",
                2,
                run(readinessProbe={"exec": {"command": [pick(bad, "check", "true")]}}),
                startupPolicy="LeaderReady",
            )
        ],
    ),
    (
        "leader-ready",
        E,
        lambda bad: [
            lws(
                "a",
                2,
                {
                    "containers": [
                        *run(VLLM)["containers"],
                        {"name": "proxy", "image": "proxy:1", **pick(bad, PROBED, {})},
                    ]
                },
                startupPolicy="LeaderReady",
            )
        ],
    ),
    (
        "leader-topology",
        W,
        lambda bad: [
            lws(
                "a", 5, TPUS, {LWS + "exclusive-topology": pick(bad, "rack", "topology.kubernetes.io/zone")}, CPU_LEADER
            )
        ],
    ),
    (
        "no-subdomain",
        W,
        lambda bad: [
            service("a"),
            job(
                "a",
                2,
                {
                    **container("torchrun", "--nnodes=2", "--rdzv-backend=etcd", "--rdzv-endpoint=etcd:1"),
                    "subdomain": pick(bad, None, "a"),
                },
            ),
        ],
    ),
    ("name-too-long", E, lambda bad: [lws("a" * 17, pick(bad, 2, 1), {**run(), "setHostnameAsFQDN": True})]),
    ("invalid-name", E, lambda bad: [lws(pick(bad, "7b", "b7"), 2, run())]),
    ("name-too-long", E, lambda bad: [lws("a" * pick(bad, 54, 50), 2, run())]),
    ("name-too-long", E, lambda bad: [lws("a" * pick(bad, 44, 43), 2, run(), groupIdentity="Hash")]),
    ("name-too-long", E, lambda bad: [jobset("a" * pick(bad, 52, 51), replicated("a", 1, 1, PART))]),
    (
        "subgroup-size",
        E,
        lambda bad: [lws("a", 4, run(), shape=subgroups(2, pick(bad, "LeaderExcluded", "LeaderWorker")))],
    ),
    (
        "rollout",
        E,
        lambda bad: [
            lws(
                "a",
                2,
                run(),
                rolloutStrategy={
                    "rollingUpdateConfiguration": {"maxUnavailable": "50%", "maxSurge": pick(bad, 0, "1%")}
                },
            )
        ],
    ),
    (
        "hash-identity",
        E,
        lambda bad: [
            lws(
                "a",
                2,
                run(),
                groupIdentity="Hash",
                rolloutStrategy={"rollingUpdateConfiguration": {"partition": int(bad)}},
            )
        ],
    ),
    ("restart-policy", E, lambda bad: [lws("a", 2, {**run(), "restartPolicy": pick(bad, "Never", "Always")})]),
    (
        "gang-policy",
        E,
        lambda bad: [lws("a", 2, run(), scheduling={"gang": {}}, startupPolicy=pick(bad, "LeaderReady"))],
    ),
    (
        "depends-on",
        E,
        lambda bad: [
            jobset(
                "s", *[replicated("a", 1, 1, PART), replicated("b", 1, 1, PART, **after("Ready"))][:: pick(bad, -1, 1)]
            )
        ],
    ),
    (
        "unknown-job",
        E,
        lambda bad: [
            jobset(
                "s",
                replicated("a", 1, 1, PART),
                successPolicy={"operator": "All", "targetReplicatedJobs": [pick(bad, "b", "a")]},
            )
        ],
    ),
    (
        "coordinator",
        E,
        lambda bad: [
            jobset("s", replicated("a", 1, 1, PART), coordinator={"replicatedJob": "a", "podIndex": int(bad)})
        ],
    ),
    ("job-completions", E, lambda bad: [job("a", pick(bad, None, 1), run("--size 1 -- torchrun x"), parallelism=1)]),
    (
        "leader-ready",
        E,
        lambda bad: [lws("a", 2, run(**PROBED), startupPolicy=pick(bad, "LeaderReady", "LeaderCreated"))],
    ),
    ("leader-ready", E, lambda bad: [lws("a", 2, run(**pick(bad, PROBED, {})), startupPolicy="LeaderReady")]),
    (
        "leader-ready",
        E,
        lambda bad: [lws("a", 2, in_init(pick(bad, "--wait all", "--wait leader")), startupPolicy="LeaderReady")],
    ),
    (
        "leader-ready",
        E,
        lambda bad: [
            lws(
                "a",
                2,
                run("--framework ray -- x", readinessProbe={"tcpSocket": {"port": pick(bad, 8000, 6379)}}),
                startupPolicy="LeaderReady",
            )
        ],
    ),
    (
        "ordered-ready",
        E,
        lambda bad: [
            service("a"),
            statefulset("a", 2, run(SIZED, **PROBED), podManagementPolicy=pick(bad, None, "Parallel")),
        ],
    ),
    (
        "ordered-ready",
        W,
        lambda bad: [
            service("a"),
            statefulset(
                "a", 2, container("train", "--world-size=2", **pick(bad, PROBED, {})), podManagementPolicy=None
            ),
        ],
    ),
    (
        "unready-hidden",
        E,
        lambda bad: [service("a", publishNotReadyAddresses=not bad), statefulset("a", 2, run(SIZED, **PROBED))],
    ),
    (
        "unready-hidden",
        E,
        lambda bad: [
            jobset(
                "s",
                replicated("a", 1, 2, with_podinfo(run(SIZED, **PROBED))),
                network={"publishNotReadyAddresses": not bad},
            )
        ],
    ),
    ("no-subdomain", E, lambda bad: [service("a"), job("a", 2, {**run(SIZED), "subdomain": pick(bad, None, "a")})]),
    ("service-missing", W, lambda bad: [service(pick(bad, "b", "a")), job("a", 2, run(SIZED))]),
    (
        "service-not-headless",
        E,
        lambda bad: [service("a", clusterIP=pick(bad, None, "None"), ports=[{"port": 1}]), lws("a", 2, run())],
    ),
    (
        "service-selector",
        E,
        lambda bad: [service("a", selector={"job-name": pick(bad, "b", "a")}), job("a", 2, run(SIZED))],
    ),
    (
        "host-network-dns",
        E,
        lambda bad: [
            lws("a", 2, {**run(), "hostNetwork": True, "dnsPolicy": pick(bad, None, "ClusterFirstWithHostNet")})
        ],
    ),
    ("parallelism", E, lambda bad: [service("a"), job("a", 2, run(SIZED), parallelism=pick(bad, 1, 2))]),
    (
        "parallelism",
        E,
        lambda bad: [service("a"), job("a", 2, run(pick(bad, SIZED, "--scope pod -- torchrun x")), parallelism=1)],
    ),
    (
        "parallelism",
        W,
        lambda bad: [service("a"), job("a", 2, container("train", "--world-size=2"), parallelism=pick(bad, 1, 2))],
    ),
    (
        "start-order",
        E,
        lambda bad: [
            jobset(
                "s", replicated("a", 1, 1, WHOLE), replicated("b", 1, 1, WHOLE, **after(pick(bad, "Complete", "Ready")))
            )
        ],
    ),
    ("finished-peer", W, lambda bad: [service("a"), job("a", 2, run(f"--wait all {SIZED}"), backoffLimit=int(bad))]),
    ("wait-port", E, lambda bad: [lws("a", 2, run(f"--wait-port {pick(bad, 8000, 29501)} {VLLM}"))]),
    (
        "probe-too-short",
        W,
        lambda bad: [
            lws(
                "a",
                2,
                run(f"--timeout {pick(bad, 31, 30)} -- torchrun x", livenessProbe={"exec": {"command": ["check"]}}),
            )
        ],
    ),
    (
        "gang-topology",
        W,
        lambda bad: [
            lws("a", 2, VOLCANO, {LWS + "exclusive-topology": "rack"}, startupPolicy=pick(bad, None, "LeaderReady"))
        ],
    ),
    (
        "leader-topology",
        E,
        lambda bad: [lws("a", 5, TPUS, {LWS + "exclusive-topology": "pool"}, pick(bad, CPU_LEADER))],
    ),
    (
        "subgroup-topology",
        E,
        lambda bad: [
            lws(
                "a",
                5,
                TPUS,
                {LWS + "subgroup-exclusive-topology": "pool"},
                CPU_LEADER | subgroups(2, pick(bad, "LeaderWorker", "LeaderExcluded")),
            )
        ],
    ),
    (
        "no-gang",
        W,
        lambda bad: [lws("a", 2, run(f"--timeout {pick(bad, 0, '1h')} -- torchrun x", **gpus(1)), replicas=2)],
    ),
    (
        "volcano-annotation",
        W,
        lambda bad: [lws("a", 2, VOLCANO, {pick(bad, "scheduling.", "") + "volcano.sh/preemptable": "true"})],
    ),
    (
        "volcano-annotation",
        W,
        lambda bad: [
            lws(
                "a",
                2,
                VOLCANO,
                pick(not bad, q := {"scheduling.volcano.sh/queue-name": "q"}),
                {"workerTemplate": template("a", VOLCANO, pick(bad, q))},
            )
        ],
    ),
    ("volcano-scheduler", W, lambda bad: [lws("a", 2, pick(bad, run(), VOLCANO), {"volcano.sh/preemptable": "true"})]),
    (
        "misplaced-annotation",
        W,
        lambda bad: [
            lws(
                "a",
                2,
                run(),
                pick(not bad, t := {LWS + "exclusive-topology": "rack"}),
                {"workerTemplate": template("a", run(), pick(bad, t))},
            )
        ],
    ),
    (
        "annotation-on-set",
        W,
        lambda bad: [
            lws(
                "a",
                2,
                run(),
                a := {"env.lwsboot/A": "1"},
                {"workerTemplate": template("a", with_podinfo(run()), pick(not bad, a))},
            )
        ],
    ),
    (
        "annotation-needs-volume",
        W,
        lambda bad: [
            service("a"),
            job("a", 2, pick(bad, run(SIZED), with_podinfo(run(SIZED))), {"lwsboot/wait": "none"}),
        ],
    ),
    (
        "annotations-differ",
        E,
        lambda bad: [two_templates({"lwsboot/port": "1"}, {"lwsboot/port": pick(bad, "2", "1")})],
    ),
    (
        "annotations-differ",
        W,
        lambda bad: [two_templates({"env.lwsboot/A": "1"}, pick(not bad, {"env.lwsboot/A": "1"}))],
    ),
    ("startup-error", E, lambda bad: [lws("a", 2, run(f"--wait {pick(bad, 'everyone', 'all')} -- torchrun x"))]),
    (
        "startup-error",
        E,
        lambda bad: [jobset("s", replicated("a", 1, 1, pick(bad, run("--size 1 -- torchrun x"), PART)))],
    ),
    (
        "startup-error",
        E,
        lambda bad: [
            job("a", 1, with_podinfo(run("--size 1 -- torchrun x")), completionMode=pick(bad, None, "Indexed"))
        ],
    ),
    ("startup-warning", W, lambda bad: [lws("a", 2, run(f"--framework {pick(bad, 'vllm', 'none')} -- ./serve"))]),
    ("flag-conflict", E, lambda bad: [lws("a", 2, run(f"-- torchrun --nnodes {pick(bad, 3, 2)} x"))]),
    (
        "flag-conflict",
        E,
        lambda bad: [
            lws(
                "a",
                2,
                container(
                    "torchrun", "--nnodes=2", TO_LEADER, "--node-rank", pick(bad, "0", "$(LWS_WORKER_INDEX)"), "x"
                ),
            )
        ],
    ),
    ("parallel-size", E, lambda bad: [lws("a", 2, run(f"-- vllm serve m -tp {pick(bad, 3, 2)}"))]),
    ("parallel-size", E, lambda bad: [lws("a", 2, run(f"-- vllm serve m -tp {pick(bad, 4, 2)}", **gpus(1)))]),
    ("parallel-size", W, lambda bad: [lws("a", 2, {**run(VLLM, **gpus(pick(bad, 8, 1))), "hostIPC": True})]),
    (
        "parallel-size",
        E,
        lambda bad: [
            lws("a", 2, run(f"-- vllm serve m -tp {pick(bad, 3, 2)} --distributed-executor-backend ray", **gpus(1)))
        ],
    ),
    ("stale-size", E, lambda bad: [service("a"), statefulset("a", 2, run(f"--size {pick(bad, 3, 2)} -- torchrun x"))]),
    (
        "needs-role",
        W,
        lambda bad: [service("a"), statefulset("a", 2, run(**pick(bad, {}, variables(("LWSBOOT_SIZE", "2")))))],
    ),
    (
        "runs-alone",
        W,
        lambda bad: [
            lws(
                "a",
                2,
                container(
                    "torchrun",
                    TO_LEADER,
                    "x",
                    **pick(bad, {}, variables(("PET_NNODES", "2"), ("PET_NODE_RANK", "$(LWS_WORKER_INDEX)"))),
                ),
            )
        ],
    ),
    (
        "serving-service",
        E,
        lambda bad: [serving("api", **pick(bad, {}, {LWS + "worker-index": "0"})), lws("a", 2, run(VLLM))],
    ),
    (
        "worker-probe",
        W,
        lambda bad: [
            lws(
                "a",
                2,
                run(
                    VLLM, **pick(bad, PROBED, {"readinessProbe": {"exec": {"command": ["lwsboot", "probe", "ready"]}}})
                ),
            )
        ],
    ),
    (
        "service-link",
        E,
        lambda bad: [serving("vllm", role="leader"), lws("a", 2, {**NATIVE, "enableServiceLinks": bad})],
    ),
    ("service-link", W, lambda bad: [serving(pick(bad, "vllm", "api"), role="leader"), lws("a", 2, run(VLLM))]),
    (
        "unexpanded-variable",
        E,
        lambda bad: [
            lws("a", 2, run(f"-- torchrun --master-addr {pick(bad, '$LWS_LEADER_ADDRESS', '$(LWS_LEADER_ADDRESS)')} x"))
        ],
    ),
    (
        "variable-order",
        E,
        lambda bad: [lws("a", 2, run(**variables(*[("A", "1"), ("B", "$(A)")][:: pick(bad, -1, 1)])))],
    ),
    (
        "variable-order",
        E,
        lambda bad: [
            service("a"),
            job("a", 2, run(SIZED, **variables(("N", pick(bad, "$(JOB_COMPLETION_INDEX)", "$(LWSBOOT_RANK)"))))),
        ],
    ),
    (
        "roll-call-partial",
        E,
        lambda bad: [
            lws(
                "a",
                2,
                run(f"--roll-call={pick(bad, 'off', 'on')} -- torchrun x"),
                shape={"leaderTemplate": template("a", run("--roll-call=on -- torchrun x"))},
            )
        ],
    ),
    (
        "roll-call-restart",
        W,
        lambda bad: [
            lws("a", 2, run("--roll-call=on --framework mpi -- x"), shape={"restartPolicy": pick(bad, "None")})
        ],
    ),
    (
        "probe-path",
        W,
        lambda bad: [
            inject(
                lws(
                    "a",
                    2,
                    container("torchrun", "x", readinessProbe={"exec": {"command": ["PROBE", "probe", "ready"]}}),
                )
            ).replace("PROBE", pick(bad, "lwsboot", "/lwsboot/bin/lwsboot"))
        ],
    ),
    (
        "watchdog-off",
        W,
        lambda bad: [
            lws(
                "a",
                2,
                run(
                    f"--watchdog={pick(bad, 'off', 'on')} -- torchrun x",
                    livenessProbe={"exec": {"command": ["lwsboot", "probe", "live", "--fail-on-stall"]}},
                ),
            )
        ],
    ),
    (
        "roll-call-port",
        W,
        lambda bad: [lws("a", 2, run("--roll-call=on -- torchrun x", ports=[{"containerPort": pick(bad, 9902, 80)}]))],
    ),
    (
        "roll-call-policy",
        W,
        lambda bad: [
            lws("a", 2, run("--roll-call=on -- torchrun x")),
            {
                "apiVersion": "networking.k8s.io/v1",
                "kind": "NetworkPolicy",
                "metadata": {"name": "a"},
                "spec": {
                    "podSelector": {},
                    "ingress": pick(bad, [{"ports": [{"port": 20000, "endPort": 65535}]}], [{}]),
                },
            },
        ],
    ),
    (
        "watchdog-policy",
        W,
        lambda bad: [
            lws("a", 2, run("--watchdog=on -- torchrun x")),
            {
                "apiVersion": "networking.k8s.io/v1",
                "kind": "NetworkPolicy",
                "metadata": {"name": "a"},
                "spec": {
                    "podSelector": {},
                    "ingress": [{"ports": [{"port": pick(bad, 9912, 9911), "endPort": 65535}]}],
                },
            },
        ],
    ),
    (
        "roll-call-update",
        W,
        lambda bad: [
            service("a"),
            statefulset(
                "a", 2, run(f"--roll-call=on {SIZED}", **PROBED), updateStrategy=pick(bad, None, {"type": "OnDelete"})
            ),
        ],
    ),
]


@pytest.mark.parametrize(("code", "severity", "make"), RULES, ids=[rule[0] for rule in RULES])
def test_rule(code, severity, make):
    findings = plan(*make(True))[1]
    assert {(each.code, each.severity) for each in findings} == {(code, severity)}
    assert all(each.message and each.fix and each.line > 0 for each in findings)
    assert plan(*make(False))[1] == []


def test_every_code_is_tested():
    codes = {rule[0] for rule in (*RULES, *CASES, *JUDGEMENTS, *TRAPS.values())}
    under_every_controller = set(re.findall(r'found\("([-a-z]+)"', Path(test_every_controller.__file__).read_text()))
    assert codes | under_every_controller == set(lint.RULES)
    assert len(lint.RULES) == sum(map(len, lint.TOPICS.values()))


@pytest.mark.parametrize("rule", lint.RULES.values(), ids=lint.RULES)
def test_a_rules_own_example(rule):
    assert rule.example.kind in rule.kinds
    assert rule.code in {each.code for each in plan(rule.example.broken_manifest())[1]}
    assert plan(rule.example.fixed_manifest())[1] == []


def test_findings_depend_only_on_what_they_are_given():
    workloads = admitted(lint.RULES["leader-ready"].example.broken_manifest())
    planned = plan_all(workloads)
    assert [each.code for each in lint.findings(workloads, planned)] == ["leader-ready"]
    assert lint.findings(workloads, planned) == lint.findings(workloads, plan_all(workloads))
    assert lint.findings(workloads, ()) == []


@pytest.mark.parametrize("command", ["vllm serve m -tp 2", "torchrun --standalone x"])
def test_independent_replicas_are_no_group(command):
    pod = container(*command.split(), **PROBED, **gpus(2))
    assert plan(serving("a"), statefulset("a", 3, pod, podManagementPolicy=None))[1] == []


WORKLOADS = [path for path in sorted((REPOSITORY / "examples").glob("*.yaml")) if path.stem != "rbac"]


@pytest.mark.parametrize("path", [*WORKLOADS, REPOSITORY / "docs/tutorial.yaml"], ids=lambda path: path.name)
def test_examples_plan_without_a_finding(path):
    pods, findings = plan(path.read_text())
    assert pods and findings == []
