"""A restarted group under the real controllers, while real CoreDNS still caches the old leader's address."""

import json
import re
import time

import pytest

from lwsboot.core.base.parsing import is_ip
from tests.e2e import quick_restarts
from tests.e2e.kube import IMAGE, pod_spec
from tests.support import eventually, lwsboot
from tests.support.manifests import jobset, lws, replicated, service, statefulset

# A worker prints the address that torchrun would dial.
DIALS = "[ $LWSBOOT_RANK = 0 ] || echo DIALS $(getent ahosts $PET_MASTER_ADDR | head -n 1); exec sleep infinity"


@pytest.mark.parametrize(
    ("kind", "account", "dns"),
    [
        *((kind, account, "cache30") for kind in ("leaderworkerset", "jobset") for account in ("lwsboot", "default")),
        ("leaderworkerset", "default", "nodelocal"),
    ],
)
def test_a_new_worker_never_dials_the_old_leader(ns, restart_dns, kind, account, dns):
    """Only the account `lwsboot` may read the API."""
    command = ["lwsboot", "run", "--size", "2", "--framework", "torchrun", "--", "sh", "-c", DIALS]
    spec = pod_spec(command, serviceAccountName=account)
    if kind == "jobset":
        policy = {"maxRestarts": 1, "restartStrategy": "Recreate" if account == "lwsboot" else "BlockingRecreate"}
        made, leader, worker = jobset("s", replicated("w", 2, 1, spec), failurePolicy=policy), "s-w-0-0", "s-w-1-0"
    else:
        made, leader, worker = lws("s", 2, spec), "s-0", "s-0-1"
    ns.grant_reads()
    ns.apply(made)
    ns.wait_for_log(worker, "DIALS")
    old = ns.pods()
    restart_dns(dns)
    ns.execute(worker, "getent", "ahosts", f"{leader}.s")
    time.sleep(3)  # DNS alone gives no cause to doubt an answer that is younger.
    ns.kubectl("delete", "pod", old[leader]["metadata"]["name"], "--wait=false")
    eventually(
        lambda: ns.pods().get(worker, old[worker])["metadata"]["uid"] != old[worker]["metadata"]["uid"], 120, 0.3
    )
    connects_to = re.search(r"DIALS (\S+)", ns.wait_for_log(worker, "DIALS"))[1]
    assert connects_to == ns.pods()[leader]["status"]["podIP"] != old[leader]["status"]["podIP"]


@pytest.mark.heavy
@pytest.mark.parametrize("roll_call", ["off", "on"])
def test_no_workload_is_given_a_dead_address_in_30_quick_restarts(ns, restart_dns, roll_call):
    restart_dns()
    starts = list(quick_restarts.restart_again_and_again(ns, roll_call, "default", times=30))
    addresses = [(start, given) for start in starts for given in start.given if is_ip(given)]
    assert len(starts) == 30 and [(start, given) for start, given in addresses if given != start.leaders_ip] == []
    assert bool(addresses) == (roll_call == "on")
    print(f"roll call {roll_call}: {len(addresses)} addresses given, all the leader's")


def test_a_statefulset_that_is_scaled_and_injected_again(ns):
    def injected(replicas):
        report = "echo MEETS $(getent ahosts $PET_MASTER_ADDR | head -n 1) OF $PET_NNODES; exec sleep infinity"
        spec = pod_spec(["sh", "-c", report], env={"LWSBOOT_FRAMEWORK": "torchrun"}, serviceAccountName="lwsboot")
        spec["terminationGracePeriodSeconds"] = 5
        plain = json.dumps(statefulset("s", replicas, spec))
        return lwsboot("inject", "-", "--only", "s", "--image", IMAGE, stdin=plain, check=True).stdout

    ns.grant_reads()
    ns.apply(service("s"), injected(2))
    ns.wait_for_log("s-1", "OF 2")
    ns.apply(injected(3))
    logs = [ns.wait_for_log(f"s-{rank}", "OF 3", 180) for rank in (2, 1, 0)]
    assert {re.search(r"MEETS (\S+)", log)[1] for log in logs} == {ns.pods()["s-0"]["status"]["podIP"]}
