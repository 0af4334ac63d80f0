import pytest

from tests.support import exports, prepare, refused


@pytest.mark.parametrize(
    ("name", "leader"),
    [("statefulset-tensorflow", "tf-worker-0.tensorflow.default"), ("job-indexed", "pretrain-0.pretrain-svc.default")],
)
def test_lws_variables_on_other_controllers(case_env, name, leader):
    env = exports(prepare(case_env(name), size=4))
    assert (env["LWS_GROUP_SIZE"], env["LWS_WORKER_INDEX"], env["LWS_LEADER_ADDRESS"]) == ("4", "2", leader)


@pytest.mark.parametrize(
    ("name", "changes", "flags", "fragment"),
    [
        ("statefulset-ordinals-start", {}, {"first_ordinal": 7}, "below the first ordinal 7"),
        ("statefulset-tensorflow", {"labels": {"apps.kubernetes.io/pod-index": "1"}}, {}, "the ordinal is '1'"),
        ("statefulset-tensorflow", {"env": {"LWS_GROUP_SIZE": "9"}}, {}, "LWS_GROUP_SIZE is '9'"),
        ("statefulset-tensorflow", {}, {"scope": "workers"}, "scopes of a StatefulSet"),
        ("statefulset-hostnetwork-k8s127", {}, {}, "LWSBOOT_SUBDOMAIN"),
        ("job-indexed", {"env": {"JOB_COMPLETION_INDEX": "1"}}, {}, "the completion index is '1'"),
        ("job-long-name", {}, {"size": 20000}, "63 characters"),
    ],
)
def test_contradictions(case_env, name, changes, flags, fragment):
    with refused(fragment):
        prepare(case_env(name, **changes), **{"size": 4, **flags})


def test_a_users_job_label_and_variable_make_no_job(case_env):
    assert (
        prepare(
            case_env("statefulset-tensorflow", labels={"job-name": "x"}, env={"JOB_COMPLETION_INDEX": "2"}), size=3
        ).group.controller
        == "statefulset"
    )


def test_a_group_of_one_needs_no_subdomain(case_env):
    env = case_env("problem-no-subdomain", hostname="isolated-0", podinfo=False, env={"JOB_COMPLETION_INDEX": "0"})
    assert prepare(env, size=1).group.size == 1
