import json
from collections import deque
from collections.abc import Iterator
from functools import partial
from shutil import get_terminal_size

import click

from lwsboot.cli.stdout import is_a_terminal, write_output, write_styled
from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import is_dns_label
from lwsboot.core.base.wording import quoted
from lwsboot.core.option_values import duration
from lwsboot.tools.status import changes, json_output, text_output
from lwsboot.tools.status import watch as watching
from lwsboot.tools.status.api_client import ApiClient
from lwsboot.tools.status.connection import connect
from lwsboot.tools.status.discovery import Query, read_target
from lwsboot.tools.status.report import Report, look

_CLEAR = "\x1b[H\x1b[2J"
_WIDEST = 120


@click.command("status")
@click.argument("target", required=False, default="", metavar="[[KIND/]NAME]")
@click.option("-n", "--namespace", metavar="NAME", help="[default: the context's]")
@click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
@click.option("--context", metavar="NAME", help="Of the kubeconfig. [default: the current one]")
@click.option("--kubeconfig", metavar="FILE", help="[default: $KUBECONFIG, ~/.kube/config, or the pod's own account]")
@click.option("-w", "--watch", is_flag=True, help="Go on showing changes, and keep the first failure's log.")
@click.option("--wait", is_flag=True, help="End only once every group runs, or one is stuck or failing.")
@click.option(
    "--until",
    type=click.Choice(["running", "finished"], case_sensitive=False),
    help="What --wait waits for. `finished` waits for a job's end, through any retries. [default: running]",
)
@click.option(
    "--patience",
    default="10m",
    metavar="DURATION",
    help="A start in which nothing moves for so long is stuck; 0 is forever. [default: 10m]",
)
@click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "json"], case_sensitive=False),
    default="table",
    help="[default: table]",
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
    patience: str,
    output: str,
) -> None:
    """Say why a job in a cluster isn't running: the pod at fault, the cause and the remedy. It only reads.

    Exits 0 if every group runs or has finished, 1 if one is stuck or failing, 3 if one is still starting, and 2 if it
    can't find out.

    \b
      lwsboot status
      lwsboot status lws/llm -n serving --watch
      kubectl apply -f job.yaml && lwsboot status train --wait
      lwsboot status train --wait --until finished
    """
    kind, name = read_target(target)
    if namespace and not is_dns_label(namespace):
        raise Error(f"{quoted(namespace)} can't be a namespace's name", "Correct -n.")
    try:
        seconds = duration(patience)
    except ValueError as error:
        raise Error(f"--patience is {quoted(patience)}", f"Give {error}.") from None
    cluster = ApiClient(partial(connect, kubeconfig, context))
    query = Query(kind, name, None if all_namespaces else namespace or cluster.namespace)
    if watch or wait or until:
        reports = watching.reports(cluster, query, seconds)
        if until == "finished":
            reports = watching.until_finished(reports, seconds)
        elif wait or until:
            reports = watching.until_settled(reports)
        report = deque(_shown(reports, output) if watch else reports, maxlen=1)[0]
    else:
        report = look(cluster, query, seconds)
    if not watch and output == "json":
        write_output(json.dumps(json_output.of(report), indent=1) + "\n")
    elif not watch:
        write_styled(text_output.of(report, _width()))
    raise SystemExit(report.exit_code)


def _width() -> int:
    return min(get_terminal_size((_WIDEST, 0)).columns, _WIDEST)


def _shown(reports: Iterator[Report], output: str) -> Iterator[Report]:
    before = None
    for report in reports:
        news = changes.between(before, report, _width()) if before else text_output.of(report, _width())
        if output == "json":
            write_output(json.dumps(json_output.of(report)) + "\n" if news or not before else "")
        elif is_a_terminal():
            write_output(_CLEAR)
            write_styled(text_output.of(report, _width()))
        else:
            write_styled(news)
        before = report
        yield report
