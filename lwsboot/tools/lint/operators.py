"""The traps of Volcano and Kubeflow."""

import re
from collections.abc import Iterator

from lwsboot.core import frameworks
from lwsboot.core.base.errors import ConflictError
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.base.wording import counted
from lwsboot.core.controllers.trainjob import NODE
from lwsboot.core.controllers.volcano import SVC_PLUGIN
from lwsboot.tools.lint import positions
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.deadlocks import deadlock, launches_that_may_meet, may_meet, need_names
from lwsboot.tools.lint.examples import HTTP_PROBE, Example, lwsboot
from lwsboot.tools.lint.readiness import unready_for_want_of_peers
from lwsboot.tools.manifest import containers as container_fields
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.kubeflow import KubeflowJob
from lwsboot.tools.manifest.kinds.pytorchjob import PyTorchJob
from lwsboot.tools.manifest.kinds.tasks import TaskJob
from lwsboot.tools.manifest.kinds.trainjob.settings import STEP, is_trainer
from lwsboot.tools.manifest.kinds.trainjob.workload import TrainJob
from lwsboot.tools.manifest.kinds.volcano.plugins import FILES
from lwsboot.tools.manifest.kinds.volcano.workload import VolcanoJob
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer

_VOLCANO = "Volcano Job"
_HOST_LIST, _INDEX = r"\bVC_[A-Z0-9_]+_(?:HOSTS|NUM)\b", r"\bV[CK]_TASK_INDEX\b"


def _first_use(container: PlannedContainer, pattern: str) -> tuple[Node, str] | None:
    """Of something that the container doesn't define itself, and for which it gives no default."""
    node, scripts = container.node, [container.files[path] for path in container.parsed_command.files]
    texts = [*node["command"], *node["args"], *(entry["value"] for entry in node["env"]), *scripts]
    own = {entry["name"].text() for entry in node["env"]}
    for text in texts:
        for found in re.finditer(rf"({pattern})(?!:?[-=+])", text.text()):
            if found[1] not in own and not any(f"{found[1]}=" in each.text() for each in texts):
                return text.find_word(found[1]) or text, found[1]
    return None


@rule(
    "volcano-plugin",
    "error",
    VolcanoJob,
    "The pods need DNS names, files or variables from a plugin that is off",
    "Add `svc` or `env` to `plugins`",
    Example(_VOLCANO, "spec.plugins", None, {"svc": []}),
)
def volcano_plugin(job: VolcanoJob, containers: Containers) -> Iterator[Problem]:
    add_svc = f"Add `{SVC_PLUGIN}` to the Job's `plugins`."
    needs = [
        ("svc" in job.plugins, re.escape(FILES), "the svc plugin", add_svc),
        (job.plugins.lists_hosts_in_env, _HOST_LIST, "the svc plugin, with its variables on,", add_svc),
        ("env" in job.plugins, _INDEX, "the env plugin", "Add `env: []` to the Job's `plugins`."),
    ]
    uses = [
        Problem(use[0], f"only {giver} gives the pods {use[1]}", fix, is_certain=not container.unseen_env)
        for is_given, pattern, giver, fix in needs
        for container in containers
        if not is_given and (use := _first_use(container, pattern))
    ]
    yield from uses
    for container in need_names(containers) if "svc" not in job.plugins and not uses else ():
        message = "without the svc plugin the pods have no DNS names"
        yield deadlock(container, job.spec["plugins"], message, add_svc, is_about_names=True)
        return
    for container in (each for each in containers if each.mode and "svc" not in job.plugins and job.count() > 1):
        if "unknown-group" in container.notes or (
            container.failure and container.failure.error.code in ("no-subdomain", "no-svc-plugin")
        ):
            message = "without the svc plugin the pods have no DNS names, so lwsboot can't make them one job"
            yield Problem(job.spec["plugins"], message, add_svc)
            return


@rule(
    "min-available",
    "warning",
    TaskJob,
    "`minAvailable` lets some pods start, and hold their accelerators, while others that they need have no room",
    "Remove it, or count every pod",
    Example(_VOLCANO, "spec.minAvailable", 1, 2),
)
def min_available(job: TaskJob, containers: Containers) -> Iterator[Problem]:
    at_once = {each.title for each in job.templates() if not job.awaited_tasks(each)[1]}
    fixed = (launch for each, launch in launches_that_may_meet(containers) if each.meets_peers)
    groups = (launch.group for launch in fixed if launch.rejoining != "at any time")
    needed = max((sum(peer.job in at_once for peer in group.members) for group in groups), default=0)
    if (gang := job.min_available()) and gang[1] < needed:
        message = f"the job may start with only {counted(gang[1], 'pod')}, though {needed} must meet"
        yield Problem(gang[0], message, f"Remove minAvailable, or make it {needed}.")


@rule(
    "task-order",
    "error",
    TaskJob,
    "A task starts only once another is ready, which is ready only once it has met the first",
    "Remove `dependsOn` or `launcherCreationPolicy`",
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
    for container, launch in launches_that_may_meet(containers):
        if container.template.is_mpi_worker and not container.mode:
            continue
        own, needs_all = (
            container.template.title,
            launch.roll_call or any(each.port for each in launch.framework_configs),
        )
        needed = {peer.job for peer in (launch.group.members if needs_all else launch.awaited)}
        for held in (each for each in job.templates() if each.title in needed):
            field, first = job.awaited_tasks(held)
            waits = launch._replace(wait="all") if any(peer.job == held.title for peer in launch.awaited) else launch
            if own in first and (verdict := unready_for_want_of_peers(container, waits)) is not False:
                message = f"{held.title} starts only once {own} is ready, which is ready only once {held.title} runs"
                yield deadlock(container, field, message, f"Remove {field.key}.", bool(verdict))


@rule(
    "side-task",
    "error",
    VolcanoJob,
    "lwsboot gives a rank to a task that runs nothing of the job; a warning if its command can't be seen",
    "`--scope task`, or `--tasks` without it",
    Example(
        _VOLCANO,
        "container.command",
        lwsboot("-- torchrun train.py"),
        lwsboot("--scope task -- torchrun train.py"),
        {"spec.tasks.1.name": "head", "spec.tasks.1.template.spec.containers.0.command": ["tensorboard"]},
    ),
)
def side_task(job: VolcanoJob, containers: Containers) -> Iterator[Problem]:
    idle = {each.template.title: each for each in containers if not (each.meets_peers or each.template.is_mpi_worker)}
    for container, launch in launches_that_may_meet(containers) if idle else ():
        used = frameworks.of(launch)
        counts_on_all = container.mode and any(
            each.processes.need_every_pod and not each.processes.workers_outlive_leader for each in used
        )
        if counts_on_all and (peer := next((each for each in launch.group.members if each.job in idle), None)):
            other = idle[peer.job]
            is_sure = _is_read(other) and not other.mentions_peers and not _runs_python(other)
            message = f"{launch.frameworks[0]} counts on {peer.host}, which runs neither lwsboot nor a launcher"
            fix = "Set LWSBOOT_SCOPE to task, or list the tasks of the job in LWSBOOT_TASKS."
            yield Problem(container.command_node, message, fix, is_sure)


@rule(
    "container-name",
    "error",
    Workload,
    "The operator sets up one container, by its name or its place, and the job is in another",
    "Rename it, or move it first",
    Example("TFJob", "container.name", "main", "tensorflow"),
)
def container_name(workload: Workload, containers: Containers) -> Iterator[Problem]:
    if isinstance(workload, TrainJob):
        yield from _trainers_container(workload)
    if not isinstance(workload, KubeflowJob):
        return
    for template in workload.templates():
        wanted = workload.container_name
        if wanted and wanted not in template.names_of("containers"):
            first = next(iter(template.spec["containers"]))["name"]
            message = f"the operator refuses a {type(workload).__name__} without a container called {wanted}"
            yield Problem(first, message, f"Rename the one that runs the job to {wanted}.")
    for container in containers if not isinstance(workload, PyTorchJob) else ():  # That one sets up every container.
        name, wired, mains = (
            container.name,
            container.template.configured_container,
            container.template.names_of("containers"),
        )
        if name == wired or name not in mains or wired not in mains:
            continue
        only = f"the operator sets up only the container {wired}, so {name} gets no"
        if not workload.container_name and "mpi" in container.launchers:
            yield Problem(container.node["name"], f"{only} hostfile or SSH keys", "List this container first.")
        elif workload.container_name and container.mode == "run":
            yield Problem(container.node["name"], f"{only} TF_CONFIG", f"Call this one {wired}.", is_certain=False)


def _trainers_container(job: TrainJob) -> Iterator[Problem]:
    entries = zip(job.spec["replicatedJobs"], job.templates(), strict=True)
    trainers = [template for entry, template in entries if is_trainer(entry)]
    if job.settings.trainer and not trainers:
        message = f"the TrainJob's trainer is ignored: no Job of the runtime has the label `{STEP}: trainer`"
        yield Problem(
            job.settings.trainer, message, "Put that label on the `template` of the replicatedJob that trains."
        )
    for template in (each for each in trainers if NODE not in each.names_of("containers")):
        message = f"Trainer gives its command, image and variables only to a container called {NODE}"
        yield Problem(next(iter(template.spec["containers"]))["name"], message, f"Rename this one to {NODE}.")


@rule(
    "world-size",
    "error",
    PyTorchJob,
    "`WORLD_SIZE` counts processes and `RANK` counts pods; a warning where no launcher starts the processes",
    "Start them with torchrun, and give it no `--nnodes`",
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
    each, pods = job.processes_per_pod, job.count()
    counts = f"WORLD_SIZE is {pods * each}, for {each} processes in each of {pods} pods"
    for container in may_meet(containers) if each > 1 and "master" in job.sizes else ():
        if use := counts_processes_as_pods(container):
            fix = "Leave the number of nodes out, or use PET_NNODES: the operator sets it to the number of pods."
            yield Problem(use, f"{counts}, but the command takes it for the number of pods", fix)
        elif not container.launchers and _is_read(container) and _runs_python(container):
            message = f"{counts}, but RANK counts pods: unless the program starts them all, it waits for ever"
            fix = "Start it with torchrun, or remove nprocPerNode."
            yield Problem(job.spec["nprocPerNode"], message, fix, is_certain=False)


def counts_processes_as_pods(container: PlannedContainer) -> Node | None:
    job = container.workload
    if not isinstance(job, PyTorchJob) or job.processes_per_pod == 1 or "master" not in job.sizes:
        return None
    total = job.count() * job.processes_per_pod
    claims = (
        claim
        for launch in container.launches
        for wiring in launch.framework_configs
        for claim in wiring.checked_settings
    )
    is_taken = any(each.subject == "node count" and whole_number(each.fact.value) == total for each in claims)
    error = container.failure and container.failure.error
    is_refused = isinstance(error, ConflictError) and error.subject == "node count" and error.value == str(total)
    return positions.in_command(container, "WORLD_SIZE") if is_taken or is_refused else None


def _is_read(container: PlannedContainer) -> bool:
    return container_fields.entrypoint(container.node) is not None and not container.unread_script


def _runs_python(container: PlannedContainer) -> bool:
    return any(call.interpreter for call in container.parsed_command.calls)
