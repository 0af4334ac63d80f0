"""A DDP job that trains until a file appears. Then one rank, or all, do what that file says: `RANK BEHAVIOUR`."""

import os
import re
import signal
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist

ORDER = Path(sys.argv[1])


def sleep():
    time.sleep(10**6)  # sleep


def pause():
    while ORDER.exists():
        time.sleep(0.2)


def spin():
    while True: pass  # fmt: skip # spin # noqa: E701


def hold_the_gil():
    re.match(r"(a+)+$", "a" * 100 + "b")  # hold_the_gil


def wait_for_a_lock():
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()  # wait_for_a_lock


def retry():
    while True:
        print("the store doesn't answer; trying again", flush=True)
        time.sleep(0.05)  # retry


def call_another_collective():
    dist.barrier()  # call_another_collective


def stop():
    os.kill(os.getpid(), signal.SIGSTOP)  # stop


def load_batch():
    if ORDER.exists() and (words := ORDER.read_text().split()) and int(words[0]) == dist.get_rank():
        globals()[words[1]]()
    return torch.randn(8, 32)


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(10**9):
    loss = model(load_batch()).square().mean()
    loss.backward()  # backward
    optimizer.step()
    time.sleep(0.05)
    if step == 3:
        print("TRAINING", flush=True)
