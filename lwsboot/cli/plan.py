"""The command `plan`, a dry run and lint of manifests."""

import gc
import json
from collections.abc import Sequence
from shutil import get_terminal_size

import click

from lwsboot.cli.stdout import write_output, write_styled
from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import quoted, some_of
from lwsboot.core.system import log
from lwsboot.tools import lint
from lwsboot.tools.lint import coverage
from lwsboot.tools.lint.coverage import CoverageCheck
from lwsboot.tools.manifest import kinds, loading, skipped_objects
from lwsboot.tools.manifest.findings import Finding
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.skipped_objects import LoadedFiles
from lwsboot.tools.plan import overview
from lwsboot.tools.plan.admission import AdmissionResult, admit_with_placeholders
from lwsboot.tools.plan.container_planner import PodPlan
from lwsboot.tools.plan.workload_plan import PlannedWorkload, PodCallback, plan_all, plan_workload
from lwsboot.tools.reporting import explanation, github, sarif, text
from lwsboot.tools.reporting.excerpts import Excerpts


def _explain(context: click.Context, _: click.Parameter, code: str | None) -> None:
    """Handles --explain, which ends the command before click asks for a FILE."""
    if code is not None and not context.resilient_parsing:
        lint.check_codes([code])
        write_styled(explanation.explain(lint.RULES[code]))
        context.exit()


@click.command("plan")
@click.argument("paths", nargs=-1, required=True, metavar="FILE...", type=click.Path(readable=False, allow_dash=True))
@click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "json", "sarif", "github"], case_sensitive=False),
    default="table",
    help="The output format. `sarif` is for code scanning, and `github` annotates a pull request. [default: table]",
)
@click.option(
    "--pod",
    metavar="NAME",
    help="Show this pod's rank, environment variables and final command, and what it waits for.",
)
@click.option(
    "-n",
    "--namespace",
    default="default",
    metavar="NAME",
    help="The namespace for objects that don't specify one. [default: default]",
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="CODE",
    help="Don't report findings with this code. You can repeat this option, or separate codes with commas.",
)
@click.option("--strict", is_flag=True, help="Exit with 1 for warnings as well as errors.")
@click.option("--allow-empty", is_flag=True, help="Accept empty input, which is otherwise an error.")
@click.option("-v", "--verbose", is_flag=True, help="List what was checked, and what couldn't be checked and why.")
@click.option(
    "--explain",
    metavar="CODE",
    is_eager=True,
    expose_value=False,
    callback=_explain,
    help="Explain the finding with this code, and show a broken and a fixed manifest.",
)
def command(
    paths: tuple[str, ...],
    output: str,
    pod: str | None,
    namespace: str,
    ignore: tuple[str, ...],
    strict: bool = False,
    allow_empty: bool = False,
    verbose: bool = False,
) -> None:
    """Check manifests, and show what each pod would run.

    FILE is a file, a directory, or - for stdin. This runs nothing and needs no cluster. It reports each problem as a
    finding, which is an error or a warning with a code in brackets. It exits with 1 if it finds an error, and with 2 if
    it can't read the input.

    \b
      lwsboot plan job.yaml
      lwsboot plan manifests/ --pod vllm-0-1
      helm template my-chart | lwsboot plan - -o json
    """
    gc.set_threshold(200_000)  # A plan makes millions of objects, and hardly any cycles.
    ignored = _split_codes(ignore)
    lint.check_codes(ignored)
    loaded = skipped_objects.load(paths, namespace)
    if not allow_empty:
        _refuse_empty_input(paths, loaded)
    admitted = admit_with_placeholders(loaded.objects, loaded.skipped)
    _log_paths_without_workloads(paths, admitted)
    lint.warn_of_unknown_codes(loaded.objects)
    planned = _plan_and_write_pods(admitted, pod, output)

    findings = lint.findings(admitted, planned, ignored)
    checks = coverage.checks(admitted, planned)
    if output == "json":
        _finish_json(admitted, findings, checks)
    elif output == "sarif":
        write_output(sarif.report(findings, checks))
    elif output == "github":
        write_output(github.report(findings, checks, verbose))
    elif findings or checks:
        write_styled(text.report(findings, checks, Excerpts(loaded.texts, loaded.whole_objects()), verbose))
    if any(strict or finding.severity == "error" for finding in findings):
        raise SystemExit(1)


def _split_codes(values: Sequence[str]) -> list[str]:
    """Returns the codes in the values of --ignore, each of which may be a comma-separated list."""
    codes = []
    for value in values:
        codes += [code.strip() for code in value.split(",")]
    return codes


def _refuse_empty_input(paths: Sequence[str], loaded: LoadedFiles) -> None:
    """Raises Error for what a failed `helm template` or `kustomize build` leaves in a pipe or in a file."""
    fix = "Check that the command which makes the manifests has succeeded. If nothing is wrong, add --allow-empty."
    stdin = loading.display_name("-")
    files_read = {source.node.file for source in loaded.objects} | {item.file for item in loaded.skipped}
    if "-" in paths and stdin not in files_read:
        raise Error("stdin has no Kubernetes object, so there is nothing to check", fix)
    if not any(text.strip() for text in loaded.texts.values()):
        raise Error(f"there is nothing to check in {some_of(list(paths))}", fix)


def _log_paths_without_workloads(paths: Sequence[str], admitted: AdmissionResult) -> None:
    files = admitted.files_with_workloads
    for path in paths:
        name = loading.display_name(path)
        as_directory = name.rstrip("/") + "/"
        if not any(file == name or file.startswith(as_directory) for file in files):
            log.info("no-workload", f"{name} has no workload: no {kinds.in_words()}")


def _plan_and_write_pods(admitted: AdmissionResult, pod: str | None, output: str) -> list[PlannedWorkload]:
    """Plans every workload, and writes all pods or the chosen one, if the output format shows pods."""
    if pod:
        return _plan_and_write_one_pod(admitted, pod, output)
    if output == "table":
        return [_plan_and_write_overview(workload, admitted) for workload in admitted.workloads]
    if output == "json":
        return plan_all(admitted, _start_json(in_full=False))
    return plan_all(admitted)


def _plan_and_write_overview(workload: Workload, admitted: AdmissionResult) -> PlannedWorkload:
    summary = overview.Overview(workload, get_terminal_size((overview.WIDTH, 0)).columns)
    planned = plan_workload(workload, admitted.related, summary=summary)
    write_output(summary.text() + "\n")
    return planned


def _plan_and_write_one_pod(admitted: AdmissionResult, name: str, output: str) -> list[PlannedWorkload]:
    """Plans every workload, and writes only the containers of this pod. Raises Error if there is no such pod."""
    matches = []
    pod_names: dict[str, None] = {}  # This is an ordered set.

    def collect(pod_plan: PodPlan) -> None:
        pod_names[pod_plan.pod.name] = None
        if pod_plan.pod.name == name:
            matches.append(pod_plan)

    planned = plan_all(admitted, collect)
    if not matches:
        raise Error(f"the plan has no pod {quoted(name)}", f"It has: {some_of(list(pod_names)) or 'none'}.")
    if output == "table":
        for pod_plan in matches:
            write_output(overview.pod_text(pod_plan) + "\n")
    elif output == "json":
        write_pod = _start_json(in_full=True)
        for pod_plan in matches:
            write_pod(pod_plan)
    return planned


def _start_json(in_full: bool) -> PodCallback:
    """Writes the start of the JSON document, and returns a function that adds one pod to it.

    The pods are written one by one, since a large plan wouldn't fit in memory.
    """
    write_output('{"version": 1,\n"pods": [')
    separator = "\n"

    def write_pod(pod_plan: PodPlan) -> None:
        nonlocal separator
        if pod_plan.launch:
            write_output(separator + overview.pod_json(pod_plan, in_full))
            separator = ",\n"

    return write_pod


def _finish_json(admitted: AdmissionResult, findings: Sequence[Finding], checks: Sequence[CoverageCheck]) -> None:
    """Writes all that follows the pods in the JSON document."""
    pod_groups = []
    for workload in admitted.workloads:
        for group in workload.additions.pod_groups():
            pod_groups.append({"namespace": workload.namespace, **group._asdict()})
    write_output(f'\n],\n"pod_groups": {json.dumps(pod_groups)},\n')
    _write_json_checks("checked", [check for check in checks if not check.reason])
    _write_json_checks("not_checked", [check for check in checks if check.reason])
    entries = [finding._asdict() for finding in findings]
    write_output(f'"findings": {json.dumps(entries, indent=1)}}}\n')


def _write_json_checks(key: str, checks: Sequence[CoverageCheck]) -> None:
    entries = [{**check._asdict(), "message": check.message} for check in checks]
    write_output(f'"{key}": {json.dumps(entries, indent=1)},\n')
