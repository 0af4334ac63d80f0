"""Pods that run, and wait for each other: the order of the start, DNS names, lwsboot's wait and its roll call."""

import re

from lwsboot.core import pod_causes
from lwsboot.tools.manifest.kinds.contract.live import CreationDelay
from lwsboot.tools.status.api_client import Resource
from lwsboot.tools.status.group_status import GroupStatus, Verdict
from lwsboot.tools.status.live_lint import SERVICES
from lwsboot.tools.status.pod_status import PodStatus

_SLICES = Resource("discovery.k8s.io/v1", "endpointslices")
_CONTROLLER_SECONDS = 30
_PROBE_SECONDS = 60  # A probe that can pass without the peers does so soon.


def _holds(case: GroupStatus) -> list[tuple[PodStatus, CreationDelay]]:
    """For the first pod that each object holds back."""
    firsts = {row.seat.creator: (row, row.hold) for row in reversed(case.at("not-created", "later")) if row.hold}
    return [*reversed(firsts.values())]


def _held_back(case: GroupStatus, row: PodStatus, hold: CreationDelay) -> tuple[str, list[PodStatus]]:
    """In words, and the pods that it waits for."""
    awaited = [case.by_host[host] for host in hold.awaited if host in case.by_host]
    return f"{row.name} isn't created: {hold.why}", [each for each in awaited if each.stage != "finished"]


def deadlock(case: GroupStatus) -> Verdict | None:
    """By the lint, or because lwsboot waits for the very pod that is held back."""
    for row, hold in _holds(case):
        message, awaited = _held_back(case, row, hold)
        if hold.code in case.linted.errors:
            return Verdict(hold.code, row.name, f"{message}, and the pods need each other", hold.fix, "stuck")
        for waiter, wait in case.waits:
            is_in_the_way = not hold.awaited or (waiter in awaited and _is_held_up(waiter, hold))
            if is_in_the_way and row.seat.host in wait.awaited:
                message = f"{message}, and {waiter.name} waits for it"
                return Verdict(hold.code, row.name, message, hold.fix, "stuck", wait.lines[-1:])
    return None


def _is_held_up(waiter: PodStatus, hold: CreationDelay) -> bool:
    return bool(waiter.pod and not pod_causes.is_ready(waiter.pod)) or hold.until_done


def start_order(case: GroupStatus) -> Verdict | None:
    for row, hold in _holds(case):
        message, awaited = _held_back(case, row, hold)
        if awaited := [each for each in awaited if each.stage != "running" and not hold.until_done]:
            fix = f"wait; if {awaited[0].name} can't get on without it, {hold.fix}"
            is_suspect = case.linted.pods_meet and any(hold.code == each.code for each, _ in case.linted.findings)
            return Verdict(hold.code, row.name, message, fix, "starting", (), _PROBE_SECONDS if is_suspect else None)
    return None


def not_created(case: GroupStatus) -> Verdict | None:
    """Also a pod whose turn has come."""
    holds = [(row, hold) for row, hold in _holds(case) if hold.until_done and hold.awaited]
    due = [row for row, hold in holds if not _held_back(case, row, hold)[1]]
    for row in (*case.at("not-created"), *due):
        fix = f"check that the controller runs, and see `kubectl describe {case.command_hint}`"
        message = f"{row.name} hasn't been created, and no event says why"
        return Verdict("not-created", row.name, message, fix, "starting", patience=_CONTROLLER_SECONDS)
    return None


def roll_call_holds(case: GroupStatus) -> Verdict | None:
    for _, wait in case.waits:
        for time, text in reversed(wait.holds):
            message, _, fix = text.partition("; the group holds")
            named = re.findall(r"[-a-z0-9]+", message.partition("can't connect to ")[2] or message)
            odd = next((case.by_host[word] for word in named if word in case.by_host), None)
            was_replaced = odd and (not odd.pod or odd.times.started > time or odd.seat.host in wait.awaited)
            if not was_replaced:
                message, fix = f"the roll call holds: {message}", fix.lstrip(". ") or "replace the pod"
                return Verdict("roll-call", odd.name if odd else None, message, fix, "stuck")
    return None


def lwsboot_waits(case: GroupStatus) -> Verdict | None:
    for waiter, wait in case.waits:
        message = f"lwsboot in {waiter.name} says: {wait.summary}"
        awaited = next((case.by_host[host] for host in wait.awaited if host in case.by_host), None)
        if wait.awaited and not awaited and wait.awaited[0].startswith(f"{case.live.workload.name}-"):
            message = f"{waiter.name} waits for {wait.awaited[0]}, which is no pod of this group"
            return Verdict("waiting", waiter.name, message, "correct --size, --jobs or --tasks", "stuck", wait.lines)
        if awaited and awaited.stage == "finished":
            message = f"{awaited.name} has finished, and {waiter.name} still waits for it"
            fix = "run lwsboot in every pod of the group, and restart them together"
            return Verdict("waiting", awaited.name, message, fix, "stuck", wait.lines)
        if awaited:
            fix = f"see what {awaited.name} does instead: kubectl logs {awaited.name} -n {case.live.workload.namespace}"
            return Verdict("waiting", awaited.name, message, fix, "starting", wait.lines)
        return Verdict("waiting", waiter.name, message, "see what else its log says", "starting", wait.lines)
    return None


def endpoints(case: GroupStatus) -> Verdict | None:
    """Only for pods whose names are needed: that lwsboot waits for, or that the command would dial."""
    needed = {host for _, wait in case.waits for host in wait.awaited}
    if not case.is_known_to_work and case.linted.needs_names:
        needed |= {row.seat.host for row in case.rows if row.seat.rank == 0 or case.linted.needs_names == "all"}
    rows = [row for row in case.rows if row.seat.host in needed and row.pod and row.pod["status"].get("podIP")]
    rows = [row for row in rows if row.stage not in ("finished", "failed", "terminating")]
    namespace = case.live.workload.namespace
    if not rows or (services := case.reader.items_in(SERVICES, namespace)) is None:
        return None
    specs = {each["metadata"]["name"]: each["spec"] for each in services}
    for row in rows:
        assert row.pod
        if not (name := _service_of(case, row)):
            fix = f"set `{case.live.workload.dns.subdomain_setting or 'plugins.svc'}`"
            return Verdict("no-endpoint", row.name, f"{row.name} has no subdomain, and so no DNS name", fix, "stuck")
        spec = specs.get(name)
        if cause := pod_causes.of_service(name, spec) or pod_causes.of_endpoint(name, spec or {}, row.pod, row.name):
            cause = cause._replace(message=f"{row.name} has no DNS name: {cause.message}")
            return Verdict.of(cause, row.name, "stuck")
    return _not_in_slices(case, rows)


def _service_of(case: GroupStatus, row: PodStatus) -> str:
    has_its_own = not case.live.workload.dns.new_subdomain
    return row.name if has_its_own else row.pod["spec"].get("subdomain", "") if row.pod else ""


def _not_in_slices(case: GroupStatus, rows: list[PodStatus]) -> Verdict | None:
    slices = case.reader.items_in(_SLICES, case.live.workload.namespace, "service.kubernetes.io/headless")
    listed = {each.get("targetRef", {}).get("uid") for one in slices or [] for each in one.get("endpoints") or []}
    for row in rows if slices is not None else ():
        if row.pod and row.pod["metadata"]["uid"] not in listed:
            message = f"{row.name} is missing from the endpoints of the Service {_service_of(case, row)}"
            fix = "check the Service's selector, and the cluster's EndpointSlice controller"
            return Verdict("no-endpoint", row.name, message, fix, "starting", patience=_CONTROLLER_SECONDS)
    return None
