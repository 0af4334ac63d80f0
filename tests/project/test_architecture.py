"""Imports point one way, the core does no I/O, and a pod needs none of the tools."""

import ast
import graphlib
import shutil
import subprocess
import sys
from collections import defaultdict

import pytest

from tests.support import PATH, REPOSITORY

PACKAGE = REPOSITORY / "lwsboot"
PURE = [path for path in sorted((PACKAGE / "core").rglob("*.py")) if path.parent.name != "system"]
CALCULATING = {
    *("binascii", "collections", "contextlib", "copy", "dataclasses", "difflib", "enum", "fnmatch", "functools"),
    *("importlib", "itertools", "json", "math", "operator", "posixpath", "re", "shlex", "typing"),
    *("tree_sitter", "tree_sitter_bash", "yaml"),  # These only parse text that they are given.
}
ALSO_PURE = {"socket.AF_INET", "socket.AF_INET6", "socket.inet_pton"}
MAY_IMPORT = {
    "core": set(),
    "agent": {"core"},
    "tools": {"core"},
    "bundle": {"core", "agent"},
    "api": {"core", "agent", "tools"},
    "cli": {"core", "agent", "tools", "bundle"},
    "__main__": {"core", "cli"},
}
TOOLS_IN_ORDER = ["manifest", "plan", "lint", "reporting", "inject", "local", "status", "stacks", "monitor"]


def module_name(path):
    return ".".join(path.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


def imports(path):
    """Late ones too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def home(name):
    return name if name in MODULES else name.rpartition(".")[0]


@pytest.mark.parametrize("path", PURE, ids=module_name)
def test_the_core_is_pure(path):
    allowed = set(map(module_name, PURE))
    for name in imports(path):
        assert name.partition(".")[0] in CALCULATING or name in ALSO_PURE or home(name) in allowed, name
    used = {node.id for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Name)}
    assert not used & {"open", "print", "input"}


def imported_modules(module):
    return {home(name) for name in imports(MODULES[module]) if name.startswith("lwsboot.")} - {module}


def all_imports():
    return [(user, used) for user in MODULES.keys() - {"lwsboot"} for used in imported_modules(user) - {"lwsboot"}]


def test_agent_and_tools_import_core_and_never_each_other():
    def is_allowed(user, used):
        users_part, used_part = user.split(".")[1], used.split(".")[1]
        return users_part == used_part or used_part in MAY_IMPORT[users_part]

    assert [pair for pair in all_imports() if not is_allowed(*pair)] == []


def test_a_tool_imports_only_earlier_tools():
    def position(module):
        return TOOLS_IN_ORDER.index(module.split(".")[2])

    pairs = [pair for pair in all_imports() if all(module.startswith("lwsboot.tools.") for module in pair)]
    assert [(user, used) for user, used in pairs if position(used) > position(user)] == []


@pytest.mark.parametrize(
    "arguments", ["run --wait none -- sh -c torchrun", "show", "probe ready", "init --wait none --out out"]
)
def test_a_pods_commands_work_without_the_tools(tmp_path, lws_env, arguments):
    shutil.copytree(PACKAGE, tmp_path / "lwsboot", ignore=shutil.ignore_patterns("tools", "__pycache__"))
    (tmp_path / "torchrun").write_text("#!/bin/sh\n")
    (tmp_path / "torchrun").chmod(0o755)
    code = "import lwsboot.__main__ as copy, os; assert copy.__file__.startswith(os.getcwd()); copy.main()"
    env = {"PATH": f"{tmp_path}:{PATH}", **lws_env(0)}
    done = subprocess.run([sys.executable, "-c", code, *arguments.split()], cwd=tmp_path, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_a_class_name_has_one_meaning():
    """`api` has public copies of a few inner classes."""
    homes = defaultdict(list)
    for module in MODULES.keys() - {"lwsboot.api"}:
        for node in ast.parse(MODULES[module].read_text()).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def test_there_is_no_cycle():
    graphlib.TopologicalSorter({module: imported_modules(module) for module in MODULES.keys() - {"lwsboot"}}).prepare()


def test_only_a_kinds_own_module_and_rules_know_its_type():
    kinds = "lwsboot.tools.manifest.kinds"
    general = [module for module in MODULES if not module.startswith((kinds, "lwsboot.tools.lint"))]
    used = {each for module in general for each in imported_modules(module) if each.startswith(f"{kinds}.")}
    assert [module for module in used if not module.startswith(f"{kinds}.contract")] == []
