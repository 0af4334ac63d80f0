"""Every case and capture, through the code that reads a real pod."""

import shutil

import pytest

from lwsboot.core import downward
from lwsboot.core.render import json_output
from tests.support import CASES, DATA, flags_of, prepare, refused

PROBLEMS = {
    "problem-job-not-indexed": ("not Indexed", "completionMode: Indexed"),
    "problem-deployment": ("no stable index",),
    "problem-missing-size": ("size is unknown", "name: LWSBOOT_SIZE"),
    "problem-rank-beyond-size": ("rank 6", "size 3", "LWSBOOT_FIRST_ORDINAL"),
    "problem-contradiction": ("'2' by LWS_WORKER_INDEX", "'1' by label"),
    "problem-no-subdomain": ("no subdomain", "subdomain: my-service"),
    "problem-jobset-novolume": ("JobSet", "downwardAPI", "LWSBOOT_SCOPE to job"),
    "problem-jobset-size-indivisible": ("is 4", "3 Jobs"),
    "problem-hostnetwork-novolume": ("hostNetwork", "downwardAPI", "LWSBOOT_SCOPE to pod"),
}
GOOD = [name for name, case in CASES.items() if "problem" not in case["expect"]]


def test_no_case_is_left_out():
    assert {*GOOD, *PROBLEMS} == set(CASES)


@pytest.mark.parametrize("name", GOOD)
def test_identity(case_env, name):
    shown = json_output.as_json(prepare(case_env(name), **flags_of(CASES[name]["args"])))
    assert {key: shown[key] for key in CASES[name]["expect"]} == CASES[name]["expect"]


@pytest.mark.parametrize("name", GOOD)
def test_run_inside_run_changes_nothing(case_env, name):
    outer = prepare(case_env(name), "torchrun x.py", pod_ip="192.0.2.1", **flags_of(CASES[name]["args"]))
    inner = prepare(outer.environment(), outer.command)
    assert json_output.as_json(inner) == json_output.as_json(outer)
    assert inner.environment() == outer.environment()


@pytest.mark.parametrize("name", CASES)
def test_scope_pod_settles_everything(case_env, name):
    launch = prepare(case_env(name), "torchrun --standalone x.py", scope="pod")
    assert (launch.group.rank, launch.group.size, launch.wait) == (0, 1, "none")


@pytest.mark.parametrize("name", PROBLEMS)
def test_problem(case_env, name):
    with refused(*PROBLEMS[name]):
        prepare(case_env(name), **flags_of(CASES[name]["args"]))


def captured(tmp_path, name):
    source = DATA / "captures" / name
    shutil.copytree(source, tmp_path / "etc/podinfo")
    for file in ("hosts", "resolv.conf", "hostname"):
        shutil.copy(source / file, tmp_path / "etc")
    env = dict(line.split("=", 1) for line in (source / "env").read_text().splitlines())
    return {**env, "LWSBOOT_FAKE_ROOT": str(tmp_path)}


@pytest.mark.parametrize(
    ("name", "flags", "first"),
    [
        ("statefulset", {}, 0),
        ("indexed-job", {}, 0),
        ("hostname-as-fqdn", {}, 0),
        ("service-links-vllm", {}, 0),
        ("statefulset-ordinals-start-5", {"first_ordinal": 5}, 5),
        ("host-network", {"subdomain": "peers"}, 0),
    ],
)
def test_capture(tmp_path, name, flags, first):
    group = prepare(captured(tmp_path, name), size=3, **flags).group
    assert group.rank == 1
    assert [peer.name for peer in group.members] == [
        f"worker-{first + n}.peers.demo.svc.cluster.local" for n in range(3)
    ]


def test_nasty_annotations_are_read_as_the_kubelet_wrote_them(tmp_path):
    launch = prepare(captured(tmp_path, "nasty-annotations"))
    annotations = launch.pod.annotations
    assert launch.group.controller == "standalone"
    assert annotations["control"] == "nul\0 soh\1 bel\a bs\b tab\t vt\v ff\f esc\x1b[0m del\x7f"
    assert annotations["looks-like-a-line"] == 'x"\nother="y'
    assert annotations["non-printable-unicode"].endswith("bom\ufeff tag\U000e0001")
    assert downward.render(annotations).encode() == (DATA / "captures/nasty-annotations/annotations").read_bytes()
