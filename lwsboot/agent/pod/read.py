"""Reads the Pod from the container's files."""

import json
import os
import socket
from collections.abc import Mapping

from lwsboot.agent.pod.etc_files import parse_hosts, parse_resolv_conf
from lwsboot.core import downward
from lwsboot.core.base import limits
from lwsboot.core.base.errors import Error, mount_podinfo
from lwsboot.core.model.pod import FAKE_ROOT, HOSTFILE, PORT_OFFSETS, SERVICE_ACCOUNT, Fact, Pod
from lwsboot.core.system.files import read_text

_VOLUME_FILES = ("labels", "annotations", "name", "namespace")


def read_pod(env: Mapping[str, str], podinfo: str) -> Pod:
    root = env.get(FAKE_ROOT, "")
    labels, annotations, name, namespace = _read_volume(root + podinfo if podinfo.startswith("/") else podinfo)
    source = f"{podinfo}/namespace"
    if not namespace:
        source = f"{SERVICE_ACCOUNT}/namespace"
        namespace = _read_if_allowed(root + source)
    return Pod(
        hostname=_read_if_allowed(root + "/etc/hostname").strip() if root else socket.gethostname(),
        env=env,
        hosts=parse_hosts(read_text(root + "/etc/hosts", limits.HOSTS_BYTES) or ""),
        resolv=parse_resolv_conf(read_text(root + "/etc/resolv.conf") or ""),
        labels=None if labels is None else downward.parse(labels, f"{podinfo}/labels"),
        annotations=None if annotations is None else downward.parse(annotations, f"{podinfo}/annotations"),
        name=(name or "").strip(),
        namespace=Fact(namespace.strip(), source) if namespace.strip() else None,
        multihomed=not root and _count_interfaces() > 2,
        port_offsets=json.loads(read_text(root + PORT_OFFSETS) or "{}") if root else {},
        hostfile=_read_if_allowed(root + HOSTFILE),
    )


def _read_volume(directory: str) -> list[str | None]:
    """Reads one version of the volume: the kubelet may swap its `..data` link between two files."""
    for _ in range(100):
        before = _version(directory)
        texts = [read_text(os.path.join(directory, name)) for name in _VOLUME_FILES]
        if _version(directory) == before:
            return texts
    raise Error(f"{directory} changes faster than it can be read", mount_podinfo(directory))


def _version(directory: str) -> str:
    try:
        return os.readlink(os.path.join(directory, "..data"))
    except (OSError, ValueError):
        return ""


def _read_if_allowed(path: str) -> str:
    try:
        return read_text(path) or ""
    except Error:
        return ""


def _count_interfaces() -> int:
    try:
        return len(socket.if_nameindex())
    except OSError:
        return 0
