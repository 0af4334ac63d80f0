"""The monitor on 2,000 pods that the real controllers have made, and on a job that fails every second."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path

from benchmarks.measure import Result
from benchmarks.status import PODS, SHAPES, fill
from lwsboot.tools.monitor import ledger
from tests.e2e.kube import GATED, Namespace, new_namespace, pod_spec
from tests.e2e.monitor import CHART
from tests.support import logs, running
from tests.support.manifests import statefulset

QUIET_SECONDS = 330  # Every watch is renewed once in that time.
FLOOD_SECONDS = 180
LOGS_REQUESTS = """
import sys, urllib3
from lwsboot.__main__ import main
send = urllib3.PoolManager.urlopen
def logged(self, method, url, **options):
    print("REQUEST", method, url, file=sys.stderr)
    return send(self, method, url, **options)
urllib3.PoolManager.urlopen = logged
main()
"""


@contextmanager
def _monitor(ns: Namespace) -> Iterator[subprocess.Popen[str]]:
    ns.kubectl("apply", "-f", str(CHART / "crds"))
    ns.kubectl("wait", "--for=condition=Established", "crd/incidents.monitor.lwsboot")
    with running([sys.executable, "-c", LOGS_REQUESTS, "monitor", "-n", ns.name], env=dict(os.environ)) as process:
        logs(process, "watching the jobs")
        yield process


def _cpu_seconds(pid: int) -> float:
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def size() -> Iterator[Result]:
    """The pods stay gated, so every group counts as starting, and is judged again and again."""
    shape, objects = next(iter(SHAPES.items()))
    with new_namespace() as ns:
        fill(ns, objects(PODS), PODS)
        with _monitor(ns) as process:
            time.sleep(20)
            earlier_log, cpu_before = process.log(), _cpu_seconds(process.pid)
            time.sleep(QUIET_SECONDS)
            requests = [line for line in process.log().removeprefix(earlier_log).splitlines() if "REQUEST" in line]
            others = [line for line in requests if "watch=true" not in line]
            percent = 100 * (_cpu_seconds(process.pid) - cpu_before) / QUIET_SECONDS
            mib = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
        yield Result(
            f"The monitor, {PODS:,} pods of {shape}", f"{mib:.0f} MiB, {percent:.1f}% of a core", "", "", mib <= 200
        )
        ours = f"{len(requests) - len(others)} watches renewed, {len(others)} others"
        yield Result(f"Its requests in {QUIET_SECONDS} quiet seconds", ours, "", "", bool(requests) and not others)
        ns.kubectl("delete", "leaderworkersets,statefulsets", "--all", "--cascade=orphan")
        ns.kubectl("delete", "--raw", f"/api/v1/namespaces/{ns.name}/pods")


def _stamp(time: float) -> str:
    return datetime.fromtimestamp(time, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def flood() -> Iterator[Result]:
    """A kubelet would back off, so this writes the pod's status itself."""
    with new_namespace() as ns, _monitor(ns) as process:
        ns.apply(statefulset("t", 2, pod_spec(["true"], **GATED)))
        name = ns.pod_name("t-0")
        began, failures = time.time(), 0
        while time.time() < began + FLOOD_SECONDS:
            failures += 1
            now = _stamp(time.time())
            run = {"exitCode": 1, "startedAt": now, "finishedAt": now, "containerID": f"containerd://{failures}"}
            status = {"name": "main", "image": "i", "imageID": "", "ready": False, "restartCount": failures}
            status |= {"state": {"waiting": {}}, "lastState": {"terminated": {**run, "message": "ValueError: again"}}}
            ns.kubectl(
                "patch",
                "pod",
                name,
                "--subresource=status",
                "-p",
                json.dumps({"status": {"containerStatuses": [status]}}),
            )
            time.sleep(max(began + failures - time.time(), 0))
        process.terminate()
        process.wait()
        kept = len(ns.get("incidents"))
        events = sum(event["reason"] == "GroupFailed" for event in ns.get("events"))
    is_met = 0 < kept <= ledger.KEPT_FOR_EACH_JOB and events <= ledger.KEPT_FOR_EACH_JOB + FLOOD_SECONDS / 60 + 1
    yield Result(
        f"After {failures} failures in {FLOOD_SECONDS} s", f"{kept} Incidents, {events} Events", "", "", is_met
    )
