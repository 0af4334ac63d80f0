"""`inject` leaves a working job working, and changes nothing that isn't the job's."""

import json

import pytest
import yaml

from lwsboot.tools.inject import steps
from tests.support import DATA
from tests.support.manifests import (
    container,
    job,
    jobset,
    lws,
    pytorchjob,
    replicated,
    runtime,
    service,
    statefulset,
    step,
    template,
    trainjob,
    volcano_job,
)
from tests.tools.support import plan, text_of

RANK, LEADER = "$LWS_WORKER_INDEX", "$LWS_LEADER_ADDRESS"
WIRED = f"torchrun --nnodes 2 --node-rank {RANK} --master-addr {LEADER} train.py"
TORCHRUN = container("torchrun", "train.py")


@pytest.fixture
def inject(capfd):
    """Returns the output, and what was said about it. A second run changes nothing."""

    def run(*objects, **choices):
        chosen = steps.InjectOptions("my-lwsboot:1", **choices)
        text = steps.inject(text_of(*objects), "f.yaml", chosen)
        said = capfd.readouterr().err
        assert steps.inject(text, "f.yaml", chosen) == text
        capfd.readouterr()
        return text, said

    return run


def script(text, **fields):
    return container("bash", "-c", text, **fields)


def objects_in(text):
    return list(yaml.safe_load_all(text))


def pod_of(text):
    made = next(each for each in objects_in(text) if each["kind"] == "LeaderWorkerSet")
    return made["spec"]["leaderWorkerTemplate"]["workerTemplate"]["spec"]


def first(*command, **fields):
    return {**script(WIRED), "initContainers": [{"name": "first", "image": "i:1", "command": [*command], **fields}]}


# The roll call.


@pytest.mark.parametrize(
    "pod",
    [
        script(f"set -e; cd /w; . .venv/bin/activate; pip install -r r.txt; hf download m; nvidia-smi; {WIRED}"),
        script(f"until getent hosts {LEADER}; do echo waiting; sleep 1; done; {WIRED}"),
        script(f"python monitor.py & {WIRED}; python upload.py"),
        script(f"until nc -z {LEADER} 29500 || [ {RANK} = 0 ]; do sleep 1; done; until {WIRED}; do :; done"),
        first("sh", "-c", f"until nslookup {LEADER}; do sleep 1; done"),
        first("cp", "-r", "/model", "/cache"),
        first("proxy", restartPolicy="Always"),
    ],
)
def test_the_roll_call_is_on_where_nothing_before_it_needs_a_peer(inject, pod):
    assert "LWSBOOT_ROLL_CALL" in inject(lws("a", 2, pod))[0]


@pytest.mark.parametrize(
    ("pod", "step"),
    [
        (script(f"if [ {RANK} = 2 ]; then until nc -z {LEADER} 29500; do sleep 1; done; fi; torchrun x"), "nc"),
        (script(f"python wait_for_leader.py; {WIRED}"), "wait_for_leader.py"),
        (script(f"while [ ! -f /shared/go ]; do sleep 1; done; {WIRED}"), "a loop"),
        (script(f"until getent hosts {LEADER} && echo >/dev/tcp/{LEADER}/1; do :; done; {WIRED}"), "a test of a port"),
        (script(f"until [[ -e /shared/go ]]; do continue; done; {WIRED}"), "a test of a port or a file"),
        (first("sh", "-c", f"[ {RANK} = 0 ] || wget http://{LEADER}:8000/health"), "the init container"),
        (first("bash", "-c", f"[ {RANK} = 0 ] || echo >/dev/tcp/{LEADER}/29500"), "the init container"),
        (first("sh", "-c", f"[ {RANK} = 0 ] || test -f /shared/go"), "the init container"),
        (script(f"until getent hosts ready-leaders; do sleep 1; done; {WIRED}"), "a loop"),
        (script(f"curl --retry 99 --retry-connrefused {LEADER}:8000; {WIRED}"), "curl"),
        (script(f"source /opt/setup.sh; {WIRED}"), "/opt/setup.sh"),
        (first("sh", "-c", f"[ {RANK} = 0 ] || until nc -z {LEADER} 29500; do sleep 1; done"), "the init container"),
        (first(), "the init container"),
        (first("proxy", restartPolicy="Always", startupProbe={"tcpSocket": {"port": 1}}), "the init container"),
    ],
)
def test_the_roll_call_is_off_after_a_step_that_may_wait_for_a_peer(inject, pod, step):
    text, said = inject(json.dumps(lws("a", 3, pod)).replace("--nnodes 2", "--nnodes 3"))
    assert "lwsboot/bin/lwsboot" in text and "ROLL_CALL" not in text
    assert f"left the roll call off in LeaderWorkerSet a: {step}" in said


def with_policy(made, policy):
    for replicas in made["spec"]["pytorchReplicaSpecs"].values():
        replicas["restartPolicy"] = policy
    return made


IGNORE = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
ONE_JOB = {"maxRestarts": 1, "rules": [{"name": "a", "action": "RestartJob"}]}
BOTH = {"Master": 1, "Worker": 1}


@pytest.mark.parametrize(
    ("made", "restarts_alone"),
    [
        (lws("a", 2, TORCHRUN), False),
        (lws("a", 2, TORCHRUN, shape={"restartPolicy": "None"}), True),
        (statefulset("a", 2, TORCHRUN), True),
        (job("a", 2, TORCHRUN), False),
        (job("a", 2, TORCHRUN, backoffLimit=2), True),
        (job("a", 2, TORCHRUN, podFailurePolicy=IGNORE), True),
        (jobset("a", replicated("w", 2, 1, TORCHRUN), failurePolicy={"maxRestarts": 1}), False),
        (jobset("a", replicated("w", 2, 1, TORCHRUN), failurePolicy=ONE_JOB), True),
        (pytorchjob("a", BOTH, TORCHRUN), False),
        (with_policy(pytorchjob("a", BOTH, TORCHRUN), "OnFailure"), True),
        (volcano_job("a", {"worker": 2}, TORCHRUN), False),
        (volcano_job("a", {"worker": 2}, TORCHRUN, policies=[{"event": "PodFailed", "action": "RestartPod"}]), True),
    ],
)
def test_the_roll_call_is_off_where_a_pod_restarts_alone(inject, made, restarts_alone):
    text, said = inject(made)
    assert ("ROLL_CALL" not in text, "is restarted alone" in said) == (restarts_alone, restarts_alone)


@pytest.mark.parametrize("name", ["worker-waits-for-port", "job-resumes"])
def test_the_known_deadlocks_get_no_roll_call(inject, name):
    text, said = inject((DATA / f"harm/{name}.yaml").read_text())
    assert "/lwsboot/bin/lwsboot" in text and "ROLL_CALL" not in text and "left the roll call off" in said


def test_a_pod_that_may_skip_the_launcher_waits_for_no_finished_leader(inject):
    text, _ = inject((DATA / "harm/job-resumes.yaml").read_text())
    assert [pod["wait"] for pod in plan(text)[0]] == ["none", "none"]
    assert [pod["wait"] for pod in plan(text.replace("[ ! -f /state/done ]", "true"))[0]] == ["leader", "leader"]


def test_the_roll_call_is_off_where_the_pods_may_not_need_each_other(inject):
    text, said = inject(service("a"), job("a", 2, container("python", "shard.py")), only=["a"])
    assert "ROLL_CALL" not in text and "nothing shows that its pods must all run at the same time" in said


def test_the_roll_call_is_off_where_an_unseen_service_may_hide_unready_pods(inject):
    made = job("a", 2, container("torchrun", "x", readinessProbe={"tcpSocket": {"port": 29500}}))
    assert "ROLL_CALL" not in inject(made)[0] and "ROLL_CALL" in inject(service("a"), made)[0]


# The job as a whole.


def test_a_step_after_accelerate_gets_none_of_the_groups_variables(inject):
    text, _ = inject((DATA / "harm/step-after-accelerate.yaml").read_text())
    assert "lwsboot run -- accelerate launch" in text and "then torchrun --nproc-per-node 1" in text
    assert pod_of(text)["containers"][0]["command"][0] == "bash"


JOINS = f"ray start --address {LEADER}:6379 --block"
SERVES = "vllm serve m -tp 2"


def pair(leader, worker):
    return lws("a", 2, worker, shape={"leaderTemplate": template("a", leader)})


@pytest.mark.parametrize(
    "made",
    [
        (DATA / "harm/ray-started-out-of-sight.yaml").read_text(),
        lws("a", 2, script(f"if [ {RANK} = 0 ]; then ./cluster.sh; {SERVES}; else {JOINS}; fi")),
        lws("a", 2, script(f"/scripts/head-or-join.sh; {SERVES}")),
        pair(script(f"./cluster.sh; {SERVES} --distributed-executor-backend ray"), script(JOINS)),
        pair(script(f"start-cluster; {SERVES}"), script(JOINS)),
        pair(container(*SERVES.split()), script(JOINS)),
    ],
)
def test_ray_that_is_started_out_of_sight(inject, made):
    text, said = inject(made)
    assert text == text_of(made) and " as it is: " in said


def test_only_then_adds_no_flag(inject):
    text, _ = inject((DATA / "harm/ray-started-out-of-sight.yaml").read_text(), only=["llm"])
    assert "/lwsboot/bin/lwsboot" in text and "--nnodes" not in str(plan(text)[0][0]["command"])


def test_plan_finds_a_leader_that_waits_for_nodes_while_its_workers_join_ray():
    made = pair(script(f"lwsboot run -- {SERVES}"), script(f"lwsboot run -- {JOINS}"))
    assert ("launchers-differ", "error") in {(each.code, each.severity) for each in plan(made)[1]}


def test_a_server_with_its_own_flags_is_wrapped_after_a_script(inject):
    flags = f"--nnodes 2 --node-rank {RANK} --master-addr {LEADER}"
    line = f"./download.sh; if [ {RANK} = 0 ]; then {SERVES} {flags}; else {SERVES} {flags} --headless; fi"
    assert inject(lws("a", 2, script(line)))[0].count("lwsboot run -- vllm") == 2


# --simplify


@pytest.mark.parametrize(
    ("line", "env", "kept"),
    [
        ("torchrun --nnodes $NNODES train.py", {"NNODES": "2"}, "NNODES"),
        ("export NNODES=2; torchrun --nnodes $NNODES train.py", {}, "export NNODES=2"),
        ("set -a; NNODES=2; torchrun --nnodes $NNODES train.py", {}, "NNODES=2"),
        ("prepare; torchrun train.py", {"PET_NNODES": "2"}, "PET_NNODES"),
        ("torchrun train.py", {"PET_MASTER_PORT": "1234"}, "PET_MASTER_PORT"),
    ],
)
def test_a_variable_stays_unless_every_program_still_gets_it(inject, line, env, kept):
    made = lws("a", 2, script(line, env=[{"name": name, "value": value} for name, value in env.items()]))
    text, _ = inject(made, simplify=True)
    assert kept in text and "--nnodes" not in text


def test_flags_stay_where_their_variables_would_reach_an_unread_script(inject):
    made = lws("a", 2, script(f"echo $LWSBOOT_RANK; {WIRED}; ./evaluate.sh"))
    assert inject(made, simplify=True)[0] == inject(made)[0]


# Objects that are not the job's.


@pytest.mark.parametrize("made", [statefulset("a", 2, TORCHRUN, serviceName="mine"), job("mine", 2, TORCHRUN)])
def test_no_service_is_emitted_under_the_users_name(inject, made):
    text, said = inject(made)
    assert len(objects_in(text)) == 1 and "/lwsboot/bin/lwsboot" in text
    assert "needs the Service mine, which isn't in these files; it must have `clusterIP: None`" in said


def test_a_service_that_lwsboot_names_is_emitted(inject):
    _, added = objects_in(inject(statefulset("a", 2, TORCHRUN, serviceName=None))[0])
    assert (added["kind"], added["metadata"]["name"]) == ("Service", "a-lwsboot")


def test_a_job_that_needs_no_pod_names_is_not_made_to_wait_for_them(inject):
    leader = service("head", clusterIP=None, selector={"statefulset.kubernetes.io/pod-name": "a-0"})
    leader["spec"]["ports"] = [{"port": 29500}]
    pod = script("torchrun --nnodes 2 --node-rank ${HOSTNAME##*-} --master-addr head x")
    objects = leader, statefulset("a", 2, pod, serviceName="unused")
    text, said = inject(*objects)
    assert plan(*objects)[1] == []
    assert text == text_of(*objects) and "with lwsboot, the pods' DNS names need the Service unused" in said


SCRIPTS = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "s"},
    "immutable": True,
    "data": {"start.sh": f"set -e\n{WIRED}\n", "other": "1"},
    "binaryData": {"blob": "AA=="},
}


def from_config_map(name, source=None):
    pod = container("bash", "/s/start.sh", volumeMounts=[{"name": "s", "mountPath": "/s"}])
    return lws(name, 2, {**pod, "volumes": [{"name": "s", **(source or {"configMap": {"name": "s"}})}]})


@pytest.mark.parametrize("simplify", [False, True])
@pytest.mark.parametrize("source", [None, {"projected": {"sources": [{"configMap": {"name": "s"}}]}}])
def test_each_job_gets_its_own_copy_of_a_config_map(inject, source, simplify):
    objects = SCRIPTS, from_config_map("a", source), from_config_map("b", source)
    objects[1]["metadata"] |= {"labels": {"team": "x"}, "annotations": {"helm.sh/hook": "pre-install", "note": "1"}}
    text, said = inject(*objects, simplify=simplify)
    original, copy, _, other_copy, _ = objects_in(text)
    call = "torchrun train.py" if simplify else WIRED
    assert original == SCRIPTS and f"gave LeaderWorkerSet a the ConfigMap {copy['metadata']['name']}" in said
    assert (
        copy["data"]
        == other_copy["data"]
        == {"start.sh": f"set -e\n/lwsboot/bin/lwsboot run -- {call}\n", "other": "1"}
    )
    assert (copy["binaryData"], "immutable" in copy) == (SCRIPTS["binaryData"], False)
    assert copy["metadata"]["labels"] == {"team": "x"} and "note" not in copy["metadata"]["annotations"]
    assert copy["metadata"]["annotations"]["helm.sh/hook"] == "pre-install"
    assert [pod["preview"] for pod in plan(text)[0]] == [False] * 4


@pytest.mark.parametrize(
    "write",
    [
        lambda objects: "# Scripts.\r\n" + text_of(*objects[::-1]).replace("\n", "\r\n"),
        lambda objects: text_of({"apiVersion": "v1", "kind": "List", "items": objects}),
        lambda objects: json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}, indent=2),
        lambda objects: "\n".join(map(json.dumps, objects)),
        lambda objects: "".join(f"--- {json.dumps(each)}\n" for each in objects),
    ],
)
def test_a_copy_comes_before_its_job_in_every_form(inject, write):
    text, _ = inject(write([SCRIPTS, from_config_map("a")]))
    assert text.index("copy-of") < text.index("leaderWorkerTemplate")
    assert [pod["preview"] for pod in plan(text)[0]] == [False] * 2


@pytest.mark.parametrize("kind", ["ClusterTrainingRuntime", "TrainingRuntime"])
def test_a_trainjob_gets_its_own_copy_of_a_runtime(inject, kind):
    shared = {**runtime("r", {"torch": {}}, step("node", TORCHRUN)), "kind": kind}
    made = trainjob("a", "r", {"numNodes": 2}, runtimeRef={"kind": kind, "name": "r"})
    text, _ = inject(shared, made)
    original, copy, changed = objects_in(text)
    assert original == shared and "lwsboot-install" in str(copy)
    assert changed["spec"]["runtimeRef"] == {"kind": copy["kind"], "name": copy["metadata"]["name"]}
    pods, findings = plan(text)
    assert (copy["kind"], [pod["preview"] for pod in pods], findings) == ("TrainingRuntime", [False] * 2, [])


# The init container.

GPU = {"nvidia.com/gpu": 8}
RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "seccompProfile": {"type": "RuntimeDefault"},
    "capabilities": {"drop": ["ALL"]},
}


@pytest.mark.parametrize(
    ("field", "of_main", "of_installer"),
    [
        ("resources", {"limits": GPU}, None),
        (
            "resources",
            {"requests": {"cpu": "250m"}, "limits": {"cpu": 1, **GPU}},
            {"requests": {"cpu": "250m"}, "limits": {"cpu": 1}},
        ),
        (
            "resources",
            {"limits": {"cpu": 2, "memory": "1Gi", "hugepages-2Mi": "2Mi"}},
            {"limits": {"cpu": 2, "memory": "1Gi"}},
        ),
        ("resources", {"limits": {"cpu": 96, "memory": "1Ti"}}, {"limits": {"cpu": "95500m", "memory": "1Ti"}}),
        ("securityContext", {}, None),
        ("securityContext", RESTRICTED, RESTRICTED),
        (
            "securityContext",
            {"privileged": True, "runAsUser": 0, "capabilities": {"add": ["IPC_LOCK"]}},
            {"runAsUser": 0},
        ),
    ],
)
def test_the_init_container_asks_for_nothing_new(inject, field, of_main, of_installer):
    text, _ = inject(lws("a", 2, container("torchrun", "x", **{field: of_main})))
    assert pod_of(text)["initContainers"][0].get(field) == of_installer


def test_a_long_startup_probe_is_no_finding_afterwards(inject):
    probe = {"httpGet": {"port": 8000}, "periodSeconds": 10, "failureThreshold": 180}
    made = lws("a", 2, script(WIRED, startupProbe=probe))
    text, _ = inject(made)
    assert "/lwsboot/bin/lwsboot" in text and plan(made)[1] == plan(text)[1] == []


@pytest.mark.parametrize(
    ("first_line", "wait"), [("if [ -f /done ]; then python upload.py; exit; fi", "none"), ("cd /w || exit", "leader")]
)
def test_an_early_exit_may_skip_the_launcher_too(inject, first_line, wait):
    call = "torchrun --nnodes 2 --node-rank $JOB_COMPLETION_INDEX --master-addr a-0.a x"
    text, _ = inject(service("a"), job("a", 2, script(f"{first_line}; {call}"), backoffLimit=3))
    assert plan(text)[0][1]["wait"] == wait


def test_the_names_of_copies_differ_with_their_jobs_and_originals(inject):
    def name_of_copy(job_name, original, script_text=WIRED):
        made = from_config_map(job_name or "a", {"configMap": {"name": original}})
        if not job_name:
            made = job("a", 2, made["spec"]["leaderWorkerTemplate"]["workerTemplate"]["spec"])
            made["metadata"] = {"generateName": "a-"}
        scripts = {**SCRIPTS, "metadata": {"name": original}, "data": {"start.sh": script_text}}
        return objects_in(inject(scripts, made)[0])[1]["metadata"]["name"]

    long = "x" * 60
    pairs = [("a", "b-c"), ("a-b", "c"), ("a", f"{long}-1"), ("a", f"{long}-2")]
    names = [*(name_of_copy(*pair) for pair in pairs), *(name_of_copy("", "s", f"torchrun {each}") for each in "xy")]
    assert len(set(names)) == 6 and max(map(len, names)) <= 63
    assert name_of_copy("a", "s") == name_of_copy("a", "s", f"set -e; {WIRED}")


def test_a_job_that_needs_lwsboot_gets_it_despite_a_warning(inject):
    text, said = inject(statefulset("a", 2, script("torchrun x; sleep infinity"), serviceName=None))
    assert "lwsboot run -- torchrun" in text and "the script keeps running for ever" in said


@pytest.mark.parametrize(
    ("line", "wait"), [("[ -f /done ] || python train.py; python upload.py", "none"), ("python train.py", "leader")]
)
def test_a_program_that_an_operator_has_wired_may_be_skipped_too(inject, line, wait):
    text, _ = inject(with_policy(pytorchjob("a", BOTH, script(line)), "OnFailure"))
    assert plan(text)[0][1]["wait"] == wait
