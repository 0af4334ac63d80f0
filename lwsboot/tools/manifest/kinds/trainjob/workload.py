"""A TrainJob together with its runtime."""

from collections.abc import Iterable, Mapping

from lwsboot.core.controllers.trainjob import LAUNCHER, NODE
from lwsboot.core.model.pod import HOSTFILE
from lwsboot.tools.manifest import overlay
from lwsboot.tools.manifest.kinds.contract.data import Path
from lwsboot.tools.manifest.kinds.contract.editing import EditingRules
from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.jobset.workload import JobSet, JobSetAdditions, JobSetRanks
from lwsboot.tools.manifest.kinds.trainjob.replicated_jobs import apply_settings
from lwsboot.tools.manifest.kinds.trainjob.settings import TrainerSettings, is_trainer
from lwsboot.tools.manifest.loading import KubeObject


class TrainJob(JobSet):
    """The JobSet that Trainer makes. Its spec is written in the runtime, and the TrainJob changes parts of it."""

    def __init__(self, source: KubeObject, runtime: KubeObject, name: str) -> None:
        super().__init__(source, runtime.node["spec"]["template"]["spec"])
        self.name = name
        self.spec_source = runtime
        self.spec_path = ("spec", "template", "spec")
        self.ranks = _Ranks(self)
        self.additions = _Additions(self)
        self.editing = TrainJobEditingRules(self)

        job_spec = source.node["spec"]
        self.settings = TrainerSettings(name, job_spec, job_spec["trainer"], runtime.node["spec"]["mlPolicy"])
        replicated_jobs = [apply_settings(self.settings, job) for job in self.spec["replicatedJobs"]]
        self.spec = overlay.replaced(self.spec, "replicatedJobs", replicated_jobs)

    def make_templates(self) -> list[Template]:
        settings = self.settings
        configures_framework = any(map(settings.has_policy, ("mpi", "torch", "jax")))
        templates = []
        for replicated_job, template in zip(self.spec["replicatedJobs"], super().make_templates(), strict=True):
            if configures_framework and is_trainer(replicated_job) and template.jobs == 1:
                template = template._replace(configured_container=NODE)
            if settings.has_policy("mpi") and template.title == NODE and not is_trainer(replicated_job):
                template = template._replace(is_mpi_worker=True)
            templates.append(template)
        return templates


class _Ranks(JobSetRanks):
    def options_for(self, template: Template, scope: str) -> dict[str, str]:
        # An MPI launcher finds its group in the hostfile.
        if scope == "group" and self.workload.additions.mounted_files(template, template.configured_container):
            return {}
        return super().options_for(template, scope)

    def needs_no_options(self, template: Template, container: str) -> bool:
        return container == template.configured_container


class _Additions(JobSetAdditions):
    workload: TrainJob

    def volume_names(self, template: Template) -> Iterable[str]:
        settings = self.workload.settings
        if settings.has_policy("flux"):
            return ["flux-install", "flux-curve", "shared-memory", "spack-install"]
        if not settings.has_policy("mpi") or template.title not in (LAUNCHER, NODE):
            return []
        if template.title == LAUNCHER:
            return ["mpi-ssh-auth", "mpi-hostfile"]
        return ["mpi-ssh-auth"]

    def mounted_files(self, template: Template, container: str) -> Mapping[str, str]:
        settings = self.workload.settings
        if not settings.has_policy("mpi") or template.title != LAUNCHER or container != NODE:
            return {}
        for launcher in template.spec["containers"]:
            if launcher["name"].text() == NODE:
                slots = settings.mpi_slots(launcher)
                return {HOSTFILE: "".join(f"{host} slots={slots}\n" for host in self._mpi_hosts())}
        return {}  # The container-name rule reports this.

    def _mpi_hosts(self) -> list[str]:
        job = self.workload
        hosts = []
        for template in job.templates():
            if template.title == NODE or (template.title == LAUNCHER and job.settings.launcher_is_node):
                for index in range(template.completions):
                    hosts.append(f"{job.name}-{template.title}-0-{index}.{template.subdomain}")
        return hosts


class TrainJobEditingRules(EditingRules):
    """The places that `inject` may edit in a TrainJob, which holds only the trainer's command and env."""

    workload: TrainJob

    def override_path(self, template: Template, container: str) -> Path:
        replicated_jobs = self.workload.spec["replicatedJobs"]
        is_trainers_template = any(is_trainer(job) and job["name"].text() == template.title for job in replicated_jobs)
        if is_trainers_template and container == NODE:
            return ("spec", "trainer")
        return ()

    def why_not_wrap(self, template: Template, container: str) -> str:
        if not self.override_path(template, container):
            return "it is the runtime's own container, and not the trainer's"
        if self.workload.settings.runs_torchtune:
            return "Trainer completes the command `tune run` only if it stands alone"
        return ""
