"""`status` on 2,000 pods that the real controllers have made."""

import os
import sys
from collections.abc import Iterator
from statistics import median
from typing import Any
from unittest import mock

from benchmarks.measure import LWSBOOT, Result, peak_mib, usage
from lwsboot.tools.status.api_client import ApiClient
from lwsboot.tools.status.connection import connect
from lwsboot.tools.status.discovery import Query
from lwsboot.tools.status.report import look
from tests.e2e.kube import GATED, Namespace, new_namespace, pod_spec
from tests.support import eventually
from tests.support.manifests import job, lws, service

PODS, GROUP = 2000, 20
STARTING = 3  # The exit code.
# One node can't run them, so they stay gated.
SPEC = pod_spec(["lwsboot", "run", "--roll-call=on", "--", "torchrun", "--nproc-per-node=8", "train.py"], **GATED)
SHAPES = {
    f"a LeaderWorkerSet in groups of {GROUP}": lambda pods: [lws("t", GROUP, SPEC, replicas=pods // GROUP)],
    "one Indexed Job": lambda pods: [service("t"), job("t", pods, SPEC)],
}


def fill(ns: Namespace, objects: list[Any], pods: int) -> None:
    ns.apply(*objects)
    eventually(lambda: len(ns.kubectl("get", "pods", "--no-headers").splitlines()) == pods, 900, 3)


def _requests(ns: Namespace) -> int:
    """Without those for a further page."""
    connection = connect(None, None)
    with mock.patch.object(connection.pool, "request", wraps=connection.pool.request) as request:
        look(ApiClient(lambda: connection), Query(None, "", ns.name), patience=0)
    return sum("continue=" not in call.args[1] for call in request.call_args_list)


def against_kubectl() -> Iterator[Result]:
    for shape, objects in SHAPES.items():
        with new_namespace() as ns:
            fill(ns, objects(PODS // 10), PODS // 10)
            few = _requests(ns)
            fill(ns, objects(PODS), PODS)
            many = _requests(ns)
            ours = [LWSBOOT, "status", "-n", ns.name, "--patience=0"]
            commands = {
                "ours": (ours, STARTING),
                "kubectl": (["kubectl", "-n", ns.name, "get", "pods", "-o", "json"], 0),
                "import": ([sys.executable, "-c", "import kubernetes"], 0),
            }
            runs = [{name: usage(words, expect=code) for name, (words, code) in commands.items()} for _ in range(9)]
            seconds = {name: median(run[name].seconds for run in runs) for name in commands}
            mib, allowed = peak_mib(ours, dict(os.environ), STARTING), 2 * seconds["kubectl"] + seconds["import"]
            yield Result(
                f"`status`, {PODS:,} pods of {shape}",
                f"{seconds['ours']:.2f} s, {mib:.0f} MiB",
                f"kubectl: {seconds['kubectl']:.2f} s; the import: {seconds['import']:.2f} s",
                f"{(seconds['ours'] - seconds['import']) / seconds['kubectl']:.2f}x, without the import",
                seconds["ours"] <= allowed and mib <= 300,
            )
            yield Result(
                "Its requests, paging aside",
                str(many),
                f"A tenth of the pods: {few}",
                f"{many / few:.1f}x",
                many <= few,
            )
            ns.kubectl("delete", "leaderworkersets,statefulsets,jobs", "--all", "--cascade=orphan")
            ns.kubectl("delete", "--raw", f"/api/v1/namespaces/{ns.name}/pods")
