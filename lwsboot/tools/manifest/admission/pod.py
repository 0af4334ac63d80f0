"""The API server's commonest reasons to refuse a pod. Under a CRD they show only later, as pods that never come."""

import re
from collections.abc import Collection, Iterator
from fractions import Fraction

from lwsboot.core.base.parsing import is_dns_label
from lwsboot.core.base.wording import did_you_mean, quoted
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.admission.schema import QUANTITY
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.tree import Node

_EVERYWHERE = r"metadata\.(name|namespace|uid|(labels|annotations)\['[^']+'\])"
_IN_VOLUMES = re.compile(_EVERYWHERE + r"|metadata\.(labels|annotations)")
_IN_ENV = re.compile(_EVERYWHERE + r"|spec\.(nodeName|serviceAccountName)|status\.(host|pod)IPs?")
_UNITS = {
    **{unit: Fraction(1000) ** (place - 3) for place, unit in enumerate(("n", "u", "m", "", *"kMGTPE"))},
    **{unit + "i": Fraction(1024) ** (place + 1) for place, unit in enumerate("KMGTPE")},
}


def check(spec: Node, claimed_volumes: Collection[str]) -> Iterator[Finding]:
    volumes = {*claimed_volumes, *(volume["name"].text() for volume in spec["volumes"])}
    main_names = {each["name"].text() for each in spec["containers"]}
    for container in (*spec["initContainers"], *spec["containers"]):
        yield from _name(container["name"], "container")
        if not container["image"]:
            fix = "Add it. If this file is a patch, plan the output of `kustomize build` instead."
            yield _invalid(container, f"the container {quoted(container['name'].text())} has no image", fix)
        for mount in container["volumeMounts"]:
            if (name := mount["name"].text()) not in volumes:
                message = f"there is no volume {quoted(name)}{did_you_mean(name[:63], volumes)}"
                yield _invalid(mount["name"], message, "Add it to the pod's `volumes`.")
        yield from _env(container)
        yield from _resources(container["resources"])
        yield from _ports(container, spec["hostNetwork"].is_true())
        yield from _probes(container)
    for container in spec["initContainers"]:
        if container["name"].text() in main_names:
            message = f"an init container and a container are both called {quoted(container['name'].text())}"
            yield error("duplicate-entry", container["name"], message, "Rename one of them.")
        for probe in _probes_of(container) if container["restartPolicy"].text() != "Always" else ():
            fix = "Remove it, or make this a sidecar with `restartPolicy: Always`."
            yield _invalid(probe, f"an init container can't have a {probe.key}", fix)
    for volume in spec["volumes"]:
        yield from _volume(volume)
    for key in ("serviceAccountName", "priorityClassName", "runtimeClassName"):
        if (name := spec[key].text()) and not all(map(is_dns_label, name.split("."))):
            fix = names.advice(name, "Use lower-case letters, digits, dashes and dots.")
            yield _invalid(spec[key], f"{key} {quoted(name)} can be the name of no object", fix)
    yield from _placement(spec)


def _invalid(node: Node, message: str, fix: str) -> Finding:
    return error("invalid-pod", node, message, fix)


def _given(node: Node) -> list[str]:
    return [key for key, each in node.mapping().items() if each.value is not None]


def _name(node: Node, what: str) -> Iterator[Finding]:
    if node.value is not None and not is_dns_label(name := node.text()):
        fix = names.advice(name, "Use at most 63 lower-case letters, digits and dashes.")
        yield _invalid(node, f"{quoted(name)} can't be the name of a {what}", fix)


def _env(container: Node) -> Iterator[Finding]:
    for entry in container["env"]:
        source = entry["valueFrom"]
        if "=" in entry["name"].text():
            yield _invalid(entry["name"], "a variable's name can't hold =", "Give the rest as `value`.")
        elif source.value is not None and (entry["value"] or len(_given(source)) != 1):
            message = f"{quoted(entry['name'].text())} needs either a value or one source under valueFrom"
            yield _invalid(source, message, "Keep exactly one.")
        elif (path := source["fieldRef"]["fieldPath"]) and not _IN_ENV.fullmatch(path.text()):
            fix = "Use metadata.name, metadata.labels['KEY'], status.podIP or the like; whole maps need a volume."
            yield _invalid(path, f"a variable can't come from {quoted(path.text())}", fix)


def amount(node: Node) -> Fraction | None:
    if not (match := QUANTITY.fullmatch(node.text()[:40])):
        return None
    unit = match[2] or ""
    return Fraction(match[1]) * _UNITS[unit] if unit in _UNITS else Fraction(match[0])


def _resources(resources: Node) -> Iterator[Finding]:
    requests, limits = resources["requests"], resources["limits"]
    for name in dict.fromkeys(_given(requests) + _given(limits)):
        node, request, limit = requests[name] or limits[name], amount(requests[name]), amount(limits[name])
        is_device = "/" in name and "kubernetes.io/" not in name
        if "/" not in name and not re.fullmatch(r"cpu|memory|ephemeral-storage|hugepages-.*", name):
            yield _invalid(node, f"there is no resource {quoted(name)}", "Give its full name, such as nvidia.com/gpu.")
        elif is_device and request is not None and request != limit:
            yield _invalid(node, f"a request for {quoted(name)} needs an equal limit", "Give only the limit.")
        elif is_device and limit is not None and limit.denominator > 1:
            yield _invalid(node, f"{quoted(name)} comes only in whole numbers", "Round it up.")
        elif request is not None and limit is not None and request > limit:
            yield _invalid(node, f"the request for {quoted(name)} is above its limit", "Lower it, or raise the limit.")


def _is_port_name(text: str) -> bool:
    return len(text) <= 15 and is_dns_label(text) and "--" not in text and re.search("[a-z]", text) is not None


def _ports(container: Node, host_network: bool) -> Iterator[Finding]:
    taken = set()
    for port in container["ports"]:
        if (name := port["name"].text()) and (name in taken or not _is_port_name(name)):
            fix = "Use a name of its own, of at most 15 lower-case letters, digits and dashes."
            yield _invalid(port["name"], f"{quoted(name)} can't be this port's name", fix)
        taken.add(name)
        if host_network and port["hostPort"].number(0) not in (0, port["containerPort"].number(0)):
            yield _invalid(port["hostPort"], "under hostNetwork, hostPort must equal containerPort", "Remove it.")


def _probes_of(container: Node) -> list[Node]:
    return [
        container[kind] for kind in _given(container) if kind in ("livenessProbe", "readinessProbe", "startupProbe")
    ]


def _probes(container: Node) -> Iterator[Finding]:
    for probe in _probes_of(container):
        if len({"exec", "httpGet", "tcpSocket", "grpc"}.intersection(_given(probe))) != 1:
            yield _invalid(probe, f"{probe.key} needs one of exec, httpGet, tcpSocket and grpc", "Keep exactly one.")
        if probe.key != "readinessProbe" and probe["successThreshold"].number(1) > 1:
            yield _invalid(probe["successThreshold"], f"the successThreshold of a {probe.key} must be 1", "Remove it.")
        port = (probe["httpGet"] or probe["tcpSocket"])["port"]
        if port and port.read_as() == "text" and not _is_port_name(port.text()):
            fix = names.advice(port.text(), "Write a number without quotes, or a port's name.")
            yield _invalid(port, f"{quoted(port.text())} is text, and no name of a port", fix)


def _volume(volume: Node) -> Iterator[Finding]:
    yield from _name(volume["name"], "volume")
    if len(sources := [key for key in _given(volume) if isinstance(volume[key].value, dict)]) > 1:
        yield _invalid(volume, f"a volume can't be both {quoted(sources[0])} and {quoted(sources[1])}", "Keep one.")
    for item in volume["downwardAPI"]["items"]:
        if (path := item["fieldRef"]["fieldPath"]) and not _IN_VOLUMES.fullmatch(path.text()):
            fix = "A volume gives the name, namespace, uid, labels and annotations. Take the rest as variables."
            yield _invalid(path, f"a file can't come from {quoted(path.text())}", fix)


def _placement(spec: Node) -> Iterator[Finding]:
    yield from names.labels(spec["nodeSelector"])
    for toleration in spec["tolerations"]:
        if toleration["operator"].text() == "Exists" and toleration["value"]:
            yield _invalid(toleration["value"], "a toleration with Exists can't have a value", "Remove it.")
    if spec["dnsPolicy"].text() == "None" and not spec["dnsConfig"]["nameservers"]:
        yield _invalid(
            spec["dnsPolicy"], "dnsPolicy None needs dnsConfig.nameservers", "Add them, or remove dnsPolicy."
        )
