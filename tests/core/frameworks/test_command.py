import shlex

import pytest

from lwsboot.core.frameworks import recognise
from tests.support import command_of, events, exports, name_of


@pytest.mark.parametrize(
    ("line", "framework"),
    [
        ("/opt/venv/bin/vllm serve m", "vllm"),
        ("python3.12 -u -X dev -m vllm.entrypoints.openai.api_server", "vllm"),
        ("python -um torch.distributed.run x", "torchrun"),
        ("python -mtorch.distributed.launch x", "torchrun"),
        ("python /usr/local/bin/torchrun x", "torchrun"),
        ("uv run --with vllm --frozen torchrun x", "torchrun"),
        ("uv run -m sglang.launch_server", "sglang"),
        ("/usr/bin/tini -s -- env -u X A=b nice -n 5 sglang serve", "sglang"),
        ("conda run -n ray --no-capture-output accelerate launch x", "torch"),
        ("timeout 1h deepspeed x", "torch"),
        ("bash -euo pipefail -c 'cd /x && A=b exec torchrun \\\n x'", "torchrun"),
        ("sh -c '# it'\"'\"'s vllm serve\nif true; then mpirun x; fi'", "mpi"),
        ("ray start", "ray"),
        ("python train.py --backend vllm serve", None),
        ("uv run train.py torchrun", None),
        ("vllm bench serve", None),
        ("sh -c 'echo torchrun; pip install vllm'", None),
        ("python -c torchrun", None),
        ("sh -c", None),
        ("env", None),
    ],
)
def test_recognition(line, framework):
    assert list(recognise(shlex.split(line))) == ([framework] if framework else [])


def test_a_script_is_never_changed(launch):
    script = ["sh", "-c", "vllm serve m -tp 2 --node-rank $LWS_WORKER_INDEX $LWSBOOT_ARGS"]
    made = launch(script)
    assert list(made.command) == script
    assert exports(made)["LWSBOOT_ARGS"] == f"--nnodes 2 --master-addr {name_of(0)} --headless"
    assert events(launch(["sh", "-c", "vllm serve m -tp 2 $LWSBOOT_ARGS"])) == []


def test_a_named_framework_adds_no_flag_to_an_unknown_program(launch):
    made = launch("./serve.sh", framework="vllm")
    assert (command_of(made), events(made)) == ("./serve.sh", ["flags-not-added"])


def test_env_assignments_are_the_users(launch):
    assert "PET_MASTER_PORT" not in launch("env PET_MASTER_PORT=7 torchrun x").env
