"""A copy of lwsboot gets each module of toys/ and one table line for it, and nothing else."""

import json
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.support import PATH, REPOSITORY, lws_case, write_pod
from tests.tools.status.cluster import unschedule

ADDITIONS = {  # The new module, the file with the table, and the new line in it.
    "framework": ("core/frameworks/chirp.py", "core/framework_table.py", '"chirp": ("chirp",),'),
    "controller": (
        "core/controllers/flock.py",
        "core/controllers/__init__.py",
        '"flock": lambda pod: "FLOCK_PLACE" in pod.env,',
    ),
    "kind": ("tools/manifest/kinds/flock.py", "tools/manifest/kinds/__init__.py", '"flock",'),
    "rule": ("tools/lint/birds.py", "tools/lint/__init__.py", '"birds",'),
    "gate": (
        "agent/gates/dawn.py",
        "core/gates.py",
        'Gate("dawn", lambda launch: launch.group.controller == "flock", lambda launch: "dawn"),',
    ),
}


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    root = tmp_path_factory.mktemp("extended")
    shutil.copytree(REPOSITORY / "lwsboot", root / "lwsboot", ignore=shutil.ignore_patterns("__pycache__"))
    for toy, (path, table_path, line) in ADDITIONS.items():
        module = root / "lwsboot" / path
        shutil.copy(REPOSITORY / f"tests/toys/{toy}.py", module)
        table = root / "lwsboot" / table_path
        end = r"\n\}" if toy == "framework" else r"\n\)"
        place = r"(?m)^_TABLE.*\{$" if toy == "controller" else rf"(?ms)^_?TABLE\b.*?(?={end})"  # First, or last.
        text, count = re.subn(place, rf"\g<0>\n    {line}", table.read_text(), count=1)
        assert count == 1
        table.write_text(text)
    (root / "chirp").write_text('#!/bin/sh\necho "chirp $* to $CHIRP_LEADER"\n')
    (root / "chirp").chmod(0o755)

    def run(*arguments, stdin=None, env=None, python=("-m", "lwsboot")):
        env = {"PATH": f"{root}:{PATH}", "PYTHONPATH": str(root), **(env or {})}
        command = [sys.executable, *python, *map(str, arguments)]
        done = subprocess.run(command, cwd=root, env=env, input=stdin, capture_output=True, text=True, timeout=120)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


def flock(birds):
    bird = {"spec": {"containers": [{"name": "main", "image": "my-image:1", "command": ["chirp", "loudly"]}]}}
    spec = {"birds": birds, "nest": {"bird": bird}}
    return yaml.safe_dump({"apiVersion": "toys.example/v1", "kind": "Flock", "metadata": {"name": "f"}, "spec": spec})


def test_run(extended, tmp_path):
    case = lws_case(1, 2) | {"labels": {}, "annotations": {}, "env": {"FLOCK_PLACE": "1", "FLOCK_BIRDS": "2"}}
    done = extended("run", "--wait", "none", "--", "chirp", env=write_pod(tmp_path, case))
    assert done.stdout == "chirp --voice 1 to bird0.llm.ml.svc.cluster.local:7100\n"
    assert "the sun is up" in done.stderr
    wrong = extended("run", "--wait", "none", "--", "chirp", "--voice", "7", env=write_pod(tmp_path, case))
    assert wrong.returncode == 2 and "this pod has rank 1" in wrong.stderr


def test_plan(extended):
    done = extended("plan", "-", "-o", "json", stdin=flock(3))
    plan = json.loads(done.stdout)
    assert [(pod["name"], pod["controller"], pod["command"]) for pod in plan["pods"]] == [
        (f"bird{place}", "flock", ["chirp", "loudly", "--voice", str(place)]) for place in range(3)
    ]
    assert (done.returncode, [each["code"] for each in plan["findings"]]) == (1, ["odd-flock", "runs-alone"])
    assert extended("plan", "-", "--ignore", "odd-flock", stdin=flock(3)).returncode == 0
    assert "and dawn" in extended("plan", "-", stdin=flock(2)).stdout
    assert "unknown-field" in extended("plan", "-", stdin=flock(2).replace("birds", "birbs")).stdout


def test_inject(extended):
    injected = extended("inject", "--image", "my-lwsboot:1", stdin=flock(2)).stdout
    (main,) = yaml.safe_load(injected)["spec"]["nest"]["bird"]["spec"]["containers"]
    assert main["command"] == ["/lwsboot/bin/lwsboot", "run", "--", "chirp", "loudly"]
    assert extended("plan", "-", stdin=injected).stdout.splitlines()[-1].startswith("No findings.")
    assert "has no mate" in extended("inject", stdin=flock(3)).stderr


def test_local(extended, tmp_path):
    (tmp_path / "f.yaml").write_text(flock(2))
    for source in (
        ("--yes", "-f", tmp_path / "f.yaml"),
        ("--controller", "flock", "--size", 2, "--", "chirp", "loudly"),
    ):
        heard = re.findall(r"chirp loudly --voice (\d) to 127\.0\.0\.1:(\d+)", extended("local", *source).stdout)
        (port,) = {port for _, port in heard}
        assert sorted(voice for voice, _ in heard) == ["0", "1"] and port != "7100"


def test_status(extended, cluster):
    cluster.add("flocks", yaml.safe_load(flock(2)))
    for place, pod in enumerate(cluster.group(2)):
        pod["metadata"] |= {"name": f"bird{place}", "labels": {}, "ownerReferences": [{"kind": "Flock", "name": "f"}]}
    unschedule(pod)
    (group,) = json.loads(extended("status", "flock/f", "--kubeconfig", cluster.kubeconfig, "-o", "json").stdout)[
        "groups"
    ]
    assert [(each["name"], each["stage"]) for each in group["pods"]] == [
        ("bird0", "running"),
        ("bird1", "unschedulable"),
    ]
    assert group["verdict"]["pod"] == "bird1"


def test_the_rule_brings_its_kinds_and_examples(extended):
    code = """if True:
        from lwsboot import api
        from lwsboot.tools import lint
        rule = lint.RULES["odd-flock"]
        texts = rule.example.broken_manifest(), rule.example.fixed_manifest()
        print(rule.kinds, *([each.code for each in api.plan(text=text).errors] for text in texts))
    """
    assert extended(python=("-c", code)).stdout == "['Flock'] ['odd-flock'] []\n"
