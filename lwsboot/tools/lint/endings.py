"""Rules for a job that has done its work, and then never ends or keeps its accelerators."""

import re
from collections.abc import Iterator

from lwsboot.core import frameworks
from lwsboot.core.command.shell_scripts import never_ends
from lwsboot.core.model.command import Call
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import MAIN, MOUNTS, Example
from lwsboot.tools.manifest.containers import accelerators
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan.container import Container, PlannedContainer

_DAEMONS = ("tensorboard", "fluent-bit", "fluentd", "nginx", "dcgm-exporter", "redis-server", "cloud-sql-proxy")
_STOPS_OTHERS = re.compile(r"\b(pkill|killall|kill|shutdown)\b|quitquitquit|kubectl +delete")

# These are for the examples.
_HELPER = {"name": "logs", "image": "busybox:1", "command": ["tail", "-F", "/logs/train.log"]}
_SERVER = {"name": "tensorflow", "image": "my-image:1", "resources": {"limits": {"nvidia.com/gpu": 1}}}


@rule(
    "helper-never-ends",
    "warning",
    Workload,
    "Another container keeps running after the job's main container has finished, so the pod never completes",
    "Make that container a sidecar: move it to `initContainers`, and give it `restartPolicy: Always`",
    Example(
        "JobSet",
        "pod.containers",
        [{**MAIN, "volumeMounts": MOUNTS}, _HELPER],
        [{**MAIN, "volumeMounts": MOUNTS}],
    ),
)
def helper_never_ends(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports an ordinary container that never ends, in a pod whose end the job waits for."""
    for template in workload.templates():
        nodes = list(template.spec["containers"])
        if len(nodes) < 2 or not containers or not workload.restarts.must_complete(template):
            continue
        in_pod = [Container(workload, template, node, containers[0].related) for node in nodes]
        ending = [container for container in in_pod if not _runs_for_ever(container)]
        if not ending or any(map(_may_stop_others, ending)):
            continue
        for helper in in_pod:
            does_the_work = helper.launchers or helper.mode or helper.is_wired or accelerators(helper.node)
            if helper not in ending and not does_the_work:
                yield Problem(
                    helper.node["name"],
                    f"the container {helper.name} never ends, so the pod doesn't complete when {ending[0].name} has "
                    "finished",
                    "Make it a sidecar: move it to `initContainers`, and give it `restartPolicy: Always`.",
                )


def _runs_for_ever(container: Container) -> bool:
    """Returns whether the command shows that the container ends only when it is stopped."""
    command = container.parsed_command
    if command.is_endless:
        return True
    if command.problem or not command.calls:
        return False
    last = command.calls[-1]
    if last.repeated or last.in_background or last.is_captured or last.is_wrapped:  # A wrapper may set a timeout.
        return False
    return never_ends(last) or _is_a_daemon(last)


def _is_a_daemon(call: Call) -> bool:
    options = " ".join(call.arguments)
    if call.program == "tail":
        follows = re.search(r"(^| )(-[a-z]*[fF]|--follow)", options) is not None
        return follows and "--pid" not in options and not call.is_piped
    if call.program == "sshd":
        return re.search(r"(^| )-[a-z]*D", options) is not None
    return call.program in _DAEMONS


def _may_stop_others(container: Container) -> bool:
    texts = [*container.node.all_texts(), *(file.text() for file in container.files.values())]
    shares_processes = container.template.spec["shareProcessNamespace"].is_true()
    return shares_processes or any(map(_STOPS_OTHERS.search, texts))


@rule(
    "restarts-when-done",
    "warning",
    Workload,
    "A restart policy starts a pod again after it has succeeded, so the job never completes",
    "Set `restartPolicy` to `Never` or `OnFailure`. In a Volcano Job's `policies`, don't restart on the event `*`",
    Example("Volcano Job", "pod.restartPolicy", None, "Never"),
)
def restarts_when_done(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a setting by which a pod that has finished its work runs it again."""
    for container in containers:
        template = container.template
        setting = workload.restarts.restart_after_success(template)
        if setting and workload.restarts.must_complete(template) and _has_work_that_ends(container):
            node, fix = setting
            message = f"a pod of {template.title} that has succeeded is started again, so the job never completes"
            yield Problem(node, message, fix)


def _has_work_that_ends(container: PlannedContainer) -> bool:
    """Returns whether the file shows a training job, and not a server or a pod that is kept for a login."""
    if _runs_for_ever(container) or not container.meets_peers:
        return False
    used_frameworks = [framework for launch in container.launches for framework in frameworks.of(launch)]
    only_joins_ray = container.launchers.keys() == {"ray"}
    return not only_joins_ray and not any(framework.serves for framework in used_frameworks)


@rule(
    "servers-outlive-job",
    "warning",
    Workload,
    "Parameter servers or MPI workers keep running after the work is done, and still occupy their accelerators",
    "Have the controller stop them, with Kubeflow's `runPolicy.cleanPodPolicy: Running`, a JobSet's `successPolicy`, "
    "or Volcano's action `CompleteJob`",
    Example(
        "TFJob",
        "spec.runPolicy",
        None,
        {"cleanPodPolicy": "Running"},
        {
            "container.command": ["python", "train.py"],
            "spec.tfReplicaSpecs.PS": {"replicas": 1, "template": {"spec": {"containers": [_SERVER]}}},
        },
    ),
)
def servers_outlive_job(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports pods with accelerators that only serve the others, and that nothing stops."""
    servers = [container for container in containers if _only_serves(container)]
    workers = [container for container in containers if container not in servers and not _runs_for_ever(container)]
    if not workers:
        return
    for server in servers:
        template = server.template
        setting = workload.restarts.setting_that_keeps_running(template)
        has_accelerators = any(map(accelerators, template.spec["containers"]))
        if setting and has_accelerators and not any(worker.template.title == template.title for worker in workers):
            node, fix = setting
            message = f"the pods of {template.title} keep running after the work is done, and keep their accelerators"
            yield Problem(node, message, fix)
            return


def _only_serves(container: PlannedContainer) -> bool:
    calls = container.parsed_command.calls
    runs_sshd = any(call.program == "sshd" for call in calls) and _runs_for_ever(container) and not container.launchers
    is_a_parameter_server = container.template.title == "ps" and container.is_wired
    return container.template.is_mpi_worker or runs_sshd or is_a_parameter_server
