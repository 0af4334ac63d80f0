"""Pods of a group are completed, or stopped with the fix. `plan` gives the same answer as the pod."""

import shutil
from pathlib import Path

import pytest
import yaml

from lwsboot import api
from lwsboot.tools.inject import steps
from tests.core.controllers.pods import role_based
from tests.support import command_of, events, exports, lwsboot, name_of, prepare, refused, write_pod
from tests.support.manifests import container, lws
from tests.tools.support import plan, text_of

RANK, LEADER = "$LWS_WORKER_INDEX", "$LWS_LEADER_ADDRESS"
EXPORTS = f"export MASTER_ADDR={LEADER} NODE_RANK={RANK}"
ACCELERATE_BY_HAND = f"accelerate launch --num_machines 2 --machine_rank {RANK} --main_process_ip {LEADER}"


def sh(script):
    return ["sh", "-c", script]


def words(command):
    return command.split() if isinstance(command, str) else command


def planned(command, env=None, options=(), **fields):
    entries = [{"name": name, "value": value} for name, value in (env or {}).items()]
    return plan(lws("llm", 2, container("lwsboot", "run", *options, "--", *words(command), env=entries, **fields)))[1]


def with_gpus(lws_env, count, **changes):
    env = lws_env(**changes)
    devices = Path(env["LWSBOOT_FAKE_ROOT"], "dev")
    devices.mkdir()
    for number in range(count):
        (devices / f"nvidia{number}").touch()
    return env


ALONE = [
    ("python train.py", "--framework none"),
    ("./train.sh", "--framework NAME"),
    (sh("pip install a; python train.py --epochs 1"), "--framework NAME"),
    (sh("python train.py; sleep infinity"), "--framework NAME"),
    ("accelerate launch train.py", "--num_processes $(LWSBOOT_NUM_PODS)"),
    (sh("accelerate launch $LWSBOOT_ARGS train.py"), "--num_processes $(LWSBOOT_NUM_PODS)"),
    (sh("accelerate launch --num_processes 2 train.py"), "$LWSBOOT_ARGS"),
    (sh("accelerate launch --num_processes 2 train.py $LWSBOOT_ARGS"), "before its other arguments"),
    (sh("echo $LWSBOOT_ARGS; accelerate launch --num_processes 2 train.py"), "$LWSBOOT_ARGS"),
    (
        sh("if [ -f a ]; then accelerate launch --num_processes 2 a; else accelerate launch --num_processes 2 b; fi"),
        "$LWS",
    ),
    (sh("accelerate launch --num_processes 2 a; accelerate launch --num_processes 2 b"), "$LWSBOOT_ARGS"),
    (sh(f"{ACCELERATE_BY_HAND} --num_processes 2 train.py"), "--multi_gpu"),
    (sh("deepspeed --num_gpus 2 train.py"), "--hostfile"),
    (sh("vllm serve m -tp 2"), "$LWSBOOT_ARGS"),
    (sh("vllm serve m -tp 2 --distributed-executor-backend ray"), "--framework ray"),
    (sh("python -m sglang.launch_server --tp 2"), "$LWSBOOT_ARGS"),
    (sh("N=1; torchrun --nnodes $N train.py"), "--nnodes is '1'"),
    (sh("python download.py; torchrun --standalone train.py"), "--standalone"),
    (sh("if [ -f a ]; then torchrun --standalone a; else torchrun --standalone b; fi"), "--standalone"),
    (sh(f"torchrun --nnodes 1 --node-rank {RANK} --master-addr {LEADER} a; torchrun b"), "--nnodes is '1'"),
    (
        sh(f"{EXPORTS}; python download.py; accelerate launch --num_processes 16 train.py; python upload.py"),
        "$LWSBOOT_ARGS",
    ),
    (sh(f"{EXPORTS}; python download.py; torchrun --standalone train.py"), "--standalone"),
    (sh(f"{EXPORTS}; torchrun --nnodes 1 --node-rank $NODE_RANK train.py; python upload.py"), "--nnodes is '1'"),
    (sh(f"python wait.py --host {LEADER}; accelerate launch --num_processes 2 train.py"), "$LWSBOOT_ARGS"),
    (sh("trainer fit config.yaml && tail -f /dev/null"), "--framework NAME"),
    (sh("pip install xarray; vllm serve m -tp 2"), "$LWSBOOT_ARGS"),
    ("python train.py --gpu-id 1 --local_rank 1", "--framework NAME"),
    ("tune run --nnodes 1 recipe", "--nnodes is '1'"),
    (sh("ray start --head --block"), "starts a cluster of its own"),
]


@pytest.mark.parametrize(("command", "fragment"), ALONE)
def test_a_start_that_would_run_alone_is_refused_in_the_pod_and_in_the_plan(launch, command, fragment):
    with refused(fragment):
        launch(command)
    errors = [each for each in planned(command) if each.severity == "error"]
    assert any("would fail to start" in each.message and fragment in each.message + each.fix for each in errors)


def test_the_refusal_names_a_misspelt_option(launch):
    with refused("did you mean LWSBOOT_FRAMEWORK"):
        launch("python train.py", env={"LWSBOOT_FRAMWORK": "torch"})


def test_the_refusal_is_exit_2_before_any_wait(lws_env):
    done = lwsboot("run", "--", "python", "-c", "print('ran')", env=lws_env())
    assert (done.returncode, done.stdout) == (2, "") and "LWSBOOT_FRAMEWORK" in done.stderr


@pytest.mark.parametrize(
    ("command", "env"),
    [
        ("python train.py", {"MASTER_ADDR": "a-service"}),
        ("python train.py", {"TF_CONFIG": "{}"}),
        ("python train.py", {"COORDINATOR": "$(LWSBOOT_LEADER):1234"}),
        ("python train.py", {"STORE": "llm-0.llm.default:1234"}),
        ("python train.py --rank $(LWSBOOT_RANK)", {}),
        ("python train.py --store tcp://llm-0.llm:1234", {}),
        (sh(f"python train.py {RANK}"), {}),
        (sh("RANK=$(cat rank) python train.py"), {}),
        (sh("pip install a; lwsboot run -- torchrun train.py"), {}),
        ("sleep infinity", {}),
        ("/usr/sbin/sshd -D", {}),
    ],
)
def test_a_pod_that_is_visibly_wired_or_computes_nothing_needs_no_framework(launch, command, env):
    assert (launch(command, env=env).frameworks, events(launch(command, env=env))) == ((), [])
    assert planned(command, env) == []


def test_a_rank_that_the_kubelet_has_expanded_counts_as_wiring(launch):
    assert events(launch("python train.py --node-rank 1")) == events(launch("python x", env={"MY_RANK": "1"})) == []
    assert planned("python train.py --node-rank $(LWS_WORKER_INDEX)") == []
    with refused("no framework"):
        launch("python train.py --lora-rank 16")


def test_a_group_of_one_and_the_scope_pod_need_no_framework(launch):
    assert events(launch("python train.py", 0, 1)) == events(launch("python train.py", scope="pod")) == []


def test_plan_only_warns_where_the_framework_may_come_from_what_it_cannot_see():
    found = planned("python train.py", envFrom=[{"secretRef": {"name": "settings"}}])
    assert [(each.code, each.severity) for each in found] == [("startup-warning", "warning")]


@pytest.mark.parametrize("command", ["python train.py", sh("./train.sh")])
def test_inject_never_writes_a_start_that_asks_for_a_framework(command):
    choices = steps.InjectOptions(only=("llm",), in_image=True)
    text = steps.inject(text_of(lws("llm", 2, container(*words(command)))), "f.yaml", choices)
    assert "LWSBOOT_FRAMEWORK" in text and plan(text)[1] == []


def test_the_python_interface_does_not_pass_for_a_group_of_one(tmp_path, monkeypatch):
    for name, value in write_pod(tmp_path, role_based(1)).items():
        monkeypatch.setenv(name, value)
    with refused("RBG_LWP_GROUP_SIZE"):
        api.current()
    assert api.current(scope="pod").size == 1


def test_lightning_numbers_its_own_processes(launch):
    own = {
        name: value for name, value in exports(launch("python x", framework="lightning")).items() if "LWS" not in name
    }
    sizes = {"PL_TRAINER_NUM_NODES": "2", "LT_NUM_NODES": "2"}
    assert own == {"MASTER_ADDR": name_of(0), "MASTER_PORT": "29500", "NODE_RANK": "1", **sizes}


def test_torch_has_a_local_rank_only_for_one_process_in_each_of_several_pods(launch):
    assert exports(launch("python x", framework="torch"))["LOCAL_RANK"] == "0"
    assert "LOCAL_RANK" not in launch("python x", 0, 1, framework="torch").env
    assert "LOCAL_RANK" not in launch("python x", framework="torch", env={"WORLD_SIZE": "16"}).env
    assert "LOCAL_RANK" not in launch("torchrun x", framework="torch").env


class TestAccelerate:
    @pytest.fixture
    def default_config(self, tmp_path):
        def write(**settings):
            path = tmp_path / "home/.cache/huggingface/accelerate/default_config.yaml"
            path.parent.mkdir(parents=True)
            path.write_text(yaml.safe_dump({"machine_rank": 0, "num_machines": 1, **settings}))
            return {"HOME": str(tmp_path / "home")}

        return write

    @pytest.mark.parametrize(
        ("mode", "is_added"), [("FSDP", False), ("DEEPSPEED", False), ("MULTI_GPU", False), ("NO", True)]
    )
    def test_multi_gpu_never_overrules_the_default_config_file(self, launch, default_config, mode, is_added):
        command = launch("accelerate launch --num_processes 2 x", env=default_config(distributed_type=mode)).command
        assert ("--multi_gpu" in command, "standard" in command) == (is_added, mode == "DEEPSPEED")
        assert "--num_machines 2 --machine_rank 1" in " ".join(command)

    @pytest.mark.parametrize(("name", "folder"), [("HF_HOME", ".cache/huggingface"), ("XDG_CACHE_HOME", ".cache")])
    def test_the_file_is_looked_for_where_accelerate_looks(self, launch, default_config, name, folder):
        home = default_config(distributed_type="FSDP", num_processes=2)["HOME"]
        assert "--multi_gpu" not in launch("accelerate launch x", env={name: f"{home}/{folder}"}).command

    def test_a_config_file_that_chooses_no_mode_would_train_alone(self, launch, tmp_path):
        (tmp_path / "c").write_text("distributed_type: 'NO'\nnum_processes: 4")
        assert "--multi_gpu" in launch(f"accelerate launch --config_file {tmp_path}/c x").command

    def test_from_an_init_container_the_mode_is_asked_for(self, lws_env, tmp_path):
        command = ["init", "--wait=none", "--out", tmp_path / "out", "--", "accelerate", "launch", "--num_processes=2"]
        assert "--use_fsdp" in lwsboot(*command, "x", env=lws_env()).stderr
        assert lwsboot(*command, "--use_fsdp", "x", env=lws_env()).returncode == 0

    @pytest.mark.parametrize("script", ["cd {0} && {1} c x", "ls {0}/c; {1} {0}/c x"])
    def test_a_script_with_a_file_for_one_machine_is_told_to_take_the_flags(self, launch, tmp_path, script):
        (tmp_path / "c").write_text("distributed_type: FSDP\nnum_machines: 1\nnum_processes: 8")
        with refused("$LWSBOOT_ARGS"):
            launch(sh(script.format(tmp_path, "accelerate launch --config_file")))

    def test_such_a_file_does_not_wire_a_pod_whose_group_is_unknown(self, tmp_path):
        env, command = write_pod(tmp_path, role_based(1)), f"accelerate launch --config_file {tmp_path}/c x"
        (tmp_path / "c").write_text("distributed_type: FSDP\nnum_machines: 1\nnum_processes: 8")
        with refused("RBG_LWP_GROUP_SIZE"):
            prepare(env, command)
        (tmp_path / "c").write_text("distributed_type: FSDP\nnum_machines: 3\nnum_processes: 6")
        assert command_of(prepare(env, command)) == command

    def test_the_files_launcher_for_deepspeed_stays(self, launch, default_config):
        nested = {"deepspeed_multinode_launcher": "nossh"}
        env = default_config(distributed_type="DEEPSPEED", deepspeed_config=nested, num_processes=2)
        assert "standard" not in launch("accelerate launch x", env=env).command

    def test_slots_give_the_number_of_processes(self, launch):
        assert "--num_processes 16" in command_of(launch("accelerate launch x", slots=8))

    def test_flags_after_lwsboots_own_are_read(self, launch):
        made = launch(sh("accelerate launch $LWSBOOT_ARGS --num_processes 2 x"))
        assert events(made) == [] and exports(made)["LWSBOOT_ARGS"].endswith("--multi_gpu")

    def test_with_several_gpus_it_needs_no_mode(self, lws_env):
        script = f"{ACCELERATE_BY_HAND} --num_processes 16 x"
        assert lwsboot("show", "--", *sh(script), env=with_gpus(lws_env, 8)).returncode == 0
        assert not [
            each
            for each in planned(sh(script), resources={"limits": {"nvidia.com/gpu": 8}})
            if each.severity == "error"
        ]

    def test_an_operators_variables_for_torchrun_wire_it_too(self, lws_env):
        env = with_gpus(lws_env, 8, env={"PET_NNODES": "2", "PET_NODE_RANK": "1", "PET_MASTER_ADDR": name_of(0)})
        assert lwsboot("show", "--", "accelerate", "launch", "x", env=env).stdout.endswith("  accelerate launch x\n")

    @pytest.mark.parametrize("change", ["sed -i s/0/1/ FILE", "envsubst </template >FILE"])
    def test_a_file_that_the_script_changes_is_not_held_against_it(self, launch, tmp_path, change):
        (tmp_path / "c").write_text("distributed_type: FSDP\nnum_processes: 2\nnum_machines: 2\nmachine_rank: 0")
        call = f"accelerate launch --config_file {tmp_path}/c --main_process_ip {LEADER} x"
        with refused("machine_rank in", "this pod has rank 1"):
            launch(sh(call))
        assert launch(sh(f"{change.replace('FILE', f'{tmp_path}/c')}; {call}")).frameworks == ("torch",)


class TestOldVllm:
    @pytest.fixture
    def installed(self, tmp_path):
        def install(version):
            (tmp_path / f"venv/lib/python3.12/site-packages/vllm-{version}.dist-info").mkdir(parents=True)
            (tmp_path / "venv/bin").mkdir()
            (tmp_path / "venv/bin/vllm").symlink_to(shutil.which("true"))
            return {"PATH": str(tmp_path / "venv/bin")}

        return install

    @pytest.mark.parametrize(
        "command", ["vllm serve m -tp 2", sh("vllm serve m -tp 2"), sh("vllm serve m -tp 2 $LWSBOOT_ARGS")]
    )
    def test_it_is_told_what_works_in_its_version(self, launch, installed, command):
        with refused("vllm 0.10.2", "no --nnodes", "--distributed-executor-backend ray"):
            launch(command, env=installed("0.10.2"))
        (found,) = planned(command, image="vllm/vllm-openai:v0.10.2")
        assert found.code == "image-version" and "--distributed-executor-backend ray" in found.fix

    def test_that_advice_works(self, launch, installed):
        made = launch("vllm serve m -tp 2 --distributed-executor-backend ray", 0, env=installed("0.10.2"))
        assert made.ray_head and "--nnodes" not in made.command

    @pytest.mark.parametrize(
        ("version", "wrapper"), [("0.11.1", ""), ("0.1.dev9+g1", ""), ("0.11.0rc2.dev5", ""), ("0.10.2", "uv run ")]
    )
    def test_a_version_that_is_new_enough_or_unknown_gets_the_flags(self, launch, installed, version, wrapper):
        assert "--nnodes" in launch(f"{wrapper}vllm serve m -tp 2", env=installed(version)).command

    def test_plan_advises_neither_the_flag_nor_inject(self):
        made = lws("llm", 2, container("vllm", "serve", "m", "-tp", "2", image="vllm/vllm-openai:v0.10.2"))
        (found,) = plan(made)[1]
        assert "--distributed-executor-backend ray" in found.fix and "inject" not in found.fix
