import json

import pytest

from tests.support import exports, name_of, prepare, refused

SECOND = "jobset-second-replicatedjob"


def config(launch):
    return json.loads(exports(launch)["TF_CONFIG"])


def test_workers_by_ordinal_with_the_pods_own_domain(case_env):
    peers = [f"vllm6-0{suffix}.vllm6.infer.svc.prod.k8s.example.org:2222" for suffix in ("", "-1")]
    made = prepare(case_env("lws-ipv6-custom-domain"), framework="tensorflow")
    assert config(made) == {"cluster": {"worker": peers}, "task": {"type": "worker", "index": 1}}


def test_roles_in_rank_order_and_the_evaluator_in_its_own_config_only(launch):
    launches = [
        launch(None, rank, 6, framework="tensorflow", tf_roles="chief,ps=2,worker,evaluator") for rank in range(6)
    ]
    tasks = [tuple(config(each)["task"].values()) for each in launches]
    assert tasks == [("chief", 0), ("ps", 0), ("ps", 1), ("worker", 0), ("worker", 1), ("evaluator", 0)]
    assert ["evaluator" in config(each)["cluster"] for each in launches] == [False] * 5 + [True]
    assert config(launches[0])["cluster"]["ps"] == [f"{name_of(1)}:2222", f"{name_of(2)}:2222"]
    assert [len(each.awaited) for each in launches] == [5, 0, 0, 0, 0, 0]


def test_roles_by_replicated_job(case_env):
    made = prepare(
        case_env(SECOND), scope="jobset", jobs="driver=3x1,workers=2x3", framework="tensorflow", tf_roles="ps=driver"
    )
    assert config(made)["task"] == {"type": "worker", "index": 3}
    assert {role: len(each) for role, each in config(made)["cluster"].items()} == {"ps": 3, "worker": 6}
    with refused("driver has no TensorFlow role"):
        prepare(case_env(SECOND), scope="jobset", jobs="driver=3x1,workers=2x3", framework="tensorflow")


@pytest.mark.parametrize(
    ("roles", "fragment"),
    [
        ("ps=4", "4 pods, but the group has 3"),
        ("ps=1,worker=1", "2 pods"),
        ("chief=2", "one chief"),
        ("ps=3", "worker"),
        ("ps=x", "not a replicatedJob"),
    ],
)
def test_roles_that_cannot_fit(launch, roles, fragment):
    with refused(fragment):
        launch(size=3, framework="tensorflow", tf_roles=roles)


def test_a_users_config_stays_unless_it_contradicts(launch):
    mine = '{"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": 1}}'
    assert launch(framework="tensorflow", env={"TF_CONFIG": mine}).environment()["TF_CONFIG"] == mine
    with refused("task.index in TF_CONFIG is '1'"):
        launch(rank=0, framework="tensorflow", env={"TF_CONFIG": mine})


def test_a_config_past_the_kernels_limit_fails_before_the_wait(launch):
    with refused("TF_CONFIG", "128 KiB"):
        launch(size=5000, framework="tensorflow")


def test_a_users_config_needs_no_roles(case_env):
    env = {**case_env(SECOND), "TF_CONFIG": "{}"}
    assert "TF_CONFIG" not in prepare(env, scope="jobset", jobs="driver=3x1,workers=2x3", framework="tensorflow").env
