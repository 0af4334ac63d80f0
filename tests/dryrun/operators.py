"""Kubeflow manifests that are refused. `plan` is held against this table, and so is the real cluster."""

from tests.manifests import container, mpijob, pytorchjob, runtime, step, tfjob, trainjob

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
