"""Waits through the real resolver, against a DNS server that can be made to fail."""

import itertools
import json
import sys
import time

import pytest
from dns.rcode import NOERROR, NOTIMP, NXDOMAIN, REFUSED, SERVFAIL

from lwsboot.agent.wait.names import next_poll_at, poll_interval
from tests.support import CASES, eventually, logs, name_of, starts, write_pod
from tests.support.servers import Dns

LEADER = name_of(0)


def is_probe(kind):
    return kind >= 65280


def test_a_late_leader_is_found_without_a_cached_denial(site):
    pod = site()
    process = pod.run()
    logs(process, f"waiting for {LEADER} (not in DNS yet)")
    pod.dns.records[LEADER] = "127.0.0.2"
    starts(process)
    assert "waited" in process.log()
    assert all(is_probe(kind) for name, kind in pod.dns.denied if name == LEADER)
    assert (LEADER, 1) in pod.dns.queries  # Only getaddrinfo counts.
    assert all(name.count("cluster.local") == 1 for name, _ in pod.dns.queries)


def test_a_name_that_exists_without_an_address_is_not_resolved(site):
    pod = site()
    pod.dns.fault = lambda name, kind: NOERROR if name == LEADER else None
    process = pod.run()
    logs(process, "not in DNS yet")
    pod.skip(3600)
    assert (process.wait(60), process.stdout.read()) == (124, "")
    assert f"timed out after 3600s waiting for {LEADER}" in process.log()


@pytest.mark.parametrize("fault", [REFUSED, NOTIMP, SERVFAIL, NOERROR, NXDOMAIN, "silent"])
def test_plain_polling_on_a_server_that_mishandles_the_probe(site, fault):
    pod = site()
    pod.dns.caches_denials, pod.dns.fault = False, lambda name, kind: fault if is_probe(kind) else None
    process = pod.run()
    eventually(lambda: (LEADER, 1) in pod.dns.queries)
    pod.dns.records[LEADER] = "127.0.0.2"
    starts(process)
    assert not any(name == LEADER and is_probe(kind) for name, kind in pod.dns.queries)


@pytest.mark.parametrize("fault", [REFUSED, "silent"])
def test_a_server_that_passes_calibration_and_then_fails_the_probe(site, fault):
    pod = site()
    pod.dns.records[LEADER] = "127.0.0.2"
    pod.dns.fault = lambda name, kind: fault if is_probe(kind) and name.startswith("llm") else None
    starts(pod.run())


@pytest.mark.parametrize("at_the_timeout", [False, True])
def test_a_server_that_denies_every_pod_is_found_out(site, at_the_timeout):
    pod = site()
    pod.dns.records[LEADER] = "127.0.0.2"
    pod.dns.fault = lambda name, kind: NXDOMAIN if is_probe(kind) and name.startswith("llm") else None
    process = pod.run(settings={"agent.dns.resolver._CROSS_CHECK_AFTER": 3600 if at_the_timeout else 0.5})
    if at_the_timeout:
        logs(process, "not in DNS yet")
        pod.skip(3600)
    starts(process)


@pytest.mark.parametrize("stall", [0.8, 3])
@pytest.mark.parametrize("at_query", [1, 2, 3])
def test_a_slow_reply_leads_to_no_cached_denial(site, at_query, stall):
    pod = site()
    pod.dns.fault = lambda name, kind: time.sleep(stall) if len(pod.dns.queries) == at_query else None
    process = pod.run()
    logs(process, "not in DNS yet")
    assert (LEADER, 1) not in pod.dns.denied
    pod.dns.records[LEADER] = "127.0.0.2"
    starts(process)


def test_a_start_during_an_outage_leads_to_no_cached_denial(site):
    pod = site()
    pod.dns.fault = lambda name, kind: SERVFAIL
    process = pod.run()
    logs(process, "DNS is not answering")
    pod.dns.fault = lambda name, kind: None
    logs(process, "not in DNS yet")
    assert (LEADER, 1) not in pod.dns.denied


def test_a_server_that_only_libc_can_reach(site):
    pod = site(resolv_conf="nameserver 127.0.0.1\noptions use-vc\n")
    pod.dns.records[LEADER], pod.dns.ignores_udp = "127.0.0.2", True
    starts(pod.run(settings={"agent.dns.existence.TIMEOUT": 0.1}))


def test_an_expired_denial_is_not_believed(site):
    """Under serve_stale, each type gives one. To go by them would take a whole rotation, past the test's patience."""
    pod = site()
    pod.dns.records[LEADER], pod.dns.serves_stale = "127.0.0.2", True
    starts(pod.run(settings={"agent.dns.resolver._CROSS_CHECK_AFTER": 3600}))
    probes = [kind for name, kind in pod.dns.queries if name == LEADER and is_probe(kind)]
    assert len(set(probes)) < 20


@pytest.mark.parametrize("options", [(), ("--dns-probe=off",)])
@pytest.mark.parametrize("servers", [("127.0.0.1", "127.0.0.53"), ("127.0.0.53", "127.0.0.1")])
def test_a_server_that_answers_every_name_ends_no_wait(site, servers, options):
    pod = site(resolv_conf="".join(f"nameserver {server}\n" for server in servers))
    outside = Dns(pod.net, "127.0.0.53")
    outside.records, outside.wildcard = {}, "127.0.0.99"
    pod.dns.fault = lambda name, kind: SERVFAIL if servers[0] == "127.0.0.1" else None
    pod.dns.records[LEADER] = "127.0.0.2"
    process = pod.run(*options)
    logs(process, "DNS is not answering")
    pod.skip(30)
    logs(process, "gives an address for any name")
    pod.dns.fault, outside.fault = lambda name, kind: None, lambda name, kind: REFUSED
    starts(process)


def test_a_first_server_without_cluster_names_gets_the_blame(site):
    search = "search ml.svc.cluster.local svc.cluster.local cluster.local\n"
    pod = site(resolv_conf=f"{search}nameserver 127.0.0.53\nnameserver 127.0.0.1\n")
    Dns(pod.net, "127.0.0.53").records.clear()
    pod.dns.records |= {LEADER: "127.0.0.2", "llm.ml.svc.cluster.local": "127.0.0.2"}
    process = pod.run()
    logs(process, "not in DNS yet")
    pod.skip(3600)
    assert process.wait(60) == 124
    assert "127.0.0.53, the first name server of this pod, knows no cluster names" in process.log()
    assert "Service" not in process.log()


def test_the_probe_can_be_switched_off(site):
    pod = site()
    pod.dns.records[LEADER] = "127.0.0.2"
    starts(pod.run("--dns-probe=off"))
    assert {kind for _, kind in pod.dns.queries} <= {1, 28}


def test_truncated_replies_are_asked_again_over_tcp(site):
    pod = site()
    pod.dns.fault = lambda name, kind: "truncated"
    process = pod.run()
    eventually(lambda: any(name == LEADER for name, _ in pod.dns.denied))
    pod.dns.records[LEADER] = "127.0.0.2"
    starts(process)


@pytest.mark.parametrize("fault", [SERVFAIL, "silent"])
def test_an_outage_is_told_apart_and_poisons_nothing(site, fault):
    pod = site()
    process = pod.run()
    logs(process, "not in DNS yet")
    pod.dns.fault = lambda name, kind: fault
    logs(process, "DNS is not answering")
    pod.dns.fault, asked = lambda name, kind: None, len(pod.dns.denied)
    eventually(lambda: len(pod.dns.denied) > asked + 2)
    pod.dns.records[LEADER] = "127.0.0.2"
    starts(process)


@pytest.mark.parametrize(
    "is_refused",
    [lambda name: not name.endswith(".ml.svc.cluster.local"), lambda name: name.startswith("kubernetes.")],
    ids=["other namespaces", "the API's name"],
)
def test_a_server_that_refuses_other_names_is_not_down(site, is_refused):
    pod = site()
    pod.dns.fault = lambda name, kind: REFUSED if is_refused(name) else None
    process = pod.run()
    logs(process, "not in DNS yet")
    pod.dns.records[LEADER] = "127.0.0.2"
    starts(process)
    assert (LEADER, 1) not in pod.dns.denied


def test_a_server_that_refuses_all_but_the_pods_names_is_polled(site):
    pod = site()
    pod.dns.records[LEADER] = "127.0.0.2"
    pod.dns.fault = lambda name, kind: None if name.startswith("llm-") else REFUSED
    starts(pod.run())


def test_flapping_dns(site):
    pod, turns = site(0, 20), itertools.cycle([None] * 12 + [SERVFAIL] * 10 + [None] * 12 + [REFUSED] * 10)
    pod.dns.records |= {name_of(rank): f"127.0.0.{rank}" for rank in range(1, 20)}
    pod.dns.fault = lambda name, kind: next(turns)
    starts(pod.run("--wait=all"))


def test_silent_dns_delays_neither_the_timeout_nor_a_signal(site):
    pod = site(resolv_conf="nameserver 127.0.0.1\noptions timeout:30 attempts:5\n")  # A look-up blocks for minutes.
    pod.dns.fault = lambda name, kind: "silent"
    brief = {"agent.wait.diagnosis._LOOKUP_TIMEOUT": 0.1, "agent.wait.names._FINAL_LOOKUP_TIMEOUT": 0.1}
    timed, signalled = pod.run("--timeout=3", settings=brief), pod.run()
    assert timed.wait(30) == 124
    assert "DNS at 127.0.0.1 gives no answer" in timed.log()
    logs(signalled, "DNS is not answering")
    signalled.terminate()
    assert signalled.wait(30) == 143


def test_a_second_name_server_takes_over(site):
    pod = site(resolv_conf="nameserver 127.0.0.9\nnameserver 127.0.0.53\n")
    second = Dns(pod.net, "127.0.0.53")
    process = pod.run()
    logs(process, "not in DNS yet")
    second.records[LEADER] = "127.0.0.2"
    starts(process)


def test_hosts_come_first(site):
    pod = site(etc_hosts=f"# Kubernetes-managed hosts file.\n127.0.1.1 {name_of(1)} llm-0-1\n127.0.0.2 {LEADER}\n")
    starts(pod.run("--wait=all"))
    assert pod.dns.queries == []


def test_a_hash_leader_accepts_either_name_for_a_worker(site):
    pod, case = site(), CASES["lws-hash-leader"]
    pod.env |= write_pod(pod.root, case, resolv_conf="nameserver 127.0.0.1\n")
    pod.dns.records |= {f"serve-5dd544f6db-g7fhz-{n}.serve.default.svc.cluster.local": "127.0.0.2" for n in (1, 2)}
    starts(pod.run("--wait=all"))


def test_a_large_group_asks_for_few_names_and_logs_few_lines(site):
    pod = site(0, 1000)
    pod.dns.records |= {name_of(rank): "127.0.0.2" for rank in range(1, 1000, 2)}
    process, began = pod.run("--wait=all", "--log-format=json"), time.monotonic()
    eventually(lambda: process.log().count('"waiting"') >= 3)
    misses = [name for name, _ in pod.dns.queries if name.startswith("llm") and name not in pod.dns.records]
    assert len(misses) < 30 + 10 * (time.monotonic() - began)
    pod.dns.records |= {name_of(rank): "127.0.0.2" for rank in range(1000)}
    starts(process)
    start, *waiting, ready = (each for each in map(json.loads, process.log().splitlines()) if each["level"] == "info")
    assert (start["event"], ready["event"]) == ("start", "ready")
    assert set(waiting[0]) == {"time", "level", "event", "message", "state", "missing", "missing_count", "seconds"}
    assert all(later["seconds"] - earlier["seconds"] > 0.99 for earlier, later in itertools.pairwise(waiting))


def test_a_long_wait_slows_down():
    assert poll_interval(0) < poll_interval(60) < poll_interval(3600) <= 1


@pytest.mark.parametrize("lookup_seconds", [0.001, 0.03, 0.15])
@pytest.mark.parametrize("first_missed_at", [0.01, 0.13, 1.7])
@pytest.mark.parametrize("ttl", [5, 30])
def test_a_poll_comes_as_the_denial_of_the_first_miss_expires(ttl, first_missed_at, lookup_seconds):
    expires_at = first_missed_at + ttl
    polls = [next_poll_at(first_missed_at, first_missed_at)]
    while polls[-1] < expires_at - 0.001:
        polls.append(next_poll_at(first_missed_at, polls[-1] + lookup_seconds))
    assert polls[-1] == pytest.approx(expires_at)
    assert len(polls) <= 5 * ttl


def test_a_port_wait_follows_a_recreated_leader(site):
    pod = site()
    pod.dns.records[LEADER] = "127.0.0.2"
    process = pod.run("--wait-port=6379")
    logs(process, "port 6379 at 127.0.0.2: Connection refused")
    with pod.net.bind("127.0.0.3", 6379):
        pod.dns.records[LEADER] = "127.0.0.3"
        starts(process)


def test_no_port_is_touched_by_default(site):
    pod = site()
    pod.dns.records[LEADER] = "127.0.0.2"
    with pod.net.bind("127.0.0.2", 29500) as rendezvous:
        starts(pod.start("run", "--framework=torchrun", "echo", "STARTED"))
        rendezvous.setblocking(False)
        with pytest.raises(BlockingIOError):
            rendezvous.accept()


@pytest.mark.parametrize("step", [3600, -3600])
def test_a_stepping_clock_changes_nothing(site, step):
    stepping = (
        f"import itertools, time; time.time = itertools.count(10**9, {step}).__next__; "
        "from lwsboot.__main__ import main; main()"
    )
    pod = site()
    patient, impatient = (
        pod.run(f"--timeout={limit}", "--log-format=json", program=(sys.executable, "-c", stepping))
        for limit in ("30m", "1")
    )
    assert impatient.wait(30) == 124
    pod.dns.records[LEADER] = "127.0.0.2"
    starts(patient)


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ((), "has no DNS record"),
        (("llm.ml.svc.cluster.local",), "doesn't list this pod either"),
        (("llm.ml.svc.cluster.local", name_of(1)), "llm-0 is probably not scheduled"),
    ],
)
def test_diagnosis_from_dns_alone(site, records, cause):
    pod = site()
    del pod.dns.records[name_of(1)]
    pod.dns.records |= dict.fromkeys(records, "127.0.1.1")
    process = pod.run()
    logs(process, "not in DNS yet")
    pod.skip(30)
    logs(process, cause)
    pod.skip(3600)
    assert process.wait(60) == 124
    assert cause in process.log().partition("timed out")[2]


def test_ray_workers_wait_for_the_heads_port_and_a_failed_head_is_reported(site, tmp_path):
    (tmp_path / "ray").write_text('#!/bin/sh\n[ "$2" = --head ] && exit 3; echo STARTED\n')
    (tmp_path / "ray").chmod(0o755)
    pod = site()
    pod.env["PATH"] = f"{tmp_path}:{pod.env['PATH']}"
    pod.dns.records[LEADER] = "127.0.0.2"
    worker, alone = (
        pod.start("run", "--framework=ray", "true"),
        pod.start("run", "--framework=ray", "--scope=pod", "true"),
    )
    logs(worker, "port 6379")
    with pod.net.bind("127.0.0.2", 6379):
        starts(worker)
    assert (alone.wait(30), "ended with exit code 3" in alone.log()) == (2, True)


@pytest.mark.parametrize("helper", ["printf 'lwsboot-nodes 1'; exec sleep 600", "exec sleep 600 >&-"])
def test_a_ray_helper_that_hangs_does_not_outlive_the_timeout(site, tmp_path, helper):
    for name, script in (("ray", "exit"), ("python3", f"touch {tmp_path}/counting; {helper}")):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    pod = site(0)
    pod.env["PATH"] = f"{tmp_path}:{pod.env['PATH']}"
    process = pod.start("run", "--framework=ray", "true")
    eventually((tmp_path / "counting").exists)
    pod.skip(30)
    logs(process, "have not joined Ray")
    pod.skip(3600)
    assert process.wait(60) == 124
