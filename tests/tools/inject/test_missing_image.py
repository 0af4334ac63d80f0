"""Tests that `inject` and `krm` each advise their own way to name the lwsboot image."""

import pytest

from tests.support import lwsboot
from tests.support.manifests import container, lws
from tests.tools.support import text_of

JOB = lws("train", 2, container("torchrun", "train.py"))


def krm(**spec):
    config = {"kind": "Inject", "spec": spec}
    return lwsboot("krm", stdin=text_of({"kind": "ResourceList", "items": [JOB], "functionConfig": config}))


def test_inject_advises_its_options():
    done = lwsboot("inject", stdin=text_of(JOB))
    assert (done.returncode, done.stdout) == (2, "")
    assert all(remedy in done.stderr for remedy in ("--image", "LWSBOOT_IMAGE", "--in-image"))
    assert "spec." not in done.stderr


def test_krm_advises_the_fields_of_its_configuration():
    done = krm()
    assert (done.returncode, done.stdout) == (2, "")
    assert "spec.image" in done.stderr and "spec.inImage" in done.stderr
    assert not any(remedy in done.stderr for remedy in ("--image", "LWSBOOT_IMAGE", "--in-image"))


@pytest.mark.parametrize("spec", [{"image": "my-lwsboot:1"}, {"inImage": True}])
def test_the_advice_of_krm_works(spec):
    done = krm(**spec)
    assert done.returncode == 0 and "lwsboot" in done.stdout
