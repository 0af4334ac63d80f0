"""A healthy DDP job that does all that might be taken for a hang: healthy_ddp.py SECONDS SECONDS_OF_A_PHASE URL."""

import importlib
import os
import sys
import time
import urllib.request
from pathlib import Path

import torch
import torch.distributed as dist

SECONDS, PHASE, URL = float(sys.argv[1]), float(sys.argv[2]), sys.argv[3]
RANK = int(os.environ["RANK"])


def for_one_phase():
    end = time.monotonic() + PHASE
    while time.monotonic() < end:
        yield


def step():
    model(torch.randn(8, 32)).square().mean().backward()


def slow_steps():
    """Every sample finds rank 2 asleep, and the others in backward."""
    for _ in range(6):
        if RANK == 2:
            time.sleep(PHASE / 6)
        step()


def long_import():
    """As from a slow network file system, in one pod."""
    if RANK == 1:
        Path("/tmp/big.py").write_text(f"import time\nfor _ in range({int(PHASE * 20)}): time.sleep(0.05)\n")
        sys.path.append("/tmp")
        importlib.invalidate_caches()
        importlib.import_module("big")
        del sys.modules["big"]


def download():
    if RANK == 0:
        with urllib.request.urlopen(URL) as reply:
            for _ in for_one_phase():
                reply.read(16384)


def torch_compile():
    def many_layers(value):
        for _ in range(300):
            value = value.sin() + 1
        return value

    for _ in for_one_phase():
        torch.compiler.reset()
        torch.compile(many_layers, backend="aot_eager")(torch.randn(4, requires_grad=True))


def compute_on_one_line():
    """As in a compiler that is written in C++."""
    end = time.monotonic() + PHASE
    any(map(end.__lt__, iter(time.monotonic, None)))  # This loop runs in C, and ends by the clock.


def checkpoint():
    if RANK == 0:
        with open("/tmp/checkpoint", "wb") as file:
            for _ in for_one_phase():
                torch.save(torch.zeros(2**18), file)
                time.sleep(0.5)


dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 1))
end_at = time.monotonic() + SECONDS
is_over = torch.tensor(0)
while not is_over:
    for phase in (slow_steps, long_import, download, torch_compile, compute_on_one_line, checkpoint):
        phase()
        step()
        print("PHASE", phase.__name__, flush=True)
    is_over = torch.tensor(int(time.monotonic() > end_at))
    dist.broadcast(is_over, 0)
time.sleep(PHASE * (2 - RANK))  # The ranks finish at different times.
print("FINISHED", flush=True)
