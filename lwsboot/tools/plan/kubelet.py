"""What the kubelet would show a container: its env, its command line, its mounts and its /etc files."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from lwsboot.core.base import limits
from lwsboot.core.base.secret_values import looks_secret, secret_values
from lwsboot.core.model import placeholders
from lwsboot.core.model.pod import Fact, HostsFile, Pod, ResolvConf
from lwsboot.tools.manifest.kinds.contract.pods import DOMAIN, FakePod
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import FieldError, Node

PODINFO_FIELDS = {name: f"metadata.{name}" for name in ("labels", "annotations", "name", "namespace")}


def unknown(name: str) -> str:
    """For a value that the files don't show. lwsboot draws no conclusion from such a reference."""
    return f"$({name})"


def expand(text: str, env: Mapping[str, str], node: Node) -> str:
    """$(NAME) as the kubelet expands it: unknown names stay, and $$ is a dollar sign."""
    if "$" not in text:
        return text
    room = limits.STRING_BYTES

    def value(match: re.Match[str]) -> str:
        nonlocal room
        found = "$" if match[1] is None else env.get(match[1], match[0])
        room -= len(found)
        if room < 0:
            raise FieldError(node, "at most 128 KiB once expanded")
        return found

    # A name runs to the first bracket that closes. Past the last one, looking for it would be quadratic.
    head, bracket, tail = text.rpartition(")")
    return re.sub(r"\$\$|\$\(([^)]*)\)", value, head + bracket) + tail.replace("$$", "$")


def mounted_fields(spec: Node, container: Node, directory: str) -> dict[str, str]:
    """The Downward API field behind each file in the container's `directory`."""
    volumes = {volume["name"].text(): volume for volume in spec["volumes"]}
    files = {}
    for mount in container["volumeMounts"]:
        if (volume := volumes.get(mount["name"].text())) is None:
            continue
        at, part = mount["mountPath"].text().rstrip("/"), mount["subPath"].text()
        for source in (volume, *volume["projected"]["sources"]):
            for item in source["downwardAPI"]["items"]:
                if (path := f"/{item['path'].text()}/").startswith(f"/{part}/" if part else "/"):
                    files[(at + path[len(part) + bool(part) :]).rstrip("/")] = item["fieldRef"]["fieldPath"].text()
    return {name: field for name in PODINFO_FIELDS if (field := files.get(f"{directory.rstrip('/')}/{name}"))}


class ContainerView(NamedTuple):
    """One container of one pod."""

    pod: FakePod
    namespace: str
    container: Node
    related: RelatedObjects

    @property
    def labels(self) -> dict[str, str]:
        return self.pod.all_labels()

    @property
    def annotations(self) -> dict[str, str]:
        return {**self.pod.template.annotations.text_map(), **self.pod.annotations}

    def env(self, for_real: bool = False) -> dict[str, str]:
        """To show, secret-looking values are left unknown. To run, there are no service links and no TPUs."""
        env = self.env_from_outside(for_real)
        for entry in self.container["env"]:
            name, source = entry["name"].text(), entry["valueFrom"]
            if name in self.pod.env_before or self._is_left_out(source["configMapKeyRef"]):
                continue
            value = self._value_from(source) if source else expand(entry["value"].text(), env, entry["value"])
            if for_real and source["fieldRef"]["fieldPath"].text() in ("status.podIP", "status.hostIP"):
                value = "127.0.0.1"
            env[name] = unknown(name) if value is None or (looks_secret(name) and not for_real) else value
        own = {} if for_real else self.pod.env_by_container.get(self.container["name"].text(), {})
        return {**self.pod.env_after, **own, **env, **self.pod.env_last.get(self.container["name"].text(), {})}

    def env_from_outside(self, for_real: bool = False) -> dict[str, str]:
        """What is defined before the container's own `env:`."""
        linked = not for_real and self.pod.template.spec["enableServiceLinks"].is_true(True)
        env = dict(self.related.service_links(self.namespace) if linked else {})
        for source in self.container["envFrom"]:
            data = self.related.config_map(self.namespace, source["configMapRef"]["name"].text())
            named = {source["prefix"].text() + name: value for name, value in (data or {}).items()}
            env |= {
                name: unknown(name) if looks_secret(name) and not for_real else value for name, value in named.items()
            }
        return {**env, **self.pod.env_before}

    def secrets(self) -> frozenset[str]:
        """The values that `env` leaves unknown. The file may hold them a second time, written out in the command."""
        written = {entry["name"].text(): entry["value"].text() for entry in self.container["env"]}
        return frozenset(secret_values(self.env_from_outside(for_real=True) | written))

    def _is_left_out(self, reference: Node) -> bool:
        data = self.related.config_map(self.namespace, reference["name"].text())
        return reference["optional"].is_true() and data is not None and reference["key"].text() not in data

    def _value_from(self, source: Node) -> str | None:
        if reference := source["configMapKeyRef"]:
            return (self.related.config_map(self.namespace, reference["name"].text()) or {}).get(
                reference["key"].text()
            )
        path = source["fieldRef"]["fieldPath"].text()
        if keyed := re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", path):
            return (self.labels if keyed[1] == "labels" else self.annotations).get(keyed[2], "")
        return {
            "metadata.name": self.pod.api_name or self.pod.name,
            "metadata.namespace": self.namespace,
            "spec.serviceAccountName": self.pod.template.spec["serviceAccountName"].text("default"),
        }.get(path)

    def as_pod(self, env: Mapping[str, str], fields: Mapping[str, str], cluster_dns: bool = False) -> Pod:
        """`fields` is what the Downward API volume holds."""
        pod, spec = self.pod, self.pod.template.spec
        on_host = spec["hostNetwork"].is_true()
        full_name = pod.full_name(self.namespace) if pod.subdomain else pod.hostname
        search = (f"{self.namespace}.svc.{DOMAIN}", f"svc.{DOMAIN}", DOMAIN)
        maps = {"metadata.labels": self.labels, "metadata.annotations": self.annotations}
        knows_namespace = "namespace" in fields or spec["automountServiceAccountToken"].is_true(True)
        return Pod(
            hostname="node" if on_host else full_name if spec["setHostnameAsFQDN"].is_true() else pod.hostname,
            env=env,
            hosts=HostsFile(() if on_host else ((placeholders.POD_IP, (full_name, pod.hostname)),), True, on_host),
            resolv=ResolvConf((), search if cluster_dns or has_cluster_dns(spec) else ()),
            labels=maps.get(fields.get("labels", "")),
            annotations=maps.get(fields.get("annotations", "")),
            name=(pod.api_name or pod.name) if "name" in fields else "",
            namespace=Fact(self.namespace, "the namespace file") if knows_namespace else None,
            withheld=self.secrets(),
        )


def has_cluster_dns(spec: Node) -> bool:
    policy = spec["dnsPolicy"].text("ClusterFirst")
    return policy == "ClusterFirstWithHostNet" or (policy == "ClusterFirst" and not spec["hostNetwork"].is_true())
