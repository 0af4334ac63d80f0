"""Rules on what comes between the pods: policies, proxies, shared hosts, and the limits of DNS."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from lwsboot.core import frameworks
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint import node_sharing
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.deadlocks import in_company
from lwsboot.tools.lint.examples import POLICY, Example, lwsboot
from lwsboot.tools.manifest import network_policies
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.network_policies import PolicyPeer
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer

_RANDOM_PORTS = (32768, 60999)  # These are the ends of Linux's default range.
_ISTIO = "sidecar.istio.io/inject"
_LINKERD = "linkerd.io/inject"
_LINKERD_BYPASS = {"config.linkerd.io/skip-inbound-ports", "config.linkerd.io/skip-outbound-ports"}
_KUBE_DNS_ENDPOINTS = 1000

# The rules' examples use these.
_FROM_PEERS = {"from": [{"podSelector": {"matchLabels": {"app": "demo"}}}]}
_ONE_POD_PER_NODE = {"topologyKey": node_sharing.HOSTNAME, "labelSelector": {"matchLabels": {"app": "demo"}}}


@rule(
    "network-policy",
    "warning",
    Workload,
    "A NetworkPolicy in the files blocks ports that the job's pods use to reach each other, or blocks their DNS "
    "queries",
    "Allow all ports between the job's pods, and allow egress to port 53 over UDP and TCP",
    Example(
        "LeaderWorkerSet",
        "beside.spec.ingress",
        [{**_FROM_PEERS, "ports": [{"port": 29500}]}],
        [_FROM_PEERS],
        {"beside": POLICY},
    ),
)
def network_policy(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports, once each, the NetworkPolicies that keep a job's pods from each other or from DNS."""
    samples = [(container, pod, launch) for container in containers for pod, launch in in_company(container)]
    peers_by_leader = defaultdict(list)
    for _, pod, launch in samples:
        peers_by_leader[launch.group.leader].append(PolicyPeer(pod.all_labels(), workload.namespace))

    reported = set()
    for container, pod, launch in samples:
        if container.template.spec["hostNetwork"].is_true():
            continue
        policies = container.related.network_policies(workload.namespace)
        if not policies:
            continue
        labels = pod.all_labels()
        ports, reason = _ports_needed(launch)
        if policy := _policy_blocking_peers(policies, labels, ports, peers_by_leader[launch.group.leader]):
            fix = "Add a rule that allows all ports among the job's pods: a `podSelector` for them, and no `ports`."
        elif policy := network_policies.blocking_policy(policies, labels, "Egress", 53, protocol="UDP"):
            reason = "they can't ask DNS for each other's names"
            fix = "Allow egress to port 53, by UDP and TCP."
        else:
            continue
        if policy.node not in reported:
            reported.add(policy.node)
            message = f"NetworkPolicy {policy.name} closes ports that the pods of {workload.title} need: {reason}"
            yield Problem(policy.node, message, fix)


def _policy_blocking_peers(
    policies: Iterable[KubeObject], labels: Mapping[str, str], ports: Sequence[int], peers: Sequence[PolicyPeer]
) -> KubeObject | None:
    """Returns a policy that closes one of the ports between a pod with these labels and one of its peers."""
    for direction, port, peer in product(("Ingress", "Egress"), ports, peers):
        if policy := network_policies.blocking_policy(policies, labels, direction, port, peer):
            return policy
    return None


def _ports_needed(launch: Launch) -> tuple[list[int], str]:
    """Returns the ports that must be open between the pods, and the reason in words."""
    used_frameworks = frameworks.of(launch)
    ports = _ports_given(launch)
    if not ports:
        ports = [framework.ports.fixed[0] for framework in used_frameworks if framework.ports.fixed]
    if any(framework.ports.uses_random for framework in used_frameworks):
        return [*ports, *_RANDOM_PORTS], "their ranks listen on random ones"
    return ports, f"they meet on {', '.join(map(str, ports))}"


def _ports_given(launch: Launch) -> list[int]:
    """Returns the ports that the user has given the frameworks, alone or as part of an address."""
    values = [config.port.value for config in launch.framework_configs if config.port]
    ports = [whole_number(value.rpartition(":")[2]) for value in values]
    return [port for port in ports if port]


@rule(
    "mesh-sidecar",
    "warning",
    Workload,
    "Istio or Linkerd adds a proxy to the pods, which intercepts the connections between them. An opt-out has no "
    "effect on the workload itself, only on its pod template",
    'In the pod template, set the label `sidecar.istio.io/inject: "false"` or the annotation `linkerd.io/inject: '
    "disabled`",
    Example(
        "LeaderWorkerSet",
        "template.metadata.labels",
        {"app": "demo"},
        {"app": "demo", _ISTIO: "false"},
        {
            "beside": {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}},
            "beside.metadata.labels": {"istio-injection": "enabled"},
        },
    ),
)
def mesh_sidecar(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a label or annotation by which Istio or Linkerd gives a job's pods its proxy."""
    effect = "gives the pods a sidecar, whose proxy takes over the connections between the ranks"
    for container in containers:
        if not in_company(container) or container.template.spec["hostNetwork"].is_true():
            continue
        on_pod = _labels_and_annotations(container.template.node)
        on_namespace = {}
        if namespace := container.related.namespace(workload.namespace):
            on_namespace = _labels_and_annotations(namespace.node)
        has_a_mesh = _istio_switch(on_pod, on_namespace) or _linkerd_switch(on_pod, on_namespace)
        may_have_a_mesh = has_a_mesh or not namespace
        if may_have_a_mesh and (misplaced := _misplaced_opt_out(workload, container.template, on_pod)):
            key, node = misplaced
            message = (
                f"{key} has no effect here, since the mesh reads it only from the pod. With its proxy, ranks can't "
            )
            yield Problem(
                node, message + "connect, and a job never completes", "Move it to the pod template's metadata."
            )
            continue
        if switch := _istio_switch(on_pod, on_namespace):
            yield Problem(switch, f"Istio {effect}", f'Label the pod template `{_ISTIO}: "false"`.')
        if switch := _linkerd_switch(on_pod, on_namespace):
            yield Problem(switch, f"Linkerd {effect}", f"Annotate the pod template `{_LINKERD}: disabled`.")


def _misplaced_opt_out(workload: Workload, template: Template, on_pod: Mapping[str, Node]) -> tuple[str, Node] | None:
    """Returns an opt-out on the workload or on its Job's template that the pod's template lacks, with its key."""
    owners = [workload.source.node]
    owners += [job["template"] for job in workload.spec["replicatedJobs"] if job["name"].text() == template.title]
    for owner in owners:
        for key, node in _labels_and_annotations(owner).items():
            if key in (_ISTIO, _LINKERD) and key not in on_pod and node.text() in ("false", "disabled"):
                return key, node
    return None


def _labels_and_annotations(node: Node) -> dict[str, Node]:
    return {**node["metadata"]["annotations"].mapping(), **node["metadata"]["labels"].mapping()}


def _istio_switch(on_pod: Mapping[str, Node], on_namespace: Mapping[str, Node]) -> Node | None:
    """Returns the label or annotation that turns Istio's proxy on, unless the pod limits the traffic that it takes."""
    limits_inbound = "traffic.sidecar.istio.io/includeInboundPorts" in on_pod
    limits_outbound = any("Outbound" in key for key in on_pod)
    if limits_inbound and limits_outbound:
        return None
    switches = [switch for switch in (on_pod.get(_ISTIO), on_namespace.get("istio-injection")) if switch]
    if any(switch.text() not in ("true", "enabled") for switch in switches):
        return None
    if switches:
        return switches[0]
    return on_pod.get("istio.io/rev") or on_namespace.get("istio.io/rev")


def _linkerd_switch(on_pod: Mapping[str, Node], on_namespace: Mapping[str, Node]) -> Node | None:
    """Returns the label or annotation that turns Linkerd's proxy on, unless the pod's traffic bypasses it."""
    switch = on_pod.get(_LINKERD) or on_namespace.get(_LINKERD)
    is_bypassed = on_pod.keys() >= _LINKERD_BYPASS
    if switch and switch.text() == "enabled" and not is_bypassed:
        return switch
    return None


@rule(
    "shared-node",
    "warning",
    Workload,
    "Two of the job's `hostNetwork` pods may be scheduled on the same node, where they would need the same ports",
    "Add a required `podAntiAffinity` on `kubernetes.io/hostname`, or declare a `containerPort`",
    Example(
        "LeaderWorkerSet",
        "pod.affinity",
        None,
        {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_ONE_POD_PER_NODE]}},
        {
            "container.command": lwsboot("--framework ray -- python drive.py"),
            "pod.hostNetwork": True,
            "pod.dnsPolicy": "ClusterFirstWithHostNet",
        },
    ),
)
def shared_node(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports hostNetwork pods that listen on the same port, and that the scheduler may put on one node."""
    if any(node_sharing.keeps_pods_apart(container.template.spec) for container in containers):
        return
    for container in containers:
        host_network = container.template.spec["hostNetwork"]
        if (
            host_network.is_true()
            and _pods_use_same_port(container)
            and node_sharing.may_share_a_node(container.template.spec)
        ):
            yield Problem(
                host_network,
                "two of these hostNetwork pods may land on one node, and then share its address and ports",
                f"Add a required podAntiAffinity on {node_sharing.HOSTNAME}, or declare a `containerPort`.",
            )
            return


def _pods_use_same_port(container: PlannedContainer) -> bool:
    """Returns whether the workers listen on a fixed port, or the leaders of several jobs do."""
    has_several_jobs = len(container.jobs) > 1
    for _, launch in in_company(container):
        if any(framework.ports.workers_use_fixed for framework in frameworks.of(launch)):
            return True
        if has_several_jobs and launch.frameworks and launch.group.rank == 0:
            return True
    return False


@rule(
    "too-many-endpoints",
    "warning",
    Workload,
    "One headless Service has more than 1,000 pods, and kube-dns gives DNS names to only that many. CoreDNS isn't "
    "affected",
    "In an LWS, set `networkConfig.subdomainPolicy` to `UniquePerReplica`. If your cluster uses CoreDNS, you can "
    "ignore this finding",
    Example("LeaderWorkerSet", "spec.networkConfig.subdomainPolicy", None, "UniquePerReplica", {"spec.replicas": 501}),
)
def too_many_endpoints(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a subdomain with more pods than kube-dns gives names to."""
    if not any(in_company(container) and container.template.subdomain for container in containers):
        return
    count = workload.dns.pods_per_subdomain()
    if count <= _KUBE_DNS_ENDPOINTS:
        return
    message = (
        f"one Service has {count} pods, but kube-dns gives names to only {_KUBE_DNS_ENDPOINTS} "
        "(Cloud DNS: 3500), and the others' peers wait for ever"
    )
    if workload.ranks.makes_groups and workload.ranks.first_group_size() <= _KUBE_DNS_ENDPOINTS:
        fix = "Set `networkConfig: {subdomainPolicy: UniquePerReplica}`."
    else:
        fix = "Make sure that the cluster has CoreDNS, and then ignore this."
    yield Problem(workload.spec["replicas"], message, fix)
