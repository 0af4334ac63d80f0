"""Which processes are ranks, where they stand, and when one has stood still."""

import json

import pytest

from lwsboot.core.watchdog import ranks, servers, stacks
from lwsboot.core.watchdog.progress import RankProgress, RankSample, RankTraits
from lwsboot.core.watchdog.ranks import ProcessInfo
from lwsboot.core.watchdog.servers import EngineMetrics, ServerProgress
from lwsboot.core.watchdog.stacks import Frame, ProcessStacks

LIBRARY = "/usr/lib/python3.11/site-packages"
OWN = Frame("main", "/code/train.py", 88)
BACKWARD = (
    Frame("_engine_run_backward", f"{LIBRARY}/torch/autograd/graph.py", 829),
    Frame("Tensor.backward", f"{LIBRARY}/torch/_tensor.py", 647),
    OWN,
)
BARRIER = (
    Frame("barrier", f"{LIBRARY}/torch/distributed/distributed_c10d.py", 4),
    Frame("_exception_logger.<locals>.wrapper", f"{LIBRARY}/torch/distributed/c10d_logger.py", 81),
    OWN,
)
JOIN = (Frame("Thread.join", "/usr/lib/python3.11/threading.py", 1112), OWN)
IMPORT = (Frame("<module>", f"{LIBRARY}/big.py", 1), Frame("_load", "<frozen importlib._bootstrap>", 1), OWN)


def process(pid, parent, line, **variables):
    return ProcessInfo(pid, parent, line.startswith(("python", "VLLM")), line.split(), variables)


@pytest.mark.parametrize(
    ("processes", "found"),
    [
        (  # Under Kubeflow, torchrun has a RANK too. Data loaders inherit their rank's.
            [
                process(1, 0, "python /bin/torchrun x.py", RANK="1"),
                process(2, 1, "python -u x.py", RANK="2", LOCAL_RANK="0"),
                process(3, 1, "python -u x.py", RANK="3", LOCAL_RANK="1"),
                process(4, 3, "python -u x.py", RANK="3", LOCAL_RANK="1"),
            ],
            {2: "rank 2", 3: "rank 3"},
        ),
        (  # Lightning.
            [process(1, 0, "python x.py"), process(2, 1, "python x.py", LOCAL_RANK="1")],
            {1: "local rank 0", 2: "local rank 1"},
        ),
        (  # JAX.
            [process(1, 0, "bash run.sh"), process(2, 1, "python x.py"), process(3, 2, "python -c loader")],
            {2: "rank 5"},
        ),
        (
            [process(1, 0, "bash wrap.sh", PMI_RANK="4"), process(2, 1, "./solver", PMI_RANK="4")],
            {2: "rank 4"},
        ),
        ([process(1, 0, "sleep infinity", RANK="0", LOCAL_RANK="0")], {}),
        ([process(1, 0, "python -m pip install x", RANK="0"), process(2, 0, "python -m torch.distributed.run")], {}),
        ([process(1, 0, "python driver.py"), process(2, 1, "/ray/raylet")], {}),
        (
            [process(1, 0, "python vllm"), process(2, 1, "VLLM::EngineCore"), process(3, 2, "VLLM::Worker_TP1")],
            {2: "VLLM::EngineCore", 3: "VLLM::Worker_TP1"},
        ),
    ],
)
def test_ranks(processes, found):
    assert {rank.pid: rank.name for rank in ranks.find(processes, 5).ranks} == found


def test_the_children_of_spawn_are_the_ranks():
    processes = [
        process(1, 0, "python x.py"),
        ProcessInfo(2, 1, True, ["python", "-c", "from multiprocessing.resource_tracker import main"], {}),
        process(3, 1, "python -c spawn_main"),
        process(4, 1, "python -c spawn_main"),
    ]
    assert [rank.name for rank in ranks.find(processes, 0, spawn_parents=[1]).ranks] == ["process 3", "process 4"]


@pytest.mark.parametrize("variables", [{}, {"RANK": "5"}])
def test_a_helper_beside_the_trainer_is_no_rank(variables):
    processes = [process(2, 1, "python upload.py", **variables), process(3, 1, "python x.py", **variables)]
    found = ranks.find(processes, 5, has_framework=lambda pid: pid == 3).ranks
    assert [(rank.pid, rank.name) for rank in found] == [(3, "rank 5")]


@pytest.mark.parametrize(
    ("stack", "place"),
    [
        ((OWN,), "main (train.py:88)"),
        (BACKWARD, "backward (train.py:88)"),
        (BARRIER, "barrier (train.py:88)"),
        (
            (Frame("get", "/usr/lib/python3.11/queue.py", 171), OWN),
            "get (queue.py:171), called from main (train.py:88)",
        ),
        ((*BARRIER[:1] * 6, OWN), "barrier (train.py:88)"),
        (BARRIER[:2], "barrier (distributed_c10d.py:4)"),
        ((Frame("a\nb", "/x\x1b.py", 1),), r"a\nb (x\x1b.py:1)"),
    ],
)
def test_places(stack, place):
    assert stacks.place_of(stack) == place


def test_a_dump_gives_the_main_thread_and_the_one_with_the_gil():
    def thread(name, path, owns_gil=False):
        frames = [{"name": "f", "filename": path, "line": 1, "locals": [{"repr": "a value"}]}]
        return {"pid": 5, "thread_name": name, "os_thread_id": None, "owns_gil": owns_gil, "frames": frames}

    threads = [thread("MainThread", "a.py"), thread("b", "b.py", True), thread("c", "/torch/_inductor/compile_fx.py")]
    assert stacks.parse_dump(json.dumps(threads)) == ((("f", "a.py", 1),), (("f", "b.py", 1),), True)
    assert [stacks.parse_dump(text) for text in ("", "[]", "[1]", "{}", "[" * 10**5)] == [None] * 5


ON_CPUS = RankTraits(spins_while_waiting=False, may_wait_anywhere=True)
ON_GPUS = RankTraits(spins_while_waiting=True, may_wait_anywhere=True)
UNCONNECTED = RankTraits(spins_while_waiting=False, may_wait_anywhere=False)


def after_a_minute(stack, cpu_seconds=0, switches=1, earlier_stack=None):
    progress = RankProgress(RankSample(0, 1, 0, False, False))
    progress.add_stacks(ProcessStacks(earlier_stack or stack))
    progress.add_sample(RankSample(60, switches, cpu_seconds, False, False))
    progress.add_stacks(ProcessStacks(stack))
    return progress


@pytest.mark.parametrize(
    ("stack", "cpu_seconds", "traits", "waiting"),
    [
        (BACKWARD, 1, ON_CPUS, "collective"),
        (BACKWARD, 60, ON_CPUS, "working"),
        (BACKWARD, 60, ON_GPUS, "spinning"),
        (BARRIER, 60, ON_GPUS, "collective"),
        (BARRIER, 20, ON_CPUS, "collective"),  # Another thread is busy.
        (JOIN, 1, ON_CPUS, "working"),
        (JOIN, 60, ON_GPUS, "working"),
        ((OWN,), 1, ON_CPUS, "idle"),
        ((OWN,), 1, UNCONNECTED, "working"),
        ((), 60, ON_GPUS, "working"),
        (IMPORT, 60, ON_GPUS, "working"),
    ],
)
def test_how_a_rank_has_stood_still(stack, cpu_seconds, traits, waiting):
    progress = after_a_minute(stack, cpu_seconds)
    assert (progress.still_for, progress.waiting(traits)) == (60, waiting)


def test_a_rank_that_is_always_seen_on_one_line_may_still_move():
    assert after_a_minute(BACKWARD, switches=2).still_for == 0
    assert after_a_minute(BACKWARD, earlier_stack=(OWN,)).still_for == 0


def test_a_busy_import_is_work_and_a_stuck_one_is_not():
    assert after_a_minute(IMPORT, switches=2).is_preparing and not after_a_minute(IMPORT).is_preparing
    assert not after_a_minute((*BARRIER, *IMPORT), switches=2).is_preparing


def test_an_import_is_still_work_if_two_samples_fall_into_one_of_its_pauses():
    progress = after_a_minute(IMPORT, switches=2)
    progress.add_sample(RankSample(60.01, 2, 0, False, False))
    assert progress.is_idle and progress.is_preparing


# Servers

VLLM = """\
vllm:num_requests_running{engine="0",model_name="m"} 2.0
vllm:num_requests_waiting{engine="0",model_name="m"} 1.0
vllm:num_requests_waiting_by_reason{engine="0",reason="capacity"} 1.0
vllm:iteration_tokens_total_count{engine="0",model_name="m"} 1.2e+06
vllm:iteration_tokens_total_count{engine="1",model_name="m"} 5.0
"""
SGLANG = """\
sglang:num_running_reqs{tp_rank="0"} 0.0
sglang:http_requests_active{endpoint="/generate",method="POST"} 4.0
sglang:http_requests_active{endpoint="/metrics",method="GET"} 1.0
sglang:realtime_tokens_total{mode="decode"} 10.0
"""


def test_metrics():
    assert servers.parse_metrics(VLLM) == {"0": (3, 1_200_000), "1": (0, 5)}
    assert servers.parse_metrics(VLLM + 'vllm:engine_sleep_state{engine="0",sleep_state="awake"} 0.0')["0"].pending == 0
    assert servers.parse_metrics(SGLANG) == {"": (0, 10)}
    assert servers.parse_metrics(SGLANG + "sglang:scheduler_iterations_total 5.0") == {"": (4, 15)}
    assert servers.parse_metrics("vllm:num_requests_running 1\nvllm:generation_tokens_total NaN") == {}


@pytest.mark.parametrize(
    ("readings", "is_in_a_step", "stalled"),
    [
        ([(2, 5), (2, 5), (3, 5)], False, 3),
        ([(0, 5), (0, 5), (0, 5)], False, 0),
        ([(9, 5), (9, 5), (9, 6)], False, 0),
        ([(0, 5), (0, 5), (1, 5)], False, 0),  # The first request after a long pause.
        ([(2, 5), None, (2, 5)], False, 0),
        ([(0, 5), (0, 5), (0, 5), (0, 5)], True, 1),
        ([(0, 5), (0, 6), (0, 7), (0, 8)], True, 0),
    ],
)
def test_a_server_stalls_only_with_requests_and_without_steps(readings, is_in_a_step, stalled):
    progress = ServerProgress()
    for index, reading in enumerate(readings):
        progress.add({"0": EngineMetrics(*reading)} if reading else {}, 150 * index, is_in_a_step)
    assert progress.stalled_requests(300) == stalled
