"""What comes between the pods: policies, proxies, shared hosts, and the limits of DNS."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from lwsboot.core import frameworks
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.deadlocks import in_company
from lwsboot.tools.lint.examples import POLICY, Example, lwsboot
from lwsboot.tools.manifest import network_policies, tpu
from lwsboot.tools.manifest.containers import accelerators
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.network_policies import PolicyPeer
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer

_RANDOM_PORTS = (32768, 60999)  # Linux's default range.
_ISTIO, _LINKERD = "sidecar.istio.io/inject", "linkerd.io/inject"
_HOSTNAME = "kubernetes.io/hostname"
_GPUS_OF_A_WHOLE_NODE = 4  # With fewer, two pods fit the smaller of the usual nodes.
_KUBE_DNS_ENDPOINTS = 1000
_PEERS = {"from": [{"podSelector": {"matchLabels": {"app": "demo"}}}]}
_APART = {"topologyKey": _HOSTNAME, "labelSelector": {"matchLabels": {"app": "demo"}}}


@rule(
    "network-policy",
    "warning",
    Workload,
    "A NetworkPolicy in the files closes ports between the pods, or closes DNS",
    "Allow all ports among the job's pods",
    Example(
        "LeaderWorkerSet", "beside.spec.ingress", [{**_PEERS, "ports": [{"port": 29500}]}], [_PEERS], {"beside": POLICY}
    ),
)
def network_policy(workload: Workload, containers: Containers) -> Iterator[Problem]:
    pods = [(container, pod, launch) for container in containers for pod, launch in in_company(container)]
    peers_of = defaultdict(list)  # By the job's leader.
    for _, pod, launch in pods:
        peers_of[launch.group.leader].append(PolicyPeer(pod.all_labels(), workload.namespace))
    told = set()
    for container, pod, launch in (each for each in pods if not each[0].template.spec["hostNetwork"].is_true()):
        policies, labels = container.related.network_policies(workload.namespace), pod.all_labels()
        (ports, why), peers = _ports_needed(launch), peers_of[launch.group.leader] if policies else []
        ways = [(way, port, peer) for way in ("Ingress", "Egress") for port in ports for peer in peers]
        closed = next(filter(None, (network_policies.blocking_policy(policies, labels, *way) for way in ways)), None)
        fix = "Add a rule that allows all ports among the job's pods: a `podSelector` for them, and no `ports`."
        if not closed and (closed := network_policies.blocking_policy(policies, labels, "Egress", 53, protocol="UDP")):
            why, fix = "they can't ask DNS for each other's names", "Allow egress to port 53, by UDP and TCP."
        if closed and closed.node not in told:
            told.add(closed.node)
            message = f"NetworkPolicy {closed.name} closes ports that the pods of {workload.title} need: {why}"
            yield Problem(closed.node, message, fix)


def _ports_needed(launch: Launch) -> tuple[tuple[int, ...], str]:
    used = frameworks.of(launch)
    given = (whole_number(each.port.value.rpartition(":")[2]) for each in launch.framework_configs if each.port)
    fixed = tuple(filter(None, given)) or tuple(port for each in used for port in each.ports.fixed[:1])
    if any(each.ports.uses_random for each in used):
        return (*fixed, *_RANDOM_PORTS), "their ranks listen on random ones"
    return fixed, f"they meet on {', '.join(map(str, fixed))}"


@rule(
    "mesh-sidecar",
    "warning",
    Workload,
    "Istio or Linkerd puts its proxy between the ranks",
    "Opt the pods out",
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
    for container in containers:
        if not in_company(container) or container.template.spec["hostNetwork"].is_true():
            continue
        namespace = container.related.namespace(workload.namespace)
        ours, theirs = _marks(container.template.node), _marks(namespace.node) if namespace else {}
        message = "gives the pods a sidecar, whose proxy takes over the connections between the ranks"
        if cause := _istio(ours, theirs):
            yield Problem(cause, f"Istio {message}", f'Label the pod template `{_ISTIO}: "false"`.')
        cause = ours.get(_LINKERD) or theirs.get(_LINKERD)
        is_bypassed = {f"config.linkerd.io/skip-{way}bound-ports" for way in ("in", "out")} <= ours.keys()
        if cause and cause.text() == "enabled" and not is_bypassed:
            yield Problem(cause, f"Linkerd {message}", f"Annotate the pod template `{_LINKERD}: disabled`.")


def _marks(node: Node) -> dict[str, Node]:
    return {**node["metadata"]["annotations"].mapping(), **node["metadata"]["labels"].mapping()}


def _istio(ours: Mapping[str, Node], theirs: Mapping[str, Node]) -> Node | None:
    """The label or annotation that turns it on."""
    switches = [each for each in (ours.get(_ISTIO), theirs.get("istio-injection")) if each]
    is_narrowed = "traffic.sidecar.istio.io/includeInboundPorts" in ours and any("Outbound" in key for key in ours)
    if is_narrowed or any(each.text() not in ("true", "enabled") for each in switches):
        return None
    return next(iter(switches), None) or ours.get("istio.io/rev") or theirs.get("istio.io/rev")


@rule(
    "shared-node",
    "warning",
    Workload,
    "Two `hostNetwork` pods may land on one node, and then share its ports",
    "Pod anti-affinity",
    Example(
        "LeaderWorkerSet",
        "pod.affinity",
        None,
        {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_APART]}},
        {
            "container.command": lwsboot("--framework ray -- python drive.py"),
            "pod.hostNetwork": True,
            "pod.dnsPolicy": "ClusterFirstWithHostNet",
        },
    ),
)
def shared_node(workload: Workload, containers: Containers) -> Iterator[Problem]:
    if any(_keeps_apart(each.template.spec) for each in containers):
        return
    for container in containers:
        spec, launches = container.template.spec, [launch for _, launch in in_company(container)]
        has_fixed_ports = any(each.ports.workers_use_fixed for launch in launches for each in frameworks.of(launch))
        has_two_leaders = len(container.jobs) > 1 and any(each.frameworks and not each.group.rank for each in launches)
        if spec["hostNetwork"].is_true() and (has_fixed_ports or has_two_leaders) and _may_share(container):
            yield Problem(
                spec["hostNetwork"],
                "two of these hostNetwork pods may land on one node, and then share its address and ports",
                f"Add a required podAntiAffinity on {_HOSTNAME}, or declare a `containerPort`.",
            )
            return


def _keeps_apart(spec: Node) -> bool:
    terms = spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    spreads = [
        each for each in spec["topologySpreadConstraints"] if each["whenUnsatisfiable"].text() != "ScheduleAnyway"
    ]
    return any(each["topologyKey"].text() == _HOSTNAME for each in (*terms, *spreads))


def _may_share(container: PlannedContainer) -> bool:
    """Under hostNetwork a declared port is a host's port, and the scheduler minds those."""
    spec = container.template.spec
    is_placed = any(each["ports"] for each in spec["containers"]) or spec["resourceClaims"] or tpu.chips(spec)
    return not is_placed and sum(map(accelerators, spec["containers"])) < _GPUS_OF_A_WHOLE_NODE


@rule(
    "too-many-endpoints",
    "warning",
    Workload,
    "One headless Service has more pods than kube-dns gives names to",
    "`subdomainPolicy: UniquePerReplica`",
    Example("LeaderWorkerSet", "spec.networkConfig.subdomainPolicy", None, "UniquePerReplica", {"spec.replicas": 501}),
)
def too_many_endpoints(workload: Workload, containers: Containers) -> Iterator[Problem]:
    container = next((each for each in containers if in_company(each) and each.template.subdomain), None)
    if container and (count := workload.dns.pods_per_subdomain()) > _KUBE_DNS_ENDPOINTS:
        can_split = workload.ranks.makes_groups and workload.ranks.first_group_size() <= _KUBE_DNS_ENDPOINTS
        yield Problem(
            workload.spec["replicas"],
            f"one Service has {count} pods, but kube-dns gives names to only {_KUBE_DNS_ENDPOINTS} "
            "(Cloud DNS: 3500), and the others' peers wait for ever",
            "Set `networkConfig: {subdomainPolicy: UniquePerReplica}`."
            if can_split
            else "Make sure that the cluster has CoreDNS, and then ignore this.",
        )
