"""torchrun forms again, with the right ranks, after each thing that a controller does to a running group."""

import json

import pytest

from tests.e2e.examples import pod_specs, torchrun_jobset, torchrun_lws
from tests.e2e.groups import assert_forms, crash, uids
from tests.support import eventually


def group(index, size):
    return [f"shards-{index}", *(f"shards-{index}-{worker}" for worker in range(1, size))]


def test_a_leaderworkerset(ns):
    def change(path, value):
        patch = [{"op": "add", "path": f"/spec/{path}", "value": value}]
        ns.kubectl("patch", "leaderworkerset", "shards", "--type=json", "-p", json.dumps(patch))

    ns.apply(*torchrun_lws(replicas=1, size=2, subdomain_policy="Shared"))
    assert_forms(ns, group(0, 2))

    before = uids(ns)
    crash(ns, "shards-0-1")
    assert_forms(ns, group(0, 2), without=before)

    before = uids(ns)
    change("leaderWorkerTemplate/workerTemplate/spec/containers/0/env/-", {"name": "RELEASE", "value": "2"})
    assert_forms(ns, group(0, 2), without=before)

    before = uids(ns)
    change("replicas", 2)
    assert_forms(ns, group(1, 2))
    change("replicas", 1)
    eventually(lambda: uids(ns) == before, 120, 0.5)

    change("leaderWorkerTemplate/size", 3)
    assert_forms(ns, group(0, 3), without=before)


def test_a_jobset_restart(ns):
    hosts = ["pretrain-node-0-0", "pretrain-node-1-0"]
    ns.apply(*torchrun_jobset(completions=1, script="then_stay.py"))
    assert_forms(ns, hosts)
    before = uids(ns)
    crash(ns, hosts[1])
    assert_forms(ns, hosts, without=before)
    assert "\0JOBSET_RESTART_ATTEMPT=1\0" in ns.execute(hosts[0], "cat", "/proc/1/environ")


def with_api_access(ns, kind):
    """Starts a group of two without the roll call, and gives its hosts."""
    if kind == "jobset":
        objects, hosts = torchrun_jobset(1, "then_stay.py"), ["pretrain-node-0-0", "pretrain-node-1-0"]
    else:
        objects, hosts = torchrun_lws(1, 2, "Shared"), group(0, 2)
    for spec in pod_specs(objects):
        spec["serviceAccountName"] = "lwsboot"
        spec["containers"][0]["command"].remove("--roll-call=on")
    ns.grant_reads()
    ns.apply(*objects)
    return hosts


def connects_to(ns, host):
    """All pods share a bridge, so each address that one has dialled is in its table of neighbours."""
    return {line.split()[0] for line in ns.execute(host, "cat", "/proc/net/arp").splitlines()[1:]}


@pytest.mark.heavy
@pytest.mark.parametrize("kind", ["leaderworkerset", "jobset"])
def test_restarted_torchrun_never_dials_the_old_leader(ns, restart_dns, kind):
    leader, worker = hosts = with_api_access(ns, kind)
    assert_forms(ns, hosts)
    before, old = uids(ns), ns.pods()[leader]["status"]["podIP"]
    restart_dns()
    ns.execute(worker, "getent", "ahosts", f"{leader}.{ns.pods()[leader]['spec']['subdomain']}")  # Cached for 30 s.
    ns.kubectl("delete", "pod", ns.pod_name(leader), "--wait=false")
    assert_forms(ns, hosts, without=before)
    assert connects_to(ns, worker) & {old, ns.pods()[leader]["status"]["podIP"]} == {
        ns.pods()[leader]["status"]["podIP"]
    }
