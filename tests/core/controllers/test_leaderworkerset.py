import pytest

from tests.support import LWS, events, exports, name_of, prepare, refused

OLD_WORKER = {LWS + "subgroup-policy-type": None}


def test_exports(case_env):
    env = exports(prepare(case_env("lws-excluded-scope-workers"), scope="subgroup"))
    assert (
        env.items()
        >= {
            "LWSBOOT_RANK": "0",
            "LWSBOOT_NUM_PODS": "2",
            "LWSBOOT_ROLE": "leader",
            "LWSBOOT_LEADER": "my-lws-0-3.my-lws.default.svc.cluster.local",
            "LWSBOOT_GROUP_INDEX": "0",
            "LWSBOOT_SUBGROUP_INDEX": "1",
            "LWSBOOT_SUBGROUP_RANK": "0",
            "LWSBOOT_SUBGROUP_SIZE": "2",
            "LWS_GROUP_SIZE": "5",
            "LWS_WORKER_INDEX": "3",
        }.items()
    )


def test_the_oldest_lws_gets_the_newer_variables(case_env):
    env = exports(prepare(case_env("lws-v02-no-env")))
    assert (env["LWS_LEADER_ADDRESS"], env["LWS_GROUP_SIZE"], env["LWS_WORKER_INDEX"]) == (
        "legacy-1.legacy.default",
        "3",
        "2",
    )


def test_group_index_without_a_volume(case_env):
    assert exports(prepare(case_env("lws-digits-leader-novolume")))["LWSBOOT_GROUP_INDEX"] == "1"


def test_volcano_pod_group(case_env):
    assert exports(prepare(case_env("lws-volcano")))["LWSBOOT_POD_GROUP"].startswith("gang-1-")


def test_a_hash_leader_keeps_its_index_as_text_and_a_second_name_for_workers(case_env):
    launch = prepare(case_env("lws-hash-leader"))
    assert len(exports(launch)["LWSBOOT_GROUP_INDEX"]) == 40
    assert launch.group.members[1].other_name == "serve-5dd544f6db-g7fhz-1.serve.default.svc.cluster.local"


def test_an_ip_as_leader_address_falls_back_to_the_labels(case_env):
    launch = prepare(case_env("lws-hash-leader", env={"LWS_LEADER_ADDRESS": "198.51.100.53"}))
    assert launch.group.leader.name == "serve-9a11ba11.serve.default.svc.cluster.local"
    assert launch.environment()["LWS_LEADER_ADDRESS"] == "198.51.100.53"


def test_tpu_variables_stay_and_workers_are_numbered_alone(case_env):
    env = case_env("lws-tpu-cpu-leader")
    launch = prepare(env, scope="workers", framework="jax")
    assert exports(launch)["JAX_PROCESS_ID"] == env["TPU_WORKER_ID"] == "0"
    assert not [name for name in launch.env if name.startswith("TPU")]


def test_a_leader_outside_the_scope_says_so(case_env):
    launch = prepare(case_env("lws-excluded-leader"), scope="workers", size=4)
    assert (launch.group.size, events(launch)) == (1, ["outside-scope"])


def test_a_policy_that_a_worker_cannot_see_is_asked_for(case_env):
    env = case_env("lws-excluded-worker", annotations=OLD_WORKER)
    with refused("can't see whether the leader belongs to subgroup 0", "LWSBOOT_SUBGROUP_POLICY"):
        prepare(env, scope="subgroup")
    assert "LWSBOOT_SUBGROUP_RANK" not in prepare(env).env
    told = prepare(env, scope="subgroup", subgroup_policy="LeaderExcluded")
    assert (told.group.size, events(told)) == (2, [])


def test_an_old_label_for_subgroups_of_one_is_reported(case_env):
    assert events(prepare(case_env("lws-v09-subgroup-one"))) == ["subgroup-label"]
    assert events(prepare(case_env("lws-subgroup-one"))) == []


@pytest.mark.parametrize(
    ("name", "changes", "flags", "fragment"),
    [
        ("lws-worker", {"env": {"LWS_GROUP_SIZE": "5"}}, {}, "'5' by LWS_GROUP_SIZE, but '4'"),
        ("lws-worker", {}, {"size": 3}, "--size is 3"),
        ("lws-worker", {}, {"subdomain": "other"}, "'other' by --subdomain"),
        ("lws-worker", {}, {"scope": "subgroup"}, "subGroupPolicy"),
        ("lws-worker", {}, {"scope": "job"}, "group, subgroup, workers"),
        ("lws-worker", {"labels": {LWS + "group-index": "1"}}, {}, "the leader is"),
        ("lws-novolume-worker", {}, {"scope": "subgroup"}, "downwardAPI"),
        ("lws-novolume-worker", {"env": {"LWS_WORKER_INDEX": "9"}}, {}, "'10' by the hostname"),
        ("lws-novolume-worker", {"env": {"LWS_WORKER_INDEX": "0"}}, {}, "the hostname"),
        ("lws-novolume-worker", {"env": {"LWS_GROUP_SIZE": "10"}}, {}, "rank 10"),
        ("lws-novolume-worker", {"env": {"LWS_GROUP_SIZE": None}}, {}, "the group size"),
        ("lws-novolume-worker", {"env": {"LWS_GROUP_SIZE": "1_2"}}, {}, "whole number"),
        ("lws-novolume-worker", {"env": {"LWS_GROUP_SIZE": "999999999999"}}, {}, "131072"),
        ("lws-novolume-worker", {"env": {"LWS_LEADER_ADDRESS": "sglang-1"}}, {}, "<leader>.<subdomain>"),
        ("lws-novolume-worker", {"env": {"LWS_LEADER_ADDRESS": "a.b.c\nd"}}, {}, "not a DNS name"),
        ("lws-hostnetwork-novolume", {"env": {"LWS_WORKER_INDEX": None}}, {}, "worker index"),
        ("lws-subgroup-even", {"labels": {LWS + "subgroup-index": "0"}}, {}, "the subgroup is '0'"),
        ("lws-subgroup-even", {"annotations": {LWS + "subgroup-size": "3"}}, {}, "divides neither"),
        ("lws-excluded-worker", {}, {"subgroup_policy": "LeaderWorker"}, "the subgroup policy"),
    ],
)
def test_contradictions(case_env, name, changes, flags, fragment):
    with refused(fragment):
        prepare(case_env(name, **changes), **flags)


def test_peers_are_left_out_past_the_kernels_limit(launch):
    large = launch(size=65536)
    assert "LWSBOOT_PEERS" not in large.env and "peers-omitted" in events(large)
    assert large.group.members[-1].name == name_of(65535)
