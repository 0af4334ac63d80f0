import json

import pytest

from tests.core.controllers.pods import (
    SUFFIX,
    in_an_init_container,
    mpi_launcher,
    mpi_worker,
    on_the_host,
    pod,
    pytorch,
    tf,
    trainer,
    unlabelled,
)
from tests.support import command_of, events, exports, refused

WITH_AND_WITHOUT_LABELS = pytest.mark.parametrize("view", [lambda case: case, unlabelled], ids=["labels", "no labels"])
IN_EVERY_VIEW = pytest.mark.parametrize(
    "view",
    [lambda case: case, unlabelled, on_the_host, lambda case: on_the_host(unlabelled(case))],
    ids=["labels", "no labels", "hostNetwork", "neither"],
)


def identity(launch):
    return launch.group.controller, launch.group.rank, [peer.host for peer in launch.group.members]


def for_the_framework(launch):
    own = ("LWS", "JOBSET_", "JOB_COMPLETION", "GLOO_")
    return {name: value for name, value in exports(launch).items() if not name.startswith(own)}


@IN_EVERY_VIEW
@pytest.mark.parametrize(("role", "index", "rank"), [("master", 0, 0), ("worker", 0, 1), ("worker", 1, 2)])
def test_a_pytorchjob_counts_pods_and_not_processes(start, view, role, index, rank):
    launch = start(view(pytorch(role, index, processes=8)), "torchrun x.py")
    assert identity(launch) == ("pytorchjob", rank, ["my-job-master-0", "my-job-worker-0", "my-job-worker-1"])
    assert exports(launch)["LWSBOOT_LEADER"] == f"my-job-master-0.{SUFFIX}"
    assert (for_the_framework(launch), events(launch)) == ({}, [])


def test_plain_python_keeps_the_operators_variables(start):
    launch = start(pytorch("worker", 0), "python x.py")
    assert (exports(launch)["LWSBOOT_ROLE"], for_the_framework(launch), events(launch)) == (
        "worker",
        {"NODE_RANK": "1"},
        [],
    )


def test_a_process_of_torchrun_still_knows_its_pod(start):
    inner = pytorch("worker", 1, processes=8, RANK=21, LOCAL_RANK=5, MASTER_ADDR="192.0.2.1")
    assert start(unlabelled(inner)).group.rank == 2


def test_an_operator_before_the_pet_variables(start):
    env = {"PYTHONUNBUFFERED": 0, "MASTER_ADDR": "my-job-master-0", "MASTER_PORT": 23456, "WORLD_SIZE": 3, "RANK": 2}
    assert identity(start(pod("my-job-worker-1", env)))[:2] == ("pytorchjob", 2)


@WITH_AND_WITHOUT_LABELS
def test_workers_without_a_master_get_the_rank_that_the_operator_withholds(start, view):
    launch = start(view(pytorch("worker", 1, master=False)), "./train.sh", framework="torchrun,torch")
    assert identity(launch) == ("pytorchjob", 1, ["my-job-worker-0", "my-job-worker-1"])
    exported = exports(launch)
    assert (exported["RANK"], exported["PET_NODE_RANK"], exported["PET_MASTER_ADDR"]) == (
        "1",
        "1",
        f"my-job-worker-0.{SUFFIX}",
    )


@pytest.mark.parametrize(("index", "size"), [(0, 2), (4, 5)])
def test_an_elastic_job_is_counted_up_to_this_pod_and_has_no_roll_call(start, index, size):
    elastic = {"PET_NNODES": "2:8", "PET_RDZV_BACKEND": "c10d", "PET_RDZV_ENDPOINT": "my-job-worker-0:23456"}
    launch = start(pytorch("worker", index, master=False, **elastic), "./train.sh", roll_call="on")
    assert (launch.group.rank, launch.group.size, launch.roll_call) == (index, size, None)
    assert "PET_NNODES" not in exports(launch)


def test_a_flag_that_contradicts_the_operator_is_refused(start):
    with refused("--nnodes is '24'", "3 pods"):
        start(pytorch("worker", 0, processes=8), "torchrun --nnodes 24 x.py")


def test_standalone_under_a_master_is_refused(start):
    with refused("--standalone", "LWSBOOT_SCOPE to pod"):
        start(pytorch("worker", 0), "torchrun --standalone --nnodes 1 x.py")


def test_an_init_container_is_told_the_tasks(start):
    case = in_an_init_container(pytorch("worker", 1))
    launch = start(case, tasks="Master=1, Worker=2")
    assert (launch.group.rank, launch.group.size, for_the_framework(launch)) == (2, 3, {})
    with refused("can't see its job's replicas", "LWSBOOT_TASKS"):
        start(case, size=3)


@pytest.mark.parametrize(
    ("flags", "fragment"),
    [
        ({"tasks": "master=1,worker=5"}, "the size of worker is '5' by --tasks, but '2' by PET_NNODES"),
        ({"tasks": "master=1,workers=2"}, "does not list this pod's task, worker"),
        ({"tasks": "worker=1,worker=1"}, "names each task once"),
        ({"size": 2}, "--size is 2, but by PET_NNODES the group has 3"),
        ({"scope": "jobset", "roll_call": "on"}, "the scopes of a PyTorchJob are group, task and pod"),
    ],
)
def test_options_that_contradict_the_operator(start, flags, fragment):
    with refused(fragment):
        start(pytorch("worker", 0), **flags)


def test_a_statefulset_that_is_named_like_a_master_stays_one(start):
    env = {"PYTHONUNBUFFERED": 1, "PET_NNODES": 2, "PET_MASTER_ADDR": "x-master-0", "PET_NODE_RANK": 0}
    assert start(pod("x-master-0", env, subdomain="x"), size=2).group.controller == "statefulset"


@IN_EVERY_VIEW
@pytest.mark.parametrize(("role", "index", "rank"), [("chief", 0, 0), ("worker", 1, 2), ("ps", 0, 3)])
def test_a_tfjob_keeps_its_tf_config(start, view, role, index, rank):
    launch = start(view(tf(role, index, ps=1, worker=2, chief=1)), "python x.py")
    hosts = ["my-job-chief-0", "my-job-worker-0", "my-job-worker-1", "my-job-ps-0"]
    assert identity(launch) == ("tfjob", rank, hosts)
    assert (for_the_framework(launch), events(launch), launch.wait) == ({}, [], "none")


def test_tf_config_for_a_container_that_the_operator_leaves_out(start):
    launch = start(in_an_init_container(tf("ps", 0)), tasks="worker=1,ps=1", framework="tensorflow")
    cluster = {"worker": [f"my-job-worker-0.{SUFFIX}:2222"], "ps": [f"my-job-ps-0.{SUFFIX}:2222"]}
    assert json.loads(exports(launch)["TF_CONFIG"]) == {"cluster": cluster, "task": {"type": "ps", "index": 0}}


@WITH_AND_WITHOUT_LABELS
def test_an_mpi_launcher_waits_for_its_workers_and_keeps_the_operators_hostfile(start, view):
    launch = start(view(mpi_launcher()), "mpirun --hostfile $(LWSBOOT_HOSTFILE) ./pi")
    assert identity(launch) == ("mpijob", 0, ["pi-launcher", "pi-worker-0", "pi-worker-1"])
    assert (launch.awaited, launch.slots, for_the_framework(launch)) == (launch.group.members, None, {})
    assert command_of(launch) == "mpirun --hostfile /etc/mpi/hostfile ./pi"


def test_deepspeed_in_a_launcher_goes_on_using_ssh(start):
    launch = start(mpi_launcher(), "deepspeed --hostfile /etc/mpi/hostfile x.py")
    assert (command_of(launch), launch.frameworks) == ("deepspeed --hostfile /etc/mpi/hostfile x.py", ("mpi",))


@pytest.mark.parametrize(
    "case", [mpi_worker(1), mpi_worker(1, label=2), unlabelled(mpi_worker(1)), on_the_host(mpi_worker(1))]
)
def test_an_mpi_worker_goes_by_its_name(start, case):
    launch = start(case, "sshd", tasks="launcher=1,worker=2")
    assert (*identity(launch), launch.wait) == ("mpijob", 2, ["pi-launcher", "pi-worker-0", "pi-worker-1"], "none")


def test_an_mpi_worker_is_not_sent_to_a_statefulset(start):
    with refused("LWSBOOT_TASKS"):
        start(mpi_worker(0), "sshd")


def test_mpi_workers_with_a_size_form_a_group_of_their_own_as_they_always_have(start):
    launch = start(mpi_worker(1), "torchrun x.py", size=2)
    assert (launch.group.rank, exports(launch)["PET_MASTER_ADDR"]) == (1, f"pi-worker-0.pi.{SUFFIX}")


@pytest.mark.parametrize("view", [lambda case: case, unlabelled, on_the_host])
def test_a_trainjob_needs_no_size(start, view):
    launch = start(view(trainer(2)), "torchrun x.py")
    assert identity(launch) == ("trainjob", 2, ["t-node-0-0", "t-node-0-1", "t-node-0-2"])
    assert (launch.group.leader.name, for_the_framework(launch), events(launch)) == (f"t-node-0-0.t.{SUFFIX}", {}, [])


def test_a_trainjob_whose_subdomain_the_operator_ignores(start):
    case = trainer(1)
    case["etc_hosts"] = case["etc_hosts"].replace(".t.ml", ".other.ml")
    assert events(start(case, "torchrun x.py")) == ["other-leader"]


def test_a_jobset_that_is_wired_by_hand_stays_one(start):
    assert start(trainer(1, PET_MASTER_ADDR="elsewhere"), size=3).group.controller == "jobset"


def test_workers_without_a_master_or_a_framework_wait_for_nobody(start):
    launch = start(pytorch("worker", 1, master=False), "python shard.py")
    assert (launch.group.rank, launch.wait, for_the_framework(launch)) == (1, "none", {})


@pytest.mark.parametrize(("master", "fragment"), [(False, "--framework"), (True, "LWSBOOT_SLOTS")])
def test_a_launcher_that_would_train_alone_in_each_pod_is_refused(start, master, fragment):
    with refused(fragment, "LWSBOOT_SCOPE to pod"):
        start(pytorch("worker", 1, master=master), "deepspeed x.py")


@pytest.mark.parametrize(
    "command", ["torchrun --nnodes 1 x.py", "torchrun --standalone --nnodes 1 x.py", "vllm serve m -tp 2"]
)
def test_without_a_master_a_pod_may_work_alone(start, command):
    launch = start(pytorch("worker", 1, master=False), command)
    assert (launch.group.size, launch.wait, command_of(launch), events(launch)) == (
        1,
        "none",
        command,
        ["unknown-group"],
    )


def test_an_elastic_job_may_have_more_pods_than_it_takes(start):
    elastic = {"PET_NNODES": "2:2", "PET_RDZV_BACKEND": "c10d", "PET_RDZV_ENDPOINT": "my-job-worker-0:23456"}
    launch = start(pytorch("worker", 1, **elastic), "torchrun x.py")
    assert (launch.group.rank, events(launch)) == (2, [])


def test_a_late_worker_beside_parameter_servers_waits_for_nobody(start):
    assert start(tf("worker", 1, worker=2, ps=1), "python x.py").wait == "none"


@pytest.mark.parametrize(
    ("roles", "framework", "wait"),
    [
        ({}, "none", "none"),
        ({}, "auto", "none"),
        ({}, "tensorflow", "leader"),
        ({"chief": 1}, "none", "none"),
        ({"chief": 1}, "auto", "leader"),
    ],
)
def test_a_tfjobs_worker_waits_only_for_a_leader_that_it_is_known_to_need(start, roles, framework, wait):
    """Worker 0 may have finished, and its name is gone then."""
    assert start(tf("worker", 1, worker=2, **roles), "python x.py", framework=framework).wait == wait


def test_elastic_horovod_finds_its_hosts_itself(start):
    assert start(mpi_launcher(), "horovodrun --host-discovery-script /etc/mpi/discover_hosts.sh x.py").wait == "none"


@pytest.mark.parametrize(
    ("case", "tasks", "expected"),
    [
        (pytorch("worker", 1), "master=1,worker=2", ("pytorchjob", 2)),
        (tf("ps", 0), "worker=2,ps=1", ("tfjob", 2)),
        (mpi_launcher(), "launcher=1,worker=2", ("mpijob", 0)),
        (mpi_worker(1), "launcher=1,worker=2", ("mpijob", 2)),
    ],
)
def test_tasks_are_enough_for_an_init_container_without_labels(start, case, tasks, expected):
    assert identity(start(unlabelled(in_an_init_container(case)), tasks=tasks))[:2] == expected


def test_a_pod_that_is_switched_off_does_not_connect_to_its_own_service(start):
    assert exports(start(pytorch("worker", 1), scope="pod"))["LWSBOOT_LEADER"] == "localhost"
