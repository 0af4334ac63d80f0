"""What lwsboot says of NCCL's and Gloo's interfaces, against the libraries. NCCL chooses one before it needs a GPU."""

import re

import pytest

from tests.agent.test_interfaces import GLOO, NCCL, warnings, with_two_interfaces
from tests.e2e.hosts import run_on_two_hosts
from tests.e2e.kube import VENVS

PYTHON = VENVS / "torch/bin/python"
NCCL_LIBRARY = "torch/lib/*/site-packages/nvidia/nccl/lib/libnccl.so.2"
START_NCCL = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).ncclGetUniqueId(ctypes.create_string_buffer(128))"
START_GLOO = """
import os, sys, torch.distributed as dist
for value in sys.argv[1:]:
    os.environ["GLOO_SOCKET_IFNAME"] = value
    try:
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        dist.destroy_process_group()
        print(value)
    except RuntimeError:
        pass
"""


@pytest.mark.parametrize(
    "value", ["", "x", "eth", "eth1", "=eth", "=eth1", "eth1,eth0", "^docker", "^lo,eth0", "^=lo", "far0", "192.0.2.10"]
)
def test_nccl(tmp_path, value):
    (library,) = VENVS.glob(NCCL_LIBRARY)
    done = with_two_interfaces(tmp_path, {NCCL: value, "NCCL_DEBUG": "INFO"}, PYTHON, "-c", START_NCCL, library)
    chosen = re.search(r"Bootstrap ?: Using (\w+)", done.stdout)
    expected = {"eth1": None, "eth0": "start up on eth0", "lo": "takes lo", None: f"is '{value}', but"}[
        chosen and chosen[1]
    ]
    assert chosen or "no socket interface found" in done.stdout
    assert [expected in each for each in warnings(tmp_path, {NCCL: value})] == ([True] if expected else [])


@pytest.mark.parametrize(("roll_call", "interface"), [("off", "eth0"), ("on", "eth1")])
def test_the_roll_call_steers_nccl_off_an_interface_that_peers_cannot_reach(tmp_path, roll_call, interface):
    (library,) = VENVS.glob(NCCL_LIBRARY)
    command = ["env", "NCCL_DEBUG=INFO", "python", "-c", START_NCCL, library]
    arguments = ["--roll-call", roll_call, "--framework", "torch", "--", *command]
    for log in run_on_two_hosts(tmp_path, "torch", arguments, ["192.0.2.1", "192.0.2.2"], host_network=True):
        assert re.search(r"Bootstrap ?: Using (\w+)", log)[1] == interface
        assert (f"setting {NCCL} to eth1" in log) == (roll_call == "on")


def test_gloo(tmp_path):
    values = ["eth1", "eth0,eth1", "eth", "^lo", "=eth1", "eth1,bond0", "192.0.2.10"]
    accepted = with_two_interfaces(tmp_path, {}, PYTHON, "-c", START_GLOO, *values).stdout.splitlines()
    passed = [value for value in values if not warnings(tmp_path, {NCCL: "eth1", GLOO: value})]
    assert passed == [line for line in accepted if line in values] == values[:2]
