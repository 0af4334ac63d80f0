"""Reads the Pod from the container's files, and its owner's spec from the API."""

import json
import os
import socket
from collections.abc import Mapping
from typing import Any

from lwsboot.agent.pod.etc_files import parse_hosts, parse_resolv_conf
from lwsboot.core import downward, options
from lwsboot.core.base import limits
from lwsboot.core.base.errors import Error, mount_podinfo
from lwsboot.core.base.secret_values import secret_values
from lwsboot.core.model.group import Owner
from lwsboot.core.model.pod import FAKE_ROOT, HOSTFILE, PORT_OFFSETS, SERVICE_ACCOUNT, Fact, Pod
from lwsboot.core.system import log
from lwsboot.core.system.files import read_text

OwnerSpecs = dict[Owner, Mapping[str, Any] | Error]
OWNER_SPECS: OwnerSpecs = {}  # The answers that this process has had from the API.


def read_pod_and_set_up_log(flags: Mapping[str, str], env: Mapping[str, str]) -> Pod:
    """Returns the Pod. The log gets its format and its secrets as early as each is known, so errors have them too."""
    log.use_format(flags.get("log-format") or env.get("LWSBOOT_LOG_FORMAT", ""))
    podinfo = options.resolve_options(flags, env, {}).podinfo
    log.mask_from_now_on(secret_values(env))
    pod = read_pod(env, podinfo)
    log.use_format(options.resolve_options(flags, env, pod.annotations or {}).log_format)
    return pod


def read_pod(env: Mapping[str, str], podinfo: str) -> Pod:
    """Returns what this container can see of its pod. `podinfo` is the directory of the Downward API volume."""
    root = env.get(FAKE_ROOT, "")  # Under `local`, a directory stands in for /.
    labels, annotations, name, namespace = _read_volume(root + podinfo if podinfo.startswith("/") else podinfo)
    pod = Pod(
        hostname=socket.gethostname(),
        env=env,
        hosts=parse_hosts(read_text(root + "/etc/hosts", limits.HOSTS_BYTES) or ""),
        resolv=parse_resolv_conf(read_text(root + "/etc/resolv.conf") or ""),
        labels=_parse_pairs(labels, f"{podinfo}/labels"),
        annotations=_parse_pairs(annotations, f"{podinfo}/annotations"),
        name=(name or "").strip(),
        namespace=_namespace(namespace, podinfo, root),
        hostfile=_read_if_allowed(root + HOSTFILE),
    )
    if root:
        port_offsets = json.loads(read_text(root + PORT_OFFSETS) or "{}")
        return pod._replace(hostname=_read_if_allowed(root + "/etc/hostname").strip(), port_offsets=port_offsets)
    return pod._replace(multihomed=_count_interfaces() > 2)


def read_owner_spec(pod: Pod, specs: OwnerSpecs, owner: Owner) -> Mapping[str, Any]:
    """Returns the owner's spec, or raises Error. The API is asked only if `specs` has no answer yet."""
    from lwsboot.agent.kube import owners

    if owner not in specs:
        try:
            specs[owner] = owners.read_spec(pod, owner)
        except Error as error:
            specs[owner] = error
    spec = specs[owner]
    if isinstance(spec, Error):
        raise Error(spec.cause, spec.fix)
    return spec


def _parse_pairs(text: str | None, path: str) -> dict[str, str] | None:
    if text is None:
        return None
    return downward.parse(text, path)


def _namespace(in_volume: str | None, podinfo: str, root: str) -> Fact | None:
    source = f"{podinfo if in_volume else SERVICE_ACCOUNT}/namespace"
    namespace = (in_volume or _read_if_allowed(root + source)).strip()
    if not namespace:
        return None
    return Fact(namespace, source)


def _read_volume(directory: str) -> list[str | None]:
    """Reads one version of the volume: the kubelet may swap its `..data` link between two files."""
    for _ in range(100):
        before = _version(directory)
        texts = [read_text(os.path.join(directory, name)) for name in ("labels", "annotations", "name", "namespace")]
        if _version(directory) == before:
            return texts
    raise Error(f"{directory} keeps changing while lwsboot reads it", mount_podinfo(directory))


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
