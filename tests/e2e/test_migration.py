"""Manifests in the styles of upstream's run a job as they are, after `inject`, and after `inject --simplify`."""

import subprocess

import pytest
import yaml

from tests.e2e.examples import as_it_stands, example
from tests.e2e.groups import assert_forms
from tests.e2e.kube import IMAGE, VENVS, pod_spec, with_venv
from tests.support import REPOSITORY, lwsboot
from tests.support.manifests import jobset, lws, replicated, template
from tests.support.releases import FIRST_FORMATS, RELEASE_0_1_0, command_of_release
from tests.tools.support import text_of

heavy = pytest.mark.heavy
ALL_REDUCE = {"WORKLOAD": "all_reduce.py"}
STAGES = ["before", "injected", "simplified"]
SCRIPT = """\
set -euo pipefail
echo "step #1: the data"
mkdir -p /tmp/data && echo downloaded > /tmp/data/ready

PODS_IN_A_JOB=2
NODES=$((JOBS * PODS_IN_A_JOB))
NODE=$((JOB_INDEX * PODS_IN_A_JOB + JOB_COMPLETION_INDEX))
LEADER=t-w-0-0.t
until getent hosts "$LEADER" >/dev/null; do
  echo "no leader yet"
  sleep 1
done

exec torchrun \\
  --nnodes "$NODES" \\
  --node-rank "$NODE" \\
  --master-addr "$LEADER" \\
  --nproc-per-node $((2 - 1)) \\
  /workloads/then_stay.py
"""


def at_stage(stage, made):
    options = ["--simplify"] if stage == "simplified" else []
    text = text_of(made)
    return text if stage == "before" else lwsboot("inject", "--image", IMAGE, *options, stdin=text, check=True).stdout


def plain(command, venv="torch", env=ALL_REDUCE):
    return pod_spec(command, "stand-in-pytorch:test", venv, env, podinfo=False)


@heavy
@pytest.mark.parametrize("stage", STAGES)
def test_two_templates_with_flags_set_by_hand(ns, stage):
    def pod(rank):
        flags = ["--nnodes", "$(LWS_GROUP_SIZE)", "--node-rank", rank, "--master-addr", "$(LWS_LEADER_ADDRESS)"]
        return plain(["torchrun", *flags, "/workloads/then_stay.py"])

    text = at_stage(stage, lws("t", 3, pod("$(LWS_WORKER_INDEX)"), shape={"leaderTemplate": template("t", pod("0"))}))
    assert all((word in text) != (stage == "simplified") for word in ("leaderTemplate", "--nnodes", "--master-addr"))
    ns.apply(text)
    assert_forms(ns, ["t-0", "t-0-1", "t-0-2"])


@pytest.mark.parametrize("stage", [pytest.param(each, marks=() if each == "simplified" else heavy) for each in STAGES])
def test_a_long_script_with_arithmetic(ns, stage):
    spec = plain(["bash", "-c", SCRIPT])
    for name, key in (("JOB_INDEX", "job-index"), ("JOBS", "replicatedjob-replicas")):
        field = {"fieldPath": f"metadata.annotations['jobset.sigs.k8s.io/{key}']"}
        spec["containers"][0]["env"].append({"name": name, "valueFrom": {"fieldRef": field}})
    text = at_stage(stage, jobset("t", replicated("w", 2, 2, spec)))
    assert all((word in text) != (stage == "simplified") for word in ("getent", "--node-rank", "NODE="))
    assert "name: JOB_INDEX" in text  # The program may read it.
    ns.apply(text)
    assert_forms(ns, ["t-w-0-0", "t-w-0-1", "t-w-1-0", "t-w-1-1"])
    log = ns.log("t-w-1-1")
    assert "step #1" in log and ("lwsboot: running torchrun" in log) != (stage == "before")


@heavy
@pytest.mark.parametrize("stage", STAGES)
def test_the_ray_script_pair(ns, stage):
    def pod(script):
        path = f"/workloads/vllm_on_ray:{VENVS}/ray/bin:/usr/local/bin:/usr/bin:/bin"
        return plain(["sh", "-c", f"bash /workloads/vllm_on_ray/multi-node-serving.sh {script}"], "ray", {"PATH": path})

    leader = template("t", pod("leader --ray_cluster_size=$(LWS_GROUP_SIZE); vllm serve m -tp 2"))
    leader["spec"]["containers"][0]["ports"] = [{"containerPort": 8000}]
    text = at_stage(
        stage, lws("t", 2, pod("worker --ray_address=$(LWS_LEADER_ADDRESS)"), shape={"leaderTemplate": leader})
    )
    assert ("multi-node-serving.sh" in text) != (stage == "simplified")
    ns.apply(text)
    added = "" if stage == "before" else " --distributed-executor-backend ray"
    ns.wait_for_log("t-0", f"RESULT t-0 t-0-1 serve m -tp 2{added}\n", 300)


def test_what_the_first_release_injected_still_runs(ns):
    text = (REPOSITORY / "tests/data/injected-0.1.0/lws-script.yaml").read_text()
    made = yaml.safe_load(text.replace("lwsboot:0.1.0", IMAGE))
    with_venv(made["spec"]["leaderWorkerTemplate"]["workerTemplate"]["spec"], "torch", ALL_REDUCE)
    ns.apply(made)
    assert_forms(ns, ["t-0", "t-0-1"])


@pytest.mark.parametrize("commit", [FIRST_FORMATS, RELEASE_0_1_0])
def test_a_job_that_an_earlier_release_injects_runs_with_this_image(ns, tmp_path, commit):
    objects = as_it_stands(example("before-inject.yaml"), "pytorch", "torch")
    command = [*command_of_release(commit, tmp_path), "inject", "--image", IMAGE, "-"]
    ns.apply(subprocess.run(command, input=text_of(*objects), stdout=subprocess.PIPE, text=True, check=True).stdout)
    ns.wait_for_log("finetune-1", "rank 3 of 4 has learnt the weight 1.50", 240, "trainer")
