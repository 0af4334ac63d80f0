"""SGLang, JAX, Ray and MPI."""

import pytest

from lwsboot.agent.late_values import bind
from tests.support import command_of, events, exports, lwsboot, name_of, refused

L = name_of(0)


@pytest.mark.parametrize(("found", "shown"), [("192.0.2.1", "192.0.2.1"), ("2001:db8::1", "[2001:db8::1]")])
def test_sglang_gets_the_leaders_ip(launch, found, shown):
    made = launch("python -m sglang.launch_server --tp 2")
    assert command_of(made).endswith("--dist-init-addr <leader-ip>:20000 --nnodes 2 --node-rank 1")
    assert f" {shown}:20000 " in command_of(bind(made, {L: found}))


def test_sglang_without_a_wait_gets_a_name_and_never_a_blank(launch):
    assert f" {L}:20000 " in command_of(launch("sglang serve --tp 2", wait="none"))
    assert " 192.0.2.10:20000 " in command_of(bind(launch("sglang serve --tp 2", 0, wait="none"), {}))


def test_sglang_sizes_must_fit(launch):
    with refused("--tp 3", "2 pods"):
        launch("sglang serve --tp 3")


def test_a_placeholder_typed_by_the_user_is_text(launch):
    assert bind(launch("sglang serve --tp 2 <leader-ip>"), {L: "192.0.2.1"}).command[4] == "<leader-ip>"


def test_jax(launch):
    env = exports(launch(framework="jax", port=7))
    assert [env[f"JAX_{name}"] for name in ("COORDINATOR_ADDRESS", "NUM_PROCESSES", "PROCESS_ID")] == [
        f"{L}:7",
        "2",
        "1",
    ]


def test_ray_comes_from_the_drivers_own_environment(launch):
    assert command_of(launch("uv run python job.py", framework="ray")).startswith(
        "uv run python -m ray.scripts.scripts start --address"
    )
    assert launch("./job", 0, framework="ray").ray_head.start[:3] == ("ray", "start", "--head")


def test_ray_start_is_completed(launch):
    own = "--node-ip-address 192.0.2.10 --block"
    assert command_of(launch("ray start", 0)) == f"ray start --head --port 6379 {own}"
    assert command_of(launch("ray start", 1)) == f"ray start --address {L}:6379 {own}"
    with refused("--head"):
        launch("ray start --head", 1)


def test_mpi_hostfiles_in_both_dialects(lws_env, tmp_path):
    script = "cat $OMPI_MCA_orte_default_hostfile $HYDRA_HOST_FILE"
    done = lwsboot(
        "run",
        "--framework=mpi",
        "--slots=4",
        "--wait=none",
        "--out",
        tmp_path / "new",
        "sh",
        "-c",
        script,
        env=lws_env(),
    )
    assert done.stdout.splitlines() == [f"{L} slots=4", f"{name_of(1)} slots=4", f"{L}:4", f"{name_of(1)}:4"]


def test_mpirun_on_a_worker_is_refused(launch):
    assert events(launch("mpirun x", 0)) == []
    with refused("starts the whole job", "sshd in the workers"):
        launch("mpirun x", 1)


def test_the_leader_binds_where_its_name_leads(launch):
    assert " 192.0.2.10:20000 " in command_of(bind(launch("sglang serve --tp 2", 0, pod_ip="198.51.100.7"), {}))


@pytest.mark.parametrize("line", ["sglang serve --pp-size 3 --tp 2", "vllm serve m -dp 3 -tp 2"])
def test_stages_and_replicas_must_line_up_with_pods(launch, line):
    with refused("is 3", "2 pods"):
        launch(line)


def test_jax_keeps_the_users_port(launch):
    assert (
        exports(launch(framework="jax", env={"JAX_COORDINATOR_PORT": "8476"}))["JAX_COORDINATOR_ADDRESS"] == f"{L}:8476"
    )


def test_a_ray_worker_of_an_outside_head_stays_one(launch):
    made = launch("ray start --address head:6379", 0)
    assert "--head" not in made.command and made.wait == "none"


def test_the_hostfile_can_be_referred_to(launch):
    made = launch("tool $(LWSBOOT_HOSTFILE)", out="/o")
    assert (made.command[1], made.slots) == ("/o/hostfile", 1)


def test_one_ray_start_line_suits_both_roles_and_any_size(launch):
    assert command_of(launch("ray start --port 6380 --include-dashboard false")).startswith(
        f"ray start --address {L}:6380"
    )
    assert command_of(launch("ray start", 0, 1)) == "ray start --head --block"
    assert launch("ray start --address=$(LWSBOOT_LEADER):7").wait_port == 7
    with refused("no pod would start the head"):
        launch("ray start --address=$(LWSBOOT_LEADER):7", 0)


def test_sglang_refuses_plain_data_parallelism_over_pods(launch):
    with refused("--dp is 2", "--attn-dp-size", "--enable-dp-attention"):
        launch("sglang serve --tp 8 --dp 2")
    for line in ("--dp 2 --enable-dp-attention", "--attn-dp-size 2"):
        assert launch(f"sglang serve --tp 8 {line}").notes == ()
    assert launch("sglang serve --tp 8 --dp 2", 0, 1).processes == 16
    assert launch(["sh", "-c", "sglang serve --tp 8 --dp 2 $(cat more) $LWSBOOT_ARGS"]).notes == ()


WITH_A_LEADER = [
    "torchrun --master-addr {} x",
    "torchrun --rdzv-endpoint {}:29500 x",
    "vllm serve m -tp 2 --master-addr {}",
    "sglang serve --tp 2 --dist-init-addr {}:20000",
    "env MASTER_ADDR={} accelerate launch --num_processes 2 x",
]
SIBLINGS = ["llm-1.llm", "llm-0-1.llm.ml", "llm-1.llm.ml.svc.cluster.local"]


@pytest.mark.parametrize("host", SIBLINGS)
@pytest.mark.parametrize("line", WITH_A_LEADER)
def test_another_pod_of_the_same_set_is_refused_as_the_leader(launch, line, host):
    with refused(f"'{host}'", name_of(0)):
        launch(line.format(host))


@pytest.mark.parametrize("host", SIBLINGS)
@pytest.mark.parametrize("line", ["ray start --address {}:6379", "vllm serve m -dp 2 -dpl 1 -dpa {}"])
def test_groups_that_may_share_a_leader_only_get_a_warning(launch, line, host):
    assert events(launch(line.format(host))) == ["other-leader"]


@pytest.mark.parametrize("host", ["llm-1", "llm-0-1", "llm-0.llm.other", "old-0.old", "llm-0.llm.ml.svc.other.domain"])
@pytest.mark.parametrize("line", [*WITH_A_LEADER, "ray start --address {}:6379"])
def test_a_name_that_may_be_an_alias_of_the_leader_gets_a_warning(launch, line, host):
    (note,) = launch(line.format(host)).notes
    assert note.level == "warning" and f"'{host}'" in note.message and name_of(0) in note.message


@pytest.mark.parametrize(
    "flags",
    [
        *(f"--master-addr {host}" for host in ("llm-0.llm", "LLM-0.llm.ml.svc", f"{name_of(0)}.", "192.0.2.1")),
        *(f"--master-addr {host}" for host in ("head", "head-0", "head-0.ml", "head-0.other.svc", "llm.ml")),
        "--master-addr $(ELSEWHERE)",
        "--master-addr node-1.example.com",
        "--rdzv-backend c10d --rdzv-endpoint llm-0-1.llm:29400",
        "--rdzv-backend etcd --rdzv-endpoint etcd-0.etcd:2379",
    ],
)
def test_the_leaders_other_names_and_services_get_none(launch, flags):
    assert launch(f"torchrun {flags} x").notes == ()
