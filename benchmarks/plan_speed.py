"""The CPU time of `plan` and `inject` on large inputs, beside that on a small one or that of reading the file."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import yaml

from benchmarks.measure import LWSBOOT, Result, usage
from tests.support.manifests import container, lws

READ_WITH_LIBYAML = "import sys, yaml; list(yaml.load_all(open(sys.argv[1]), yaml.CSafeLoader))"


def script_of_100_lines(prefix: str = "OPTION") -> dict[str, object]:
    """The kubelet writes each pod's leader and rank into it, so that no two pods have the same text."""
    block = """export {prefix}_{n}="${{{prefix}_{n}:-$((RANK * {n}))}}"
if [ "$RANK" -eq 0 ]; then
  FLAGS+=(--option-{n} "${prefix}_{n}")
fi
echo "step #{n} on $(hostname)" | tee -a /tmp/log
mkdir -p "/data/{n}" && cd "/data/{n}"
"""
    start = "set -euo pipefail\nRANK=$(LWS_WORKER_INDEX)\nFLAGS=()\n"
    end = 'exec torchrun --nnodes $LWS_GROUP_SIZE --node-rank $RANK --master-addr $(LWS_LEADER_ADDRESS) x "${FLAGS[@]}"'
    return container("bash", "-c", start + "".join(block.format(prefix=prefix, n=n) for n in range(16)) + end)


def _application(name: str) -> str:
    """Returns a Deployment with its Service and its ConfigMap."""
    return f"""\
apiVersion: apps/v1
kind: Deployment
metadata: {{name: {name}, labels: {{app: {name}}}}}
spec:
  replicas: 2
  selector:
    matchLabels: {{app: {name}}}
  template:
    metadata:
      labels: {{app: {name}}}
    spec:
      containers:
      - name: main
        image: my-image:1
        args: [serve, --port, "8080"]
        envFrom:
        - configMapRef: {{name: {name}}}
        ports:
        - containerPort: 8080
        resources:
          requests: {{cpu: 100m, memory: 128Mi}}
---
apiVersion: v1
kind: Service
metadata: {{name: {name}}}
spec:
  selector: {{app: {name}}}
  ports:
  - {{name: http, port: 80, targetPort: 8080}}
---
apiVersion: v1
kind: ConfigMap
metadata: {{name: {name}}}
data: {{LOG_LEVEL: info, REGION: west}}
---
"""


def repository(scripts_differ: bool) -> str:
    """Returns 1,800 ordinary objects in one namespace, and 60 jobs of 2 groups of 8."""
    jobs = []
    for n in range(60):
        prefix = f"JOB_{n}" if scripts_differ else "OPTION"
        jobs.append(lws(f"job-{n}", 8, script_of_100_lines(prefix), replicas=2))
    return "".join(_application(f"app-{n}") for n in range(600)) + yaml.safe_dump_all(jobs)


def plan_speed() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:

        def saved(name: str, text: str) -> str:
            Path(folder, name).write_text(text)
            return str(Path(folder, name))

        def job(groups: int, size: int) -> str:
            return saved(
                f"{groups}x{size}.yaml", yaml.safe_dump(lws("a", size, script_of_100_lines(), replicas=groups))
            )

        for title, scripts_differ, target in (("one script", False, 8), ("a script each", True, None)):
            whole = saved("repository.yaml", repository(scripts_differ))
            reading = ("libyaml's reading", [sys.executable, "-c", READ_WITH_LIBYAML, whole])
            yield _compare(f"`plan`, 1,800 objects and 60 jobs with {title}", ["plan", whole], *reading, target)
        small = ("`plan` of 2 groups of 8", [LWSBOOT, "plan", job(2, 8)])
        yield _compare("`plan`, 1,250 groups of 8", ["plan", job(1250, 8)], *small, target=2)
        yield _compare("`plan`, one group of 1,000", ["plan", job(1, 1000)], *small, target=4)
        yield _compare("`inject`, one group of 1,000", ["inject", "--image=i", job(1, 1000)], *small, target=8)


def _compare(
    title: str, arguments: list[str], base_title: str, base_command: list[str], target: float | None
) -> Result:
    runs = [(usage([LWSBOOT, *arguments]).cpu, usage(base_command).cpu) for _ in range(5)]
    cpu, base = (median(column) for column in zip(*runs, strict=True))
    ratio = cpu / base
    met = None
    if target:
        met = ratio <= target
    return Result(title, f"{cpu:.2f} s", f"{base_title}: {base:.2f} s", f"{ratio:.1f}x the CPU", met)
