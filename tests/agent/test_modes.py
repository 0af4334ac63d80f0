"""init, sidecar, probe and install, as real processes."""

import json
import os
import signal
import socket
import subprocess
import sys
import urllib.error
import urllib.request

from lwsboot.bundle import install
from lwsboot.core import downward
from tests.support import (
    LWS,
    LWSBOOT,
    PATH,
    eventually,
    free_port,
    linux_only,
    logs,
    lwsboot,
    name_of,
    refused,
    running,
    unshare,
)

FILES = ["env.sh", "group.json", "hostfile", "hostfile.mpich"]
LEADER = name_of(0)


def test_init_waits_and_then_writes_files_for_any_user(site, tmp_path):
    pod, out = site(), tmp_path / "a/out"
    umask = ("sh", "-c", 'umask 077; exec "$@"', "sh", LWSBOOT)
    process = pod.start(
        "init", "--out", out, "--", "sglang", "serve", "--tp", "2", "--api-key", "s3cret", program=umask
    )
    logs(process, "waiting for")
    assert os.listdir(out) == []
    pod.dns.records[LEADER] = "127.0.0.2"
    assert process.wait(30) == 0
    assert sorted(os.listdir(out)) == FILES
    assert {path.stat().st_mode & 0o777 for path in out.iterdir()} == {0o644} and out.stat().st_mode & 0o777 == 0o755
    assert "s3cret" not in process.log() + "".join(path.read_text() for path in out.iterdir())
    flags = subprocess.check_output(["sh", "-c", f". {out}/env.sh; echo $LWSBOOT_ARGS"], text=True)
    assert flags == f"--dist-init-addr {LEADER}:20000 --nnodes 2 --node-rank 1\n"
    assert json.loads((out / "group.json").read_text())["addresses"] == {LEADER: "127.0.0.2"}


def test_init_refuses_what_files_cannot_do(lws_env, tmp_path):
    assert "own container" in lwsboot("init", "--out", tmp_path, "--framework", "ray", env=lws_env()).stderr
    done = lwsboot("init", "--out", "/dev/null/out", env=lws_env())
    assert (done.returncode, "can't write to /dev/null/out" in done.stderr, "waiting" in done.stderr) == (
        2,
        True,
        False,
    )


def assert_whole(out, reference):
    for path in out.iterdir():
        assert path.read_text() in reference, path.name


@linux_only
def test_a_kill_at_any_moment_leaves_no_half_written_file(lws_env, tmp_path):
    """The kernel kills the process in the middle of a write; then it kills itself at each file operation in turn."""
    env, out = {"PATH": PATH, **lws_env(size=500)}, tmp_path / "out"
    arguments = ["init", "--wait=none", "--out", out]
    lwsboot(*arguments, env=env, check=True)
    reference = {path.read_text() for path in out.iterdir()} | {"\n"}
    code = """if True:
        import itertools, os, resource, signal, sys
        from lwsboot.agent import output_files
        from lwsboot.__main__ import main
        step, calls = int(sys.argv.pop(1)), itertools.count()
        def hook(event, arguments):
            if sys._getframe(2).f_code.co_filename == output_files.__file__ and next(calls) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        if step < 0:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        sys.addaudithook(lambda event, arguments: event.startswith(("open", "os.")) and hook(event, arguments))
        main()
    """
    codes = []
    while not codes or codes[-1] < 0:
        codes.append(
            subprocess.run(
                [sys.executable, "-B", "-c", code, str(len(codes) - 1), *arguments], env=env, capture_output=True
            ).returncode
        )
        assert set(FILES) <= set(os.listdir(out))
        assert_whole(out, reference)
    assert (codes[0], codes[-1]) == (-signal.SIGXFSZ, 0) and set(codes[1:-1]) == {-signal.SIGKILL} and len(codes) > 20


def test_a_full_volume_keeps_the_old_files(lws_env, tmp_path):
    (tmp_path / "out").mkdir()
    init = f"{LWSBOOT} init --wait=none --out out"
    script = (
        f"mount -t tmpfs -o size=32k none out; echo old > out/hostfile; {init}; echo $?; ls -A out; cat out/hostfile"
    )
    done = subprocess.run(
        [*unshare("--mount"), "sh", "-c", script],
        env={"PATH": PATH, **lws_env(size=2000)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["2", "hostfile", "old"]
    assert "No space left" in done.stderr


def get(port, path, method="GET"):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(f"http://127.0.0.1:{port}{path}", method=method), timeout=30) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""
    except OSError:
        return None, ""


def on_one_host(lws_env, tmp_path, rank, **changes):
    env = {"PATH": PATH, **lws_env(rank, 2, "127.0.0.1", **changes), "LWSBOOT_POD_IP": "127.0.0.1"}
    (tmp_path / f"{rank}of2/port-offsets.json").write_text('{"any": 0}')
    return env


def test_the_sidecars_endpoints_and_files(lws_env, tmp_path):
    port, leader_port, out = free_port(), free_port(), tmp_path / "out"
    env = on_one_host(lws_env, tmp_path, 1, annotations={"env.lwsboot/NOTE": "first"})
    annotations = tmp_path / "1of2/etc/podinfo/annotations"
    with running(
        [LWSBOOT, "sidecar", "--out", out, "--health-port", port, "--wait-port", leader_port], env=env
    ) as process:
        eventually(lambda: get(port, "/healthz")[0] == 200)
        assert get(port, "/startupz")[0] == 503
        with socket.create_server(("127.0.0.1", leader_port)):
            eventually(lambda: get(port, "/startupz")[0] == 200)
        assert "first" in (out / "env.sh").read_text()

        idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(200)]
        for junk in (b"\xff\0\r\n\r\n", b"GET " + b"a" * 100000, b"GET / HTTP/1.1\r\n"):
            with socket.create_connection(("127.0.0.1", port)) as client:
                client.sendall(junk)
        metrics = get(port, "/metrics")[1]
        assert "\nlwsboot_peers_expected 2\n" in metrics and "first" not in metrics
        assert [get(port, "/env.sh")[0], get(port, "/metrics", "POST")[0]] == [404, 405]
        for client in idle:
            client.close()

        annotations.write_text("broken")
        logs(process, "keeping the last good files")
        annotations.write_text(downward.render({LWS + "size": "2", "env.lwsboot/NOTE": "second"}))
        eventually(lambda: "second" in (out / "env.sh").read_text())
        process.terminate()
        assert process.wait(30) == 0


def test_the_sidecar_follows_an_address_and_rides_out_an_outage(site, tmp_path):
    pod = site()
    pod.dns.records[LEADER], pod.env["LWSBOOT_HEALTH_PORT"] = "127.0.0.2", "tcp://192.0.2.1:80"
    process = pod.start("sidecar", "--out", tmp_path / "out")
    logs(process, "waited")
    pod.dns.records[LEADER] = "127.0.0.3"
    logs(process, "moved from 127.0.0.2 to 127.0.0.3")
    eventually(lambda: "127.0.0.3" in (tmp_path / "out/group.json").read_text())
    pod.dns.fault, asked = lambda name, kind: 2, len(pod.dns.queries)
    eventually(lambda: len(pod.dns.queries) > asked + 3)
    assert "127.0.0.3" in (tmp_path / "out/group.json").read_text()


@linux_only
def test_probes_and_show_beside_a_worker(site):
    pod = site(env={"LWS_GROUP_SIZE": None}, podinfo=False)  # So that only the main process knows the size.

    def probe(*arguments):
        return pod.start("probe", *arguments).wait(30)

    def shown():
        return json.loads(pod.start("show", "-o", "json").communicate()[0])

    workload = ("sh", "-c", "echo STARTED >&2; exec sleep 600")
    process = pod.start("run", "--size=2", "--framework=jax", "--", *workload, program=(LWSBOOT,))  # Found by name.
    logs(process, "waiting for")
    assert (probe("ready"), probe("live"), probe("live", "--serve-port=1"), shown()["size"]) == (1, 0, 0, 2)
    pod.dns.records[LEADER] = "127.0.0.2"
    logs(process, "\nSTARTED")
    assert (probe("ready", "--serve-port=1"), shown()["env"]["JAX_PROCESS_ID"]) == (0, "1")
    (pod.root / "etc/podinfo").mkdir()
    (pod.root / "etc/podinfo/annotations").write_text('env.lwsboot/bad-name="edited later"')
    assert probe("ready") == 0
    del pod.dns.records[LEADER]
    assert (probe("ready"), probe("live", "--serve-port=1")) == (1, 0)
    assert (LEADER, 1) not in pod.dns.denied


def test_a_leader_must_answer(lws_env, tmp_path):
    port, env = free_port(), lws_env(0, 2, "127.0.0.1", env={"LWSBOOT_POD_IP": "127.0.0.1"})

    def probe(*arguments):
        return lwsboot("probe", *arguments, "--serve-port", port, env=env).returncode

    assert (probe("ready"), probe("live"), lwsboot("probe", "ready", env=env).returncode) == (1, 1, 0)
    with running([sys.executable, "-m", "http.server", "--bind", "127.0.0.1", port], cwd=tmp_path):
        eventually(lambda: get(port, "/")[0])
        assert (
            probe("ready"),
            probe("ready", "--path=/"),
            probe("ready", "--path=/absent"),
            probe("ready", "--path=x"),
        ) == (0, 0, 1, 2)


def test_install_outside_the_image_says_what_it_needs(tmp_path, monkeypatch):
    monkeypatch.setattr(install, "IN_IMAGE", tmp_path / "absent")
    with refused("installed by pip", "docker build -t lwsboot:"):
        install.copy_to(str(tmp_path))
