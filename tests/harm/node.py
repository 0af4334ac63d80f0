"""Runs a manifest's pods as processes, in a network namespace with a DNS server, and restarts those that fail."""

import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from lwsboot.tools.manifest import mounts
from lwsboot.tools.plan import invocation, kubelet
from tests.harm.jobs import IN_IMAGE
from tests.support import PATH, write_pod
from tests.support.servers import Dns, network
from tests.tools.support import admitted

NAMESPACE, PATIENCE = "ml", float(os.environ.get("PATIENCE", "120"))  # The patience only ends a hang.
RESOLV_CONF = f"search {NAMESPACE}.svc.cluster.local svc.cluster.local cluster.local\nnameserver 127.0.0.1\n"
# lwsboot knows a ConfigMap's volume by this word in the path that is mounted.
CONTAINER = """
hostname "$1"; mount --bind "$2/mnt" /mnt; mount --bind "$3" /mnt/shared
mount --bind "$2/kubernetes.io~configmap" /mnt/scripts; shift 3; exec "$@"
"""


class Pod:
    def __init__(self, node, pod, address):
        self._node, self._pod, self._address = node, pod, address
        self.name, self.full_name = pod.hostname, pod.full_name(NAMESPACE)
        self._root, self._process = node.root / self.name, None
        (self._main,) = pod.template.spec["containers"]
        self._waiting, self.is_done = [], False
        files = {f"mnt/image/{name}": f"#!/bin/sh\n{text}\n" for name, text in IN_IMAGE.items()}
        for path, text in mounts.config_files(pod.template.spec, self._main, node.related, NAMESPACE).items():
            files[path.replace("/mnt/scripts", "kubernetes.io~configmap")] = text.text()
        view = self._view(self._main)
        case = {
            "hostname": self.name,
            "pod_name": pod.name,
            "namespace": NAMESPACE,
            "env": {},
            "files": files,
            "labels": view.labels,
            "annotations": view.annotations,
            "resolv_conf": RESOLV_CONF,
            "podinfo": bool(kubelet.mounted_fields(pod.template.spec, self._main, "/etc/podinfo")),
            "etc_hosts": f"# Kubernetes-managed hosts file.\n{address}\t{self.full_name}\t{self.name}\n",
        }
        self._env = write_pod(self._root, case)
        for folder in ("mnt/shared", "mnt/scripts", "kubernetes.io~configmap"):
            (self._root / folder).mkdir(exist_ok=True)
        for name in IN_IMAGE:
            (self._root / "mnt/image" / name).chmod(0o755)

    def _view(self, container):
        return kubelet.ContainerView(self._pod, NAMESPACE, container, self._node.related)

    def start(self, is_new=True):
        """A container that restarts in its pod doesn't run the init containers again."""
        self._node.dns.records[self.full_name], self.is_done = self._address, False
        self._waiting = [*(self._pod.template.spec["initContainers"] if is_new else ()), self._main]
        self._start_next()

    def _start_next(self):
        container, root = self._waiting.pop(0), self._node.root
        env = self._view(container).env(for_real=True)
        within = [*self._node.net.enter, "unshare", "--mount", "--uts", "sh", "-ec", CONTAINER, "sh"]
        with (self._root / "log").open("a") as log:
            self._process = subprocess.Popen(
                [*within, self.name, self._root, root / "shared", *invocation.expanded(container, env)],
                env={**env, **self._env, "PATH": f"{root}/bin:{PATH}", "STAND_IN_ADDRESS": self._address},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def poll(self):
        """Returns the exit code of a container that has failed."""
        code = self._process.poll()
        if code == 0 and self._waiting:
            self._start_next()
        elif code == 0:
            self.is_done = True
        return code

    def stop(self):
        if self._process and self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    @property
    def log(self):
        return f"--- {self.name}\n{(self._root / 'log').read_text()[-3000:]}"


class Node:
    def __init__(self, root, net, related):
        self.root, self.net, self.related, self.dns = root, net, related, Dns(net)
        self.dns.caches_denials = False
        with net.socket(socket.SOCK_DGRAM) as handle:  # SIOCSIFADDR. On loopback, all of its /24 become local.
            address = struct.pack("16sHH4s16x", b"lo:1", socket.AF_INET, 0, socket.inet_aton("198.51.100.254"))
            fcntl.ioctl(handle, 0x8916, address)
        (root / "shared").mkdir()
        (root / "bin").mkdir()
        program = f"#!{os.path.realpath(sys.executable)} -IS\n" + Path(__file__).with_name("stand_in.py").read_text()
        for name in ("torchrun", "accelerate", "vllm", "ray", "nc", "python"):
            (root / "bin" / name).write_text(program)
            (root / "bin" / name).chmod(0o755)


def run(job, text, root):
    """Returns the lines that its programs have written. It fails if the job does, or hangs."""
    (root / "etc").mkdir(parents=True)
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    (root / "etc/resolv.conf").write_text(RESOLV_CONF + "options ndots:5\n")
    manifest = admitted(text, NAMESPACE)
    (workload,) = manifest.workloads
    with network(root) as net:
        node = Node(root, net, manifest.related)
        pods = [Pod(node, pod, f"198.51.100.{number}") for number, pod in enumerate(workload.pods(), 1)]
        try:
            problem = _supervise(job, node, pods, workload.restarts.pods_end)
        finally:
            for pod in pods:
                pod.stop()
            node.dns.close()
    assert not problem, "\n".join([f"{problem} in the stage {root.name}: {job}", text, *(pod.log for pod in pods)])
    return set((root / "shared/results").read_text().splitlines())


def _supervise(job, node, pods, pods_end):
    """Returns what went wrong, or an empty text. The job may fail once, as its own fault has it."""
    deadline, retries = time.monotonic() + PATIENCE, int(job.fault != "none")
    for pod in pods:
        pod.start()
    while not all(pod.is_done for pod in pods):
        if time.monotonic() > deadline:
            return "it hangs"
        time.sleep(0.01)
        for pod in pods:
            code = pod.poll()
            if pod.is_done and pods_end:
                node.dns.records.pop(pod.full_name, None)
            if code and (code != 1 or not retries):
                return f"{pod.name} failed with exit code {code}"
            others = [each for each in pods if each is not pod]
            if code and job.restarts == "group":
                retries -= 1
                _recreate(node, pods)
            elif code and (job.fault != "upload" or all(_is_gone(node, each, pods_end) for each in others)):
                retries -= 1
                pod.start(is_new=False)
    return ""


def _is_gone(node, pod, pods_end):
    return pod.is_done and not (pods_end and pod.full_name in node.dns.records)


def _recreate(node, pods):
    for pod in pods:
        pod.stop()
    (node.root / "shared/listening").unlink(missing_ok=True)
    for pod in pods:
        pod.start()
