"""Stands in for torchrun, accelerate, vLLM, Ray, nc and python, by the name under which it is called.

Each launcher reads its flags and variables as the real one does, and its pods really meet over TCP. Like the real
ones, it waits for a peer that never comes. A program's rank goes to /mnt/shared/results.
"""

import os
import socket
import sys
import time

SWITCHES = ("standalone", "multi-gpu", "headless", "head", "block", "z")
HOST, ADDRESS = socket.gethostname(), os.environ["STAND_IN_ADDRESS"]


def parse(words):
    flags, operands, rest = {}, [], iter(words)
    for word in rest:
        name, equals, value = word.lstrip("-").partition("=")
        name = name.replace("_", "-")
        if not word.startswith("-"):
            operands.append(word)
        else:
            flags[name] = value if equals else "1" if name in SWITCHES else next(rest)
    return flags, operands


def fail_once(moment):
    """The job's variable FAULT says in which pod, and when."""
    if os.environ.get("FAULT") == f"{HOST} {moment}" and not os.path.exists("/mnt/shared/failed"):
        open("/mnt/shared/failed", "w").close()
        sys.exit(1)


def connect(host, port):
    while True:
        try:
            return socket.create_connection((host, int(port)))
        except OSError:
            time.sleep(0.05)


def lead(port, size, rank):
    """Returns this pod's rank, once all are there. Pods without one get theirs in the order of their names."""
    peers = {}
    with socket.create_server((ADDRESS, int(port))) as server:
        open("/mnt/shared/listening", "w").close()
        while len(peers) < size - 1:
            peer = server.accept()[0]
            if line := peer.makefile().readline():  # Else it only tested the port, or has crashed.
                name, claimed = line.split()
                peers[name] = peer, claimed
        for name, (peer, claimed) in peers.items():
            assigned = sorted(peers).index(name) + 1 if claimed == "None" else claimed
            peer.sendall(f"{assigned} {size}\n".encode())
    return rank or 0


def meet(program, size, rank, host, port, is_host=None):
    if size == 1:
        rank = 0
    elif is_host or (is_host is None and rank == 0):
        rank = lead(port, size, rank)
    else:
        with connect(host, port) as leader:
            fail_once("start")
            leader.sendall(f"{HOST} {rank}\n".encode())
            rank, size = leader.makefile().readline().split()
    with open("/mnt/shared/results", "a") as results:
        results.write(f"{HOST} {program} {rank} {size} NNODES={os.environ.get('NNODES')}\n")


def torchrun(flags, operands):
    def given(flag, default=None):
        return flags.get(flag) or os.environ.get("PET_" + flag.upper().replace("-", "_"), default)

    size = int(given("nnodes", 1))
    if given("standalone"):
        meet(operands[0], size, None, "localhost", 0, is_host=True)
    elif given("rdzv-backend") == "c10d":
        host, _, port = given("rdzv-endpoint").partition(":")
        is_host = host.partition(".")[0] == HOST or host == ADDRESS or "is_host=1" in given("rdzv-conf", "")
        meet(operands[0], size, None, host, port or 29400, is_host)
    else:
        rank = int(given("node-rank", 0))
        meet(operands[0], size, rank, given("master-addr", "localhost"), given("master-port", 29500))


def accelerate(flags, operands):
    size, rank = int(flags.get("num-machines", 1)), int(flags.get("machine-rank", 0))
    meet(operands[1], size, rank, flags.get("main-process-ip", "localhost"), flags.get("main-process-port", 29500))


def vllm(flags, operands):
    if "nnodes" not in flags and os.path.exists("/mnt/ray"):
        return meet("train.py", int(flags["tensor-parallel-size"]), None, "", 6379, is_host=True)
    size, rank = int(flags.get("nnodes", 1)), int(flags.get("node-rank", 0))
    if bool(rank) != ("headless" in flags):
        sys.exit("only the leader serves")
    return meet("train.py", size, rank, flags.get("master-addr", "localhost"), flags.get("master-port", 29501))


def ray(flags, operands):
    if "head" in flags:
        open("/mnt/ray", "w").close()
    else:
        meet("train.py", 2, None, *flags["address"].split(":"), is_host=False)


def nc(flags, operands):
    try:
        socket.create_connection((operands[0], int(operands[1]))).close()
    except OSError:
        sys.exit(1)


def python(flags, operands):
    if operands[0] == "wait.py":
        connect(*operands[1:]).close()
    elif operands[0] == "train.py":
        size, rank, host, port = (os.environ[name] for name in ("WORLD_SIZE", "RANK", "MASTER_ADDR", "MASTER_PORT"))
        meet("train.py", int(size), int(rank), host, port)
    else:
        fail_once(operands[0].removesuffix(".py"))


PROGRAMS = {each.__name__: each for each in (torchrun, accelerate, vllm, ray, nc, python)}
PROGRAMS[os.path.basename(sys.argv[0])](*parse(sys.argv[1:]))
