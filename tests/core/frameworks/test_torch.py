import pytest

from lwsboot.agent.late_values import bind
from lwsboot.core.render.summary import summary
from tests.support import command_of, events, exports, name_of, prepare, refused


def own(launch):
    return {name: value for name, value in exports(launch).items() if not name.startswith("LWS")}


def test_torchrun_gets_the_static_rendezvous_and_no_process_count(launch):
    made = launch("torchrun train.py --nnodes 9")
    assert own(made) == {
        "PET_NNODES": "2",
        "PET_NODE_RANK": "1",
        "PET_MASTER_ADDR": name_of(0),
        "PET_MASTER_PORT": "29500",
    }
    assert command_of(made) == "torchrun train.py --nnodes 9"


def test_pods_and_processes_are_kept_apart(launch):
    made = launch("torchrun --nproc_per_node=8 x")
    assert "8 processes in each of 2 pods" in summary(made)
    assert "WORLD_SIZE" not in made.env


@pytest.mark.parametrize(
    "flags", ["--nnodes 2", "--nnodes=1:4", "--nnode 2 --node_rank 1", "-m --nnodes 2", "--tee 3 --nnodes 2"]
)
def test_flags_that_agree(launch, flags):
    assert "PET_NNODES" not in launch(f"torchrun {flags} x").env


@pytest.mark.parametrize(
    ("command", "env", "fragment"),
    [
        ("torchrun --nnodes 3 x", {}, "--nnodes is '3', but the group has 2 pods"),
        ("torchrun --nnodes 3:8 x", {}, "'3:8'"),
        ("torchrun --nnodes $N x", {}, "'$N'"),
        ("torchrun --node_rank=0 x", {}, "is '0', but this pod has rank 1"),
        ("torchrun --standalone x", {}, "--standalone"),
        ("torchrun --master-addr 127.0.0.1 x", {}, name_of(0)),
        ("torchrun --rdzv-backend c10d --rdzv-endpoint [::1]:0 x", {}, name_of(0)),
        ("torchrun x", {"PET_NNODES": "1"}, "PET_NNODES is '1'"),
        ("accelerate launch --num_machines 1 x", {}, "2 pods"),
        ("accelerate launch --num_processes 3 x", {}, "is 3, which does not divide among the group's 2"),
        ("deepspeed x", {}, "LWSBOOT_SLOTS"),
    ],
)
def test_contradictions(launch, command, env, fragment):
    with refused(fragment):
        launch(command, env=env)


def test_c10d_tells_rank_0_that_it_hosts_and_warns_of_a_node_rank(launch):
    leader, worker = (launch("torchrun --rdzv-backend=c10d --node-rank 0 x", rank) for rank in (0, 1))
    assert (own(leader)["PET_RDZV_CONF"], own(worker)["PET_RDZV_CONF"]) == ("is_host=1", "is_host=0")
    assert own(worker)["PET_RDZV_ENDPOINT"] == f"{name_of(0)}:29400"
    assert events(worker) == ["rank-ignored"]


def test_env_start_replaces_a_service_link(launch):
    made = launch("python x", framework="torch", env={"MASTER_PORT": "tcp://192.0.2.7:80"})
    assert own(made) == {
        "MASTER_ADDR": name_of(0),
        "MASTER_PORT": "29500",
        "NODE_RANK": "1",
        "RANK": "1",
        "WORLD_SIZE": "2",
        "LOCAL_RANK": "0",
        "LOCAL_WORLD_SIZE": "1",
        "GROUP_RANK": "1",
        "TORCHELASTIC_RUN_ID": "lwsboot",
        "PL_TRAINER_NUM_NODES": "2",
        "LT_NUM_NODES": "2",
    }
    assert events(made) == ["service-link"]


def test_a_world_size_may_count_several_processes_in_each_pod(launch):
    assert "RANK" not in launch("python x", framework="torch", env={"WORLD_SIZE": "16"}).env
    with refused("WORLD_SIZE is 1"):
        launch("python x", framework="torch", env={"WORLD_SIZE": "1"})


def test_launchers_take_their_flags_before_the_script(launch):
    assert command_of(launch("accelerate launch --num_processes 4 x.py")) == (
        f"accelerate launch --num_machines 2 --machine_rank 1 --main_process_ip {name_of(0)} "
        "--main_process_port 29500 --multi_gpu --num_processes 4 x.py"
    )
    assert command_of(launch("deepspeed x.py", slots=8, out="/o")) == (
        f"deepspeed --hostfile /o/hostfile --no_ssh --node_rank 1 --master_addr {name_of(0)} --master_port 29500 x.py"
    )


def test_gloo_gets_an_interface_only_where_the_hostname_misleads(launch, case_env):
    assert "GLOO_SOCKET_IFNAME" not in launch("torchrun x").env
    on_host = prepare(case_env("lws-hostnetwork-novolume"), "torchrun x")
    assert on_host.group.rank == 1  # The node's name ends in 17.
    bound = exports(bind(on_host, {on_host.group.leader.name: "127.0.0.1"}))
    assert (bound["LWSBOOT_POD_IP"], bound["GLOO_SOCKET_IFNAME"][:2]) == ("127.0.0.1", "lo")
    assert "GLOO_SOCKET_IFNAME" not in bind(launch("torchrun x", pod_ip="203.0.113.9"), {}).env


def test_accelerate_with_one_gpu_in_each_pod_is_still_distributed(launch):
    assert "--multi_gpu" in launch("accelerate launch --num_processes 2 x").command


def test_accelerates_config_is_the_users_but_for_count_and_rank(launch, tmp_path):
    config = (
        "distributed_type: DEEPSPEED\nmain_process_port: 7\nmain_process_ip: localhost\nmachine_rank: "
        "0\nnum_processes: 2"
    )
    (tmp_path / "c").write_text(config)
    assert command_of(launch(f"accelerate launch --config_file {tmp_path}/c x")).startswith(
        f"accelerate launch --num_machines 2 --machine_rank 1 --main_process_ip {name_of(0)} "
        "--deepspeed_multinode_launcher standard --config_file"
    )
