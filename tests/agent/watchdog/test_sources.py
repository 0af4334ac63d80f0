"""What the watchdog reads besides stacks: connections, transfers, a server's metrics and NCCL's counts."""

import os
import socket
import sys

import pytest

from lwsboot.agent.watchdog import processes, tcp, transfers
from lwsboot.agent.watchdog.processes import IoCounters
from lwsboot.agent.watchdog.tcp import TcpConnection
from tests.agent.watchdog.conftest import TRAIN
from tests.core.watchdog.ras_replies import reply
from tests.support import eventually, logs
from tests.support.servers import in_background

MIB = 2**20


def test_connections_show_their_peer_and_their_bytes():
    with (
        socket.create_server(("127.0.0.2", 0)) as listener,
        socket.create_connection(listener.getsockname()) as sender,
        listener.accept()[0] as receiver,
    ):
        sender.sendall(b"x" * 5000)
        receiver.recv(5000, socket.MSG_WAITALL)
        by_inode = {connection.inode: connection for connection in tcp.connections()}
        sending, receiving = (by_inode[os.fstat(each.fileno()).st_ino] for each in (sender, receiver))
        assert sending.inode in processes.open_files([os.getpid()]).sockets
    assert (sending.peer, receiving.bytes_moved, receiving.retransmits) == ("127.0.0.2", 5000, 0)


@pytest.mark.parametrize(
    ("change", "is_work"),
    [
        ({"written": 8 * MIB, "write_calls": 4}, True),  # A checkpoint on a FUSE mount.
        ({"written": 8 * MIB, "write_calls": 1024, "written_to_disk": 8 * MIB}, True),  # A pickle on a disk.
        ({"read_from_disk": 8 * MIB}, True),  # Mapped weights.
        ({"written": MIB, "write_calls": 4}, False),  # One flush.
        ({"written": 8 * MIB, "write_calls": 1024}, False),  # A loop that logs to stdout as fast as it can.
        ({"written": 4000, "write_calls": 40, "written_to_disk": 16384}, False),  # A log file.
        ({"read": 8 * MIB, "read_calls": 800}, False),  # A loop that starts a Python again and again.
    ],
)
def test_only_large_transfers_count_as_work(monkeypatch, change, is_work):
    monkeypatch.setattr(processes, "io_counters", lambda _: IoCounters(0, 0, 0, 0, 0, 0)._replace(**change))
    seen = transfers.Transfers(99, 100)
    seen.check_files([1], 104)
    seen.check_files([1], 108)
    assert (seen.last_at == 104) == is_work and seen.last_at < 108


def test_a_slow_write_counts_if_it_goes_on(monkeypatch):
    seen = transfers.Transfers(99, 100)
    for count in (1, 2):
        counters = IoCounters(0, count * 100_000, 0, count, 0, 0)
        monkeypatch.setattr(processes, "io_counters", lambda _, counters=counters: counters)
        seen.check_files([1], 100 + 4 * count)
    assert seen.last_at == 108


def test_only_the_workloads_own_busy_connections_count(monkeypatch):
    monkeypatch.setattr(processes, "open_files", lambda _: processes.OpenFiles({1, 2, 3}, False))
    seen = transfers.Transfers(99, 100)
    sizes = {1: 100 * MIB, 2: MIB, 3: 1000, 4: 100 * MIB}
    seen.check_connections([TcpConnection(n, f"192.0.2.{n}", 0, 8 - n, size) for n, size in sizes.items()], [1], 130)
    assert (seen.last_at, seen.slow_at) == (123, {"192.0.2.2": 124})


def serve(listener, answer):
    @in_background
    def _():
        while True:
            with listener.accept()[0] as connection:
                connection.recv(1000)
                connection.sendall(answer().encode())


def start_server(job, rank, size):
    """A program named vllm, with one worker that has vLLM's name for it."""
    program = job.folder / "vllm"
    program.write_text("#!/bin/bash\n(exec -a VLLM::Worker_TP$LWS_WORKER_INDEX sleep 999) &\nexec sleep 999\n")
    program.chmod(0o755)
    pod = job.start(rank, size, program, "serve", "m", "-tp", str(size), options=["--framework=vllm"])
    watchdog = job.watchdog(rank)

    def worker():
        return [child for child in watchdog.parent().children() if child.cmdline()[0].startswith("VLLM::")]

    (process,) = eventually(worker)
    job.at_end(process.kill)
    return pod, process


def test_a_server_with_pending_requests_and_no_steps_is_stalled(job):
    metrics = {"vllm:num_requests_running": 2, "vllm:iteration_tokens_total_count": 7}
    with job.net.bind("127.0.0.1", 8000) as listener:
        leader, _ = start_server(job, 0, 2)
        _, worker = start_server(job, 1, 2)
        worker.suspend()
        serve(listener, lambda: "".join(f'\n{name}{{engine="0"}} {value}.0' for name, value in metrics.items()))
        logs(leader, "VLLM::Worker_TP1 (llm-0-1) is stopped in")
        assert "; 2 requests pending" in leader.log()
        eventually(lambda: job.probe(0).returncode == 1)
        metrics["vllm:num_requests_running"] = 0
        eventually(lambda: job.probe(0).returncode == 0)


def test_a_dead_worker_behind_an_idle_leader_is_named(job):
    leader, _ = start_server(job, 0, 2)
    _, worker = start_server(job, 1, 2)
    worker.suspend()
    with job.net.bind("127.0.0.1", 8000) as listener:
        metrics = ["vllm:num_requests_running 1\nvllm:iteration_tokens_total_count 7"]
        serve(listener, lambda: metrics[0])
        logs(leader, "is stopped")  # So the worker has been seen.
        metrics[0] = "vllm:iteration_tokens_total_count 7"
        worker.kill()
        logs(leader, "a worker process has ended in llm-0-1; the leader runs on")


def test_a_server_without_metrics_is_said_to_be_unwatched(job):
    with job.net.bind("127.0.0.1", 8000) as listener:
        serve(listener, lambda: "HTTP/1.0 404 Not Found\r\n\r\n")
        logs(start_server(job, 0, 1)[0], "has no step counter at /metrics")


def test_nccls_counts_name_the_rank_though_all_poll(job):
    """No rank stands still here, as far as /proc shows."""
    for rank in range(3):
        job.order(rank, "retry")
    job.train(3)
    pids = [int(eventually((job.folder / f"pid-{rank}").read_text)) for rank in range(3)]
    counts = {("127.0.0.1", pid): {"AllReduce": 9 if rank == 1 else 10} for rank, pid in enumerate(pids)}
    with job.net.bind("127.0.0.1", 28028) as listener:
        serve(listener, lambda: reply(counts))
        logs(job.pods[2], "rank 1 (llm-0-1) is behind in collectives, in load_batch (train.py:2")
        eventually(lambda: job.probe(0).returncode == 1)
        counts["127.0.0.1", pids[1]] = {"AllReduce": 10}
        logs(job.pods[2], "the job moves again")


def test_an_old_nccl_is_said_to_have_no_counts(job):
    with job.net.bind("127.0.0.1", 28028) as listener:
        serve(listener, lambda: "OK\nERROR: Unknown command SET FORMAT json\nNCCL version 2.27.3\n")
        logs(job.start(0, 1, sys.executable, TRAIN, job.folder), "that needs NCCL 2.28.7 or newer")
