"""Drives a real cluster with kubectl."""

import json
import os
import secrets
import subprocess
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.support import eventually
from tests.support.manifests import lws, template

IMAGE = "lwsboot:0.2.0"
VENVS = Path(os.environ.get("E2E_VENVS", "/tmp/lwsboot-venvs"))
WORKLOADS = Path(__file__).parent / "workloads"
REPOSITORY = Path(__file__).parents[2]
NO_TELEMETRY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "AXOLOTL_DO_NOT_TRACK": "1",
    "WANDB_MODE": "disabled",
    "NO_GCE_CHECK": "true",
    "TPU_SKIP_MDS_QUERY": "1",
    "JAX_PLATFORMS": "cpu",
    "OMP_NUM_THREADS": "1",
}
# These stay after the workload ends: a finished pod would lose its DNS name, or be restarted.
# With one pipe for both streams, the log holds all that the workload wrote before it holds EXIT=.
THEN_STAY = ["sh", "-c", '"$@" 2>&1; echo "EXIT=$?"; exec sleep infinity', "sh"]
GATED = {"schedulingGates": [{"name": "example.com/late"}]}  # Such a pod waits for Namespace.release.
WORKLOAD_KINDS = "disaggregatedsets,leaderworkersets,jobsets,statefulsets,jobs"


class Namespace:
    def __init__(self, name):
        self.name = name

    def kubectl(self, *arguments, stdin=None, check=True):
        done = subprocess.run(
            ["kubectl", "-n", self.name, *arguments], input=stdin, capture_output=True, text=True, timeout=180
        )
        assert not check or done.returncode == 0, done.stderr
        return done.stdout

    def apply(self, *objects):
        self.kubectl(
            "apply",
            "-f",
            "-",
            stdin="\n---\n".join(each if isinstance(each, str) else yaml.safe_dump(each) for each in objects),
        )

    def get(self, kinds):
        return json.loads(self.kubectl("get", kinds, "-o", "json"))["items"]

    def pods(self):
        """By hostname, which for a Job's pods is not their name."""
        live = [pod for pod in self.get("pods") if "deletionTimestamp" not in pod["metadata"]]
        return {pod["spec"].get("hostname", pod["metadata"]["name"]): pod for pod in live}

    def pod_name(self, host):
        return eventually(lambda: self.pods().get(host), 60, 0.3)["metadata"]["name"]

    def log(self, host, container="main"):
        return self.kubectl("logs", self.pod_name(host), "-c", container, check=False)

    def wait_for_log(self, host, text, timeout=120, container="main"):
        name = self.pod_name(host)

        def read():
            log = self.kubectl("logs", name, "-c", container, check=False)
            assert text in log or "EXIT=" not in log, log[-6000:]
            return text in log and log

        return eventually(read, timeout, 0.5)

    def execute(self, host, *command, container="main"):
        return self.kubectl("exec", self.pod_name(host), "-c", container, "--", *command)

    def is_ready(self, host):
        conditions = self.pods().get(host, {}).get("status", {}).get("conditions", [])
        return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)

    def ended(self, host, timeout=90):
        """The first terminated state of the pod's main container."""

        def state():
            for status in self.pods().get(host, {}).get("status", {}).get("containerStatuses", []):
                return status["state"].get("terminated") or status["lastState"].get("terminated")
            return None

        return eventually(state, timeout, 0.5)

    def release(self, host):
        self.kubectl("patch", "pod", self.pod_name(host), "--type=merge", "-p", '{"spec": {"schedulingGates": []}}')

    def place(self, count):
        """Waits until `count` pods have a node, and gives the node to those that Volcano or topology would place."""
        node = self.get("nodes")[0]["metadata"]["name"]

        def placed():
            pods = self.pods()
            for pod in pods.values():
                refused = any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", []))
                if "nodeName" not in pod["spec"] and (refused or pod["spec"]["schedulerName"] == "volcano"):
                    name = {"name": pod["metadata"]["name"]}
                    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": name, "target": {"name": node}}
                    self.kubectl("create", "-f", "-", stdin=json.dumps(binding), check=False)
            return sum("nodeName" in pod["spec"] for pod in pods.values()) >= count

        eventually(placed, 120, 0.3)

    def clear(self):
        self.kubectl("delete", f"{WORKLOAD_KINDS},pods,services", "--all", "--wait=false")
        eventually(lambda: not self.get(f"{WORKLOAD_KINDS},pods,services"), 120, 0.5)

    def delete_pod(self, host):
        self.kubectl("delete", "pod", self.pod_name(host), "--wait")

    def grant_reads(self):
        """Applies the Role of examples/rbac.yaml."""
        self.apply((REPOSITORY / "examples/rbac.yaml").read_text())


@contextmanager
def new_namespace():
    namespace = Namespace(f"e2e-{secrets.token_hex(3)}")
    namespace.kubectl("create", "namespace", namespace.name)
    namespace.kubectl("wait", "--for=create", "serviceaccount/default", "configmap/kube-root-ca.crt")
    try:
        yield namespace
    finally:
        namespace.kubectl("delete", f"{WORKLOAD_KINDS},pods", "--all", "--wait=false")
        namespace.kubectl("delete", "namespace", namespace.name, "--wait=false")


def pod_spec(command, image=IMAGE, venv=None, env=None, podinfo=True, container=None, **changes):
    mounts, volumes = [], []
    if podinfo:
        items = [{"path": name, "fieldRef": {"fieldPath": f"metadata.{name}"}} for name in ("labels", "annotations")]
        mounts.append({"name": "podinfo", "mountPath": "/etc/podinfo"})
        volumes.append({"name": "podinfo", "downwardAPI": {"items": items}})
    main = {
        "name": "main",
        "image": image,
        "imagePullPolicy": "Never",
        "command": command,
        "env": [] if venv else _entries(env or {}),
        "volumeMounts": mounts,
        **(container or {}),
    }
    spec = {"terminationGracePeriodSeconds": 1, "containers": [main], "volumes": volumes, **changes}
    if venv:
        with_venv(spec, venv, env)
    return spec


def _entries(env):
    return [{"name": name, "value": value} for name, value in env.items()]


def mount(spec, container, source, target):
    """Shows a path of the node in the container."""
    name = f"host-{len(spec.setdefault('volumes', []))}"
    spec["volumes"].append({"name": name, "hostPath": {"path": str(source)}})
    container.setdefault("volumeMounts", []).append({"name": name, "mountPath": str(target), "readOnly": True})


def with_venv(spec, venv, env=None):
    container = spec["containers"][0]
    mount(spec, container, VENVS / venv, VENVS / venv)
    mount(spec, container, WORKLOADS, "/workloads")
    if all(each["mountPath"] != "/dev/shm" for each in container["volumeMounts"]):
        container["volumeMounts"].append({"name": "shm", "mountPath": "/dev/shm"})
        spec["volumes"].append({"name": "shm", "emptyDir": {"medium": "Memory"}})
    path = f"{VENVS / venv}/bin:/usr/local/bin:/usr/bin:/bin"
    variables = {"RAY_AUTH_TOKEN": "for-tests", "PATH": path, **NO_TELEMETRY, **(env or {})}
    container["env"] = [each for each in container.get("env", []) if each["name"] not in variables] + _entries(
        variables
    )


def pod(name, spec, labels=None, annotations=None):
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"restartPolicy": "Never", **spec}}


def lasting_lws(name, size, worker, leader=None, **changes):
    """Its group is not recreated when a container ends, so the pod's status and log stay to be read."""
    shape = {"restartPolicy": "None", "leaderTemplate": template(name, leader or worker)}
    return lws(name, size, worker, shape=shape, **changes)
