"""A pod loads only the controller that it uses."""

import inspect
import subprocess
import sys
from importlib import import_module

import pytest

from lwsboot.core.controllers import CONTROLLERS
from tests.core.controllers import pods
from tests.support import CASES, PATH, REPOSITORY, lws_case, write_pod

PACKAGE = "lwsboot.core.controllers"
ALWAYS_LOADED = {"contract", "facts", "signs"}
RANK_FROM = "--rank-from RBG_LWP_WORKER_INDEX --size 3 --leader-from RBG_LWP_LEADER_ADDRESS"

# For each controller: a pod, its options, and the other modules that the controller builds on.
STARTS = {
    "leaderworkerset": (lws_case(1, 2), "", set()),
    "trainjob": (pods.trainer(1), "", {"jobset", "job", "sizes"}),
    "jobset": (CASES["jobset-three-replicas"], "--size 12", {"job", "sizes"}),
    "mpijob": (pods.mpi_launcher(), "", {"kubeflow", "tasks", "sizes"}),
    "volcano": (pods.volcano("worker", 1, {"master": 1, "worker": 2}), "", {"tasks", "sizes"}),
    "pytorchjob": (pods.pytorch("worker", 1), "", {"kubeflow", "tasks", "sizes"}),
    "tfjob": (pods.tf("worker", 1, chief=1, worker=2), "", {"kubeflow", "tasks", "sizes"}),
    "job": (CASES["job-indexed"], "--size 4", {"sizes"}),
    "statefulset": (CASES["statefulset-tensorflow"], "--size 4", {"sizes"}),
    "custom": (pods.role_based(1), RANK_FROM, set()),
}


def loaded_modules(*arguments, env=None):
    """Runs Python with these arguments, and returns the modules of the package that it has loaded."""
    command = [sys.executable, "-v", *arguments]
    done = subprocess.run(command, env={"PATH": PATH, **(env or {})}, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr[-2000:]
    prefix = f"import '{PACKAGE}."
    return {line.removeprefix(prefix).partition("'")[0] for line in done.stderr.splitlines() if line.startswith(prefix)}


def loaded_by_start(root, case, options=""):
    arguments = f"-m lwsboot run --wait none --framework none {options} -- true"
    return loaded_modules(*arguments.split(), env=write_pod(root, case))


def test_every_controller_has_a_start():
    assert set(STARTS) == set(CONTROLLERS)


@pytest.mark.parametrize("name", STARTS)
def test_a_pod_loads_only_its_own_controller(tmp_path, name):
    case, options, builds_on = STARTS[name]
    assert loaded_by_start(tmp_path, case, options) == ALWAYS_LOADED | builds_on | {name}


def test_a_pod_without_a_group_loads_no_controller(tmp_path):
    assert loaded_by_start(tmp_path, pods.pod("web")) == ALWAYS_LOADED | {"standalone", "unknown_controller"}


def test_a_leaderworkersets_pod_loads_few_lines(tmp_path):
    modules = loaded_by_start(tmp_path, lws_case(1, 2)) | {"__init__"}
    files = [REPOSITORY / f"lwsboot/core/controllers/{module}.py" for module in modules]
    assert sum(len(file.read_text().splitlines()) for file in files) <= 640


def test_a_lookup_loads_only_that_controller():
    code = f"from {PACKAGE} import CONTROLLERS as C; list(C); assert not C.get('standalone'); C['leaderworkerset']"
    assert loaded_modules("-c", code) == ALWAYS_LOADED | {"leaderworkerset"}


@pytest.mark.parametrize("name", ["leaderworkerset", "jobset", "job", "statefulset"])
def test_the_functions_that_are_imported_late_exist(name):
    """They are named in strings, which mypy can't check."""
    late_functions = [field for field in CONTROLLERS[name] if "from_api_reads" in getattr(field, "__qualname__", "")]
    assert late_functions
    for function in late_functions:
        names = inspect.getclosurevars(function).nonlocals
        assert hasattr(import_module(f"{PACKAGE}.api_reads.{names['module']}"), names["function"])
