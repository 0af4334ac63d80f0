"""How Trainer changes each replicatedJob of a runtime for one TrainJob."""

from lwsboot.core.base.limits import INT32
from lwsboot.core.controllers.trainjob import NODE, PORT
from lwsboot.tools.manifest import overlay
from lwsboot.tools.manifest.kinds.trainjob.settings import TrainerSettings, is_trainer
from lwsboot.tools.manifest.kinds.trainjob.variables import env_entries
from lwsboot.tools.manifest.tree import FieldError, Node

_POD_TEMPLATE = "template.spec.template"


def apply_settings(settings: TrainerSettings, replicated_job: Node) -> Node:
    """Returns the replicatedJob with the TrainJob's patches, its trainer and its number of pods."""
    replicated_job = _with_patches(settings.job_spec, replicated_job)
    pods_per_job = _pods_per_job(settings, replicated_job)
    replicated_job = _with_trainer(settings, replicated_job)
    for key in ("parallelism", "completions"):
        count = overlay.to_node(pods_per_job, settings.trainer["numNodes"] or replicated_job)
        replicated_job = overlay.replaced(replicated_job, f"template.spec.{key}", count)
    return replicated_job


def _with_patches(job_spec: Node, replicated_job: Node) -> Node:
    """Applies the TrainJob's patches, in each form that they have had in Trainer's releases."""
    name = replicated_job["name"].text()
    template = replicated_job["template"]["spec"]["template"]
    for patch in job_spec["runtimePatches"]:
        for job_patch in patch["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"]:
            if job_patch["name"].text() == name:
                template = overlay.merged(template, job_patch["template"]["spec"]["template"])
    for override in (*job_spec["podSpecOverrides"], *job_spec["podTemplateOverrides"]):
        if any(target["name"].text() == name for target in override["targetJobs"]):
            template = overlay.merged(template, _as_template_patch(override))
    return overlay.replaced(replicated_job, _POD_TEMPLATE, template)


def _as_template_patch(override: Node) -> Node:
    """Returns an override as a pod template. One without `spec` holds the fields of a pod's spec directly."""
    fields = {key: value for key, value in override.mapping().items() if key != "targetJobs"}
    if "spec" in fields:
        return overlay.to_node(fields, override)
    return overlay.to_node({"spec": fields}, override)


def _pods_per_job(settings: TrainerSettings, replicated_job: Node) -> int:
    """Raises FieldError if the pods can't be shared evenly among the replicas."""
    replicas = replicated_job["replicas"]
    pods_per_job, remainder = divmod(settings.pod_count(replicated_job), replicas.bounded(1, 1, INT32))
    if remainder:
        num_nodes = settings.trainer["numNodes"] or settings.ml_policy["numNodes"]
        raise FieldError(num_nodes, f"a multiple of the {replicas.text()} replicas of {replicated_job['name'].text()}")
    return pods_per_job


def _with_trainer(settings: TrainerSettings, replicated_job: Node) -> Node:
    """Applies the TrainJob's `trainer` to the container called `node`, in the replicatedJobs that train."""
    containers_field = replicated_job["template"]["spec"]["template"]["spec"]["containers"]
    trains = is_trainer(replicated_job) or (settings.has_policy("mpi") and replicated_job["name"].text() == NODE)
    if not trains:
        return replicated_job
    containers = []
    for container in containers_field:
        if container["name"].text() == NODE:
            container = _with_trainers_fields(settings, replicated_job, container)
            if is_trainer(replicated_job):
                container = _with_framework_setup(settings, replicated_job, container)
        containers.append(container)
    return overlay.replaced(replicated_job, f"{_POD_TEMPLATE}.spec.containers", containers)


def _with_trainers_fields(settings: TrainerSettings, replicated_job: Node, container: Node) -> Node:
    trainer = settings.trainer
    fields = {"image": trainer["image"]}
    if is_trainer(replicated_job):
        fields["command"] = trainer["command"]
        fields["args"] = trainer["args"]
    if is_trainer(replicated_job) or settings.launcher_is_node:
        fields["env"] = trainer["env"]
    if replicated_job["name"].text() == NODE or settings.launcher_is_node or not settings.has_policy("mpi"):
        fields["resources"] = trainer["resourcesPerNode"]
    return overlay.merged(container, overlay.to_node(fields, trainer))


def _with_framework_setup(settings: TrainerSettings, replicated_job: Node, container: Node) -> Node:
    env = env_entries(settings, replicated_job, container)
    env_patch = overlay.to_node({"env": env or None}, settings.job_spec["runtimeRef"] or replicated_job)
    container = overlay.merged(container, env_patch)
    if settings.runs_torchtune:
        endpoint = f"--rdzv_endpoint={settings.leader_address}:{PORT}"
        container = overlay.replaced(container, "command", [*container["command"], endpoint, "$(recipe)"])
    return container
