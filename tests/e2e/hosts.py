"""Network namespaces as hosts, for what the one-node IPv4 cluster can't show. None has a route out."""

import subprocess
from contextlib import contextmanager

from tests.e2e.kube import NO_TELEMETRY, VENVS
from tests.support import LWSBOOT, eventually, lws_case, name_of, write_pod


def venv_env(venv):
    return {**NO_TELEMETRY, "PATH": f"{VENVS / venv}/bin:/usr/bin:/bin:/usr/sbin", "HOME": "/tmp"}


def run_locally(venv, *arguments):
    """`lwsboot local` with loopback alone."""
    isolated = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    command = [*isolated, LWSBOOT, "local", *arguments]
    done = subprocess.run(command, env=venv_env(venv), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def _inside(holder, *command):
    return ["nsenter", "-t", str(holder.pid), "--net", "--uts", "--mount", *map(str, command)]


def run_on_two_hosts(tmp_path, venv, arguments, addresses, host_network=False, env=None, wrapper=(), timeout=180):
    """Runs an LWS group of two. With `host_network`, each has a node's name and a useless default route."""
    with _holder() as first, _holder() as second:
        for holder in (first, second) if host_network else ():  # Before eth1, since NCCL takes the oldest.
            subprocess.run(_inside(holder, "ip", "link", "add", "eth0", "type", "bridge"), check=True)
        subprocess.run(_inside(first, *f"ip link add eth1 type veth peer eth1 netns {second.pid}".split()), check=True)
        members = "".join(f"{address}\t{name_of(rank)}\n" for rank, address in enumerate(addresses))
        processes = []
        for rank, holder in enumerate((first, second)):
            root, case = tmp_path / str(rank), lws_case(rank, 2, addresses[rank])
            if host_network:
                case |= {
                    "hostname": f"node-{7 + rank}",
                    "etc_hosts": "# Kubernetes-managed hosts file (host network).\n127.0.0.1 localhost "
                    f"node-{7 + rank}\n",
                }
            write_pod(root, case, etc_hosts=case["etc_hosts"] + members)
            script = f"""
                hostname {case["hostname"]}
                mount --bind {root}/etc/hosts /etc/hosts
                mount --bind {root}/etc/resolv.conf /etc/resolv.conf
                ip link set lo up
                ip address add {addresses[rank]}/{"64 nodad" if ":" in addresses[rank] else 24} dev eth1
                ip link set eth1 up
            """
            if host_network:
                script += f"""
                    ip address add 198.51.100.{rank + 1}/32 dev eth0
                    ip link set eth0 up
                    ip route add default dev eth0
                """
            subprocess.run(_inside(holder, "sh", "-ec", script), check=True)
            processes.append(
                (
                    _inside(holder, *wrapper, LWSBOOT, "run", "--podinfo", root / "etc/podinfo", *arguments),
                    venv_env(venv) | case["env"] | (env or {}),
                )
            )
        started = [
            subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
            for command, env in processes
        ]
        try:
            return [process.communicate(timeout=timeout)[0] for process in started]
        finally:
            for process in started:
                process.kill()


@contextmanager
def _holder():
    with subprocess.Popen(
        ["unshare", "--net", "--uts", "--mount", "sh", "-c", "echo; exec cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        eventually(holder.stdout.readline)
        yield holder
