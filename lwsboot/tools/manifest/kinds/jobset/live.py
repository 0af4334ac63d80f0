"""A JobSet in a cluster."""

import re
from collections.abc import Sequence
from functools import cached_property

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.controllers.job import OLD_NAME
from lwsboot.core.controllers.jobset import PREFIX
from lwsboot.tools.manifest.kinds.contract.data import Data, labels_of
from lwsboot.tools.manifest.kinds.contract.live import CreationDelay, ExpectedPod, outcome_of
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.kinds.job.live import LiveJob


class LiveJobSet(LiveJob):
    """A JobSet and its Jobs."""

    short_names = ("js",)
    pod_label = PREFIX + "jobset-name"
    label_is_name = True
    part_kind = "Job"
    groups_fail_together = True

    @classmethod
    def reconstruct(cls, name: str, parts: Sequence[Data], pods: Sequence[Data]) -> Data:
        replicated_jobs = {}
        for job in sorted(parts, key=lambda job: whole_number(_label(job, "job-global-index")) or 0):
            title = _label(job, "replicatedjob-name")
            replicas = whole_number(_label(job, "replicatedjob-replicas"))
            replicated_jobs[title] = {"name": title, "replicas": replicas, "template": {"spec": job["spec"]}}
        is_suspended = all(job["spec"].get("suspend") for job in parts)
        return {
            "spec": {"replicatedJobs": list(replicated_jobs.values()), "suspend": is_suspended},
            "status": {"conditions": _conditions_of_set(parts)},
        }

    @property
    def is_listed(self) -> bool:
        return True

    def creator_of(self, pod: FakePod) -> str:
        return pod.labels.get(OLD_NAME) or pod.hostname.rpartition("-")[0]

    def job_named(self, name: str) -> Data:
        return self.parts.get(name, {})

    def creation_delay(self, expected: ExpectedPod) -> CreationDelay | None:
        if expected.creator in self.parts:
            return super().creation_delay(expected)
        return self._start_order_delays.get(expected.group)

    @cached_property
    def _start_order_delays(self) -> dict[str, CreationDelay]:
        """The delay of each replicatedJob that starts after others, by its name."""
        hosts_by_job: dict[str, list[str]] = {}
        for expected in self.expected_pods():
            hosts_by_job.setdefault(expected.group, []).append(expected.host)
        is_in_order = self.spec.get("startupPolicy", {}).get("startupPolicyOrder") == "InOrder"
        replicated_jobs = self.spec["replicatedJobs"]
        delays = {}
        for index, replicated_job in enumerate(replicated_jobs):
            needed_states = {other["name"]: other["status"] for other in replicated_job.get("dependsOn", [])}
            if is_in_order:
                needed_states |= {earlier["name"]: "Ready" for earlier in replicated_jobs[:index]}
            if needed_states:
                delays[replicated_job["name"]] = _start_order_delay(needed_states, hosts_by_job)
        return delays

    def earlier_starts(self, pod: Data) -> int:
        return whole_number(_label(pod, "restart-attempt")) or 0

    def blamed_for_restart(self, event: Data) -> str | None:
        match = re.search(r"first failed job: ([-\w.]+)", event.get("message", ""))
        if match and event.get("reason", "").startswith("RestartJob"):
            return match[1]
        return None


def _conditions_of_set(jobs: Sequence[Data]) -> object:
    """Returns the conditions of the first Job that failed, or of the first Job if all succeeded, or else none."""
    outcomes = [outcome_of(job) for job in jobs]
    for job, outcome in zip(jobs, outcomes, strict=True):
        if outcome and not outcome.is_success:
            return job["status"]["conditions"]
    if jobs and all(outcomes):
        return jobs[0]["status"]["conditions"]
    return []


def _start_order_delay(needed_states: dict[str, str], hosts_by_job: dict[str, list[str]]) -> CreationDelay:
    conditions = " and ".join(f"{name} is {state}" for name, state in needed_states.items())
    awaited_hosts = []
    for name in needed_states:
        awaited_hosts += hosts_by_job.get(name, [])
    return CreationDelay(
        why=f"its Job starts only once {conditions}",
        fix="remove dependsOn or InOrder between jobs that must run together",
        code="start-order",
        awaited=awaited_hosts,
        until_done="Complete" in needed_states.values(),
    )


def _label(data: Data, name: str) -> str:
    return str(labels_of(data).get(PREFIX + name, ""))
