"""Real lwsboot processes that meet."""

import json
import signal
import subprocess
import sys

import pytest

from tests.support import LWS, LWSBOOT, PATH, eventually, logs, lws_case, lwsboot, name_of, starts
from tests.support.servers import leader_pod

PROXY_TIMEOUT = "agent.roll_call.client.PROXY_TIMEOUT"
VLLM = "-- vllm serve m -tp"


def all_start(*processes):
    for process in processes:
        starts(process)


def hold(*processes):
    assert [process.poll() for process in processes] == [None] * len(processes)


def test_nobody_starts_until_the_last_pod_is_there(pods):
    early = [pods.start(rank, 4) for rank in (0, 2)]
    for process in early:
        logs(process, "roll call: 2 of 4 are here; missing: llm-0-1, llm-0-3")
        logs(process, "llm-0-1 has no DNS name")
    third = pods.start(1, 4)
    for process in (*early, third):
        logs(process, "3 of 4 are here; missing: llm-0-3")
    hold(*early, third)
    all_start(pods.start(3, 4), *early, third)
    assert "for the roll call of 4 pods" in third.log() and "warning" not in third.log()


def test_a_pod_that_dies_is_missing_again_and_a_new_leader_is_found(pods):
    leader, first, second = (pods.start(rank, 4) for rank in range(3))
    logs(leader, "3 of 4 are here")
    second.kill()
    for process in (leader, first):
        logs(process, "llm-0-2 had checked in, and has left")
    leader.kill()
    logs(first, "lost llm-0")
    all_start(pods.start(0, 4, address="198.51.100.77"), first, pods.start(2, 4), pods.start(3, 4))


def test_a_frozen_pod_is_missing_again_and_returns(pods):
    leader = pods.start(
        0,
        3,
        settings={"agent.roll_call.coordinator.SILENCE_TIMEOUT": 2, "agent.roll_call.coordinator.PING_INTERVAL": 0.2},
    )
    worker = pods.start(1, 3)
    logs(worker, "2 of 3 are here")
    worker.send_signal(signal.SIGSTOP)
    logs(leader, "llm-0-1 had checked in, and has left")
    worker.send_signal(signal.SIGCONT)
    all_start(pods.start(2, 3), leader, worker)


def test_every_log_names_the_odd_pod_and_its_replacement_mends_it(pods):
    pods.program("vllm")
    group = [pods.start(rank, 3, f"--log-format json {VLLM} {size}") for rank, size in enumerate((6, 6, 3))]
    words = "llm-0-2 has --tensor-parallel-size 3; the other 2 have 6"
    for process in group:
        logs(process, words)
        (event,) = [json.loads(line) for line in process.log().splitlines() if words in line]
        assert (event["event"], event["code"], event["fatal"], event["pods"]) == (
            "verdict",
            "differs",
            True,
            ["llm-0-2"],
        )
    hold(*group)
    group[2].kill()
    all_start(pods.start(2, 3, f"{VLLM} 6"), *group[:2])


def test_probe_ready_fails_while_the_group_holds(pods):
    leader, _ = pods.start(0, 2, program=[LWSBOOT]), pods.start(1, 3)
    logs(leader, "startup is blocked")
    probe = subprocess.run([*pods.net.enter, LWSBOOT, "probe", "ready"], env=leader.env, capture_output=True)
    assert probe.returncode == 1 and b"still waiting" in probe.stderr


def test_on_conflict_warn_goes_on(pods):
    pods.program("vllm")
    group = [pods.start(0, 2, f"--on-conflict warn {VLLM} 2"), pods.start(1, 2, f"{VLLM} 4")]
    all_start(*group)
    for process in group:
        assert "llm-0-1 has --tensor-parallel-size 4; llm-0 has 2; going on" in process.log()


def test_the_timeout_repeats_the_verdict(pods):
    leader, worker = pods.start(0, 2, "--timeout 1000"), pods.start(1, 3)
    logs(leader, "llm-0-1 has size 3; llm-0 has 2")
    pods.skip(1000)
    assert leader.wait(60) == 124
    assert "error: timed out after 1000s in the roll call: 2 of 2 are here; llm-0-1 has size 3" in leader.log()
    logs(worker, "lost llm-0")


def test_the_leader_of_a_smaller_group_is_the_odd_one(pods):
    old, *workers = pods.start(0, 2), pods.start(2, 3)
    logs(old, "has size")
    workers.append(pods.start(1, 3))
    logs(workers[0], "llm-0 has size 2; the other 2 have 3")
    old.kill()
    all_start(pods.start(0, 3), *workers)


def test_a_rank_taken_twice(pods):
    leader, one, other = pods.start(0, 3), pods.start(1, 3), pods.start(1, 3)
    logs(leader, "rank 1 is claimed more than once: by llm-0-1 at 198.51.100.")
    last = pods.start(2, 3)
    logs(last, "3 of 3 are here")
    hold(leader, one, other, last)
    other.kill()
    all_start(leader, one, last)


def test_a_pair_that_cannot_connect(pods):
    group = [pods.start(0, 3), pods.start(1, 3), pods.start(2, 3, "--pod-ip 192.0.2.7")]
    for process in group:
        logs(process, "llm-0-1 can't connect to llm-0-2 at 192.0.2.7 (port 990")
    hold(*group)
    group[2].kill()
    all_start(pods.start(2, 3), *group[:2])


@pytest.mark.parametrize(("device", "is_held"), [("nvidiactl", True), ("nvidia0", False), ("accel0", False)])
def test_gloos_missing_interface_holds_only_where_gloo_is_surely_used(pods, device, is_held):
    pods.program("torchrun")
    for count in (1, 2):
        (pods.root / f"pod{count}/dev").mkdir(parents=True)
        (pods.root / f"pod{count}/dev/{device}").touch()
    leader = pods.start(0, 2, "-- torchrun a.py")
    worker = pods.start(1, 2, "-- torchrun a.py", env={"GLOO_SOCKET_IFNAME": "eth9"})
    logs(leader, "llm-0-1 has GLOO_SOCKET_IFNAME eth9, but no such interface")
    (hold if is_held else all_start)(leader, worker)
    assert ("startup is blocked" in leader.log()) == is_held


def test_what_is_suspicious_is_said_once_and_the_users_text_stays_with_the_leader(pods):
    def start(rank, version, gpus, revision, dtype):
        prefix = pods.root / f"env{rank}"
        (prefix / f"lib/python3.12/site-packages/vllm-{version}.dist-info").mkdir(parents=True)
        (prefix / "bin").mkdir()
        (prefix / "bin/vllm").symlink_to(pods.root / "bin/vllm")
        (pods.root / f"pod{rank + 1}/dev").mkdir(parents=True)
        for gpu in range(gpus):
            (pods.root / f"pod{rank + 1}/dev/nvidia{gpu}").touch()
        labels = {LWS + "template-revision-hash": revision}
        return pods.start(rank, 3, f"-- {prefix}/bin/vllm serve m -tp 6 --dtype {dtype}", labels=labels)

    pods.program("vllm")
    group = [
        start(0, "0.35.0", 2, "new", "half"),
        start(1, "0.35.0", 2, "new", "half"),
        start(2, "0.9", 1, "old", "auto"),
    ]
    all_start(*group)
    for process in group:
        for words in ("vllm version 0.9; the other 2 have 0.35.0", "GPU count 1; the other 2 have 2", "revision old"):
            assert process.log().count(f"warning: llm-0-2 has {words}") == 1
    assert "llm-0-2 has --dtype auto; the other 2 have half" in group[0].log()
    assert "llm-0-2 differs from the other 2 in --dtype; the leader's log has the values" in group[2].log()
    assert "half" not in group[2].log()


def test_the_leader_finds_out_why_a_pod_is_missing(pods):
    pods.dns.records |= {name_of(1): "198.51.100.2", name_of(2): "192.0.2.7"}
    leader = pods.start(0, 3)
    logs(leader, "llm-0-1 has the address 198.51.100.2, but no roll call answers there")
    logs(leader, "llm-0-2 can't be reached at 192.0.2.7 (network is unreachable)")


def test_the_apis_reason_reaches_the_workers(pods):
    crashing = {"name": "fetch", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    pod = {"metadata": {"name": "llm-0-2"}, "spec": {"nodeName": "n"}, "status": {"initContainerStatuses": [crashing]}}
    service = {"spec": {"clusterIP": "None"}}
    for process in (pods.start(0, 3, api=lambda path: (200, pod if "pods" in path else service, {})), pods.start(1, 3)):
        logs(process, "llm-0-2 is crash-looping in an init container; see `kubectl logs --previous llm-0-2 -c fetch`")


class TestAnOldAddressInTheCache:
    OLD = "192.0.2.66"

    @pytest.fixture(autouse=True)
    def _cached(self, pods):
        pods.dns.TTL = 10**6  # So that the ages below are old on any machine.
        pods.dns.held[name_of(0)] = self.OLD, 10**5
        pods.program("torchrun", 'echo "$PET_MASTER_ADDR"')

    @pytest.mark.parametrize("question", ["llm-0.*.ml", "llm-0.any.ml", "llm.ml", "_._.llm.ml"])
    def test_another_question_finds_the_leader_and_the_workload_gets_its_address(self, pods, question):
        pods.dns.records[f"{question}.svc.cluster.local"] = ["198.51.100.1", *["198.51.100.2"] * ("llm." in question)]
        if question != "llm-0.*.ml":  # The last start has used that up.
            pods.dns.records["llm-0.*.ml.svc.cluster.local"] = ["198.51.100.1"]
            pods.dns.held["llm-0.*.ml.svc.cluster.local"] = self.OLD, 10**5
        leader, worker = (pods.start(rank, 2, "-- torchrun a.py") for rank in (0, 1))
        assert worker.communicate(timeout=60)[0] == "198.51.100.1\n"
        assert leader.wait(60) == 0

    def test_so_does_the_api(self, pods):
        pods.start(0, 2, "-- torchrun a.py")
        worker = pods.start(1, 2, "-- torchrun a.py", api=leader_pod("198.51.100.1"))
        assert worker.communicate(timeout=60)[0] == "198.51.100.1\n"

    def test_a_workload_that_dials_names_waits_for_them_and_all_wait_with_it(self, pods):
        pods.dns.held = {name_of(2): (self.OLD, 5)}
        group = [pods.start(rank, 3, "--wait all" * (rank == 1)) for rank in range(3)]
        for process in group:
            logs(process, f"llm-0-1 waits for the name of llm-0-2 (DNS gives {self.OLD}, but its pod has 198.51.100.3)")
        hold(*group)
        pods.dns.held = {}
        all_start(*group)


class TestALoneRestart:
    @pytest.fixture(autouse=True)
    def _running(self, pods):
        pods.dns.records[name_of(0)] = pods.address_of(0)
        pods.program("torchrun")
        pods.program("ray")

    def test_it_says_so_and_joins_the_next_roll_call(self, pods):
        store = pods.listen(29500)
        worker = pods.start(1, 2, "-- torchrun a.py")
        logs(worker, "it runs its workload already, so this pod has restarted alone, and joins the next roll call")
        store.close()
        all_start(pods.start(0, 2, "-- torchrun a.py"), worker)

    @pytest.mark.parametrize(
        ("line", "port"),
        [
            ("-- torchrun --rdzv-backend c10d a.py", 29400),
            ("-- torchrun --max-restarts 3 a.py", 29500),
            ("--framework ray -- true", 6379),
        ],
    )
    def test_a_framework_that_takes_it_in_is_not_held(self, pods, line, port):
        pods.listen(port)
        worker = pods.start(1, 2, line)
        starts(worker)
        assert "lets this pod join without a roll call" in worker.log()

    def test_nor_is_it_in_a_script(self, pods):
        pods.listen(29400)
        script = "torchrun --rdzv-backend c10d --rdzv-endpoint $LWS_LEADER_ADDRESS:29400 a.py"
        starts(pods.start(1, 2, "--framework torchrun", command=("sh", "-c", script)))


class TestBehindAProxy:
    """A service mesh accepts every connection, and hangs up if nothing listens behind it."""

    @pytest.fixture(autouse=True)
    def _programs(self, pods):
        pods.program("torchrun")
        pods.dns.records[name_of(0)] = pods.address_of(0)

    def test_a_worker_goes_on_once_the_leaders_port_is_open(self, pods):
        worker = pods.start(1, 2, "--wait-port 7000")
        starts(pods.start(0, 2))
        with pods.hanging_up(9902):
            pods.listen(7000)
            starts(worker)

    def test_a_worker_rejoins_only_a_leader_that_runs(self, pods):
        with pods.hanging_up(9902):
            with pods.hanging_up(29400) as connections:
                worker = pods.start(1, 2, "-- torchrun --rdzv-backend c10d a.py", settings={PROXY_TIMEOUT: 600})
                eventually(lambda: len(connections) > 3)
                hold(worker)
            with pods.listen(29400) as store, store.accept()[0] as line:
                line.sendall(b"hello")
                starts(worker)

    def test_an_elastic_leader_waits_for_nobody(self, pods):
        starts(pods.start(0, 3, "-- torchrun --rdzv-backend c10d --nnodes 1:3 a.py"))


def test_a_worker_that_waits_for_the_leaders_port_joins_a_new_leaders_roll_call(pods):
    worker = pods.start(1, 2, "--wait-port 7000")
    starts(pods.start(0, 2))
    logs(worker, "port 7000 at 198.51.100.1")
    starts(pods.start(0, 2))
    pods.listen(7000)
    starts(worker)


def test_nothing_is_left_after_the_exec(pods):
    report = (
        "import os, resource\n"
        "print(os.listdir('/proc/self/fd'), os.listdir('/proc/self/task')[1:], resource.getrlimit(7))"
    )
    command, prefix = (sys.executable, "-c", report), ("prlimit", "--nofile=64:4000")
    group = [pods.start(rank, 2, command=command, prefix=prefix) for rank in (0, 1)]
    alone = subprocess.run([*prefix, *command], capture_output=True, text=True).stdout
    assert "(64, 4000)" in alone
    assert [process.communicate(timeout=60)[0] for process in group] == [alone, alone]


def test_the_python_interface_leaves_nothing_either(pods):
    program = (
        "import os, resource, threading; from lwsboot import api\n"
        "def left(): return os.listdir('/proc/self/fd'), resource.getrlimit(7)\n"
        "before = left(); api.wait(); api.wait(roll_call='on')\n"
        "for each in threading.enumerate()[1:]: each.join()\n"
        "assert left() == before; print('STARTED')"
    )
    prefix = ("prlimit", "--nofile=64:4000")
    all_start(*(pods.start(rank, 2, command=(sys.executable, "-c", program), prefix=prefix) for rank in (0, 1)))


def test_a_second_lwsboot_in_the_workload_holds_no_second_roll_call(pods):
    inner = ("sh", "-c", "lwsboot run -- echo STARTED")
    all_start(pods.start(0, 2, command=inner), pods.start(1, 2))


def test_a_hard_limit_that_is_too_low(pods):
    leader = pods.start(0, 2000, prefix=("prlimit", "--nofile=1024:1024"))
    assert leader.wait(60) == 2
    assert "the roll call needs 2136 file descriptors here, and the hard limit is 1024" in leader.log()


@pytest.mark.parametrize(("rank", "ports"), [(0, [9902]), (1, range(9903, 9911))])
def test_a_port_in_use_is_waited_for(pods, rank, ports):
    holders = [pods.listen(port) for port in ports]
    process = pods.start(rank, 2)
    logs(process, f"{ports[-1]}: it is in use")
    for holder in holders:
        holder.close()
    all_start(process, pods.start(1 - rank, 2))


def test_a_port_that_stays_in_use_ends_in_the_timeout(pods):
    pods.listen(9902)
    process = pods.start(0, 2)
    logs(process, "9902: it is in use")
    pods.skip(3600)
    assert process.wait(60) == 124
    assert "LWSBOOT_ROLL_CALL_PORT" in process.log()


@pytest.mark.parametrize("endpoints", [(name_of(0), "198.51.100.1"), ("localhost", "a-service"), (name_of(0), "$(x)")])
def test_under_c10d_all_pods_hold_it_however_each_spells_the_endpoint(pods, endpoints):
    pods.program("torchrun")
    line = "-- torchrun --rdzv-backend c10d --rdzv-endpoint {} a.py"
    started = [pods.start(rank, 2, line.format(endpoint)) for rank, endpoint in enumerate(endpoints)]
    all_start(*started)
    assert all("for the roll call of 2 pods" in process.log() for process in started)


def test_init_and_sidecar_hold_it_and_a_restarted_sidecar_does_not(pods):
    out = [pods.root / f"out{rank}" for rank in range(2)]
    init = pods.start(0, 2, f"--out {out[0]}", mode="init")
    logs(init, "1 of 2 is here")
    assert not (out[0] / "env.sh").exists()
    sidecar = pods.start(1, 2, f"--out {out[1]}", mode="sidecar")
    assert init.wait(60) == 0
    eventually((out[1] / "env.sh").exists)
    assert json.loads((out[1] / "group.json").read_text())["addresses"][name_of(0)] == "198.51.100.1"
    sidecar.kill()
    sidecar.wait()
    logs(pods.start(1, 2, f"--out {out[1]}", mode="sidecar"), "for the leader's name")


def test_under_host_network(pods):
    hosts = "# Kubernetes-managed hosts file (host network).\n127.0.0.1 localhost\n"
    cases = [lws_case(rank, 3) | {"hostname": "node-7", "etc_hosts": hosts} for rank in range(3)]
    all_start(*[pods.start(rank, 3, case=case, address="127.0.0.1") for rank, case in enumerate(cases)])


@pytest.mark.parametrize(
    "shape",
    [
        "--size 3",
        "--size 3 --controller statefulset --wait all",
        "--size 3 --controller job",
        "--size 3 --controller jobset --scope jobset",
        "--size 5 --subgroup-size 2 --scope subgroup",
        "--size 3 --scope workers",
    ],
)
def test_under_local_on_every_controller_and_scope(pods, shape):
    command = [LWSBOOT, "local", *shape.split(), "--roll-call=on", "--framework=none", "--", "true"]
    done = subprocess.run([*pods.net.enter, *command], env={"PATH": PATH}, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("for the roll call of") == int(shape.split()[1]) - ("workers" in shape)


def test_it_is_not_loaded_when_it_is_off(lws_env):
    done = lwsboot("run", "--wait=none", "--", "true", env={**lws_env(0), "PYTHONVERBOSE": "1"})
    assert "lwsboot.core.gates" in done.stderr and "lwsboot.agent.roll_call" not in done.stderr
