"""A pod that can't see its group's size runs a command that needs nothing of lwsboot, and refuses any other."""

import pytest

from tests.support import events, exports, prepare, refused

WIRED = "torchrun --nnodes 2 --node-rank 1 --master-addr a-0.a x"


@pytest.fixture
def env(case_env):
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
        ("true", {}),
        (WIRED, {"wait": "all"}),
        (WIRED, {"roll_call": "on"}),
    ],
)
def test_any_other_start_is_refused(env, command, flags):
    with refused("the group size is unknown"):
        prepare(env, command, **flags)
