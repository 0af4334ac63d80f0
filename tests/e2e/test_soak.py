"""Group starts under random delays and pod deletions, on all four real controllers."""

import json
import os
import random
import re
import time
from collections import Counter
from functools import partial
from typing import NamedTuple

import pytest

from tests.e2e.incidents import logged_at
from tests.e2e.kube import GATED, pod_spec
from tests.support import eventually
from tests.support.manifests import job, jobset, lws, replicated, service, statefulset

STARTS = int(os.environ.get("SOAK_STARTS", "100"))
SEED = int(os.environ.get("SOAK_SEED", random.randrange(10**6)))
AT_ONCE = 4
REPORT = 'echo "PEERS $LWSBOOT_PEERS"; echo "STARTED $LWSBOOT_RANK"; exec sleep infinity'


class Group(NamedTuple):
    objects: list[dict]
    hosts: list[str]  # In rank order.
    subdomain: str


def group(name, rng, options="--framework none", smallest=2):
    size, kind = rng.randint(smallest, 4), rng.choice(["statefulset", "job", "leaderworkerset", "jobset"])
    options += f" --wait {rng.choice(['all', 'all', 'leader'])} --timeout 170"
    if kind == "jobset" or rng.random() < 0.5:
        options += f" --size {size}"
    script = f"sleep 0.$(od -An -N1 -tu1 /dev/urandom | tr -d ' '); exec lwsboot run {options} -- sh -c '{REPORT}'"
    spec = pod_spec(["sh", "-c", script], serviceAccountName="lwsboot", **GATED)
    if kind == "leaderworkerset":
        network = {"subdomainPolicy": rng.choice(["Shared", "UniquePerReplica"])}
        shape = {"restartPolicy": rng.choice(["RecreateGroupOnPodRestart", "None"])}
        hosts = [f"{name}-0", *(f"{name}-0-{index}" for index in range(1, size))]
        subdomain = name if network["subdomainPolicy"] == "Shared" else hosts[0]
        return Group([lws(name, size, spec, shape=shape, networkConfig=network)], hosts, subdomain)
    if kind == "jobset":
        policy = {"maxRestarts": 100, "restartStrategy": rng.choice(["Recreate", "BlockingRecreate"])}
        made = jobset(name, replicated("w", size, 1, {**spec, "restartPolicy": "Never"}), failurePolicy=policy)
        return Group([made], [f"{name}-w-{index}-0" for index in range(size)], name)
    made = (
        job(name, size, spec, backoffLimit=10, podReplacementPolicy="Failed")
        if kind == "job"
        else statefulset(name, size, spec)
    )
    return Group([service(name), made], [f"{name}-{index}" for index in range(size)], name)


def assert_ranks(ns, each, logs):
    names = [f"{host}.{each.subdomain}.{ns.name}.svc.cluster.local" for host in each.hosts]
    for rank, host in enumerate(each.hosts):
        assert f"STARTED {rank}\n" in logs[host]
        assert re.search(r"PEERS (\S+)", logs[host])[1].split(",") == names


@pytest.mark.soak
def test_soak(ns):
    rng, counts = random.Random(SEED), Counter()
    print(f"seed {SEED}")
    ns.grant_reads()
    for first in range(0, STARTS, AT_ONCE):
        groups = [group(f"g{index}", rng) for index in range(first, min(first + AT_ONCE, STARTS))]
        hosts = [host for each in groups for host in each.hosts]
        ns.apply(*(made for each in groups for made in each.objects))
        eventually(lambda hosts=hosts: len(ns.pods()) == len(hosts), 60, 0.3)
        counts["pods deleted"] += release_and_delete(ns, hosts, rng)
        logs = eventually(partial(logs_once_started, ns, hosts), 240, 0.5)
        for each in groups:
            assert_ranks(ns, each, logs)
        counts.update({"group starts": len(groups), "pods checked": len(hosts)})
        ns.clear()
    print(f"soak with seed {SEED}: {dict(counts)}; no wrong rank, hang or traceback")


@pytest.mark.soak
def test_soak_with_the_roll_call(ns):
    rng, counts = random.Random(SEED), Counter()
    print(f"seed {SEED}")
    ns.grant_reads()
    for first in range(0, STARTS, AT_ONCE):
        groups, odd = [], {}
        for index in range(first, min(first + AT_ONCE, STARTS)):
            has_odd_pod = index % 10 == 9
            options = "--roll-call on --framework torch --log-format json"
            groups.append(group(f"g{index}", rng, options, smallest=2 + has_odd_pod))
            odd |= {rng.choice(groups[-1].hosts): groups[-1]} if has_odd_pod else {}
        hosts = [host for each in groups for host in each.hosts]
        ns.apply(*(made for each in groups for made in each.objects))

        # One pod of each group comes last. Once a group runs, a pod that is deleted would rightly wait alone.
        last = [next((host for host in each.hosts if host in odd), rng.choice(each.hosts)) for each in groups]
        eventually(lambda hosts=hosts: len(ns.pods()) == len(hosts), 60, 0.3)
        counts["pods deleted"] += release_and_delete(ns, [host for host in hosts if host not in last], rng)
        eventually(lambda hosts=hosts: len(ns.get("pods")) == len(ns.pods()) == len(hosts), 120, 0.3)
        for host, each in odd.items():
            eventually(partial(holds_for_the_odd_pod, ns, each, host), 240, 0.5)
            ns.delete_pod(host)
        logs = eventually(partial(logs_once_started, ns, hosts), 240, 0.5)
        for each in groups:
            assert_ranks(ns, each, logs)
            assert_all_were_there(ns, each, next((host for host in each.hosts if host in odd), None), logs)
        counts.update({"group starts": len(groups), "pods checked": len(hosts), "odd pods named": len(odd)})
        ns.clear()
    print(f"roll call soak with seed {SEED}: {dict(counts)}; no wrong rank, hang, false verdict or early exec")


def holds_for_the_odd_pod(ns, each, odd):
    pods = {host: pod for host, pod in ns.pods().items() if host in each.hosts}
    for host, pod in pods.items():
        release(ns, pod, {"lwsboot/port": "29501"} if host == odd else {})
    logs = [checked_log(ns, pod) for pod in pods.values()]
    assert not any("STARTED" in log for log in logs)
    verdict = f"{odd} has torch rendezvous port 29501; the other {len(each.hosts) - 1} have 29500; startup is blocked"
    return len(logs) == len(each.hosts) and all(verdict in log for log in logs)


def assert_all_were_there(ns, each, odd, logs):
    first_exec = min(logged_at(ns, host, "PEERS") for host in each.hosts)
    assert first_exec > max(logged_at(ns, host) for host in each.hosts)
    for host in each.hosts:
        events = [json.loads(line) for line in logs[host].splitlines() if line.startswith("{")]
        waited = next(event["seconds"] for event in events if event["event"] == "ready")
        for event in (event for event in events if event["level"] == "warning"):
            if event["event"] == "diagnosis":  # No verdict: a worker says why its leader is late.
                assert host != each.hosts[0] and waited >= 30, event
            else:
                assert odd and re.search(rf"{odd} has (torch rendezvous port )?29501", event["message"]), event


def release(ns, pod, annotations=None):
    """It may have gone by now, with the rest of its group."""
    if pod and pod["spec"].get("schedulingGates"):
        patch = json.dumps({"metadata": {"annotations": annotations or {}}, "spec": {"schedulingGates": []}})
        ns.kubectl("patch", "pod", pod["metadata"]["name"], "--type=merge", "-p", patch, check=False)


def checked_log(ns, pod):
    assert not any(status["restartCount"] for status in pod["status"].get("containerStatuses", []))
    log = ns.kubectl("logs", pod["metadata"]["name"], check=False)
    assert "Traceback" not in log and "lwsboot: error" not in log and '"level": "error"' not in log, log
    return log


def release_and_delete(ns, hosts, rng):
    """Returns the number of pods that it deleted."""
    started, deleted = [], 0
    for host in rng.sample(hosts, len(hosts)):
        release(ns, ns.pods().get(host))
        started.append(host)
        time.sleep(rng.expovariate(3))
        if rng.random() < 0.25 and (victim := ns.pods().get(started.pop(rng.randrange(len(started))))):
            checked_log(ns, victim)
            ns.kubectl("delete", "pod", victim["metadata"]["name"], "--wait=false", "--ignore-not-found")
            deleted += 1
    return deleted


def logs_once_started(ns, hosts):
    """Releases the pods that a controller has made anew. None until all have started, and none is on its way out."""
    pods = ns.pods()
    for pod in pods.values():
        release(ns, pod)
    if pods.keys() != set(hosts) or len(ns.get("pods")) != len(hosts):
        return None
    logs = {host: checked_log(ns, pod) for host, pod in pods.items()}
    return logs if all("STARTED" in log for log in logs.values()) else None
