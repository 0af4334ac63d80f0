"""On the real cluster, `inject` leaves a job working, its pods admitted, and other objects as they are."""

import json

import pytest
import yaml

from tests.e2e.kube import IMAGE, pod, pod_spec, with_venv
from tests.e2e.marks import core
from tests.e2e.status import status
from tests.support import DATA, eventually, lwsboot
from tests.support.manifests import job, service, statefulset
from tests.tools.support import text_of

SUM = "/workloads/all_reduce.py"
TORCH = "lwsboot-pytorch:test"


def injected(*objects):
    done = lwsboot("inject", "--image", IMAGE, stdin=text_of(*objects), check=True)
    assert "added lwsboot" in done.stderr
    return done.stdout


def finishes(ns, name):
    done = status(ns, f"job/{name}", "--wait", "--until", "finished")
    assert (done.returncode, "finished" in done.stdout) == (0, True), done
    return [pod["status"]["containerStatuses"][0]["restartCount"] for _, pod in sorted(ns.pods().items())]


@pytest.mark.parametrize("stage", ["as-it-is", "behind-run", "told-its-size", "injected"])
@pytest.mark.parametrize("uploader", [0, 1])
def test_a_pod_that_resumes_after_its_peer_has_finished(ns, stage, uploader):
    made, headless = yaml.safe_load_all((DATA / "harm/job-resumes.yaml").read_text())
    spec = made["spec"]["template"]["spec"]
    main = spec["containers"][0]
    script = main["command"][-1].replace("train.py", SUM).replace("= 0 ]", f"= {uploader} ]")
    script = script.replace("python upload.py", "python /workloads/upload.py")
    boot = {"behind-run": ["lwsboot", "run", "--"], "told-its-size": ["lwsboot", "run", "--size=2", "--"]}.get(
        stage, []
    )
    main |= {"command": [*boot, "sh", "-ec", script], "image": TORCH, "imagePullPolicy": "Never"}
    with_venv(spec, "torch")
    ns.apply(injected(headless, made) if stage == "injected" else text_of(headless, made))
    assert ns.ended(f"app-{1 - uploader}", 170)["exitCode"] == 0
    ns.execute(f"app-{uploader}", "touch", "/state/peer-has-finished")
    ns.kubectl("wait", "job/app", "--for=condition=Complete", "--timeout=170s")
    assert finishes(ns, "app") == [int(rank == uploader) for rank in range(2)]


@pytest.mark.parametrize("stage", ["as-it-is", "injected"])
def test_a_worker_that_fails_before_it_joins_is_restarted_alone(ns, stage):
    """The leader's program waits for it, so in a roll call it would wait for the leader in vain."""
    command = ["torchrun", "--nnodes=2", "--node-rank=$(INDEX)", "--master-addr=a-0.a", "/workloads/fails_once.py"]
    index = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
    spec = pod_spec(command, TORCH, "torch", restartPolicy="OnFailure")
    spec["containers"][0]["env"].append({"name": "INDEX", "valueFrom": index})
    objects = service("a"), job("a", 2, spec, backoffLimit=6)
    ns.apply(injected(*objects) if stage == "injected" else text_of(*objects))
    ns.kubectl("wait", "job/a", "--for=condition=Complete", "--timeout=170s")
    assert finishes(ns, "a") == [0, 1]


LIMITS = {
    "a minimum": ({"type": "Container", "min": {"cpu": "1", "memory": "256Mi"}}, {"cpu": "1", "memory": "256Mi"}),
    "a ratio": (
        {"type": "Container", "maxLimitRequestRatio": {"cpu": "1", "memory": "1"}},
        {"cpu": "8", "memory": "1Gi"},
    ),
    "a maximum": ({"type": "Pod", "max": {"cpu": "200m", "memory": "100Mi"}}, {"cpu": "200m", "memory": "100Mi"}),
    "defaults": ({"type": "Container", "min": {"cpu": "100m"}, "default": {"cpu": "100m"}}, {"example.com/gpu": "8"}),
}


@core
@pytest.mark.parametrize(("limit", "amounts"), LIMITS.values(), ids=LIMITS)
def test_the_injected_pod_is_admitted_where_the_original_is(ns, limit, amounts):
    ns.apply({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "l"}, "spec": {"limits": [limit]}})
    ns.kubectl("label", "namespace", ns.name, "pod-security.kubernetes.io/enforce=restricted")
    context = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    fields = {"resources": {"limits": amounts}, "securityContext": context}
    made = job("a", 2, pod_spec(["torchrun", "x"], "other:1", container=fields))

    def admitted(spec):
        text = json.dumps(pod("p", spec))
        return json.loads(
            ns.kubectl("create", "--dry-run=server", "-o", "json", "-f", "-", stdin=text, check=False) or "{}"
        )

    outsized = pod_spec(
        ["x"], container={**fields, "resources": {"requests": {"cpu": "10m"}, "limits": {"cpu": "500m"}}}
    )
    eventually(lambda: not admitted(outsized), pause=0.3)  # The LimitRange is in force.
    before, after = (
        admitted(each["spec"]["template"]["spec"]) for each in (made, next(yaml.safe_load_all(injected(made))))
    )
    assert after["spec"]["initContainers"] and after["status"]["qosClass"] == before["status"]["qosClass"]
    assert after["spec"]["initContainers"][0]["resources"]["requests"].keys() <= (
        before["spec"]["containers"][0]["resources"]["requests"].keys()
    )


@core
def test_applying_the_output_changes_only_the_job_and_lwsboots_own_objects(ns):
    script = f"torchrun --nnodes 2 --node-rank ${{HOSTNAME##*-}} --master-addr t-0.mine {SUM}; sleep infinity\n"
    scripts = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "s"}, "data": {"start.sh": script}}
    spec = pod_spec(["bash", "/s/start.sh"], "stand-in-pytorch:test", "torch", podinfo=False)
    spec["containers"][0]["volumeMounts"].append({"name": "s", "mountPath": "/s"})
    spec["volumes"].append({"name": "s", "configMap": {"name": "s"}})
    mine = service("mine", selector={"app": "t"}, ports=[{"name": "metrics", "port": 80}])
    mine["metadata"]["labels"] = {"team": "a"}
    ns.apply(mine, scripts, statefulset("t", 0, spec, serviceName="mine"))

    def versions():
        found = ns.get("services,configmaps")
        return {(each["kind"], each["metadata"]["name"]): each["metadata"]["resourceVersion"] for each in found}

    before = versions()
    ns.apply(injected(scripts, statefulset("t", 2, spec, serviceName="mine")))
    after = versions()
    ((kind, name),) = after.keys() - before.keys()
    assert before.items() <= after.items() and kind == "ConfigMap" and name.endswith("-lwsboot")
    assert "rank 1 of 2" in ns.wait_for_log("t-1", "RESULT rank=1 world=2 sum=3")
