"""verl, which runs on Ray, and Dynamo's workers, which take the flags of vLLM and SGLang."""

import pytest

from lwsboot.core import frameworks
from tests.core.frameworks.test_never_alone import LEADER, RANK, planned, sh
from tests.support import command_of, events, exports, name_of, refused

PPO = "python3 -m verl.trainer.main_ppo"
RAY_BY_HAND = (
    f"if [ {RANK} = 0 ]; then ray start --head; {PPO} trainer.nnodes=2; "
    f"else ray start --address {LEADER}:6379 --block; fi"
)
VLLM = "python -m dynamo.vllm --model m -tp 2"


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize(
    "command",
    [
        f"{PPO} trainer.nnodes=2",
        f"{PPO} --config-name mine",
        "python -m verl.trainer.main_generation_server",
        sh(f"python prepare.py; {PPO} trainer.nnodes=$LWS_GROUP_SIZE"),
        sh(f"if [ {RANK} = 0 ]; then {PPO} trainer.nnodes=2; else sleep infinity; fi"),
    ],
)
def test_verl_runs_as_under_framework_ray(launch, command, rank):
    started = launch(command, rank=rank)
    named = launch(command, rank=rank, framework="ray")
    assert started.needs_ray
    for field in ("command", "ray_head", "wait", "wait_port", "rejoining", "passive"):
        assert getattr(started, field) == getattr(named, field)
    assert exports(started)["RAY_ADDRESS"] == f"{name_of(0)}:6379"


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize(
    ("command", "more"),
    [
        (sh(RAY_BY_HAND), {}),
        (sh(f"./join.sh {RANK} {LEADER}; {PPO} trainer.nnodes=2"), {}),
        (f"{PPO} trainer.nnodes=2", {"env": {"RAY_ADDRESS": "ray:6379"}}),
        (f"{PPO} trainer.nnodes=2", {"ray": "running"}),
        (f"{PPO} +ray_kwargs.ray_init.address=ray:6379", {}),
        (sh(f"{PPO} trainer.nnodes=1 data.seed={RANK}"), {}),
        (sh("python train.py; python -m verl.trainer.main_eval"), {"framework": "torch"}),
    ],
)
def test_verl_gets_no_ray_where_the_user_has_placed_it(launch, command, more, rank):
    started = launch(command, rank=rank, **more)
    assert not started.needs_ray
    assert "verl" in command_of(started)
    assert "RAY_ADDRESS" not in exports(started)


def test_verl_alone_starts_its_own_ray(launch):
    assert not launch(f"{PPO} trainer.nnodes=1", rank=0, size=1).needs_ray


@pytest.mark.parametrize(
    ("command", "fragment"),
    [
        (f"{PPO} trainer.nnodes=3", "trainer.nnodes is 3, but the group has 2 pods"),
        (f"{PPO} trainer.nnodes=1", "--scope pod"),
        (sh(f"./prepare.sh; {PPO} trainer.nnodes=2"), "--ray running"),
        (sh(f"./prepare.sh; if [ -f a ]; then {PPO} trainer.nnodes=2; fi"), "--ray running"),
    ],
)
def test_verl_is_refused_in_the_pod_and_in_the_plan(launch, command, fragment):
    with refused(fragment):
        launch(command)
    assert any(each.severity == "error" and fragment in each.message + each.fix for each in planned(command))


def test_verl_may_leave_pods_to_other_work(launch):
    assert events(launch(f"{PPO} trainer.nnodes=2", size=3)) == ["idle-pods"]
    assert events(launch(PPO)) == ["idle-pods"] and events(launch(f"{PPO} --config-name=mine")) == []
    assert events(launch(f"{PPO} trainer.nnodes=1 rollout.nnodes=1")) == []


def test_verls_trainer_for_torchrun_is_no_ray_driver():
    assert frameworks.recognise(["python", "-m", "verl.trainer.sft_trainer"]) == {}
    assert list(frameworks.recognise(["torchrun", "-m", "verl.trainer.sft_trainer"])) == ["torchrun"]


@pytest.mark.parametrize(("rank", "role"), [(0, ""), (1, " --headless")])
def test_dynamo_gets_vllms_flags_and_has_no_serving_port(launch, rank, role):
    started = launch(VLLM, rank=rank)
    assert command_of(started) == f"{VLLM} --nnodes 2 --node-rank {rank} --master-addr {name_of(0)}{role}"
    assert started.serve_port is None


def test_dynamo_gets_no_flag_of_vllms_server(launch):
    assert "--api-server-count" in launch("vllm serve m --config /absent.yaml").command
    assert "--api-server-count" not in launch(f"{VLLM} --config /absent.yaml").command


def test_dynamos_variable_counts_as_headless(launch):
    script = sh(f"DYN_VLLM_HEADLESS=true {VLLM} --nnodes 2 --node-rank 1 --master-addr {LEADER}")
    assert launch(script).headless
    with refused("DYN_VLLM_HEADLESS turns --headless off"):
        launch(VLLM, env={"DYN_VLLM_HEADLESS": "0"})
    with refused("--no-headless turns --headless off"):
        launch(f"{VLLM} --no-headless")


def test_dynamo_gets_sglangs_flags_and_has_no_serving_port(launch):
    started = launch("python -m dynamo.sglang --tp 2")
    assert command_of(started).endswith("--tp 2 --dist-init-addr <leader-ip>:20000 --nnodes 2 --node-rank 1")
    assert started.serve_port is None


def test_dynamos_config_section_may_hold_sglangs_sizes(launch):
    with refused("no parallel size"):
        launch("python -m dynamo.sglang")
    assert "--nnodes" in launch("python -m dynamo.sglang --disagg-config a.yaml --disagg-config-key decode").command
