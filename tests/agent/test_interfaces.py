"""Warnings about the interface that Gloo and NCCL will use, in a network namespace with two."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import LWSBOOT, PATH, logs, lws_case, unshare, write_pod

# eth0 is a dead end, and eth1 has the pod's address.
TWO_INTERFACES = """
ip link set lo up
for n in 0 1; do ip link add eth$n type veth peer name far$n; done
ip address add 198.51.100.1/24 dev eth0
ip address add 192.0.2.10/24 dev eth1
for name in eth0 eth1 far0 far1; do ip link set $name addrgenmode none up; done
until [ "$(ip -o link show | grep -c 'state UP')" = 4 ]; do sleep 0.05; done
"""
GLOO, NCCL = "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"


def with_two_interfaces(root, env, *command):
    """As a real pod, since lwsboot looks at no interface behind a faked root."""
    shutil.which("ip", path=f"{PATH}:/usr/sbin") or pytest.skip("needs iproute2")
    env = {"PATH": f"{PATH}:/usr/sbin", **write_pod(root, lws_case(1, 2)), **env}
    del env["LWSBOOT_FAKE_ROOT"]
    script = f'{TWO_INTERFACES}hostname llm-0-1; mount --bind {root}/etc/hosts /etc/hosts; exec "$@"'
    prefix = [*unshare("--net", "--mount", "--uts"), "sh", "-ec", script, "sh"]
    return subprocess.run([*prefix, *command], env=env, capture_output=True, text=True, timeout=120)


def warnings(root, env, *command):
    done = with_two_interfaces(root, env, LWSBOOT, "run", "--wait=none", "--framework=torch", *(command or ["true"]))
    assert done.returncode == 0, done.stderr
    return [line for line in done.stderr.splitlines() if "warning" in line]


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        (GLOO, "bond0", "has no interface 'bond0'"),
        (GLOO, "eth1,bond0", "has no interface 'bond0'"),
        (GLOO, "lo", "loopback"),
        (GLOO, "192.0.2.10", "an address"),
        (GLOO, "^lo,docker", "none of NCCL's"),
        (GLOO, "=eth1", "none of NCCL's"),
        (GLOO, "eth", "only whole names"),
        (NCCL, "bond", "no interface of this pod"),
        (NCCL, "=eth", "no interface of this pod"),
        (NCCL, "far0", "no interface of this pod"),
        (NCCL, "192.0.2.10", "an address"),
        (NCCL, "lo", "loopback"),
        (NCCL, "^docker", "takes lo, which is loopback"),
    ],
)
def test_a_name_that_cannot_work(tmp_path, name, value, fault):
    (warning,) = warnings(tmp_path, {NCCL: "eth1", name: value})
    assert f"{name} is '{value}'" in warning and fault in warning and "set it to eth1" in warning


@pytest.mark.parametrize("value", ["", "eth", "^lo,docker", "eth1,eth0"])
def test_nccls_own_choice_is_not_the_pods_interface(tmp_path, value):
    (warning,) = warnings(tmp_path, {NCCL: value})
    assert "NCCL would start up on eth0, but this pod's address is on eth1" in warning


@pytest.mark.parametrize(
    ("env", "command"),
    [
        ({NCCL: "eth1", GLOO: "eth1"}, []),
        ({NCCL: "=eth0", GLOO: "eth0,eth1"}, []),  # A second network, on purpose.
        ({NCCL: "^lo,eth0"}, []),
        ({NCCL: "absent"}, ["env", f"{NCCL}=eth1", "true"]),
        ({}, ["sh", "-c", f"export {NCCL}=$(echo eth1)"]),
        ({NCCL: "lo", "LWSBOOT_SCOPE": "pod"}, []),
    ],
)
def test_no_false_alarm(tmp_path, env, command):
    assert warnings(tmp_path, env, *command) == []


def test_it_is_said_before_the_wait(site):
    process = site(env={GLOO: "bond0"}).run("--timeout=1")
    assert process.wait(60) == 124
    assert process.log().index("has no interface 'bond0'") < process.log().index("waiting for")


@pytest.mark.parametrize("given", ["127.0.1.1", None])
def test_what_finds_the_pods_address_is_loaded_before_the_release(site, given):
    process = site(env={"LWSBOOT_POD_IP": given}).run()
    logs(process, "waiting for")
    assert ("_psutil" in Path(f"/proc/{process.pid}/maps").read_text()) == (not given)
