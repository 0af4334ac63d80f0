"""The pods that `plan` fakes against those that the real controllers make, from outside and from inside."""

import json
import os
import random

import pytest
import yaml

from tests.e2e.examples import EXAMPLES, example, pod_specs
from tests.e2e.kube import IMAGE, Namespace, pod_spec
from tests.e2e.likeness import assert_plan_equals_pods, assert_same_metadata, masked, planned_views, real_pods
from tests.e2e.marks import with_core
from tests.e2e.shapes import GENERATORS
from tests.support import eventually, lwsboot
from tests.support.manifests import jobset, replicated

SEED = os.environ.get("SHAPES_SEED", "0")


@pytest.fixture(scope="module", autouse=True)
def _accelerators(cluster_script):
    """The node claims GPUs and TPUs, so that the examples keep their requests, on which LWS's webhook acts."""
    cluster = Namespace("default")
    capacity = {"status": {"capacity": {"nvidia.com/gpu": "1000", "google.com/tpu": "1000"}}}
    cluster.kubectl("patch", "node", "node-1", "--subresource=status", "--type=merge", "-p", json.dumps(capacity))
    for spec in pod_specs([example(path.name) for path in EXAMPLES]):
        for key, value in spec.get("nodeSelector", {}).items():
            cluster.kubectl("label", "node", "node-1", "--overwrite", f"{key}={value}")
    eventually(lambda: "google.com/tpu" in cluster.get("nodes")[0]["status"]["allocatable"], 60, 0.5)


WITHOUT_VOLCANO = [path.name for path in EXAMPLES if path.name != "volcano-lws.yaml"]


@pytest.mark.parametrize("name", with_core(WITHOUT_VOLCANO, "vllm-lws.yaml", "torchrun-jobset.yaml", "jax-job.yaml"))
def test_example(ns, name):
    objects = example(name)
    if name == "before-inject.yaml":
        injected = lwsboot("inject", "--image", IMAGE, stdin=yaml.safe_dump_all(objects), check=True)
        objects = list(yaml.safe_load_all(injected.stdout))
    assert_plan_equals_pods(ns, objects)


def test_the_volcano_example_and_its_pod_groups(ns, volcano):
    planned = assert_plan_equals_pods(ns, example("volcano-lws.yaml"))["pod_groups"]
    real = [
        {
            "namespace": ns.name,
            "name": each["metadata"]["name"],
            "min_member": each["spec"]["minMember"],
            "queue": each["spec"]["queue"],
            "annotations": each["metadata"]["annotations"],
        }
        for each in ns.get("podgroups")
    ]
    assert planned == masked(real, real_pods(ns)["gang-0"][1])
    assert "volcano.sh/sla-waiting-time" in real[0]["annotations"]


@pytest.mark.parametrize(
    ("kind", "number"), [(kind, number) for kind, (_, count) in GENERATORS.items() for number in range(count)]
)
def test_generated_shape(ns, kind, number):
    assert_plan_equals_pods(ns, GENERATORS[kind][0](random.Random(f"{SEED} {kind} {number}")))


def test_a_jobset_that_is_placed_by_node_selectors(ns):
    """No node has the label that its pod selects, so the pod is seen from outside only."""
    made = jobset("s", replicated("w", 1, 1, pod_spec(["true"])))
    alpha = "alpha.jobset.sigs.k8s.io/"
    made["metadata"]["annotations"] = {alpha + "exclusive-topology": "pool", alpha + "node-selector": "true"}
    ns.apply(made)
    (view,) = planned_views(ns, json.dumps(made))
    assert_same_metadata(view, *eventually(lambda: real_pods(ns), pause=0.3)["s-w-0-0"])
