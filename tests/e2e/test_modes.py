"""The bundle in foreign images, the sidecar, and the probe."""

import json
import os
from pathlib import Path

import pytest

from tests.e2e.kube import GATED, IMAGE, pod, pod_spec
from tests.e2e.marks import core
from tests.support import eventually, lwsboot
from tests.support.manifests import service, statefulset

RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 123456,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
REPORT = (
    "import os, signal; print(f'PID={os.getpid()}', *map('='.join, os.environ.items()), 'DONE=1', sep='\\n', "
    "flush=True); signal.pause()"
)
FOREIGN = {
    "static": (["/report"], {"LD_PRELOAD": "/absent.so", "LD_LIBRARY_PATH": "/absent", "PYTHONHOME": "/absent"}),
    "musl": (["/report"], {"LD_PRELOAD": "/preload.so", "LD_LIBRARY_PATH": "/lib", "PYTHONHOME": "/absent"}),
    "old-glibc": (
        ["/python/bin/python3.13", "-c", REPORT],
        {"LD_PRELOAD": "/lib64/librt.so.1", "LD_LIBRARY_PATH": "/lib64", "PYTHONHOME": "/python"},
    ),
}


@pytest.mark.parametrize("image", FOREIGN)
def test_the_bundle_runs_in_a_foreign_image(ns, image):
    command, env = FOREIGN[image]
    ns.kubectl("label", "namespace", ns.name, "pod-security.kubernetes.io/enforce=restricted")
    settings = {**env, "LWSBOOT_WAIT": "all"}
    spec = pod_spec(
        command, f"stand-in-{image}:test", env=settings, podinfo=False, container={"securityContext": RESTRICTED}
    )
    spec |= {"securityContext": {"runAsUser": 234567}, **GATED}
    injected = lwsboot(
        "inject", "--only", "b", "--image", IMAGE, stdin=json.dumps(statefulset("b", 2, spec)), check=True
    )
    ns.apply(service("b"), injected.stdout)
    for host in ("b-1", "b-0"):
        ns.release(host)
        ns.wait_for_log("b-1", "waiting for b-0")
    for rank in range(2):
        seen = dict(line.split("=", 1) for line in ns.wait_for_log(f"b-{rank}", "DONE=1").splitlines() if "=" in line)
        assert seen.items() >= {**env, "PID": "1", "LWSBOOT_RANK": str(rank), "LWSBOOT_NUM_PODS": "2"}.items()
        assert not [name for name in seen if "HELD" in name]
        assert ("PRELOADED" in seen) == (image == "musl")
    assert json.loads(ns.execute("b-1", "/lwsboot/bin/lwsboot", "show", "-o", "json"))["rank"] == 1


def test_the_bundle_reads_the_api_and_is_small(ns):
    ns.grant_reads()
    command = [
        "lwsboot",
        "run",
        "--",
        "sh",
        "-c",
        "echo SIZE=$LWSBOOT_NUM_PODS MIB=$(du -sm --apparent-size /opt/lwsboot); sleep infinity",
    ]
    ns.apply(service("s"), statefulset("s", 2, pod_spec(command, "lwsboot-pytorch:test", serviceAccountName="lwsboot")))
    log = ns.wait_for_log("s-1", "SIZE=2")
    assert int(log.split("MIB=")[1].split()[0]) <= 40


@core
def test_the_image_adds_little_to_its_base(cluster_script):
    """By the archives of their uncompressed layers."""
    ours, base = (
        Path(os.environ["K8S_STATE_DIR"], "images", name).stat().st_size
        for name in ("lwsboot+0.2.0.tar", "localhost+python-base+latest.tar")
    )
    assert 0 < ours - base <= 60e6 + 6.9e6  # The second is py-spy.


@pytest.mark.parametrize("image", [IMAGE, "lwsboot-pytorch:test", "lwsboot-tensorflow:test"])
def test_images_run_their_args_without_pod_metadata(ns, image):
    ns.apply(
        pod(
            "lone",
            pod_spec(None, image, podinfo=False, container={"args": ["sh", "-c", "echo $LWSBOOT_NUM_PODS $$$$"]}),
        )
    )
    assert ns.ended("lone")["exitCode"] == 0
    assert "1 1" in ns.log("lone").splitlines()


def test_a_sidecar_holds_the_main_container_and_follows_a_peer(ns):
    mount = {"name": "out", "mountPath": "/out"}
    spec = pod_spec(["sleep", "infinity"], podinfo=False, container={"volumeMounts": [mount]})
    spec["volumes"] = [{"name": "out", "emptyDir": {}}]
    spec["initContainers"] = [
        {
            "name": "sidecar",
            "image": IMAGE,
            "restartPolicy": "Always",
            "command": ["lwsboot", "sidecar", "--out", "/out", "--size", "2", "--wait", "all"],
            "startupProbe": {
                "httpGet": {"path": "/startupz", "port": 9901},
                "periodSeconds": 1,
                "failureThreshold": 600,
            },
            "volumeMounts": [mount],
        }
    ]
    ns.apply(service("s"), statefulset("s", 1, spec))
    ns.wait_for_log("s-0", "waiting for s-1", container="sidecar")
    eventually(lambda: "503" in ns.kubectl("get", "events"), pause=0.5)
    assert "waiting" in ns.pods()["s-0"]["status"]["containerStatuses"][0]["state"]
    ns.kubectl("scale", "statefulset", "s", "--replicas=2")
    eventually(lambda: ns.is_ready("s-0") and ns.is_ready("s-1"), 60, 0.5)

    def recorded():
        return json.loads(ns.execute("s-0", "cat", "/out/group.json"))["addresses"].get(
            f"s-1.s.{ns.name}.svc.cluster.local"
        )

    before = recorded()
    assert before == ns.pods()["s-1"]["status"]["podIP"]
    ns.delete_pod("s-1")
    eventually(lambda: recorded() not in (None, before), 90, 1)
    assert recorded() == ns.pods()["s-1"]["status"]["podIP"]
    fetch = "import urllib.request as r; print(r.urlopen('http://127.0.0.1:9901/metrics').read().decode())"
    assert "\nlwsboot_address_changes_total 1\n" in ns.execute("s-0", "python", "-c", fetch)


@core
def test_one_probe_for_both_roles(ns):
    probe = {
        "exec": {"command": ["lwsboot", "probe", "ready", "--serve-port", "8000", "--path", "/"]},
        "periodSeconds": 1,
        "timeoutSeconds": 5,
    }
    script = "[ $LWSBOOT_RANK = 0 ] && exec python -m http.server 8000; exec sleep infinity"
    spec = pod_spec(["lwsboot", "run", "--", "sh", "-c", script], container={"readinessProbe": probe})
    # A StatefulSet's worker outlives its leader, where LWS would take it away too.
    spec["containers"][0]["env"] = [{"name": "LWSBOOT_SIZE", "value": "2"}]
    ns.apply(service("s"), statefulset("s", 2, {**spec, **GATED}))
    ns.release("s-1")
    eventually(lambda: "still waiting for peers" in ns.kubectl("get", "events"), pause=0.5)
    assert not ns.is_ready("s-1")
    ns.release("s-0")
    eventually(lambda: ns.is_ready("s-0") and ns.is_ready("s-1"), 60, 0.5)
    ns.delete_pod("s-0")
    eventually(lambda: not ns.is_ready("s-1"), 60, 0.5)
