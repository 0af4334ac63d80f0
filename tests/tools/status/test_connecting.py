"""The kubeconfig, the ways in which it or the server may fail, and what is asked of the server."""

import base64
import json
import re
import shlex
import subprocess
import sys

import pytest
import yaml

from tests.support import REPOSITORY, free_port, lwsboot
from tests.tools.status.cluster import unschedule


def assert_refused(done, words):
    cause, *fix = done.stderr.splitlines()
    assert (done.returncode, done.stdout, len(fix)) == (2, "", 1), done
    assert words in cause
    assert "t0ken" not in done.stderr


def test_without_a_kubeconfig(tmp_path):
    assert_refused(lwsboot("status", env={"HOME": str(tmp_path)}), "there is no kubeconfig")
    assert_refused(lwsboot("status", "--kubeconfig", tmp_path / "absent"), "there is no kubeconfig at")


def test_without_the_extra():
    code = "import sys; sys.modules['kubernetes'] = None; from lwsboot.__main__ import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "status"], capture_output=True, text=True)
    assert_refused(done, "needs the kubernetes client")
    extra = re.search(r"(?m)^kubernetes = (.*)", (REPOSITORY / "pyproject.toml").read_text())[1]
    assert shlex.split(done.stderr.partition("pip install")[2]) == json.loads(extra)


def test_nothing_advises_a_package_name_that_the_project_does_not_own():
    names = ("lwsboot", "docs", "examples", "integrations", "images")
    files = [*REPOSITORY.glob("*.*"), *(path for name in names for path in (REPOSITORY / name).rglob("*.*"))]
    advice = re.compile(rb"(pip|pipx|uv tool|uv) (install|add)( -\S+)* ['\"]?lwsboot\b|uvx lwsboot|\blwsboot\[\w")
    assert [
        path for path in files if path.is_file() and path.suffix != ".pyc" and advice.search(path.read_bytes())
    ] == []


def plugin(*command):
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": command[0], "args": [*command[1:]]}}


@pytest.mark.parametrize(
    ("section", "changes", "words"),
    [
        ("user", {"token": "expired"}, "refuses the credentials (401)"),
        ("user", {"token": None, **plugin("sh", "-c", "echo log in first >&2; exit 1")}, "log in first"),
        ("user", {"token": None, **plugin("no-such-plugin")}, "no-such-plugin"),
        ("user", {"client-certificate-data": "bm8=", "client-key-data": "bm8="}, "can't use"),
        ("cluster", {"certificate-authority": None}, "isn't trusted"),
        ("cluster", {"certificate-authority": "absent.crt"}, "absent.crt"),
        ("cluster", {"server": "closed"}, "Connection refused"),
        ("cluster", {"server": None}, "has no server"),
        ("context", {"cluster": "other"}, "other"),
    ],
)
def test_a_kubeconfig_that_does_not_work(cluster, section, changes, words):
    entry = cluster.config[section + "s"][0]
    entry[section] = {key: value for key, value in (entry[section] | changes).items() if value}
    if changes.get("server"):
        entry[section]["server"] = f"https://127.0.0.1:{free_port()}"
    cluster.save()
    assert_refused(cluster.status(), words)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "sets no current context"),
        ("users:\n- user: {token: t0ken\n", "its YAML is broken"),
        ("just t0ken", "is not a kubeconfig"),
        ("users: [{user: {token: t0ken}}]", "can't use"),
        ("current-context: gone", "has no context 'gone'"),
    ],
)
def test_a_broken_kubeconfig(cluster, text, words):
    cluster.kubeconfig.write_text(text)
    assert_refused(cluster.status(), words)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_kubeconfig_as_windows_saves_it(cluster, encoding):
    cluster.group(2)
    cluster.kubeconfig.write_text(cluster.kubeconfig.read_text(), encoding, newline="\r\n")
    assert "StatefulSet t in team: running" in cluster.status().stdout


def test_of_several_kubeconfigs_the_first_wins(cluster, tmp_path):
    cluster.group(2)
    (tmp_path / "empty").touch()
    other = {"name": "other", "context": {"cluster": "test", "user": "me", "namespace": "elsewhere"}}
    later = {"current-context": "other", "contexts": [other], "users": [{"name": "me", "user": {"token": "wrong"}}]}
    (tmp_path / "later").write_text(yaml.safe_dump(later))
    paths = ":".join(str(tmp_path / name) for name in ("absent", "empty", "kubeconfig", "later"))
    assert cluster.status(KUBECONFIG=paths).returncode == 0
    assert "/namespaces/team/" in cluster.server.requests[0]
    cluster.server.requests.clear()
    cluster.status("--context", "other", KUBECONFIG=paths)
    assert "/namespaces/elsewhere/" in cluster.server.requests[0]
    assert_refused(cluster.status("--context", "otter", KUBECONFIG=paths), "(did you mean other?)")


def test_no_key_stays_in_a_file(cluster, tmp_path):
    settings = cluster.config["clusters"][0]["cluster"]
    certificate = (tmp_path / settings.pop("certificate-authority")).read_bytes()
    settings["certificate-authority-data"] = base64.b64encode(certificate).decode()
    cluster.save()
    (temporary := tmp_path / "temporary").mkdir()
    reply, seen = cluster.server.reply, []
    cluster.server.reply = lambda path: (seen.extend(temporary.iterdir()), reply(path))[1]
    assert cluster.status(TMPDIR=str(temporary)).returncode == 0
    assert cluster.server.requests
    assert seen == []


def test_a_token_that_expires_in_between_is_fetched_again(cluster, tmp_path):
    answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "t0ken"}}
    cluster.config["users"][0]["user"] = plugin("sh", "-c", f"echo >> {tmp_path}/calls; echo '{json.dumps(answer)}'")
    cluster.save()
    reply = cluster.server.reply
    cluster.server.reply = lambda path: (401, {}, {}) if len(cluster.server.requests) == 2 else reply(path)
    assert cluster.status().returncode == 0
    assert (tmp_path / "calls").read_text() == "\n\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["trian"], "there is no workload 'trian' in the namespace team (did you mean train?)"),
        (["job/train"], "there is no Job 'train'"),
        (["lws/train"], "the CRD of leaderworkerset.x-k8s.io/v1 isn't installed"),
        (["disaggregatedset/train"], "this cluster has no DisaggregatedSet"),
        (["jobsett/train"], "there is no kind 'jobsett' (did you mean jobset?)"),
        (["sts/"], "can't be an object's name"),
        (["a,b=c"], "can't be an object's name"),
        (["-n", "../secrets"], "can't be a namespace's name"),
        (["-n", "absent"], "there is no namespace absent"),
        (["--patience", "soon"], "--patience is 'soon'"),
        (["trian", "--wait"], "there is no workload 'trian'"),
    ],
)
def test_what_is_not_there(cluster, arguments, words):
    cluster.group(2, "train")
    assert_refused(cluster.status(*arguments), words)


@pytest.mark.parametrize(("reply", "words"), [((200, b"<html>", {}), "as an API server"), ((500, {}, {}), "500")])
def test_a_server_that_is_out_of_order(cluster, reply, words):
    cluster.server.reply = lambda path: reply
    assert_refused(cluster.status(), words)


@pytest.mark.parametrize("name", ["t", "sts/t", "StatefulSet/t", "statefulsets.apps/t"])
def test_names_as_kubectl_takes_them(cluster, name):
    cluster.group(2)
    cluster.group(2, "other")
    assert [group["name"] for group in cluster.report(name)["groups"]] == ["t"]


def test_a_name_may_be_the_owners(cluster):
    cluster.group(2)
    cluster.items["statefulsets"][0]["metadata"]["ownerReferences"] = [{"kind": "Other", "name": "whole"}]
    assert [group["name"] for group in cluster.report("whole")["groups"]] == ["t"]


def test_one_pod_alone_is_shown_only_by_name(cluster):
    cluster.group(1)
    assert (len(cluster.report()["groups"]), len(cluster.report("t")["groups"])) == (0, 1)
    assert cluster.picture().startswith("No LeaderWorkerSet, ")


def test_requests_do_not_grow_with_the_pods(cluster):
    def requests(groups, size):
        for items in cluster.items.values():
            items.clear()
        for index in range(groups):
            pods = cluster.group(size, f"t{index}", env=[{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s"}}}])
            if index % 2:
                unschedule(pods[1])
        cluster.server.requests.clear()
        report = cluster.report()
        assert (
            sum(pod["stage"] != "not-created" for group in report["groups"] for pod in group["pods"]) == groups * size
        )
        assert "only 24 logs were read" in str(report["not_checked"])
        return list(cluster.server.requests)

    few, many = requests(40, 4), requests(80, 16)
    assert len([each for each in many if "continue=" not in each]) == len(few)
    assert sum("continue=" in each for each in many) == 2
    assert all("labelSelector=" in each and "limit=500" in each for each in many if "/pods?" in each)
    assert not any("secrets" in each for each in many)


def test_without_the_pods_the_state_is_not_known(cluster):
    cluster.group(2)
    cluster.forbidden = {"pods"}
    done = cluster.status()
    assert done.returncode == 2
    assert done.stdout.splitlines() == [
        "not checked: reading pods is forbidden",
        "not checked: the state of StatefulSet t isn't known without its pods",
    ]
