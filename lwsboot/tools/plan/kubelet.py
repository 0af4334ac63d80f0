"""Works out what the kubelet would show a container: its env, its command line, its mounts and its /etc files."""

import re
from collections.abc import Iterator, Mapping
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
    """Returns what stands for a value that the files don't show. lwsboot draws no conclusion from such a reference."""
    return f"$({name})"


def expand(text: str, env: Mapping[str, str], node: Node) -> str:
    """Returns the text with $(NAME) expanded as the kubelet does: unknown names stay, and $$ is a dollar sign.

    Raises FieldError at `node` if the result is too long.
    """
    if "$" not in text:
        return text
    room = limits.STRING_BYTES

    def replacement(match: re.Match[str]) -> str:
        nonlocal room
        name = match[1]
        value = "$"
        if name is not None:
            value = env.get(name, match[0])
        room -= len(value)
        if room < 0:
            raise FieldError(node, "at most 128 KiB once expanded")
        return value

    # A name runs to the first closing bracket. Past the last one, looking for it would take quadratic time.
    head, bracket, tail = text.rpartition(")")
    return re.sub(r"\$\$|\$\(([^)]*)\)", replacement, head + bracket) + tail.replace("$$", "$")


def mounted_fields(spec: Node, container: Node, directory: str) -> dict[str, str]:
    """Returns the Downward API field behind each file that lwsboot reads in the container's `directory`."""
    volumes = {volume["name"].text(): volume for volume in spec["volumes"]}
    field_by_path: dict[str, str] = {}
    for mount in container["volumeMounts"]:
        volume = volumes.get(mount["name"].text())
        if volume is not None:
            field_by_path.update(_downward_api_files(volume, mount))

    field_by_name = {}
    for name in PODINFO_FIELDS:
        field = field_by_path.get(f"{directory.rstrip('/')}/{name}")
        if field:
            field_by_name[name] = field
    return field_by_name


def _downward_api_files(volume: Node, mount: Node) -> Iterator[tuple[str, str]]:
    """Yields the path in the container and the field of each Downward API file that this mount shows."""
    mount_path = mount["mountPath"].text().rstrip("/")
    sub_path = mount["subPath"].text()
    if sub_path:
        sub_path = f"/{sub_path}"
    for source in (volume, *volume["projected"]["sources"]):
        for item in source["downwardAPI"]["items"]:
            path_in_volume = f"/{item['path'].text()}/"  # With the last slash, a subPath may name the file itself.
            if path_in_volume.startswith(f"{sub_path}/"):
                path = mount_path + path_in_volume.removeprefix(sub_path)
                yield path.rstrip("/"), item["fieldRef"]["fieldPath"].text()


def has_cluster_dns(spec: Node) -> bool:
    """Returns whether the pod's dnsPolicy makes it ask the cluster's DNS server."""
    policy = spec["dnsPolicy"].text("ClusterFirst")
    if policy == "ClusterFirst":
        return not spec["hostNetwork"].is_true()
    return policy == "ClusterFirstWithHostNet"


class ContainerView(NamedTuple):
    """One container of one pod, as the kubelet would set it up."""

    pod: FakePod
    namespace: str
    container: Node
    related: RelatedObjects
    service_links: Mapping[str, str] = {}

    @property
    def labels(self) -> dict[str, str]:
        """The labels of the template and of the controller."""
        return self.pod.all_labels()

    @property
    def annotations(self) -> dict[str, str]:
        """The annotations of the template and of the controller."""
        return {**self.pod.template.annotations.text_map(), **self.pod.annotations}

    def env(self, for_real: bool = False) -> dict[str, str]:
        """Returns the container's variables.

        By default they are for display, so values that look secret are left unknown. With `for_real` they are for a
        process on this machine, which has no service links and no TPUs.
        """
        env = self.env_from_outside(for_real)
        for entry in self.container["env"]:
            name = entry["name"].text()
            if name in self.pod.env_before or self._is_absent_optional_key(entry["valueFrom"]["configMapKeyRef"]):
                continue
            value = self._value_of(entry, env, for_real)
            if value is None or (looks_secret(name) and not for_real):
                value = unknown(name)
            env[name] = value

        container_name = self.container["name"].text()
        defaults = dict(self.pod.env_after)
        if not for_real:
            defaults.update(self.pod.env_by_container.get(container_name, {}))
        return {**defaults, **env, **self.pod.env_last.get(container_name, {})}

    def entries_in_effect(self) -> list[Node]:
        """Returns the entries of `env:` without those that the controller replaces."""
        replaced = {*self.pod.env_before, *self.pod.env_last.get(self.container["name"].text(), {})}
        return [entry for entry in self.container["env"] if entry["name"].text() not in replaced]

    def env_from_outside(self, for_real: bool = False) -> dict[str, str]:
        """Returns the variables that are defined before the container's own `env:`."""
        env: dict[str, str] = {}
        if not for_real:
            env.update(self.service_links)
        for source in self.container["envFrom"]:
            data = self._config_map(source["configMapRef"]) or {}
            for key, value in data.items():
                name = source["prefix"].text() + key
                if looks_secret(name) and not for_real:
                    env[name] = unknown(name)
                else:
                    env[name] = value
        env.update(self.pod.env_before)
        return env

    def secrets(self) -> frozenset[str]:
        """Returns the values that `env` leaves unknown. The manifest may hold them a second time, in the command."""
        literal_values = {entry["name"].text(): entry["value"].text() for entry in self.container["env"]}
        return frozenset(secret_values(self.env_from_outside(for_real=True) | literal_values))

    def as_pod(self, env: Mapping[str, str], fields: Mapping[str, str], cluster_dns: bool = False) -> Pod:
        """Returns the pod as lwsboot would see it from inside.

        `fields` has the field behind each file of the Downward API volume. `cluster_dns` overrides the dnsPolicy.
        """
        spec = self.pod.template.spec
        on_host_network = spec["hostNetwork"].is_true()
        metadata = {"metadata.labels": self.labels, "metadata.annotations": self.annotations}
        name = ""
        if "name" in fields:
            name = self._metadata_name
        namespace = None
        if "namespace" in fields or spec["automountServiceAccountToken"].is_true(True):
            namespace = Fact(self.namespace, "the namespace file")
        hostname, hosts = self._hostname_and_hosts_file(on_host_network)
        search: tuple[str, ...] = ()
        if cluster_dns or has_cluster_dns(spec):
            search = (f"{self.namespace}.svc.{DOMAIN}", f"svc.{DOMAIN}", DOMAIN)
        return Pod(
            hostname=hostname,
            env=env,
            hosts=hosts,
            resolv=ResolvConf(search=search),
            labels=metadata.get(fields.get("labels", "")),
            annotations=metadata.get(fields.get("annotations", "")),
            name=name,
            namespace=namespace,
            withheld=self.secrets(),
        )

    def _hostname_and_hosts_file(self, on_host_network: bool) -> tuple[str, HostsFile]:
        if on_host_network:
            return "node", HostsFile(managed=True, host_network=True)
        pod = self.pod
        full_name = pod.hostname
        if pod.subdomain:
            full_name = pod.full_name(self.namespace)
        entry = (placeholders.POD_IP, (full_name, pod.hostname))
        hosts = HostsFile((entry,), managed=True)
        if pod.template.spec["setHostnameAsFQDN"].is_true():
            return full_name, hosts
        return pod.hostname, hosts

    @property
    def _metadata_name(self) -> str:
        return self.pod.api_name or self.pod.name

    def _config_map(self, reference: Node) -> Mapping[str, str] | None:
        return self.related.config_map(self.namespace, reference["name"].text())

    def _is_absent_optional_key(self, reference: Node) -> bool:
        """Returns whether an optional key is missing from its ConfigMap. The kubelet then skips the entry."""
        data = self._config_map(reference)
        return reference["optional"].is_true() and data is not None and reference["key"].text() not in data

    def _value_of(self, entry: Node, earlier_env: Mapping[str, str], for_real: bool) -> str | None:
        """Returns the value of an entry of `env:`, or None if the files don't show it."""
        source = entry["valueFrom"]
        if not source:
            return expand(entry["value"].text(), earlier_env, entry["value"])
        value = self._value_from(source)
        if for_real and source["fieldRef"]["fieldPath"].text() in ("status.podIP", "status.hostIP"):
            return "127.0.0.1"
        return value

    def _value_from(self, source: Node) -> str | None:
        if reference := source["configMapKeyRef"]:
            data = self._config_map(reference) or {}
            return data.get(reference["key"].text())
        path = source["fieldRef"]["fieldPath"].text()
        if match := re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", path):
            map_name, key = match.groups()
            if map_name == "labels":
                return self.labels.get(key, "")
            return self.annotations.get(key, "")
        known_fields = {
            "metadata.name": self._metadata_name,
            "metadata.namespace": self.namespace,
            "spec.serviceAccountName": self.pod.template.spec["serviceAccountName"].text("default"),
        }
        return known_fields.get(path)
