"""Reads a JobSet's spec and pods."""

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.controllers.api_reads import job
from lwsboot.core.controllers.contract import FromApi
from lwsboot.core.controllers.job import why_parallelism_is_too_low
from lwsboot.core.controllers.jobset import PREFIX
from lwsboot.core.model.group import Group, Member
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Pod


def options_from(spec: FromApi, pod: Pod, options: Options) -> dict[str, object]:
    """Returns the replicatedJobs and the subdomain."""
    jobs = ",".join(
        f"{entry['name']}={entry.get('replicas', 1)}x{entry['template']['spec'].get('completions', 1)}"
        for entry in spec["replicatedJobs"]
    )
    network = spec.get("network", {})
    set_name = pod.metadata(PREFIX + "jobset-name")
    subdomain = None
    if set_name and network.get("enableDNSHostnames", True):
        subdomain = network.get("subdomain") or set_name.value
    return {"jobs": jobs, "subdomain": subdomain}


def fewest_pods(pod: Pod) -> int:
    """Counts up to the completion index in each of the Jobs."""
    job_count = 1
    if replicas := pod.metadata(PREFIX + "global-replicas") or pod.metadata(PREFIX + "replicatedjob-replicas"):
        job_count = whole_number(replicas.value) or 1
    return job.fewest_pods(pod) * job_count


def why_not_created(spec: FromApi, group: Group, peer: Member) -> str | None:
    """Returns the cause if the peer's replicatedJob waits for another one, or its parallelism is too low."""
    starts_in_order = spec.get("startupPolicy") == {"startupPolicyOrder": "InOrder"}
    for replicated_job in spec.get("replicatedJobs", []):
        if replicated_job["name"] != peer.job:
            continue
        if replicated_job.get("dependsOn") or starts_in_order:
            return f"the replicatedJob {peer.job} is delayed by dependsOn or InOrder; wait within one replicatedJob"
        return why_parallelism_is_too_low(replicated_job["template"]["spec"])
    return None


def other_start(pod: Pod, peers_pod: FromApi) -> str | None:
    """Returns the cause if the peer's pod belongs to another restart of the JobSet."""
    key = PREFIX + "restart-attempt"
    attempt = pod.metadata(key)
    peers_attempt = peers_pod["metadata"].get("labels", {}).get(key)
    if attempt and peers_attempt not in (None, attempt.value):
        return f"its pod is of restart {peers_attempt}, and this one of restart {attempt.value}"
    return None
