"""The roll call under the real controllers."""

import re

import pytest

from tests.e2e import incidents
from tests.e2e.groups import assert_forms, uids
from tests.e2e.kube import pod_spec
from tests.e2e.marks import core
from tests.support import eventually
from tests.support.manifests import service, statefulset


def assert_holds(ns, *hosts):
    for host in hosts:
        assert ns.execute(host, "sh", "-c", "lwsboot probe ready; echo $?").split()[-1] == "1"
        assert "lwsboot" in ns.execute(host, "cat", "/proc/1/cmdline")
        assert not ns.is_ready(host) or "readinessProbe" not in ns.pods()[host]["spec"]["containers"][0]


@core
def test_a_peers_init_container_crashes(ns):
    incident = incidents.init_container_crashes(ns)
    for host in ("t-0", "t-0-1"):
        ns.wait_for_log(host, "2 of 3 are here; missing: t-0-2")
        ns.wait_for_log(host, incident.words)
    assert_holds(ns, "t-0", "t-0-1")


@core
def test_a_peer_crashes_before_the_rendezvous(ns):
    incident = incidents.peer_crashes_first(ns)
    ns.wait_for_log("t-0", "2 of 3 are here; missing: t-0-1")
    ns.wait_for_log("t-0-2", incident.words)
    assert_holds(ns, "t-0", "t-0-2")


def test_a_pod_has_another_image_and_env(ns):
    incident = incidents.other_image_and_env(ns)
    ns.wait_for_log("t-b-0-0", incident.words)
    ns.wait_for_log("t-a-0-0", "t-b-0-0 has GLOO_SOCKET_IFNAME lo; the other 2 have none")
    assert_holds(ns, "t-a-0-0", "t-a-1-0", "t-b-0-0")


def test_a_worker_dials_another_port_until_it_is_mended(ns):
    ns.wait_for_log("t-0-1", incidents.other_port(ns).words)
    assert_holds(ns, "t-0", "t-0-1")
    before = uids(ns)
    ns.apply(incidents.with_workers_port(29500))
    assert_forms(ns, ["t-0", "t-0-1"], without=before)


def test_a_worker_has_no_route_to_the_leader(ns):
    incidents.no_route(ns)
    ns.wait_for_log("t-0", "2 of 3 are here; missing: t-0-2")
    ns.wait_for_log("t-0-2", "no route to host")
    assert_holds(ns, *incidents.GROUP)


@pytest.mark.parametrize("kind", ["statefulset", pytest.param("leaderworkerset", marks=pytest.mark.heavy)])
def test_scaling(ns, kind):
    """For a StatefulSet, that is a rolling update too."""
    for size in (2, 3):
        objects, hosts = incidents.sized(kind, size)
        ns.apply(*objects)
        assert_forms(ns, hosts)


def test_a_rolling_update_that_waits_for_readiness_deadlocks_and_the_fix_cures_it(ns):
    def release(number, **changes):
        script = f"echo RUNS {number}; exec sleep infinity"
        command = ["lwsboot", "run", "--roll-call=on", "--size=2", "--", "sh", "-c", script]
        spec = pod_spec(command, container={"readinessProbe": incidents.READY})
        ns.apply(service("t"), statefulset("t", 2, spec, **changes))

    release(1)
    eventually(lambda: ns.is_ready("t-0") and ns.is_ready("t-1"), 120, 0.5)
    release(2)
    eventually(lambda: "this pod has restarted alone" in ns.log("t-1"), 120, 0.5)
    assert_holds(ns, "t-1")
    assert "RUNS 1" in ns.log("t-0")

    release(2, updateStrategy={"type": "OnDelete", "rollingUpdate": None})
    ns.kubectl("delete", "pods", "--all")
    for host in ("t-0", "t-1"):
        ns.wait_for_log(host, "RUNS 2")


@pytest.mark.heavy
def test_torchrun_never_dials_an_old_address_in_ten_crashes(ns, restart_dns, tmp_path):
    restart_dns()
    readdressed = 0
    for hosts in incidents.crash_again_and_again(ns, tmp_path, times=10):
        present = {pod["status"]["podIP"] for pod in ns.pods().values()}
        for host in hosts:
            log = ns.log(host)
            connects_to = {address.removeprefix("::ffff:") for address in re.findall(r"DIALS ([\w.:]+)", log)}
            assert connects_to and connects_to <= present
            readdressed += "DNS gives" in log
    print(f"the cache was stale in {readdressed} of 10 restarts")
