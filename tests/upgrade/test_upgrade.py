"""This release beside the earlier ones. These tests need the git history."""

import json
import subprocess
import sys

import pytest

from lwsboot import __version__
from tests.agent.roll_call.conftest import pods  # noqa: F401
from tests.support import LWSBOOT, PATH, REPOSITORY, logs, lws_case, starts, write_pod
from tests.support.releases import FIRST_FORMATS, RELEASE_0_1_0, command_of_release

COMMANDS = [
    "--framework none -- echo STARTED",
    "-- torchrun --nproc-per-node 2 train.py",
    "-- vllm serve m -tp 3",
    "-- python3 -m sglang.launch_server --tp-size 3",
    "--framework torch -- python3 train.py",
    "--framework jax -- python3 train.py",
    "--framework tensorflow -- python3 train.py",
]


def output_of(*command, **options):
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def test_pip_upgrades_0_1_0(tmp_path):
    output_of(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    install = [sys.executable, "-m", "pip", "--python", tmp_path / "bin/python", "install", "--quiet"]
    output_of(*install, f"git+file://{REPOSITORY}@{RELEASE_0_1_0}")
    assert output_of(tmp_path / "bin/lwsboot", "--version").split()[-1] == "0.1.0"
    output_of(*install, "-U", f"git+file://{REPOSITORY}")
    assert output_of(tmp_path / "bin/lwsboot", "--version").split()[-1] == __version__ != "0.1.0"
    assert "No findings" in output_of(tmp_path / "bin/lwsboot", "plan", REPOSITORY / "examples/jax-job.yaml")


@pytest.mark.parametrize("line", COMMANDS)
@pytest.mark.parametrize("old_ranks", [{0}, {1}, {0, 2}], ids=["leader", "worker", "both"])
def test_a_group_of_both_releases_passes_the_roll_call(pods, tmp_path_factory, old_ranks, line):  # noqa: F811
    old = command_of_release(RELEASE_0_1_0, tmp_path_factory.mktemp("old"))
    for name in ("torchrun", "vllm", "python3"):
        pods.program(name)
    group = [pods.start(rank, 3, line, program=old if rank in old_ranks else ()) for rank in range(3)]
    for pod in group:
        starts(pod)


@pytest.mark.parametrize("old_rank", [0, 2])
def test_such_a_group_still_finds_a_pod_that_differs(pods, tmp_path_factory, old_rank):  # noqa: F811
    old = command_of_release(RELEASE_0_1_0, tmp_path_factory.mktemp("old"))
    pods.program("vllm")
    lines = ["-- vllm serve m -tp 3", "-- vllm serve m -tp 3", "-- vllm serve m -tp 6"]
    group = [pods.start(rank, 3, line, program=old if rank == old_rank else ()) for rank, line in enumerate(lines)]
    for pod in group:
        logs(pod, "llm-0-2 has --tensor-parallel-size 6")


def written_by(command, line, folder, env):
    """Returns group.json, and the variables that a shell has after it has read env.sh."""
    output_of(*command, "init", "--wait", "none", "--out", folder, *line.split(), env=env)
    shown = output_of("sh", "-c", f". {folder}/env.sh && exec env -0", env={"PATH": PATH})
    variables = dict(entry.split("=", 1) for entry in shown.split("\0") if entry)
    document = json.loads((folder / "group.json").read_text())
    for each in (variables, document["env"]):  # It has an entry for each exported variable, so it grows with them.
        each["LWSBOOT_STATE"] = json.loads(each["LWSBOOT_STATE"])
    return document, variables


def part_of(new, old):
    """Returns `new` without the keys that `old` lacks, at any depth. A later release may add some."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: part_of(value, old[key]) for key, value in new.items() if key in old}
    return new


@pytest.mark.parametrize("line", COMMANDS)
@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.parametrize("commit", [FIRST_FORMATS, RELEASE_0_1_0])
def test_the_files_of_init_mean_the_same(tmp_path, commit, rank, line):
    env = {"PATH": PATH, **write_pod(tmp_path / "pod", lws_case(rank, 3))}
    old_json, old_variables = written_by(command_of_release(commit, tmp_path), line, tmp_path / "out", env)
    new_json, new_variables = written_by([LWSBOOT], line, tmp_path / "out", env)
    assert (new_json["rank"], new_variables["LWSBOOT_RANK"]) == (rank, str(rank))
    assert part_of(new_variables, old_variables) == old_variables
    assert part_of(new_json, old_json) == old_json
