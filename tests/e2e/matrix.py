"""The cells of test_matrix.py: each framework, wired by hand, partly, and not at all."""

import json
import re
import shlex
from typing import NamedTuple

RANK, LEADER = "$(LWS_WORKER_INDEX)", "$(LWS_LEADER_ADDRESS)"
SUM = "/workloads/all_reduce.py"
LIGHTNING = "python /workloads/lightning_trainer.py 2"
FORMS, WIRINGS = ("command", "script"), ("by-hand", "partly", "not-at-all")


class Start(NamedTuple):
    line: str
    env: dict = {}  # noqa: RUF012
    options: str = ""  # For lwsboot.

    def in_form(self, form):
        """Returns the command and the container's variables. A script sets its variables by itself."""
        if form == "command" and "\n" in self.line:  # The kubelet fills in the references.
            return ["sh", "-ec", self.line], self.env
        if form == "command":
            return shlex.split(self.line), self.env
        exports = "".join(f"export {name}={json.dumps(value)}\n" for name, value in self.env.items())
        return ["sh", "-ec", re.sub(r"\$\((LWS_\w+)\)", r"${\1}", exports + self.line)], {}

    def fixed(self, message, framework):
        """Does what lwsboot's message asks for, and nothing else."""
        if "--framework NAME" in message:
            return self._replace(options=f"--framework {framework}")
        if "LWSBOOT_SLOTS" in message:
            return self._replace(options="--slots 1")
        if "among its flags" in message:
            assert "$LWSBOOT_ARGS" in message, message
            return self._replace(line=f"{self.line} $LWSBOOT_ARGS")
        if self.line.startswith("axolotl"):
            flags = re.search(r"that is (--num_processes \S+)\.|the pods (\$LWSBOOT_ARGS), after its other", message)
            assert flags, f"no fix in: {message}"
            return self._replace(line=f"{self.line} {flags[1] or flags[2]}")
        flags = re.search(r"that is (--num_processes \S+)\.|the pods (\$LWSBOOT_ARGS), before its other", message)
        assert flags, f"no fix in: {message}"
        return self._replace(line=re.sub(r"^(accelerate launch|\w+)", rf"\1 {flags[1] or flags[2]}", self.line))


class Row(NamedTuple):
    venv: str
    world: int
    starts: tuple[Start, Start, Start]  # In the order of WIRINGS.


TF_CONFIG = '{"cluster":{"worker":["m-0.m:2222","m-0-1.m:2222"]},"task":{"type":"worker","index":%s}}' % RANK  # noqa: UP031
JAX = {"JAX_COORDINATOR_ADDRESS": f"{LEADER}:1234"}
MASTER = {"MASTER_ADDR": LEADER, "MASTER_PORT": "29511"}
ACCELERATE = f"accelerate launch --num_machines 2 --main_process_ip {LEADER} --num_processes 2"
DEEPSPEED = f"deepspeed --master_addr {LEADER}"
# The fine-tuners' own launchers run, and start all_reduce.py in place of their trainers.
STAND_IN = {"PYTHONPATH": "/workloads/tuners", "STAND_IN_TRAINER": "1"}
COMPOSER = {**STAND_IN, "MOCKED_MODULES": "torchvision,mcli"}
CONFIG = "/workloads/tuners/config.yaml"
BY_VARIABLES = {**STAND_IN, **MASTER, "NNODES": "2", "NODE_RANK": RANK}
LLAMAFACTORY = f"llamafactory-cli train {CONFIG}"
AXOLOTL = f"axolotl train {CONFIG}"
TWO_MACHINES = ACCELERATE.removeprefix("accelerate launch ")
# verl's real trainer starts, and connects to Ray. A stand-in then reports from each node of that cluster.
VERL = "python -m verl.trainer.main_ppo actor_rollout_ref.actor.use_dynamic_bsz=true critic.enable=false"
ON_RAY = {"PYTHONPATH": "/workloads/tuners", "STAND_IN_TASK_RUNNER": "1"}
RAY_BY_HAND = f"""if [ {RANK} = 0 ]; then
  ray start --head --port 6379 --include-dashboard false
  until [ $(ray status | grep -c ' node_') = 2 ]; do sleep 1; done
  {VERL} trainer.nnodes=2
  ray stop --force
else
  until ray start --address {LEADER}:6379; do sleep 1; done
  while ray health-check --address {LEADER}:6379; do sleep 1; done
fi"""
# Dynamo's real parser reads the flags, and all_reduce.py takes the place of the engine.
DYNAMO = "python -m dynamo.vllm --model /workloads/tuners --discovery-backend file -tp 2"
ENGINE = {"PYTHONPATH": "/workloads/tuners", "STAND_IN_ENGINE": "1"}
DYNAMO_NODES = f"{DYNAMO} --nnodes 2 --master-addr {LEADER}"
DYNAMO_BY_HAND = f"""if [ {RANK} = 0 ]; then
  {DYNAMO_NODES} --node-rank 0
else
  {DYNAMO_NODES} --node-rank {RANK} --headless
fi"""

# A program without a launcher doesn't show its framework, so where it is partly wired the user names it.
ROWS = {
    "torchrun": Row(
        "torch",
        2,
        (
            Start(f"torchrun --nnodes 2 --node-rank {RANK} --master-addr {LEADER} {SUM}"),
            Start(f"torchrun --nnodes 2 {SUM}"),
            Start(f"torchrun {SUM}"),
        ),
    ),
    "accelerate": Row(
        "launchers",
        2,
        (
            Start(f"{ACCELERATE} --machine_rank {RANK} --multi_gpu {SUM}"),
            Start(f"{ACCELERATE} {SUM}"),
            Start(f"accelerate launch {SUM}"),
        ),
    ),
    "deepspeed": Row(
        "launchers",
        2,
        (
            Start(f"{DEEPSPEED} --hostfile /workloads/two_pods.hostfile --no_ssh --node_rank {RANK} {SUM}"),
            Start(f"{DEEPSPEED} --num_gpus 1 {SUM}"),
            Start(f"deepspeed {SUM}"),
        ),
    ),
    "llamafactory": Row(
        "tuners",
        2,
        (
            Start(LLAMAFACTORY, {**BY_VARIABLES, "FORCE_TORCHRUN": "1", "NPROC_PER_NODE": "1"}),
            Start(LLAMAFACTORY, {**STAND_IN, **MASTER, "NNODES": "2"}),
            Start(f"lmf train {CONFIG}", STAND_IN),
        ),
    ),
    "swift": Row(
        "tuners",
        2,
        (
            Start("swift sft --model m", BY_VARIABLES),
            Start("swift rlhf --model m", {**STAND_IN, "NPROC_PER_NODE": "1"}),
            Start(f"swift pt {CONFIG}", STAND_IN),
        ),
    ),
    "axolotl-accelerate": Row(
        "tuners",
        2,
        (
            Start(f"{AXOLOTL} -- {TWO_MACHINES} --machine_rank {RANK} --multi_gpu", STAND_IN),
            Start(f"{AXOLOTL} -- {TWO_MACHINES}", STAND_IN),
            Start(AXOLOTL, STAND_IN),
        ),
    ),
    "axolotl-torchrun": Row(
        "tuners",
        2,
        (
            Start(f"{AXOLOTL} --launcher torchrun -- --nnodes 2 --node_rank {RANK} --master_addr {LEADER}", STAND_IN),
            Start(f"{AXOLOTL} --launcher torchrun -- --rdzv_endpoint {LEADER}:29400", STAND_IN),
            Start(f"{AXOLOTL} --launcher torchrun", STAND_IN),
        ),
    ),
    "composer": Row(
        "tuners",
        2,
        (
            Start(f"composer --world_size 2 --node_rank {RANK} {SUM}", {**COMPOSER, **MASTER}),
            Start(f"composer -n 1 --master_addr {LEADER} {SUM}", COMPOSER),
            Start(f"composer {SUM}", COMPOSER),
        ),
    ),
    "verl": Row(
        "tuners",
        2,
        (Start(RAY_BY_HAND, ON_RAY), Start(f"{VERL} trainer.nnodes=2", ON_RAY), Start(VERL, ON_RAY)),
    ),
    "dynamo": Row(
        "dynamo",
        2,
        (Start(DYNAMO_BY_HAND, ENGINE), Start(DYNAMO_NODES, ENGINE), Start(DYNAMO, ENGINE)),
    ),
    "lightning": Row(
        "launchers",
        4,
        (
            Start(f"{LIGHTNING} 2", {**MASTER, "NODE_RANK": RANK}),
            Start(f"{LIGHTNING} 2", MASTER, "--framework lightning"),
            Start(LIGHTNING),
        ),
    ),
    "torch": Row(
        "torch",
        2,
        (
            Start(f"python {SUM}", {**MASTER, "RANK": RANK, "WORLD_SIZE": "2"}),
            Start(f"python {SUM}", MASTER, "--framework torch"),
            Start(f"python {SUM}"),
        ),
    ),
    "tensorflow": Row(
        "tensorflow",
        2,
        (
            Start("python /workloads/tf_mirrored.py", {"TF_CONFIG": TF_CONFIG}),
            Start("python /workloads/tf_mirrored.py", {}, "--framework tensorflow --port 2223 --tf-roles worker=2"),
            Start("python /workloads/tf_mirrored.py"),
        ),
    ),
    "jax": Row(
        "jax",
        2,
        (
            Start("python /workloads/jax_sum.py", {**JAX, "JAX_NUM_PROCESSES": "2", "JAX_PROCESS_ID": RANK}),
            Start("python /workloads/jax_sum.py", JAX, "--framework jax"),
            Start("python /workloads/jax_sum.py"),
        ),
    ),
}
