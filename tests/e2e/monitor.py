"""Installs the monitor by its chart, and makes jobs that fail on request."""

import json
import subprocess
from contextlib import contextmanager

from tests.e2e.kube import REPOSITORY, VENVS, pod_spec
from tests.support import eventually

CHART = REPOSITORY / "integrations/monitor"
PLANTED = "planted-secret-value"
SELECTOR = "app.kubernetes.io/name=lwsboot-monitor"


def helm(ns, *arguments):
    done = subprocess.run([VENVS / "helm/bin/helm", "-n", ns.name, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@contextmanager
def installed(ns, *settings):
    values = ",".join(["image=lwsboot-monitor:test", "imagePullPolicy=Never", *settings])
    helm(ns, "install", "m", CHART, "--set", values)
    try:
        wait_until_watching(ns)
        yield
    finally:
        print(log_of(ns), ns.kubectl("get", "incidents", "-o", "wide"), sep="\n")
        helm(ns, "uninstall", "m")


def log_of(ns):
    return ns.kubectl("logs", "-l", SELECTOR, "--tail=-1", check=False)


def wait_until_watching(ns):
    eventually(lambda: "watching the jobs" in log_of(ns), 180, 0.5)


def stop(ns):
    ns.kubectl("scale", "deployment/m", "--replicas=0")
    eventually(lambda: not ns.kubectl("get", "pods", "-l", SELECTOR, "-o", "name"), 120, 0.5)


def start(ns):
    ns.kubectl("scale", "deployment/m", "--replicas=1")
    wait_until_watching(ns)


def incidents(ns):
    return sorted((item["spec"] for item in ns.get("incidents")), key=lambda spec: spec["time"])


def metrics(ns):
    (pod,) = json.loads(ns.kubectl("get", "pods", "-l", SELECTOR, "-o", "json"))["items"]
    return ns.kubectl("get", "--raw", f"/api/v1/namespaces/{ns.name}/pods/{pod['metadata']['name']}:9903/proxy/metrics")


def failing_pod(size=3, **container):
    """Its ranks meet, and each fails as gloo does when a peer is gone. `order` makes one fail by itself."""
    command = ["lwsboot", "run", "--framework=none", f"--size={size}", "--", "python", "-u", "-c", PROGRAM]
    return pod_spec(command, env={"MY_TOKEN": PLANTED}, container=container, terminationGracePeriodSeconds=8)


def order(ns, host, how):
    ns.execute(host, "sh", "-c", f"echo {how} >/tmp/next && mv /tmp/next /tmp/order")


def wait_until_met(ns, hosts):
    """Waits until the current container of each host has met the others."""

    def have_met():
        pods = ns.pods()
        names = [pods[host]["metadata"]["name"] for host in hosts if host in pods]
        return len(names) == len(hosts) and all(
            ns.kubectl("logs", name, check=False).endswith("MET\n") for name in names
        )

    eventually(have_met, 400, 1)


PROGRAM = """
import os, select, socket, time
rank, size = int(os.environ["LWSBOOT_RANK"]), int(os.environ["LWSBOOT_NUM_PODS"])
peers = []
if rank == 0:
    listener = socket.create_server(("", 7000))
    peers = [listener.accept()[0] for _ in range(size - 1)]
while rank and not peers:
    try:
        peers = [socket.create_connection((os.environ["LWSBOOT_LEADER"], 7000), 1)]
    except OSError:
        time.sleep(0.3)
print("MET")
while not os.path.exists("/tmp/order"):
    if select.select(peers, [], [], 0.1)[0]:
        raise RuntimeError("[gloo/transport/tcp/pair.cc:534] Connection closed by peer")
time.sleep(0.5)  # Until the test's `kubectl exec` is over.
how, _, mark = open("/tmp/order").read().strip().partition("-")
if how == "memory":
    hoard = [bytearray(b"x" * 2**24) for _ in range(100)]
if how == "slowly":  # As under torchrun, the error comes first, then the victims end, and only then this pod does.
    print(f"ValueError: bad sample {mark}")
    [peer.close() for peer in peers]
    time.sleep(4)
    raise SystemExit(1)
raise ValueError(f"bad sample {mark} with {os.environ['MY_TOKEN']}")
"""
