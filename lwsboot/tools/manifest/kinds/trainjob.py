"""TrainJob: the JobSet that Kubeflow Trainer 2.4 makes of it and its runtime."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from math import ceil

from lwsboot.core.controllers.job import INDEX
from lwsboot.core.controllers.trainjob import LAUNCHER, NODE, PORT
from lwsboot.core.model.pod import HOSTFILE
from lwsboot.tools.manifest import overlay
from lwsboot.tools.manifest.admission import pod
from lwsboot.tools.manifest.admission.fields import (
    BOOLEAN,
    COUNT,
    ENV,
    INT32,
    NUMBER,
    NUMBER_OR_TEXT,
    RESOURCES,
    TEXT,
    TEXTS,
)
from lwsboot.tools.manifest.admission.schema import fields
from lwsboot.tools.manifest.containers import gpus
from lwsboot.tools.manifest.findings import Finding, error
from lwsboot.tools.manifest.kinds.contract import Data, Kind, Path, Sample, Template, Workload
from lwsboot.tools.manifest.kinds.jobset import JobSet
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import FieldError, Node

API_VERSION = "trainer.kubeflow.org/v1alpha1"
CLUSTER_RUNTIME, STEP = "ClusterTrainingRuntime", "trainer.kubeflow.org/trainjob-ancestor-step"
_POD = "template.spec.template"
_OWN_INDEX = {"fieldRef": {"fieldPath": f"metadata.annotations['{INDEX}']"}}
_TRAINER = fields(
    {
        "image": TEXT,
        "command args": TEXTS,
        "env": ENV,
        "numNodes": COUNT,
        "numProcPerNode": NUMBER_OR_TEXT,
        "resourcesPerNode": RESOURCES,
        "resourceClaimsPerNode": None,
    }
)
_SPEC = fields(
    {
        "runtimeRef*": fields({"name* apiGroup kind": TEXT}),
        "trainer": _TRAINER,
        "suspend": BOOLEAN,
        "managedBy": TEXT,
        "activeDeadlineSeconds": NUMBER,
        "initializer runtimePatches": None,
        "labels annotations podSpecOverrides podTemplateOverrides": None,  # Of 2.0 and 2.1.
    }
)


class TrainJob(JobSet):
    spec_path = ("spec", "template", "spec")

    def __init__(self, source: KubeObject, runtime: KubeObject, name: str) -> None:
        super().__init__(source, runtime.node["spec"]["template"]["spec"])
        self.name, self.spec_source, self.own = name, runtime, source.node["spec"]
        self.trainer, self.policy = self.own["trainer"], runtime.node["spec"]["mlPolicy"]
        jobs = [self._made(self._patched(each)) for each in self.spec["replicatedJobs"]]
        self.spec = overlay.replaced(self.spec, "replicatedJobs", jobs)

    def has_policy(self, name: str) -> bool:
        return self.policy[name].value is not None

    @staticmethod
    def is_trainer(job: Node) -> bool:
        return job["template"]["metadata"]["labels"][STEP].text() == "trainer"

    @property
    def _launcher_works(self) -> bool:
        return self.policy["mpi"]["runLauncherAsNode"].is_true()

    def _patched(self, job: Node) -> Node:
        """By the TrainJob's patches, in each form that they have had."""
        name, template = job["name"].text(), job["template"]["spec"]["template"]
        for patch in self.own["runtimePatches"]:
            for each in patch["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"]:
                if each["name"].text() == name:
                    template = overlay.merged(template, each["template"]["spec"]["template"])
        for patch in (*self.own["podSpecOverrides"], *self.own["podTemplateOverrides"]):
            if any(target["name"].text() == name for target in patch["targetJobs"]):
                given = {key: each for key, each in patch.mapping().items() if key != "targetJobs"}
                template = overlay.merged(template, overlay.made(given if "spec" in given else {"spec": given}, patch))
        return overlay.replaced(job, _POD, template)

    def _count_of(self, job: Node) -> int:
        """Over all its replicas."""
        count = job["template"]["spec"]["parallelism"].number(1) * job["replicas"].number(1)
        count = self.policy["numNodes"].number(1) if self.is_trainer(job) and self.policy else count
        is_sized = job["name"].text() == NODE if self.has_policy("mpi") else self.is_trainer(job)
        if not is_sized or not self.trainer["numNodes"]:
            return count
        nodes = self.trainer["numNodes"].number(1)
        return max(nodes - 1, 1) if self._launcher_works else nodes

    def _made(self, job: Node) -> Node:
        count, rest = divmod(self._count_of(job), job["replicas"].bounded(1, 1, INT32))
        if rest:
            nodes = self.trainer["numNodes"] or self.policy["numNodes"]
            raise FieldError(nodes, f"a multiple of the {job['replicas'].text()} replicas of {job['name'].text()}")
        listed = job["template"]["spec"]["template"]["spec"]["containers"]
        if self.is_trainer(job) or (self.has_policy("mpi") and job["name"].text() == NODE):
            own = [self._container(job, each) if each["name"].text() == NODE else each for each in listed]
            job = overlay.replaced(job, f"{_POD}.spec.containers", own)
        for key in ("parallelism", "completions"):
            job = overlay.replaced(job, f"template.spec.{key}", overlay.made(count, self.trainer["numNodes"] or job))
        return job

    def _container(self, job: Node, container: Node) -> Node:
        trainer, is_trainer = self.trainer, self.is_trainer(job)
        given = {key: trainer[key] for key in ("image", *(("command", "args") if is_trainer else ()))}
        if is_trainer or self._launcher_works:
            given["env"] = trainer["env"]
        if job["name"].text() == NODE or self._launcher_works or not self.has_policy("mpi"):
            given["resources"] = trainer["resourcesPerNode"]
        container = overlay.merged(container, overlay.made(given, trainer))
        if not is_trainer:
            return container
        entries = [
            {"name": name, **({"value": value} if isinstance(value, str) else {"valueFrom": value})}
            for name, value in self._variables(job, container).items()
        ]
        container = overlay.merged(container, overlay.made({"env": entries or None}, self.own["runtimeRef"] or job))
        if self._is_tune:
            endpoint = f"--rdzv_endpoint={self._leader}:{PORT}"
            container = overlay.replaced(container, "command", [*container["command"], endpoint, "$(recipe)"])
        return container

    @property
    def _is_tune(self) -> bool:
        return self.has_policy("torch") and self.trainer["command"].texts() == ["tune", "run"]

    @property
    def _leader(self) -> str:
        """Whatever the replicatedJob and the subdomain are called."""
        return f"{self.name}-{NODE}-0-0.{self.name}"

    def _variables(self, job: Node, container: Node) -> Mapping[str, object]:
        nodes = str(self._count_of(job))
        if self.has_policy("mpi") and job["name"].text() == LAUNCHER:
            both = {"default_hostfile": HOSTFILE, "set_default_slots": str(self._slots(container))}
            return {
                **{
                    f"{mca}_{name}": value for mca in ("OMPI_MCA_orte", "PRTE_MCA_prte") for name, value in both.items()
                },
                **dict.fromkeys(("OMPI_MCA_plm_rsh_args", "PRTE_MCA_plm_ssh_args"), "-o ConnectionAttempts=10"),
                "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
                "PRTE_MCA_prte_keep_fqdn_hostnames": "false",
            }
        if self.has_policy("torch"):
            master = {} if self._is_tune else {"PET_MASTER_ADDR": self._leader, "PET_MASTER_PORT": str(PORT)}
            per_node = self._processes(container)
            return {"PET_NNODES": nodes, "PET_NPROC_PER_NODE": per_node, "PET_NODE_RANK": _OWN_INDEX, **master}
        if self.has_policy("jax") and job["replicas"].number(1) == 1:
            address = f"{self._leader}:{PORT}"
            return {"JAX_NUM_PROCESSES": nodes, "JAX_PROCESS_ID": _OWN_INDEX, "JAX_COORDINATOR_ADDRESS": address}
        if self.has_policy("xgboost"):
            tracker = {"DMLC_TRACKER_URI": self._leader, "DMLC_TRACKER_PORT": str(PORT), "DMLC_TASK_ID": _OWN_INDEX}
            return {**tracker, "DMLC_NUM_WORKER": str(int(nodes) * max(gpus(container), 1))}
        return {}

    def _processes(self, container: Node) -> str:
        """Without GPUs, `auto` becomes the number of CPUs."""
        given = self.trainer["numProcPerNode"].text(self.policy["torch"]["numProcPerNode"].text("auto"))
        if given != "auto" or gpus(container):
            return given
        cpus = (pod.amount(container["resources"][key]["cpu"]) for key in ("requests", "limits"))
        return str(max(ceil(next(filter(None, cpus), 1)), 1))

    def _slots(self, container: Node) -> int:
        devices = gpus(
            overlay.merged(container, overlay.made({"resources": self.trainer["resourcesPerNode"]}, container))
        )
        by_runtime = self.policy["mpi"]["numProcPerNode"].number(1)
        return self.trainer["numProcPerNode"].number(max(devices, 1) if by_runtime == 1 else by_runtime)

    @cached_property
    def _templates(self) -> list[Template]:
        is_wired = any(map(self.has_policy, ("mpi", "torch", "jax")))
        return [
            each._replace(
                wired=NODE if is_wired and self.is_trainer(job) and each.jobs == 1 else "",
                only_lends_slots=self.has_policy("mpi") and each.title == NODE and not self.is_trainer(job),
            )
            for job, each in zip(self.spec["replicatedJobs"], self.make_templates(), strict=True)
        ]

    def files(self, template: Template, container: str) -> Mapping[str, str]:
        if not self.has_policy("mpi") or (template.title, container) != (LAUNCHER, NODE):
            return {}
        slots = self._slots(next(each for each in template.spec["containers"] if each["name"].text() == NODE))
        hosts = (
            f"{self.name}-{each.title}-0-{index}.{each.subdomain}"
            for each in self.templates()
            if each.title == NODE or (each.title == LAUNCHER and self._launcher_works)
            for index in range(each.completions)
        )
        return {HOSTFILE: "".join(f"{host} slots={slots}\n" for host in hosts)}

    def facts(self, template: Template, scope: str) -> dict[str, str]:
        leads_nodes = scope == "group" and self.files(template, template.wired)
        return {} if leads_nodes else super().facts(template, scope)

    def tells_facts(self, template: Template, container: str) -> bool:
        return container == template.wired

    def overrides(self, template: Template, container: str) -> Path:
        jobs = self.spec["replicatedJobs"]
        is_trainers = any(self.is_trainer(job) and job["name"].text() == template.title for job in jobs)
        return ("spec", "trainer") if is_trainers and container == NODE else ()

    def why_not_wrap(self, template: Template, container: str) -> str:
        if not self.overrides(template, container):
            return "it is the runtime's own container, and not the trainer's"
        return "Trainer completes the command `tune run` only if it stands alone" if self._is_tune else ""

    def refusals(self) -> Iterator[Finding]:
        yield from super().refusals()
        reserved = ("PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT")
        for entry in self.trainer["env"] if self.has_policy("torch") else ():
            if entry["name"].text() in reserved:
                message = f"{entry['name'].text()} is Trainer's to set, so the TrainJob is refused"
                yield error("invalid-field", entry, message, "Remove it; numNodes and numProcPerNode give the sizes.")


def runtime_of(source: KubeObject, related: RelatedObjects) -> KubeObject | None:
    reference = source.node["spec"]["runtimeRef"]
    kind, name = reference["kind"].text(CLUSTER_RUNTIME), reference["name"].text()
    found = (each for each in related.of_kind(kind) if each.name == name and each.api_group == source.api_group)
    return next((each for each in found if kind == CLUSTER_RUNTIME or each.namespace == source.namespace), None)


def _why_not_plannable(source: KubeObject, related: RelatedObjects) -> str:
    reference = source.node["spec"]["runtimeRef"]
    kind, name = reference["kind"].text(CLUSTER_RUNTIME), reference["name"].text()
    if runtime_of(source, related):
        return ""
    if not name:
        return "it names no runtime"
    command = f"kubectl get {kind.lower()} {name} -o yaml"
    return f"its pods come from the {kind} {name}, which isn't in these files; add the output of `{command}`"


def _combine(source: KubeObject, related: RelatedObjects) -> list[Workload]:
    runtime = runtime_of(source, related)
    return [TrainJob(source, runtime, source.name)] if runtime else []


def _sample_spec(sample: Sample) -> Data:
    return {"runtimeRef": {"name": sample.name}, "trainer": {"numNodes": sample.size}}


KIND = Kind(
    "TrainJob",
    API_VERSION,
    TrainJob,
    _SPEC,
    _sample_spec,
    combine=_combine,
    why_not_plannable=_why_not_plannable,
    wraps="JobSet",
)
