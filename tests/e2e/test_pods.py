"""lwsboot as a container's real PID 1, and the dry run against reality."""

import json
import re

import pytest
import yaml

from tests.e2e.kube import GATED, lasting_lws, pod, pod_spec
from tests.support import eventually, lwsboot
from tests.support.manifests import job, jobset, lws, replicated, service, statefulset, template

STAY = ["sleep", "infinity"]


def test_the_workload_is_as_it_would_be_without_lwsboot(ns):
    env = {"LC_CTYPE": "C", "LANG": "C", "a.b": "x\ny"}
    same = {"hostname": "same", "enableServiceLinks": False}
    ns.apply(
        pod("direct", pod_spec(STAY, env=env, **same)),
        pod("wrapped", pod_spec(None, env=env, container={"args": STAY}, **same)),
    )
    ns.kubectl("wait", "--for=condition=Ready", "pod", "--all")

    def state(name):
        eventually(lambda: ns.kubectl("exec", name, "--", "cat", "/proc/1/comm") == "sleep\n")
        status = ns.kubectl("exec", name, "--", "sh", "-c", "grep -E '^(Sig[BIC]|Umask)' /proc/1/status; ls /proc/1/fd")
        entries = ns.kubectl("exec", name, "--", "cat", "/proc/1/environ").split("\0")
        return status, sorted(entry for entry in entries if not entry.startswith("LWS"))

    assert state("wrapped") == state("direct")


def test_sigterm_during_a_wait_exits_143(ns):
    spec = pod_spec(["lwsboot", "run", "--wait", "all", "--", *STAY])
    ns.apply(lasting_lws("s", 2, {**spec, **GATED}, leader=spec))
    ns.wait_for_log("s-0", "waiting for s-0-1")
    ns.kubectl("exec", "s-0", "--", "sh", "-c", "kill -TERM 1", check=False)
    assert ns.ended("s-0")["exitCode"] == 143


def test_a_failure_shows_in_the_pods_status(ns):
    ns.apply(service("s"), job("s", 2, pod_spec(["lwsboot", "run", "--size", "two", "--", "true"]), parallelism=1))
    ended = ns.ended("s-0")
    assert ended["exitCode"] == 2
    assert "--size is 'two'" in ended["message"]


def test_a_second_lwsboot_gives_the_same_answer_on_every_controller(ns):
    run = ["lwsboot", "run", "--size", "2", "--wait", "none", "--framework", "torchrun", "--"]
    script = (
        "exec 2>&1; "  # Or the runtime might put a line of stderr inside the JSON.
        f"{' '.join(run).replace(' run ', ' show -o json ')}; {' '.join(run)} lwsboot run -- lwsboot show -o json; "
        "echo DONE; sleep infinity"
    )
    spec = pod_spec(["sh", "-c", script])
    ns.apply(statefulset("a", 2, spec), job("b", 2, spec), lws("c", 2, spec), jobset("d", replicated("w", 2, 1, spec)))
    for host in ("a-1", "b-1", "c-0-1", "d-w-1-0"):
        outer, inner = map(json.loads, re.findall(r"(?ms)^\{$.*?^\}$", ns.wait_for_log(host, "DONE")))
        assert inner == outer
        assert (inner["rank"], inner["size"]) == (1, 2)


@pytest.mark.parametrize("kind", ["statefulset", "job", "leaderworkerset", "jobset"])
def test_the_workload_gets_the_planned_command(ns, kind):
    script = ["sh", "-c", "sleep infinity; vllm serve m -tp 3 # $(LWSBOOT_NUM_PODS) $(GREETING)"]
    options = ["--size", "3", "--first-ordinal", "5"] if kind == "statefulset" else ["--size", "3"]
    spec = pod_spec(
        ["lwsboot", "run", *options, "--framework", "auto,tensorflow", "--", *script],
        env={"GREETING": "hi", "ME": "$(LWSBOOT_RANK)"},
    )
    annotations = {"env.lwsboot/SEED": "4$(LWSBOOT_RANK)", "lwsboot/port": "4000"}
    objects = {
        "statefulset": [service("p"), statefulset("p", 3, spec, annotations, ordinals={"start": 5})],
        "job": [service("p"), job("p", 3, spec, annotations)],
        "leaderworkerset": [lws("p", 3, spec, shape={"workerTemplate": template("p", spec, annotations)})],
        "jobset": [jobset("p", replicated("w", 3, 1, spec, annotations))],
    }[kind]
    planned = json.loads(lwsboot("plan", "-", "-n", ns.name, "-o", "json", stdin=yaml.safe_dump_all(objects)).stdout)[
        "pods"
    ]
    ns.apply(*objects)
    assert len(planned) == 3
    for expected in planned:
        host = expected["name"]
        ns.wait_for_log(host, "lwsboot: running")
        shown = ns.execute(
            host, "lwsboot", "show", "-o", "json", "--", *(word.replace("$(GREETING)", "hi") for word in script)
        )
        real = json.loads(shown.replace(f'"{ns.pods()[host]["status"]["podIP"]}"', '"<pod-ip>"'))
        assert real == {key: expected[key] for key in real}
        assert ns.execute(host, "cat", "/proc/1/cmdline").split("\0")[:-1] == expected["command"]


def test_host_network_pod_finds_its_peers_and_address(ns):
    command = [
        "lwsboot",
        "run",
        "--size",
        "2",
        "--subdomain",
        "h",
        "--wait",
        "all",
        "--",
        "sh",
        "-c",
        "env; sleep infinity",
    ]
    ns.apply(
        service("h"), statefulset("h", 2, pod_spec(command, hostNetwork=True, dnsPolicy="ClusterFirstWithHostNet"))
    )
    for rank in range(2):
        log = ns.wait_for_log(f"h-{rank}", f"LWSBOOT_RANK={rank}")
        assert f"LWSBOOT_POD_IP={ns.pods()[f'h-{rank}']['status']['podIP']}\n" in log


@pytest.mark.parametrize("mount", [{"mountPath": "/s"}, {"mountPath": "/s/go.sh", "subPath": "go.sh"}])
def test_a_script_from_a_config_map_is_read_as_plan_reads_it(ns, mount):
    script = 'echo "nodes=$PET_NNODES"; sleep 600; exec torchrun --nproc-per-node $((LWS_GROUP_SIZE + 1)) x'
    files = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "files"}, "data": {"go.sh": script}}
    spec = pod_spec(["lwsboot", "run", "--", "sh", "/s/go.sh"])
    spec["containers"][0].setdefault("volumeMounts", []).append({"name": "files", **mount})
    spec.setdefault("volumes", []).append({"name": "files", "configMap": {"name": "files"}})
    objects = [files, lws("s", 2, spec)]
    planned = json.loads(lwsboot("plan", "-", "-o", "json", stdin=yaml.safe_dump_all(objects)).stdout)["pods"]
    assert [each["env"]["PET_NNODES"] for each in planned] == ["2", "2"]
    ns.apply(*objects)
    assert "torchrun, 3 processes in each of 2 pods" in ns.wait_for_log("s-0-1", "nodes=2")
