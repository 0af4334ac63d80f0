import pytest

from tests.support import exports, prepare, refused

JOBSET = "jobset.sigs.k8s.io/"
SECOND = "jobset-second-replicatedjob"  # Job 1 of 2 in `workers`, after three other Jobs.


def both(**values):
    pairs = {JOBSET + key.replace("_", "-"): value for key, value in values.items()}
    return {"labels": pairs, "annotations": pairs}


def test_the_jobs_index_is_apart_from_the_completion_index(case_env):
    env = exports(prepare(case_env("jobset-three-replicas"), size=4, scope="job"))
    assert (
        env.items()
        >= {
            "JOBSET_NAME": "paralleljobs",
            "JOBSET_REPLICATED_JOB": "workers",
            "JOBSET_INDEX": "1",
            "JOBSET_RESTART_ATTEMPT": "0",
            "JOB_COMPLETION_INDEX": "2",
            "LWS_GROUP_SIZE": "12",
            "LWS_WORKER_INDEX": "6",
            "LWS_LEADER_ADDRESS": "paralleljobs-workers-0-0.paralleljobs.default",
        }.items()
    )


@pytest.mark.parametrize(
    ("coordinator", "rank", "first"),
    [
        (None, 6, ["driver-0-0", "driver-1-0"]),
        ("train-workers-1-2.train", 7, ["workers-1-2", "driver-0-0"]),
        ("train-workers-1-0.train", 0, ["workers-1-0", "driver-0-0"]),
        ("train-workers-0-1.train", 6, ["workers-0-1", "driver-0-0"]),
    ],
)
def test_the_coordinator_takes_rank_0(case_env, coordinator, rank, first):
    group = prepare(
        case_env(SECOND, **both(coordinator=coordinator)), scope="jobset", jobs="driver=3x1,workers=2x3"
    ).group
    assert (group.rank, group.size, group.me.host) == (rank, 9, "train-workers-1-0")
    assert [peer.host for peer in group.members[:2]] == [f"train-{host}" for host in first]


@pytest.mark.parametrize(
    ("flags", "fragment"),
    [
        ({}, "LWSBOOT_JOBS"),
        ({"jobs": "driver=3x1"}, "does not list"),
        ({"jobs": "driver=3x1,workers=3x3"}, "replicas of workers"),
        ({"jobs": "workers=2x3"}, "number of Jobs"),
        ({"jobs": "workers=2x3,driver=3x1"}, "Jobs before workers"),
        ({"jobs": "other=3x1,workers=2x3"}, "coordinator"),
        ({"jobs": "driver=3x1,workers=2x3", "size": 6}, "has 9 pods"),
        ({"jobs": "driver=3x999999999999,workers=2x3"}, "131072"),
    ],
)
def test_a_stale_list_of_jobs_is_caught(case_env, flags, fragment):
    with refused(fragment):
        prepare(case_env(SECOND), scope="jobset", **flags)


def test_a_size_too_small_for_this_pod(case_env):
    with refused("completion index 2", "only 2 pods"):
        prepare(case_env("jobset-three-replicas"), size=6)
