"""`plan` passes nothing that it hasn't read, and doesn't hold a placeholder against a file."""

import json

import pytest

from tests.support import lwsboot
from tests.support.manifests import container, job, jobset, lws, replicated, service, statefulset
from tests.tools.support import plan, text_of

POD = container("lwsboot", "run", "--", "torchrun", "x")


@pytest.mark.parametrize("text", ["", "\n", "---\n# Source: a.yaml\n", "Error: no such chart\n"])
def test_a_pipe_without_an_object(text):
    done = lwsboot("plan", "-", stdin=text)
    assert done.returncode == 2 and "nothing to check" in done.stderr
    assert lwsboot("plan", "--allow-empty", "-", stdin=text).returncode == 0


def test_files_that_are_empty_or_hold_no_job(tmp_path):
    assert lwsboot("plan", tmp_path).returncode == 2
    (tmp_path / "out.yaml").write_text("")
    assert lwsboot("plan", tmp_path / "out.yaml").returncode == 2
    (tmp_path / "values.yaml").write_text("replicas: 2\n")
    assert lwsboot("plan", "--strict", tmp_path).returncode == 0
    assert lwsboot("plan", "--strict", "-", stdin=text_of(service("a"))).returncode == 0


@pytest.mark.parametrize(
    ("made", "change", "right"),
    [
        (lws("a", 2, POD), {"kind": "LeaderWorkerset"}, "LeaderWorkerSet"),
        (lws("a", 2, POD), {"kind": "LWS"}, "LeaderWorkerSet"),
        (lws("a", 2, POD), {"kind": None}, "LeaderWorkerSet"),
        (lws("a", 2, POD), {"apiVersion": "leaderworkerset.x-k8s.io/v2"}, "leaderworkerset.x-k8s.io/v1"),
        (lws("a", 2, POD), {"apiVersion": "kubeflow.org/v1", "kind": "PytorchJob"}, "PyTorchJob"),
        (lws("a", 2, POD), {"apiVersion": "kubeflow.org/v2beta2", "kind": "MPIJob"}, "kubeflow.org/v2beta1"),
        (statefulset("a", 2, POD), {"kind": "Statefulset"}, "StatefulSet"),
        (statefulset("a", 2, POD), {"apiVersion": "app/v1"}, "apps/v1"),
        (job("a", 2, POD), {"kind": "Jobs"}, "Job"),
        (job("a", 2, POD), {"apiVersion": "v1"}, "batch/v1"),
        (job("a", 2, container("x"), completionMode=None), {"apiVersion": "batch/v2"}, "batch/v1"),
    ],
)
def test_a_misspelt_kind_or_version(made, change, right):
    findings = plan({**made, **change})[1]
    assert any(each.code == "invalid-field" and each.message.endswith(f"must be {right}") for each in findings)


@pytest.mark.parametrize(
    "name",
    [
        *("apps/v1 Deployment", "apps/v1 ReplicaSet", "batch/v1 CronJob", "apps.kruise.io/v1beta1 StatefulSet"),
        *("kubeflow.org/v1 MXJob", "kubeflow.org/v1 JAXJob", "kubeflow.org/v1 Notebook", "kubeflow.org/v1 MPIJob"),
        *("kubeflow.org/v1alpha2 TFJob", "example.com/v1 Job"),
    ],
)
def test_another_kind_is_no_mistake(name):
    api_version, kind = name.split()
    assert plan({**lws("a", 2, POD), "apiVersion": api_version, "kind": kind}) == ([], [])


TEMPLATE = """\
apiVersion: v1
kind: Service
metadata:
  name: @job@
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: @job@
  ports:
  - port: @port@
---
apiVersion: batch/v1
kind: Job
metadata:
  name: @job@
spec:
  completionMode: Indexed
  completions: @nodes@
  parallelism: @nodes@
  backoffLimit: 0
  template:
    metadata:
      labels:
        app: @job@
    spec:
      subdomain: @job@
      restartPolicy: Never
      containers:
      - name: main
        image: my-image:1
        command:
        - torchrun
        - --nnodes=@nodes@
        - --nproc-per-node=8
        - --node-rank=$(JOB_COMPLETION_INDEX)
        - --master-addr=@job@-0.@job@
        - train.py
        resources:
          requests:
            nvidia.com/gpu: 8
          limits:
            nvidia.com/gpu: @gpus@
        volumeMounts: [{name: shm, mountPath: /dev/shm}]
      volumes: [{name: shm, emptyDir: {medium: Memory}}]
"""
SPELLINGS = ["${MY_%s}", "$MY_%s", "${MY_%s:-2}", "__%s__", "<%s>", "MY_%s", "{{ %s }}", "{{.%s}}", "{{{%s}}}"]


def plan_template(spelling, text=TEMPLATE):
    for name in ("job", "port", "nodes", "gpus"):
        text = text.replace(f"@{name}@", spelling % name.upper())
    return json.loads(lwsboot("plan", "-o", "json", "-", stdin=text).stdout)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_what_a_placeholder_hides_is_not_checked(spelling):
    planned = plan_template(spelling)
    assert planned["findings"] == []
    reasons = [each["reason"] for each in planned["not_checked"]]
    assert sum("it is a placeholder" in reason for reason in reasons) == 4
    assert "node count" not in [each["what"] for each in planned["checked"]]


@pytest.mark.parametrize("spelling", SPELLINGS[:4])
@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("  clusterIP: None\n", "", "service-not-headless"),
        ("restartPolicy: Never", "restartPolicy: NEVER", "invalid-field"),
        ("--master-addr=@job@-0.", "--master-addr=@job@-1.", "wrong-leader"),
    ],
)
def test_the_rest_is_checked(spelling, old, new, code):
    assert code in [each["code"] for each in plan_template(spelling, TEMPLATE.replace(old, new))["findings"]]


@pytest.mark.parametrize(("field", "value"), [("size", "two"), ("name", "My_Job"), ("name", "LLM")])
def test_a_wrong_value_is_no_placeholder(field, value):
    given = {"name": "a", "size": 2, field: value}
    assert [each.severity for each in plan(lws(given["name"], given["size"], POD))[1]][:1] == ["error"]


def with_fields(*command, size=2, name="a", pod=None, **fields):
    return lws(name, size, {**container(*command, **fields), **(pod or {})})


def codes(*objects):
    return [each.code for each in plan(*objects)[1]]


WIRED = ("torchrun", "--nnodes=2", "--node-rank=$(LWS_WORKER_INDEX)", "--master-addr=$(LWS_LEADER_ADDRESS)")


def test_a_fixed_rank_is_wrong_for_any_number_of_pods():
    made = with_fields("torchrun", "--nnodes=${N}", "--node-rank=0", WIRED[3], "x", size="${N}")
    assert codes(made) == ["flag-conflict"]


@pytest.mark.parametrize(
    "fields",
    [
        {"pod": {"nodeSelector": {"gpu": "NVIDIA_A_LARGE"}, "tolerations": [{"key": "GPU_NODE"}]}},
        {"image": "my-image:MY_RELEASE", "args": ["--eos", "<EOS>"]},
        {"image": "${IMAGE}", "args": ["__MODEL__"]},
    ],
)
def test_an_undefined_reference_of_the_kubelet_is_still_found(fields):
    made = with_fields(*WIRED[:2], "--node-rank=$(NODE_RANK)", WIRED[3], "x", **fields)
    assert codes(made) == ["undefined-variable"]


@pytest.mark.parametrize(
    "fields",
    [
        {"name": "LLAMA_70B"},
        {"imagePullPolicy": "IF_NOT_PRESENT"},
        {"resources": {"limits": {"nvidia.com/gpu": "ALL"}}},
    ],
)
def test_capitals_that_are_a_mistake(fields):
    assert [each.severity for each in plan(with_fields(*WIRED, "x", **fields))[1]] == ["error"]


@pytest.mark.parametrize(
    "made",
    [
        jobset("s", replicated("a", 1, 2, {**container("x"), "restartPolicy": "${RESTART}"})),
        with_fields("x", pod={"volumes": [{"name": "${MODEL_STORAGE_PVC}"}, {"name": "${MODEL_STORAGE_PATH}"}]}),
        with_fields("x", image={"image": None}),
        with_fields(*WIRED[:3], "--master-addr=llm-0.llm", "x", name="${JOB}"),
        with_fields("x", name="PLACEHOLDER"),
    ],
    ids=["a choice", "names that begin alike", "braces", "a name that is also written out", "one word"],
)
def test_no_finding_comes_from_a_stand_in(made):
    assert codes(text_of(made).replace("image:\n            image: null", "image: {image}")) == []


def test_a_secret_that_looks_like_a_placeholder_stays_masked():
    secret = "Kq9-__AB__-zP71mmQ"
    made = with_fields("sh", "-c", f"{' '.join(WIRED)} x --to {secret}", env=[{"name": "DB_PASSWORD", "value": secret}])
    shown = lwsboot("plan", "-v", "-", stdin=text_of(made)).stdout
    assert "***" in shown and "zP71mmQ" not in shown and "AB" not in shown
