"""Helm, Kustomize, kubectl, pre-commit and GitHub's action each run lwsboot, as docs/guides/delivery.md shows."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from lwsboot import api
from tests.support import REPOSITORY
from tests.support.manifests import container, job, lws
from tests.tools.support import text_of

PAGE = (REPOSITORY / "docs/guides/delivery.md").read_text()
PLAIN = text_of(job("train", 2, {**container("torchrun", "train.py"), "subdomain": None}))
BROKEN = text_of(lws("train", 2, container("torchrun", "--nnodes=3", "train.py")))


def block(start):
    """The page's own example."""
    return next(each for each in re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL) if start in each)


def run(*command, cwd=None, code=0, stdin=None, **env):
    done = subprocess.run(command, cwd=cwd, env={**os.environ, **env}, input=stdin, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def assert_one_job(text):
    plan = api.plan(text=text)
    assert [(pod.identity.rank, pod.env["PET_NNODES"], pod.preview) for pod in plan.pods] == [
        (0, "2", False),
        (1, "2", False),
    ]
    assert not plan.findings and "my-lwsboot:1" in text


@pytest.mark.parametrize(("folder", "version"), [("helm3", "v3."), ("current", "v4.")])
def test_helm(tmp_path, folder, version):
    env = {f"HELM_{name}_HOME": str(tmp_path / name) for name in ("CACHE", "CONFIG", "DATA")}
    env["PATH"] = f"{Path(os.environ['DELIVERY_TOOLS'], folder, 'bin')}:{os.environ['PATH']}"
    assert run("sh", "-c", "helm version --short", **env).stdout.startswith(version)
    chart = {"Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}", "values.yaml": "size: 2"}
    write(tmp_path / "chart", {**chart, "templates/job.yaml": PLAIN.replace(": 2", ": {{ .Values.size }}")})
    if version == "v4.":
        run("sh", "-c", block("helm plugin install"), cwd=REPOSITORY, **env)
    line = block("--post-renderer").replace("helm install", "helm template")
    assert_one_job(run("sh", "-c", line, cwd=tmp_path, **env).stdout)
    write(tmp_path / "chart", {"templates/job.yaml": BROKEN})
    assert "the group has 2 pods" in run("sh", "-c", line, cwd=tmp_path, code=1, **env).stderr


def test_kustomize(tmp_path):
    names = {"kustomization.yaml": "transformers:", "inject.yaml": "kind: Inject", "plan.yaml": "kind: Plan"}
    write(tmp_path, {name: block(start) for name, start in names.items()} | {"job.yaml": PLAIN})
    line = block("kustomize build")
    built = run("sh", "-c", line, cwd=tmp_path).stdout
    assert_one_job(built)
    assert [each["kind"] for each in yaml.safe_load_all(built)].count("Service") == 1
    assert "config.kubernetes.io" not in built
    write(tmp_path, {"job.yaml": BROKEN, "kustomization.yaml": "{resources: [job.yaml], transformers: [plan.yaml]}"})
    assert "LeaderWorkerSet train: error: --nnodes is '3'" in run("sh", "-c", line, cwd=tmp_path, code=1).stderr


def test_kubectl(tmp_path):
    write(tmp_path, {"job.yaml": PLAIN, "broken.yaml": BROKEN})
    assert_one_job(run("kubectl", "lwsboot", "inject", "job.yaml", "--image", "my-lwsboot:1", cwd=tmp_path).stdout)
    planned = run("kubectl", "lwsboot", "plan", "broken.yaml", "-o", "json", cwd=tmp_path, code=1)
    assert "flag-conflict" in [each["code"] for each in json.loads(planned.stdout)["findings"]]
    assert "`kubectl lwsboot plan --help`" in run("kubectl", "lwsboot", "plan", code=2).stderr


def commit_all(folder):
    run("git", "init", "-q", cwd=folder)
    run("git", "add", "-A", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "test", cwd=folder)
    return run("git", "rev-parse", "HEAD", cwd=folder).stdout.strip()


@pytest.fixture
def source(tmp_path):
    """The working tree as a repository of its own."""
    folder = tmp_path / "source"
    shutil.copytree(REPOSITORY / "lwsboot", folder / "lwsboot", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "action.yml", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, folder)
    return folder


def test_pre_commit(tmp_path, source):
    config = yaml.safe_load(block("repos:"))
    config["repos"][0] |= {"repo": str(source), "rev": commit_all(source)}
    project, home = tmp_path / "project", str(tmp_path / "home")
    others = {"chart/templates/job.yaml": "kind: {{ .Values.kind }}\n{{ end }}", "settings.yml": "a: b"}
    write(project, {".pre-commit-config.yaml": yaml.safe_dump(config), "job.yaml": BROKEN, **others})
    commit_all(project)
    failed = run("pre-commit", "run", "--all-files", cwd=project, code=1, PRE_COMMIT_HOME=home)
    assert "job.yaml:" in failed.stdout and "[flag-conflict]" in failed.stdout
    assert "Passed" in run("pre-commit", "run", "--files", *others, cwd=project, PRE_COMMIT_HOME=home).stdout


def test_the_action(tmp_path, source):
    """actionlint holds the page's workflow against it. Then its script runs as a runner would run it."""
    workflow = re.sub(r"uses: \S*lwsboot\S*", "uses: ./", block("runs-on:"))
    write(source, {".github/workflows/plan.yml": workflow})
    commit_all(source)
    run("actionlint", cwd=source)
    write(source, {".github/workflows/plan.yml": workflow.replace("paths:", "path:")})
    assert 'input "path" is not defined' in run("actionlint", cwd=source, code=1).stdout

    [step] = yaml.safe_load((source / "action.yml").read_text())["runs"]["steps"]
    run("shellcheck", "--shell=bash", "-", stdin=step["run"])
    write(tmp_path, {"my jobs/job.yaml": BROKEN, "plain.yaml": PLAIN})
    inputs = {"paths": "my jobs\nplain.yaml\n", "strict": "true", "ignore": "runs-alone"}
    env = {name: inputs[re.fullmatch(r"\$\{\{ inputs\.(\w+) }}", text)[1]] for name, text in step["env"].items()}
    env |= {"RUNNER_TEMP": str(tmp_path), "GITHUB_ACTION_PATH": str(source)}
    done = run("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"], cwd=tmp_path, code=1, **env)
    assert "::error file=my jobs/job.yaml" in done.stdout and "runs-alone" not in done.stdout
