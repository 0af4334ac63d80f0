"""What a container can see of its pod."""

from collections.abc import Mapping
from typing import NamedTuple

from lwsboot.core.base.parsing import is_loopback

FAKE_ROOT = "LWSBOOT_FAKE_ROOT"  # `local` points this at a directory that stands in for /.
PORT_OFFSETS = "/port-offsets.json"
HOSTFILE = "/etc/mpi/hostfile"  # Kubeflow gives it to an MPI launcher.
SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


class Fact(NamedTuple):
    """A value, and where it came from."""

    value: str
    source: str


class HostsFile(NamedTuple):
    entries: tuple[tuple[str, tuple[str, ...]], ...] = ()
    managed: bool = False  # By the kubelet, which shows that this is a pod.
    host_network: bool = False


class ResolvConf(NamedTuple):
    nameservers: tuple[str, ...] = ()
    search: tuple[str, ...] = ()

    def cluster_suffix(self) -> tuple[str, str] | None:
        """The namespace and cluster domain, split by position: a namespace can be called svc."""
        for suffix in self.search:
            namespace, _, rest = suffix.partition(".")
            if rest.startswith("svc.") and rest in self.search:
                return namespace, rest.removeprefix("svc.")
        return None


class Pod(NamedTuple):
    hostname: str
    env: Mapping[str, str]
    hosts: HostsFile = HostsFile()
    resolv: ResolvConf = ResolvConf()
    labels: Mapping[str, str] | None = None  # None without the Downward API file.
    annotations: Mapping[str, str] | None = None
    name: str = ""
    namespace: Fact | None = None
    multihomed: bool = False
    port_offsets: Mapping[str, int] = {}  # Under `local`, by each pod's full name.
    withheld: frozenset[str] = frozenset()  # In a plan, the secret values that were kept out of `env`.
    hostfile: str = ""  # The text of HOSTFILE.

    @property
    def listed_hosts(self) -> list[str]:
        """The first label of each name in the hostfile."""
        return [line.partition(".")[0] for line in self.hostfile.splitlines()]

    @property
    def host(self) -> str:
        """The first label of the hostname, which may be a full name."""
        return self.hostname.partition(".")[0]

    def variable(self, name: str) -> Fact | None:
        return Fact(value, name) if (value := self.env.get(name)) else None

    def label(self, key: str) -> Fact | None:
        return Fact(value, f"label {key}") if self.labels and (value := self.labels.get(key)) else None

    def annotation(self, key: str) -> Fact | None:
        return Fact(value, f"annotation {key}") if self.annotations and (value := self.annotations.get(key)) else None

    def metadata(self, key: str) -> Fact | None:
        return self.label(key) or self.annotation(key)

    def own_entry(self) -> tuple[str, str] | None:
        """The address and first name on this pod's line of /etc/hosts. Under hostNetwork there is none."""
        if self.hosts.host_network:
            return None
        for address, names in self.hosts.entries:
            if (self.host in names or self.hostname in names) and not is_loopback(address):
                return address, names[0]
        return None
