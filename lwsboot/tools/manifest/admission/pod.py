"""The API server's commonest reasons to refuse a pod. Under a CRD they show only later, as pods that never appear."""

import re
from collections.abc import Collection, Iterator
from fractions import Fraction

from lwsboot.core.base.parsing import is_dns_label
from lwsboot.core.base.wording import did_you_mean, quoted
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.admission.schema import QUANTITY
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.tree import Node

# The fields of a pod that the downward API offers as files and as variables.
_COMMON_FIELD_PATHS = r"metadata\.(name|namespace|uid|(labels|annotations)\['[^']+'\])"
_VOLUME_FIELD_PATH = re.compile(_COMMON_FIELD_PATHS + r"|metadata\.(labels|annotations)")
_ENV_FIELD_PATH = re.compile(_COMMON_FIELD_PATHS + r"|spec\.(nodeName|serviceAccountName)|status\.(host|pod)IPs?")

_STANDARD_RESOURCE = re.compile(r"cpu|memory|ephemeral-storage|hugepages-.*")
_DECIMAL_UNITS = {unit: Fraction(1000) ** power for power, unit in enumerate(("n", "u", "m", "", *"kMGTPE"), start=-3)}
_BINARY_UNITS = {f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", start=1)}
_UNITS = _DECIMAL_UNITS | _BINARY_UNITS

_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
_PROBE_HANDLERS = {"exec", "httpGet", "tcpSocket", "grpc"}


def check(spec: Node, added_volumes: Collection[str]) -> Iterator[Finding]:
    """Yields the reasons to refuse a pod's spec. `added_volumes` are the names of those that its controller adds."""
    volume_names = {volume["name"].text() for volume in spec["volumes"]}.union(added_volumes)
    main_names = {container["name"].text() for container in spec["containers"]}
    for container in (*spec["initContainers"], *spec["containers"]):
        yield from _check_name(container["name"], "container")
        yield from _check_image(container)
        yield from _check_mounts(container, volume_names)
        yield from _check_env(container)
        yield from _check_resources(container["resources"])
        yield from _check_ports(container, spec["hostNetwork"].is_true())
        yield from _check_probes(container)
    for container in spec["initContainers"]:
        yield from _check_init_container(container, main_names)
    for volume in spec["volumes"]:
        yield from _check_volume(volume)
    yield from _check_references(spec)
    yield from _check_scheduling(spec)
    yield from _check_dns_policy(spec)


def amount(node: Node) -> Fraction | None:
    """Returns the exact value of a quantity such as 500m or 16Gi, or None if the node holds no quantity."""
    match = QUANTITY.fullmatch(node.text()[:40])
    if not match:
        return None
    suffix = match[2] or ""
    if suffix in _UNITS:
        return Fraction(match[1]) * _UNITS[suffix]
    return Fraction(match[0])  # The suffix is an exponent.


def _invalid(node: Node, message: str, fix: str) -> Finding:
    return error("invalid-pod", node, message, fix)


def _given_keys(node: Node) -> list[str]:
    """Returns the keys of a mapping whose values aren't null."""
    return [key for key, value in node.mapping().items() if value.value is not None]


def _check_name(node: Node, what: str) -> Iterator[Finding]:
    name = node.text()
    if node.value is not None and not is_dns_label(name):
        fix = names.advice(name, "Use at most 63 lower-case letters, digits and dashes.")
        yield _invalid(node, f"{quoted(name)} can't be the name of a {what}", fix)


def _check_image(container: Node) -> Iterator[Finding]:
    if not container["image"]:
        fix = "Add it. If this file is a patch, plan the output of `kustomize build` instead."
        yield _invalid(container, f"the container {quoted(container['name'].text())} has no image", fix)


def _check_mounts(container: Node, volume_names: Collection[str]) -> Iterator[Finding]:
    for mount in container["volumeMounts"]:
        name = mount["name"].text()
        if name not in volume_names:
            message = f"there is no volume {quoted(name)}{did_you_mean(name[:63], volume_names)}"
            yield _invalid(mount["name"], message, "Add it to the pod's `volumes`.")


def _check_env(container: Node) -> Iterator[Finding]:
    for entry in container["env"]:
        source = entry["valueFrom"]
        name = entry["name"].text()
        if "=" in name:
            yield _invalid(entry["name"], "a variable's name can't hold =", "Give the rest as `value`.")
        elif source.value is not None and (entry["value"] or len(_given_keys(source)) != 1):
            message = f"{quoted(name)} needs either a value or one source under valueFrom"
            yield _invalid(source, message, "Keep exactly one.")
        else:
            path = source["fieldRef"]["fieldPath"]
            if path and not _ENV_FIELD_PATH.fullmatch(path.text()):
                fix = "Use metadata.name, metadata.labels['KEY'], status.podIP or the like; whole maps need a volume."
                yield _invalid(path, f"a variable can't come from {quoted(path.text())}", fix)


def _check_resources(resources: Node) -> Iterator[Finding]:
    requests = resources["requests"]
    limits = resources["limits"]
    for name in dict.fromkeys(_given_keys(requests) + _given_keys(limits)):
        node = requests[name] or limits[name]
        if resources["requests"][name].was_placeholder or resources["limits"][name].was_placeholder:
            continue
        yield from _check_resource(node, name, amount(requests[name]), amount(limits[name]))


def _check_resource(node: Node, name: str, request: Fraction | None, limit: Fraction | None) -> Iterator[Finding]:
    is_device = "/" in name and "kubernetes.io/" not in name
    if "/" not in name and not _STANDARD_RESOURCE.fullmatch(name):
        yield _invalid(node, f"there is no resource {quoted(name)}", "Give its full name, such as nvidia.com/gpu.")
    elif is_device and request is not None and request != limit:
        yield _invalid(node, f"a request for {quoted(name)} needs an equal limit", "Give only the limit.")
    elif is_device and limit is not None and limit.denominator > 1:
        yield _invalid(node, f"{quoted(name)} comes only in whole numbers", "Round it up.")
    elif request is not None and limit is not None and request > limit:
        yield _invalid(node, f"the request for {quoted(name)} is above its limit", "Lower it, or raise the limit.")


def _is_port_name(text: str) -> bool:
    has_letter = re.search("[a-z]", text) is not None
    return has_letter and len(text) <= 15 and is_dns_label(text) and "--" not in text


def _check_ports(container: Node, host_network: bool) -> Iterator[Finding]:
    earlier_names = set()
    for port in container["ports"]:
        name = port["name"].text()
        if name and (name in earlier_names or not _is_port_name(name)):
            fix = "Use a name of its own, of at most 15 lower-case letters, digits and dashes."
            yield _invalid(port["name"], f"{quoted(name)} can't be this port's name", fix)
        earlier_names.add(name)
        if host_network and port["hostPort"].number(0) not in (0, port["containerPort"].number(0)):
            yield _invalid(port["hostPort"], "under hostNetwork, hostPort must equal containerPort", "Remove it.")


def _probes_of(container: Node) -> list[Node]:
    return [container[key] for key in _given_keys(container) if key in _PROBES]


def _check_probes(container: Node) -> Iterator[Finding]:
    for probe in _probes_of(container):
        if len(_PROBE_HANDLERS.intersection(_given_keys(probe))) != 1:
            yield _invalid(probe, f"{probe.key} needs one of exec, httpGet, tcpSocket and grpc", "Keep exactly one.")
        if probe.key != "readinessProbe" and probe["successThreshold"].number(1) > 1:
            yield _invalid(probe["successThreshold"], f"the successThreshold of a {probe.key} must be 1", "Remove it.")
        handler = probe["httpGet"] or probe["tcpSocket"]
        port = handler["port"]
        if port and port.scalar_type() == "text" and not _is_port_name(port.text()):
            fix = names.advice(port.text(), "Write a number without quotes, or a port's name.")
            yield _invalid(port, f"{quoted(port.text())} is text, and not the name of a port", fix)


def _check_init_container(container: Node, main_names: Collection[str]) -> Iterator[Finding]:
    name = container["name"].text()
    if name in main_names:
        message = f"an init container and a container are both called {quoted(name)}"
        yield error("duplicate-entry", container["name"], message, "Rename one of them.")
    is_sidecar = container["restartPolicy"].text() == "Always"
    if not is_sidecar:
        for probe in _probes_of(container):
            fix = "Remove it, or make this a sidecar with `restartPolicy: Always`."
            yield _invalid(probe, f"an init container can't have a {probe.key}", fix)


def _check_volume(volume: Node) -> Iterator[Finding]:
    yield from _check_name(volume["name"], "volume")
    sources = [key for key in _given_keys(volume) if isinstance(volume[key].value, dict)]
    if len(sources) > 1:
        yield _invalid(volume, f"a volume can't be both {quoted(sources[0])} and {quoted(sources[1])}", "Keep one.")
    for item in volume["downwardAPI"]["items"]:
        path = item["fieldRef"]["fieldPath"]
        if path and not _VOLUME_FIELD_PATH.fullmatch(path.text()):
            fix = "A volume gives the name, namespace, uid, labels and annotations. Take the rest as variables."
            yield _invalid(path, f"a file can't come from {quoted(path.text())}", fix)


def _check_references(spec: Node) -> Iterator[Finding]:
    """Yields a finding for each field that refers to another object by a name that no object can have."""
    for key in ("serviceAccountName", "priorityClassName", "runtimeClassName"):
        name = spec[key].text()
        if name and not names.is_dns_name(name):
            fix = names.advice(name, "Use lower-case letters, digits, dashes and dots.")
            yield _invalid(spec[key], f"{key} {quoted(name)} is not a valid object name", fix)


def _check_scheduling(spec: Node) -> Iterator[Finding]:
    yield from names.labels(spec["nodeSelector"])
    for toleration in spec["tolerations"]:
        if toleration["operator"].text() == "Exists" and toleration["value"]:
            yield _invalid(toleration["value"], "a toleration with Exists can't have a value", "Remove it.")


def _check_dns_policy(spec: Node) -> Iterator[Finding]:
    if spec["dnsPolicy"].text() == "None" and not spec["dnsConfig"]["nameservers"]:
        fix = "Add them, or remove dnsPolicy."
        yield _invalid(spec["dnsPolicy"], "dnsPolicy None needs dnsConfig.nameservers", fix)
