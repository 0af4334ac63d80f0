"""Decides which workload `local` runs: one from a file, or one that is generated for `--size N`."""

import json

from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import some_of
from lwsboot.tools import lint
from lwsboot.tools.manifest import kinds, loading, yaml_parser
from lwsboot.tools.manifest.admission.checks import UNPLANNABLE
from lwsboot.tools.manifest.kinds.contract.kind import Sample
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan.admission import AdmissionResult

_KIND_BY_CONTROLLER = {kind.controller: kind for kind in kinds.KINDS if kind.controller}
CONTROLLERS = tuple(_KIND_BY_CONTROLLER)
DEFAULT_CONTROLLER = CONTROLLERS[0]


def generate_manifest(
    controller: str, size: int, subgroup_size: int | None, subgroup_policy: str | None
) -> list[loading.KubeObject]:
    """Returns the objects of a manifest for `--size N`, so that it goes through the same code as a file."""
    kind = _KIND_BY_CONTROLLER[controller]
    if subgroup_size and not kind.has_subgroups:
        raise Error(f"a {controller} has no subgroups", "Remove --controller or --subgroup-size.")
    pod_spec = {"containers": [{"name": "main", "image": "none"}]}
    text = json.dumps(kind.sample(Sample("local", size, pod_spec, subgroup_size, subgroup_policy)))
    return list(loading.objects(yaml_parser.parse(text, "--size")))


def choose(admitted: AdmissionResult, name: str | None) -> Workload:
    """Returns the workload with this name, or the only one. Raises Error unless exactly one matches."""
    matches = admitted.workloads
    if name is not None:
        matches = [workload for workload in matches if name in (workload.name, workload.source.name)]
    if not matches:
        _raise_admission_error(admitted)
    if len(matches) != 1:
        names = some_of([workload.name for workload in admitted.workloads], limit=12) or "none"
        raise Error(
            f"`local` runs one workload, and {len(matches)} match", f"Choose with --only. The file has: {names}."
        )
    return matches[0]


def _raise_admission_error(admitted: AdmissionResult) -> None:
    """Raises the manifest's error, if it has any. One that keeps a workload from being planned goes first."""
    errors = [finding for finding in lint.findings(admitted, ()) if finding.severity == "error"]
    blocking_errors = [error for error in errors if error.code in UNPLANNABLE]
    if errors:
        first = (blocking_errors or errors)[0]
        raise Error(first.message, first.fix)
