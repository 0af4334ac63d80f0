"""The job's call spans the group. lwsboot neither checks nor changes the other calls of a script."""

import pytest
import yaml

from lwsboot.tools.inject import steps
from tests.support import DATA, events, exports, name_of, refused
from tests.tools.support import plan

RANK, LEADER = "$LWS_WORKER_INDEX", "$LWS_LEADER_ADDRESS"
TORCHRUN = f"torchrun --nnodes 2 --node-rank {RANK} --master-addr {LEADER} train.py"
ACCELERATE = f"accelerate launch --multi_gpu --num_processes 2 --num_machines 2 --main_process_ip {LEADER}"
ON_LEADER = f"if [ {RANK} = 0 ]; then {{}}; fi"
MAY_BE_MEANT_FOR_THE_GROUP = ["torchrun eval.py", "deepspeed eval.py", "accelerate launch --num_processes 3 eval.py"]
SIDE_STEPS = [
    *MAY_BE_MEANT_FOR_THE_GROUP,
    "torchrun --standalone --nproc-per-node 2 eval.py",
    "torchrun --nnodes 1 --master-addr localhost eval.py",
    "accelerate launch --num_processes 1 eval.py",
    "vllm serve m -tp 3 & true",
    "python -m sglang.launch_server & true",
    "ray start --head",
    "mpirun -np 2 ./check",
    "./evaluate.sh",
]


def sh(script):
    return ["sh", "-c", script]


def for_frameworks(made):
    return {name: value for name, value in exports(made).items() if not name.startswith("LWS")}


def warnings(made):
    return [note.message for note in made.notes if note.level == "warning"]


@pytest.mark.parametrize("step", SIDE_STEPS)
@pytest.mark.parametrize("order", ["{job}; {step}", "{step}; {job}", "{job}; " + ON_LEADER.format("{step}")])
@pytest.mark.parametrize(
    ("job", "name"), [(TORCHRUN, "torchrun"), (f"{ACCELERATE} --machine_rank {RANK} train.py", "torch")]
)
def test_a_job_that_is_wired_by_hand_starts_as_it_is(launch, job, name, order, step):
    for rank in (0, 1):
        made = launch(sh(order.format(job=job, step=step)), rank, roll_call="on")
        assert (made.frameworks, made.serve_port) == ((name,), None)
        is_in_doubt = step in MAY_BE_MEANT_FOR_THE_GROUP and "if" not in order
        assert [note.event for note in made.notes if note.level == "warning"] == ["side-step"] * is_in_doubt
        assert made.roll_call and set(for_frameworks(made)) <= {"PET_MASTER_PORT"}


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize(
    "script",
    [
        "torchrun train.py; " + ON_LEADER.format("torchrun eval.py"),
        "torchrun train.py; " + ON_LEADER.format("[ -f model ] && torchrun eval.py"),
        "torchrun --standalone prepare.py; torchrun train.py",
        "torchrun --nnodes 2 train.py; torchrun --standalone eval.py",
        'torchrun train.py; if [ "$PET_NODE_RANK" = 0 ]; then torchrun eval.py; fi',
    ],
)
def test_variables_that_would_reach_a_side_step_become_flags_for_the_jobs_call(launch, script, rank):
    with refused("$LWSBOOT_ARGS", "in front of that call"):
        launch(sh(script), rank)
    made = launch(sh(script.replace(" train.py", " $LWSBOOT_ARGS train.py")), rank)
    assert (for_frameworks(made), warnings(made)) == ({}, [])
    assert f"--node-rank {rank} --master-addr {name_of(0)}" in exports(made)["LWSBOOT_ARGS"]


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize(
    "script",
    [
        "torchrun pretrain.py; torchrun finetune.py",
        f"if [ {RANK} = 0 ]; then torchrun train.py --log; else torchrun train.py; fi",
        "torchrun --standalone --nnodes 1 prepare.py; torchrun train.py",
        "vllm serve m & torchrun train.py",
        "case $MODE in serve) vllm serve m --nnodes 2;; *) torchrun train.py;; esac",
    ],
)
def test_the_variables_complete_torchrun_where_no_side_step_minds_them(launch, script, rank):
    made = launch(sh(script), rank)
    assert (made.frameworks, warnings(made), exports(made)["PET_NODE_RANK"]) == (("torchrun",), [], str(rank))


def test_the_leader_needs_no_address_of_its_own_beside_a_side_step(launch):
    script = f"torchrun --nnodes 2 --node-rank {RANK} train.py; torchrun --standalone eval.py"
    assert for_frameworks(launch(sh(script), 0)) == {}
    with refused("--master-addr"):
        launch(sh(script), 1)


def test_each_of_several_calls_that_span_the_group_is_checked(launch):
    with refused("--node-rank is '0'"):
        launch(sh(f"{TORCHRUN.replace(RANK, '0')}; {TORCHRUN} --stage 2"))


@pytest.mark.parametrize("step", ["torchrun --standalone eval.py", ON_LEADER.format("torchrun eval.py")])
def test_a_program_without_a_launcher_may_be_the_job(launch, step):
    by_hand = f"RANK={RANK} WORLD_SIZE=2 MASTER_ADDR={LEADER} python train.py; {step}"
    assert launch(sh(by_hand), 0).frameworks == launch(sh(by_hand), 1).frameworks == ()


@pytest.mark.parametrize(
    "step", ["torchrun --standalone a.py;", "accelerate launch --num_processes 1 a.py;", "vllm serve m &"]
)
def test_so_may_one_that_comes_later_and_inherits_its_wiring(launch, step):
    assert launch(sh(f"export MASTER_ADDR={LEADER} RANK={RANK}; {step} my-trainer fit")).frameworks == ()
    assert exports(launch(sh(f"{step} python train.py"), framework="torch"))["RANK"] == "1"


@pytest.mark.parametrize("on_leader", ["vllm serve m -tp 8", "torchrun a.py"])
def test_a_launcher_that_no_other_pod_calls_is_for_one_pod(launch, on_leader):
    script = f"if [ {RANK} = 0 ]; then {on_leader}; else python client.py {LEADER}; fi"
    assert launch(sh(script), 0).frameworks == launch(sh(script), 1).frameworks == ()
    assert launch(sh(script.replace("python client.py", "./join.sh")), 0).frameworks != ()


@pytest.mark.parametrize(
    "command",
    [
        f"accelerate launch --num_processes 2 --main_process_ip {name_of(0)} x",
        f"deepspeed --num_gpus 1 --master_addr {name_of(0)} x",
    ],
)
def test_a_variable_that_a_flag_overrules_is_no_contradiction(launch, command):
    assert events(launch(command, env={"MASTER_ADDR": "localhost", "NODE_RANK": "0"})) == []


def test_under_c10d_accelerates_rank_is_no_contradiction(launch):
    assert events(launch(sh(f"{ACCELERATE} --machine_rank 0 --rdzv_backend c10d train.py"))) == []
    with refused("--machine_rank is '0'"):
        launch(sh(f"{ACCELERATE} --machine_rank 0 train.py"))


LAYOUTS = {
    "pairs": (
        4,
        f"H=llm-0; [ {RANK} -lt 2 ] || H=llm-0-2; "
        f"torchrun --nnodes 2 --node-rank $(({RANK} % 2)) --master-addr $H.llm x",
    ),
    "all but a server": (
        3,
        ON_LEADER.format("exec serve")
        + f"; torchrun --nnodes 2 --node-rank $(({RANK} - 1)) --master-addr llm-0-1.llm x",
    ),
    "another order": (2, f"torchrun --nnodes 2 --node-rank $((1 - {RANK})) --master-addr llm-0-1.llm x"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_script_may_wire_whole_jobs_of_its_own(launch, name):
    size, script = LAYOUTS[name]
    for rank in range(size):
        assert warnings(launch(sh(script), rank, size)) == []
        with refused("--nnodes is '2'"):  # With one pod more, a job is no longer whole.
            launch(sh(script), 1, size + 1)


HARM = sorted((DATA / "harm").iterdir())


@pytest.mark.parametrize("path", HARM, ids=lambda path: path.stem)
def test_a_working_job_has_no_error_in_its_plan_as_it_is_or_behind_run(path):
    objects = list(yaml.safe_load_all(path.read_text()))
    assert [each for each in plan(*objects)[1] if each.severity == "error"] == []
    shape = objects[0]["spec"].get("leaderWorkerTemplate", objects[0]["spec"])
    for template in shape.values():
        if isinstance(template, dict):
            template["spec"]["containers"][0]["command"][:0] = ["lwsboot", "run", "--"]
    pods, findings = plan(*objects)
    assert len(pods) == 2 and [each for each in findings if each.severity == "error"] == []
    assert not any("PET_NNODES" in pod["env"] for pod in pods)


@pytest.mark.parametrize("path", [path for path in HARM if path.stem.startswith("step")], ids=lambda path: path.stem)
def test_inject_wraps_the_jobs_call_alone(path):
    text = steps.inject(path.read_text(), "f.yaml", steps.InjectOptions(in_image=True))
    (line,) = [line for line in text.splitlines() if "lwsboot run" in line]
    assert "--machine_rank" in line or "--node-rank" in line
    assert plan(text)[1] == []
