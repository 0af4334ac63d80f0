import pytest

from tests.support import events, exports, prepare, refused


def test_outside_a_pod(tmp_path):
    launch = prepare({"LWSBOOT_FAKE_ROOT": str(tmp_path)}, "vllm serve m -tp 8")
    assert (launch.group.controller, launch.wait, events(launch)) == ("standalone", "none", ["standalone"])
    assert [exports(launch)[name] for name in ("LWS_GROUP_SIZE", "LWS_WORKER_INDEX", "LWS_LEADER_ADDRESS")] == [
        "1",
        "0",
        "localhost",
    ]
    assert launch.command == ("vllm", "serve", "m", "-tp", "8")


def test_hosts_wired_up_by_hand_are_left_alone(tmp_path):
    command = "vllm serve m -tp 2 --nnodes 2 --node-rank 1 --master-addr other"
    assert prepare({"LWSBOOT_FAKE_ROOT": str(tmp_path)}, command).command == tuple(command.split())


@pytest.mark.parametrize("podinfo", [True, False])
def test_a_deployment_pod_whose_suffix_is_all_digits(case_env, podinfo):
    host = "web-98cb9cb979-24567"
    hosts = f"# Kubernetes-managed hosts file.\n192.0.2.1\t{host}" + (
        f".web.default.svc.cluster.local\t{host}" if podinfo else ""
    )
    assert (
        prepare(case_env("problem-deployment", hostname=host, etc_hosts=hosts, podinfo=podinfo)).group.controller
        == "standalone"
    )


@pytest.mark.parametrize(
    ("name", "podinfo", "fragment"),
    [
        ("problem-job-not-indexed", True, "not Indexed"),
        ("problem-job-not-indexed", False, "no index"),
        ("statefulset-novolume", False, "size"),
    ],
)
def test_signs_of_a_group_are_errors_even_without_a_size(case_env, name, podinfo, fragment):
    with refused(fragment):
        prepare(case_env(name, podinfo=podinfo))
