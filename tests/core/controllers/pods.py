"""Pods of Volcano, Kubeflow and RoleBasedGroup as a container sees them, written from the controllers' sources."""

import json

KUBEFLOW = "training.kubeflow.org/"
VOLCANO = "volcano.sh/"
JOBSET = "jobset.sigs.k8s.io/"
SUFFIX = "ml.svc.cluster.local"


def pod(host, env=None, labels=None, subdomain="", annotations=None, files=None):
    """Returns a case for `write_pod`. Without `labels`, the pod has no Downward API volume."""
    names = f"{host}.{subdomain}.{SUFFIX}\t{host}" if subdomain else host
    return {
        "hostname": host,
        "pod_name": host,
        "namespace": "ml",
        "podinfo": labels is not None,
        "labels": labels or {},
        "annotations": annotations or {},
        "env": {name: str(value) for name, value in (env or {}).items()},
        "etc_hosts": f"# Kubernetes-managed hosts file.\n127.0.0.1\tlocalhost\n192.0.2.10\t{names}\n",
        "resolv_conf": f"search {SUFFIX} svc.cluster.local cluster.local\nnameserver 127.0.0.1\n",
        "files": files or {},
    }


def unlabelled(case):
    """Returns the same pod without a Downward API volume."""
    return case | {"podinfo": False}


def in_an_init_container(case):
    """Returns the same pod without the variables and files that the operator gives its main container."""
    return case | {"env": {}, "files": {}}


def on_the_host(case):
    """Returns the same pod under hostNetwork."""
    hosts = "# Kubernetes-managed hosts file (host network).\n127.0.0.1\tlocalhost\n"
    return case | {"hostname": "node-7", "etc_hosts": hosts}


def _replica(operator, role, index, env):
    labels = {"operator-name": operator, "job-name": "my-job", "replica-type": role, "replica-index": str(index)}
    return pod(f"my-job-{role}-{index}", env, {KUBEFLOW + key: value for key, value in labels.items()})


def pytorch(role, index, workers=2, master=True, processes="auto", **more):
    """Returns a PyTorchJob's pod. `more` adds variables."""
    pods = workers + master
    env = {"PYTHONUNBUFFERED": 1, "PET_NPROC_PER_NODE": processes}
    if master:
        rank = index + 1 if role == "worker" else index
        address = {"MASTER_ADDR": "my-job-master-0", "MASTER_PORT": 23456}
        env |= address | {f"PET_{name}": value for name, value in address.items()}
        env |= {"RANK": rank, "PET_NODE_RANK": rank, "WORLD_SIZE": pods * (1 if processes == "auto" else processes)}
    return _replica("pytorchjob-controller", role, index, {**env, "PET_NNODES": pods, **more})


def tf(role, index, **sizes):
    """Returns a TFJob's pod. `sizes` has the replicas of each role."""
    cluster = {name: [f"my-job-{name}-{at}.ml.svc:2222" for at in range(size)] for name, size in sizes.items()}
    config = {"cluster": cluster, "task": {"type": role, "index": index}, "environment": "cloud"}
    return _replica("tfjob-controller", role, index, {"TF_CONFIG": json.dumps(config)})


def mpi_worker(index, label=None):
    """Returns an MPIJob's worker. `label` is its replica-index, if that differs from the index in its name."""
    labels = {"operator-name": "mpi-operator", "job-name": "pi", "job-role": "worker"}
    labels = {KUBEFLOW + key: value for key, value in {**labels, "replica-index": str(label or index)}.items()}
    return pod(f"pi-worker-{index}", {"K_MPI_JOB_ROLE": "worker"}, labels, "pi")


def mpi_launcher(workers=2):
    """Returns an MPIJob's launcher, with its hostfile."""
    labels = {
        KUBEFLOW + "operator-name": "mpi-operator",
        KUBEFLOW + "job-name": "pi",
        KUBEFLOW + "job-role": "launcher",
    }
    labels |= {"batch.kubernetes.io/job-name": "pi-launcher", "job-name": "pi-launcher", "controller-uid": "1"}
    hostfile = "".join(f"pi-worker-{index}.pi.ml.svc slots=4\n" for index in range(workers))
    env = {"K_MPI_JOB_ROLE": "launcher", "OMPI_MCA_orte_default_hostfile": "/etc/mpi/hostfile"}
    return pod("pi-launcher", env, labels, "pi", files={"etc/mpi/hostfile": hostfile})


def volcano(task, index, sizes, svc=True, lists=True, **env):
    """Returns a Volcano Job's pod. `lists` says whether the svc plugin sets VC_<TASK>_HOSTS."""
    for name, size in sizes.items() if svc and lists else ():
        prefix = "VC_" + name.upper().replace("-", "_")
        env |= {f"{prefix}_HOSTS": ",".join(f"v-j-{name}-{at}.v-j" for at in range(size)), f"{prefix}_NUM": size}
    labels = {VOLCANO + "job-name": "v-j", VOLCANO + "task-spec": task, VOLCANO + "task-index": str(index)}
    return pod(f"v-j-{task}-{index}", env, labels, "v-j" if svc else "")


def trainer(index, nodes=3, **more):
    """Returns a TrainJob's pod under the torch policy. `more` adds variables."""
    own = {"jobset-name": "t", "replicatedjob-name": "node", "replicatedjob-replicas": "1", "job-index": "0"}
    labels = {JOBSET + key: value for key, value in own.items()} | {"batch.kubernetes.io/job-name": "t-node-0"}
    env = {"JOB_COMPLETION_INDEX": index, "PET_NODE_RANK": index, "PET_NNODES": nodes, "PET_MASTER_PORT": 29500}
    return pod(f"t-node-0-{index}", {**env, "PET_MASTER_ADDR": "t-node-0-0.t", **more}, labels, "t")


def role_based(rank, size=3, all_named=False):
    """Returns a RoleBasedGroup's pod. Unless `all_named` is set, only the leader has a DNS name."""
    env = {"RBG_LWP_WORKER_INDEX": rank, "RBG_LWP_GROUP_SIZE": size, "RBG_LWP_LEADER_ADDRESS": "g-r-0-0.s-g-r.ml"}
    env |= {"RBG_ROLE_INSTANCE_NAME": "g-r-0", "RBG_GROUP_NAME": "g", "RBG_ROLE_NAME": "r"}
    return pod(f"g-r-0-{rank}", env, subdomain="s-g-r" if all_named or not rank else "")
