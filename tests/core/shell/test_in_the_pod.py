"""Tests what `lwsboot run` makes of a script in a pod."""

import pytest

from lwsboot.core import frameworks
from lwsboot.core.base import limits
from lwsboot.core.command.calls import read
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.framework_table import PROGRAMS
from tests.support import lwsboot


def show(lws_env, script, **variables):
    """Runs `lwsboot show` on the script in a worker pod, and returns the finished process."""
    return lwsboot("show", "-o", "dotenv", "--", "bash", "-c", script, env={**lws_env(1), **variables})


@pytest.mark.parametrize(
    ("script", "runs_it"),
    [
        ('echo "step #1"; torchrun x', True),
        ("echo $# ${#PATH}; torchrun x", True),
        ("cat <<END\ntorchrun x\nEND", False),
        ("cat <<END\nit's text\nEND\ntorchrun x", True),
        ("LAUNCH=torchrun; $LAUNCH x", True),
        ("echo torchrun x", False),
        ("if true; then torchrun x", True),
        ("time (torchrun x)", True),
        ("time { torchrun x; }", True),
        ("select A in a; do torchrun x; done", True),
        ("if [ -f a ]; then f() { torchrun x; }; else f() { torchrun y; }; fi; f", True),
        ("declare -g A=1; torchrun x", True),
        ("shopt -s expand_aliases; bash -c 'cd /; torchrun x'", True),
        ("set -o posix; A=1 torchrun --max-restarts $A x", True),
        ("trap 'echo' DEBUG; torchrun x", True),
        ("set -o posix; echo torchrun x; A=$(torchrun --help)", False),
        ("bash <<END\ntorchrun x\nEND", True),
        ("cat <<'END' | sh\ntorchrun x\nEND", True),
        ("cat >/tmp/go.sh <<END\ntorchrun x\nEND\nbash -e /tmp/go.sh", True),
        ("cat <<END >go\ntorchrun x\nEND\nchmod +x go && ./go", True),
        ("cat >go.sh <<END\ntorchrun x\nEND\ncat go.sh", False),
    ],
)
def test_the_launcher_is_found_where_bash_would_run_it(lws_env, script, runs_it):
    lines = show(lws_env, script).stdout.split("\n")
    configures_torchrun = any(line.startswith("PET_NNODES=") for line in lines)
    assert configures_torchrun == runs_it


@pytest.mark.parametrize("script", ["torchrun --nnodes 1 x", "torchrun --nnodes $N x", "M=$N; torchrun --nnodes $M x"])
def test_a_contradiction_stops_the_start_wherever_its_value_comes_from(lws_env, script):
    done = show(lws_env, script, N="1")
    assert done.returncode == 2 and "--nnodes is '1', but the group has 2 pods" in done.stderr


def test_a_scripts_own_secret_stays_out_of_the_log(lws_env):
    done = lwsboot(
        "run", "--wait=none", "--", "sh", "-c", "PASSWORD=hunter22; torchrun --nnodes $PASSWORD x", env=lws_env(1)
    )
    assert "--nnodes is '***'" in done.stderr and "hunter22" not in done.stderr


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_script_is_not_taken_to_lack_what_lwsboot_exports(launch, name):
    command = {"axolotl": "axolotl train a.yaml --launcher torchrun"}.get(name, "python x")
    origins = launch(command, framework=name).origins
    exported = [variable for variable, origin in origins.items() if origin == "framework"]
    assert exported
    others = [variable for variable in exported if not frameworks.EXPORTED.fullmatch(variable)]
    assert [variable for variable in others if name not in frameworks.EXPORTED_BY_SOME.get(variable, ())] == []


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("#" * (limits.SCRIPT_CHARACTERS + 1), "is longer than"),
        ("( " * 100 + "x" + " )" * 100, "nests more than"),
        ("f() { f; }; f", "nests more than"),
        ("".join(f"f{n}() {{ f{n + 1}; f{n + 1}; f{n + 1}; f{n + 1}; }}\n" for n in range(12)) + "f0", "steps"),
        ("A=xx;" + "A=$A$A;" * 60, "128 KiB"),
    ],
    ids=["size", "depth", "recursion", "steps", "doubling"],
)
def test_a_script_past_a_limit_is_left_unread(script, problem):
    assert problem in read(["bash", "-c", script], ScriptContext()).problem


def test_deep_expansions_in_a_recursive_function_end_the_reading():
    script = "f() { a " + "${U:-" * 20 + "$(f)" + "}" * 20 + "; }; f; torchrun train.py"
    parsed = read(["bash", "-c", script], ScriptContext(absence=lambda name: "sure"))
    assert "levels deep" in parsed.problem
    assert "torchrun" in frameworks.launchers(parsed.calls)
