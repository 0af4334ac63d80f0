"""Where `inject` puts lwsboot in a script, and what `--simplify` takes out."""

import copy
import subprocess

import pytest
import yaml

from lwsboot.tools.inject import steps
from lwsboot.tools.inject.injection import Injection
from tests.support.manifests import container, job, lws, service, template
from tests.tools.support import plan, text_of

RANK = "$LWS_WORKER_INDEX"
LEADER = "$LWS_LEADER_ADDRESS"
RANK_FLAGS = f"--nnodes 2 --node-rank {RANK} --master-addr {LEADER}"
TWO_MACHINES = f"--multi_gpu --num_machines 2 --num_processes 2 --main_process_ip {LEADER} --main_process_port 29500"
SERVING = "bash /vllm-workspace/examples/online_serving/multi-node-serving.sh"
RAY_LEADER = f"{SERVING} leader --ray_cluster_size=$(LWS_GROUP_SIZE)"
RAY_WORKER = f"{SERVING} worker --ray_address={LEADER}"


def group(script, **fields):
    """Returns a LeaderWorkerSet of two pods that run this script."""
    return lws("a", 2, container("bash", "-c", script, **fields))


def pair(leader, worker, labels=None):
    """Returns a LeaderWorkerSet of two pods, whose leader has a template of its own with these labels."""
    leader_template = template("a", leader)
    leader_template["metadata"]["labels"] |= labels or {}
    return lws("a", 2, worker, shape={"leaderTemplate": leader_template})


def inject(*objects):
    """Returns the edited text and the reports, for an image that has lwsboot."""
    injection = Injection(text_of(*objects), "f.yaml", None, (), roll_call=False, in_image=True)
    return injection.run(), "\n".join(injection.reports)


def simplify(*objects):
    """Returns the result of `inject --simplify`, after checking that a second run changes nothing."""
    choices = steps.InjectOptions(roll_call=False, in_image=True, simplify=True)
    text = steps.inject(text_of(*objects), "f.yaml", choices)
    assert steps.inject(text, "f.yaml", choices) == text
    return text


def pods_of(text):
    """Returns the pod specs of the LeaderWorkerSet, with the leader's first."""
    workload = next(document for document in yaml.safe_load_all(text) if document["kind"] == "LeaderWorkerSet")
    templates = workload["spec"]["leaderWorkerTemplate"]
    return [templates[key]["spec"] for key in ("leaderTemplate", "workerTemplate") if key in templates]


def main_of(text):
    """Returns the workers' first container."""
    return pods_of(text)[-1]["containers"][0]


@pytest.mark.parametrize(
    "marked",
    [
        'pip install x\necho "step #1: torchrun"\nexec @torchrun x',
        "cd /w && A=1 @numactl -N 0 uv run torchrun x 2>&1 | tee log",
        "echo $(LWS_LEADER_ADDRESS) $$HOME $(date); @python -m torch.distributed.run x",
        f"if [ {RANK} = 0 ]; then @vllm serve m -tp 2; else @vllm serve m -tp 2 --headless; fi",
        'start() {\n  @vllm serve "$1" -tp 2 &\n  wait\n}\nstart m',
        "cat <<END >notes\ntorchrun y\nEND\n@torchrun x",
        'CMD="torchrun x"\n@$CMD',
        "time @torchrun x",
        'export PATH="/opt/conda/bin:$PATH"; @torchrun x',
    ],
)
def test_it_goes_in_front_of_the_launcher(marked):
    text, _ = inject(group(marked.replace("@", "")))
    assert main_of(text)["command"] == ["bash", "-c", marked.replace("@", "lwsboot run -- ")]
    assert inject(text)[0] == text


def test_it_then_adds_its_flags():
    pods, findings = plan(inject(group("echo downloading; vllm serve m -tp 2"))[0])
    assert (pods[1]["command"][-1], findings) == ("--headless", [])


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("until torchrun x; do sleep 1; done", "several times"),
        ("if [ -f /go ]; then torchrun x; fi", "or not at all"),
        ("torchrun prepare; torchrun x", "several launchers"),
        (f"[ {RANK} = 0 ] || exec ./worker.sh; torchrun x", "a-0-1 calls no launcher"),
        ("bash -c 'torchrun x'", "isn't written out"),
        ('eval "torchrun x"', "isn't written out"),
        ('try() { "$@"; }; try mkdir x; try torchrun x', "other programs too"),
        ("env -i torchrun x", "changes the variables"),
        ("echo $LWSBOOT_RANK; torchrun x", "reads $LWSBOOT_RANK"),
        (f"accelerate launch {TWO_MACHINES} --machine_rank $NODE_RANK x", "reads $NODE_RANK"),
        (
            f"if [ {RANK} = 0 ]; then ray start --head; ./x; else ray start --address {LEADER}:6379 --block; fi",
            "ray start",
        ),
        ("mpirun x", "an MPI worker"),
        ("export PATH=/opt/conda/bin; torchrun x", "replaces the PATH"),
        (f"export LWS_LEADER_ADDRESS=$(dig {LEADER}); torchrun x", "changes $LWS_LEADER_ADDRESS"),
    ],
)
def test_where_that_is_not_safe_it_wraps_the_script_and_says_why(script, reason):
    text, reports = inject(group(script))
    assert main_of(text)["command"] == ["lwsboot", "run", "--", "bash", "-c", script]
    assert reason in reports and "adds no flag inside it" in reports


@pytest.mark.parametrize("second", ["torchrun --standalone y", "torchrun y"])
def test_a_launcher_for_one_pod_gets_none_of_the_groups_variables(second):
    text, reports = inject(group(f"torchrun {RANK_FLAGS} x; if [ {RANK} = 0 ]; then {second}; fi"))
    pods, _ = plan(text)
    assert all(not pod["preview"] and "PET_NNODES" not in pod["env"] for pod in pods)
    assert "in front of the launcher" in reports
    assert f"lwsboot run -- torchrun {RANK_FLAGS} x" in text
    assert text.count("lwsboot run") == 1


@pytest.mark.parametrize(
    ("script", "reason"), [("sudo -E torchrun x", "through sudo"), ("A=$(torchrun x)", "inside $(")]
)
def test_a_launcher_out_of_reach_gets_its_reason(script, reason):
    text, reports = inject(group(script))
    assert text == text_of(group(script)) and reason in reports


def test_a_rank_that_cannot_be_checked_never_stops_the_start():
    text, reports = inject(group(f"torchrun --nnodes 2 --node-rank $(cat /rank) --master-addr {LEADER} x"))
    assert main_of(text)["env"] == [{"name": "LWSBOOT_ON_CONFLICT", "value": "warn"}] and "only warn" in reports


def from_config_map(name, key="start.sh"):
    """Returns a LeaderWorkerSet that runs a script of `config_map`."""
    pod = container("bash", f"/s/{key}", volumeMounts=[{"name": "s", "mountPath": "/s"}])
    return lws(name, 2, {**pod, "volumes": [{"name": "s", "configMap": {"name": "s"}}]})


def config_map():
    """Returns a ConfigMap with one script that calls torchrun, and one that doesn't."""
    data = {"start.sh": f"set -e\ntorchrun {RANK_FLAGS} x\n", "other.sh": "sleep 1\n"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "s"}, "data": data}


def test_a_script_in_a_config_map():
    objects = config_map(), from_config_map("a"), from_config_map("b", "other.sh")
    text, _ = inject(*objects)
    original, copied, changed, other = yaml.safe_load_all(text)
    assert (original, other, inject(text)[0]) == (objects[0], objects[2], text)
    assert copied["data"]["start.sh"] == f"set -e\nlwsboot run -- torchrun {RANK_FLAGS} x\n"
    assert text_of(changed) == text_of(objects[1]).replace(
        "configMap:\n            name: s", f"configMap:\n            name: {copied['metadata']['name']}"
    )
    assert simplify(*objects) == text.replace(f"-- torchrun {RANK_FLAGS}", "-- torchrun")


@pytest.mark.parametrize(
    ("line", "may_run"),
    [
        ("cd {0}; for f in *.sh; do bash $f; done", True),
        ("find {0}/ -exec bash {{}} +", True),
        ("bash {0}/$NAME", True),
        ("bash {0}/st*", True),
        ("bash {0}/other.sh", False),
        ("sleep infinity", False),
    ],
)
def test_a_container_that_names_the_folder_may_run_any_script_in_it(line, may_run):
    workload = from_config_map("a")
    (main,) = containers = workload["spec"]["leaderWorkerTemplate"]["workerTemplate"]["spec"]["containers"]
    command = ["sh", "-c", line.format(main["volumeMounts"][0]["mountPath"])]
    containers.append({"name": "other", "image": "other:1", "command": command, "volumeMounts": main["volumeMounts"]})
    assert ("a/other may run start.sh" in inject(config_map(), workload)[1]) == may_run


def test_a_script_that_another_container_of_the_pod_may_run_stays():
    workload = from_config_map("a")
    (main,) = containers = workload["spec"]["leaderWorkerTemplate"]["workerTemplate"]["spec"]["containers"]
    containers.append({"name": "other", "image": "other:1", "volumeMounts": main["volumeMounts"]})
    text, reports = inject(config_map(), workload)
    assert len(list(yaml.safe_load_all(text))) == 2 and main_of(text)["command"][0] == "lwsboot"
    assert "a/other may run start.sh" in reports and simplify(config_map(), workload) == text


WAIT = f"until getent hosts {LEADER} >/dev/null 2>&1; do\n  echo waiting\n  sleep 1\ndone\n"


@pytest.mark.parametrize(
    ("script", "after"),
    [
        (f"torchrun {RANK_FLAGS} x --nnodes 7", "@torchrun x --nnodes 7"),
        (f'exec torchrun \\\n  --nnodes=2 \\\n  --node_rank "{RANK}" \\\n  --master-port 29500 x', "exec @torchrun x"),
        (f"N=2\nR=$((N - 2 + {RANK}))\ntorchrun --nnodes $N --node-rank $R x", "@torchrun x"),
        (f"R={RANK}\necho $R\ntorchrun --node-rank $R x", f"R={RANK}\necho $R\n@torchrun x"),
        (f"R={RANK}\npython prepare.py\ntorchrun --node-rank $R x", "python prepare.py\n@torchrun x"),
        (f"if true; then\n  R={RANK}\nfi\ntorchrun --node-rank $R x", f"if true; then\n  R={RANK}\nfi\n@torchrun x"),
        (f"{WAIT}torchrun x", "@torchrun x"),
        (f"{WAIT}{'#' * 80}\ntorchrun x", f"{'#' * 80}\n@torchrun x"),
        (f"while ! nslookup {LEADER}; do sleep 2; done; torchrun x", "@torchrun x"),
        (f"vllm serve m -tp 2 {RANK_FLAGS}", "@vllm serve m -tp 2"),
        (f"sglang serve --tp 2 --dist-init-addr {LEADER}:5000", "lwsboot run --port=5000 -- sglang serve --tp 2"),
        (
            f"accelerate launch --num_machines 2 --machine_rank {RANK} --num_processes 4 x",
            "@accelerate launch --num_processes 4 x",
        ),
        (
            f"if [ {RANK} = 0 ]; then {RAY_LEADER}; vllm serve m -tp 2; else {RAY_WORKER}; fi",
            f"if [ {RANK} = 0 ]; then lwsboot run --framework ray -- vllm serve m -tp 2; else @ray start; fi",
        ),
    ],
)
def test_what_is_taken_out(script, after):
    simplified = main_of(simplify(group(script)))["command"][2]
    assert simplified == after.replace("@", "lwsboot run -- ")
    subprocess.run(["bash", "-n", "-c", simplified], check=True)


@pytest.mark.parametrize(
    "script",
    [
        "torchrun --master-port 1234 x",
        "torchrun --nnodes 1:4 --rdzv-backend c10d x",
        "torchrun --node-rank $(cat /rank) x",
        "torchrun --master-addr a-service x",
        "FLAGS='--nnodes 2'; torchrun $FLAGS x",
        f"vllm serve m -dp 2 -dpl 1 --data-parallel-start-rank {RANK}",
        f"{WAIT}curl {LEADER}; torchrun x",
        f"{WAIT.replace(LEADER, 'database.default')}torchrun x",
        f"{WAIT.replace('echo waiting', 'touch /waiting')}torchrun x",
        f"true && {WAIT}torchrun x",
        f"{WAIT}echo >/dev/tcp/{LEADER}/80; torchrun x",
        WAIT.replace("waiting", "${A}$((1))" * 40 + " >/log") + "torchrun x",
        f"env -i torchrun {RANK_FLAGS} x",
        f"if [ {RANK} = 0 ]; then A=1 {RAY_LEADER}; vllm serve m -tp 2; else {RAY_WORKER}; fi",
        f"if [ {RANK} = 0 ]; then {RAY_LEADER}; export A=1; vllm serve m -tp 2; else {RAY_WORKER}; fi",
        f"if [ {RANK} = 0 ]; then {RAY_LEADER} --num-gpus=4; vllm serve m -tp 2; else {RAY_WORKER}; fi",
    ],
)
def test_what_would_mean_something_else_stays(script):
    assert simplify(group(script)) == inject(group(script))[0]


def test_only_variables_go_that_the_controller_or_lwsboot_sets_anyway():
    index = {"fieldRef": {"fieldPath": "metadata.labels['leaderworkerset.sigs.k8s.io/worker-index']"}}
    env = [{"name": name, "valueFrom": index} for name in ("INDEX", "NODE_RANK", "UNRELATED", "LWS_WORKER_INDEX")]
    env += [{"name": "PET_NNODES", "value": "2"}]
    main = main_of(simplify(lws("a", 2, container("torchrun", "--node-rank", "$(INDEX)", "x", env=copy.deepcopy(env)))))
    assert main["command"][3:] == ["torchrun", "x"]
    assert [entry["name"] for entry in main["env"]] == ["INDEX", "NODE_RANK", "UNRELATED"]


@pytest.mark.parametrize(("script", "stays"), [(WAIT, False), (f"{WAIT}touch /ready", True), ("sleep 5", True)])
def test_an_init_container_that_only_waits(script, stays):
    waiter = {"name": "wait", "image": "busybox", "command": ["sh", "-c", script]}
    workload = lws("a", 2, {**container("torchrun", "x"), "initContainers": [waiter]})
    assert ("initContainers" in pods_of(simplify(workload))[0]) == stays


def server(*more, **fields):
    """Returns the pod spec of a vLLM server on two nodes, with more flags."""
    return container(
        "vllm", "serve", "m", "-tp=2", "--nnodes=2", "--master-addr=$(LWS_LEADER_ADDRESS)", *more, **fields
    )


WORKER = server("--node-rank=$(LWS_WORKER_INDEX)", "--headless")
BY_ROLE = service("front", clusterIP=None, publishNotReadyAddresses=None, selector={"role": "leader"})


@pytest.mark.parametrize(
    ("objects", "templates"),
    [
        ([pair(server(), WORKER)], 1),
        ([pair(server(name="leader"), WORKER, {"role": "leader"})], 1),
        ([pair(server(), WORKER, {"role": "leader"}), BY_ROLE], 2),
        ([pair(server("--port=8080"), WORKER)], 2),
        ([pair(server(ports=[{"containerPort": 8000}]), WORKER)], 2),
        ([pair(container("sh", "-c", f"{RAY_LEADER}; vllm serve m -tp 2"), container("sh", "-c", RAY_WORKER))], 1),
        ([pair(container("sh", "-c", "download; torchrun x"), container("sh", "-c", "torchrun x"))], 2),
        ([pair(container("sh", "-c", "torchrun x >/leader"), container("sh", "-c", "torchrun x >/worker"))], 2),
        ([pair(container("sh", "-c", "torchrun x"), container("sh", "-lc", "torchrun x"))], 2),
        ([pair(server(), WORKER, {"example.com/identity": "on"})], 2),
    ],
)
def test_a_leaders_template_goes_if_it_is_the_workers(objects, templates):
    text = simplify(*objects)
    assert len(pods_of(text)) == templates and "--headless" not in text and "--nnodes" not in text


def test_one_workload_that_must_keep_a_flag_does_not_block_the_others():
    jobs = [
        job(name, 2, container("torchrun", f"--master-port={port}", "x")) for name, port in (("a", 1), ("b", 29500))
    ]
    assert [pod["command"][1] for pod in plan(simplify(*jobs))[0]] == ["--master-port=1"] * 2 + ["x"] * 2


def test_comments_survive_what_is_taken_out():
    text = """\
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: a}
spec:
  leaderWorkerTemplate:
    size: 2  # Pods.
    leaderTemplate: &pod
      spec:
        containers:
        - name: main  # The only one.
          image: i
          command: [torchrun, --nnodes, "2", x]
    workerTemplate: *pod
"""
    after = simplify(text)
    assert "size: 2  # Pods.\n    workerTemplate:\n" in after
    assert main_of(after)["command"] == ["lwsboot", "run", "--", "torchrun", "x"]


@pytest.mark.parametrize(("endpoint", "is_on"), [(LEADER, True), ("store.example.com", False)])
def test_the_roll_call_is_left_off_where_the_rendezvous_may_be_outside_the_group(endpoint, is_on):
    workload = group(f"torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint {endpoint}:29400 x")
    assert (
        "LWSBOOT_ROLL_CALL" in steps.inject(text_of(workload), "f.yaml", steps.InjectOptions(in_image=True))
    ) == is_on


@pytest.mark.parametrize(("mode", "is_kept"), [("--config_file in-the-image.yaml", True), ("--multi_gpu", False)])
def test_simplify_keeps_a_flag_that_may_overrule_a_config_file(mode, is_kept):
    wiring = "--num_machines 2 --machine_rank $LWS_WORKER_INDEX --main_process_ip $LWS_LEADER_ADDRESS"
    text = simplify(group(f"accelerate launch {mode} {wiring} --num_processes 2 x.py"))
    assert ("--main_process_ip" in text) == is_kept
