"""The Jobs and pods that JobSet's controller makes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from lwsboot.core.controllers.jobset import PREFIX
from lwsboot.tools.manifest.admission import names
from lwsboot.tools.manifest.kinds.contract.additions import ControllerAdditions
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.dns import Dns
from lwsboot.tools.manifest.kinds.contract.pods import UID, FakePod, Template
from lwsboot.tools.manifest.kinds.contract.ranks import Ranks
from lwsboot.tools.manifest.kinds.contract.restarts import RestartsUntilDone
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.job.workload import make_pods
from lwsboot.tools.manifest.loading import KubeObject
from lwsboot.tools.manifest.tree import Node

EXCLUSIVE_JOBS = "alpha.jobset.sigs.k8s.io/exclusive-topology"
_BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"


class JobSet(Workload):
    """A list of replicatedJobs, each of which has one template and makes several Jobs of it."""

    def __init__(self, source: KubeObject, spec: Node | None = None) -> None:
        super().__init__(source, spec)
        self.ranks = JobSetRanks(self)
        self.dns = _Dns(self)
        self.restarts = _Restarts(self)
        self.additions = JobSetAdditions(self)

    @property
    def subdomain(self) -> str:
        """The name of the headless Service that the controller makes, unless DNS hostnames are switched off."""
        return self.spec["network"]["subdomain"].text(self.name)

    def templates(self) -> list[Template]:
        return self._templates

    @cached_property
    def _templates(self) -> list[Template]:
        return self.make_templates()

    def make_templates(self) -> list[Template]:
        """Returns one template for each replicatedJob. `templates` calls this only once."""
        shared_subdomain = ""
        if self.spec["network"]["enableDNSHostnames"].is_true(default=True):
            shared_subdomain = self.subdomain
        templates = []
        for index, replicated_job in enumerate(self.spec["replicatedJobs"]):
            batch = replicated_job["template"]["spec"]
            subdomain = shared_subdomain or batch["template"]["spec"]["subdomain"].text()
            jobs = replicated_job["replicas"].number(1)
            path = ("replicatedJobs", index, "template", "spec", "template")
            templates.append(Template(replicated_job["name"].text(), batch["template"], subdomain, batch, jobs, path))
        return templates

    def count(self) -> int:
        return self._count

    @cached_property
    def _count(self) -> int:
        return sum(template.jobs * max(template.completions, 1) for template in self.templates())

    def coordinator(self) -> str:
        """Returns the address of the pod that the spec names as the coordinator, or nothing if it names none."""
        coordinator = self.spec["coordinator"]
        indices = f"{coordinator['jobIndex'].number(0)}-{coordinator['podIndex'].number(0)}"
        if not coordinator:
            return ""
        return f"{self.name}-{coordinator['replicatedJob'].text()}-{indices}.{self.subdomain}"

    def pods(self) -> Iterator[FakePod]:
        replicated_jobs = list(zip(self.spec["replicatedJobs"], self.templates(), strict=True))
        jobs_by_group = Counter[str]()
        for replicated_job, template in replicated_jobs:
            jobs_by_group[group_name(replicated_job)] += template.jobs
        shared_values = self._shared_label_values(job_count=jobs_by_group.total())

        global_index = 0
        index_in_group = Counter[str]()
        for replicated_job, template in replicated_jobs:
            group = group_name(replicated_job)
            placement = self._placement_annotations(replicated_job)
            is_indexed = has_indexed_jobs(replicated_job)
            for index in range(template.jobs):
                job_name = f"{self.name}-{template.title}-{index}"
                values = {
                    **shared_values,
                    "replicatedjob-name": template.title,
                    "replicatedjob-replicas": template.jobs,
                    "job-index": index,
                    "job-global-index": global_index,
                    "job-key": names.hashed(self.namespace, job_name),
                    "group-name": group,
                    "group-replicas": jobs_by_group[group],
                    "job-group-index": index_in_group[group],
                }
                metadata = {PREFIX + key: str(value) for key, value in values.items()}
                labels = dict(metadata)
                if _BY_NODE_SELECTOR not in placement:
                    labels[PREFIX + "priority"] = _priority(template)
                yield from make_pods(job_name, template, template.title, is_indexed, labels, metadata | placement)
                global_index += 1
                index_in_group[group] += 1

    def _shared_label_values(self, job_count: int) -> dict[str, object]:
        values = {"jobset-name": self.name, "jobset-uid": UID, "global-replicas": job_count, "restart-attempt": 0}
        if coordinator := self.coordinator():
            values["coordinator"] = coordinator
        return values

    def _placement_annotations(self, replicated_job: Node) -> dict[str, str]:
        """Returns the annotations for exclusive placement that reach the pods, from the set or from the Job."""
        placement: dict[str, str] = {}
        for field in (self.annotations, replicated_job["template"]["metadata"]["annotations"]):
            annotations = field.text_map()
            if EXCLUSIVE_JOBS in annotations:
                placement[EXCLUSIVE_JOBS] = annotations[EXCLUSIVE_JOBS]
                if _BY_NODE_SELECTOR in annotations:
                    placement[_BY_NODE_SELECTOR] = annotations[_BY_NODE_SELECTOR]
        return placement


def group_name(replicated_job: Node) -> str:
    """Returns the name of JobSet's own group of replicatedJobs, which has nothing to do with lwsboot's groups."""
    return replicated_job["groupName"].text("default")


def has_indexed_jobs(replicated_job: Node) -> bool:
    """Returns whether its Jobs are Indexed, which in a JobSet is the default."""
    return replicated_job["template"]["spec"]["completionMode"].text("Indexed") == "Indexed"


def _priority(template: Template) -> str:
    if template.spec["priorityClassName"]:
        return "$(priority)"  # Only the cluster knows the value of a priority class.
    return "0"


class JobSetRanks(Ranks):
    """The ranks in a JobSet, where by default the pods of each replicatedJob are one group."""

    workload: JobSet
    templates_form_one_job = False

    def options_for(self, template: Template, scope: str) -> dict[str, str]:
        if scope == "jobset":
            jobs = (f"{job.title}={job.jobs}x{job.completions}" for job in self.workload.templates())
            return {"jobs": ",".join(jobs)}
        size = template.completions
        if scope != "job":
            size *= template.jobs
        return {"size": str(max(size, 1))}

    def other_scopes(self) -> tuple[str, ...]:
        return "job", "jobset"


class _Dns(Dns):
    workload: JobSet
    makes_service = True
    subdomain_setting = "network.enableDNSHostnames: true"

    def add_subdomain(self, spec: Data, pod_spec: Data) -> str:
        spec["network"]["enableDNSHostnames"] = True
        return self.workload.subdomain

    def publish_unready_field(self) -> Node:
        return self.workload.spec["network"]["publishNotReadyAddresses"]


class _Restarts(RestartsUntilDone):
    workload: JobSet

    @property
    def are_in_place(self) -> bool:
        return self.workload.spec["failurePolicy"]["restartStrategy"].text() == "InPlaceRestart"

    def pod_restarts_alone(self, template: Template) -> bool:
        actions = {rule["action"].text() for rule in self.workload.spec["failurePolicy"]["rules"]}
        restarts_one_job = bool(actions & {"RestartJob", "RestartJobAndIgnoreMaxRestarts"})
        has_other_jobs = template.jobs > 1 or len(self.workload.templates()) > 1
        return (restarts_one_job and has_other_jobs) or super().pod_restarts_alone(template)

    def are_asked_for(self, template: Template) -> bool:
        return self.workload.spec["failurePolicy"]["maxRestarts"].number(0) > 0 or super().are_asked_for(template)

    def must_complete(self, template: Template) -> bool:
        policy = self.workload.spec["successPolicy"]
        targets = policy["targetReplicatedJobs"].texts() or [each.title for each in self.workload.templates()]
        one_is_enough = policy["operator"].text() == "Any" and len(targets) > 1
        return template.title in targets and not one_is_enough

    def setting_that_keeps_running(self, template: Template) -> tuple[Node, str] | None:
        if not self.must_complete(template):
            return None
        fix = "Name the replicatedJob that does the work in `successPolicy.targetReplicatedJobs`."
        return self.workload.spec["successPolicy"], fix


class JobSetAdditions(ControllerAdditions):
    """The volumes that a JobSet's volumeClaimPolicies add to its pods."""

    def volume_claims(self) -> Iterable[Node]:
        claims: list[Node] = []
        for policy in self.workload.spec["volumeClaimPolicies"]:
            claims += policy["templates"]
        return claims

    def shared_claims(self) -> Iterable[tuple[str, Node]]:
        return [(claim["metadata"]["name"].text(), claim["spec"]) for claim in self.volume_claims()]
