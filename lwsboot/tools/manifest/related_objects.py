"""The other objects that matter to a workload: Services, ConfigMaps, Roles and policies, but never Secrets."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from lwsboot.core.model.group import Owner
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node

COPY_OF = "inject.lwsboot/copy-of"  # An annotation on an object that `inject` has copied for one job: KIND/NAME.
_CLAIM = "PersistentVolumeClaim"
_CLUSTER_SCOPED_KINDS = ("Namespace", "ClusterRole", "ClusterRoleBinding")
_RELATED_KINDS = ("Service", "ConfigMap", "Role", "RoleBinding", "NetworkPolicy", _CLAIM, *_CLUSTER_SCOPED_KINDS)
_RELATED_API_GROUPS = ("", "rbac.authorization.k8s.io", "networking.k8s.io")
_KINDS_WITH_PODS = ("Pod", "Deployment", "StatefulSet", "JobSet", "LeaderWorkerSet")
_PLACEHOLDER_CLUSTER_IP = "192.0.2.1"


def is_headless(service: KubeObject) -> bool:
    """Returns whether the Service has no cluster IP, so that DNS gives its pods' addresses."""
    spec = service.node["spec"]
    return "None" in (spec["clusterIP"].text(), *spec["clusterIPs"].texts())


def selects(service: KubeObject, labels: Mapping[str, str]) -> bool:
    """Returns whether the Service selects a pod with these labels. One without a selector selects none."""
    selector = service.node["spec"]["selector"].text_map()
    return bool(selector) and selector.items() <= labels.items()


class RelatedObjects:
    """An index of the objects beside a workload, by kind, namespace and name."""

    def __init__(self, objects: Iterable[KubeObject], is_live: bool = False) -> None:
        """`is_live` says that the objects were read from a cluster, so that what isn't here doesn't exist."""
        self.is_live = is_live
        self.where = "in the cluster" if is_live else "in these files"
        # The outer key is the kind and the namespace, which is empty for a cluster-scoped kind.
        self._objects: dict[tuple[str, str], dict[str, KubeObject]] = defaultdict(dict)
        self._custom_by_kind: dict[str, list[KubeObject]] = defaultdict(list)
        self._workloads_by_namespace: dict[str, list[KubeObject]] = defaultdict(list)
        self._links_by_namespace: dict[str, dict[str, dict[str, str]]] = {}
        for source in objects:
            self._add(source)

    def _add(self, source: KubeObject) -> None:
        if "." in source.api_group:
            self._custom_by_kind[source.kind].append(source)
        if source.kind in _RELATED_KINDS and source.api_group in _RELATED_API_GROUPS:
            namespace = source.namespace
            if source.kind in _CLUSTER_SCOPED_KINDS:
                namespace = ""
            self._objects[source.kind, namespace][source.name] = source
        elif source.kind in _KINDS_WITH_PODS or source.kind.endswith("Job"):
            self._workloads_by_namespace[source.namespace].append(source)

    def of_kind(self, kind: str) -> Iterable[KubeObject]:
        """Returns the objects of a kind that a CRD defines, from all namespaces."""
        return self._custom_by_kind.get(kind, ())

    def neighbours(self, source: KubeObject) -> list[KubeObject]:
        """Returns the other objects of the same namespace that make pods."""
        return [other for other in self._workloads_by_namespace[source.namespace] if other is not source]

    def namespace(self, name: str) -> KubeObject | None:
        """Returns the Namespace of this name, if it is among the objects."""
        return self._objects["Namespace", ""].get(name)

    def services(self, namespace: str) -> Mapping[str, KubeObject]:
        """Returns the namespace's Services, by name."""
        return self._objects["Service", namespace]

    def network_policies(self, namespace: str) -> Iterable[KubeObject]:
        """Returns the namespace's NetworkPolicies, whichever pods they select."""
        return self._objects["NetworkPolicy", namespace].values()

    def claim(self, namespace: str, name: str) -> Node | None:
        """Returns a PersistentVolumeClaim's spec, or None if the claim isn't among the objects."""
        claim = self._objects[_CLAIM, namespace].get(name)
        if claim is None:
            return None
        return claim.node["spec"]

    def config_map(self, namespace: str, name: str) -> dict[str, str] | None:
        """Returns a ConfigMap's data as text, or None if it isn't among the objects."""
        config_map = self._objects["ConfigMap", namespace].get(name)
        if config_map is None:
            return None
        return config_map.node["data"].text_map()

    def config_entries(self, namespace: str, name: str) -> Mapping[str, Node]:
        """Returns a ConfigMap's data as nodes. It is empty if the ConfigMap isn't among the objects."""
        config_map = self._objects["ConfigMap", namespace].get(name)
        if config_map is None:
            return {}
        return config_map.node["data"].mapping()

    def service_links(self, namespace: str) -> Mapping[str, Mapping[str, str]]:
        """Returns the variables that the kubelet gives a pod for each Service with a cluster IP, by their prefix."""
        if namespace not in self._links_by_namespace:
            links = {}
            for name, service in self.services(namespace).items():
                spec = service.node["spec"]
                if not is_headless(service) and spec["type"].text() != "ExternalName":
                    links[name.upper().replace("-", "_")] = _link_variables(name, list(spec["ports"]))
            self._links_by_namespace[namespace] = links
        return self._links_by_namespace[namespace]

    def may_get(self, account: str, owner: Owner) -> bool:
        """Returns whether RBAC lets a service account in the owner's namespace read the owner."""
        bindings = [
            *self._objects["RoleBinding", owner.namespace].values(),
            *self._objects["ClusterRoleBinding", ""].values(),
        ]
        for binding in bindings:
            role = self._role_of(binding, owner.namespace)
            subjects = binding.node["subjects"]
            is_bound = any(_includes_account(subject, binding, account, owner.namespace) for subject in subjects)
            if role and is_bound and any(_allows_get(rule, owner) for rule in role.node["rules"]):
                return True
        return False

    def _role_of(self, binding: KubeObject, namespace: str) -> KubeObject | None:
        reference = binding.node["roleRef"]
        kind = reference["kind"].text()
        name = reference["name"].text()
        if kind == "Role":
            return self._objects[kind, namespace].get(name)
        return self._objects[kind, ""].get(name)


def _link_variables(service: str, ports: list[Node]) -> dict[str, str]:
    links: dict[str, str] = {}
    for port in reversed(ports):  # The first port gives the short names, so it is written last.
        number = str(port["port"].number(80))
        protocol = port["protocol"].text("TCP")
        url = f"{protocol.lower()}://{_PLACEHOLDER_CLUSTER_IP}:{number}"
        port_prefix = f"PORT_{number}_{protocol}"
        links |= {
            "SERVICE_HOST": _PLACEHOLDER_CLUSTER_IP,
            "SERVICE_PORT": number,
            "PORT": url,
            port_prefix: url,
            f"{port_prefix}_PROTO": protocol.lower(),
            f"{port_prefix}_PORT": number,
            f"{port_prefix}_ADDR": _PLACEHOLDER_CLUSTER_IP,
        }
        if port["name"]:
            links[f"SERVICE_PORT_{port['name'].text()}"] = number
    return {f"{service}_{name}".upper().replace("-", "_"): value for name, value in links.items()}


def _includes_account(subject: Node, binding: KubeObject, account: str, namespace: str) -> bool:
    """Returns whether a binding's subject is the service account, its user name, or one of its groups."""
    if subject["kind"].text() == "ServiceAccount":
        return (subject["name"].text(), subject["namespace"].text(binding.namespace)) == (account, namespace)
    groups = ("system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}")
    user = f"system:serviceaccount:{namespace}:{account}"
    return subject["name"].text() in (*groups, user)


def _allows_get(rule: Node, owner: Owner) -> bool:
    if rule["resourceNames"] and owner.name not in rule["resourceNames"].texts():
        return False
    needed = {"apiGroups": owner.api_version.partition("/")[0], "resources": owner.resource, "verbs": "get"}
    for field, value in needed.items():
        allowed = rule[field].texts()
        if value not in allowed and "*" not in allowed:
            return False
    return True
