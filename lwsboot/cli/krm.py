"""The command `krm`, a Kustomize function. It reads a ResourceList from stdin and writes one to stdout."""

from collections.abc import Sequence

import click

from lwsboot.cli.stdout import write_output
from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import did_you_mean, quoted
from lwsboot.core.system import log
from lwsboot.tools import lint
from lwsboot.tools.inject import steps
from lwsboot.tools.inject.manifest_editor import ManifestEditor
from lwsboot.tools.manifest import editable, loading, yaml_parser
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.tree import FieldError, Node
from lwsboot.tools.plan.workload_plan import plan_all

_FIELDS_BY_KIND = {
    "Inject": ("image", "inImage", "only", "rollCall", "simplify", "watchdog", "stallAfter"),
    "Plan": ("ignore", "strict"),
}
_FILE = "<stdin>"
_MISSING_IMAGE_FIX = (
    "Build the lwsboot image, push it to where your cluster pulls from, and name it in `spec.image` of the Inject "
    "configuration. If the pods' own images have lwsboot, set `spec.inImage: true` instead."
)


@click.command("krm")
def command() -> None:
    """Run `inject` or `plan` as a Kustomize (KRM) function.

    Kustomize calls this command with a ResourceList on stdin, and reads the result from stdout. The `kind` of the
    function's configuration is Inject or Plan, and its `spec` holds the options.
    """
    text = loading.read("-")
    documents = yaml_parser.parse(text, _FILE)
    try:
        if len(documents) != 1 or documents[0]["kind"].text() != "ResourceList":
            raise Error("stdin is not a ResourceList", "Let Kustomize call this. For a manifest, use `lwsboot inject`.")
        config = documents[0]["functionConfig"]
        _check_fields(config)
        if config["kind"].text() == "Inject":
            _inject(text, config["spec"])
        else:
            _plan(text, config["spec"])
    except FieldError as error:
        raise Error(f"in the function's configuration, {error.cause}", error.fix) from None


def _check_fields(config: Node) -> None:
    """Raises Error if the function's configuration has an unknown kind or field."""
    kind = config["kind"].text()
    if kind not in _FIELDS_BY_KIND:
        raise FieldError(config["kind"], "Inject or Plan")
    known_fields = _FIELDS_BY_KIND[kind]
    for field in config["spec"].mapping():
        if field not in known_fields:
            cause = f"{kind} has no field {quoted(field)}{did_you_mean(field, known_fields)}"
            raise Error(cause, f"Its spec takes {', '.join(known_fields)}.")


def _inject(text: str, spec: Node) -> None:
    watchdog = "on" if spec["watchdog"].is_true() else "off"
    options = steps.InjectOptions(
        image=spec["image"].text() or None,
        only=spec["only"].texts(),
        roll_call=spec["rollCall"].is_true(True),
        in_image=spec["inImage"].is_true(),
        simplify=spec["simplify"].is_true(),
        watchdog=steps.watchdog_options(watchdog, spec["stallAfter"].text(), None),
    )
    write_output(steps.inject(text, _FILE, options, _MISSING_IMAGE_FIX))


def _plan(text: str, spec: Node) -> None:
    """Reports each finding twice, since Kustomize shows stderr and other runners read `results`."""
    ignored = spec["ignore"].texts()
    is_strict = spec["strict"].is_true()
    lint.check_codes(ignored)
    editor = ManifestEditor(text, _FILE)
    findings = lint.findings(editor.admitted, plan_all(editor.admitted), ignored)
    results = [_result(finding, editor.objects) for finding in findings]
    for result in results:
        reference = result["resourceRef"]
        log.warning("finding", f"{reference['kind']} {reference['name']}: {result['severity']}: {result['message']}")
    if results:
        editable.sequence(editor.first_document, "results").extend(results)
    write_output(editor.result())
    if any(is_strict or finding.severity == "error" for finding in findings):
        raise SystemExit(1)


def _result(finding: Finding, objects: Sequence[loading.KubeObject]) -> Data:
    """Returns an entry of `results`. It names the object, since the line is in a stream that the user never sees."""
    source = _object_at(finding.line, objects)
    return {
        "message": f"{finding.message} [{finding.code}]. {finding.fix.splitlines()[0]}",
        "severity": finding.severity,
        "resourceRef": {"apiVersion": source.node["apiVersion"].text(), "kind": source.kind, "name": source.name},
    }


def _object_at(line: int, objects: Sequence[loading.KubeObject]) -> loading.KubeObject:
    """Returns the last object that starts at or before this line, or else the first."""
    for source in reversed(objects):
        if source.node.line <= line:
            return source
    return objects[0]
