"""A Volcano Job in a cluster."""

from lwsboot.core.controllers.volcano import PREFIX
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.manifest.kinds.contract.live import JobResult
from lwsboot.tools.manifest.kinds.tasks import LiveTaskJob


class LiveVolcanoJob(LiveTaskJob):
    """A Volcano Job, whose status has a phase where other jobs have conditions."""

    short_names = ("vcjob", "vj")
    pod_label = PREFIX + "job-name"

    @property
    def outcome(self) -> JobResult | None:
        state = self.status.get("state", {})
        phase = state.get("phase")
        if phase not in ("Completed", "Failed", "Aborted", "Terminated"):
            return None
        why = phase
        if message := state.get("message"):
            why = f"{phase}: {message}"
        return JobResult(phase == "Completed", why)

    @property
    def pod_group(self) -> str:
        if self.pods:
            return ""
        return f"{self.workload.name}-{self.data['metadata']['uid']}"

    def earlier_starts(self, pod: Data) -> int:
        return int(self.status.get("retryCount", 0))
