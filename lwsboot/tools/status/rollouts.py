"""Checks for pods that are not on the revision that their workload wants."""

from lwsboot.core.base.wording import some_of
from lwsboot.tools.status.group_status import GroupStatus
from lwsboot.tools.status.pod_status import PodStatus
from lwsboot.tools.status.verdict import Verdict


def outdated_pods(group: GroupStatus) -> list[PodStatus]:
    """Returns the pods that are not on the revision that their workload wants."""
    wanted = group.live.wanted_revision
    if not wanted:
        return []
    return [pod for pod in group.pods if pod.revision not in (None, wanted)]


def mixed_revisions(group: GroupStatus) -> Verdict | None:
    """Reports a group that has both updated and outdated pods."""
    wanted = group.live.wanted_revision
    outdated = outdated_pods(group)
    updated_names = [pod.name for pod in group.pods if pod.revision == wanted]
    if not outdated or not updated_names:
        return None
    first = outdated[0]
    names = some_of([pod.name for pod in outdated], limit=3)
    verb = "runs" if len(outdated) == 1 else "run"
    message = f"{names} still {verb} revision {first.revision}, and {some_of(updated_names, limit=3)} revision {wanted}"
    setting = group.live.rollout_exemption(outdated[-1].expected)
    if not setting:
        fix = f"wait; if the new pods can't get ready beside the old ones, delete {names}"
        return Verdict("mixed-revisions", first.name, message, fix, "starting")
    message += f"; `{setting}` keeps it so"
    if _is_partition(setting):
        fix = "remove that, or put the old template back"
    else:
        fix = f"delete {names}"
    revisions_must_agree = group.lint.pods_meet or group.waits or not group.looks_healthy
    if revisions_must_agree:
        return Verdict("mixed-revisions", first.name, message, fix, "stuck")
    return Verdict("mixed-revisions", first.name, message, fix, "running")


def old_group(group: GroupStatus) -> Verdict | None:
    """Reports a group that works, but is wholly on an old revision."""
    outdated = outdated_pods(group)
    if not outdated:
        return None
    first = outdated[0]
    message = f"{first.name} and its group still run revision {first.revision}, not {group.live.wanted_revision}"
    setting = group.live.rollout_exemption(outdated[-1].expected)
    if not setting:
        fix = "wait: the rollout goes on once the updated groups are ready"
        return Verdict("rollout", first.name, message, fix, "starting")
    if _is_partition(setting):
        fix = "to finish the rollout, lower the partition"
    else:
        fix = "to finish the rollout, delete the pods"
    return Verdict("rollout", first.name, f"{message}; `{setting}` keeps it so", fix, "running")


def _is_partition(setting: str) -> bool:
    """The setting is a line of the manifest, such as `partition: 2` or `updateStrategy.type: OnDelete`."""
    return "partition" in setting


def remark_on(verdict: Verdict, group: GroupStatus) -> str:
    """Returns a clause to append to another check's message if a rollout is under way, and otherwise nothing."""
    blamed = next((pod for pod in group.pods if pod.name == verdict.pod and pod.revision), None)
    if not blamed:
        return ""
    wanted = group.live.wanted_revision
    if all(group.live.revision(pod) == wanted for pod in group.live.pods):
        return ""
    age = "new" if blamed.revision == wanted else "old"
    return f"; it has the {age} revision of a rollout that is half done"


def will_be_replaced(verdict: Verdict, group: GroupStatus) -> bool:
    """Returns whether the rollout is going to replace the pod that the verdict blames."""
    blamed = [pod for pod in outdated_pods(group) if pod.name == verdict.pod]
    return any(not group.live.rollout_exemption(pod.expected) for pod in blamed)
