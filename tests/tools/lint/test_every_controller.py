"""Jobs that never end, work that is lost, and hidden launchers, under each controller that they apply to."""

import copy

import pytest

from lwsboot.tools.lint.variable_names import name_meant
from lwsboot.tools.manifest.kinds import KINDS
from lwsboot.tools.manifest.kinds.contract.kind import Sample
from tests.support.manifests import container, jobset, replicated, service
from tests.tools.support import plan

KIND = {kind.label: kind for kind in KINDS}
FINISHING = ["JobSet", "Job", "Volcano Job", "PyTorchJob", "TFJob", "MPIJob"]
ALL = ["LeaderWorkerSet", "StatefulSet", *FINISHING]
GPUS = {"resources": {"limits": {"nvidia.com/gpu": 8}}}
TRAIN = ("torchrun", "--nnodes=2", "train.py")


def workload(kind, pod, **spec):
    made = KIND[kind].sample(Sample("a", 2, copy.deepcopy(pod)))
    made["spec"] |= spec
    return made


def found(code, *objects):
    return [each for each in plan(*objects)[1] if each.code == code]


def with_helper(*command, **fields):
    pod = container(*TRAIN)
    return {"containers": [*pod["containers"], {"name": "helper", "image": "h:1", "command": list(command)}], **fields}


@pytest.mark.parametrize("kind", ALL)
def test_a_helper_that_never_ends(kind):
    assert bool(found("helper-never-ends", workload(kind, with_helper("sleep", "infinity")))) == (kind in FINISHING)


@pytest.mark.parametrize(
    ("pod", "is_reported"),
    [
        (with_helper("sh", "-c", "while true; do sleep 5; done"), True),
        (with_helper("tensorboard", "--logdir=/logs"), True),
        (with_helper("sh", "-c", "echo hi; exec tail -n 5 -f /log"), True),
        (with_helper("sh", "-c", "while [ ! -f /done ]; do sleep 5; done"), False),
        (with_helper("sh", "-c", "tail -F /log | grep -m 1 done"), False),
        (with_helper("timeout", "600", "tail", "-F", "/log"), False),
        (with_helper("python", "upload.py"), False),
        (with_helper("sleep", "infinity", shareProcessNamespace=True), False),
    ],
)
def test_which_helpers_never_end(pod, is_reported):
    assert bool(found("helper-never-ends", workload("JobSet", pod))) == is_reported


def test_a_helper_in_pods_that_need_not_complete():
    jobs = replicated("driver", 1, 1, container("python", "x")), replicated("b", 1, 2, with_helper("sleep", "inf"))
    policy = {"operator": "All", "targetReplicatedJobs": ["driver"]}
    assert found("helper-never-ends", jobset("s", *jobs))
    assert not found("helper-never-ends", jobset("s", *jobs, successPolicy=policy))


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("opt_out", [{"sidecar.istio.io/inject": "false"}, {"linkerd.io/inject": "disabled"}])
def test_an_opt_out_on_the_wrong_object(kind, opt_out):
    made = workload(kind, container(*TRAIN))
    assert not found("mesh-sidecar", made)
    made["metadata"]["annotations"] = opt_out
    assert "pod template" in found("mesh-sidecar", made)[0].fix


@pytest.mark.parametrize(("kind", "field"), [("PyTorchJob", "pytorchReplicaSpecs"), ("TFJob", "tfReplicaSpecs")])
def test_a_role_that_always_restarts(kind, field):
    made = workload(kind, container("python", "train.py"))
    assert not found("restarts-when-done", made)
    for role in made["spec"][field].values():
        role["restartPolicy"] = "Always"
    assert len(found("restarts-when-done", made)) == 1


@pytest.mark.parametrize(("event", "is_reported"), [("*", True), ("TaskCompleted", True), ("PodFailed", False)])
def test_a_policy_of_volcano_that_restarts_a_finished_job(event, is_reported):
    made = workload("Volcano Job", container(*TRAIN), policies=[{"event": event, "action": "RestartJob"}])
    assert bool(found("restarts-when-done", made)) == is_reported


def test_a_server_under_volcano_may_always_restart():
    made = workload("Volcano Job", container("lwsboot", "run", "--", "vllm", "serve", "m", "-tp", "2"))
    del made["spec"]["tasks"][0]["template"]["spec"]["restartPolicy"]
    assert not found("restarts-when-done", made)


def mpi_under(kind, resources):
    launcher = container("mpirun", "-np", "2", "./ring")
    worker = container("/usr/sbin/sshd", "-D", **resources)
    if kind == "JobSet":
        return jobset("a", replicated("launcher", 1, 1, launcher), replicated("worker", 1, 2, worker))
    if kind == "MPIJob":
        roles = {"Launcher": {"template": {"spec": launcher}}, "Worker": {"replicas": 2, "template": {"spec": worker}}}
        return workload(kind, launcher, mpiReplicaSpecs=roles)
    tasks = [
        {"name": name, "replicas": replicas, "template": {"spec": {**pod, "restartPolicy": "Never"}}}
        for name, replicas, pod in (("master", 1, launcher), ("worker", 2, worker))
    ]
    return workload(kind, launcher, tasks=tasks, plugins={"ssh": [], "svc": []})


@pytest.mark.parametrize(
    ("kind", "fix"),
    [
        ("MPIJob", {"runPolicy": {"cleanPodPolicy": "Running"}}),
        ("MPIJob", {"runPolicy": {"ttlSecondsAfterFinished": 60}}),
        ("JobSet", {"successPolicy": {"operator": "All", "targetReplicatedJobs": ["launcher"]}}),
        ("Volcano Job", {"policies": [{"event": "TaskCompleted", "action": "CompleteJob"}]}),
    ],
)
def test_mpi_workers_that_keep_their_gpus(kind, fix):
    made = mpi_under(kind, GPUS)
    assert found("servers-outlive-job", made) and not found("servers-outlive-job", mpi_under(kind, {}))
    made["spec"] |= fix
    assert not found("servers-outlive-job", made)


def claim(mode, **spec):
    spec = {"accessModes": [mode], **spec}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec}


def with_claim(*arguments, **fields):
    pod = container(*TRAIN, *arguments, volumeMounts=[{"name": "data", "mountPath": "/data"}], **fields)
    return {**pod, "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}


@pytest.mark.parametrize("kind", ALL)
def test_a_claim_for_one_node(kind):
    whole_nodes, small = workload(kind, with_claim(**GPUS)), workload(kind, with_claim())
    assert [each.severity for each in found("one-node-claim", claim("ReadWriteOnce"), whole_nodes)] == ["warning"]
    assert [each.severity for each in found("one-node-claim", claim("ReadWriteOncePod"), small)] == ["error"]
    assert not found("one-node-claim", claim("ReadWriteOnce"), small)
    assert not found("one-node-claim", claim("ReadWriteMany"), whole_nodes)
    assert not found("one-node-claim", claim("ReadWriteOnce", storageClassName="nfs-client"), whole_nodes)


def test_a_claim_that_the_controller_makes_for_all_pods():
    spec = claim("ReadWriteOnce")["spec"]
    pod = container(*TRAIN, volumeMounts=[{"name": "data", "mountPath": "/data"}], **GPUS)
    policies = [{"templates": [{"metadata": {"name": "data"}, "spec": spec}]}]
    assert found("one-node-claim", workload("JobSet", pod, volumeClaimPolicies=policies))
    volumes = [{"mountPath": "/data", "volumeClaim": spec}]
    assert found("one-node-claim", workload("Volcano Job", container(*TRAIN, **GPUS), volumes=volumes))
    per_pod = workload("StatefulSet", pod, volumeClaimTemplates=policies[0]["templates"])
    assert not found("one-node-claim", per_pod)


RESTARTS = {
    "LeaderWorkerSet": {},
    "StatefulSet": {},
    "JobSet": {"failurePolicy": {"maxRestarts": 3}},
    "Job": {"backoffLimit": 3},
    "Volcano Job": {"policies": [{"event": "PodFailed", "action": "RestartJob"}]},
    **{kind: {"runPolicy": {"backoffLimit": 3}} for kind in ("PyTorchJob", "TFJob", "MPIJob")},
}


@pytest.mark.parametrize("kind", ALL)
def test_checkpoints_on_no_volume(kind):
    assert found("checkpoints-lost", workload(kind, with_claim("--save_dir=/database"), **RESTARTS[kind]))
    assert not found("checkpoints-lost", workload(kind, with_claim("--save_dir=/data/a"), **RESTARTS[kind]))
    assert bool(found("checkpoints-lost", workload(kind, with_claim("--save_dir=/b")))) == (kind not in FINISHING)


def test_checkpoints_on_a_volume_of_volcanos():
    volumes = [{"mountPath": "/b", "volumeClaimName": "b"}]
    made = workload("Volcano Job", with_claim("--save_dir=/b"), volumes=volumes, **RESTARTS["Volcano Job"])
    assert not found("checkpoints-lost", made)


@pytest.mark.parametrize("kind", ["LeaderWorkerSet", "StatefulSet", "JobSet"])
@pytest.mark.parametrize(("separator", "is_reported"), [(";", True), ("&&", False)])
@pytest.mark.parametrize("start", ["ray start --address=a-0.a:6379", " ".join(TRAIN)])
def test_a_failed_start_that_sleep_hides(kind, separator, is_reported, start):
    made = workload(kind, container("sh", "-c", f"{start} {separator} sleep infinity"))
    assert bool(found("swallowed-failure", service("a"), made)) == is_reported


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("NCCL_SOCKET_IFNAMES", "NCCL_SOCKET_IFNAME"),
        ("NCCL_SOKCET_IFNAME", "NCCL_SOCKET_IFNAME"),
        ("NCLL_DEBUG", "NCCL_DEBUG"),
        ("nccl_debug", "NCCL_DEBUG"),
        ("GLOO_SOCKET_IF_NAME", "GLOO_SOCKET_IFNAME"),
        *((real, "") for real in ("NCCL_DEBUG", "NCCL_PXN_DISABLE", "NCCL_IB_TC", "NCCL_OOB_NET_IFNAME", "RCCL_DEBUG")),
    ],
)
def test_which_names_are_misspelt(name, meant):
    assert name_meant(name) == meant


def in_config_map(kind, script):
    pod = container("bash", "/s/go.sh", volumeMounts=[{"name": "s", "mountPath": "/s"}])
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "s"}, "data": {"go.sh": script}}
    return config_map, workload(kind, {**pod, "volumes": [{"name": "s", "configMap": {"name": "s"}}]})


@pytest.mark.parametrize("kind", ALL)
def test_a_misspelt_variable_in_a_script(kind):
    assert found("misspelt-variable", *in_config_map(kind, "export NCCL_IB_DISABLED=1\ntorchrun x"))
    assert not found("misspelt-variable", *in_config_map(kind, "# NCCL_IB_DISABLED=1\ntorchrun x"))
    assert not found("misspelt-variable", *in_config_map(kind, "NCCL_IB_DISABLED=1\nx --ib $NCCL_IB_DISABLED"))


@pytest.mark.parametrize("reference", ["$(LWS_WORKER_ID)", "$LWS_WORKER_ID", "${LWS_WORKER_ID}", "${LWS_WORKER_ID%a}"])
def test_a_variable_that_lws_does_not_set(reference):
    inline = workload("LeaderWorkerSet", container("sh", "-c", f"python serve.py --id {reference}"))
    for objects in ([inline], in_config_map("LeaderWorkerSet", f"python serve.py --id {reference}")):
        (finding,) = found("undefined-variable", *objects)
        assert "did you mean LWS_WORKER_INDEX" in finding.fix


@pytest.mark.parametrize("kind", ALL)
def test_only_lws_sets_its_variables(kind):
    findings = found("undefined-variable", *in_config_map(kind, "python serve.py --id $LWS_WORKER_INDEX"))
    assert bool(findings) == (kind != "LeaderWorkerSet")


@pytest.mark.parametrize(
    "script",
    ["x ${LWS_ID:-0}", "LWS_ID=3; x $LWS_ID", "x # $LWS_ID", ". /env; x $LWS_ID", '[ -n "$LWS_ID" ] && x $LWS_ID'],
)
def test_a_variable_that_the_script_provides_for(script):
    assert not found("undefined-variable", *in_config_map("LeaderWorkerSet", script))


@pytest.mark.parametrize(
    "wrapper",
    [
        "nsys profile -t cuda,nvtx --force-overwrite true --output=/tmp/a -s none",
        "nsys profile --",
        "ncu -f --set full -o /tmp/a",
        "ncu --clock-control none --nvtx --devices 0",
        "compute-sanitizer --leak-check full",
        "strace -fo /tmp/a",
        "py-spy record -s -o /tmp/a --",
        "strace -f -e trace=network",
        "numactl -N 0 nsys profile",
    ],
)
def test_a_launcher_behind_a_wrapper(wrapper):
    def with_nodes(count):
        return workload("LeaderWorkerSet", container(*wrapper.split(), "torchrun", f"--nnodes={count}", "x"))

    assert found("flag-conflict", with_nodes(4)) and not found("flag-conflict", with_nodes(2))


@pytest.mark.parametrize("kind", ["LeaderWorkerSet", "StatefulSet", "JobSet", "Job", "Volcano Job"])
@pytest.mark.parametrize(
    ("arguments", "is_reported"),
    [
        ("--nnodes 3", True),
        ("--nnodes=2 --node_rank=0", True),
        ("--nnodes=2 --node-rank=$(R)", False),
        ("--num-nodes 99", False),
    ],
)
def test_flags_for_the_images_entrypoint(kind, arguments, is_reported):
    pod = {"containers": [{"name": "main", "image": "my-image:1", "args": arguments.split()}]}
    assert [each.severity for each in found("flag-conflict", workload(kind, pod))] == ["warning"] * is_reported


@pytest.mark.parametrize(
    ("script", "is_reported"), [("$JOB_COMPLETION_INDEX", True), ("${JOB_COMPLETION_INDEX:-0}", False)]
)
def test_a_script_in_a_config_map_that_needs_an_index(script, is_reported):
    config_map, made = in_config_map("JobSet", f"python x.py {script}")
    assert not found("not-indexed", config_map, made)
    made["spec"]["replicatedJobs"][0]["template"]["spec"]["completionMode"] = "NonIndexed"
    assert bool(found("not-indexed", config_map, made)) == is_reported


@pytest.mark.parametrize(("kind", "volume"), [("MPIJob", "ssh-auth"), ("Volcano Job", "a-svc")])
def test_a_volume_that_the_operator_adds(kind, volume):
    def mounting(name):
        return workload(kind, container(*TRAIN, volumeMounts=[{"name": name, "mountPath": "/keys"}]))

    assert not found("invalid-pod", mounting(volume)) and found("invalid-pod", mounting("other"))


def test_a_leader_with_a_node_count_for_its_entrypoint_counts_itself():
    def template(*arguments):
        return {"spec": {"containers": [{"name": "main", "image": "my-image:1", "args": list(arguments)}]}}

    def with_leader(*arguments):
        group = {"size": 3, "leaderTemplate": template(*arguments), "workerTemplate": template("--nnodes=2")}
        return workload("LeaderWorkerSet", {}, leaderWorkerTemplate=group)

    assert found("flag-conflict", with_leader("--nnodes=2")) and not found("flag-conflict", with_leader("--route"))


def test_the_container_that_does_the_work_is_no_helper():
    pod = with_helper("echo", "hi")
    pod["containers"][0]["command"] = ["sh", "-ec", "torchrun --nnodes=2 x; sleep infinity"]
    assert not found("helper-never-ends", workload("JobSet", pod))


@pytest.mark.parametrize(
    ("line", "is_reported"),
    [
        ("train.py --ckpt_dir /a", True),
        ("generate.py --ckpt_dir /pretrained", False),
        ("x.py --output_dir /a --save_steps 9", True),
        ("x.py --output_dir /a --save_steps 9 --push_to_hub", False),
        ("x.py --output_dir /a", False),
    ],
)
def test_which_folders_are_for_checkpoints(line, is_reported):
    made = workload("LeaderWorkerSet", container("torchrun", "--nnodes=2", *line.split()))
    assert bool(found("checkpoints-lost", made)) == is_reported


def test_pods_that_name_one_node_may_share_its_claim():
    pod = {**with_claim(**GPUS), "nodeSelector": {"kubernetes.io/hostname": "a"}}
    assert not found("one-node-claim", claim("ReadWriteOnce"), workload("JobSet", pod))


def test_an_opt_out_in_a_namespace_without_a_mesh():
    made = workload("JobSet", container(*TRAIN))
    made["metadata"]["annotations"] = {"sidecar.istio.io/inject": "false"}
    assert not found("mesh-sidecar", {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}, made)


@pytest.mark.parametrize(("ending", "is_reported"), [("", False), ("; true", True)])
def test_a_failed_launcher_that_is_known_by_a_later_argument(ending, is_reported):
    line = f"composer -n 1 --world_size 2 --node_rank $JOB_COMPLETION_INDEX --master_addr a-0 train.py{ending}"
    assert bool(found("swallowed-failure", workload("JobSet", container("sh", "-c", line)))) == is_reported
