import json
from collections.abc import Sequence
from itertools import chain, repeat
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
from lwsboot.tools.plan import overview
from lwsboot.tools.plan.admission import AdmissionResult, admit
from lwsboot.tools.plan.container_planner import PodPlan
from lwsboot.tools.plan.workload_plan import PlannedWorkload, plan_all, plan_workload
from lwsboot.tools.reporting import explanation, github, sarif, text
from lwsboot.tools.reporting.excerpts import Excerpts


def _explain(context: click.Context, _: click.Parameter, code: str | None) -> None:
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
    help="[default: table]",
)
@click.option("--pod", metavar="NAME", help="Show one pod's env, final command and wait.")
@click.option(
    "-n", "--namespace", default="default", metavar="NAME", help="For objects that name none. [default: default]"
)
@click.option("--ignore", multiple=True, metavar="CODE", help="Silence a finding. Repeatable, or comma-separated.")
@click.option("--strict", is_flag=True, help="Exit 1 on a warning too.")
@click.option("-v", "--verbose", is_flag=True, help="List what was checked, and what wasn't and why.")
@click.option(
    "--explain",
    metavar="CODE",
    is_eager=True,
    expose_value=False,
    callback=_explain,
    help="Explain a finding, with a broken and a mended example.",
)
def command(
    paths: tuple[str, ...],
    output: str,
    pod: str | None,
    namespace: str,
    ignore: tuple[str, ...],
    strict: bool = False,
    verbose: bool = False,
) -> None:
    """Dry run and lint: every pod's identity, env and command. Runs nothing; exits 1 if it finds an error.

    \b
      lwsboot plan job.yaml
      lwsboot plan manifests/ --pod vllm-0-1
      helm template my-chart | lwsboot plan - -o json
    """
    ignored = [code.strip() for codes in ignore for code in codes.split(",")]
    lint.check_codes(ignored)
    loaded = skipped_objects.load(paths, namespace)
    admitted = admit(loaded.objects, loaded.skipped)
    files = admitted.files_with_workloads
    for name in map(loading.display_name, paths):
        if not any(file == name or file.startswith(name.rstrip("/") + "/") for file in files):
            log.info("no-workload", f"{name} has no workload: no {kinds.in_words()}")
    planned = {"table": _write_picture, "json": _write_json_pods}.get(output, _plan_quietly)(admitted, pod)
    findings, checks = lint.findings(admitted, planned, ignored), coverage.checks(admitted, planned)
    if output == "json":
        _write_json_rest(admitted, findings, checks)
    elif output == "sarif":
        write_output(sarif.report(findings, checks))
    elif output == "github":
        write_output(github.report(findings, checks, verbose))
    elif findings or checks:
        write_styled(text.report(findings, checks, Excerpts(loaded.texts, loaded.objects), verbose))
    if any(strict or finding.severity == "error" for finding in findings):
        raise SystemExit(1)


def _find(admitted: AdmissionResult, name: str) -> tuple[list[PlannedWorkload], list[PodPlan]]:
    """The whole plan, and the containers of one pod."""
    chosen = []
    names: dict[str, None] = {}

    def look_at(each: PodPlan) -> None:
        names[each.pod.name] = None
        if each.pod.name == name:
            chosen.append(each)

    planned = plan_all(admitted, look_at)
    if not chosen:
        raise Error(f"the plan has no pod {quoted(name)}", f"It has: {some_of(list(names)) or 'none'}.")
    return planned, chosen


def _plan_quietly(admitted: AdmissionResult, pod: str | None) -> list[PlannedWorkload]:
    return _find(admitted, pod)[0] if pod else plan_all(admitted)


def _write_picture(admitted: AdmissionResult, pod: str | None) -> list[PlannedWorkload]:
    planned, chosen = _find(admitted, pod) if pod else ([], [])
    for each in chosen:
        write_output(overview.pod_text(each) + "\n")
    for workload in () if pod else admitted.workloads:
        summary = overview.Overview(workload, get_terminal_size((overview.WIDTH, 0)).columns)
        planned.append(plan_workload(workload, admitted.related, summary.add))
        write_output(summary.text() + "\n")
    return planned


def _write_json_pods(admitted: AdmissionResult, pod: str | None) -> list[PlannedWorkload]:
    """Pod by pod, since a large plan wouldn't fit in memory."""
    separators = chain(["\n"], repeat(",\n"))

    def write_pod(each: PodPlan) -> None:
        if each.launch:
            write_output(next(separators) + overview.pod_json(each, in_full=bool(pod)))

    planned, chosen = _find(admitted, pod) if pod else ([], [])
    write_output('{"version": 1,\n"pods": [')
    for each in chosen:
        write_pod(each)
    return planned if pod else plan_all(admitted, write_pod)


def _write_json_rest(admitted: AdmissionResult, findings: Sequence[Finding], checks: Sequence[CoverageCheck]) -> None:
    gangs = [
        {"namespace": workload.namespace, **group._asdict()}
        for workload in admitted.workloads
        for group in workload.additions.pod_groups()
    ]
    write_output(f'\n],\n"pod_groups": {json.dumps(gangs)},\n')
    for key, is_missed in (("checked", False), ("not_checked", True)):
        entries = [{**each._asdict(), "message": each.message} for each in checks if bool(each.reason) == is_missed]
        write_output(f'"{key}": {json.dumps(entries, indent=1)},\n')
    write_output(f'"findings": {json.dumps([finding._asdict() for finding in findings], indent=1)}}}\n')
