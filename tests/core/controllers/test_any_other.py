"""Controllers that lwsboot doesn't know, and Kueue."""

import pytest

from lwsboot.core import pipeline
from lwsboot.core.render import json_output, table
from tests.core.controllers.pods import (
    SUFFIX,
    in_an_init_container,
    mpi_launcher,
    pod,
    pytorch,
    role_based,
    tf,
    volcano,
)
from tests.support import command_of, events, exports, refused

WHO = {"rank_from": "$(RBG_LWP_WORKER_INDEX)", "size_from": "$(RBG_LWP_GROUP_SIZE)"}
LEADER = {"leader_from": "$(RBG_LWP_LEADER_ADDRESS)"}
PATTERN = {"peer_pattern": "$(RBG_ROLE_INSTANCE_NAME)-{rank}.s-$(RBG_GROUP_NAME)-$(RBG_ROLE_NAME)"}
KUEUE = {"kueue.x-k8s.io/pod-group-total-count": "3"}


@pytest.mark.parametrize("rank", range(3))
def test_only_the_leader_has_a_name(start, rank):
    launch = start(role_based(rank), "torchrun x.py", **WHO, **LEADER)
    exported, leader = exports(launch), f"g-r-0-0.s-g-r.{SUFFIX}"
    assert (exported["LWSBOOT_RANK"], exported["PET_NNODES"], exported["PET_MASTER_ADDR"]) == (str(rank), "3", leader)
    assert "LWSBOOT_PEERS" not in exported and json_output.as_json(launch)["peers"] is None
    assert (launch.group.controller, launch.wait, events(launch)) == ("custom", "leader", [])


@pytest.mark.parametrize(
    "flags", [{"framework": "tensorflow"}, {"framework": "mpi"}, {"wait": "all", "framework": "none"}]
)
def test_what_needs_every_name_asks_for_the_pattern(start, flags):
    with refused("needs the name of every pod", "LWSBOOT_PEER_PATTERN"):
        start(role_based(1), "python x.py", **WHO, **LEADER, **flags)


@pytest.mark.parametrize("leader", [LEADER, {}])
def test_the_pattern_names_every_pod(start, leader):
    launch = start(role_based(2, all_named=True), **WHO, **leader, **PATTERN)
    assert exports(launch)["LWSBOOT_PEERS"] == ",".join(f"g-r-0-{rank}.s-g-r.{SUFFIX}" for rank in range(3))


@pytest.mark.parametrize(
    "reference",
    [
        "RBG_LWP_WORKER_INDEX",
        "$RBG_LWP_WORKER_INDEX",
        "${RBG_LWP_WORKER_INDEX}",
        " 2 ",
        "$(HOSTNAME)",
        "1+1",
        "3-1",
        "RBG_LWP_GROUP_SIZE - 1",
    ],
)
def test_ways_to_give_the_rank(start, reference):
    assert start(role_based(2), rank_from=reference, size=3, **LEADER).group.rank == 2


def test_no_annotation_can_say_who_the_pod_is(start):
    notes = {"lwsboot/" + name.replace("_", "-"): value for name, value in {**WHO, **LEADER}.items()}
    launch = start(role_based(1) | {"podinfo": True, "annotations": notes})
    assert (launch.group.size, events(launch).count("unknown-option")) == (1, 3)


def test_a_secret_is_not_shown(start):
    with refused("HF_TOKEN, which looks like a secret"):
        start(pod("a", {"HF_TOKEN": "hunter2"}), rank_from="HF_TOKEN", size=2)


def test_an_inner_call_gives_the_same_answer(start):
    case = role_based(1)
    outer = start(case, "sh", framework="none", **WHO, **LEADER)
    case["env"] |= {name: fact.value for name, fact in outer.env.items()}
    assert (start(case).group.rank, start(case).group.leader) == (1, outer.group.leader)


def test_workers_that_count_from_0_beside_their_leader(start):
    case = pod("w-0", {"INDEX": 0, "WORKERS": 2}, subdomain="s")
    launch = start(
        case, rank_from="INDEX+1", size_from="$(WORKERS)+1", leader_from="head.s", peer_pattern="w-{rank-1}.s"
    )
    assert (launch.group.rank, [peer.host for peer in launch.group.members]) == (1, ["head", "w-0", "w-1"])


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("head", f"head.{SUFFIX}"),
        ("head.ml", f"head.{SUFFIX}"),
        ("head.peers", f"head.peers.{SUFFIX}"),
        ("head.peers.other.svc", "head.peers.other.svc.cluster.local"),
        (f"head.peers.{SUFFIX}", f"head.peers.{SUFFIX}"),
        ("head.example.com", "head.example.com"),
        ("example.com.", "example.com"),
        ("192.0.2.7", "192.0.2.7"),
        ("localhost", "localhost"),
    ],
)
def test_the_leaders_name_is_completed(start, given, name):
    assert start(role_based(1), **WHO, leader_from=given).group.leader.name == name


@pytest.mark.parametrize(
    ("flags", "fragment"),
    [
        ({**WHO, **LEADER, "rank_from": "$(RBG_LWP_WORKER_INDX)"}, "did you mean RBG_LWP_WORKER_INDEX"),
        ({**WHO, **LEADER, "rank_from": "$(RBG_GROUP_NAME)"}, "must give a whole number"),
        ({**WHO, **LEADER, "rank_from": "$(RBG_ROLE_INSTANCE_NAME)"}, "this pod's name if that ends in one"),
        ({**WHO, **LEADER, "rank_from": "$(RBG_LWP_WORKER_INDEX)-2"}, "must give a whole number"),
        ({**WHO, **LEADER, "size_from": "1"}, "not below the size 1"),
        ({**WHO, **LEADER, "size_from": "999999"}, "A group has from 1 to"),
        ({**WHO, **LEADER, "size": 4}, "the group size is '3' by --size-from, but '4' by --size"),
        (WHO, "needs --leader-from"),
        (LEADER, "needs --rank-from"),
        ({"rank_from": "1", **LEADER}, "needs --size-from"),
        ({**WHO, "leader_from": "head:29500"}, "without a port"),
        ({**WHO, "peer_pattern": "g-r-0-{index}.s-g-r"}, "has no {rank}"),
        ({**WHO, **LEADER, "peer_pattern": "g-r-0-{rank-1}.s-g-r"}, "that of another rank too"),
        ({**WHO, **PATTERN, "rank_from": "0"}, "gives rank 0, but this pod's name g-r-0-1 is that of rank 1"),
    ],
)
def test_bad_options(start, flags, fragment):
    with refused(fragment):
        start(role_based(1, all_named=True), **flags)


def test_the_users_word_outranks_a_known_controller(start):
    case = pod("web-3", {"SLOT": 1}, {"statefulset.kubernetes.io/pod-name": "web-3"}, "web")
    assert start(case, rank_from="SLOT", size=2, leader_from="web-0.web").group.rank == 1


SIGNS = {
    "RoleBasedGroup": role_based(1),
    "JAXJob": pod("j-worker-1", {"NUM_PROCESSES": 2, "PROCESS_ID": 1}),
    "Kueue's pod group": pod("a", labels={}, annotations=KUEUE),
    "Grove": pod("x", labels={"grove.io/podclique": "x"}),
    "by hand": pod("a", {"WORLD_SIZE": 2, "RANK": 0}),
    "TF_CONFIG": pod("a", {"TF_CONFIG": '{"cluster": {"worker": ["a:2222", "b:2222"]}}'}),
    "Volcano without svc": volcano("worker", 1, {}, svc=False),
    "a PyTorchJob's init container": in_an_init_container(pytorch("worker", 1)),
    "the same without labels": in_an_init_container(pytorch("worker", 1)) | {"podinfo": False},
    "a TFJob's other container": in_an_init_container(tf("worker", 1)),
    "a launcher without workers": mpi_launcher(0) | {"podinfo": False},
}


@pytest.mark.parametrize("name", SIGNS)
def test_a_pod_that_may_have_peers_is_never_told_that_it_is_alone(start, name):
    with refused("LWSBOOT_SCOPE to pod"):
        start(SIGNS[name], "torchrun x.py")
    with refused("LWSBOOT_SCOPE to pod"):
        start(SIGNS[name], "python x.py", framework="jax")
    with refused("LWSBOOT_SCOPE to pod"):
        start(SIGNS[name], "python x.py --shards $(LWSBOOT_NUM_PODS)", framework="none")
    assert start(SIGNS[name], "torchrun x.py", scope="pod").env["PET_NNODES"].value == "1"


@pytest.mark.parametrize("name", SIGNS)
def test_there_a_command_that_is_wired_by_hand_runs_as_it_is(start, name):
    command = "torchrun --nnodes 3 --node-rank 1 --master-addr first x.py"
    launch = start(SIGNS[name], command)
    assert (command_of(launch), launch.wait, events(launch)) == (command, "none", ["unknown-group"])
    assert not [variable for variable in launch.env if not variable.startswith(("LWSBOOT_", "LWS_"))]


def test_there_a_probe_still_knows_the_server(start):
    case = role_based(1)
    outer = start(case, "vllm serve m --nnodes 3 --node-rank 1 --master-addr first --port 8100")
    case["env"] |= {name: fact.value for name, fact in outer.env.items()}
    assert start(case).serve_port == 8100


def test_a_pod_that_shows_its_peers_gets_no_rank_or_size_of_a_group_of_one(start):
    launch = start(role_based(1), "python x.py", framework="none")
    assert sorted(launch.env) == ["LWSBOOT_POD_IP", "LWSBOOT_STATE"]
    with refused("RBG_LWP_GROUP_SIZE shows that this pod has peers", "--rank-from"):
        start(role_based(1), "python x.py")
    with refused("RBG_LWP_GROUP_SIZE"):
        start(role_based(1), out="/out").check_mode("init")


@pytest.mark.parametrize("command", ["vllm serve m -tp 2", "python x.py", "torchrun --standalone x.py"])
def test_a_mere_hint_of_peers_stops_nothing_that_may_be_meant_for_one_pod(start, command):
    assert events(start(SIGNS["Grove"], command)) == ["unknown-group"]


@pytest.mark.parametrize("name", SIGNS)
def test_the_scope_says_that_such_a_pod_works_alone(start, name):
    assert events(start(SIGNS[name], "python x.py", scope="pod")) == []


@pytest.mark.parametrize(
    "env",
    [
        {},
        {"WORLD_SIZE": 1, "RANK": 0},
        {"WORLD_SIZE": 8, "RANK": 3, "LOCAL_RANK": 3},
        {"RBG_LWP_GROUP_SIZE": 1},
        {"TF_CONFIG": '{"cluster": {"worker": ["a:2222"]}, "task": {"index":0,"type":"worker"}}'},
    ],
)
def test_no_sign_no_warning(start, env):
    assert events(start(pod("web", env))) == ["standalone"]


def test_the_leader_of_a_role_based_group_is_not_sent_to_a_statefulset(start):
    with refused("RBG_LWP_GROUP_SIZE", "--rank-from"):
        start(role_based(0))


def queued(ordinal):
    return pod(
        f"web-{ordinal}",
        labels={"statefulset.kubernetes.io/pod-name": f"web-{ordinal}"},
        subdomain="web",
        annotations=KUEUE,
    )


def test_a_statefulset_under_kueue_has_its_size(start):
    launch = start(queued(2), "torchrun x.py")
    assert (launch.group.rank, launch.group.size, events(launch)) == (2, 3, [])
    assert launch.group.sources["size"] == "annotation kueue.x-k8s.io/pod-group-total-count"
    assert start(queued(2), size=4).group.size == 4


def test_the_spec_still_gives_the_first_ordinal_under_kueue(start):
    pod_inside = start(queued(2)).pod
    group = pipeline.derive(pod_inside, {}, None, lambda owner: {"replicas": 3, "ordinals": {"start": 1}}).group
    assert (group.rank, group.leader.host) == (1, "web-1")


def test_the_pods_name_less_one(start):
    assert start(role_based(2), rank_from="$(HOSTNAME)-1", size=3, **LEADER).group.rank == 1
    assert start(role_based(1), rank_from="$(HOSTNAME)-1", size=3, **LEADER).group.rank == 0


def test_a_nameless_worker_that_is_switched_off_leads_itself(start):
    exported = exports(start(role_based(1), "torchrun x.py", **WHO, **LEADER, scope="pod"))
    assert exported["LWSBOOT_LEADER"] == exported["PET_MASTER_ADDR"] == "localhost"


def test_the_options_may_describe_a_pod_of_a_known_controller(launch):
    """LeaderWorkerSet gives its leader's name in a short form, which is no contradiction of the full one."""
    who = {"rank_from": "LWS_WORKER_INDEX", "size_from": "LWS_GROUP_SIZE", "leader_from": "LWS_LEADER_ADDRESS"}
    started = launch("torchrun x.py", **who)
    assert (started.group.rank, events(started)) == (1, [])
    assert ["controller", "custom", "--rank-from"] in map(str.split, table.as_table(started, "").splitlines())
