"""Builders of small, correct manifests. A test changes one thing in them."""


def container(*command, **fields):
    return {"containers": [{"name": "main", "image": "my-image:1", "command": list(command), **fields}]}


def _object(api_version, kind, name, spec, annotations=None):
    metadata = {"name": name, **({"annotations": annotations} if annotations else {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def service(name, **changes):
    spec = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {"app": name}, **changes}
    return _object("v1", "Service", name, spec)


def template(name, pod, annotations=None):
    return {"metadata": {"labels": {"app": name}, **({"annotations": annotations} if annotations else {})}, "spec": pod}


def statefulset(name, replicas, pod, annotations=None, **changes):
    spec = {
        "replicas": replicas,
        "serviceName": name,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"app": name}},
        "template": template(name, pod, annotations),
    }
    return _object("apps/v1", "StatefulSet", name, {**spec, **changes})


def job(name, completions, pod, annotations=None, **changes):
    spec = {
        "completionMode": "Indexed",
        "completions": completions,
        "parallelism": completions,
        "backoffLimit": 0,
        "template": template(name, {"subdomain": name, "restartPolicy": "Never", **pod}, annotations),
    }
    return _object("batch/v1", "Job", name, {**spec, **changes})


def lws(name, size, pod, annotations=None, shape=None, **changes):
    group = {"size": size, "workerTemplate": template(name, pod), **(shape or {})}
    return _object(
        "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name, {"leaderWorkerTemplate": group, **changes}, annotations
    )


def replicated(name, replicas, completions, pod, annotations=None, **changes):
    spec = {
        "completions": completions,
        "parallelism": completions,
        "backoffLimit": 0,
        "template": template(name, pod, annotations),
    }
    return {"name": name, "replicas": replicas, "template": {"spec": spec}, **changes}


def jobset(name, *jobs, **changes):
    return _object("jobset.x-k8s.io/v1alpha2", "JobSet", name, {"replicatedJobs": list(jobs), **changes})


def with_podinfo(pod):
    items = [{"path": name, "fieldRef": {"fieldPath": f"metadata.{name}"}} for name in ("labels", "annotations")]
    containers = [
        {**each, "volumeMounts": [{"name": "podinfo", "mountPath": "/etc/podinfo"}]} for each in pod["containers"]
    ]
    return {**pod, "containers": containers, "volumes": [{"name": "podinfo", "downwardAPI": {"items": items}}]}


def disaggregated(name, sets, **changes):
    """`sets` gives each role's LeaderWorkerSet, by the role's name."""
    roles = [
        {"name": role, "metadata": {"annotations": each["metadata"].get("annotations")}, "spec": each["spec"]}
        for role, each in sets.items()
    ]
    return _object("disaggregatedset.x-k8s.io/v1", "DisaggregatedSet", name, {"roles": roles, **changes})


def named(pod, name):
    """With another name for its first container."""
    first, *others = pod["containers"]
    return {**pod, "containers": [{**first, "name": name}, *others]}


def _replicas(sizes, pod, container_name):
    """`pod` may map each replica type to a spec of its own."""
    return {
        role: {
            "replicas": size,
            "restartPolicy": "Never",
            "template": {"spec": named(pod.get(role, pod), container_name)},
        }
        for role, size in sizes.items()
    }


def pytorchjob(name, sizes, pod, **changes):
    spec = {"pytorchReplicaSpecs": _replicas(sizes, pod, "pytorch"), **changes}
    return _object("kubeflow.org/v1", "PyTorchJob", name, spec)


def tfjob(name, sizes, pod, **changes):
    return _object("kubeflow.org/v1", "TFJob", name, {"tfReplicaSpecs": _replicas(sizes, pod, "tensorflow"), **changes})


def mpijob(name, workers, launcher, worker, **changes):
    specs = _replicas({"Launcher": 1, "Worker": workers}, {"Launcher": launcher, "Worker": worker}, "main")
    return _object("kubeflow.org/v2beta1", "MPIJob", name, {"mpiReplicaSpecs": specs, **changes})


def volcano_job(name, sizes, pod, plugins=("svc",), **changes):
    """`plugins` may map each to its flags."""
    tasks = [
        {"name": task, "replicas": size, "template": {"spec": {"restartPolicy": "Never", **pod.get(task, pod)}}}
        for task, size in sizes.items()
    ]
    flags = plugins if isinstance(plugins, dict) else {plugin: [] for plugin in plugins}
    return _object("batch.volcano.sh/v1alpha1", "Job", name, {"tasks": tasks, "plugins": flags, **changes})


def step(name, pod, is_trainer=True, **changes):
    """A replicatedJob of a runtime."""
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"} if is_trainer else {}
    spec = {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never", **named(pod, "node")}}}
    return {"name": name, "template": {"metadata": {"labels": labels}, "spec": spec}, **changes}


def runtime(name, policy, *steps, **changes):
    spec = {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": list(steps), **changes}}}
    return _object("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", name, spec)


def trainjob(name, runtime_name, trainer, **changes):
    spec = {"runtimeRef": {"kind": "TrainingRuntime", "name": runtime_name}, "trainer": trainer, **changes}
    return _object("trainer.kubeflow.org/v1alpha1", "TrainJob", name, spec)
