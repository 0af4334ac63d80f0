"""`run` lets a command that is wired by hand work as it does without lwsboot."""

import pytest

from tests.support import events, exports, prepare, refused

WIRED = "torchrun --nnodes 2 --node-rank 1 --master-addr a-0.a x"


@pytest.fixture
def env(case_env):
    """Of a pod that can't see its group's size."""
    return case_env("problem-missing-size")


@pytest.mark.parametrize(
    "command",
    [
        WIRED,
        "torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint a-0.a x",
        "env WORLD_SIZE=2 RANK=1 MASTER_ADDR=a-0.a python x.py",
    ],
)
def test_a_command_that_is_wired_by_hand_runs_as_it_is(env, command):
    launch = prepare(env, command)
    assert (" ".join(launch.command), launch.wait, "unknown-group" in events(launch)) == (command, "none", True)
    assert [name for name in exports(launch) if not name.startswith("LWS")] == []


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("torchrun x", {}),
        ("torchrun --nnodes 2 --master-addr a-0.a x", {}),
        ("torchrun --nnodes 2 --node-rank 1 x", {}),
        ("env RANK=1 python x.py", {}),
        ("env WORLD_SIZE=1 RANK=0 MASTER_ADDR=localhost python x.py", {}),
        (["sh", "-c", "export WORLD_SIZE=${WORLD_SIZE:-1} RANK=${RANK:-0} MASTER_ADDR=${M:-localhost}; python x"], {}),
        (["sh", "-c", "ray start --head; python x.py"], {}),
        ("true", {}),
        (WIRED, {"wait": "all"}),
        (WIRED, {"roll_call": "on"}),
    ],
)
def test_any_other_start_is_refused(env, command, flags):
    with refused("the group size is unknown"):
        prepare(env, command, **flags)


@pytest.mark.parametrize(
    "call",
    [
        "PET_NNODES=2 PET_NODE_RANK=$LWS_WORKER_INDEX PET_MASTER_ADDR=$LWS_LEADER_ADDRESS torchrun train.py",
        "WORLD_SIZE=2 RANK=$LWS_WORKER_INDEX MASTER_ADDR=$LWS_LEADER_ADDRESS python train.py",
    ],
)
@pytest.mark.parametrize("rank", [0, 1])
def test_a_side_step_after_a_call_with_variables_of_its_own(launch, call, rank):
    assert "PET_NNODES" not in exports(launch(["bash", "-c", f"{call}; torchrun evaluate.py"], rank))


def test_a_step_for_one_process_does_not_outrank_the_launcher(launch):
    script = "WORLD_SIZE=1 RANK=0 MASTER_ADDR=localhost python prepare.py; torchrun train.py"
    assert exports(launch(["bash", "-c", script]))["PET_NNODES"] == "2"


def test_an_unread_script_after_a_call_that_may_be_skipped(launch):
    call = "PET_NNODES=2 PET_NODE_RANK=$LWS_WORKER_INDEX PET_MASTER_ADDR=$LWS_LEADER_ADDRESS torchrun train.py"
    script = f"if [ ! -f /done ]; then {call}; fi; ./evaluate.sh"
    assert "PET_NNODES" not in exports(launch(["bash", "-c", script], rank=0))
