import json

from lwsboot.tools import lint
from lwsboot.tools.inject.injection import Injection
from lwsboot.tools.manifest import loading, yaml_parser
from lwsboot.tools.manifest.editable import dump
from lwsboot.tools.plan import overview
from lwsboot.tools.plan.admission import admit_with_placeholders
from lwsboot.tools.plan.workload_plan import plan_all


def text_of(*objects):
    return objects[0] if isinstance(objects[0], str) else "---\n".join(map(dump, objects))


def admitted(text, namespace="default"):
    return admit_with_placeholders(list(loading.objects(yaml_parser.parse(text, "f.yaml"), namespace)))


def planned_pods(text, namespace="default"):
    pods = []
    plan_all(admitted(text, namespace), pods.append)
    return pods


def plan(*objects):
    """The pods as JSON, and the findings."""
    workloads, pods = admitted(text_of(*objects)), []
    findings = lint.findings(workloads, plan_all(workloads, pods.append))
    return [json.loads(overview.pod_json(pod, in_full=False)) for pod in pods if pod.launch], findings


def inject(*objects, only=(), image="my-lwsboot:1"):
    return Injection(text_of(*objects), "f.yaml", image, only).run()
