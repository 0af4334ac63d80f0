"""The command `monitor`, which keeps the cause of each failure after its pods are gone."""

import os
import signal
import threading
from functools import partial

import click

from lwsboot.cli import cluster_options
from lwsboot.core.base.errors import Error
from lwsboot.core.system import log
from lwsboot.tools.status.connection import connect


@click.command("monitor")
@cluster_options.namespace
@cluster_options.all_namespaces
@cluster_options.connection
@cluster_options.patience
@click.option(
    "--metrics-port",
    type=click.IntRange(0, 65535),
    default=9903,
    metavar="N",
    help="The port that serves /metrics. 0 turns the metrics off. [default: 9903]",
)
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="The format of the log on stderr. [default: text]",
)
def command(
    namespace: str | None,
    all_namespaces: bool,
    context: str | None,
    kubeconfig: str | None,
    patience: float,
    metrics_port: int,
    log_format: str,
) -> None:
    """Watch the jobs in a cluster and record their failures.

    It writes an Incident object and an Event whenever a job fails, hangs or gets stuck while starting. `lwsboot status`
    then shows the incidents, even after the pods are gone. The monitor changes no workload. It is meant to run as a
    Deployment, from the Helm chart in integrations/monitor.
    """
    log.use_format(log_format)
    try:
        from lwsboot.tools.monitor.client import MonitorClient
        from lwsboot.tools.monitor.loop import Monitor
        from lwsboot.tools.monitor.metrics import Metrics
    except ImportError:
        fix = "Install the extra `monitor`, or build the image with --build-arg 'EXTRAS=[monitor]'."
        raise Error("`monitor` needs prometheus_client", fix) from None
    client = MonitorClient(partial(connect, kubeconfig, context))
    metrics = Metrics()
    if metrics_port:
        metrics.serve(metrics_port)
    monitor = Monitor(client, None if all_namespaces else namespace or client.namespace, patience, metrics)
    for number in (signal.SIGTERM, signal.SIGINT):
        # The handler may interrupt the main thread while that holds the event's lock.
        signal.signal(number, lambda _number, _frame: threading.Thread(target=monitor.stopping.set).start())
    threading.excepthook = _end_process
    monitor.run()
    os._exit(0)  # A thread may be in the middle of a log, and Python would wait for it.


def _end_process(failure: threading.ExceptHookArgs) -> None:
    """Without one of its threads the monitor would miss incidents in silence. The kubelet starts it again."""
    log.failure(Error(f"a thread of the monitor has failed with {failure.exc_type.__name__}", "Please report that."))
    os._exit(1)
