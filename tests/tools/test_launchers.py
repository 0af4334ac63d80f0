"""What `plan` finds in, and `inject` makes of, manifests with the fine-tuners, verl and Dynamo."""

import pytest

from tests.support.manifests import container, job, lws, named, pytorchjob
from tests.tools.inject.test_scripts import LEADER, RANK, group, inject, main_of, simplify
from tests.tools.support import plan, text_of

MEETING = f"NODE_RANK={RANK} MASTER_ADDR={LEADER} MASTER_PORT=1234"
PPO = "python -m verl.trainer.main_ppo trainer.nnodes=2"
ONE_GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
UNWIRED = [
    ("llamafactory-cli train sft.yaml", "NNODES"),
    ("swift sft --model m", "NNODES"),
    ("swift sft sft.yaml", "NODE_RANK"),  # The file may hold the rest.
    ("axolotl train a.yaml --launcher torchrun", "--nnodes"),
    ("composer train.py", "WORLD_SIZE"),
    (PPO, "Ray cluster"),
    ("python -m dynamo.vllm --model m -tp 2", "--nnodes"),
    ("python -m dynamo.sglang --tp 2", "--nnodes"),
]


def messages(*objects):
    return [f"{each.code}: {each.message}" for each in plan(*objects)[1]]


@pytest.mark.parametrize(("line", "missing"), UNWIRED)
def test_plan_says_what_is_missing_and_inject_supplies_it(line, missing):
    manifest = lws("a", 2, container(*line.split()))
    (message,) = messages(manifest)
    assert message.startswith("runs-alone") and f"is given no {missing}," in message
    text, _ = inject(manifest)
    assert main_of(text)["command"] == ["lwsboot", "run", "--", *line.split()]
    assert messages(text) == []


@pytest.mark.parametrize(
    ("script", "left_out", "finding"),
    [
        (f"NNODES=2 {MEETING} FORCE_TORCHRUN=1 lmf train a", "FORCE_TORCHRUN=1", "given no FORCE_TORCHRUN"),
        (f"NNODES=2 {MEETING} FORCE_TORCHRUN=1 lmf train a", "MASTER_PORT=1234", "each pod picks a port of its own"),
        (f"NNODES=2 {MEETING} swift sft --model m", f"MASTER_ADDR={LEADER}", "has no MASTER_ADDR"),
        (f"WORLD_SIZE=2 {MEETING} composer train.py", f"NODE_RANK={RANK}", "Composer refuses to start"),
        (
            f"axolotl train a --launcher torchrun -- --nnodes 2 --rdzv_endpoint {LEADER}:1 --rdzv_id a",
            "--rdzv_id a",
            "random ID",
        ),
        (
            f"python -m dynamo.vllm -pp 2 --nnodes 2 --node-rank {RANK} --master-addr {LEADER} "
            f"$([ {RANK} = 0 ] || echo --headless)",
            f"$([ {RANK} = 0 ] || echo --headless)",
            "has no --headless",
        ),
    ],
)
def test_plan_accepts_wiring_by_hand_and_finds_a_gap_in_it(script, left_out, finding):
    assert messages(group(script, **ONE_GPU)) == []
    assert any(finding in message for message in messages(group(script.replace(left_out, ""), **ONE_GPU)))


def test_an_operators_variables_serve_swift_but_not_llamafactory():
    def under_operator(line):
        pod = named(container(*line.split(), env=[{"name": "NPROC_PER_NODE", "value": "1"}]), "pytorch")
        return pytorchjob("a", {"Master": 1, "Worker": 1}, pod)

    assert messages(under_operator("swift sft --model m")) == []
    assert any("given no NNODES" in message for message in messages(under_operator("lmf train a.yaml")))
    text, _ = inject(under_operator("lmf train a.yaml"))
    assert [pod["env"]["NNODES"] for pod in plan(text)[0]] == ["2", "2"]


@pytest.mark.parametrize(
    ("before", "call", "after"),
    [
        ("", "swift sft --model m", "; swift infer --model m"),
        ("", "lmf train a.yaml", " && lmf export b.yaml"),
        ("axolotl preprocess a.yaml; ", "axolotl train a.yaml --num_processes 2", ""),
        ("composer install; ", "composer -n 2 train.py", ""),
        ("python prepare.py; ", PPO, ""),
    ],
)
def test_inject_stands_in_front_of_the_training_call_alone(before, call, after):
    text, _ = inject(group(f"{before}{call}{after}"))
    assert main_of(text)["command"] == ["bash", "-c", f"{before}lwsboot run -- {call}{after}"]


def test_inject_tells_verl_of_the_scripts_own_ray():
    script = f"if [ {RANK} = 0 ]; then ray start --head; {PPO}; else ray start --address {LEADER}:6379 --block; fi"
    text, _ = inject(group(script))
    assert f"lwsboot run --ray running -- {PPO}" in main_of(text)["command"][-1]


@pytest.mark.parametrize(
    "manifest",
    [
        group("composer install"),
        group("swift build"),
        group("llamafactory-cli export a.yaml"),
        group(f"./prepare.sh; {PPO}"),
        group("python -m verl.trainer.main_ppo trainer.nnodes=1"),
        job("a", 4, container("sh", "-c", "lmf train $JOB_COMPLETION_INDEX.yaml")),
        job("a", 4, container("sh", "-c", "swift sft --seed $JOB_COMPLETION_INDEX")),
        job("a", 4, container("sh", "-c", "axolotl train run-$JOB_COMPLETION_INDEX.yaml --launcher torchrun")),
        job("a", 4, container("sh", "-c", "composer train.py $JOB_COMPLETION_INDEX")),
        job("a", 4, container("sh", "-c", "python -m verl.trainer.main_ppo data.seed=$JOB_COMPLETION_INDEX")),
    ],
)
def test_inject_leaves_alone_what_isnt_shown_to_be_one_job(manifest):
    assert inject(manifest)[0] == text_of(manifest)
    assert not any(message.startswith("runs-alone") for message in messages(manifest))


def test_simplify_takes_out_the_flags_that_axolotl_passes_on():
    command = "axolotl train a.yaml --launcher torchrun --"
    text = simplify(group(f"{command} --nnodes 2 --node_rank {RANK} --master_addr {LEADER} --nproc_per_node 2"))
    assert main_of(text)["command"][-1] == f"lwsboot run -- {command} --nproc_per_node 2"
