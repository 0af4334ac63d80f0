"""Holds the pods that `plan` fakes against real ones, from outside and from inside."""

import base64
import json
import re
from collections import ChainMap
from pathlib import Path

import yaml

from lwsboot.tools.manifest import containers, yaml_parser
from lwsboot.tools.manifest.kinds.contract.pods import REVISION, UID
from tests.e2e.examples import pod_specs, prerequisites
from tests.e2e.kube import IMAGE, mount
from tests.support import LWS, eventually, lwsboot
from tests.tools.support import planned_pods

SHOW_INSTEAD = Path(__file__).parent / "stand-ins/show-instead"
OF_THE_RUNTIME = re.compile(r"PATH|LANG|HOME|HOSTNAME|KUBERNETES_.*")


def showing(objects):
    """Each container gets the lwsboot image, in which lwsboot only shows what it would do."""
    for spec in pod_specs([each for each in objects if each["kind"] != "TrainJob"]):  # It has only patches.
        spec["terminationGracePeriodSeconds"] = 1
        for container in (*spec.get("initContainers", []), *spec["containers"]):
            container["command"] = list(
                containers.entrypoint(yaml_parser.parse(json.dumps(container), "")[0]) or ["true"]
            )
            container |= {"image": IMAGE, "volumeMounts": list(container.get("volumeMounts", []))}
            if "lwsboot" not in container["command"][0]:
                container["command"] = ["sleep", "infinity"]
            mount(spec, container, SHOW_INSTEAD, "/usr/local/sbin/lwsboot")
    return objects


def unknowable(pod, services):
    """What only the cluster can work out, each with what `plan` writes for it."""
    labels = pod["metadata"]["labels"]
    found = {
        labels.get("batch.kubernetes.io/controller-uid"): UID,
        labels.get("jobset.sigs.k8s.io/jobset-uid"): UID,
        labels.get("controller-revision-hash", "").rpartition("-")[2]: REVISION,
        labels.get(LWS + "template-revision-hash"): REVISION,
        labels.get("disaggregatedset.x-k8s.io/revision"): REVISION[:8],
        pod["status"].get("podIP"): "<pod-ip>",
        pod["metadata"]["ownerReferences"][0]["uid"]: UID,
        **{each["spec"]["clusterIP"]: "192.0.2.1" for each in services if each["spec"]["clusterIP"] != "None"},
    }
    if pod["metadata"]["ownerReferences"][0]["apiVersion"] == "batch/v1":
        found[pod["metadata"]["name"]] = pod["metadata"]["name"][:-5] + "xxxxx"
    return {real: faked for real, faked in found.items() if real}


def masked(data, replacements):
    text = json.dumps(data)
    for real, faked in replacements.items():
        text = re.sub(rf"\b{re.escape(real)}\b", faked, text)
    return json.loads(text)


def comparable(data):
    """Without hashes of texts that hold a revision, which differ when the revision does."""
    text = json.dumps(data).replace("$(FIELD_4)", "<pod-ip>")
    if REVISION[:8] + "-" in text:
        text = re.sub(r"\b[0-9a-f]{40}\b", "sha1", text)
    if REVISION[:8] in text:
        text = re.sub(r'(?<=[A-Z]\\":\\")[0-9a-f]{1,8}(?=\\")', "crc32", text)  # In LWSBOOT_STATE.
    return json.loads(text)


def real_pods(ns):
    """By the names that `plan` has for them, each with its replacements."""
    services = ns.get("services")
    pods = {host: (pod, unknowable(pod, services)) for host, pod in ns.pods().items()}
    return {masked(host, replacements): (pod, replacements) for host, (pod, replacements) in pods.items()}


def assert_same_metadata(view, pod, replacements):
    metadata, spec = pod["metadata"], pod["spec"]
    real = [
        metadata["name"],
        spec.get("hostname", metadata["name"]),
        spec.get("subdomain", ""),
        metadata["labels"],
        {key: value for key, value in metadata.get("annotations", {}).items() if "last-applied" not in key},
    ]
    faked = [view.pod.api_name or view.pod.name, view.pod.hostname, view.pod.subdomain, view.labels, view.annotations]
    assert comparable(faked) == comparable(masked(real, replacements))


def planned_views(ns, text):
    return [each.container.view(each.pod) for each in planned_pods(text, ns.name)]


def assert_plan_equals_pods(ns, objects, create=None):
    """`create` stands in for a controller."""
    text = yaml.safe_dump_all(showing(objects))
    views = planned_views(ns, text)
    names = {view.pod.name for view in views}
    ns.apply(*prerequisites(objects, ns.name), text)
    if create:
        create(objects)
    ns.place(len(names))
    eventually(lambda: all("podIP" in pod["status"] for pod in ns.pods().values()), 120, 0.5)
    pods = real_pods(ns)
    assert names == pods.keys()

    def plan(*options):
        return json.loads(lwsboot("plan", "-", "-n", ns.name, "-o", "json", *options, stdin=text).stdout)

    whole = plan()
    for view, planned in zip(views, whole["pods"], strict=True):
        pod, replacements = pods[view.pod.name]
        assert_same_metadata(view, pod, replacements)
        log = ns.wait_for_log(
            pod["spec"].get("hostname", pod["metadata"]["name"]), "EXIT=0", container=planned["container"]
        )
        entries = base64.b64decode(re.search(r"ENVIRON (\S+)", log)[1]).decode().split("\0")[:-1]
        env = dict(each.split("=", 1) for each in entries if not OF_THE_RUNTIME.fullmatch(each.partition("=")[0]))
        # The plan leaves out the variables of the Services that don't matter to the container.
        links = {}
        if view.pod.template.spec["enableServiceLinks"].is_true(True):
            links = dict(ChainMap(*view.related.service_links(view.namespace).values()))
        assert comparable(view._replace(service_links=links).env()) == comparable(masked(env, replacements))
        shown = json.loads(re.search(r"(?ms)^\{$.*?^\}$", log)[0])
        assert comparable({key: planned[key] for key in shown}) == comparable(masked(shown, replacements))
    assert plan("--pod", planned["name"])["pods"][-1] == planned
    return whole
