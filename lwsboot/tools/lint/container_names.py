"""The checks of the container-name rule. Kubeflow's operators set up one container, chosen by its name or place."""

from collections.abc import Iterator

from lwsboot.core.controllers.trainjob import NODE
from lwsboot.tools.lint.contract import Containers, Problem
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.kubeflow import KubeflowJob
from lwsboot.tools.manifest.kinds.pytorchjob import PyTorchJob
from lwsboot.tools.manifest.kinds.trainjob.settings import STEP, is_trainer
from lwsboot.tools.manifest.kinds.trainjob.workload import TrainJob
from lwsboot.tools.manifest.tree import Node


def in_trainjob(job: TrainJob) -> Iterator[Problem]:
    """Yields a Problem where the runtime has no Job, or no container, that gets the TrainJob's trainer settings."""
    entries = zip(job.spec["replicatedJobs"], job.templates(), strict=True)
    trainers = [template for entry, template in entries if is_trainer(entry)]
    if job.settings.trainer and not trainers:
        message = f"the TrainJob's trainer is ignored: no Job of the runtime has the label `{STEP}: trainer`"
        fix = "Put that label on the `template` of the replicatedJob that trains."
        yield Problem(job.settings.trainer, message, fix)
    for template in trainers:
        if NODE not in template.names_of("containers"):
            message = f"Trainer gives its command, image and variables only to a container called {NODE}"
            yield Problem(_first_containers_name(template), message, f"Rename this one to {NODE}.")


def in_kubeflow_job(job: KubeflowJob, containers: Containers) -> Iterator[Problem]:
    """Yields a Problem where the container that the operator needs is missing, or another one runs the job."""
    required_name = job.container_name
    for template in job.templates():
        if required_name and required_name not in template.names_of("containers"):
            message = f"the operator refuses a {type(job).__name__} without a container called {required_name}"
            fix = f"Rename the one that runs the job to {required_name}."
            yield Problem(_first_containers_name(template), message, fix)

    if isinstance(job, PyTorchJob):
        return  # Its operator sets up every container.
    for container in containers:
        name = container.name
        configured = container.template.configured_container
        main_containers = container.template.names_of("containers")
        if name == configured or name not in main_containers or configured not in main_containers:
            continue
        cause = f"the operator sets up only the container {configured}"
        if not required_name and "mpi" in container.launchers:
            message = f"{cause}, so {name} gets no hostfile or SSH keys"
            yield Problem(container.node["name"], message, "List this container first.")
        elif required_name and container.mode == "run":
            message = f"{cause}, so {name} gets no TF_CONFIG"
            yield Problem(container.node["name"], message, f"Call this one {configured}.", is_certain=False)


def _first_containers_name(template: Template) -> Node:
    first = next(iter(template.spec["containers"]))
    return first["name"]
