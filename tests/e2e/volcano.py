"""What Volcano's controller would make of a Job, written by hand from its source (ed72c7c8) and apart from `plan`.

It covers the plugins svc, env and pytorch, with their default names. The pods go to the default scheduler.
"""

import copy

PREFIX = "volcano.sh/"


def objects_of(job, namespace, uid):
    name, spec = job["metadata"]["name"], job["spec"]
    plugins = spec.get("plugins") or {}
    svc = plugins.get("svc", [] if "pytorch" in plugins else None)
    files = {}
    for task in spec["tasks"]:
        hosts = [f"{name}-{task['name']}-{index}.{name}" for index in range(task["replicas"])]
        key = task["name"].replace("-", "_")
        files[f"{key}.host"] = "\n".join(hosts)
        files |= {f"VC_{key.upper()}_HOSTS": ",".join(hosts), f"VC_{key.upper()}_NUM": str(len(hosts))}
    if svc is not None:
        selector = {PREFIX + "job-name": name, PREFIX + "job-namespace": namespace}
        publishes = "--publish-not-ready-addresses=true" in svc
        service = {"clusterIP": "None", "selector": selector, "publishNotReadyAddresses": publishes}
        yield {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": service}
        yield {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"{name}-svc"}, "data": files}
    for task in spec["tasks"]:
        for index in range(task["replicas"]):
            pod = _pod(job, task, index, namespace, uid)
            if svc is not None:
                _add_svc(pod, name, [] if "--inject-hosts-env=false" in svc else files)
            if "env" in plugins:
                _add_variables(pod, {"VK_TASK_INDEX": index, "VC_TASK_INDEX": index}, "initContainers", "containers")
            if "pytorch" in plugins:
                _add_pytorch(pod, job, task, index)
            yield pod


def _pod(job, task, index, namespace, uid):
    name, template = job["metadata"]["name"], copy.deepcopy(task["template"])
    both = {"job-name": name, "task-spec": task["name"], "task-index": str(index), "queue-name": "default"}
    annotations = {**both, "job-version": "0", "job-retry-count": "0", "template-uid": f"{name}-{task['name']}"}
    metadata = {
        "name": f"{name}-{task['name']}-{index}",
        "labels": {PREFIX + key: value for key, value in {**both, "job-namespace": namespace}.items()},
        "annotations": {PREFIX + key: value for key, value in annotations.items()},
        "ownerReferences": [{"apiVersion": job["apiVersion"], "kind": "Job", "name": name, "uid": uid}],
    }
    metadata["annotations"]["scheduling.k8s.io/group-name"] = f"{name}-{uid}"
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def _add_svc(pod, job_name, files):
    spec, volume = pod["spec"], f"{job_name}-svc"
    spec |= {"hostname": pod["metadata"]["name"], "subdomain": job_name}
    spec["volumes"] = [*spec.get("volumes", []), {"name": volume, "configMap": {"name": volume}}]
    names = [key for key in files if key.startswith("VC_")]
    for container in (*spec.get("initContainers", []), *spec["containers"]):
        references = [{"name": key, "valueFrom": {"configMapKeyRef": {"name": volume, "key": key}}} for key in names]
        container["env"] = [*container.get("env", []), *references]
        container["volumeMounts"] = [*container.get("volumeMounts", []), {"name": volume, "mountPath": "/etc/volcano"}]


def _add_variables(pod, variables, *lists):
    for container in (each for key in lists for each in pod["spec"].get(key, [])):
        entries = [{"name": name, "value": str(value)} for name, value in variables.items()]
        container["env"] = [*container.get("env", []), *entries]


def _add_pytorch(pod, job, task, index):
    name, ranked = job["metadata"]["name"], ("master", "worker")
    world = sum(each["replicas"] for each in job["spec"]["tasks"] if each["name"] in ranked)
    variables = {"MASTER_ADDR": f"{name}-master-0.{name}", "MASTER_PORT": 23456, "WORLD_SIZE": world}
    rank = {"RANK": index + 1 if task["name"] == "worker" else 0} if task["name"] in ranked else {}
    _add_variables(pod, variables | rank, "containers")
