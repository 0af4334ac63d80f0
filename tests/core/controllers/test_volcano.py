import json

import pytest

from tests.core.controllers.pods import SUFFIX, on_the_host, unlabelled, volcano
from tests.support import events, exports, refused

SIZES = {"ps": 1, "gpu-worker": 2, "master": 1}


def hosts(launch):
    return [peer.host.removeprefix("v-j-") for peer in launch.group.members]


@pytest.mark.parametrize("view", [lambda case: case, unlabelled, on_the_host])
@pytest.mark.parametrize(("task", "index", "rank"), [("master", 0, 0), ("gpu-worker", 1, 2), ("ps", 0, 3)])
def test_all_tasks_form_the_group(start, view, task, index, rank):
    launch = start(view(volcano(task, index, SIZES)), "torchrun x.py")
    assert (launch.group.controller, launch.group.rank) == ("volcano", rank)
    assert hosts(launch) == ["master-0", "gpu-worker-0", "gpu-worker-1", "ps-0"]
    assert (exports(launch)["PET_MASTER_ADDR"], events(launch)) == (f"v-j-master-0.v-j.{SUFFIX}", [])


def test_a_task_whose_name_ends_in_anothers(start):
    launch = start(unlabelled(volcano("gpu-worker", 0, {"worker": 1, "gpu-worker": 1})))
    assert launch.group.me.host == "v-j-gpu-worker-0"


@pytest.mark.parametrize("flags", [{"scope": "task"}, {"size": 2}, {"tasks": "gpu-worker=2"}])
def test_one_task_as_the_group(start, flags):
    launch = start(volcano("gpu-worker", 1, SIZES), **flags)
    assert (launch.group.rank, hosts(launch)) == (1, ["gpu-worker-0", "gpu-worker-1"])


def test_the_user_orders_the_tasks(start):
    assert hosts(start(volcano("master", 0, SIZES), tasks="ps=1,master=1")) == ["ps-0", "master-0"]


@pytest.mark.parametrize(
    ("task", "rank", "expected"),
    [
        ("zero", {"RANK": 0}, ["zero-0", "b-0", "b-1"]),
        ("b", {"RANK": 1}, ["zero-0", "b-0", "b-1"]),
        ("head", {}, ["head-0"]),
    ],
)
def test_the_pytorch_plugin_ranks_its_two_tasks(start, task, rank, expected):
    plugin = {"MASTER_ADDR": "v-j-zero-0.v-j", "MASTER_PORT": 23456, "WORLD_SIZE": 3, **rank}
    launch = start(volcano(task, 0, {"b": 2, "head": 1, "zero": 1}, **plugin), "python x.py")
    assert (hosts(launch), launch.group.rank, events(launch)) == (expected, rank.get("RANK", 0), [])
    assert not exports(launch).keys() & plugin.keys()


def test_tasks_give_tensorflow_its_roles(start):
    launch = start(volcano("ps", 0, {"ps": 1, "worker": 2}), "python x.py", framework="tensorflow")
    config = json.loads(exports(launch)["TF_CONFIG"])
    assert (config["task"], len(config["cluster"]["worker"])) == ({"type": "ps", "index": 0}, 2)


def test_mpirun_with_hosts_of_its_own_gets_no_default_hostfile(start):
    case = volcano("mpimaster", 0, {"mpimaster": 1, "mpiworker": 2})
    launch = start(case, "mpiexec --host v-j-mpiworker-0.v-j,v-j-mpiworker-1.v-j -np 2 ./x")
    assert (launch.wait, [name for name in exports(launch) if "MCA" in name]) == ("all", [])
    assert "OMPI_MCA_orte_default_hostfile" in exports(start(case, "mpiexec -np 2 ./x"))


def test_a_task_with_a_fixed_hostname(start):
    case = volcano("worker", 0, {"master": 1, "worker": 1})
    case["env"]["VC_MASTER_HOSTS"] = "boss.elsewhere"
    assert start(case).group.leader.name == f"boss.elsewhere.{SUFFIX}"


def test_without_the_variables_it_asks_for_the_tasks_and_not_for_a_statefulset(start):
    with pytest.raises(Exception, match="can't see its job's replicas") as caught:
        start(volcano("worker", 1, SIZES, lists=False))
    assert "LWSBOOT_TASKS" in caught.value.fix and "tatefulSet" not in caught.value.cause + caught.value.fix
    assert caught.value.owner.path == "/apis/batch.volcano.sh/v1alpha1/namespaces/ml/jobs/v-j"


def test_peers_need_the_svc_plugin(start):
    with refused("lacks the svc plugin", "--publish-not-ready-addresses=true"):
        start(volcano("worker", 1, SIZES, svc=False), size=2)


def test_an_index_past_the_task(start):
    with refused("gpu-worker 2, but by VC_<TASK>_NUM that task has 2 pods"):
        start(volcano("gpu-worker", 2, SIZES))


@pytest.mark.parametrize(
    ("sizes", "leader"),
    [
        ({"headless-node": 2, "leader": 1}, "leader"),
        ({"mpiworker": 1, "mpimaster": 1}, "mpimaster"),
        ({"ps": 1, "worker": 1}, "worker"),
    ],
)
def test_names_that_show_the_leader(start, sizes, leader):
    launch = start(volcano(next(iter(sizes)), 0, sizes))
    assert (launch.group.leader.job, events(launch)) == (leader, [])


@pytest.mark.parametrize("has_labels", [True, False])
@pytest.mark.parametrize(
    "sizes",
    [
        {"board": 1, "train": 2},
        {"server": 1, "worker": 1},
        {"master": 1, "board": 1},
        {"master": 1, "etcd": 3},
        {"master": 1, "worker": 1, "board": 1},
    ],
)
def test_names_that_leave_the_ranks_open_are_not_guessed_at(start, sizes, has_labels):
    case = volcano(next(iter(sizes)), 0, sizes) | {"podinfo": has_labels}
    with refused("don't show which of them form the job", "LWSBOOT_TASKS", "LWSBOOT_SCOPE to task"):
        start(case, "torchrun x.py")
    assert start(case, "torchrun x.py", scope="task").group.size == 1
    by_hand = start(case, "torchrun --nnodes 2 --node-rank 0 --master-addr first x.py")
    assert (by_hand.wait, "LWSBOOT_RANK" in by_hand.env) == ("none", False)


def test_tasks_are_enough_without_labels_and_variables(start):
    launch = start(unlabelled(volcano("gpu-worker", 1, SIZES, lists=False)), tasks="master=1,gpu-worker=2")
    assert (launch.group.controller, launch.group.rank) == ("volcano", 2)
