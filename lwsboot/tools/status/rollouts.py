"""Pods that are not on the revision that their object wants."""

from lwsboot.core.base.wording import some_of
from lwsboot.tools.status.group_status import GroupStatus, Verdict
from lwsboot.tools.status.pod_status import PodStatus


def outdated_rows(case: GroupStatus) -> list[PodStatus]:
    """Returns the rows whose pods are not on the revision that their object wants."""
    wanted = case.live.wanted_revision
    return [row for row in case.rows if wanted and row.revision not in (None, wanted)]


def mixed_revisions(case: GroupStatus) -> Verdict | None:
    stale, wanted = outdated_rows(case), case.live.wanted_revision
    updated = [row.name for row in case.rows if row.revision == wanted]
    if not stale or not updated:
        return None
    names = some_of([row.name for row in stale], limit=3)
    message = (
        f"{names} still {'run' if stale[1:] else 'runs'} revision {stale[0].revision}, "
        f"and {some_of(updated, limit=3)} revision {wanted}"
    )
    if setting := case.live.rollout_exemption(stale[-1].seat):
        must_agree = case.linted.pods_meet or case.waits or not case.looks_well
        fix = "remove that, or put the old template back" if "partition" in setting else f"delete {names}"
        message = f"{message}; `{setting}` keeps it so"
        return Verdict("mixed-revisions", stale[0].name, message, fix, "stuck" if must_agree else "running")
    fix = f"wait; if the new pods can't get ready beside the old ones, delete {names}"
    return Verdict("mixed-revisions", stale[0].name, message, fix, "starting")


def old_group(case: GroupStatus) -> Verdict | None:
    """The whole group works, on an old revision."""
    if not (stale := outdated_rows(case)):
        return None
    message = f"{stale[0].name} and its group still run revision {stale[0].revision}, not {case.live.wanted_revision}"
    if setting := case.live.rollout_exemption(stale[-1].seat):
        fix = "to finish the rollout, " + ("lower the partition" if "partition" in setting else "delete the pods")
        return Verdict("rollout", stale[0].name, f"{message}; `{setting}` keeps it so", fix, "running")
    fix = "wait: the rollout goes on once the updated groups are ready"
    return Verdict("rollout", stale[0].name, message, fix, "starting")


def remark_on(verdict: Verdict, case: GroupStatus) -> str:
    """For a verdict of another sort."""
    wanted = case.live.wanted_revision
    blamed = next((row for row in case.rows if row.name == verdict.pod and row.revision), None)
    if not blamed or len({case.live.revision(pod) for pod in case.live.pods} | {wanted}) < 2:
        return ""
    return f"; it has the {'new' if blamed.revision == wanted else 'old'} revision of a rollout that is half done"


def will_be_replaced(verdict: Verdict, case: GroupStatus) -> bool:
    return any(row.name == verdict.pod and not case.live.rollout_exemption(row.seat) for row in outdated_rows(case))
