"""What is handed to the workload is true at the exec, though DNS caches and pods are replaced."""

import json
import threading

import pytest

from tests.support import CASES, LWS, command_of, eventually, exports, logs, name_of, starts, write_pod
from tests.support.servers import leader_pod

LEADER, OLD, NEW = name_of(0), "127.0.0.2", "127.0.0.3"
SERVICE = LEADER.partition(".")[2]
DIALS = ["--framework=torchrun", "--", "sh", "-c", "echo $PET_MASTER_ADDR"]


def replaced(pod, name=LEADER, age=10):
    """The pod has a new address, and the cache still holds the old one."""
    pod.dns.records |= {name: NEW, SERVICE: ["127.0.1.1", NEW]}
    pod.dns.held[name] = OLD, age


def connects_to(process):
    return process.communicate(timeout=60)[0].strip()


def start_beside_a_stale_cache(pod, after_a_gap, age):
    if after_a_gap:
        pod.dns.cached_owners[OLD] = LEADER  # As the last start may have left it.
        process = pod.start("run", *DIALS)
        logs(process, "not in DNS yet")
    replaced(pod, age=age)
    return process if after_a_gap else pod.start("run", *DIALS)


@pytest.mark.parametrize("after_a_gap", [False, True])
def test_the_framework_is_given_the_address_that_the_api_confirms(site, after_a_gap):
    pod = site()
    pod.add_api().reply = leader_pod(NEW)
    process = start_beside_a_stale_cache(pod, after_a_gap, age=0)
    assert connects_to(process) == NEW
    assert f"giving the workload {NEW} in place of the leader's name" in process.log()


@pytest.mark.parametrize("after_a_gap", [False, True])
def test_without_the_api_it_keeps_the_name_and_waits_for_dns(site, after_a_gap):
    pod = site()
    process = start_beside_a_stale_cache(pod, after_a_gap, age=29)
    logs(process, f"DNS gives {OLD}, which its Service no longer lists")
    pod.dns.held.clear()
    assert connects_to(process) == LEADER


def test_an_address_from_the_services_cached_list_is_never_given(site):
    """The leader has been replaced twice. The list and the reverse name are those of the start in between."""
    pod, between = site(), "127.0.0.4"
    replaced(pod, age=20)
    pod.dns.held[SERVICE], pod.dns.cached_owners[between] = (["127.0.1.1", between], 8), LEADER
    process = pod.start("run", *DIALS)
    logs(process, "no longer lists")
    pod.dns.held.clear()
    assert connects_to(process) == LEADER


def sglangs_address(pod, *options):
    program = pod.root / "sglang"
    program.write_text('#!/bin/sh\necho "$5"\n')
    program.chmod(0o755)
    return pod.start("run", *options, "--", program, "serve", "--tp", "2")


@pytest.mark.parametrize(("by_api", "given"), [(True, NEW), (False, LEADER)])
def test_a_framework_that_takes_an_address_gets_only_a_confirmed_one(site, by_api, given):
    pod = site()
    if by_api:
        pod.add_api().reply = leader_pod(NEW)
    replaced(pod, age=0)  # Nothing in DNS shows that this answer is old.
    assert connects_to(sglangs_address(pod)) == f"{given}:20000"


@pytest.mark.parametrize("age", [10, 26])
def test_a_cache_that_keeps_addresses_longer_than_denials(site, age):
    """As NodeLocal DNSCache does."""
    pod = site()
    pod.dns.denial_ttl = 5
    replaced(pod, age=age)
    process = pod.start("run", *DIALS)
    logs(process, f"DNS gives {OLD}, which its Service no longer lists")
    pod.dns.held.clear()
    assert connects_to(process) == LEADER


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "--framework=none", "echo", "STARTED"],
        ["run", "--framework=torchrun", "sh", "-c", "echo STARTED # $LWS_LEADER_ADDRESS"],
        ["init", "--framework=torchrun", "--out", "OUT"],  # Its files outlast the next replacement too.
    ],
)
def test_a_workload_that_may_dial_the_name_waits_for_dns(site, tmp_path, arguments):
    pod = site()
    replaced(pod)
    process = pod.start(*(tmp_path if word == "OUT" else word for word in arguments))
    logs(process, f"DNS gives {OLD}, which its Service no longer lists")
    pod.dns.held.clear()
    assert process.wait(60) == 0


@pytest.mark.parametrize("age", [0, 10])
def test_a_true_address_passes_and_leaves_the_evidence_uncached(site, age):
    pod = site()
    pod.dns.records[LEADER], pod.dns.held[LEADER] = NEW, (NEW, age)
    assert connects_to(pod.start("run", *DIALS)) == LEADER
    asked = {name for name, _ in pod.dns.queries}
    assert SERVICE not in asked and any(name.endswith(".arpa") for name in asked) == bool(age)


def test_a_list_that_is_older_than_the_address_proves_nothing(site):
    pod = site()
    pod.dns.records |= {LEADER: NEW, SERVICE: ["127.0.1.1", NEW]}
    pod.dns.held |= {LEADER: (NEW, 10), SERVICE: ("127.0.1.1", 20)}
    pod.dns.fault = lambda name, kind: 3 if name.endswith(".arpa") else None
    assert connects_to(pod.start("run", *DIALS)) == LEADER


@pytest.mark.parametrize("wait", ["leader", "all"])
def test_no_cache_holds_a_start_for_ever(site, wait):
    pod = site()
    replaced(pod)
    process = pod.run(f"--wait={wait}")
    logs(process, "no longer lists")
    pod.skip(61)
    starts(process)
    assert process.log().count("going on after 60s") == 1


def test_an_entry_in_hosts_is_the_users_word(site):
    pod = site(etc_hosts=f"# Kubernetes-managed hosts file.\n127.0.1.1 {name_of(1)} llm-0-1\n{OLD} {LEADER}\n")
    pod.add_api().reply = leader_pod(NEW)
    assert connects_to(pod.start("run", *DIALS)) == LEADER


@pytest.mark.parametrize("recovers", [True, False])
def test_a_failed_read_does_not_undo_an_objection(site, recovers):
    pod = site()
    api = pod.add_api()
    pod.dns.records[LEADER], api.reply = OLD, leader_pod(OLD, deletionTimestamp="now")
    process = pod.run()
    logs(process, "terminating")
    api.reply = lambda path: (429, {}, {})
    before = len(api.requests)
    eventually(lambda: len(api.requests) > before + 2 or process.poll() is not None)
    assert process.poll() is None
    if recovers:
        api.reply = leader_pod(OLD)
    else:
        pod.skip(61)
    starts(process)
    assert ("going on" in process.log()) != recovers


def test_under_wait_all_a_peers_old_address_is_not_accepted(site):
    pod = site(0, 2)
    replaced(pod, name_of(1))
    process = pod.run("--wait=all")
    logs(process, f"waiting for {name_of(1)} (DNS gives {OLD}")
    pod.dns.held.clear()
    starts(process)


def test_peers_that_were_found_early_are_looked_up_again(site, tmp_path):
    pod = site(0, 100)  # Too many for each address to be checked on its own.
    pod.dns.records |= {name_of(rank): OLD for rank in range(1, 99)}
    process = pod.start("init", "--wait=all", "--out", tmp_path / "out")
    logs(process, f"waiting for {name_of(99)} (not in DNS yet);")
    pod.skip(5)
    pod.dns.records[name_of(1)] = NEW
    del pod.dns.records[name_of(2)]
    pod.dns.records[name_of(99)] = OLD
    logs(process, f"waiting for {name_of(2)} (not in DNS yet)")
    pod.dns.records[name_of(2)] = NEW
    assert process.wait(60) == 0
    addresses = json.loads((tmp_path / "out/group.json").read_text())["addresses"]
    assert [addresses[name_of(rank)] for rank in (1, 2, 3)] == [NEW, NEW, OLD]


def test_the_readiness_probe_caches_no_address(site):
    pod = site()
    pod.dns.records[LEADER] = OLD
    assert pod.start("probe", "ready").wait(60) == 0
    assert (LEADER, 1) not in pod.dns.queries


@pytest.mark.parametrize(
    ("command", "options", "given"),
    [
        ("torchrun x", {}, True),
        ("vllm serve m -tp 2", {}, True),
        ("sglang serve --tp 2", {}, True),
        ("accelerate launch --num_processes 2 x", {}, True),
        ("python x", {"framework": "jax"}, True),
        ("python x", {"framework": "ray"}, True),
        ("python x", {"framework": "tensorflow"}, False),
        ("python x", {"framework": "none"}, False),
        ("/opt/venv/bin/torchrun x", {}, True),
        *((script, {"framework": "torchrun"}, False) for script in ("sh train", "train.sh", "./train")),
        ("torchrun --rdzv-backend c10d x", {}, False),
        ("torchrun --master-addr $(LWSBOOT_LEADER) x", {}, False),
        ("torchrun x --store llm-0.llm:1", {}, False),
        ("torchrun x", {"env": {"STORE": "$(LWSBOOT_LEADER):1"}}, False),
    ],
)
def test_who_can_do_without_the_name(launch, command, options, given):
    made = launch(command, **options)
    assert made.needs_no_names == given
    if given:
        moved = made.readdressed("2001:db8::1")
        ours = [value for name, value in exports(moved).items() if not name.startswith("LWS")]
        text = " ".join([command_of(moved), *ours])
        assert LEADER not in text and "2001:db8::1:" not in text
        assert exports(moved)["LWSBOOT_LEADER"] == LEADER


@pytest.mark.parametrize(
    ("reply", "objection"),
    [
        (leader_pod(OLD, deletionTimestamp="now"), "terminating"),
        (leader_pod(NEW), f"its pod has {NEW}"),
        (leader_pod(OLD, phase="Failed"), "has finished"),
        (leader_pod(OLD, annotations={LWS + "size": "3"}), "made for a group of 3, and this one for 2"),
        (lambda path: (404, {}, {}), "gone"),
    ],
)
def test_a_replaced_leader_is_not_accepted(site, reply, objection):
    pod = site()
    api = pod.add_api()
    pod.dns.records[LEADER], api.reply = OLD, reply
    process = pod.run()
    logs(process, objection)
    pod.dns.records[LEADER], api.reply = NEW, leader_pod(NEW)
    starts(process)


@pytest.mark.parametrize(
    "reply",
    [lambda path: threading.Event().wait(), lambda path: (403, {}, {}), lambda path: (200, {"metadata": 1}, {})],
)
def test_an_api_that_says_nothing_useful_holds_no_start(site, reply):
    pod = site()
    pod.add_api().reply, pod.dns.records[LEADER] = reply, OLD
    process = pod.run(settings={"agent.wait.leader._API_GRACE": 0.5, "agent.kube.client.TIMEOUT": 600})
    starts(process)
    assert "warning" not in process.log()


def as_case(pod, name, **changes):
    """Makes the site's pod one of pods.json."""
    pod.env = {key: value for key, value in pod.env.items() if not key.startswith("LWS_")}
    pod.env |= write_pod(pod.root, CASES[name], resolv_conf="nameserver 127.0.0.1\n", **changes)
    pod.dns.records[CASES[name]["expect"]["leader"]] = OLD


def test_a_leader_of_an_earlier_restart_is_not_accepted(site):
    pod, attempt = site(), "jobset.sigs.k8s.io/restart-attempt"
    as_case(pod, "jobset-three-replicas", labels={attempt: "1"}, annotations={attempt: "1"})
    api, host = pod.add_api(), CASES["jobset-three-replicas"]["expect"]["leader"].partition(".")[0]

    def of_restart(number):
        found = leader_pod(OLD, labels={attempt: number}, spec={"hostname": host})("")[1]
        return lambda path: (200, {"items": [found]}, {})

    api.reply = of_restart("0")
    process = pod.run("--size=12")
    logs(process, "its pod is of restart 0, and this one of restart 1")
    api.reply = of_restart("1")
    starts(process)


def sized(container, ready=True, **metadata):
    return leader_pod(OLD, spec={"containers": [container]}, ready=ready, **metadata)


IN_ENV = {"env": [{"name": "LWSBOOT_SIZE", "value": "2"}]}


@pytest.mark.parametrize(
    "reply",
    [
        sized(IN_ENV),
        sized({"command": ["lwsboot", "run", "--wait", "all"], "args": ["--size", "2", "--", "x", "--size", "3"]}),
        sized({"command": ["sh", "-c", "exec /lwsboot/bin/lwsboot run --size='2' -- x"]}),
        sized({}, annotations={"lwsboot/size": "2"}),
    ],
)
def test_a_statefulsets_leader_with_another_size_is_waited_out(site, reply):
    pod = site()
    as_case(pod, "statefulset-tensorflow")
    api = pod.add_api()
    api.reply = reply
    process = pod.run("--size=3")
    logs(process, "made for a group of 2, and this one for 3")
    pod.skip(600)
    logs(process, "delete the older one")
    api.reply = sized({"env": [{"name": "LWSBOOT_SIZE", "value": "3"}]})
    pod.skip(10)
    starts(process)
    assert "going on" not in process.log()


def test_an_unready_worker_does_not_block_the_rolling_update_for_good(site):
    pod = site()
    as_case(pod, "statefulset-tensorflow")
    pod.add_api().reply = sized(IN_ENV, ready=False)
    process = pod.run("--size=3")
    logs(process, "made for a group of 2")
    pod.skip(61)
    starts(process)


@pytest.mark.parametrize(
    "container",
    [
        {},
        {"command": ["lwsboot", "run", "--", "x", "--size", "2"]},
        {"command": ["lwsboot", "run", "--size", "$(N)", "--", "x"]},
        {"command": ["lwsboot", "run", "--size", "3", "--", "x"], **IN_ENV},
        {"env": [{"name": "LWSBOOT_SIZE", "valueFrom": {}}]},
    ],
)
def test_a_leader_whose_size_is_the_same_or_unknown_is_accepted(site, container):
    pod = site()
    as_case(pod, "statefulset-tensorflow")
    api = pod.add_api()
    api.reply = sized(container)
    starts(pod.run("--size=3"))
    assert len(api.requests) == 1
