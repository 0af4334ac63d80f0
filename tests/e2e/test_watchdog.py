"""The watchdog, `stacks` and `status` on real jobs that hang, and on healthy ones."""

import json
import os
import re
import shlex
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.e2e.kube import IMAGE, THEN_STAY, VENVS, WORKLOADS, lasting_lws, mount, pod_spec
from tests.e2e.status import account, comes_to
from tests.e2e.test_frameworks import COMPLETE, MODEL, assert_completes, vllm_pod
from tests.support import LWSBOOT, PATH, REPOSITORY, eventually, lwsboot
from tests.support.manifests import lws
from tests.tools.support import text_of

HOSTS = ("t-0", "t-0-1", "t-0-2")
PERIOD = 10
WATCHDOG = ["--watchdog=on", f"--stall-after={PERIOD}s", "--log-format=json"]
TRAIN = ["torchrun", "/workloads/ddp.py", "/dev/shm/order"]
RESTRICTED = {"runAsUser": 1000, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
PLANTED = {"HF_TOKEN": "planted-secret", "NOTE": "planted-value"}


def train(ns, options=WATCHDOG, command=TRAIN, image="lwsboot-pytorch:test", edit=lambda made: made):
    boot = ["lwsboot", "run", *options, "--"] if options else []
    env = {**PLANTED, "USER": "trainer", "HOME": "/tmp"}
    spec = pod_spec([*boot, *command], image, "torch", env, container={"securityContext": RESTRICTED})
    ns.apply(edit(lasting_lws("t", 3, spec)))
    for host in HOSTS:
        ns.wait_for_log(host, "TRAINING", 300)


def order(ns, rank, behaviour):
    ns.execute(HOSTS[rank], "sh", "-c", f"echo {rank} {behaviour} >/dev/shm/order")


def send_signal(ns, host, name, pattern):
    """To the one process in the pod that has such a word in its command line."""
    script = 'for each in /proc/[0-9]*; do grep -qaz "$1" $each/cmdline && kill -$0 ${each#/proc/} && echo; done; true'
    assert ns.execute(host, "sh", "-c", script, name, pattern) == "\n"


def events(ns, host, name):
    entries = [json.loads(line) for line in re.findall(r'\{"time": .*', ns.log(host))]
    return [entry for entry in entries if entry["event"] == name]


def place_of(function, marker=None):
    lines = (WORKLOADS / "ddp.py").read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if f"# {marker or function} " in f"{line} ")
    return f"{function} (ddp.py:{number})"


def one_verdict_in_each_log(ns, culprit):
    """Returns the leader's. benchmarks/watchdog.py measures how soon it comes."""
    for host in HOSTS:
        (stall,) = eventually(lambda host=host: events(ns, host, "stall"), 120, 0.5)
        assert stall["pods"] == [culprit], stall
        assert "planted" not in ns.log(host)
    return events(ns, HOSTS[0], "stall")[0]["message"]


@contextmanager
def without_network(ns, host):
    """Takes the pod's link off the node's bridge, so that its packets get lost in silence."""
    index = ns.execute(host, "cat", "/sys/class/net/eth0/iflink").strip()
    links = json.loads(subprocess.run(["ip", "-json", "link"], capture_output=True, check=True).stdout)
    (link,) = (each["ifname"] for each in links if each["ifindex"] == int(index))
    subprocess.run(["ip", "link", "set", link, "nomaster"], check=True)
    try:
        yield
    finally:
        subprocess.run(["ip", "link", "set", link, "master", "cni0"], check=True)


FAULTS = [
    pytest.param(2, "sleep", f"is in {place_of('sleep')}", marks=pytest.mark.core),
    (2, "spin", f"is in {place_of('spin')}"),
    (2, "hold_the_gil", f"called from {place_of('hold_the_gil')}"),
    (1, "wait_for_a_lock", f"is in {place_of('wait_for_a_lock')}"),
    (2, "retry", "is in retry (ddp.py:"),
    (2, "call_another_collective", f"is in {place_of('barrier', 'call_another_collective')}"),
    (2, "stop", f"is stopped in {place_of('stop')}"),
    (0, "sleep", f"is in {place_of('sleep')}"),
]


@pytest.mark.parametrize(("rank", "behaviour", "place"), FAULTS)
def test_the_rank_that_the_others_wait_for_is_named(ns, rank, behaviour, place):
    train(ns)
    order(ns, rank, behaviour)
    message = one_verdict_in_each_log(ns, HOSTS[rank])
    assert message.startswith(f"no progress for {PERIOD}s: rank {rank} ({HOSTS[rank]}) is ") and place in message
    assert message.endswith(f"; the other 2 wait in {place_of('backward')}")
    comes_to(ns, {"t-0": ("stuck", "stalled", HOSTS[rank])})
    (group,) = json.loads(stacks(ns, "-o", "json").stdout)["groups"]
    assert [len(stack["ranks"]) for stack in group["stacks"]] == [1, 2]
    assert group["stacks"][0]["ranks"][0]["pod"] == HOSTS[rank]
    assert {pod["source"] for pod in group["pods"]} == {"watchdog"}


@pytest.mark.parametrize("rank", [2, 0])
def test_a_pod_that_has_lost_its_network_is_named(ns, cluster_script, rank):
    train(ns)
    with without_network(ns, HOSTS[rank]):
        one_verdict_in_each_log(ns, HOSTS[rank])
        comes_to(ns, {"t-0": ("stuck", "stalled", HOSTS[rank])})
    for host in HOSTS:
        eventually(lambda host=host: events(ns, host, "resumed"), 200, 0.5)
        assert len(events(ns, host, "stall")) == 1


def test_an_injected_job_resumes_after_a_pause_and_outlives_its_watchdogs(ns):
    def inject(made):
        arguments = ["--image", IMAGE, "--watchdog=on", f"--stall-after={PERIOD}s"]
        return lwsboot("inject", *arguments, stdin=text_of(made), check=True).stdout

    train(ns, options=None, image="stand-in-pytorch:test", edit=inject)
    order(ns, 1, "pause")
    ns.wait_for_log("t-0", "rank 1 (t-0-1) is in pause (ddp.py:")
    ns.execute("t-0-1", "rm", "/dev/shm/order")
    ns.wait_for_log("t-0-2", "the job moves again")
    comes_to(ns, {"t-0": ("running", None, None)})
    for host in HOSTS:
        send_signal(ns, host, "KILL", "^watchdog$")
    order(ns, 2, "retry")  # It gets there only if the job still moves.
    ns.wait_for_log("t-0-2", "trying again")
    assert "3 pods by py-spy" in stacks(ns).stdout


FLOOD = """
import json, os, socket, sys
join = json.dumps({"v": 1, "say": "Join", "identity": "x", "rank": 2, "leader": sys.argv[2]}) + "\\n"
for count in range(20000):
    try:
        with socket.create_connection((sys.argv[1], 9911), 1) as connection:
            connection.sendall([os.urandom(900), b"{" * 900, join.encode()][count % 3])
            connection.settimeout(0.5 if count < 30 else 0.0001)
            assert not connection.recv(100)
    except OSError:
        pass
"""


def test_a_flood_from_a_stranger_changes_nothing(ns, cluster_script):
    train(ns)
    address = ns.pods()["t-0"]["status"]["podIP"]
    subprocess.run(
        [sys.executable, "-c", FLOOD, address, f"t-0.t.{ns.name}.svc.cluster.local"], check=True, timeout=900
    )
    assert [events(ns, host, "stall") for host in HOSTS] == [[], [], []]
    order(ns, 2, "sleep")
    assert "rank 2 (t-0-2) is in sleep" in one_verdict_in_each_log(ns, "t-0-2")


# stacks


def stacks(ns, *arguments, kubeconfig=None):
    done = lwsboot(
        "stacks", "t", "-n", ns.name, *arguments, env={"KUBECONFIG": str(kubeconfig or os.environ["KUBECONFIG"])}
    )
    assert "planted" not in done.stdout
    return done


@pytest.mark.parametrize("has_py_spy", [True, False])
def test_stacks_of_pods_without_lwsboot(ns, tmp_path, has_py_spy):
    def add_py_spy(made):
        for name in ("leaderTemplate", "workerTemplate")[:has_py_spy]:
            spec = made["spec"]["leaderWorkerTemplate"][name]["spec"]
            mount(
                spec, spec["containers"][0], os.path.join(os.path.dirname(LWSBOOT), "py-spy"), "/usr/local/bin/py-spy"
            )
        return made

    wired = ["--nnodes=3", "--node-rank=$(LWS_WORKER_INDEX)", "--master-addr=$(LWS_LEADER_ADDRESS)"]
    train(ns, None, [TRAIN[0], *wired, *TRAIN[1:]], "stand-in-pytorch:test", add_py_spy)
    order(ns, 2, "sleep")
    if has_py_spy:
        expected = ["read 3 pods by py-spy", f"1 rank in {place_of('sleep')}: rank 2 (t-0-2)", "2 ranks in backward"]
    else:
        expected = ["read 3 pods from /proc alone", "nanosleep: rank 2 (t-0-2)", "no stack: the image has no py-spy"]
    with suppress(AssertionError):
        eventually(lambda: all(text in stacks(ns).stdout for text in expected), 30, 1)
    done = stacks(ns)
    assert done.returncode == 0 and all(text in done.stdout for text in expected), done
    refused = stacks(ns, kubeconfig=account(ns, tmp_path, "--clusterrole=view"))
    assert refused.returncode == 2 and "pods/exec" in refused.stderr


# Yama

UNDER_YAMA = """#!/bin/sh
export PATH={path}:/usr/sbin HOME=/run TMPDIR=/run PYTHONDONTWRITEBYTECODE=1
mount -t proc none /proc 2>/dev/null; mount -t tmpfs none /run; ip link set lo up
echo {scope} >/proc/sys/kernel/yama/ptrace_scope
printf stop >/run/2
without_privilege="setpriv --bounding-set=-sys_ptrace"
$without_privilege lwsboot local --size 3 --framework torch --watchdog on --stall-after 10s -- \\
  sh -c '/usr/bin/python3 -c "import sitecustomize; print(sitecustomize.__file__)"
    /usr/bin/python3 {train} /run; true' >/run/log 2>&1 &
for try in $(seq 200); do grep -q "no progress" /run/log && break; sleep 1; done
cat /run/log
$without_privilege py-spy dump --nonblocking --pid $(cat /run/pid-2)
echo o >/proc/sysrq-trigger; sleep 10
"""


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        (1, ["rank 2 (local-0-2) is stopped in load_batch (train.py:24); the other 2 wait in all_reduce"]),
        (
            2,
            [
                "can't read stacks: the node's kernel.yama.ptrace_scope is 2",
                "rank 2 (local-0-2) is stopped in the kernel's",
            ],
        ),
    ],
)
def test_under_yama_only_the_watchdog_reads_stacks(tmp_path, scope, expected):
    init = tmp_path / "init"
    train_py = shlex.quote(str(REPOSITORY / "tests/support/stand_in/train.py"))
    init.write_text(UNDER_YAMA.format(path=PATH, scope=scope, train=train_py))
    init.chmod(0o755)
    options = f"mem=768M rootfstype=hostfs ro init={init} quiet con=null con0=null,fd:1 uml_dir=/tmp"
    command = ["unshare", "--net", VENVS / "yama_kernel/usr/bin/linux.uml", *options.split()]
    output = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=400).stdout
    for text in (*expected, "| /usr/lib/python3.11/sitecustomize.py", "Error: Permission denied"):
        assert text in output, output


# vLLM

LOAD = """
import json, sys, time, urllib.request
from concurrent.futures import ThreadPoolExecutor
body = json.dumps({"model": "m", "prompt": "One, two,", "max_tokens": 100, "ignore_eos": True}).encode()
request = urllib.request.Request("http://127.0.0.1:8000/v1/completions", body, {"Content-Type": "application/json"})
def ask(timeout):
    try:
        return urllib.request.urlopen(request, timeout=timeout).status
    except OSError:
        return None
end = time.monotonic() + float(sys.argv[1])
with ThreadPoolExecutor(32) as pool:
    while time.monotonic() < end:
        print(set(pool.map(ask, [float(sys.argv[2])] * 32)))
"""


@pytest.mark.heavy
def test_vllm_is_left_alone_until_a_worker_stops_and_is_then_restarted(ns):
    period = 20
    spec = vllm_pod([*MODEL, "-tp", "2"])
    main = spec["containers"][0]
    options = {"WATCHDOG": "on", "STALL_AFTER": f"{period}s", "LOG_FORMAT": "json"}
    main["env"] += [{"name": f"LWSBOOT_{name}", "value": value} for name, value in options.items()]
    probe = {"exec": {"command": ["lwsboot", "probe", "live", "--fail-on-stall"]}}
    main["livenessProbe"] = {**probe, "periodSeconds": 10, "timeoutSeconds": 10}
    ns.apply(lws("t", 2, spec))
    assert_completes(ns, "t-0")
    first_pods = {pod["metadata"]["uid"] for pod in ns.pods().values()}
    assert set(ns.execute("t-0", "python", "-c", LOAD, str(3 * period), "150").split()) == {"{200}"}
    ns.execute("t-0", "python", "-c", LOAD, "1", "0.5")  # These clients give up, which must leave nothing pending.
    time.sleep(3 * period)
    assert [events(ns, host, event) for host in HOSTS[:2] for event in ("stall", "watchdog")] == [[]] * 4

    send_signal(ns, "t-0-1", "STOP", "^VLLM::Worker")
    time.sleep(1.5 * period)
    assert events(ns, "t-0", "stall") == []
    ns.kubectl("exec", "t-0", "--", "python", "-c", COMPLETE.replace("timeout=100", "timeout=2"), check=False)
    (stall,) = eventually(lambda: events(ns, "t-0", "stall"), 120, 0.5)
    assert stall["pods"] == ["t-0-1"] and "VLLM::Worker_TP1 (t-0-1) is stopped in " in stall["message"]
    comes_to(ns, {"t-0": ("stuck", "stalled", "t-0-1")})
    eventually(
        lambda: len(ns.pods()) == 2 and first_pods.isdisjoint(pod["metadata"]["uid"] for pod in ns.pods().values()),
        300,
        2,
    )
    assert_completes(ns, "t-0")


# Healthy jobs


class SlowDownload(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        with suppress(OSError):
            while True:
                self.wfile.write(bytes(10_000))
                time.sleep(0.1)


@pytest.mark.soak
def test_half_an_hour_of_a_healthy_job_gets_no_verdict(ns, cluster_script):
    seconds = int(os.environ.get("SOAK_SECONDS", 1800))
    with ThreadingHTTPServer(("10.244.0.1", 0), SlowDownload) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://10.244.0.1:{server.server_port}/"
        job = ["torchrun", "/workloads/healthy_ddp.py", str(seconds), str(3 * PERIOD), url]
        ns.apply(
            lasting_lws(
                "t", 3, pod_spec([*THEN_STAY, "lwsboot", "run", *WATCHDOG, "--", *job], "lwsboot-pytorch:test", "torch")
            )
        )
        eventually(lambda: all("EXIT=" in ns.log(host) for host in HOSTS), seconds + 1200, 10)
        server.shutdown()
    print("\nPhases of the healthy job:", ns.log("t-0").count("PHASE"))
    for host in HOSTS:
        assert "FINISHED" in ns.log(host) and "EXIT=0" in ns.log(host)
        assert events(ns, host, "stall") + events(ns, host, "watchdog") == []
