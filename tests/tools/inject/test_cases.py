"""Hard cases for `inject`, and what its first release made. tests/delivery/ compares these with kubectl."""

import json
import subprocess

import pytest
import yaml

from lwsboot import api
from lwsboot.tools.inject import steps
from lwsboot.tools.manifest import yaml_parser
from tests.support import REPOSITORY, lwsboot, refused
from tests.support.manifests import (
    container,
    disaggregated,
    job,
    jobset,
    lws,
    replicated,
    service,
    statefulset,
    template,
)
from tests.tools.support import plan, text_of

DATA = REPOSITORY / "tests/data"
TORCHRUN = container("torchrun", "x")


def inject(*objects, **choices):
    """Returns the result of the whole of `inject`, with its final checks."""
    return steps.inject(text_of(*objects), "f.yaml", steps.InjectOptions("lwsboot:0.2.0", **choices))


def case(name):
    """Returns the injected text of a file in tests/data/inject/."""
    return inject((DATA / "inject" / name).read_text())


def pod_spec(text):
    """Returns the pod spec of the first document."""
    return next(yaml.safe_load_all(text))["spec"]["template"]["spec"]


@pytest.mark.parametrize("path", sorted((DATA / "inject").iterdir()), ids=lambda path: path.name)
def test_each_comes_out_as_whole_jobs_and_stays_so(path):
    text = case(path.name)
    planned = api.plan(text=text)
    assert planned.pods and not planned.errors
    assert all(not pod.preview and pod.identity.size > 1 for pod in planned.pods)
    assert inject(text) == text


@pytest.mark.parametrize("path", sorted((DATA / "injected-0.1.0").iterdir()), ids=lambda path: path.name)
def test_what_the_first_release_injected_only_gets_the_new_image(path):
    assert inject(path.read_text()) == path.read_text().replace("lwsboot:0.1.0", "lwsboot:0.2.0")


def test_scalars_keep_their_spelling():
    assert '"lr":1e-05,"eps":1.0e-8,"clear":null,"big":12345678901234567890' in case("json-in-list.json")
    assert [item["kind"] for item in json.loads(case("json-in-list.json"))["items"]] == ["Job", "Trial", "Service"]
    assert case("alias-container-hex.yaml").count(": 0o400") == case("alias-container-hex.yaml").count(": 3_600") == 2


def test_the_later_of_a_key_and_a_merge_wins():
    assert [pod["size"] for pod in plan(case("merge-after-key.yaml"))[0]] == [2, 2]
    assert yaml_parser.parse("{<<: {a: 1, b: 1}, a: 2, <<: [{b: 3}, {b: 4}], '<<': 5}", "f")[0].plain() == {
        "a": 2,
        "b": 3,
        "<<": 5,
    }


@pytest.mark.parametrize("spelling", ["010", "0o10", "0x8", "+8", "0_8", '!!int "8"'])
def test_a_size_is_read_as_kubectl_reads_it(spelling):
    assert len(plan(text_of(lws("a", 77, TORCHRUN)).replace("77", spelling))[0]) == 8


def test_a_templates_annotation_beats_the_sets():
    assert [pod["env"]["NCCL_DEBUG"] for pod in plan(case("ann-set-overwrites.yaml"))[0]] == ["INFO", "WARN"]


def test_the_users_names_are_not_taken_over():
    init_containers = pod_spec(case("own-init-same-name.yaml"))["initContainers"]
    assert [(entry["name"], entry["image"]) for entry in init_containers] == [
        ("lwsboot-install-2", "lwsboot:0.2.0"),
        ("lwsboot-install", "busybox"),
    ]
    for name, mount in (("own-volume-lwsboot", "/lwsboot"), ("own-podinfo-volume", "/etc/podinfo")):
        spec = pod_spec(case(f"{name}.yaml"))
        mounted = {entry["mountPath"]: entry["name"] for entry in spec["containers"][0]["volumeMounts"]}
        assert mounted[mount] == spec["volumes"][0]["name"] + "-2"


def test_the_installer_comes_before_an_init_container_that_needs_it():
    init_containers = pod_spec(case("init-uses-lwsboot.yaml"))["initContainers"]
    assert [entry["name"] for entry in init_containers] == ["lwsboot-install", "i"]


def test_a_manual_selector_is_the_services_too():
    assert list(yaml.safe_load_all(case("manual-selector.yaml")))[1]["spec"]["selector"] == {"app": "t"}


ELASTIC = container("torchrun", "--nnodes=1:8", "--rdzv-backend=c10d", "x")


@pytest.mark.parametrize(
    "objects",
    [
        [jobset("a", replicated("w", 1, 2, ELASTIC))],
        [job("a", 2, ELASTIC), service("a")],
        [statefulset("a", 2, ELASTIC), service("a")],
    ],
)
def test_an_elastic_job_can_grow(objects):
    text = inject(*objects)
    pods, findings = plan(text.replace(": 2\n", ": 4\n"))
    assert [pod["rank"] for pod in pods] == [0, 1, 2, 3]
    assert findings == []
    assert "LWSBOOT_SIZE" not in text
    assert len({pod["env"]["PET_RDZV_ENDPOINT"] for pod in pods}) == 1


def test_an_open_size_needs_a_range_of_nodes():
    text = inject(job("a", 2, ELASTIC), service("a"))
    _, [finding] = plan(text.replace("--nnodes=1:8", "--module").replace("=c10d", "=static"))
    assert "gives no range of nodes" in finding.message


def test_an_entrypoint_that_hands_on_stays_the_images_own():
    spec = yaml.safe_load(case("rocm-image.yaml"))["spec"]["leaderWorkerTemplate"]["workerTemplate"]["spec"]
    assert "command" not in spec["containers"][0] and spec["containers"][0]["args"][0] == "/lwsboot/bin/lwsboot"
    assert plan(case("rocm-image.yaml"))[0][0]["command"][0] == "python3"


def test_the_ray_script_pair_needs_nothing_more():
    (leader, worker), findings = plan(case("ray-script-pair.yaml"))
    assert leader["command"][-2:] == ["--distributed-executor-backend", "ray"] and "--nnodes" not in leader["command"]
    assert worker["command"][-2:] == ["worker", "--ray_address=demo-0.demo.default"]
    assert {finding.code for finding in findings} == {"shared-memory"}


def test_an_error_that_remains_is_a_refusal():
    workload = job("a", 8, TORCHRUN, parallelism=2)
    with refused("can't work, even with lwsboot", "[parallelism]"):
        inject(workload)
    workload["metadata"]["annotations"] = {"lint.lwsboot/ignore": "parallelism"}
    assert "ROLL_CALL" not in inject(workload)


def test_plain_lws_gets_no_downward_api():
    subgroups = {"subGroupPolicy": {"subGroupSize": 2}}
    workloads = [
        lws("a", 4, TORCHRUN),
        lws("a", 4, TORCHRUN, {"lwsboot/port": "1234"}),
        lws("a", 4, TORCHRUN, shape=subgroups),
    ]
    assert ["downwardAPI" in inject(workload) for workload in workloads] == [False, True, True]


@pytest.mark.parametrize(("image", "choices"), [("my-image:1", {"in_image": True}), ("a/lwsboot-pytorch:1", {})])
def test_an_image_with_lwsboot_gets_no_bundle(image, choices):
    text = inject(lws("a", 2, container("torchrun", "x", image=image)), **choices)
    assert "/lwsboot/" not in text and "initContainers" not in text and not plan(text)[0][0]["preview"]


def test_a_job_is_wrapped_whole_or_not_at_all():
    text = text_of(lws("a", 3, TORCHRUN, shape={"leaderTemplate": template("a", container("router"))}))
    done = lwsboot("inject", stdin=text, check=True)
    assert done.stdout == text and "the pods of leaderTemplate would have no lwsboot" in done.stderr
    assert inject(text, only=["a"]).count("/lwsboot/bin/lwsboot") == 2
    behind_a_router = inject(text.replace("- x\n", "- --nnodes=2\n          - x\n"))
    with_lwsboot = [pod for pod in plan(behind_a_router)[0] if not pod["preview"]]
    assert [(pod["scope"], pod["size"]) for pod in with_lwsboot] == [("workers", 2)] * 2


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("torchrun x --seed $JOB_COMPLETION_INDEX", "its pods work alone"),
        (
            "torchrun --nnodes 2 --node-rank $((1 - JOB_COMPLETION_INDEX)) --master-addr a-1.a x",
            "an order of their own",
        ),
    ],
)
def test_pods_that_are_not_lwsboots_group_are_left_with_the_reason(script, reason):
    text = text_of(job("a", 2, container("bash", "-c", script)))
    done = lwsboot("inject", stdin=text, check=True)
    assert done.stdout == text and reason in done.stderr


def test_jax_on_tpus_only_waits():
    pod = container("python", "x.py", resources={"limits": {"google.com/tpu": 4}})
    pods, _ = plan(inject(job("a", 2, {**pod, "nodeSelector": {"cloud.google.com/gke-tpu-topology": "2x4"}})))
    assert all(not pod["preview"] and "JAX_COORDINATOR_ADDRESS" not in pod["env"] for pod in pods)


def test_a_role_of_several_slices_is_wrapped_once():
    roles = {name: lws("a", 2, container("torchrun", "--nnodes=2", name)) for name in ("p", "d")}
    text = inject(json.loads(json.dumps(disaggregated("a", roles, slices=2))), simplify=True)
    assert text.count("/lwsboot/bin/lwsboot") == 2
    assert {tuple(pod["command"]) for pod in plan(text)[0]} == {("torchrun", "p"), ("torchrun", "d")}


@pytest.mark.parametrize("end", ["\n", ""])
def test_the_diff_applies(tmp_path, end):
    path = tmp_path / "a.yaml"
    path.write_text(text_of(job("a", 2, TORCHRUN)).rstrip() + end)
    whole = lwsboot("inject", "--image=i:1", path, check=True).stdout
    diff = lwsboot("inject", "--image=i:1", path, "--diff", check=True).stdout
    subprocess.run(["patch", path], input=diff, text=True, check=True)
    assert path.read_text() == whole


@pytest.mark.parametrize(
    ("config", "message"),
    [({"kind": "Lint"}, "must be Inject or Plan"), ({"kind": "Inject", "spec": {"imgae": "i"}}, "did you mean image")],
)
def test_a_functions_configuration_is_checked(config, message):
    done = lwsboot("krm", stdin=text_of({"kind": "ResourceList", "items": [], "functionConfig": config}))
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_template_is_to_be_filled_in_first():
    made = job("a", 2, {**TORCHRUN, "serviceAccountName": "${ACCOUNT}"})
    done = lwsboot("inject", "--image=i:1", stdin=text_of(made))
    assert done.returncode == 2 and "has placeholders: ${ACCOUNT}" in done.stderr
