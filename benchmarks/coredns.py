"""Real CoreDNS with its kubernetes plugin, on the cluster of tests/e2e/cluster.sh.

Each waiter gets a CoreDNS of its own, with an empty cache, so that none is slowed or helped by another's queries.
"""

import itertools
import json
import os
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lwsboot.agent.dns import existence
from tests.support import eventually

ZONE = "default.svc.cluster.local"
_addresses = (f"127.53.{number // 250 % 250}.{number % 250 + 1}" for number in itertools.count())


def kubectl(*arguments: str, objects: Iterable[object] = ()) -> None:
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)})
    subprocess.run(["kubectl", *arguments], input=text, text=True, check=True, stdout=subprocess.DEVNULL)


def host(name: str, rank: int) -> str:
    return f"{name}-0-{rank}" if rank else f"{name}-0"


@contextmanager
def headless_service(name: str) -> Iterator[None]:
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "labels": {"bench": name}},
        "spec": {"clusterIP": "None"},
    }
    remove = ("delete", "services,endpointslices", "-l", f"bench={name}", "--wait=false")
    kubectl(*remove)  # What an interrupted run has left.
    kubectl("create", "-f", "-", objects=[service])
    try:
        yield
    finally:
        kubectl(*remove)


def publish(name: str, ranks: range) -> None:
    slices = [
        {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"generateName": f"{name}-", "labels": {"kubernetes.io/service-name": name, "bench": name}},
            "addressType": "IPv4",
            "ports": [{"port": 80}],
            "endpoints": [
                {
                    "addresses": [f"10.99.{rank // 250}.{rank % 250 + 1}"],
                    "hostname": host(name, rank),
                    "conditions": {"ready": True},
                }
                for rank in ranks[start : start + 1000]
            ],
        }
        for start in range(0, len(ranks), 1000)
    ]
    kubectl("create", "-f", "-", objects=slices)


def kubernetes_plugin(ttl: int) -> str:
    return f"kubernetes cluster.local {{\n kubeconfig {os.environ['KUBECONFIG']} test\n ttl {ttl}\n}}"


class CoreDns:
    def __init__(self, folder: Path, address: str, process: subprocess.Popen[bytes]) -> None:
        self.address, self.process, self._folder = address, process, folder

    def as_pod(self, hostname: str, command: list[str]) -> list[str]:
        """The command with a pod's hostname and resolv.conf."""
        script = f'hostname {hostname}; mount --bind {self._folder}/resolv.conf /etc/resolv.conf; exec "$@"'
        return ["unshare", "--mount", "--uts", "sh", "-ec", script, "sh", *command]

    def queries(self, kind: str = "") -> int:
        with urllib.request.urlopen(f"http://{self.address}:9153/metrics") as reply:
            lines = reply.read().decode().splitlines()
        counters = [line for line in lines if line.startswith("coredns_dns_requests_total") and f'type="{kind}' in line]
        return sum(int(float(line.split()[-1])) for line in counters)

    def has(self, name: str) -> bool:
        return existence.response_code(self.address, name, existence.ADDRESS_TYPE) == existence.NOERROR


@contextmanager
def coredns(plugins: str) -> Iterator[CoreDns]:
    address = next(_addresses)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        outside = (
            f".:53 {{\n bind {address}\n prometheus {address}:9153\n template ANY ANY {{\n rcode NXDOMAIN\n }}\n}}"
        )
        (folder / "Corefile").write_text(
            f"cluster.local:53 {{\n bind {address}\n prometheus {address}:9153\n{plugins}\n}}\n{outside}\n"
        )
        (folder / "resolv.conf").write_text(
            f"search {ZONE} svc.cluster.local cluster.local\nnameserver {address}\noptions ndots:5\n"
        )
        with subprocess.Popen(
            ["coredns", "-conf", folder / "Corefile"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process:
            try:
                server = CoreDns(folder, address, process)
                eventually(lambda: server.has(ZONE))
                yield server
            finally:
                process.kill()
