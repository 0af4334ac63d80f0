"""Imports point one way, and the middle of the pipeline does no I/O."""

import ast
import graphlib

import pytest

from tests.support import REPOSITORY

PACKAGE = REPOSITORY / "lwsboot"
PURE = [path for folder in ("model", "derive", "render") for path in sorted((PACKAGE / folder).rglob("*.py"))]
PURE += [PACKAGE / f"base/{name}.py" for name in ("encoding", "errors", "limits", "masking", "parsing", "wording")]
CALCULATING = {
    *("binascii", "collections", "difflib", "functools", "importlib", "itertools"),
    *("json", "math", "re", "shlex", "typing"),
    *(
        "contextlib",
        "copy",
        "dataclasses",
        "enum",
        "fnmatch",
        "operator",
        "posixpath",
        "tree_sitter",
        "tree_sitter_bash",
    ),
}
LAYERS = [
    *("base", "model", "derive", "render", "kube", "runtime"),
    *(
        "manifest",
        "plan",
        "lint",
        "reporting",
        "inject",
        "local",
        "status",
        "api",
        "bundle",
        "cli",
        "__main__",
    ),
]
ALSO_PURE = {"socket.AF_INET", "socket.AF_INET6", "socket.inet_pton"}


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
def test_the_middle_is_pure(path):
    allowed = set(map(module_name, PURE))
    for name in imports(path):
        assert name.partition(".")[0] in CALCULATING or name in ALSO_PURE or home(name) in allowed, name
    used = {node.id for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Name)}
    assert not used & {"open", "print", "input"}


def imported_modules(module):
    return {home(name) for name in imports(MODULES[module]) if name.startswith("lwsboot.")} - {module}


def test_imports_point_to_earlier_folders():
    def layer(module):
        return LAYERS.index(module.split(".")[1])

    pairs = [(user, used) for user in MODULES.keys() - {"lwsboot"} for used in imported_modules(user) - {"lwsboot"}]
    assert [(user, used) for user, used in pairs if layer(used) > layer(user)] == []


def test_there_is_no_cycle():
    graphlib.TopologicalSorter({module: imported_modules(module) for module in MODULES.keys() - {"lwsboot"}}).prepare()


def test_only_a_kinds_own_module_and_rules_know_its_type():
    general = [module for module in MODULES if not module.startswith(("lwsboot.manifest.kinds", "lwsboot.lint"))]
    used = {
        each for module in general for each in imported_modules(module) if each.startswith("lwsboot.manifest.kinds.")
    }
    assert used == {"lwsboot.manifest.kinds.contract"}
