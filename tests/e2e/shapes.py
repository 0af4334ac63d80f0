"""Workloads of five kinds in random shapes. Each container calls lwsboot, with options that suit it."""

from tests.e2e.kube import pod_spec
from tests.support import LWS
from tests.support.manifests import disaggregated, job, jobset, lws, replicated, service, statefulset, template

FIELDS = ("metadata.name", "metadata.namespace", "metadata.labels['app']", "spec.serviceAccountName", "status.podIP")
COMMANDS = (
    ["torchrun", "x.py"],
    ["sh", "-c", "echo $(FIELD_0) $(LWSBOOT_RANK)"],
    ["python", "x.py", "$(GREETING)", None],
)


def _chance(rng, value, otherwise=None):
    return value if rng.random() < 0.5 else otherwise


def _pod(rng, *options, podinfo=True, tpus=0):
    framework, workload = rng.choice(["auto", "tensorflow", "jax", "torch"]), rng.choice(COMMANDS)
    if framework == "auto" and workload[0] == "python":
        framework = "none"
    command = ["lwsboot", "run", "--framework", framework, *options, "--", *workload]
    spec = pod_spec(command, env={"GREETING": "hello", "LWS_GROUP_SIZE": ""}, podinfo=podinfo)
    main = spec["containers"][0]
    main["env"] += [
        {"name": f"FIELD_{number}", "valueFrom": {"fieldRef": {"fieldPath": path}}}
        for number, path in enumerate(FIELDS)
    ]
    main["env"].append({"name": "LATER", "value": "$(GREETING) $(FIELD_1) $(LWS_WORKER_INDEX) $$(FIELD_1)"})
    if tpus:
        main["resources"] = {"limits": {"google.com/tpu": 4}}
        spec["containers"] = [{**main, "name": f"main-{number}"} for number in range(tpus)]
    return spec


def _leaderworkerset(rng):
    size, each, policy = rng.choice(
        [
            *((1, 0, ""), (2, 0, ""), (3, 0, "")),
            *((4, 2, "LeaderWorker"), (5, 2, "LeaderWorker"), (3, 1, "LeaderWorker")),
            *((5, 2, "LeaderExcluded"), (3, 1, "LeaderExcluded")),
        ]
    )
    scope = rng.choice(["group", "subgroup" if each else "group", "workers"])
    podinfo, tpus = scope == "subgroup" or _chance(rng, True, False), rng.choice([0, 1, 2])
    worker = _pod(rng, "--scope", scope, podinfo=podinfo, tpus=tpus)
    shape, annotations = {}, _chance(rng, {LWS + "exclusive-topology": "kubernetes.io/hostname"}, {})
    if each:
        shape["subGroupPolicy"] = {"subGroupSize": each, "subGroupPolicyType": policy}
        annotations |= _chance(rng, {LWS + "subgroup-exclusive-topology": "kubernetes.io/hostname"}, {})
    if policy == "LeaderExcluded" or _chance(rng, True):
        shape["leaderTemplate"] = template("front", _pod(rng, podinfo=podinfo), {"env.lwsboot/FRONT": "yes"})
    network = _chance(rng, {"subdomainPolicy": "UniquePerReplica"})
    return [lws("llama-3", size, worker, annotations, shape, replicas=1 if size > 3 else 2, networkConfig=network)]


def _disaggregatedset(rng):
    sets = {name: _leaderworkerset(rng)[0] for name in ("prefill", "decode")}
    for each in sets.values():
        each["spec"]["replicas"] = 1
    made = disaggregated("pd", sets, slices=rng.choice([1, 2]))
    if made["spec"]["slices"] == 1:
        made["spec"]["roles"][0]["scaling"] = {"mode": "External"}
        sets["prefill"]["spec"]["replicas"] = 3
    return [made]


def _jobset(rng):
    sizes = {
        name: (rng.randint(1, 2), rng.randint(1, 2)) for name in rng.sample(["a", "b-1", "worker"], k=rng.randint(1, 3))
    }
    options = ["--jobs", ",".join(f"{name}={replicas}x{pods}" for name, (replicas, pods) in sizes.items())]
    options += ["--scope", rng.choice(["group", "job", "jobset"]), "--tf-roles", "worker"]
    jobs = [
        replicated(name, replicas, pods, _pod(rng, *options), groupName=_chance(rng, "trainers"))
        for name, (replicas, pods) in sizes.items()
    ]
    made = jobset(
        "train",
        *jobs,
        network=_chance(rng, {"subdomain": "mesh"}),
        coordinator=_chance(rng, {"replicatedJob": rng.choice(list(sizes))}),
    )
    holder = rng.choice([made, jobs[0]["template"], {}, {}])
    holder.setdefault("metadata", {})["annotations"] = {
        "alpha.jobset.sigs.k8s.io/exclusive-topology": "kubernetes.io/hostname"
    }
    return [made]


def _job(rng):
    name, size = rng.choice(["sum", "s" * 60]), rng.randint(1, 3)
    selector = _chance(rng, {"manualSelector": True, "selector": {"matchLabels": {"app": name}}}, {})
    return [service(name), job(name, size, _pod(rng, "--size", str(size), podinfo=_chance(rng, True)), **selector)]


def _statefulset(rng):
    size, first = rng.randint(1, 3), rng.choice([0, 5])
    spec = _pod(rng, "--size", str(size), "--first-ordinal", str(first), podinfo=_chance(rng, True))
    api = service(
        "ring-api", clusterIP=None, ports=[{"name": "http", "port": 80}, {"name": "dns", "port": 53, "protocol": "UDP"}]
    )
    return [service("ring"), api, statefulset("ring", size, spec, ordinals={"start": first})]


GENERATORS = {
    "leaderworkerset": (_leaderworkerset, 12),
    "disaggregatedset": (_disaggregatedset, 2),
    "jobset": (_jobset, 6),
    "job": (_job, 4),
    "statefulset": (_statefulset, 2),
}
