"""lwsboot as a function of Kustomize: a ResourceList on stdin, and one on stdout."""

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

_FIELDS = {"Inject": ("image", "inImage", "only", "rollCall", "simplify"), "Plan": ("ignore", "strict")}
_FILE = "<stdin>"


@click.command("krm")
def command() -> None:
    """Run as a Kustomize function. The kind of its configuration is Inject or Plan."""
    text = loading.read("-")
    documents = yaml_parser.parse(text, _FILE)
    try:
        if len(documents) != 1 or documents[0]["kind"].text() != "ResourceList":
            raise Error("stdin is no ResourceList", "Let Kustomize call this. For a manifest, use `lwsboot inject`.")
        config = documents[0]["functionConfig"]
        _check_fields(config)
        (_inject if config["kind"].text() == "Inject" else _plan)(text, config["spec"])
    except FieldError as error:
        raise Error(f"in the function's configuration, {error.cause}", error.fix) from None


def _check_fields(config: Node) -> None:
    if (known := _FIELDS.get(config["kind"].text())) is None:
        raise FieldError(config["kind"], "Inject or Plan")
    for key in (each for each in config["spec"].mapping() if each not in known):
        cause = f"{config['kind'].text()} has no field {quoted(key)}{did_you_mean(key, known)}"
        raise Error(cause, f"Its spec takes {', '.join(known)}.")


def _inject(text: str, spec: Node) -> None:
    choices = steps.InjectOptions(
        image=spec["image"].text() or None,
        only=spec["only"].texts(),
        roll_call=spec["rollCall"].is_true(True),
        in_image=spec["inImage"].is_true(),
        simplify=spec["simplify"].is_true(),
    )
    write_output(steps.inject(text, _FILE, choices))


def _plan(text: str, spec: Node) -> None:
    """Kustomize shows stderr, and other runners read `results`."""
    ignored, is_strict = spec["ignore"].texts(), spec["strict"].is_true()
    lint.check_codes(ignored)
    editor = ManifestEditor(text, _FILE)
    findings = lint.findings(editor.admitted, plan_all(editor.admitted), ignored)
    results = [_result(each, editor) for each in findings]
    for result in results:
        reference = result["resourceRef"]
        log.warning("finding", f"{reference['kind']} {reference['name']}: {result['severity']}: {result['message']}")
    if results:
        editable.sequence(editor.first_document, "results").extend(results)
    write_output(editor.result())
    if any(is_strict or each.severity == "error" for each in findings):
        raise SystemExit(1)


def _result(finding: Finding, editor: ManifestEditor) -> Data:
    """Its line is one of the stream, which the user never sees."""
    first, *others = editor.objects
    source = next((each for each in reversed(others) if each.node.line <= finding.line), first)
    return {
        "message": f"{finding.message} [{finding.code}]. {finding.fix.splitlines()[0]}",
        "severity": finding.severity,
        "resourceRef": {"apiVersion": source.node["apiVersion"].text(), "kind": source.kind, "name": source.name},
    }
