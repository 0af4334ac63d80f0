"""Which differences between pods count, and the words for them."""

import json

import pytest

from lwsboot.core.model.fingerprint import Fingerprint
from lwsboot.core.roll_call import comparison, fingerprint
from lwsboot.core.roll_call.comparison import Participant
from tests.support import CASES, LWS, prepare, refused


@pytest.fixture
def differences(launch):
    """Each argument is a pod's command, or all that `launch` takes for it. The fatal ones start with `!`."""

    def find(*pods):
        launches = [
            launch(
                rank=rank, size=len(pods), on_conflict="warn", **(pod if isinstance(pod, dict) else {"command": pod})
            )
            for rank, pod in enumerate(pods)
        ]
        found = [
            Participant(each.group.me.host, each.group.rank, "192.0.2.10", fingerprint.of(each)) for each in launches
        ]
        every = (*comparison.fatal(found), *comparison.suspicious(found))
        return ["!" * each.is_fatal + each.verdict().message for each in every]

    return find


def test_the_majority_sets_the_standard(differences):
    usual, odd = "vllm serve m -tp 8 -pp 16", "vllm serve m -tp 4 -pp 16"
    assert differences(*[usual] * 3, odd, *[usual] * 12) == [
        "!llm-0-3 has --tensor-parallel-size 4; the other 15 have 8"
    ]
    assert differences(odd, usual, usual) == ["!llm-0 has --tensor-parallel-size 4; the other 2 have 8"]
    assert differences(odd, usual) == ["!llm-0-1 has --tensor-parallel-size 8; llm-0 has 4"]
    assert differences(usual, odd, usual, odd, usual, "vllm serve m -pp 16") == [
        "!llm-0-5 has --tensor-parallel-size 1; llm-0-1, llm-0-3 have --tensor-parallel-size 4; the other 3 have 8"
    ]


def script(text):
    return {"command": ["sh", "-c", text]}


@pytest.mark.parametrize(
    ("leader", "worker"),
    [
        ("vllm serve m -tp 8", "vllm serve m --tensor-parallel-size=8"),
        ("vllm serve m -tp 8 -pp 1", "python -m vllm.entrypoints.cli.main serve m --tensor_parallel_size 08"),
        ("vllm serve m -tp 2 --max-model-len 9 --dtype a", "vllm serve m --dtype=a --max_model_len 9 -tp 2"),
        ("vllm serve m -tp 2 --port 8080 --host 0.0.0.0 --tool-call-parser x", "vllm serve m -tp 2 --headless -r 1"),
        ('vllm serve m -tp 2 -O {"a":1,"b":2}', 'vllm serve m -tp 2 -O {"b":2,"a":1}'),
        ("vllm serve m -tp 2 --api-key one", "vllm serve m -tp 2 --api-key another"),
        ("vllm serve m -tp 2 --api-key one", "vllm serve m -tp 2"),
        ("vllm serve m -tp 2", "vllm serve m --config /unreadable.yaml"),
        ("vllm serve m -tp 2", script("vllm serve m -tp $TP $LWSBOOT_ARGS")),
        ("vllm serve m -tp 2 --dtype a", script("vllm serve m $(cat more) $LWSBOOT_ARGS")),
        ("vllm serve m -tp 4 --distributed-executor-backend ray", "vllm serve m --distributed-executor-backend ray"),
        ("torchrun --master-addr 0.0.0.0 a.py", "torchrun --master-addr llm-0.llm.ml a.py"),
        ("torchrun --master-addr 192.0.2.10 a.py", "torchrun --master-addr llm-0 --master-port 29500 a.py"),
        ("torchrun a.py", "torchrun --master-addr front.ml.svc --master-port 80 a.py"),
        ("torchrun --nproc-per-node 8 a.py", {"command": "torchrun a.py", "env": {"PET_NPROC_PER_NODE": "8"}}),
        (
            script("export PET_MASTER_PORT=1; torchrun a.py"),
            {"command": "torchrun a.py", "env": {"PET_MASTER_PORT": "1"}},
        ),
        ("torchrun a.py --out /logs/0 --id llm-0", "torchrun a.py --out /logs/1 --id llm-0-1"),
        ({"command": "router --fast", "framework": "none"}, {"command": "engine --slow", "framework": "none"}),
        ("mpirun -np 2 a", {"command": "sshd -D", "framework": "mpi"}),
        ("vllm serve m -tp 2", {"command": "vllm serve m -tp 2", "env": {"VLLM_SERVICE_HOST": "192.0.2.1"}}),
        ("vllm serve m -tp 2", {"command": "vllm serve m -tp 2", "env": {"VLLM_API_KEY": "abc", "HOME": "/x"}}),
    ],
)
def test_what_means_the_same_or_goes_by_role_is_no_difference(differences, leader, worker):
    assert differences(leader, worker) == []


@pytest.mark.parametrize(
    ("usual", "odd", "words"),
    [
        (
            "torchrun a.py",
            "torchrun --master_port=29600 a.py",
            "!torchrun rendezvous port 29600; the other 2 have 29500",
        ),
        (
            "torchrun a.py",
            {"command": "torchrun a.py", "port": 7},
            "!torchrun rendezvous port 7; the other 2 have 29500",
        ),
        (
            "torchrun a.py",
            script("torchrun --master-port 7 a.py"),
            "!torchrun rendezvous port 7; the other 2 have 29500",
        ),
        (
            "torchrun a.py",
            "torchrun --master-addr llm-1.llm a.py",
            "!torchrun leader llm-1.llm; the other 2 have llm-0",
        ),
        (
            "torchrun --rdzv-backend c10d a.py",
            "torchrun --rdzv-backend c10d --rdzv-endpoint llm-0.llm:7 a.py",
            "!torchrun rendezvous port 7; the other 2 have 29400",
        ),
        (
            {"command": "python a.py", "framework": "torch"},
            {"command": "python a.py", "framework": "torch", "env": {"MASTER_PORT": "7"}},
            "!torch rendezvous port 7; the other 2 have 29500",
        ),
        (
            {"command": "python a.py", "framework": "jax"},
            {"command": "python a.py", "framework": "jax", "env": {"JAX_COORDINATOR_ADDRESS": "llm-0.llm:7"}},
            "!jax rendezvous port 7; the other 2 have 1234",
        ),
        (
            {"command": "python a.py", "framework": "tensorflow"},
            {"command": "python a.py", "framework": "tensorflow", "port": 7},
            "!tensorflow rendezvous port 7; the other 2 have 2222",
        ),
        ("sglang serve --tp 3", "sglang serve --tp-size 6", "!--tp-size 6; the other 2 have 3"),
        (
            "sglang serve --tp 3",
            "sglang serve --tp 3 --dist-init-addr llm-0.llm:7",
            "!sglang rendezvous port 7; the other 2 have 20000",
        ),
        ("vllm serve m -tp 3", "vllm serve m -tp 3 --master-port 7", "!vllm rendezvous port 7; the other 2 have 29501"),
        ("vllm serve m -tp 3", "vllm serve n -tp 3", "the arguments n; the other 2 have m"),
        ("vllm serve m -tp 3", "vllm serve m -tp 3 --enforce-eager", "--enforce-eager; the other 2 have none"),
        ("vllm serve m -tp 3 --enforce-eager", "vllm serve m -tp 3", "no --enforce-eager; the other 2 have it"),
        ("torchrun a.py --lr 1", "torchrun a.py --lr=-2", "--lr -2; the other 2 have 1"),
        (
            "torchrun --nproc-per-node 8 a.py",
            "torchrun --nproc_per_node=4 a.py",
            "--nproc-per-node 4; the other 2 have 8",
        ),
        (
            "torchrun a.py",
            {"command": "torchrun a.py", "env": {"NCCL_ALGO": "Ring"}},
            "NCCL_ALGO Ring; the other 2 have none",
        ),
    ],
)
def test_the_odd_one_out_is_named_with_both_values(differences, usual, odd, words):
    is_fatal = words.startswith("!")
    assert differences(usual, usual, odd) == [f"{'!' * is_fatal}llm-0-2 has {words.removeprefix('!')}"]


def test_a_worker_with_another_program(differences):
    pods = [{"command": f"python {name}.py", "framework": "jax"} for name in ("lead", "a", "a", "b")]
    assert differences(*pods) == ["llm-0-3 has the program b.py; the other 2 have a.py"]


def test_a_difference_far_into_a_long_value_is_found(differences):
    (found,) = differences(*(f"torchrun a.py --x {'é' * 5000}{end}" for end in "aab"))
    assert found.startswith("llm-0-2 has --x é") and len(found) < 200


def test_a_config_file_counts_as_flags(differences, tmp_path):
    (tmp_path / "c.yaml").write_text("tensor-parallel-size: 4\n")
    assert differences("vllm serve m -tp 2", f"vllm serve m --config {tmp_path}/c.yaml") == [
        "!llm-0-1 has --tensor-parallel-size 4; llm-0 has 2"
    ]


def test_the_controllers_revision_and_attempt(lws_env, case_env):
    labels = {LWS + "template-revision-hash": "abc"}
    assert fingerprint.of(prepare(lws_env(labels=labels))).traits == {"revision": "abc"}
    name = next(name for name, case in CASES.items() if "jobset.sigs.k8s.io/restart-attempt" in case["labels"])
    attempt = {"jobset.sigs.k8s.io/restart-attempt": "3"}
    pod = prepare(case_env(name, labels=attempt, annotations=attempt), scope="job", size=8)
    assert fingerprint.of(pod).essentials["restart attempt"] == "3"


def test_the_latest_attempt_is_right_however_few_have_it():
    pods = [
        Participant(name, rank, "", Fingerprint({fingerprint.ATTEMPT: attempt}, {}, "", "", {}))
        for rank, (name, attempt) in enumerate([("a", "9"), ("b", "9"), ("c", "10")])
    ]
    assert [each.verdict().message for each in comparison.fatal(pods)] == ["a, b have restart attempt 9; c has 10"]


def test_no_secret_is_in_the_terms(launch):
    env = {"HF_TOKEN": "hf_s3cret_value", "VLLM_API_KEY": "k3y", "VLLM_MIRROR": "https://me:pa55@example.com"}
    command = "vllm serve m -tp 2 --api-key k3y --note hf_s3cret_value --url s3://me:pa55@b --hf-token=t0k"
    text = json.dumps(fingerprint.of(launch(command, env=env)))
    assert "--note" in text and not any(secret in text for secret in ("s3cret", "k3y", "pa55", "t0k"))
    assert "s3cret" not in json.dumps(
        fingerprint.of(launch(["sh", "-c", "login s3cret; python a.py"], framework="torch"))
    )


@pytest.mark.parametrize(
    ("command", "flags", "rejoining"),
    [
        ("torchrun a.py", {}, "never"),
        ("vllm serve m -tp 2", {}, "never"),
        ("python a.py", {"framework": "tensorflow"}, "never"),
        ("torchrun --max-restarts 3 a.py", {}, "while the leader runs"),
        ("torchrun --rdzv-backend c10d a.py", {}, "while the leader runs"),
        ("python a.py", {"framework": "ray"}, "while the leader runs"),
        ("vllm serve m -tp 2 --distributed-executor-backend ray", {}, "while the leader runs"),
        ("torchrun --rdzv-backend c10d --nnodes 1:2 a.py", {}, None),
        ("torchrun --rdzv-backend etcd --rdzv-endpoint etcd:2379 a.py", {}, None),
        ("ray start", {}, None),
        ("python a.py", {"framework": "tensorflow", "tf_roles": "ps,worker"}, None),
    ],
)
def test_a_framework_that_takes_in_pods_at_any_time_holds_no_roll_call(launch, command, flags, rejoining):
    for rank in (0, 1):
        made = launch(command, rank=rank, roll_call="on", **flags)
        assert (made.roll_call and made.roll_call.rejoining) == rejoining
        assert ("no-roll-call" in [note.event for note in made.notes]) == (rejoining is None)


@pytest.mark.parametrize(
    ("flags", "holds_one"),
    [
        ("--nnodes $RANGE", False),
        ("--nnodes $(cat low):$(nproc)", False),
        ("--nnodes ${COUNT:-2}", True),
        ("--rdzv-endpoint $LWS_LEADER_ADDRESS:$PORT", True),  # Another pod may know the port.
        ("--rdzv-endpoint $LWS_LEADER_ADDRESS:1234", True),
    ],
)
def test_torchrun_in_a_script(launch, flags, holds_one):
    command = ["sh", "-c", f"torchrun --rdzv-backend c10d {flags} a.py"]
    assert bool(launch(command, roll_call="on", env={"RANGE": "1:4"}).roll_call) == holds_one


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("torchrun a.py", {"roll_call_port": 29495}),
        ("vllm serve m -tp 2 --port 9905", {}),
        ("true", {"wait_port": 9902}),
    ],
)
def test_it_never_takes_a_frameworks_port(launch, command, flags):
    with refused("the roll call needs", "LWSBOOT_ROLL_CALL_PORT"):
        launch(command, roll_call="on", **flags)
