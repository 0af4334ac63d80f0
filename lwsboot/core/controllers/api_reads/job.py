"""Reads an Indexed Job's spec, and finds its pods."""

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.controllers import job
from lwsboot.core.controllers.api_reads import statefulset
from lwsboot.core.controllers.contract import FromApi, PodQuery
from lwsboot.core.model.group import Group, Member
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Pod


def options_from(spec: FromApi, pod: Pod, options: Options) -> dict[str, object]:
    """Returns the size and the subdomain."""
    return {"size": spec.get("completions", 1), "subdomain": spec["template"]["spec"].get("subdomain")}


def fewest_pods(pod: Pod) -> int:
    """Counts up to the completion index, or else up to the number in the hostname."""
    if index := whole_number(pod.env.get(job.INDEX_VARIABLE, "")):
        return index + 1
    return statefulset.fewest_pods(pod)


def find_peer(pod: Pod, group: Group, peer: Member) -> PodQuery:
    """Asks by labels, since the pods' names end in random characters. With `manualSelector`, no pod has them."""
    name, _, index = peer.host.rpartition("-")
    selector = f"{job.OLD_NAME}={name}"
    if pod.labels is None or job.INDEX in pod.labels:  # This label came with Kubernetes 1.28.
        selector += f",{job.INDEX}={index}"
    return PodQuery(selector=selector, is_certain=bool(pod.label(job.OLD_NAME)))


def why_not_created(spec: FromApi, group: Group, peer: Member) -> str | None:
    """Returns the cause if the Job's parallelism or its completions are too low."""
    if cause := job.why_parallelism_is_too_low(spec):
        return cause
    completions = spec.get("completions", 1)
    if completions < group.size:
        return f"the Job has {completions} completions, but the size is {group.size}; correct --size"
    return None
