"""Tells from the condition `QuotaReserved` whether a Kueue Workload stays queued however much quota is freed.

Up to Kueue 0.19 the reason is nearly always `Pending` by default, so the message must decide.
"""

import re

_LASTING_REASONS = ("Inadmissible", "Misconfigured", "ExceedsMaxQuota", "NoMatchingFlavor", "Suspended")
_WAITING_REASONS = ("WaitingForQuota", "WaitingForPreemptedWorkloads", "WaitingForPodsReady", "PendingEvaluation")
_WRONG_FOR_EVERY_FLAVOR = re.compile(
    r"resource \S+ unavailable in ClusterQueue|namespace doesn't match ClusterQueue selector"
    r"|(?:Local|Cluster)Queue \S+ (?:doesn't exist|not found|is inactive|is stopped)"
    r"|resources validation failed|resources didn't satisfy LimitRange|no requested topology level"
)
# Each pattern captures the flavor's name.
_NEVER_FITS = (
    r"insufficient quota for \S+ in flavor ([^\s,]+), (?:request|previously considered)[^>]{0,200}> maximum capacity",
    r"flavor (\S+) (?:not found|doesn't match node affinity)",
    r"untolerated taint \{[^}]{0,500}\} in flavor ([^\s,;]+)",
    r'Flavor "([^"]+)" (?:does not support|supports only|does not contain)',
)
_IS_BUSY = r"insufficient unused quota for \S+ in flavor ([^\s,]+),"
_MAY_BE_TEMPORARY = re.compile(r'topology "|information missing in TAS cache|Pending the preemption|nomination mapping')
_POD_SET = "couldn't assign flavors to pod set "


def needs_a_change(reason: str, message: str) -> bool:
    """Returns whether waiting can't help."""
    if reason in _WAITING_REASONS:
        return False
    if reason in _LASTING_REASONS or _WRONG_FOR_EVERY_FLAVOR.search(message):
        return True
    return any(map(_fits_no_flavor, message.split(_POD_SET)))


def _fits_no_flavor(pod_set_message: str) -> bool:
    """A busy flavor is no help if it also never fits: it may be busy for one resource, and too small for another."""
    unfit_flavors: set[str] = set()
    for pattern in _NEVER_FITS:
        unfit_flavors.update(re.findall(pattern, pod_set_message))
    busy_flavors = set(re.findall(_IS_BUSY, pod_set_message))
    return bool(unfit_flavors) and busy_flavors <= unfit_flavors and not _MAY_BE_TEMPORARY.search(pod_set_message)
