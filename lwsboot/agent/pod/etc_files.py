"""Parses /etc/hosts and /etc/resolv.conf."""

from lwsboot.core.model.pod import HostsFile, ResolvConf


def _rows(text: str) -> list[list[str]]:
    rows = (line.partition("#")[0].split() for line in text.split("\n"))
    return [words for words in rows if len(words) > 1]


def parse_hosts(text: str) -> HostsFile:
    """Returns the entries of /etc/hosts, and whether the kubelet wrote it."""
    return HostsFile(
        tuple((address, tuple(names)) for address, *names in _rows(text)),
        managed=text.startswith("# Kubernetes-managed hosts file"),
        host_network=text.startswith("# Kubernetes-managed hosts file (host network)"),
    )


def parse_resolv_conf(text: str) -> ResolvConf:
    """Returns the name servers and the search list, as libc reads them."""
    nameservers = []
    search = []
    for keyword, *values in _rows(text.replace(";", "#")):
        if keyword == "nameserver":
            nameservers.append(values[0])
        elif keyword in ("search", "domain"):  # The last one wins.
            search = [value.rstrip(".") for value in values]
    return ResolvConf(tuple(nameservers[:3]), tuple(search))  # libc asks only the first three.
