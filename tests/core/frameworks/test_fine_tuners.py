"""LLaMA-Factory, ms-swift, axolotl and Composer, in a pod."""

import pytest

from lwsboot.core import frameworks
from tests.core.frameworks.test_never_alone import LEADER, RANK, planned, sh, with_gpus, words
from tests.support import command_of, events, exports, name_of, prepare, refused

MEETING = {"NODE_RANK": "1", "MASTER_ADDR": name_of(0), "MASTER_PORT": "29500"}
BY_HAND = f"NNODES=2 NODE_RANK={RANK} MASTER_ADDR={LEADER} MASTER_PORT=1234"
ONE_PROCESS = {"WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "0", "MASTER_ADDR": name_of(0), "MASTER_PORT": "1"}
PET = {"PET_NNODES": "2", "PET_NODE_RANK": "1", "PET_MASTER_ADDR": name_of(0), "PET_MASTER_PORT": "23456"}
FOR_TWO_MACHINES = f"--num_machines 2 --machine_rank 1 --main_process_ip {name_of(0)} --main_process_port 29500"


def added(launch):
    """Returns the variables that the frameworks have set."""
    return {name: value for name, value in exports(launch).items() if launch.origins.get(name) == "framework"}


@pytest.mark.parametrize(
    ("command", "framework"),
    [
        ("llamafactory-cli train a.yaml", "llamafactory"),
        ("uv run /opt/bin/lmf train a.yaml", "llamafactory"),
        ("python -m llamafactory.cli sft a.yaml", "llamafactory"),
        ("swift sft --model m", "swift"),
        ("swift pt --model m", "swift"),
        ("megatron rlhf --model m", "swift"),
        ("axolotl train a.yaml", "axolotl"),
        ("axolotl train a.yaml --launcher=torchrun", "axolotl"),
        ("composer train.py", "composer"),
        ("composer -v train.py install", "composer"),
        ("composer -n 8 train", "composer"),
        ("composer -m package.train", "composer"),
        ("composer --world_size=2 train", "composer"),
        ("python -m composer train", "composer"),
    ],
)
def test_a_launcher_is_recognised(command, framework):
    assert list(frameworks.recognise(command.split())) == [framework]


@pytest.mark.parametrize(
    "command",
    [
        *(f"llamafactory-cli {name} a.yaml" for name in ("chat", "export", "api", "webui")),
        *(f"swift {name} --model m" for name in ("infer", "export", "deploy", "rollout", "build", "run")),
        *(f"axolotl {name} a.yaml" for name in ("preprocess", "inference", "evaluate", "merge-lora")),
        "swift",
        "megatron export --model m",
        "axolotl train a.yaml --launcher python",
        "axolotl train a.yaml --cloud modal.yaml",
        "axolotl train a.yaml --no-accelerate",
        "composer",
        "composer install --no-dev",
        "composer -n install",
        "composer -v -n update",
        "composer -n $TASK",
        "composer --no-interaction --working-dir app install",
        "composer exec tool.py",
        "composer update -m",
    ],
)
def test_other_subcommands_and_programs_are_left_alone(launch, command):
    assert frameworks.recognise(command.split()) == {}
    started = launch(sh(f"{command}; torchrun train.py"))
    assert started.frameworks == ("torchrun",)
    assert all(name.startswith("PET_") for name in added(started))


CONTRADICTIONS = [
    ("lmf train a.yaml", {"NNODES": "1"}, "NNODES is '1', but the group has 2 pods"),
    ("lmf train a.yaml", {"NODE_RANK": "0"}, "NODE_RANK is '0', but this pod has rank 1"),
    ("lmf train a.yaml", {"MASTER_ADDR": "127.0.0.1"}, "MASTER_ADDR is '127.0.0.1'"),
    ("lmf train a.yaml", {"FORCE_TORCHRUN": "0"}, "FORCE_TORCHRUN is '0', so LLaMA-Factory starts no torchrun"),
    ("lmf train a.yaml", {"USE_KT": "1"}, "USE_KT is '1'"),
    ("lmf train a.yaml", {"USE_RAY": "1"}, "--framework ray"),
    ("lmf train a.yaml", {"RDZV_ID": "a", "NNODES": "3"}, "NNODES is '3'"),
    (sh("NNODES=1 lmf train a.yaml"), {}, "NNODES is '1'"),
    (sh(f"lmf train a.yaml; if [ {RANK} = 0 ]; then lmf train b.yaml; fi"), {}, "call of lmf would read too"),
    ("swift sft --model m", {"NNODES": "4"}, "NNODES is '4'"),
    ("swift sft --model m", {"PET_NNODES": "1"}, "PET_NNODES is '1'"),
    ("megatron sft --model m", {"NODE_RANK": "0"}, "NODE_RANK is '0'"),
    ("swift sft --use_ray true", {}, "--framework ray"),
    (sh("swift sft --model m; swift infer --model m"), {}, "call of swift infer would read too"),
    (sh("megatron sft --model m; megatron export --model m"), {}, "in front of the call that spans the pods"),
    ("axolotl train a.yaml", {}, "--num_processes $(LWSBOOT_NUM_PODS)"),
    ("axolotl train a.yaml --num-processes 3", {}, "does not divide"),
    ("axolotl train a.yaml -- --num_machines 1 --num_processes 2", {}, "--num_machines is '1'"),
    ("axolotl train a.yaml --launcher torchrun -- --standalone", {}, "--standalone"),
    ("axolotl train a.yaml --launcher torchrun --node_rank 0", {}, "--node_rank is '0'"),
    ("axolotl train a.yaml --launcher torchrun -- --rdzv_endpoint a:1 --rdzv-id a", {}, "Spell it --rdzv_id"),
    ("axolotl train a.yaml --use-ray", {}, "--framework ray"),
    (sh("axolotl train a.yaml --num_processes 2"), {}, "$LWSBOOT_ARGS, after its other arguments"),
    (sh("axolotl train a.yaml --launcher torchrun; axolotl evaluate a.yaml"), {}, "$LWSBOOT_ARGS"),
    ("composer -n 2 --world_size 2 train.py", {}, "--world_size is '2', but the group has 2 pods with 2 processes"),
    ("composer train.py", {"WORLD_SIZE": "3"}, "does not divide"),
    ("composer --node_rank 0 train.py", {"NODE_RANK": "1"}, "--node_rank is '0'"),
    ("composer -n 2 --base_rank 1 train.py", {}, "this pod's first process has rank"),
    ("composer --master_addr localhost train.py", {}, "--master_addr is 'localhost'"),
    (sh("composer -n $(nproc) train.py"), {}, "--world_size with the total"),
]


@pytest.mark.parametrize(("command", "env", "fragment"), CONTRADICTIONS)
def test_a_contradiction_is_named_in_the_pod_and_in_the_plan(launch, command, env, fragment):
    with refused(fragment):
        launch(command, env=env)
    assert any(each.severity == "error" and fragment in each.message + each.fix for each in planned(command, env))


@pytest.mark.parametrize(
    "command", ["lmf train a.yaml", "swift sft --model m", "composer train.py", "axolotl train a.yaml --use-ray"]
)
def test_a_group_of_one_gets_nothing(launch, command):
    started = launch(command, rank=0, size=1)
    assert (added(started), command_of(started)) == ({}, command)


@pytest.mark.parametrize("command", ["lmf train a.yaml", "swift sft --use_ray true", "axolotl train a.yaml"])
def test_on_ray_a_trainer_is_only_the_driver(launch, command):
    started = launch(command, rank=0, framework="ray")
    assert (list(added(started)), command_of(started)) == (["RAY_ADDRESS"], command)
    assert started.ray_head


@pytest.mark.parametrize("command", ["lmf train a.yaml", "swift sft --model m"])
def test_one_process_that_is_wired_by_hand_gets_no_torchrun(launch, command):
    assert added(launch(command, env=ONE_PROCESS)) == {}


@pytest.mark.parametrize(
    "script",
    [
        f"{BY_HAND} swift sft --model m; if [ {RANK} = 0 ]; then swift infer --model m; fi",
        f"NNODES=2 NODE_RANK={RANK} MASTER_ADDR={LEADER} swift sft --model m; ./evaluate.sh",
        f"{BY_HAND} FORCE_TORCHRUN=1 lmf train a.yaml; if [ {RANK} = 0 ]; then lmf train b.yaml; fi",
    ],
)
@pytest.mark.parametrize("rank", [0, 1])
def test_no_variable_reaches_a_step_beside_a_call_that_is_wired_by_hand(launch, script, rank):
    assert added(launch(sh(script), rank=rank)) == {}


def test_exported_ranks_dont_make_a_side_step_the_jobs_call(launch):
    job = (
        f"export NODE_RANK={RANK} MASTER_ADDR={LEADER}; torchrun --nnodes 2 --node-rank {RANK} --master-addr {LEADER} a"
    )
    started = launch(sh(f"{job}; if [ {RANK} = 0 ]; then lmf train b.yaml; fi"), rank=0)
    assert started.frameworks == ("torchrun",)
    assert "NNODES" not in added(started)


@pytest.mark.parametrize("framework", ["llamafactory", "swift", "composer"])
def test_a_named_launcher_is_set_up_in_a_script_that_cant_be_read(launch, framework):
    assert MEETING.items() < added(launch("./train.sh", framework=framework)).items()


@pytest.mark.parametrize("name", ["NNODES", "MIN_NNODES", "BASE_RANK", "RDZV_ID", "DYN_VLLM_HEADLESS"])
def test_an_annotation_cant_place_the_pod(launch, name):
    with refused(f"{name} says who the pod is"):
        launch("lmf train a.yaml", annotations={f"env.lwsboot/{name}": "2"})


# LLaMA-Factory


@pytest.mark.parametrize("command", ["lmf train a.yaml", sh("cd /app && lmf train a.yaml && lmf export b.yaml")])
@pytest.mark.parametrize(("gpus", "more"), [(0, {"NPROC_PER_NODE": "1"}), (1, {}), (8, {})])
def test_llamafactory_gets_its_variables(lws_env, command, gpus, more):
    started = prepare(with_gpus(lws_env, gpus), command)
    assert added(started) == {"NNODES": "2", **MEETING, "FORCE_TORCHRUN": "1", **more}
    assert list(started.command) == words(command)


def test_llamafactory_keeps_the_users_variables(launch):
    env = {"MASTER_PORT": "1234", "NPROC_PER_NODE": "4", "FORCE_TORCHRUN": "true"}
    started = launch("lmf train a.yaml", env=env, slots=2)
    assert added(started).keys() == {"NNODES", "NODE_RANK", "MASTER_ADDR"}
    assert started.processes == 4


def test_llamafactory_ignores_an_operators_pet_variables(launch):
    assert added(launch("lmf train a.yaml", env=PET))["NNODES"] == "2"


def test_with_several_gpus_llamafactory_needs_no_forcing(lws_env):
    started = prepare(with_gpus(lws_env, 2, env={"FORCE_TORCHRUN": "0"}), "lmf train a.yaml")
    assert added(started) == {"NNODES": "2", **MEETING}


def test_llamafactorys_elastic_start_gets_no_rank_and_no_count(launch):
    env = {"RDZV_ID": "a", "MIN_NNODES": "1", "MAX_NNODES": "4", "NODE_RANK": "0"}
    started = launch("lmf train a.yaml", env=env)
    assert "NNODES" not in added(started)
    assert (added(started)["PET_RDZV_CONF"], started.rejoining) == ("is_host=0", "at any time")


# ms-swift


def test_swift_gets_its_variables_and_processes_only_from_slots(launch):
    assert added(launch("swift sft --model m")) == {"NNODES": "2", **MEETING}
    assert added(launch("megatron sft --model m", slots=8))["NPROC_PER_NODE"] == "8"


def test_swift_keeps_what_an_operator_has_set_for_torchrun(launch):
    assert added(launch("swift sft --model m", env={**PET, "PET_NPROC_PER_NODE": "auto"})) == {"NPROC_PER_NODE": "auto"}
    assert added(launch("swift sft --model m", env={**PET, "NPROC_PER_NODE": "8"})) == {}


def test_the_env_section_of_swifts_config_file_is_the_users(launch, tmp_path):
    config = tmp_path / "sft.yaml"
    config.write_text("ENV: {MASTER_PORT: 1234, NPROC_PER_NODE: 4}")
    assert added(launch(f"swift sft {config}", slots=2)).keys() == {"NNODES", "NODE_RANK", "MASTER_ADDR"}
    config.write_text("ENV: {NODE_RANK: 0}")
    with refused(f"ENV.NODE_RANK in {config} is '0'"):
        launch(f"swift sft {config}")


@pytest.mark.parametrize("program", ["swift sft", "axolotl train"])
def test_ray_in_a_config_file_needs_a_cluster(launch, tmp_path, program):
    config = tmp_path / "sft.yaml"
    config.write_text("use_ray: true")
    with refused(f"use_ray in {config}", "--framework ray"):
        launch(f"{program} {config}")
    assert added(launch(f"{program} {config}", env={"RAY_ADDRESS": "ray:6379"})) == {}


# axolotl


@pytest.mark.parametrize("flags", ["-- --num_processes 2", "--num-processes=2", "--learning-rate 1 --num_processes 2"])
def test_axolotl_gets_accelerates_flags_last(launch, flags):
    command = f"axolotl train a.yaml {flags}"
    assert command_of(launch(command)) == f"{command} {FOR_TWO_MACHINES} --multi_gpu"


def test_axolotl_in_a_script_takes_lwsboots_flags(launch):
    started = launch(sh("axolotl train a.yaml -- --num_processes 2 --use_fsdp $LWSBOOT_ARGS"))
    assert exports(started)["LWSBOOT_ARGS"] == FOR_TWO_MACHINES


def test_axolotl_on_torchrun_gets_the_variables_that_its_flags_lack(launch):
    started = launch(sh("axolotl preprocess a.yaml; axolotl train a.yaml --launcher torchrun -- --nnodes 2"))
    assert added(started) == {"PET_NODE_RANK": "1", "PET_MASTER_ADDR": name_of(0), "PET_MASTER_PORT": "29500"}


def test_axolotls_own_choice_of_c10d_gets_one_id_for_all_pods(launch):
    command = f"axolotl train a.yaml --launcher torchrun -- --rdzv_endpoint {name_of(0)}:29400"
    started = launch(command)
    assert command_of(started) == f"{command} --rdzv_id lwsboot"
    assert added(started).keys() == {"PET_NNODES", "PET_LOCAL_ADDR", "PET_RDZV_CONF"}
    assert command_of(launch(f"{command} --rdzv_id mine")) == f"{command} --rdzv_id mine"


def test_axolotl_out_of_sight_is_refused(launch):
    with refused("can't see the call of axolotl"):
        launch("./train.sh", framework="axolotl")


def test_axolotl_that_passes_no_flags_on_is_refused(launch, tmp_path):
    (tmp_path / "axolotl-0.11.0.dist-info").mkdir()
    with refused("came with 0.12", "-m axolotl.cli.train"):
        launch("axolotl train a.yaml --num-processes 2", env={"PYTHONPATH": str(tmp_path)})


def test_axolotl_that_passes_no_flags_on_works_with_a_config_file_for_each_pod(launch, tmp_path):
    (tmp_path / "axolotl-0.11.0.dist-info").mkdir()
    (tmp_path / "accelerate").mkdir()
    config = tmp_path / "accelerate/default_config.yaml"
    env = {"PYTHONPATH": str(tmp_path), "HF_HOME": str(tmp_path)}
    group = f"distributed_type: MULTI_GPU\nnum_machines: 2\nnum_processes: 2\nmain_process_ip: {name_of(0)}\n"
    config.write_text(f"{group}machine_rank: 1")
    assert launch("axolotl train a.yaml", env=env).command == ("axolotl", "train", "a.yaml")
    config.write_text(f"{group}machine_rank: 0")
    with refused("machine_rank"):
        launch("axolotl train a.yaml", env=env)
    config.write_text("distributed_type: MULTI_GPU\nnum_machines: 1\nnum_processes: 2")
    with refused("came with 0.12"):
        launch("axolotl train a.yaml", env=env)


# Composer


@pytest.mark.parametrize(
    ("command", "gpus", "sizes"),
    [
        ("composer train.py", 0, {"LOCAL_WORLD_SIZE": "1", "WORLD_SIZE": "2"}),
        ("composer train.py -n 3", 8, {"LOCAL_WORLD_SIZE": "8", "WORLD_SIZE": "16"}),
        ("composer -n 4 train.py", 8, {"WORLD_SIZE": "8"}),
        (sh("CUDA_VISIBLE_DEVICES=0,1 composer train.py"), 8, {"LOCAL_WORLD_SIZE": "2", "WORLD_SIZE": "4"}),
        ("composer --world_size 16 train.py", 8, {}),
        ("composer --world_size 16 train.py", 0, {}),
    ],
)
def test_composers_world_size_counts_processes(lws_env, command, gpus, sizes):
    assert added(prepare(with_gpus(lws_env, gpus), command)) == {**MEETING, **sizes}


def test_composer_may_have_uneven_pods(launch):
    started = launch(f"composer -n 2 --world_size 3 --base_rank 1 --node_rank 1 --master_addr {name_of(0)} train.py")
    assert added(started) == {"MASTER_PORT": "29500"}


def test_composer_whose_flags_are_hidden_gets_no_guessed_size(launch):
    started = launch(sh("composer -v -m $(cat flags) train"))
    assert added(started) == MEETING
    assert "flags-not-added" in events(started)


def test_a_default_in_the_script_gives_way_to_lwsboots_value(launch):
    assert exports(launch(sh("NNODES=${NNODES:-1} lmf train a.yaml")))["NNODES"] == "2"
    with refused("--nnodes"):  # torchrun doesn't get that variable.
        launch(sh("torchrun --nnodes ${NNODES:-1} x.py"))
