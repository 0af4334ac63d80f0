"""The commands of docs/tutorial.md, with the output that it shows.

Those of its first and last step need Docker and kind. run.sh sets up the same controller and images without them.
"""

import os
import re
import subprocess

from tests.support import PATH, REPOSITORY

PAGE = (REPOSITORY / "docs/tutorial.md").read_text()


def comparable(text, namespace):
    """Without line breaks, the pods' random suffixes, and seconds that were measured."""
    text = re.sub(r"(train-node-0-\d)-\w{5}\b", r"\1", text.replace(namespace, "default"))
    return re.sub(r"\d+\.\ds\b", "Ns", " ".join(text.split()))


def test_the_setup_is_that_of_the_tests():
    scripts = "".join((REPOSITORY / "tests/e2e" / name).read_text() for name in ("controllers.sh", "run.sh"))
    assert "jobset@" + re.search(r"jobset/releases/download/(v[\d.]+)/", PAGE)[1] in scripts
    tag, dockerfile, context = re.search(r"docker build -t (\S+) -f (\S+) (\S+)", PAGE).groups()
    assert f"build {tag} {context} -f {dockerfile}" in scripts


def test_every_command_gives_the_output_that_is_shown(ns, tmp_path):
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(ns.kubectl("config", "view", "--minify", "--flatten"))
    env = {**os.environ, "KUBECONFIG": str(kubeconfig), "PATH": f"{PATH}:{os.environ['PATH']}"}
    subprocess.run(["kubectl", "config", "set-context", "--current", "--namespace", ns.name], env=env, check=True)
    lessons = PAGE[PAGE.index("## 2.") : PAGE.index("## 7.")]
    steps = re.findall(r"(?s)```sh\n(.*?)```\n\n```text\n(.*?)```", lessons)
    assert len(steps) == lessons.count("```sh") == 8
    for commands, shown in steps:
        done = subprocess.run(
            ["bash", "-ec", commands], cwd=REPOSITORY, env=env, capture_output=True, text=True, timeout=600
        )
        for part in shown.split("\n...\n"):
            assert comparable(part, ns.name) in comparable(done.stdout, ns.name), commands + done.stdout + done.stderr
