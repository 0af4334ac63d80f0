"""The release workflow: actionlint checks it, and the steps that build run as a runner would run them."""

import shutil

import pytest
import yaml

from lwsboot import __version__
from tests.delivery.test_tools import run
from tests.support import REPOSITORY

WORKFLOW = REPOSITORY / ".github/workflows/release.yml"


def run_step(name, folder, code=0, **env):
    (step,) = [
        step for step in yaml.safe_load(WORKFLOW.read_text())["jobs"]["packages"]["steps"] if step.get("id") == name
    ]
    return run("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"], cwd=folder, code=code, **env)


def test_actionlint_accepts_it():
    run("actionlint", WORKFLOW, cwd=REPOSITORY)


@pytest.mark.parametrize(("tag", "code"), [(f"v{__version__}", 0), ("v0.0.1", 1)])
def test_the_tag_must_be_the_version(tmp_path, tag, code):
    output = tmp_path / "output"
    run_step("version", REPOSITORY, code, GITHUB_REF_TYPE="tag", GITHUB_REF_NAME=tag, GITHUB_OUTPUT=str(output))
    assert output.exists() == (code == 0)


def test_it_builds_the_wheel_and_the_chart(tmp_path):
    for name in ("lwsboot", "integrations"):
        shutil.copytree(REPOSITORY / name, tmp_path / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, tmp_path)
    run_step("build", tmp_path)
    assert sorted(path.name for path in (tmp_path / "dist").iterdir()) == [
        f"lwsboot-{__version__}-py3-none-any.whl",
        f"lwsboot-monitor-{__version__}.tgz",
    ]
