"""The other objects that matter to a workload: Services, ConfigMaps, Roles, policies. Never Secrets."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from lwsboot.core.model.group import Owner
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node

COPY_OF = "inject.lwsboot/copy-of"  # An annotation on an object that `inject` has copied for one job: KIND/NAME.
_FOR_THE_CLUSTER = ("Namespace", "ClusterRole", "ClusterRoleBinding")
_KINDS = ("Service", "ConfigMap", "Role", "RoleBinding", "NetworkPolicy", *_FOR_THE_CLUSTER)
_WITH_PODS = ("Pod", "Deployment", "StatefulSet", "JobSet", "LeaderWorkerSet")
_GROUPS = ("", "rbac.authorization.k8s.io", "networking.k8s.io")
_CLUSTER_IP = "192.0.2.1"


def is_headless(service: KubeObject) -> bool:
    spec = service.node["spec"]
    return "None" in (spec["clusterIP"].text(), *spec["clusterIPs"].texts())


def selects(service: KubeObject, labels: Mapping[str, str]) -> bool:
    selector = service.node["spec"]["selector"].text_map()
    return bool(selector) and selector.items() <= labels.items()


class RelatedObjects:
    def __init__(self, objects: Iterable[KubeObject], is_live: bool = False) -> None:
        """`is_live` says that they were read from a cluster, so that what isn't here doesn't exist."""
        self.is_live, self.where = is_live, "in the cluster" if is_live else "in these files"
        self._objects: dict[tuple[str, str], dict[str, KubeObject]] = defaultdict(dict)
        self._links: dict[str, dict[str, str]] = {}
        self._with_pods: dict[str, list[KubeObject]] = defaultdict(list)
        self._by_kind: dict[str, list[KubeObject]] = defaultdict(list)
        for each in objects:
            if "." in each.api_group:
                self._by_kind[each.kind].append(each)
            if each.kind in _KINDS and each.api_group in _GROUPS:
                self._objects[each.kind, "" if each.kind in _FOR_THE_CLUSTER else each.namespace][each.name] = each
            elif each.kind in _WITH_PODS or each.kind.endswith("Job"):
                self._with_pods[each.namespace].append(each)

    def of_kind(self, kind: str) -> Iterable[KubeObject]:
        """Of one that a CRD defines."""
        return self._by_kind.get(kind, ())

    def neighbours(self, source: KubeObject) -> list[KubeObject]:
        """The other objects of its namespace that make pods."""
        return [each for each in self._with_pods[source.namespace] if each is not source]

    def namespace(self, name: str) -> KubeObject | None:
        return self._objects["Namespace", ""].get(name)

    def services(self, namespace: str) -> Mapping[str, KubeObject]:
        return self._objects["Service", namespace]

    def network_policies(self, namespace: str) -> Iterable[KubeObject]:
        return self._objects["NetworkPolicy", namespace].values()

    def config_map(self, namespace: str, name: str) -> dict[str, str] | None:
        found = self._objects["ConfigMap", namespace].get(name)
        return found.node["data"].text_map() if found else None

    def config_entries(self, namespace: str, name: str) -> Mapping[str, Node]:
        found = self._objects["ConfigMap", namespace].get(name)
        return found.node["data"].mapping() if found else {}

    def service_links(self, namespace: str) -> Mapping[str, str]:
        if namespace not in self._links:
            links: dict[str, str] = {}
            for name, service in self.services(namespace).items():
                if not is_headless(service) and service.node["spec"]["type"].text() != "ExternalName":
                    links |= _links(name, list(service.node["spec"]["ports"]))
            self._links[namespace] = links
        return self._links[namespace]

    def may_get(self, account: str, owner: Owner) -> bool:
        bindings = [
            *self._objects["RoleBinding", owner.namespace].values(),
            *self._objects["ClusterRoleBinding", ""].values(),
        ]
        for binding in bindings:
            kind, name = (binding.node["roleRef"][key].text() for key in ("kind", "name"))
            role = self._objects[kind, owner.namespace if kind == "Role" else ""].get(name)
            bound = any(_covers(subject, binding, account, owner.namespace) for subject in binding.node["subjects"])
            if role and bound and any(_allows(rule, owner) for rule in role.node["rules"]):
                return True
        return False


def _links(service: str, ports: list[Node]) -> dict[str, str]:
    links: dict[str, str] = {}
    for port in reversed(ports):  # The first one gives the short names.
        number, protocol = str(port["port"].number(80)), port["protocol"].text("TCP")
        url, own = f"{protocol.lower()}://{_CLUSTER_IP}:{number}", f"PORT_{number}_{protocol}"
        links |= {"SERVICE_HOST": _CLUSTER_IP, "SERVICE_PORT": number, "PORT": url, own: url}
        links |= {f"{own}_PROTO": protocol.lower(), f"{own}_PORT": number, f"{own}_ADDR": _CLUSTER_IP}
        links |= {f"SERVICE_PORT_{port['name'].text()}": number} if port["name"] else {}
    return {f"{service}_{name}".upper().replace("-", "_"): value for name, value in links.items()}


def _covers(subject: Node, binding: KubeObject, account: str, namespace: str) -> bool:
    if subject["kind"].text() == "ServiceAccount":
        return (subject["name"].text(), subject["namespace"].text(binding.namespace)) == (account, namespace)
    everyone = ("system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}")
    return subject["name"].text() in (*everyone, f"system:serviceaccount:{namespace}:{account}")


def _allows(rule: Node, owner: Owner) -> bool:
    wanted = {"apiGroups": owner.api_version.partition("/")[0], "resources": owner.resource, "verbs": "get"}
    named = not rule["resourceNames"] or owner.name in rule["resourceNames"].texts()
    return named and all({value, "*"} & set(rule[key].texts()) for key, value in wanted.items())
