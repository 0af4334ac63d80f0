"""Makes jobs that work without lwsboot, from parts. A seed gives the same job every time."""

import copy
import random

from tests.support import manifests
from tests.tools.support import text_of

# For each controller: its pods' hostnames, the rank and the leader in a script, and how it may restart.
CONTROLLERS = {
    "lws": (lambda rank: f"a-0-{rank}" if rank else "a-0", "$LWS_WORKER_INDEX", "$LWS_LEADER_ADDRESS", "group pod"),
    "statefulset": ("a-{}".format, "${HOSTNAME##*-}", "a-0.a", "pod"),
    "job": ("a-{}".format, "$JOB_COMPLETION_INDEX", "a-0.a", "never pod"),
    "jobset": ("a-w-0-{}".format, "$JOB_COMPLETION_INDEX", "a-w-0-0.a", "group pod"),
    "pytorchjob": (lambda rank: f"a-worker-{rank - 1}" if rank else "a-master-0", "$RANK", "$MASTER_ADDR", "never pod"),
}
PORTS = {"torchrun": 29500, "c10d": 29400, "accelerate": 29500, "vllm": 29501, "python": 29500, "ray": 6379}
# Scripts that the image has, so that lwsboot can't read them.
IN_IMAGE = {"evaluate.sh": "torchrun evaluate.py", "start-cluster.sh": "ray start --head"}


class Job:
    def __init__(self, seed):
        pick = random.Random(seed).choice
        self.controller = pick(["lws", *CONTROLLERS])
        self.host, self._rank, self._leader, restarts = CONTROLLERS[self.controller]
        self.size = pick([2, 2, 3])
        self.restarts = pick(restarts.split())
        self.launcher = pick(["torchrun", "torchrun", *PORTS])
        self.rank_source = pick(["literal", "env", "script", "launcher's variables"])
        self.side_step = pick(["none", "none", "before", "standalone before", "after", "after in all", "hidden"])
        self.wait = pick(["none", "none", "none", "name", "port", "program", "file"])
        self.waits_in = pick(["script", "init container"])
        self.fault = "none" if self.restarts == "never" else pick(["none", "download", "start", "upload"])
        self.faulty_rank = self.size - 1 if self.fault == "start" else pick(range(self.size))
        self.form = pick(["inline", "inline", "config map"])
        self.has_service_elsewhere = pick([False, False, True])
        self.is_told_size = pick([False, True, True])
        if self.controller == "pytorchjob":  # The operator's variables would reach any other torchrun.
            self.launcher = "python" if self.launcher == "ray" else self.launcher
            self.side_step = "before" if self.side_step.endswith("before") else "none"

    def __str__(self):
        parts = {key: value for key, value in vars(self).items() if key != "host" and not key.startswith("_")}
        return ", ".join(f"{key}={value}" for key, value in parts.items())

    @property
    def hosts(self):
        return [self.host(rank) for rank in range(self.size)]

    def _call(self):
        rank, leader, port = self._rank, self._leader, PORTS[self.launcher]
        size = {"env": "$NNODES", "script": "$N"}.get(self.rank_source, self.size)
        if self.launcher == "torchrun" and self.rank_source == "launcher's variables":
            return f"PET_NNODES={size} PET_NODE_RANK={rank} PET_MASTER_ADDR={leader} torchrun train.py"
        torchrun = f"torchrun --nnodes {size} --node-rank {rank} --master-addr {leader} --master-port {port} train.py"
        vllm = f"vllm serve m --tensor-parallel-size {self.size}"
        by_nodes = f"{vllm} --nnodes {size} --node-rank {rank} --master-addr {leader}"
        return {
            "torchrun": torchrun,
            "c10d": f"torchrun --nnodes {size} --rdzv-backend c10d --rdzv-endpoint {leader}:{port} train.py",
            "accelerate": f"accelerate launch --multi_gpu --num_machines {size} --num_processes {size} "
            f"--machine_rank {rank} --main_process_ip {leader} --main_process_port {port} train.py",
            "vllm": f"if [ {rank} = 0 ]; then {by_nodes}; else {by_nodes} --headless; fi",
            "python": f"WORLD_SIZE={size} RANK={rank} MASTER_ADDR={leader} MASTER_PORT={port} python train.py",
            "ray": f"if [ {rank} = 0 ]; then /mnt/image/start-cluster.sh; {vllm}; "
            f"else ray start --address {leader}:{port} --block; fi",
        }[self.launcher]

    def _wait(self):
        leader, port = self._leader, PORTS[self.launcher]
        wait = {
            "name": f"until getent hosts {leader}; do sleep 0.1; done",
            "port": f"until nc -z {leader} {port}; do sleep 0.1; done",
            "program": f"python wait.py {leader} {port}",
            "file": "while [ ! -f /mnt/shared/listening ]; do sleep 0.1; done",
        }[self.wait]
        return wait if self.wait == "name" else f"if [ {self._rank} != 0 ]; then {wait}; fi"

    def _script(self):
        in_leader = f"if [ {self._rank} = 0 ]; then @; fi"
        before = {
            "before": "accelerate launch --num_processes 1 prepare.py",
            "standalone before": "torchrun --standalone prepare.py",
        }
        after = {
            "after": in_leader.replace("@", "torchrun evaluate.py"),
            "after in all": "torchrun --nproc-per-node 1 evaluate.py",
            "hidden": in_leader.replace("@", "/mnt/image/evaluate.sh"),
        }
        training = [
            self._wait() if self.wait != "none" and not self._waits_first else "",
            self._call(),
        ]
        if self.fault == "upload" and self.restarts == "pod":
            training = ["if [ ! -f /mnt/done ]; then", *training, "touch /mnt/done", "fi"]
        lines = [
            f"N={self.size}" if self.rank_source == "script" else "",
            "python download.py" if self.fault == "download" else "",
            before.get(self.side_step, ""),
            *training,
            after.get(self.side_step, ""),
            "python upload.py" if self.fault == "upload" else "",
        ]
        return "set -e\n" + "".join(f"{line}\n" for line in lines if line)

    @property
    def _waits_first(self):
        """A PyTorchJob's init containers don't get the operator's variables."""
        return self.wait != "none" and self.waits_in == "init container" and self.controller != "pytorchjob"

    def _pod(self, prefix):
        env = [{"name": "FAULT", "value": f"{self.host(self.faulty_rank)} {self.fault}"}]
        if self.rank_source == "env":
            env.append({"name": "NNODES", "value": str(self.size)})
        command = ["bash", "/mnt/scripts/start.sh"] if self.form == "config map" else ["bash", "-c", self._script()]
        pod = manifests.container(*prefix, *command, env=env)
        if prefix and self.is_told_size:
            pod = manifests.with_podinfo(pod)
        if self.form == "config map":
            pod["containers"][0].setdefault("volumeMounts", []).append({"name": "s", "mountPath": "/mnt/scripts"})
            pod.setdefault("volumes", []).append({"name": "s", "configMap": {"name": "scripts"}})
        if self._waits_first:
            pod["initContainers"] = [{"name": "wait", "image": "my-image:1", "command": ["bash", "-c", self._wait()]}]
        return pod

    def _workload(self, pod):
        alone = self.restarts == "pod"
        retried = {"backoffLimit": 3 if alone else 0}
        pod_policy = {"restartPolicy": "OnFailure" if alone else "Never"}
        if self.controller == "lws":
            return manifests.lws("a", self.size, pod, shape={"restartPolicy": "None"} if alone else {})
        if self.controller == "statefulset":
            return manifests.statefulset("a", self.size, pod)
        if self.controller == "job":
            return manifests.job("a", self.size, {**pod, **pod_policy}, **retried)
        if self.controller == "jobset":
            workers = manifests.replicated("w", 1, self.size, {**pod, **pod_policy})
            workers["template"]["spec"] |= retried
            return manifests.jobset("a", workers, failurePolicy={"maxRestarts": 3})
        made = copy.deepcopy(manifests.pytorchjob("a", {"Master": 1, "Worker": self.size - 1}, pod))
        for replicas in made["spec"]["pytorchReplicaSpecs"].values():
            replicas |= pod_policy
        return made

    def text(self, behind_run=False):
        needs_size = self.is_told_size and self.controller in ("statefulset", "job", "jobset")
        prefix = ["lwsboot", "run", *([f"--size={self.size}"] if needs_size else []), "--"] if behind_run else []
        objects = [self._workload(self._pod(prefix))]
        if self.form == "config map":
            data = {"start.sh": self._script()}
            objects.insert(0, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "scripts"}, "data": data})
        if self.controller in ("statefulset", "job") and not self.has_service_elsewhere:
            objects.append(manifests.service("a"))
        return text_of(*objects)
