"""The command `status`, which says why a job in a cluster isn't running."""

import json
from collections import deque
from collections.abc import Iterator
from functools import partial
from shutil import get_terminal_size

import click

from lwsboot.cli import cluster_options
from lwsboot.cli.stdout import is_a_terminal, write_output, write_styled
from lwsboot.tools.status import changes, json_output, text_output
from lwsboot.tools.status import watch as watching
from lwsboot.tools.status.api_client import ApiClient
from lwsboot.tools.status.connection import connect
from lwsboot.tools.status.discovery import Query, read_target
from lwsboot.tools.status.report import Report, look

_CLEAR_SCREEN = "\x1b[H\x1b[2J"
_MAX_WIDTH = 120


@click.command("status")
@click.argument("target", required=False, default="", metavar="[[KIND/]NAME]")
@cluster_options.namespace
@cluster_options.all_namespaces
@cluster_options.connection
@click.option(
    "-w",
    "--watch",
    is_flag=True,
    help="Keep showing changes, and keep the log of the first failure even if its pod is replaced.",
)
@click.option("--wait", is_flag=True, help="Wait until every group is running, or one is stuck or failing.")
@click.option(
    "--until",
    type=click.Choice(["running", "finished"], case_sensitive=False),
    help="The state that --wait waits for. `finished` waits until the job ends, including any retries. [default: "
    "running]",
)
@cluster_options.patience
@click.option(
    "--history",
    is_flag=True,
    help="Show all incidents that `lwsboot monitor` has recorded, including those of deleted jobs.",
)
@click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "json"], case_sensitive=False),
    default="table",
    help="The output format. [default: table]",
)
def command(
    target: str,
    namespace: str | None,
    all_namespaces: bool,
    context: str | None,
    kubeconfig: str | None,
    watch: bool,
    wait: bool,
    until: str | None,
    patience: float,
    history: bool,
    output: str,
) -> None:
    """Explain why a job in a cluster isn't running.

    For each group of pods that work together, it names the pod at fault, the cause and the fix. Without NAME, it shows
    all multi-pod jobs in the namespace. It changes nothing in the cluster.

    It exits with 0 if every group is running or has finished, with 1 if one is stuck or failing, with 3 if one is still
    starting, and with 2 if it can't determine the state.

    \b
      lwsboot status
      lwsboot status lws/llm -n serving --watch
      kubectl apply -f job.yaml && lwsboot status train --wait
      lwsboot status train --wait --until finished
      lwsboot status train --history
    """
    kind, name = read_target(target)
    cluster = ApiClient(partial(connect, kubeconfig, context))
    if all_namespaces:
        namespace = None
    elif not namespace:
        namespace = cluster.namespace
    query = Query(kind, name, namespace)

    if watch or wait or until:
        reports = watching.reports(cluster, query, patience, all_incidents=history)
        if until == "finished":
            reports = watching.until_finished(reports, patience)
        elif wait or until:
            reports = watching.until_settled(reports)
        if watch:
            reports = _show_each(reports, output)
        else:
            reports = watching.logging_causes(reports)
        report = deque(reports, maxlen=1)[0]  # This runs through the reports, and keeps only the last.
    else:
        report = look(cluster, query, patience, all_incidents=history)
    if not watch:
        _write_report(report, output)
    raise SystemExit(report.exit_code)


def _width() -> int:
    return min(get_terminal_size((_MAX_WIDTH, 0)).columns, _MAX_WIDTH)


def _write_report(report: Report, output: str) -> None:
    if output == "json":
        write_output(json.dumps(json_output.as_json(report), indent=1) + "\n")
    else:
        write_styled(text_output.as_text(report, _width()))


def _show_each(reports: Iterator[Report], output: str) -> Iterator[Report]:
    """Yields each report once it has been shown."""
    previous = None
    for report in reports:
        _write_update(previous, report, output)
        previous = report
        yield report


def _write_update(previous: Report | None, report: Report, output: str) -> None:
    """Writes a line of JSON if anything has changed, or redraws a terminal, or else writes only the changes."""
    update = _describe_update(previous, report)
    if output == "json":
        if update or previous is None:
            write_output(json.dumps(json_output.as_json(report)) + "\n")
    elif is_a_terminal():
        write_output(_CLEAR_SCREEN)
        write_styled(text_output.as_text(report, _width()))
    else:
        write_styled(update)


def _describe_update(previous: Report | None, report: Report) -> str:
    """Returns the first report in full, and of a later one only what has changed."""
    if previous is None:
        return text_output.as_text(report, _width())
    return changes.between(previous, report, _width())
