"""Builds a rule's broken and fixed manifests. Each is a small valid manifest with a few fields changed."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from lwsboot.tools.manifest import kinds, loading, yaml_parser
from lwsboot.tools.manifest.editable import dump
from lwsboot.tools.manifest.kinds.contract.data import Data, Path
from lwsboot.tools.manifest.kinds.contract.kind import Sample
from lwsboot.tools.manifest.kinds.contract.workload import Workload

_NAME = "demo"
_PODINFO_FILES = [{"path": name, "fieldRef": {"fieldPath": f"metadata.{name}"}} for name in ("labels", "annotations")]
MOUNTS = [{"name": "podinfo", "mountPath": "/etc/podinfo"}]
VOLUMES = [{"name": "podinfo", "downwardAPI": {"items": _PODINFO_FILES}}]
POLICY = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "peers"}}
HTTP_PROBE = {"httpGet": {"path": "/health", "port": 8000}}


def lwsboot(line: str) -> list[str]:
    """Returns the command `lwsboot run` with the words of this line as its arguments."""
    return ["lwsboot", "run", *line.split()]


def service(name: str, **spec: object) -> Data:
    """Returns a Service with these fields in its `spec`."""
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


MAIN = {"name": "main", "image": "my-image:1", "command": lwsboot("--size 2 -- torchrun train.py")}
_POD_SPEC = {
    "containers": [{**MAIN, "volumeMounts": MOUNTS}],
    "volumes": VOLUMES,
}
_SAMPLE = Sample(_NAME, 2, _POD_SPEC)
_HEADLESS_SERVICE = service(_NAME, clusterIP="None", publishNotReadyAddresses=True, selector={"app": _NAME})
TEMPLATE = _SAMPLE.template()


class Example(NamedTuple):
    """The field that makes a rule's manifest broken or fixed, with its value in each.

    Both start from a valid manifest with two pods that run torchrun under lwsboot. A path is separated by dots, and
    its first word says where it starts:

    - `metadata` and `spec` are the workload's.
    - `template` is its first pod template, and `parent` is the mapping that holds that.
    - `pod` is that template's spec, and `container` is its first container.
    - `service` is the workload's Service, and `beside` is one more object.

    An index just past a list's end appends a copy of the last item. The value None removes a field.
    """

    kind: str
    path: str
    broken: object
    fixed: object
    in_both: Mapping[str, object] = {}  # More values by path, which both manifests have.

    def broken_manifest(self) -> str:
        """Returns the YAML of a manifest that the rule reports."""
        return self._manifest(self.broken)

    def fixed_manifest(self) -> str:
        """Returns the YAML of the fixed manifest, which no rule reports."""
        return self._manifest(self.fixed)

    def _manifest(self, value: object) -> str:
        kind = next(kind for kind in kinds.KINDS if kind.label == self.kind)
        text = json.dumps(kind.sample(_SAMPLE))
        source = next(loading.objects(yaml_parser.parse(text, _NAME)))
        workload = kinds.expand(source)[0]

        objects = {"workload": json.loads(text)}
        if not workload.dns.makes_service:
            objects["service"] = _copy(_HEADLESS_SERVICE)
        changes = {**self.in_both, self.path: value}
        for path, new_value in changes.items():
            _set(objects, _full_path(path, workload), _copy(new_value))
        return "---\n".join(map(dump, objects.values()))


def commands(broken: str, fixed: str, kind: str = "LeaderWorkerSet") -> Example:
    """Returns an example whose manifests differ in the arguments of `lwsboot run`."""
    return Example(kind, "container.command", lwsboot(broken), lwsboot(fixed))


def _full_path(dotted_path: str, workload: Workload) -> Path:
    """Returns the keys and indices that an Example's path stands for. The first key names one of its objects."""
    template: Path = ("workload", *workload.spec_path, *workload.templates()[0].path)
    starts: dict[str, Path] = {
        "metadata": ("workload", "metadata"),
        "spec": ("workload", "spec"),
        "parent": template[:-1],
        "template": template,
        "pod": (*template, "spec"),
        "container": (*template, "spec", "containers", 0),
        "service": ("service",),
        "beside": ("beside",),
    }
    start, *steps = dotted_path.split(".")
    path = list(starts[start])
    for step in steps:
        if step.isdigit():
            path.append(int(step))
        else:
            path.append(step)
    return tuple(path)


def _copy(value: object) -> Any:
    """Returns a deep copy in which no two places share an object."""
    return json.loads(json.dumps(value))


def _set(data: Any, path: Path, value: object) -> None:
    """Sets the field at the path, or removes it if the value is None. What is missing on the way is created."""
    for step in path[:-1]:
        if isinstance(step, int):
            if step == len(data):
                data.append(_copy(data[-1]))
            data = data[step]
        else:
            data = data.setdefault(step, {})
    if value is None:
        data.pop(path[-1], None)
    else:
        data[path[-1]] = value
