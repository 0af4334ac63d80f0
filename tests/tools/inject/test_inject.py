"""What `inject` makes of plain commands under each controller, and what it refuses."""

import json

import pytest
import yaml

from tests.support import lwsboot, refused
from tests.support.manifests import container, job, jobset, lws, replicated, service, statefulset
from tests.tools.support import inject, plan, text_of

TORCHRUN = container("torchrun", "x")
PLAIN = """\
# The chart's cache.
kind: ConfigMap
apiVersion: v1
metadata: {name:   'odd'}   # spacing
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
    name: train
    annotations:
        env.lwsboot/SEED: "7"
spec:
    replicas: 3  # three, für now
    selector: {matchLabels: &labels {app: train}}
    podManagementPolicy: Parallel
    template:
        metadata:
            labels: *labels
        spec:
            containers:
                - name: main
                  image: vendor/torch:1
                  env: &env
                      - {name: A, value: 'on'}
                  command:
                      # The launcher.
                      - bash
                      - -c
                      - |
                        torchrun train.py

                - name: logs
                  image: shipper:1
                  env: *env
            volumes:
"""


def containers_of(text):
    """Returns the containers of the manifest's StatefulSet."""
    workload = next(document for document in yaml.safe_load_all(text) if document["kind"] == "StatefulSet")
    return workload["spec"]["template"]["spec"]["containers"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_text_survives_and_the_pods_form_a_job(newline):
    before = PLAIN.replace("\n", newline)
    after = inject(before)
    assert "  /lwsboot/bin/lwsboot run -- torchrun train.py" in after
    lines = iter(after.replace("/lwsboot/bin/lwsboot run -- ", "").split(newline))
    must_survive = [line for line in before.split(newline) if "*env" not in line and "volumes:" not in line]
    assert [line for line in must_survive if line not in lines] == []  # `in` uses the iterator up, so order counts.
    assert after.count("\n") == after.count(newline)
    pods, findings = plan(after)
    assert [(pod["rank"], pod["env"]["PET_NNODES"], pod["env"]["SEED"], pod["preview"]) for pod in pods] == [
        (n, "3", "7", False) for n in range(3)
    ]
    assert findings == []
    assert containers_of(after)[1] == containers_of(before)[1]  # Although it shared its env by an alias.
    assert inject(after) == after


def test_a_second_run_refreshes_the_size_and_keeps_the_image():
    after = inject(inject(PLAIN).replace("replicas: 3", "replicas: 5"), image=None)
    assert [pod["size"] for pod in plan(after)[0]] == [5] * 5
    assert "my-lwsboot:1" in after


@pytest.mark.parametrize(
    "objects",
    [
        [lws("a", 5, TORCHRUN, {"lwsboot/scope": "subgroup"}, {"subGroupPolicy": {"subGroupSize": 2}})],
        [
            jobset(
                "s",
                replicated("a", 2, 2, TORCHRUN),
                replicated("b", 1, 3, TORCHRUN),
                network={"enableDNSHostnames": False},
            )
        ],
        [
            {
                **jobset("s", replicated("a", 2, 2, TORCHRUN), replicated("b", 1, 3, TORCHRUN)),
                "metadata": {"name": "s", "annotations": {"lwsboot/scope": "jobset"}},
            }
        ],
        [job("a", 2, {**TORCHRUN, "subdomain": None, "hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"})],
        [service("a"), statefulset("a", 2, container("lwsboot", "run", "--", "torchrun", "x"), ordinals={"start": 3})],
        [
            lws(
                "a",
                2,
                {
                    "containers": [
                        {"name": "m", "image": "vllm/vllm-openai:v0.32.0", "args": ["--model", "m", "-tp", "2"]}
                    ]
                },
            )
        ],
    ],
)
@pytest.mark.parametrize("style", [text_of, lambda *objects: json.dumps({"kind": "List", "items": objects}, indent=2)])
def test_every_controller_in_yaml_and_json(objects, style):
    after = inject(style(*objects))
    pods, findings = plan(after)
    assert findings == []
    assert pods and all(pod["size"] > 1 and not pod["preview"] for pod in pods)
    assert inject(after) == after
    if style is not text_of:
        json.loads(after)


def test_templates_that_share_an_anchor_get_their_own_sizes():
    text = """
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: s}
spec:
  replicatedJobs:
  - name: a
    template: &job
      spec: &spec
        completions: 2
        parallelism: 2
        template: {spec: {containers: [{name: m, image: i, command: [torchrun, x]}]}}
  - {name: b, template: *job}
  - name: c
    replicas: 2
    template:
      spec:
        <<: *spec
"""
    after = inject(text)
    assert [pod["size"] for pod in plan(after)[0]] == [2] * 4 + [4] * 4
    assert "{name: b, template: *job}" in after


def test_only_what_is_recognised_or_named_changes():
    text = text_of(service("redis"), statefulset("redis", 2, container("redis-server")))
    done = lwsboot("inject", stdin=text)
    assert done.stdout == text
    assert "left redis/main as it is" in done.stderr
    assert "/lwsboot/bin/lwsboot" in inject(text, only=["redis/main"])
    assert containers_of(inject(PLAIN, only=["train"]))[1] == containers_of(PLAIN)[1]
    with refused("matches nothing", "redis/main"):
        inject(text, only=["radis"])


def test_an_unknown_entrypoint_gets_a_request_for_the_command():
    with refused("f.yaml:", "ENTRYPOINT", "command:"):
        inject(lws("a", 2, {"containers": [{"name": "m", "image": "vendor/x:1", "args": ["serve"]}]}), only=["a"])


def test_a_clash_of_volumes_is_refused():
    with refused("uses one of them"):
        inject(lws("a", 2, container("torchrun", "x", volumeMounts=[{"name": "mine", "mountPath": "/lwsboot"}])))


@pytest.mark.parametrize("command", ["vllm serve m -tp 2", "torchrun --standalone x"])
def test_pods_that_work_alone_are_left_alone(command):
    text = text_of(
        service("a"), statefulset("a", 2, container(*command.split(), resources={"limits": {"nvidia.com/gpu": 2}}))
    )
    assert inject(text) == text


def test_a_server_too_large_for_one_pod_is_one_job():
    pod = container("vllm", "serve", "m", "-tp=4", resources={"limits": {"nvidia.com/gpu": 2}})
    assert "--headless" in plan(inject(statefulset("a", 2, pod)))[0][1]["command"]


def test_a_stated_node_count_picks_the_scope():
    pod = container("torchrun", "--nnodes=3", "--rdzv-backend=c10d", "--rdzv-endpoint=s-a-0-0.s", "x")
    workload = jobset("s", replicated("a", 1, 1, pod), replicated("b", 1, 2, pod))
    for pods, findings in (plan(workload), plan(inject(workload))):
        assert [(pod["scope"], pod["rank"]) for pod in pods] == [("jobset", n) for n in range(3)]
        assert findings == []


def test_nothing_is_printed_if_a_pod_would_fail():
    done = lwsboot("inject", stdin=text_of(lws("a", 2, container("torchrun", "--nnodes=3", "x"))))
    assert (done.returncode, done.stdout) == (2, "")
    assert "would fail to start" in done.stderr


def test_an_old_vllm_image_keeps_its_own_entrypoint():
    pod = {"containers": [{"name": "m", "image": "vllm/vllm-openai:v0.8.5", "args": ["--model", "m"]}]}
    assert "- vllm.entrypoints.openai.api_server" in inject(lws("a", 1, pod))


@pytest.mark.parametrize(
    "pod",
    [
        {**TORCHRUN, "securityContext": []},
        container("torchrun", volumeMounts=""),
        container("torchrun", resources={"limits": 3}),
    ],
)
def test_fields_of_the_wrong_type(pod):
    with refused("but must be"):
        inject(lws("a", 2, pod))


def test_a_probe_gets_the_bundles_path():
    pod = container("torchrun", "x", readinessProbe={"exec": {"command": ["lwsboot", "probe", "ready"]}})
    main = containers_of(inject(statefulset("a", 2, pod)))[0]
    assert main["readinessProbe"]["exec"]["command"][0] == "/lwsboot/bin/lwsboot"


@pytest.mark.parametrize(
    "other", ["apiVersion: example.com/v1\nspec: {a: 1}\n", "kind: List\nitems: [null, {kind: A}]\n"]
)
def test_an_odd_document_before_the_job_stays_and_the_job_is_edited(other):
    manifest = text_of(lws("train", 2, TORCHRUN))
    assert inject(f"{other}---\n{manifest}") == f"{other}---\n{inject(manifest)}"


def test_a_key_with_a_tag_is_refused():
    manifest = text_of(lws("train", 2, TORCHRUN)).replace("\nspec:", "\n!mine spec:")
    done = lwsboot("inject", "--in-image", stdin=manifest)
    assert (done.returncode, done.stdout) == (2, "")
    assert "has a YAML tag" in done.stderr and "Remove the tag." in done.stderr
