"""A rule's broken and mended manifests, each of which is a small valid one with a few fields changed."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from lwsboot.tools.manifest import kinds, loading, yaml_parser
from lwsboot.tools.manifest.editable import dump
from lwsboot.tools.manifest.kinds.contract.data import Data, Path
from lwsboot.tools.manifest.kinds.contract.kind import Sample

_NAME = "demo"
_FILES = [{"path": name, "fieldRef": {"fieldPath": f"metadata.{name}"}} for name in ("labels", "annotations")]
MOUNTS = [{"name": "podinfo", "mountPath": "/etc/podinfo"}]
VOLUMES = [{"name": "podinfo", "downwardAPI": {"items": _FILES}}]
POLICY = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "peers"}}
HTTP_PROBE = {"httpGet": {"path": "/health", "port": 8000}}


def lwsboot(line: str) -> list[str]:
    return ["lwsboot", "run", *line.split()]


def service(name: str, **spec: object) -> Data:
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


MAIN = {"name": "main", "image": "my-image:1", "command": lwsboot("--size 2 -- torchrun train.py")}
_POD_SPEC = {
    "containers": [{**MAIN, "volumeMounts": MOUNTS}],
    "volumes": VOLUMES,
}
_SAMPLE = Sample(_NAME, 2, _POD_SPEC)
_HEADLESS = service(_NAME, clusterIP="None", publishNotReadyAddresses=True, selector={"app": _NAME})
TEMPLATE = _SAMPLE.template()


class Example(NamedTuple):
    """The valid manifest has two pods that run torchrun under lwsboot.

    A path starts at the workload's `metadata` or `spec`; at its first pod `template`, that one's `pod` spec or
    `container`, or what holds it (`parent`); or at its `service`, or another object `beside` it. A place past a list's
    end copies the last item. None removes a field.
    """

    kind: str
    path: str
    broken: object
    mended: object
    in_both: Mapping[str, object] = {}

    def broken_manifest(self) -> str:
        return self._manifest(self.broken)

    def mended_manifest(self) -> str:
        return self._manifest(self.mended)

    def _manifest(self, value: object) -> str:
        kind = next(each for each in kinds.KINDS if each.label == self.kind)
        text = json.dumps(kind.sample(_SAMPLE))
        workload = kinds.expand(next(loading.objects(yaml_parser.parse(text, _NAME))))[0]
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
        objects = {"workload": json.loads(text)} | ({} if workload.dns.makes_service else {"service": _copy(_HEADLESS)})
        for path, change in {**self.in_both, self.path: value}.items():
            start, *steps = path.split(".")
            _set(objects, (*starts[start], *(int(step) if step.isdigit() else step for step in steps)), _copy(change))
        return "---\n".join(map(dump, objects.values()))


def commands(broken: str, mended: str, kind: str = "LeaderWorkerSet") -> Example:
    """Two lines for `lwsboot run`."""
    return Example(kind, "container.command", lwsboot(broken), lwsboot(mended))


def _copy(value: object) -> Any:
    return json.loads(json.dumps(value))


def _set(data: Any, path: Path, value: object) -> None:
    for step in path[:-1]:
        if step == len(data):
            data.append(_copy(data[-1]))
        data = data[step] if isinstance(step, int) else data.setdefault(step, {})
    if value is None:
        data.pop(path[-1], None)
    else:
        data[path[-1]] = value
