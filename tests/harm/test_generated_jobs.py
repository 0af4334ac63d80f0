"""A job that finishes without lwsboot finishes with it, with the same ranks. JOBS says how many are tried."""

import os

import pytest

from lwsboot.tools.inject import steps
from tests.harm import node
from tests.harm.jobs import Job
from tests.tools.support import plan

JOBS = int(os.environ.get("JOBS", "24"))


def codes(text):
    return {each.code for each in plan(text)[1]}


@pytest.mark.parametrize("seed", range(JOBS))
def test_a_working_job_still_works(seed, tmp_path, capfd, record_property):
    job = Job(seed)
    original = job.text()
    expected = node.run(job, original, tmp_path / "as-it-is")
    trained = sorted(line.split()[2:4] for line in expected if " train.py " in line)
    assert trained == [[str(rank), str(job.size)] for rank in range(job.size)]

    assert node.run(job, job.text(behind_run=True), tmp_path / "behind-run") == expected

    injected = steps.inject(original, "job.yaml", steps.InjectOptions(in_image=True))
    said = capfd.readouterr().err
    if injected == original:
        assert " as it is: " in said
        record_property("outcome", "left alone, with a reason")
        return
    assert node.run(job, injected, tmp_path / "injected") == expected
    assert codes(injected) <= codes(original)
    has_roll_call = "LWSBOOT_ROLL_CALL" in injected
    assert has_roll_call != ("left the roll call off" in said)
    record_property("outcome", "wrapped, with the roll call" if has_roll_call else "wrapped, without the roll call")

    simplified = steps.inject(original, "job.yaml", steps.InjectOptions(in_image=True, simplify=True))
    if simplified != injected:
        assert node.run(job, simplified, tmp_path / "simplified") == expected
        record_property("outcome", "changed by --simplify")
