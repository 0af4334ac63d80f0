"""Pods as directories, and lwsboot as a real process."""

import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from lwsboot.agent import boot
from lwsboot.core import downward
from lwsboot.core.base.errors import Error
from lwsboot.core.render import masked

REPOSITORY = Path(__file__).parents[2]
DATA = REPOSITORY / "tests/data"
CASES = {case["id"]: case for case in json.loads((DATA / "pods.json").read_text(encoding="utf-8"))}
LWSBOOT = str(Path(sys.executable).with_name("lwsboot"))
PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
LWS = "leaderworkerset.sigs.k8s.io/"


def eventually(check, timeout=60, pause=0.02):
    """The timeout only ends a hang: no test asserts on speed."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return result


def lwsboot(*arguments, env=None, stdin=None, **options):
    done = subprocess.run(
        [LWSBOOT, *map(str, arguments)],
        env={"PATH": PATH, **(env or {})},
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        timeout=120,
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def loaded_modules(env, *arguments, prefix=()):
    """Returns the modules that this command imports, in order."""
    done = subprocess.run(
        [*prefix, sys.executable, "-v", "-m", "lwsboot", *arguments],
        env={"PATH": PATH, **env},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0
    return [line.split("'")[1] for line in done.stderr.splitlines() if line.startswith("import '")]


def write_pod(root, case, **changes):
    """Writes a case of pods.json as files, and returns the env that makes lwsboot read them."""
    case = {
        **case,
        **{key: {**case[key], **value} if isinstance(value, dict) else value for key, value in changes.items()},
    }
    files = {"etc/hostname": case["hostname"], "etc/hosts": case["etc_hosts"], "etc/resolv.conf": case["resolv_conf"]}
    if case["podinfo"]:
        files |= {f"etc/podinfo/{name}": downward.render(_present(case[name])) for name in ("labels", "annotations")}
        files |= {"etc/podinfo/name": case["pod_name"], "etc/podinfo/namespace": case["namespace"]}
    for name, text in (files | case.get("files", {})).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return {**_present(case["env"]), "LWSBOOT_FAKE_ROOT": str(root)}


def _present(pairs):
    return {key: value for key, value in pairs.items() if value is not None}


def lws_case(rank, size, address="192.0.2.10", nameserver="127.0.0.1"):
    host = f"llm-0-{rank}" if rank else "llm-0"
    return {
        "hostname": host,
        "pod_name": host,
        "namespace": "ml",
        "podinfo": True,
        "labels": {LWS + "name": "llm", LWS + "group-index": "0", LWS + "worker-index": str(rank)},
        "annotations": {LWS + "size": str(size)},
        "env": {"LWS_LEADER_ADDRESS": "llm-0.llm.ml", "LWS_GROUP_SIZE": str(size), "LWS_WORKER_INDEX": str(rank)},
        "etc_hosts": f"# Kubernetes-managed hosts file.\n127.0.0.1\tlocalhost\n{address}\t{name_of(rank)}\t{host}\n",
        "resolv_conf": "search ml.svc.cluster.local svc.cluster.local cluster.local\n"
        f"nameserver {nameserver}\noptions ndots:5\n",
    }


def name_of(rank):
    return f"llm-0{f'-{rank}' if rank else ''}.llm.ml.svc.cluster.local"


def flags_of(arguments):
    return {name[2:]: value for name, value in zip(arguments[::2], arguments[1::2], strict=True)}


def prepare(env, command=None, **flags):
    flags = {name.replace("_", "-"): str(value) for name, value in flags.items()}
    return boot.prepare(flags, command.split() if isinstance(command, str) else command, env)


def exports(launch):
    return masked.shown_env(launch)


def command_of(launch):
    return " ".join(masked.shown_command(launch))


def events(launch):
    return [note.event for note in launch.notes]


@contextmanager
def refused(*fragments):
    """An exit-2 error whose text holds each fragment, and which has a remedy."""
    with pytest.raises(Error) as caught:
        yield
    assert caught.value.exit_code == 2
    assert caught.value.fix
    for fragment in fragments:
        assert fragment in f"{caught.value.cause}\n{caught.value.fix}"


@contextmanager
def running(command, **options):
    """A process whose stderr can be read as it grows, and which never outlives the test."""
    with tempfile.NamedTemporaryFile("ab") as log:
        options = {"stdout": subprocess.PIPE, **options}
        process = subprocess.Popen(list(map(str, command)), stderr=log, text=True, **options)
        process.log = lambda: Path(log.name).read_text()
        with process:
            try:
                yield process
                assert "Traceback" not in process.log(), process.log()
            finally:
                process.kill()


_FIRST_PORT = 10000 + 200 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
_PORTS = itertools.cycle(range(_FIRST_PORT, _FIRST_PORT + 200))


def free_port():
    """Below those that the kernel hands out, and apart from those of other test processes."""
    for port in itertools.islice(_PORTS, 200):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def unshare(*options):
    """The command prefix for new namespaces, which needs no root where user namespaces are allowed."""
    command = ["unshare", "--user", "--map-root-user", *options]
    if not shutil.which("unshare") or subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip("needs Linux user namespaces")
    return command


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def logs(process, text):
    eventually(lambda: text in process.log() or process.poll() is not None)
    assert text in process.log(), process.log()


def starts(process):
    assert process.communicate(timeout=60)[0] == "STARTED\n", process.log()
