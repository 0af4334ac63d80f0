"""The lines of docs/guides/image.md, added to an existing Dockerfile. run.sh builds both images."""

import pytest

from tests.e2e.kube import THEN_STAY, pod, pod_spec
from tests.support.manifests import job, service

RUN = ["lwsboot", "run", "--size=2", "--roll-call=on", "--framework=none", "--", "echo", "rank $(LWSBOOT_RANK) runs"]


@pytest.mark.parametrize("way", ["copy", "pip"])
def test_a_group_starts(ns, way):
    ns.apply(service("s"), job("s", 2, pod_spec([*THEN_STAY, *RUN], f"own-image-{way}:test")))
    for rank in range(2):
        assert f"rank {rank} runs" in ns.wait_for_log(f"s-{rank}", "EXIT=0")


def test_install_says_what_to_do_in_an_image_without_the_bundle(ns):
    ns.apply(pod("p", pod_spec([*THEN_STAY, "lwsboot", "install", "/tmp/out"], "own-image-pip:test")))
    assert "docker build -t lwsboot:" in ns.wait_for_log("p", "EXIT=2")
