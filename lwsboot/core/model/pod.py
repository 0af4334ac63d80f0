"""What a container can see of its pod."""

from collections.abc import Mapping
from typing import NamedTuple

from lwsboot.core.base.parsing import is_loopback
from lwsboot.core.model import placeholders
from lwsboot.core.model.options import Options

FAKE_ROOT = "LWSBOOT_FAKE_ROOT"  # `local` points this at a directory that stands in for /.
PORT_OFFSETS = "/port-offsets.json"
HOSTFILE = "/etc/mpi/hostfile"  # Kubeflow gives it to an MPI launcher.
SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


class Fact(NamedTuple):
    """A value, and where it came from."""

    value: str
    source: str


class HostsFile(NamedTuple):
    """The contents of /etc/hosts: each address with its names."""

    entries: tuple[tuple[str, tuple[str, ...]], ...] = ()
    managed: bool = False  # The kubelet wrote the file, which shows that this is a pod.
    host_network: bool = False


class ResolvConf(NamedTuple):
    """The contents of /etc/resolv.conf."""

    nameservers: tuple[str, ...] = ()
    search: tuple[str, ...] = ()

    def cluster_suffix(self) -> tuple[str, str] | None:
        """Returns the namespace and the cluster domain. They are split by position: a namespace can be called svc."""
        for suffix in self.search:
            namespace, _, rest = suffix.partition(".")
            if rest.startswith("svc.") and rest in self.search:
                return namespace, rest.removeprefix("svc.")
        return None


class Pod(NamedTuple):
    """A container's view of its pod: the env, the Downward API's files, and those in /etc."""

    hostname: str
    env: Mapping[str, str]
    hosts: HostsFile = HostsFile()
    resolv: ResolvConf = ResolvConf()
    labels: Mapping[str, str] | None = None  # None without the Downward API file.
    annotations: Mapping[str, str] | None = None
    name: str = ""
    namespace: Fact | None = None
    multihomed: bool = False  # It has more than one network interface, apart from loopback.
    port_offsets: Mapping[str, int] = {}  # Under `local`, by each pod's full name.
    withheld: frozenset[str] = frozenset()  # In a plan, the secret values that were kept out of `env`.
    hostfile: str = ""  # The text of HOSTFILE.

    @property
    def listed_hosts(self) -> list[str]:
        """The first label of each name in the operator's hostfile."""
        return [line.partition(".")[0] for line in self.hostfile.splitlines()]

    @property
    def host(self) -> str:
        """The first label of the hostname, which may be a full name."""
        return self.hostname.partition(".")[0]

    def variable(self, name: str) -> Fact | None:
        """Returns the variable, or None if it is unset or empty."""
        return _look_up(self.env, name, name)

    def label(self, key: str) -> Fact | None:
        """Returns the label, or None if it is absent or empty."""
        return _look_up(self.labels, key, f"label {key}")

    def annotation(self, key: str) -> Fact | None:
        """Returns the annotation, or None if it is absent or empty."""
        return _look_up(self.annotations, key, f"annotation {key}")

    def metadata(self, key: str) -> Fact | None:
        """Returns the label with this key, or else the annotation."""
        return self.label(key) or self.annotation(key)

    def address(self, options: Options) -> Fact:
        """Returns this pod's IP address, or a placeholder if only the routes can tell it."""
        if options.pod_ip:
            return Fact(options.pod_ip, options.source("pod-ip"))
        if hosts_entry := self.own_entry():
            return Fact(hosts_entry[0], "/etc/hosts")
        return Fact(placeholders.POD_IP, "the routes")

    def own_entry(self) -> tuple[str, str] | None:
        """Returns the address and first name on this pod's line of /etc/hosts. Under hostNetwork there is none."""
        if self.hosts.host_network:
            return None
        for address, names in self.hosts.entries:
            if (self.host in names or self.hostname in names) and not is_loopback(address):
                return address, names[0]
        return None


def _look_up(values: Mapping[str, str] | None, key: str, source: str) -> Fact | None:
    if values and values.get(key):
        return Fact(values[key], source)
    return None
