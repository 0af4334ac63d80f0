import pytest

from lwsboot.agent.late_values import bind
from tests.support import command_of, events, exports, name_of, prepare, refused

L = name_of(0)
DP = "--data-parallel"


@pytest.mark.parametrize(
    ("given", "rank", "size", "added"),
    [
        ("-tp 8 -pp 2", 0, 2, f"--nnodes 2 --node-rank 0 --master-addr {L}"),
        ("--tensor_parallel_size=4", 1, 2, f"--nnodes 2 --node-rank 1 --master-addr {L} --headless"),
        ("--tensor-par 2 -n 2 -r 1 --master_addr x --headless", 1, 2, ""),
        ("-tp 8", 0, 1, ""),
        ("-dp 4", 1, 2, f"--nnodes 2 --node-rank 1 --master-addr {L} --headless"),
        ("-dp 6 -dpl 2", 0, 3, f"{DP}-address <leader-ip>"),
        ("-dp 6 -dpl 2", 2, 3, f"{DP}-address <leader-ip> {DP}-start-rank 4 --headless"),
        ("-dp 6 -dpa x", 1, 3, f"{DP}-size-local 2 {DP}-start-rank 2 --headless"),
        ("-dp 4 -dph", 0, 2, f"{DP}-address <leader-ip> {DP}-size-local 2 {DP}-start-rank 0"),
        ("-dp 4 -dph", 1, 2, f"{DP}-address <leader-ip> {DP}-size-local 2 {DP}-start-rank 2"),
        ("-dp 4 -dpl 2 -dpr 2", 1, 2, f"{DP}-address <leader-ip>"),
        ("-dp 2 -dpe", 1, 2, f"{DP}-address <leader-ip> {DP}-rank 1"),
        ("-dp 2 -dpn 1", 1, 2, f"{DP}-address <leader-ip>"),
        ("-dp 2 -tp 2 -dpe", 2, 4, f"--nnodes 4 --node-rank 2 --master-addr {L}"),
        ("-dp 2 -tp 2 -dpe", 3, 4, f"--nnodes 4 --node-rank 3 --master-addr {L} --headless"),
        ("-dp 4 -dpl 0", 0, 3, f"{DP}-address <leader-ip>"),
    ],
)
def test_added_flags(launch, given, rank, size, added):
    assert command_of(launch(f"vllm serve m {given}", rank, size)) == f"vllm serve m {given} {added}".strip()


@pytest.mark.parametrize(
    ("given", "fragment"),
    [
        ("-tp 3", "is 3, which does not divide among the group's 2 pods"),
        ("-dp 6 -dpl 2", "is 6, but 2 pods of 2 make 4"),
        ("-dp 4 -dpl 2 -dpr 0", "start at rank 2"),
        ("-tp 2 --nnodes 4", "'4', but the group has 2"),
        ("-tp 2 --master-addr localhost", L),
        ("-tp 1 --distributed-executor-backend ray", "2 pods"),
        ("-dp 3 -dpb ray", "every replica on the leader"),
        ("-dp 4 -dph --headless", "-dph has this pod serve requests"),
        ("-dp 2 -dpe --headless", "-dpe has this pod serve requests"),
    ],
)
def test_what_cannot_fit(launch, given, fragment):
    with refused(fragment):
        launch(f"vllm serve m {given}")


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        *(
            (f"vllm serve m {mode}", flag)
            for mode in ("", "-dpl 1", "-dph", "-dpl 1 -dph", "-dpe", "-dpb ray")
            for flag in ("-tp", "-pp", "-pcp", "-dp")
        ),
        *(("python -m sglang.launch_server", flag) for flag in ("--tp-size", "--pp-size", "--dp-size")),
    ],
)
def test_a_parallel_size_of_zero(launch, command, flag):
    with refused(f"{flag} is 0", "1 or more"):
        launch(f"{command} {flag} 0")
    assert "parallel-size" in events(launch(f"{command} {flag} 0", on_conflict="warn"))


@pytest.mark.parametrize("rank", range(4))
def test_hybrid_balancing_is_refused_where_a_replica_spans_pods(launch, rank):
    with refused("hybrid", "--data-parallel-external-lb"):
        launch("vllm serve m -tp 16 -dp 2 -dph", rank, 4)


def test_a_pod_without_an_engine_may_be_headless_under_an_external_balancer(launch):
    assert events(launch("vllm serve m -tp 2 -dp 2 -dpe --headless", 3, 4)) == []


@pytest.mark.parametrize(
    ("given", "added", "packing"),
    [("-dp 16", f" {DP}-size-local 4", None), ("-dp 16 -dpl 8", "", None), ("-dp 2 -tp 16", "", "span")],
)
def test_ray_is_told_how_many_replicas_a_pod_takes(launch, given, added, packing):
    made = launch(f"vllm serve m {given} -dpb ray", 0, 4)
    assert command_of(made) == f"vllm serve m {given} -dpb ray{added}"
    assert exports(made).get("VLLM_RAY_DP_PACK_STRATEGY") == packing


def test_a_worker_loses_grpc(launch):
    line = "vllm serve m --api-server-count 2 -tp 2 --grpc --port 1"
    assert command_of(launch(line)).startswith("vllm serve m -tp 2 --port 1 --nnodes")
    assert command_of(launch(line, rank=0)).startswith(line)


def test_a_config_file_with_what_suits_only_the_leader(launch, tmp_path):
    line = f"vllm serve m -dp 2 --config {tmp_path}/c.yaml"
    assert command_of(launch(line)).endswith("--headless --api-server-count 0")  # It can't be read, and may set it.
    (tmp_path / "c.yaml").write_text("api_server_count: 2\n")
    assert command_of(launch(line)).endswith("--headless --api-server-count 0")
    assert "--api-server-count" not in command_of(launch(line, rank=0))
    (tmp_path / "c.yaml").write_text("grpc: true\n")
    with refused("grpc in", "Move it"):
        launch(line)


def test_no_parallel_size_is_chosen(launch):
    with refused("no parallel size is given", "LWSBOOT_SCOPE"):
        launch("vllm serve m")
    assert "parallel" not in command_of(launch("vllm serve m", on_conflict="warn"))


def test_the_link_of_a_service_named_vllm_is_dropped(case_env, launch):
    made = prepare(case_env("lws-noisy-metadata"), "vllm serve m -tp 2")
    assert made.unset == ("VLLM_PORT",) and "VLLM_PORT" not in made.environment()
    assert exports(made)["VLLM_HOST_IP"] == made.pod.own_entry()[0]
    assert launch("vllm serve m -tp 2", env={"VLLM_PORT": "9"}).environment()["VLLM_PORT"] == "9"


def test_a_worker_gets_a_line_that_it_accepts(launch):
    line = "python -m vllm.entrypoints.openai.api_server --api-server-count 2 --model m -dp 2"
    assert command_of(launch(line)).startswith("python -m vllm.entrypoints.cli.main serve --model m -dp 2 --nnodes")
    assert command_of(launch(line, rank=0)).startswith(line)


def test_a_config_file_counts_as_the_users_flags(launch, tmp_path):
    (tmp_path / "c.yaml").write_text("tensor-parallel-size: 2\nmaster_addr: mine\n")
    assert command_of(launch(f"vllm serve m --config {tmp_path}/c.yaml")).endswith(
        "c.yaml --nnodes 2 --node-rank 1 --headless"
    )
    with refused("tensor-parallel-size in", "3 pods"):
        launch(f"vllm serve m --config {tmp_path}/c.yaml", size=3)


def test_ray_only_on_request(launch):
    line = "/v/bin/vllm serve m -tp 2 --distributed-executor-backend ray"
    leader, worker = launch(line, 0), launch(line, 1)
    assert command_of(leader) == line
    assert " ".join(leader.ray_head.start) == "/v/bin/ray start --head --port 6379 --node-ip-address 192.0.2.10"
    assert command_of(worker) == f"/v/bin/ray start --address {L}:6379 --node-ip-address 192.0.2.10 --block"
    assert (leader.wait_port, worker.wait_port) == (None, 6379)
    assert not launch("vllm serve m -tp 2", 0).ray_head
    assert not prepare(leader.environment(), leader.command).ray_head


def test_an_ipv6_address_has_no_brackets_without_a_port(lws_env):
    made = bind(prepare(lws_env(address="2001:db8::2"), "vllm serve m -tp 2"), {L: "2001:db8::1"})
    assert "--master-addr 2001:db8::1 " in command_of(made)
    assert exports(made)["VLLM_HOST_IP"] == "2001:db8::2"


@pytest.mark.parametrize("flag", ["-dph", "-dpb ray", "-dpb ray -tp 8"])
def test_nothing_is_concluded_from_a_size_that_may_be_out_of_sight(launch, flag):
    for command in (
        f"vllm serve m {flag} --config /absent",
        ["sh", "-c", f"vllm serve m {flag} $(cat more) $LWSBOOT_ARGS"],
    ):
        assert "VLLM_RAY_DP_PACK_STRATEGY" not in exports(launch(command, rank=0, ray="running"))


def test_a_file_that_cannot_be_read_may_set_the_server_count_too(launch):
    assert command_of(launch("vllm serve m -asc 2 --config /absent")).endswith("--headless --api-server-count 0")
