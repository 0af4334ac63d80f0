"""Inferring pods changes no verdict and no line of the overview."""

import pytest

from lwsboot.tools import lint
from lwsboot.tools.lint import coverage
from lwsboot.tools.plan import series
from lwsboot.tools.plan.container_planner import ContainerPlanner
from lwsboot.tools.plan.overview import Overview
from lwsboot.tools.plan.workload_plan import plan_workload
from tests.support import REPOSITORY
from tests.support.manifests import container, job, jobset, lws, replicated, service, statefulset
from tests.tools.support import admitted, text_of

GROUP = {
    "name": "GROUP",
    "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['leaderworkerset.sigs.k8s.io/group-index']"}},
}
TRAIN = "exec torchrun --nnodes $LWS_GROUP_SIZE --node-rank $RANK --master-addr $LWS_LEADER_ADDRESS"


def results(text, infers):
    """Returns the overviews, the findings, the checks and the pods that the lint compares."""
    workloads, planned, overviews = admitted(text), [], []
    for workload in workloads.workloads:
        summary = Overview(workload)
        how = {"summary": summary} if infers else {"on_pod": summary.add}
        planned.append(plan_workload(workload, workloads.related, **how))
        overviews.append(summary.text())
    jobs = [each.jobs for plan in planned for each in plan.containers]
    return overviews, lint.findings(workloads, planned), coverage.checks(workloads, planned), jobs


@pytest.fixture
def compare(monkeypatch):
    """Checks that inferring changes nothing, and returns the findings and the number of pods that were planned."""

    def check(*objects):
        expected, derived, derive = results(text_of(*objects), infers=False), [], ContainerPlanner.derive
        monkeypatch.setattr(ContainerPlanner, "derive", lambda self, pod: derived.append(pod) or derive(self, pod))
        assert results(text_of(*objects), infers=True) == expected
        return expected[1], len(derived)

    return check


def with_script(before, size, replicas=1, prefix=(), flags="", **more):
    script = f"RANK=$(LWS_WORKER_INDEX)\n{before}\n{TRAIN} {flags} train.py"
    return lws("a", size, container(*prefix, "bash", "-c", script, env=[GROUP]), replicas=replicas, **more)


@pytest.mark.parametrize("prefix", [(), ("lwsboot", "run", "--")], ids=["as it is", "behind lwsboot"])
@pytest.mark.parametrize(
    "fault",
    [
        "if [ $RANK = 517 ]; then RANK=3; fi",
        "RANK=$((RANK == 517 ? 3 : RANK))",
        "case $(hostname) in *-517) RANK=3;; esac",
        "[[ ${HOSTNAME##*-} -ne 517 ]] || RANK=3",
    ],
)
def test_a_fault_of_one_rank_is_found(compare, fault, prefix):
    findings, planned = compare(with_script(fault, 600, prefix=prefix))
    assert [each.code for each in findings] == ["flag-conflict"] and "a-0-517" in findings[0].message
    assert planned < 100


@pytest.mark.parametrize("group", [29, 17])
@pytest.mark.parametrize("test", ["[ $GROUP = {} ]", "[[ $LWS_LEADER_ADDRESS == a-{}.* ]]", "(( $(GROUP) == {} ))"])
def test_a_fault_of_one_group_is_found(compare, test, group):
    findings, _ = compare(with_script(f"if {test.format(group)}; then RANK=0; fi", 4, replicas=30))
    assert [each.code for each in findings] == ["flag-conflict"]


def test_groups_that_only_pass_their_name_on_are_skipped(compare):
    before = 'echo "group $GROUP on $(hostname)"; if [ $RANK = 0 ]; then A=$((RANK * 2)); fi'
    assert compare(with_script(before, 8, replicas=40)) == ([], 8)


def test_groups_are_planned_if_a_framework_reads_their_index(compare):
    assert compare(with_script(":", 2, replicas=12, flags="--master-port 99$GROUP"))[1] >= 24


RUN = ("lwsboot", "run", "--")
SHAPES = {
    "subgroups": [lws("a", 24, container(*RUN, "torchrun", "x"), shape={"subGroupPolicy": {"subGroupSize": 8}})],
    "subgroups as jobs": [
        lws(
            "a",
            24,
            container("lwsboot", "run", "--scope=subgroup", "--", "torchrun", "x"),
            shape={"subGroupPolicy": {"subGroupSize": 8}},
            replicas=5,
        )
    ],
    "data parallelism": [lws("a", 20, container(*RUN, "vllm", "serve", "m", "-dp", "40"), replicas=5)],
    "replicas that span pods": [lws("a", 16, container(*RUN, "vllm", "serve", "m", "-dp", "4", "-tp", "4"))],
    "hashes as names": [with_script(":", 8, replicas=5, groupIdentity="Hash")],
    "the first group's leader in all": [with_script("LWS_LEADER_ADDRESS=a-0.a", 8, replicas=5)],
    "every pod fails": [lws("a", 60, container(*RUN, "torchrun", "--nnodes=3", "x"), replicas=5)],
    "ranks that wrap around": [with_script("RANK=$((RANK % 16))", 40)],
    "a rank that starts nothing": [with_script("[ $RANK != 9 ] || exec sleep infinity", 20)],
    "one pod in each group": [lws("a", 1, container(*RUN, "vllm", "serve", "m"), replicas=9)],
    "roles": [
        service("a"),
        statefulset(
            "a",
            30,
            container("lwsboot", "run", "--size=30", "--framework=tensorflow", "--tf-roles=chief,ps=9,worker", "x"),
        ),
    ],
    "a Job": [service("a"), job("a", 30, container("torchrun", "--nnodes=30", "--node-rank=$(JOB_COMPLETION_INDEX)"))],
    "several Jobs": [
        jobset("s", replicated("a", 5, 7, container("torchrun", "--nnodes=35", "--node-rank=$(JOB_COMPLETION_INDEX)")))
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_other_shapes(compare, shape):
    assert compare(*SHAPES[shape])[1]


def test_the_examples_and_the_known_cases():
    paths = [*REPOSITORY.glob("examples/*.yaml"), *REPOSITORY.glob("tests/data/lint/*.yaml")]
    assert len(paths) > 50
    for path in paths:
        assert results(path.read_text(), infers=True) == results(path.read_text(), infers=False), path


def test_a_series():
    assert series.extend(("a-9.b1", {"n": 2}), ("a-10.b1", {"n": 4}), 91) == ("a-100.b1", {"n": 184})
    assert not any(
        series.is_regular(*pair, 1, pair[1]) for pair in [("a", "b"), (False, True), ("07", "08"), ((), (1,))]
    )
