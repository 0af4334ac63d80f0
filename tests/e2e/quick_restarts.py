"""Restarts groups again and again, sooner than the DNS cache forgets their leaders. The benchmarks use it too."""

import itertools
import re
import time
from typing import NamedTuple

from tests.e2e.incidents import logged_at
from tests.e2e.kube import pod_spec
from tests.support import eventually
from tests.support.manifests import jobset, lws, replicated

# torchrun is given the leader's name or an address in its place. SGLang's flags take an address where there is one.
# The look-up stands for the framework's own, which keeps the answer in the cache.
REPORT = 'echo GIVEN $PET_MASTER_ADDR $LWSBOOT_ARGS; getent ahosts "$PET_MASTER_ADDR" >/dev/null; exec sleep infinity'
PAUSES = (0, 2, 4, 1, 6, 3)


class Start(NamedTuple):
    leaders_ip: str
    given: tuple[str, str]  # To torchrun, and to SGLang.
    seconds: float  # From the later pod's first line until the worker's workload runs.


def restart_again_and_again(ns, roll_call, account, times):
    """Half of the restarts are of a LeaderWorkerSet, and half of a JobSet."""
    options = ["--size=2", f"--roll-call={roll_call}", "--framework=torchrun,sglang"]
    spec = pod_spec(["lwsboot", "run", *options, "--", "sh", "-c", REPORT], serviceAccountName=account)
    policy = {"maxRestarts": times, "restartStrategy": "BlockingRecreate"}
    groups = {
        ("s-0", "s-0-1"): lws("s", 2, spec),
        ("s-w-0-0", "s-w-1-0"): jobset("s", replicated("w", 2, 1, spec), failurePolicy=policy),
    }
    for (leader, worker), made in groups.items():
        ns.apply(made)
        ns.wait_for_log(worker, "GIVEN")
        for pause in itertools.islice(itertools.cycle(PAUSES), times // 2):
            time.sleep(pause)
            yield _restart(ns, leader, worker)
        ns.clear()


def _restart(ns, leader, worker):
    old = ns.pods()
    ns.kubectl("delete", "pod", old[leader]["metadata"]["name"], "--wait=false")
    eventually(
        lambda: ns.pods().get(worker, old[worker])["metadata"]["uid"] != old[worker]["metadata"]["uid"], 120, 0.3
    )
    given = re.search(r"GIVEN (\S+) --dist-init-addr (\S+):20000", ns.wait_for_log(worker, "GIVEN")).groups()
    ns.wait_for_log(leader, "GIVEN")
    address = eventually(lambda: ns.pods()[leader]["status"].get("podIP"), 60, 0.3)
    return Start(address, given, logged_at(ns, worker, "GIVEN") - max(logged_at(ns, leader), logged_at(ns, worker)))
