"""What `plan` says is refused, against what the real API server, webhooks and controllers do."""

import json
import os
import re
import secrets
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest

from lwsboot.tools.lint.admission import REFUSALS
from lwsboot.tools.manifest.admission.field_types import DATA_FILE
from tests.e2e import schemas
from tests.e2e.examples import EXAMPLES, pod_specs
from tests.e2e.kube import GATED, Namespace
from tests.e2e.marks import core
from tests.support import DATA, eventually
from tests.tools.lint.test_codes import RULES
from tests.tools.manifest.refused_manifests import CASES, changed
from tests.tools.support import admitted, inject, plan, text_of

IN_TURN = re.compile(r"LeaderReady|exclusive-topology|dependsOn|InOrder")
REFUSAL = re.compile(r"is invalid|denied the request|is too long")
AFTER_LWS_0_10 = {"groupIdentity", "scheduling", "maxGroupRestarts", "restartBackoff"}
# These need Kubeflow or Volcano, or have placeholders to fill.
NOT_FOR_THIS_CLUSTER = re.compile(r"(?m)^apiVersion: \S*(kubeflow\.org|volcano\.sh)/|: \$\{POOL\}")
EXAMPLE_NAMES = {path.name for path in EXAMPLES}
MOST_PODS = 16  # A larger workload gets only the dry run.
CLUSTER = Namespace("")  # Each object names its own.


def manifests():
    named = {path.name: path.read_text() for path in (*EXAMPLES, *sorted((DATA / "lint").glob("*.yaml")))}
    named = {
        name: text for name, text in named.items() if name in EXAMPLE_NAMES or not NOT_FOR_THIS_CLUSTER.search(text)
    }
    named["injected"] = inject(named["before-inject.yaml"])
    for number, (code, _, make) in enumerate(RULES):
        named |= {f"lint {number} {code}": text_of(*make(True)), f"lint {number} {code}, mended": text_of(*make(False))}
    for number, (code, base, broken, twin) in enumerate(CASES):
        named |= {f"rule {number} {code}": changed(base, broken), f"rule {number} {code}, mended": changed(base, twin)}
    first_names = {text: name for name, text in reversed(named.items())}
    return {name: text for name, text in named.items() if first_names[text] == name}


MANIFESTS = manifests()


class Planned(NamedTuple):
    codes: set[str]
    refusals: list[str]
    pods_at_once: int  # Those that are created even if none ever runs.


def planned(text):
    findings = plan(text)[1]
    pods = 0
    for workload in admitted(text).workloads:
        ordered = workload.source.kind == "StatefulSet" and workload.spec["podManagementPolicy"].text() != "Parallel"
        if ordered or IN_TURN.search(text):
            pods += min(workload.count(), 1)
        elif workload.source.kind in ("Job", "JobSet"):
            pods += sum(
                each.jobs * min(each.completions, each.batch["parallelism"].number(1)) for each in workload.templates()
            )
        else:
            pods += workload.count()
    refusals = [each.message for each in findings if each.code in REFUSALS and each.severity == "error"]
    return Planned({each.code for each in findings}, refusals, pods)


def dry_run(text):
    command = ["kubectl", "apply", "--dry-run=server", "-o", "json", "-f", "-"]
    return subprocess.run(command, input=text, capture_output=True, text=True, timeout=180)


def new_namespace(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def for_real(accepted, namespace, gated):
    """The objects that a dry run accepted, less what it filled in, for a namespace of their own."""
    objects = [new_namespace(namespace)]
    for each in accepted.get("items", [accepted]):
        sent = json.loads(each["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"])
        if sent["kind"] != "Namespace":
            objects.append({**sent, "metadata": {**sent["metadata"], "namespace": namespace}})
    for spec in pod_specs(objects) if gated else ():
        spec |= GATED
    return objects


def complaints():
    """What controllers and the kubelet have said about objects that they could not create, by namespace."""
    events = json.loads(CLUSTER.kubectl("get", "events", "-A", "--field-selector=type=Warning", "-o", "json"))["items"]
    said = [(each["metadata"]["namespace"], each["message"]) for each in events]
    for name in ("lws", "jobset"):
        for line in Path(os.environ["K8S_STATE_DIR"], f"run/log/{name}.log").read_text().splitlines():
            if "Reconciler error" in line and (namespace := re.search(r'"namespace": ?"([-\w]+)"', line)):
                said.append((namespace[1], line))
    return {namespace: message for namespace, message in said if REFUSAL.search(message)}


@pytest.fixture(scope="module")
def outcomes(cluster_script):
    """For each manifest, why the cluster refuses it or never creates its pods; None where it does create them.

    No pod of theirs runs. The namespaces stay, since deleting them would keep the cluster busy for minutes.
    """
    CLUSTER.apply(new_namespace("ml"))  # Some of the files name it.
    with ThreadPoolExecutor(3) as pool:
        tried = dict(zip(MANIFESTS, pool.map(dry_run, MANIFESTS.values()), strict=True))
    found = {name: done.stderr if done.returncode else None for name, done in tried.items()}
    run, objects, pending = secrets.token_hex(2)[:3], [], {}
    for number, name in enumerate(name for name in MANIFESTS if not found[name]):
        plan = planned(MANIFESTS[name])
        if plan.pods_at_once <= MOST_PODS:
            namespace = f"a{run}{number:03}"  # As long as "default", since a hostname's length may be the point.
            objects += for_real(json.loads(tried[name].stdout), namespace, gated=not plan.refusals)
            pending[namespace] = name, plan
    CLUSTER.kubectl("apply", "-f", "-", stdin="\n".join(map(json.dumps, objects)))

    def all_settled():
        said = complaints()
        rows = CLUSTER.kubectl("get", "pods", "-A", "--no-headers").splitlines()
        pods = Counter(row.split()[0] for row in rows)
        for namespace, (name, plan) in list(pending.items()):
            # The kubelet may still refuse a hostname. And `plan` counts no pods where it can't work them out.
            may_yet_fail = plan.refusals and ("name-too-long" in plan.codes or not plan.pods_at_once)
            if namespace in said or (pods[namespace] >= plan.pods_at_once and not may_yet_fail):
                found[name] = said.get(namespace)
                del pending[namespace]
        return not pending

    try:
        eventually(all_settled, 400, 5)
    except AssertionError:
        found |= {name: "" for name, _ in pending.values()}  # Neither all its pods nor a complaint.
    return found


@pytest.mark.parametrize("name", MANIFESTS)
@core
def test_manifest(outcomes, name):
    plan, refused = planned(MANIFESTS[name]), outcomes[name]
    assert refused != "", f"the cluster neither refused it nor created {plan.pods_at_once} pods; plan: {plan.refusals}"
    unknown = {path.rpartition(".")[2] for path in re.findall(r'unknown field "([^"]*)"', refused or "")}
    if unknown and unknown <= AFTER_LWS_0_10:
        assert "unknown-field" not in plan.codes
    else:
        assert bool(refused) == (bool(plan.refusals) or bool(admitted(MANIFESTS[name]).skipped)), (
            refused,
            plan.refusals,
        )


@core
def test_the_committed_field_types_hold_all_that_is_generated():
    """If this fails, run `make fields`. Kubeflow's CRDs may be absent here, so test_kubeflow.py compares the rest."""
    served = schemas.read_schemas()
    assert {"LeaderWorkerSetSpec", "DisaggregatedSetSpec", "JobSetSpec"} <= served.custom.keys()
    generated = schemas.by_path(schemas.generate(served)[0])
    committed = schemas.by_path(json.loads(DATA_FILE.read_text()))
    assert {path: committed.get(path) for path in generated} == generated
