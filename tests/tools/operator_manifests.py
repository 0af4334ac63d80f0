"""Manifests of Volcano and Kubeflow with one fault each. The real cluster is held against REFUSED too."""

from tests.support.manifests import (
    container,
    mpijob,
    pytorchjob,
    runtime,
    step,
    tfjob,
    trainjob,
    volcano_job,
    with_podinfo,
)

POD, BOTH = container("python", "x.py"), {"Master": 1, "Worker": 1}


def changed(manifest, path, value):
    *steps, last = (int(each) if each.isdigit() else each for each in path.split("."))
    data = manifest["spec"]
    for each in steps:
        data = data[each]
    data[last] = value
    return manifest


def patch(job, pod):
    jobs = [{"name": job, "template": {"spec": {"template": {"spec": pod}}}}]
    return {"manager": "example.com/team", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}


_TORCH = runtime("r", {"torch": {}}, step("node", POD))
_NAME = ".template.spec.containers.0.name"
REFUSED = {
    "two masters": ("invalid-field", [pytorchjob("p", {"Master": 2}, POD)]),
    "a master without replicas": (
        "invalid-field",
        [changed(pytorchjob("p", BOTH, POD), "pytorchReplicaSpecs.Master.replicas", None)],
    ),
    "no worker": ("invalid-field", [pytorchjob("p", {"Master": 1, "Worker": 0}, POD)]),
    "a role in lower case": ("unknown-job", [pytorchjob("p", {"worker": 2}, POD)]),
    "another container": (
        "container-name",
        [changed(pytorchjob("p", BOTH, POD), "pytorchReplicaSpecs.Worker" + _NAME, "main")],
    ),
    "a number for nprocPerNode": ("unquoted-value", [pytorchjob("p", BOTH, POD, nprocPerNode=8)]),
    "two counts of processes": (
        "invalid-field",
        [pytorchjob("p", BOTH, POD, nprocPerNode="2", elasticPolicy={"nProcPerNode": 2})],
    ),
    "elastic without workers": (
        "invalid-field",
        [pytorchjob("p", {"Master": 1}, POD, elasticPolicy={"minReplicas": 1})],
    ),
    "a misplaced field": ("unknown-field", [pytorchjob("p", BOTH, POD, backoffLimit=1)]),
    "a name that starts with a digit": ("invalid-name", [pytorchjob("1p", BOTH, POD)]),
    "a chief and a master": ("invalid-field", [tfjob("t", {"Chief": 1, "Master": 1}, POD)]),
    "another container for TensorFlow": (
        "container-name",
        [changed(tfjob("t", {"Worker": 2}, POD), "tfReplicaSpecs.Worker" + _NAME, "main")],
    ),
    "two launchers": ("invalid-field", [changed(mpijob("m", 1, POD, POD), "mpiReplicaSpecs.Launcher.replicas", 2)]),
    "no MPI worker": ("invalid-field", [mpijob("m", 0, POD, POD)]),
    "workers that always restart": (
        "restart-policy",
        [changed(mpijob("m", 1, POD, POD), "mpiReplicaSpecs.Worker.restartPolicy", "Always")],
    ),
    "a long name": ("name-too-long", [mpijob("m" * 56, 1, POD, POD)]),
    "a reserved variable": (
        "invalid-field",
        [_TORCH, trainjob("j", "r", {"env": [{"name": "PET_NNODES", "value": "2"}]})],
    ),
    "nodes that don't divide": (
        "invalid-field",
        [runtime("r", {"jax": {}}, step("node", POD, replicas=2)), trainjob("j", "r", {"numNodes": 3})],
    ),
}


# Each trap's code and severity, and its manifests by whether they are to be broken.

_TORCHRUN, _SSHD = container("lwsboot", "run", "--", "torchrun", "x.py"), container()
_PROBED = container("lwsboot", "run", "--", "torchrun", "x.py", readinessProbe={"httpGet": {"port": 8000}})
_TWO_TASKS, _PUBLISHING = {"master": 1, "worker": 2}, {"svc": ["--publish-not-ready-addresses"]}


def _shell(script):
    return container("sh", "-c", script)


def _mpi(flags, **changes):
    return [mpijob("m", 2, container("mpirun", *flags.split(), "./x"), _SSHD, slotsPerWorker=4, **changes)]


def _with_sidecar_first(manifest, path, is_broken):
    listed = manifest["spec"][path[0]][path[1]]["template"]["spec"]["containers"]
    listed.insert(0 if is_broken else 1, {"name": "logs", "image": "my-image:1", "command": ["upload", "x"]})
    return [manifest]


def _trainer(name, is_trainer=True):
    made = runtime("r", {"torch": {}}, step("node", POD, is_trainer))
    changed(made, "template.spec.replicatedJobs.0.template.spec" + _NAME, name)
    return [made, trainjob("j", "r", {"numNodes": 2, "command": ["torchrun", "x.py"]})]


def _mpi_trainer(name):
    steps = step("launcher", container("mpirun", "./x")), step("node", container("sshd"), is_trainer=False)
    made = runtime("r", {"mpi": {}}, *steps)
    changed(made, "template.spec.replicatedJobs.0.template.spec" + _NAME, name)
    return [made, trainjob("j", "r", {"numNodes": 2})]


def _waiting_for_the_launcher(is_broken):
    flags = ["--tasks=launcher=1,worker=1", *(["--wait=leader"] if is_broken else [])]
    worker = container("lwsboot", "run", *flags, "--", "sshd", readinessProbe={"tcpSocket": {"port": 22}})
    return [mpijob("m", 1, container("mpirun", "./x"), worker, launcherCreationPolicy="WaitForWorkersReady")]


TRAPS = {
    "lwsboot without svc": (
        "volcano-plugin",
        "error",
        lambda broken: [volcano_job("v", _TWO_TASKS, with_podinfo(_TORCHRUN), [] if broken else ["svc"])],
    ),
    "a name without svc": (
        "volcano-plugin",
        "error",
        lambda broken: [
            volcano_job(
                "v",
                {"w": 2},
                _shell("torchrun --nnodes 2 --node-rank $VC_TASK_INDEX --master-addr v-w-0.v x.py"),
                ["env"] if broken else ["env", "svc"],
            )
        ],
    ),
    "a file of svc": (
        "volcano-plugin",
        "error",
        lambda broken: [volcano_job("v", {"w": 2}, _shell("./x /etc/volcano/w.host"), [] if broken else ["pytorch"])],
    ),
    "a variable that is switched off": (
        "volcano-plugin",
        "error",
        lambda broken: [
            volcano_job("v", {"w": 2}, _shell("./x $VC_W_HOSTS"), {"svc": [f"--inject-hosts-env={not broken}"]})
        ],
    ),
    "an index without env": (
        "volcano-plugin",
        "error",
        lambda broken: [
            volcano_job("v", {"w": 2}, _shell("./x $VC_TASK_INDEX" if broken else "./x ${VC_TASK_INDEX:-0}"))
        ],
    ),
    "a list of hosts that the kernel refuses": (
        "variable-too-long",
        "error",
        lambda broken: [volcano_job("v" * 50, {"w": 1300 if broken else 2}, POD)],
    ),
    "Volcano hides unready pods": (
        "unready-hidden",
        "error",
        lambda broken: [volcano_job("v", _TWO_TASKS, _PROBED, ["svc"] if broken else _PUBLISHING)],
    ),
    "the Training Operator hides unready pods": (
        "unready-hidden",
        "error",
        lambda broken: [
            pytorchjob(
                "p",
                BOTH,
                container("torchrun", "x.py", readinessProbe={"tcpSocket": {"port": 8000 if broken else 23456}}),
            )
        ],
    ),
    "Volcano's gang": (
        "min-available",
        "warning",
        lambda broken: [volcano_job("v", _TWO_TASKS, _TORCHRUN, minAvailable=2 if broken else 3)],
    ),
    "a task's gang": (
        "min-available",
        "warning",
        lambda broken: [changed(volcano_job("v", _TWO_TASKS, _TORCHRUN if broken else POD), "tasks.1.minAvailable", 1)],
    ),
    "Kubeflow's gang": (
        "min-available",
        "warning",
        lambda broken: [
            pytorchjob("p", BOTH, POD, runPolicy={"schedulingPolicy": {"minAvailable": 1 if broken else 2}})
        ],
    ),
    "a master that waits for its workers": (
        "task-order",
        "error",
        lambda broken: [
            changed(
                volcano_job(
                    "v", _TWO_TASKS, {"master": _TORCHRUN, "worker": _PROBED if broken else _TORCHRUN}, _PUBLISHING
                ),
                "tasks.0.dependsOn",
                {"name": ["worker"]},
            )
        ],
    ),
    "a launcher that waits for its workers": ("task-order", "error", _waiting_for_the_launcher),
    "a dashboard with a rank": (
        "side-task",
        "error",
        lambda broken: [
            volcano_job(
                "v",
                {"head": 1, "worker": 2},
                {
                    "head": container("tensorboard"),
                    "worker": _TORCHRUN
                    if broken
                    else container("lwsboot", "run", "--tasks=worker=2", "--", "torchrun"),
                },
            )
        ],
    ),
    "TensorFlow's port opens early": (
        "unready-hidden",
        "error",
        lambda broken: [
            tfjob(
                "t",
                {"Worker": 2},
                container("python", "x.py", readinessProbe={"tcpSocket": {"port": 8000 if broken else 2222}}),
            )
        ],
    ),
    "the program's own flags": (
        "mpi-slots",
        "error",
        lambda broken: _mpi("--mca a b -x A --bind-to none " + ("-n 9 ./perf -f 2" if broken else "./perf -n 9 -N 9")),
    ),
    "mpirun in the second container": (
        "container-name",
        "error",
        lambda broken: _with_sidecar_first(_mpi("")[0], ("mpiReplicaSpecs", "Launcher"), broken),
    ),
    "a trainer of another name": ("container-name", "error", lambda broken: _trainer("main" if broken else "node")),
    "a launcher of another name": (
        "container-name",
        "error",
        lambda broken: _mpi_trainer("main" if broken else "node"),
    ),
    "a runtime without a trainer": ("container-name", "error", lambda broken: _trainer("node", not broken)),
    "WORLD_SIZE as the number of pods": (
        "world-size",
        "error",
        lambda broken: [
            pytorchjob("p", BOTH, _shell("torchrun --nnodes $WORLD_SIZE x.py"), nprocPerNode="8" if broken else "gpu")
        ],
    ),
    "the same under lwsboot": (
        "world-size",
        "error",
        lambda broken: [
            pytorchjob(
                "p",
                BOTH,
                container(
                    "lwsboot",
                    "run",
                    "--",
                    "torchrun",
                    f"--nnodes=$({'WORLD_SIZE' if broken else 'PET_NNODES'})",
                    "x.py",
                ),
                nprocPerNode="8",
            )
        ],
    ),
    "one process in each pod": (
        "world-size",
        "warning",
        lambda broken: [pytorchjob("p", BOTH, POD, nprocPerNode="8" if broken else "1")],
    ),
    "too many processes": ("mpi-slots", "error", lambda broken: _mpi("-np 9" + ("" if broken else " --oversubscribe"))),
    "too many on a host": ("mpi-slots", "error", lambda broken: _mpi("-N 5" if broken else "-N 4")),
    "too few hosts for that": ("mpi-slots", "error", lambda broken: _mpi("-np 4 -N 1" if broken else "-np 2 -N 1")),
    "the launcher's slots": ("mpi-slots", "error", lambda broken: _mpi("-np 12", runLauncherAsWorker=not broken)),
    "MPICH wraps around": (
        "mpi-slots",
        "warning",
        lambda broken: _mpi("-n 9" if broken else "-n 8", mpiImplementation="MPICH"),
    ),
    "an idle worker": ("mpi-slots", "warning", lambda broken: _mpi("-np 4" + ("" if broken else " --map-by node"))),
    "a TrainJob's slots": (
        "mpi-slots",
        "error",
        lambda broken: [
            runtime("r", {"mpi": {"numProcPerNode": 2}}, step("node", _SSHD, False), step("launcher", _SSHD)),
            trainjob("j", "r", {"numNodes": 2, "command": ["mpirun", "-np", "5" if broken else "4", "./x"]}),
        ],
    ),
}
