"""Inputs with which `make fuzz` once broke a parser, and its seeds, so that the targets stay in working order."""

import pytest

from tests.fuzz.targets import TARGETS
from tests.support import refused
from tests.support.manifests import container, jobset, replicated
from tests.tools.support import inject


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.__name__)
def test_seeds_keep_the_invariants(target):
    for seed in TARGETS[target]:
        target(seed.encode())


def test_inject_into_a_workload_without_a_name():
    with refused("name is missing"):
        inject(jobset(None, replicated("a", 1, 1, container("torchrun", "x"))))


def test_inject_beside_a_downward_api_volume_without_a_name():
    files = ("labels", "annotations", "name", "namespace")
    items = [{"path": name, "fieldRef": {"fieldPath": f"metadata.{name}"}} for name in files]
    pod = {**container("torchrun", "x"), "volumes": [{"downwardAPI": {"items": items}}]}
    assert "name: lwsboot-podinfo" in inject(jobset("s", replicated("a", 1, 2, pod)))
