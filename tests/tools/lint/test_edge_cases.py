"""The rules that read scripts, hold pods against each other and judge their surroundings."""

import pytest

from tests.support import LWS
from tests.support.manifests import container, job, jobset, lws, replicated, service, statefulset, template
from tests.tools.support import plan

E, W = "error", "warning"
RANK, LEADER = "$LWS_WORKER_INDEX", "$LWS_LEADER_ADDRESS"
TORCHRUN = f"torchrun --nnodes 2 --node-rank {RANK} --master-addr {LEADER}"
SGLANG = f"sglang serve --host 0.0.0.0 --nnodes 2 --node-rank {RANK} --dist-init-addr {LEADER}:5000"
VLLM = f"vllm serve m -tp 2 --nnodes 2 --node-rank {RANK} --master-addr {LEADER}"
IN_A_JOB = "torchrun --nnodes 2 --node-rank $JOB_COMPLETION_INDEX --master-addr"
SERVING_SCRIPT = "bash /vllm-workspace/examples/online_serving/multi-node-serving.sh"
ON_RAY = "vllm serve m -tp 2 --distributed-executor-backend ray"
JOINS_RAY = f"ray start --address {LEADER}:6379 --block"
HOST_NETWORK = {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"}
POOL = "cloud.google.com/gke-nodepool"


def sh(script, **fields):
    return container("bash", "-c", script, **fields)


def gpus(count, kind="nvidia.com/gpu"):
    return {"resources": {"limits": {kind: count}}}


def env(**values):
    return {"env": [{"name": name, "value": value} for name, value in values.items()]}


def group(script, size=2, **fields):
    return [lws("a", size, {**sh(script, **fields), "hostIPC": True})]


def pair(leader, worker, worker_fields=None, **fields):
    shape = {"leaderTemplate": template("a", sh(leader, **fields))}
    return [lws("a", 2, sh(worker, **{**fields, **(worker_fields or {})}), shape=shape)]


def batch(script, **fields):
    return [service("a"), job("a", 2, sh(script, **fields))]


def on_tpus(topology, *command):
    pod = container(*(command or ("python", "train.py")), **gpus(4, "google.com/tpu"))
    return {**pod, "nodeSelector": {"cloud.google.com/gke-tpu-topology": topology}}


def beside(kind, name, **fields):
    version = "networking.k8s.io/v1" if kind == "NetworkPolicy" else "v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **fields.pop("metadata", {})}, **fields}


def from_config_map(command, files, source=None, **mount):
    pod = container(*command.split(), volumeMounts=[{"name": "v", "mountPath": "/s", **mount}])
    volume = {"name": "v", **(source or {"configMap": {"name": "files"}})}
    return [beside("ConfigMap", "files", data=files), lws("a", 2, {**pod, "volumes": [volume]})]


def with_policy(**spec):
    return [*group(f"{TORCHRUN} x"), beside("NetworkPolicy", "p", spec={"podSelector": {}, **spec})]


def in_mesh(on_namespace, on_pods):
    made = group(f"{TORCHRUN} x")
    made[0]["spec"]["leaderWorkerTemplate"]["workerTemplate"]["metadata"]["annotations"] = on_pods
    return [*made, beside("Namespace", "default", metadata=on_namespace)]


def front(selector, *ports):
    listed = [{"port": port} for port in ports]
    return service("front", clusterIP=None, publishNotReadyAddresses=None, selector=selector, ports=listed)


def probe(port, threshold=3):
    return {"httpGet": {"path": "/health", "port": port}, "failureThreshold": threshold}


def peers(app):
    return [{"podSelector": {"matchLabels": {"app": app}}}]


def image(name):
    return {"image": name}


def part(name, pods, rank, nodes=3):
    return replicated(name, 1, pods, sh(f"torchrun --nnodes {nodes} --node-rank {rank} --master-addr s-first-0-0.s x"))


def two_parts(rank="$((JOB_COMPLETION_INDEX + 1))", nodes=3):
    return [jobset("s", part("first", 1, "0", nodes), part("rest", 2, rank, nodes))]


def shares(leader, worker, total=8, **fields):
    line = f"vllm serve m -dp {total} -dpa {LEADER} -dpl"
    return pair(f"{line} {leader}", f"{line} {worker} --headless", **fields)


def accelerate(config):
    return from_config_map("accelerate launch --config_file /s/c --machine_rank $(LWS_WORKER_INDEX) x", {"c": config})


def tasks(script):
    made = job("a", 3, sh(script), parallelism=2)
    made["spec"]["template"]["spec"].pop("subdomain", None)
    return [made]


LEADERS = {LWS + "worker-index": "0"}
# The code, its severity, what the message says, a function that makes the manifest, and its broken and mended values.
JUDGEMENTS = [
    # What a script works out.
    ("flag-conflict", E, "'3'", lambda n: group(f"N=$(({n} + 1)); {TORCHRUN} --nnodes $N x"), 2, 1),
    ("flag-conflict", E, "'4'", lambda n: group(f"{TORCHRUN} --nnodes ${{N:-{n}}} x"), 4, 2),
    ("flag-conflict", E, "'4'", lambda n: group(f'A=(--nnodes {n}); {TORCHRUN} "${{A[@]}}" x'), 4, 2),
    ("flag-conflict", E, "'4'", lambda n: group(f'go() {{ exec {TORCHRUN} --nnodes "$1" x; }}; go {n}'), 4, 2),
    ("flag-conflict", E, "'4'", lambda n: group(f'echo "step #1"; {TORCHRUN} --nnodes {n} x | tee log'), 4, 2),
    ("flag-conflict", E, "'4'", lambda n: group(f"N={n}; exec lwsboot run -- torchrun --nnodes $N x"), 4, 2),
    (
        "flag-conflict",
        E,
        "'4'",
        lambda n: group(f"tune run --nnodes {n} --rdzv_endpoint {LEADER}:1 --node_rank {RANK} r"),
        4,
        2,
    ),
    (
        "flag-conflict",
        E,
        "'4'",
        lambda n: group(f"ray symmetric-run --address {LEADER}:6379 --min-nodes {n} -- x"),
        4,
        2,
    ),
    (
        "flag-conflict",
        E,
        "--ray_cluster_size is '3'",
        lambda n: pair(f"{SERVING_SCRIPT} leader --ray_cluster_size={n}; {ON_RAY}", JOINS_RAY),
        *(3, 2),
    ),
    (
        "flag-conflict",
        E,
        "--head starts a cluster of its own",
        lambda role: pair(f"bash run_cluster.sh i {LEADER} --head /h", f"bash run_cluster.sh i {LEADER} {role} /h"),
        *("--head", "--worker"),
    ),
    (
        "flag-conflict",
        E,
        "a-0-1, a-0-2 each take rank 1, and no pod takes rank 2",
        lambda rank: group(f"case {RANK} in 0) R=0;; *) R={rank};; esac; {TORCHRUN} --nnodes 3 --node-rank $R x", 3),
        *(1, RANK),
    ),
    ("flag-conflict", E, "'4'", lambda n: from_config_map("bash /s/go", {"go": f"{TORCHRUN} --nnodes {n} x"}), 4, 2),
    (
        "flag-conflict",
        E,
        "'4'",
        lambda n: from_config_map("/s/go.sh", {"go.sh": f". /s/env\n{TORCHRUN} --nnodes $N x", "env": f"N={n}"}),
        *(4, 2),
    ),
    (
        "flag-conflict",
        E,
        "'4'",
        lambda n: from_config_map(
            "sh /s",
            {"key": f"{TORCHRUN} --nnodes {n} x"},
            {"projected": {"sources": [{"configMap": {"name": "files", "items": [{"key": "key", "path": "a/b"}]}}]}},
            subPath="a/b",
        ),
        *(4, 2),
    ),
    (
        "parallel-size",
        E,
        "is 3",
        lambda n: from_config_map("lwsboot run -- vllm serve m --config /s/c", {"c": f"tensor-parallel-size: {n}"}),
        *(3, 2),
    ),
    (
        "flag-conflict",
        E,
        "no launcher in a-0-1",
        lambda n: group(f"if [ {RANK} -lt {n} ]; then {TORCHRUN} x; fi"),
        1,
        2,
    ),
    ("flag-conflict", E, "each take rank 0", lambda n: two_parts(f"$((JOB_COMPLETION_INDEX + {n}))"), 0, 1),
    ("flag-conflict", E, "the group has 3 pods", lambda n: two_parts(nodes=n), 4, 3),
    (
        "flag-conflict",
        E,
        "'localhost'",
        lambda host: pair(f"{TORCHRUN} --master-addr localhost x", f"{TORCHRUN} --master-addr {host} x"),
        "localhost",
        LEADER,
    ),
    (
        "flag-conflict",
        E,
        "num_machines in /s/c is '4'",
        lambda n: accelerate(f"num_machines: {n}\nmain_process_ip: a-0.a"),
        4,
        2,
    ),
    (
        "flag-conflict",
        E,
        "'localhost'",
        lambda host: accelerate(f"num_machines: 2\nmain_process_ip: {host}"),
        "localhost",
        "a-0.a",
    ),
    ("parallel-size", E, "the 2 pods run 7", lambda n: shares(2, f"{n} -dpr 2"), 5, 6),
    ("parallel-size", E, "two pods run rank 1", lambda n: shares(2, f"6 -dpr {n}"), 1, 2),
    ("parallel-size", E, "no pod runs rank 2", lambda n: shares(2, f"6 -dpr {n}"), 3, 2),
    ("parallel-size", E, "2 processes in each pod on 1", lambda n: shares(n, f"{n} -dpr {n}", 2 * n, **gpus(1)), 2, 1),
    # Processes against GPUs.
    (
        "parallel-size",
        W,
        "1 would idle",
        lambda first: group(f"{first} {TORCHRUN} x", **gpus(2)),
        "",
        "CUDA_VISIBLE_DEVICES=1",
    ),
    (
        "parallel-size",
        W,
        "1 would idle",
        lambda visible: group(f"{TORCHRUN} x", **gpus(2), **env(CUDA_VISIBLE_DEVICES=visible)),
        "0,1",
        "1",
    ),
    (
        "parallel-size",
        W,
        "8 processes in each pod on 4",
        lambda n: group(f"{TORCHRUN} --nproc-per-node {n} x", **gpus(4)),
        8,
        4,
    ),
    (
        "parallel-size",
        W,
        "2 would idle",
        lambda n: group(f"lwsboot run -- deepspeed --num_gpus {n} x", **gpus(4)),
        2,
        4,
    ),
    (
        "parallel-size",
        W,
        "16 processes over 2 pods",
        lambda n: group(f"[ {RANK} != 0 ] || mpirun -np {n} x", **gpus(4)),
        16,
        2,
    ),
    (
        "parallel-size",
        W,
        "8 processes in each pod",
        lambda n: group(f"echo a slots={n} >h; [ {RANK} != 0 ] || mpirun --hostfile h x", **gpus(4)),
        *(8, 4),
    ),
    (
        "parallel-size",
        E,
        "on 2 GPUs",
        lambda n: pair(f"ray start --head; python -m dynamo.vllm -tp {n} -dpb ray", JOINS_RAY, **gpus(1)),
        4,
        2,
    ),
    # The file as it is written.
    ("missing-flag", E, "a-0-1, vllm has no --headless", lambda flag: pair(VLLM, f"{VLLM} {flag}"), "", "--headless"),
    (
        "missing-flag",
        E,
        "--master-addr",
        lambda flag: group(f"torchrun --nnodes 2 --node-rank {RANK} {flag} x"),
        "",
        f"--master-addr {LEADER}",
    ),
    ("missing-flag", E, "--api-server-count", lambda n: pair(VLLM, f"{VLLM} --headless --api-server-count {n}"), 2, 0),
    (
        "missing-flag",
        E,
        "on the leader too",
        lambda flag: pair(f"{VLLM} {flag}", f"{VLLM} --headless"),
        "--headless",
        "",
    ),
    (
        "missing-flag",
        E,
        "as soon as Ray",
        lambda flag: pair(f"ray start --head; {ON_RAY}", f"ray start --address {LEADER}:6379 {flag}; echo up"),
        "",
        "--block",
    ),
    (
        "missing-flag",
        E,
        "vllm is never started",
        lambda joint: pair(f"ray start --head --block {joint} {ON_RAY}", JOINS_RAY),
        "&&",
        "&",
    ),
    ("missing-flag", E, "has mpirun", lambda rank: group(f"[ {rank} != 0 ] || mpirun x"), 0, RANK),
    (
        "missing-flag",
        E,
        "leaves Ray unused",
        lambda tag: pair("ray start --head; vllm serve m -tp 2", JOINS_RAY, **image(f"vllm/vllm-openai:{tag}")),
        *("v0.12.0", "v0.10.2"),
    ),
    (
        "missing-flag",
        W,
        "from 0.11.1 on",
        lambda name: pair("ray start --head; vllm serve m -tp 2", JOINS_RAY, **image(name)),
        "mine:1",
        "my-vllm:0.9.2-cu12",
    ),
    (
        "runs-alone",
        W,
        "no --nnodes",
        lambda first: pair(f"{first}; vllm serve m -tp 2", "./join.sh"),
        "true",
        "./start-ray.sh",
    ),
    (
        "image-version",
        E,
        "has no --nnodes",
        lambda tag: pair(VLLM, f"{VLLM} --headless", **image(f"vllm/vllm-openai:{tag}")),
        "v0.10.2",
        "v0.11.2",
    ),
    (
        "image-version",
        E,
        "has no ray",
        lambda first: pair(
            f"{first}; ray start --head; {ON_RAY}", f"{first}; {JOINS_RAY}", **image("vllm/vllm-openai:v0.19.0")
        ),
        *("true", "pip install ray"),
    ),
    # The pods together.
    (
        "wrong-leader",
        E,
        "is not the pod of rank 0",
        lambda host: batch(f"{IN_A_JOB} {host} x"),
        "a-1.a",
        "a-0.a.ml.svc.my.domain",
    ),
    ("wrong-leader", E, "subdomain is a", lambda host: batch(f"{IN_A_JOB} {host} x"), "a-0.peers", "a-0.a"),
    ("wrong-leader", W, "only a hostname", lambda host: batch(f"{IN_A_JOB} {host} x"), "a-0", "a-0.a"),
    (
        "wrong-leader",
        W,
        "is not a pod of Job a",
        lambda host: batch(f"{IN_A_JOB} {host} x"),
        "old-0.a",
        "master.example.com",
    ),
    ("wrong-leader", W, "may lead to a-1", lambda host: batch(f"{IN_A_JOB} {host} x"), "a", "a-0.a"),
    (
        "wrong-leader",
        W,
        "given to getent",
        lambda host: batch(f"{IN_A_JOB} $(getent hosts {host} | cut -f1) x"),
        "old-0.a",
        "a-0.a",
    ),
    (
        "wrong-leader",
        E,
        "is a Service for a-0-1",
        lambda index: [*group(f"{TORCHRUN} --master-addr front x"), front({LWS + "worker-index": index}, 29500)],
        *("1", "0"),
    ),
    (
        "pods-differ",
        E,
        "rendezvous port 2",
        lambda port: pair(f"{TORCHRUN} --master-port 1 x", f"{TORCHRUN} --master-port {port} x"),
        2,
        1,
    ),
    (
        "pods-differ",
        W,
        "port 6380 of an address that its script works out",
        lambda port: pair(
            "ray start --head --block",
            f"ray start --block --address $(getent hosts $LWS_LEADER_ADDRESS | cut -d' ' -f1):{port}",
        ),
        6380,
        6379,
    ),
    (
        "launchers-differ",
        E,
        "only joins Ray",
        lambda options: pair(f"lwsboot run {options} -- vllm serve m -tp 2", "lwsboot run -- ray start"),
        "",
        "--framework ray",
    ),
    ("pods-differ", E, "--rdzv-id a-0-1", lambda name: group(f"{TORCHRUN} --rdzv_id {name} x"), "$HOSTNAME", "job"),
    ("pods-differ", E, "--tp-size 4", lambda n: pair(f"{SGLANG} --tp 2", f"{SGLANG} --tp-size={n}"), 4, 2),
    (
        "pods-differ",
        W,
        "image b:2",
        lambda name: pair(f"{TORCHRUN} x", f"{TORCHRUN} x", image(name)),
        "b:2",
        "my-image:1",
    ),
    (
        "pods-differ",
        W,
        "NCCL_ALGO",
        lambda name: pair(f"export {name}=a; {TORCHRUN} x", f"{TORCHRUN} x"),
        *("NCCL_ALGO", "NCCL_DEBUG"),
    ),
    (
        "pods-differ",
        W,
        "--dtype b",
        lambda kind: group(
            f"if [ {RANK} = 0 ]; then\n{SGLANG} --tp 2 --dtype a\nelse\n{SGLANG} --tp 2 --dtype {kind}\nfi"
        ),
        *"ba",
    ),
    # Scripts.
    ("broken-line", E, "' --max-restarts'", lambda gap: group(f"{TORCHRUN} \\{gap}--max-restarts 0 x"), " ", "\n"),
    ("broken-line", E, "' '", lambda gap: group(f"{TORCHRUN} \\{gap}\n x"), " ", ""),
    ("broken-line", E, "' --api-key'", lambda gap: group(f"{TORCHRUN} x \\{gap}--api-key=hunter22"), " ", "\n"),
    ("undefined-variable", W, "$(NOTE)", lambda first: group(f"{first} $(NOTE)\n{TORCHRUN} x"), "echo", "#"),
    ("broken-line", E, "before --epochs", lambda end: group(f"{TORCHRUN} x {end}\n --epochs 1"), "", "\\"),
    (
        "undefined-variable",
        E,
        "$(HEAD)",
        lambda name: group(f"{TORCHRUN} --master-addr $(HEAD) x", **env(**{name: "a-0.a"})),
        "HEAP",
        "HEAD",
    ),
    (
        "undefined-variable",
        W,
        "$JOB_COMPLETION_INDEX",
        lambda rank: group(f"{TORCHRUN} --node-rank {rank} x"),
        "$JOB_COMPLETION_INDEX",
        RANK,
    ),
    (
        "swallowed-failure",
        W,
        "exits with 0",
        lambda first: batch(f"{first}\n{IN_A_JOB} a-0.a x\necho done"),
        "",
        "set -e",
    ),
    (
        "swallowed-failure",
        W,
        "exits with 0",
        lambda first: batch(f"{first}; {IN_A_JOB} a-0.a x | tee log"),
        "set -e",
        "set -o pipefail",
    ),
    ("swallowed-failure", W, "exits with 0", lambda last: batch(f"{IN_A_JOB} a-0.a x &\n{last}"), "wait", "wait $!"),
    (
        "swallowed-failure",
        W,
        "exits with 0",
        lambda last: batch(f"{IN_A_JOB} a-0.a x; R=$?; rm t; exit {last}"),
        "0",
        "$R",
    ),
    ("swallowed-failure", W, "for ever", lambda joint: group(f"{TORCHRUN} x {joint} sleep infinity"), ";", "&&"),
    (
        "swallowed-failure",
        W,
        "exits with 0",
        lambda last: batch(f"{IN_A_JOB} a-0.a x || {last}\necho done"),
        "true",
        "exit",
    ),
    (
        "swallowed-failure",
        W,
        "for ever",
        lambda then: group(f"{TORCHRUN} x &\n{then}\nsleep infinity"),
        "",
        "PID=$!; wait $PID || exit",
    ),
    # The surroundings.
    (
        "dead-port",
        W,
        "port 8192",
        lambda flag: group(f"{SGLANG} --tp 2 {flag} 8192", readinessProbe=probe(8192)),
        "--context-length",
        "--metrics-port",
    ),
    ("shared-memory", W, "2 GPUs", lambda n: [lws("a", 2, sh(f"{TORCHRUN} --nproc-per-node {n} x", **gpus(n)))], 2, 1),
    ("network-policy", W, "random", lambda app: with_policy(ingress=[{"from": peers(app)}]), "b", "a"),
    (
        "network-policy",
        W,
        "random",
        lambda end: with_policy(ingress=[{"ports": [{"port": 1024, "endPort": end}]}]),
        30000,
        65535,
    ),
    (
        "network-policy",
        W,
        "DNS",
        lambda more: with_policy(
            policyTypes=["Egress"], egress=[{"to": peers("a"), "ports": [{"protocol": "TCP"}]}, *more]
        ),
        *([], [{"ports": [{"port": 53, "protocol": "UDP"}]}]),
    ),
    (
        "mesh-sidecar",
        W,
        "Istio",
        lambda text: in_mesh({"labels": {"istio.io/rev": "a"}}, {"sidecar.istio.io/inject": text}),
        "true",
        "false",
    ),
    (
        "mesh-sidecar",
        W,
        "Linkerd",
        lambda own: in_mesh({"annotations": {"linkerd.io/inject": "enabled"}}, own),
        {},
        {"linkerd.io/inject": "disabled"},
    ),
    (
        "shared-node",
        W,
        "one node",
        lambda more: [lws("a", 2, {**sh(f"{SGLANG} --tp 2", **more), **HOST_NETWORK})],
        {},
        {"ports": [{"containerPort": 30000}]},
    ),
    ("shared-node", W, "one node", lambda n: [lws("a", 2, {**sh(f"{TORCHRUN} x"), **HOST_NETWORK}, replicas=n)], 2, 1),
    (
        "too-many-endpoints",
        W,
        "1002 pods",
        lambda n: [lws("a", 2, container("lwsboot", "run", "--", "torchrun", "x"), replicas=n)],
        501,
        500,
    ),
    (
        "lone-restart",
        W,
        "alone",
        lambda n: [service("a"), job("a", 2, sh(f"{IN_A_JOB} a-0.a x"), backoffLimit=n)],
        3,
        0,
    ),
    (
        "lone-restart",
        W,
        "alone",
        lambda backend: [
            lws("a", 2, container("lwsboot", "run", "--", "torchrun", backend, "x"), shape={"restartPolicy": "None"})
        ],
        *("--rdzv-backend=static", "--rdzv-backend=c10d"),
    ),
    (
        "probe-during-load",
        W,
        "after 30s",
        lambda more: group(f"exec lwsboot run --timeout 1 -- {SGLANG} --tp 2", livenessProbe=probe(30000), **more),
        *({}, {"startupProbe": probe(30000, 100)}),
    ),
    (
        "dead-port",
        W,
        "listens on 30000",
        lambda port: group(f"{SGLANG} --tp 2", readinessProbe=probe(port)),
        8080,
        30000,
    ),
    ("dead-port", W, "Service front", lambda port: [*group(f"{SGLANG} --tp 2"), front(LEADERS, port, 9090)], 80, 30000),
    (
        "dead-port",
        W,
        "only on 127.0.0.1",
        lambda host: group(f"{SGLANG} --tp 2 --host {host}", readinessProbe=probe(30000)),
        "127.0.0.1",
        "::",
    ),
    # TPUs.
    ("tpu-hosts", E, "has 4 hosts, but 5 pods", lambda n: [lws("a", n, on_tpus("2x2x4"))], 5, 4),
    ("tpu-hosts", E, "has 4 hosts, but 2 pods", lambda n: [service("a"), job("a", n, on_tpus("4x4", "./go"))], 2, 4),
    (
        "tpu-slices",
        W,
        "2 slices",
        lambda marks: [lws("a", 4, on_tpus("4x4"), marks, replicas=2)],
        None,
        {LWS + "exclusive-topology": POOL},
    ),
    ("parallelism", E, "only 2", lambda n: [service("a"), job("a", 4, on_tpus("4x4"), parallelism=n)], 2, 4),
    (
        "idle-leader",
        W,
        "takes a-0 for rank 0",
        lambda scope: [
            lws(
                "a",
                3,
                container("lwsboot", "run", "--scope", scope, "--", "torchrun", "x", **gpus(1)),
                shape={"leaderTemplate": template("a", container("router"))},
            )
        ],
        *("group", "workers"),
    ),
]


@pytest.mark.parametrize(
    ("code", "severity", "says", "make", "broken", "mended"), JUDGEMENTS, ids=[each[0] for each in JUDGEMENTS]
)
def test_judgement(code, severity, says, make, broken, mended):
    findings = plan(*make(broken))[1]
    assert {(each.code, each.severity) for each in findings} == {(code, severity)}
    assert says in " ".join(each.message for each in findings)
    assert plan(*make(mended))[1] == []


BEHIND_A_SERVER = f"""if [ {RANK} = 0 ]; then exec trl vllm-serve; fi
torchrun --nnodes 2 --node-rank $(({RANK} - 1)) --master-addr a-0-1.a x"""
FINE = {
    "a here-document": group(f"cat <<END >notes\ntorchrun --nnodes 9\nEND\n{TORCHRUN} x"),
    "a quoted here-document": group(f"cat <<'END' >notes\n$(NOTE)\nEND\n{TORCHRUN} x"),
    "a blank as an argument": group(f'{TORCHRUN} x --separator " " --more " -v"'),
    "a sweep with torchrun": tasks("torchrun --nproc-per-node 2 x --seed $JOB_COMPLETION_INDEX"),
    "a sweep with accelerate": tasks("accelerate launch --num_processes 2 x"),
    "a sweep with DeepSpeed": tasks("deepspeed --num_gpus 2 x"),
    "a sweep on Ray": tasks("ray start --head; python x.py"),
    "a sweep in a JobSet": [jobset("s", replicated("r", 1, 3, sh("torchrun x --seed $JOB_COMPLETION_INDEX")))],
    "workers of a Ray elsewhere": tasks("ray start --address head.ray.svc:6379 --block"),
    "pairs": group(
        f"H=a-0; [ {RANK} -lt 2 ] || H=a-0-2; torchrun --nnodes 2 --node-rank $(({RANK[1:]} % 2)) --master-addr $H.a x",
        4,
    ),
    "trainers behind a server": group(BEHIND_A_SERVER, 3),
    "the same under lwsboot": [lws("a", 3, container("lwsboot", "run", "--", "bash", "-c", BEHIND_A_SERVER))],
    "a server for a benchmark": batch(
        "sglang serve --tp 2 --nnodes 2 --node-rank $JOB_COMPLETION_INDEX --dist-init-addr a-0.a:5000 &\n"
        "curl --retry 99 localhost:30000 && python bench.py"
    ),
    "Ray's client port": [*pair(f"ray start --head; {ON_RAY}", JOINS_RAY), front(LEADERS, 10001)],
    "a comment": group(f"# torchrun --nnodes 9\n{TORCHRUN} x"),
    "a branch that no pod takes": group(f"if [ {RANK} -gt 5 ]; then torchrun --nnodes 9 x; fi; {TORCHRUN} x"),
    "a size that a file may change": group(f"N=9; . /opt/env.sh; {TORCHRUN} --nnodes $N x"),
    "a default that a Secret may overrule": group(
        f"{TORCHRUN} --nnodes ${{N:-9}} x", envFrom=[{"secretRef": {"name": "s"}}]
    ),
    "a flag that is made from the rank": group(f"{TORCHRUN} --nnodes 3 x --seed $(({RANK} / 2))", 3),
    "ranks in another order": batch(
        "torchrun --nnodes 2 --node-rank $((1 - JOB_COMPLETION_INDEX)) --master-addr a-1.a x"
    ),
    "a job over some replicatedJobs": [
        jobset(
            "s",
            replicated("fetch", 1, 1, container("get")),
            part("first", 1, "0"),
            part("rest", 2, "$((JOB_COMPLETION_INDEX + 1))"),
        )
    ],
    "a job over two workloads": [
        *(service(name) for name in ("head", "rest")),
        job("head", 1, sh("torchrun --nnodes 3 --node-rank 0 --master-addr head-0.head x")),
        job("rest", 2, sh("torchrun --nnodes 3 --node-rank $((JOB_COMPLETION_INDEX + 1)) --master-addr head-0.head x")),
    ],
    "a Ray head in a Job of its own": [
        jobset(
            "s",
            replicated(
                "head", 1, 1, sh("ray start --head; vllm serve m -tp 3 --distributed-executor-backend ray", **gpus(1))
            ),
            replicated("rest", 1, 2, sh("ray start --address s-head-0-0.s:6379 --block", **gpus(1))),
        )
    ],
    "servers that each have a Ray of their own": [
        statefulset("a", 3, sh("ray start --head && vllm serve m -tp 2", **gpus(2)))
    ],
    "a database that dials its first pod": [
        service("a", publishNotReadyAddresses=None),
        statefulset("a", 3, sh("ncat a-0.a 3307; exec mysqld", readinessProbe=probe(3306)), podManagementPolicy=None),
    ],
    "a port that a neighbour serves": [
        lws("a", 2, {"containers": [*sh(f"{SGLANG} --tp 2")["containers"], {"name": "proxy", "image": "p:1"}]}),
        front(LEADERS, 8000),
    ],
}


@pytest.mark.parametrize("name", FINE)
def test_no_false_alarm(name):
    assert plan(*FINE[name])[1] == []


def test_a_service_that_comes_after_its_namesake_mostly_loses_to_the_controllers():
    own = service("a", clusterIP=None, publishNotReadyAddresses=None, selector=LEADERS, ports=[{"port": 30000}])
    made = group(f"{SGLANG} --tp 2", readinessProbe=probe(30000))
    assert [(each.code, each.severity) for each in plan(*made, own)[1]] == [("service-not-headless", W)]
    assert {each.severity for each in plan(own, *made)[1]} == {E}


@pytest.mark.parametrize(
    ("line", "advice"),
    [("x || true", "with `|| exit`"), ("x | tee log", "needs bash"), ("x &\nwait", "`wait $PID || exit`")],
)
def test_the_cure_for_a_swallowed_failure_suits_the_line(line, advice):
    [finding] = plan(*batch(f"{IN_A_JOB} a-0.a {line}"))[1]
    assert advice in finding.fix


@pytest.mark.parametrize(
    ("entry", "codes"),
    [({"port": 30000, "targetPort": 0}, []), ({"port": 80, "targetPort": 0}, ["dead-port"]), ({"port": 0}, [])],
)
def test_a_port_of_zero_in_a_service_is_no_port(entry, codes):
    api = front(LEADERS)
    api["spec"]["ports"] = [entry]
    assert [finding.code for finding in plan(*group(f"{SGLANG} --tp 2"), api)[1]] == codes
