"""Rules on mistakes that are easy to make with Volcano's and Kubeflow's operators."""

import re
from collections.abc import Iterator

from lwsboot.core import frameworks
from lwsboot.core.base.errors import ConflictError
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.base.wording import counted
from lwsboot.core.controllers.volcano import SVC_PLUGIN
from lwsboot.core.model.launch import Launch
from lwsboot.tools.lint import container_names, positions
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.deadlocks import deadlock, launches_that_may_meet, may_meet, need_names
from lwsboot.tools.lint.examples import HTTP_PROBE, Example, lwsboot
from lwsboot.tools.lint.unready_pods import Answer, needs_peers_to_be_ready
from lwsboot.tools.manifest import containers as container_fields
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.kubeflow import KubeflowJob
from lwsboot.tools.manifest.kinds.pytorchjob import PyTorchJob
from lwsboot.tools.manifest.kinds.tasks import TaskJob
from lwsboot.tools.manifest.kinds.trainjob.workload import TrainJob
from lwsboot.tools.manifest.kinds.volcano.plugins import FILES
from lwsboot.tools.manifest.kinds.volcano.workload import VolcanoJob
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer

_VOLCANO = "Volcano Job"
_HOST_LIST_VARIABLES = r"\bVC_[A-Z0-9_]+_(?:HOSTS|NUM)\b"
_INDEX_VARIABLES = r"\bV[CK]_TASK_INDEX\b"
_ADD_SVC = f"Add `{SVC_PLUGIN}` to the Job's `plugins`."


@rule(
    "volcano-plugin",
    "error",
    VolcanoJob,
    "The pods need DNS names, files or variables from a Volcano plugin that isn't enabled",
    'Add `svc: ["--publish-not-ready-addresses=true"]` to `spec.plugins` for DNS names and host lists, or `env: []` '
    "for the task index",
    Example(_VOLCANO, "spec.plugins", None, {"svc": []}),
)
def volcano_plugin(job: VolcanoJob, containers: Containers) -> Iterator[Problem]:
    """Reports pods that need files, variables or DNS names from a Volcano plugin that is off."""
    uses = list(_uses_of_missing_plugins(job, containers))
    yield from uses
    if "svc" in job.plugins:
        return
    if not uses and (container := next(need_names(containers), None)):
        message = "without the svc plugin the pods have no DNS names"
        yield deadlock(container, job.spec["plugins"], message, _ADD_SVC, is_about_names=True)
    elif job.count() > 1 and any(_lwsboot_finds_no_group(container) for container in containers):
        message = "without the svc plugin the pods have no DNS names, so lwsboot can't make them one job"
        yield Problem(job.spec["plugins"], message, _ADD_SVC)


def _uses_of_missing_plugins(job: VolcanoJob, containers: Containers) -> Iterator[Problem]:
    if "svc" not in job.plugins:
        yield from _uses(containers, re.escape(FILES), "the svc plugin", _ADD_SVC)
    if not job.plugins.lists_hosts_in_env:
        yield from _uses(containers, _HOST_LIST_VARIABLES, "the svc plugin, with its variables on,", _ADD_SVC)
    if "env" not in job.plugins:
        yield from _uses(containers, _INDEX_VARIABLES, "the env plugin", "Add `env: []` to the Job's `plugins`.")


def _uses(containers: Containers, pattern: str, plugin: str, fix: str) -> Iterator[Problem]:
    """Yields a Problem for each container that uses a path or variable that matches the pattern."""
    for container in containers:
        if use := _first_use(container, pattern):
            node, name = use
            yield Problem(node, f"only {plugin} gives the pods {name}", fix, is_certain=not container.unseen_env)


def _first_use(container: PlannedContainer, pattern: str) -> tuple[Node, str] | None:
    """Returns the place and text of the first match that the container neither defines itself nor gives a default."""
    node = container.node
    scripts = [container.files[path] for path in container.parsed_command.files]
    texts = [*node["command"], *node["args"], *(entry["value"] for entry in node["env"]), *scripts]
    env_names = {entry["name"].text() for entry in node["env"]}
    for text in texts:
        for match in re.finditer(rf"({pattern})(?!:?[-=+])", text.text()):
            name = match[1]
            is_defined = name in env_names or any(f"{name}=" in other.text() for other in texts)
            if not is_defined:
                return text.find_word(name) or text, name
    return None


def _lwsboot_finds_no_group(container: PlannedContainer) -> bool:
    if not container.mode:
        return False
    if "unknown-group" in container.notes:
        return True
    return container.failure is not None and container.failure.error.code in ("no-subdomain", "no-svc-plugin")


@rule(
    "min-available",
    "warning",
    TaskJob,
    "`minAvailable` is lower than the number of pods that must run together. Some pods may then start and occupy "
    "accelerators while the others can't be scheduled",
    "Remove `minAvailable`, or set it to the number of pods that must run together",
    Example(_VOLCANO, "spec.minAvailable", 1, 2),
)
def min_available(job: TaskJob, containers: Containers) -> Iterator[Problem]:
    """Reports a gang that is smaller than the number of pods that must meet."""
    needed = _pods_needed_at_start(job, containers)
    gang = job.min_available()
    if not gang:
        return
    field, minimum = gang
    if minimum < needed:
        message = f"the job may start with only {counted(minimum, 'pod')}, though {needed} must run together"
        yield Problem(field, message, f"Remove minAvailable, or make it {needed}.")


def _pods_needed_at_start(job: TaskJob, containers: Containers) -> int:
    """Returns the size of the largest group that must meet, without the pods of tasks that wait for other tasks."""
    first_tasks = set()
    for template in job.templates():
        _, awaited_tasks = job.awaited_tasks(template)
        if not awaited_tasks:
            first_tasks.add(template.title)
    needed = 0
    for container, launch in launches_that_may_meet(containers):
        if container.meets_peers and launch.rejoining != "at any time":
            needed = max(needed, sum(peer.job in first_tasks for peer in launch.group.members))
    return needed


@rule(
    "task-order",
    "error",
    TaskJob,
    "One task starts only once another is ready, but that other task can't become ready without it",
    "Remove the `dependsOn` or `launcherCreationPolicy` that delays the task",
    Example(
        _VOLCANO,
        "spec.tasks.0.dependsOn",
        {"name": ["master"]},
        None,
        {
            "container.command": lwsboot("-- torchrun train.py"),
            "container.readinessProbe": HTTP_PROBE,
            "spec.tasks.1.name": "master",
        },
    ),
)
def task_order(job: TaskJob, containers: Containers) -> Iterator[Problem]:
    """Reports a task that starts only once another is ready, where that one needs it to be ready."""
    for container, launch in launches_that_may_meet(containers):
        if container.template.is_mpi_worker and not container.mode:
            continue
        task = container.template.title
        needed_tasks = _tasks_needed(launch)
        for other in job.templates():
            if other.title not in needed_tasks:
                continue
            field, awaited_tasks = job.awaited_tasks(other)
            if task not in awaited_tasks:
                continue
            answer = _needs_task_to_be_ready(container, launch, other.title)
            if answer != "no":
                message = f"{other.title} starts only once {task} is ready, which is ready only once {other.title} runs"
                yield deadlock(container, field, message, f"Remove {field.key}.", is_certain=answer == "yes")


def _tasks_needed(launch: Launch) -> set[str]:
    if launch.roll_call or any(config.port for config in launch.framework_configs):
        return {peer.job for peer in launch.group.members}
    return {peer.job for peer in launch.awaited}


def _needs_task_to_be_ready(container: PlannedContainer, launch: Launch, task: str) -> Answer:
    if any(peer.job == task for peer in launch.awaited):
        # A wait for a pod of that task blocks this pod just as a wait for all would.
        launch = launch._replace(wait="all")
    return needs_peers_to_be_ready(container, launch)


@rule(
    "side-task",
    "error",
    VolcanoJob,
    "lwsboot gives ranks to the pods of a task that runs neither lwsboot nor a framework, so the other pods wait for "
    "them. It is only a warning if that task may run a framework that `plan` can't see",
    "Set `--scope task`, or list only the tasks that take part in `--tasks`",
    Example(
        _VOLCANO,
        "container.command",
        lwsboot("-- torchrun train.py"),
        lwsboot("--scope task -- torchrun train.py"),
        {"spec.tasks.1.name": "head", "spec.tasks.1.template.spec.containers.0.command": ["tensorboard"]},
    ),
)
def side_task(job: VolcanoJob, containers: Containers) -> Iterator[Problem]:
    """Reports a framework that counts on a pod whose task runs nothing of the job."""
    idle_by_task = {
        container.template.title: container
        for container in containers
        if not container.meets_peers and not container.template.is_mpi_worker
    }
    if not idle_by_task:
        return
    for container, launch in launches_that_may_meet(containers):
        if not container.mode or not _counts_on_every_pod(launch):
            continue
        peer = next((member for member in launch.group.members if member.job in idle_by_task), None)
        if peer:
            idle = idle_by_task[peer.job]
            is_certain = _command_is_visible(idle) and not idle.mentions_peers and not _runs_python(idle)
            message = f"{launch.frameworks[0]} counts on {peer.host}, which runs neither lwsboot nor a launcher"
            fix = "Set LWSBOOT_SCOPE to task, or list the tasks of the job in LWSBOOT_TASKS."
            yield Problem(container.command_node, message, fix, is_certain)


def _counts_on_every_pod(launch: Launch) -> bool:
    return any(
        framework.processes.need_every_pod and not framework.processes.workers_outlive_leader
        for framework in frameworks.of(launch)
    )


@rule(
    "container-name",
    "error",
    Workload,
    "The operator configures only one container, which it chooses by name or position. That container is missing, or "
    "the job runs in another one",
    "Give the job's container the name that the finding asks for. In an MPIJob, list it first",
    Example("TFJob", "container.name", "main", "tensorflow"),
)
def container_name(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a job that runs in another container than the one that its operator sets up."""
    if isinstance(workload, TrainJob):
        yield from container_names.in_trainjob(workload)
    if isinstance(workload, KubeflowJob):
        yield from container_names.in_kubeflow_job(workload, containers)


@rule(
    "world-size",
    "error",
    PyTorchJob,
    "With `nprocPerNode`, a PyTorchJob's `WORLD_SIZE` counts processes, but the command uses it as the number of "
    "pods. It is a warning if the command has no launcher, because `RANK` still counts pods",
    "Start the program with `torchrun`, and leave out `--nnodes`",
    Example(
        "PyTorchJob",
        "container.command",
        ["torchrun", "--nnodes", "$(WORLD_SIZE)", "train.py"],
        ["torchrun", "train.py"],
        {
            "spec.nprocPerNode": "8",
            "spec.pytorchReplicaSpecs.Worker.template.spec.containers.0.command": ["torchrun", "train.py"],
        },
    ),
)
def world_size(job: PyTorchJob, containers: Containers) -> Iterator[Problem]:
    """Reports a PyTorchJob with several processes in each pod, whose command misreads WORLD_SIZE or RANK."""
    per_pod = job.processes_per_pod
    pods = job.count()
    if per_pod <= 1 or "master" not in job.sizes:
        return
    counts = f"WORLD_SIZE is {pods * per_pod}, for {per_pod} processes in each of {pods} pods"
    for container in may_meet(containers):
        if use := counts_processes_as_pods(container):
            fix = "Leave the number of nodes out, or use PET_NNODES: the operator sets it to the number of pods."
            yield Problem(use, f"{counts}, but the command takes it for the number of pods", fix)
        elif not container.launchers and _command_is_visible(container) and _runs_python(container):
            message = f"{counts}, but RANK counts pods: unless the program starts them all, it waits for ever"
            fix = "Start it with torchrun, or remove nprocPerNode."
            yield Problem(job.spec["nprocPerNode"], message, fix, is_certain=False)


def counts_processes_as_pods(container: PlannedContainer) -> Node | None:
    """Returns where a PyTorchJob's command takes WORLD_SIZE, which counts processes, for the number of pods."""
    job = container.workload
    if not isinstance(job, PyTorchJob) or job.processes_per_pod == 1 or "master" not in job.sizes:
        return None
    if _has_node_count(container, job.count() * job.processes_per_pod):
        return positions.in_command(container, "WORLD_SIZE")
    return None


def _has_node_count(container: PlannedContainer, count: int) -> bool:
    """Returns whether the command gives a framework this node count, be it accepted or refused by lwsboot."""
    for launch in container.launches:
        for config in launch.framework_configs:
            for setting in config.checked_settings:
                if setting.subject == "node count" and whole_number(setting.fact.value) == count:
                    return True
    if not container.failure:
        return False
    error = container.failure.error
    return isinstance(error, ConflictError) and error.subject == "node count" and error.value == str(count)


def _command_is_visible(container: PlannedContainer) -> bool:
    """Returns whether the files show the container's entrypoint, and every script that it runs."""
    return container_fields.entrypoint(container.node) is not None and not container.unread_script


def _runs_python(container: PlannedContainer) -> bool:
    return any(call.interpreter for call in container.parsed_command.calls)
