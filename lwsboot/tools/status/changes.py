"""Formats what has changed between two reports, for a watch whose output is not a terminal."""

import time
from collections.abc import Iterator

from lwsboot.core.base.wording import counted, printable
from lwsboot.tools.status import text_output
from lwsboot.tools.status.report import GroupResult, Report
from lwsboot.tools.status.verdict import Verdict

_MAX_PODS = 12


def between(before: Report, after: Report, width: int) -> str:
    """Returns the lines that tell what is new in `after`, or nothing if there is no news."""
    stamp = time.strftime("%H:%M:%S")
    unmatched = {result.group.key: result for result in before.results}
    parts = []
    for result in after.results:
        earlier = unmatched.pop(result.group.key, None)
        for change in _group_changes(earlier, result, width):
            parts.append(f"{stamp} {change}")
    for result in unmatched.values():
        parts.append(f"{stamp} {printable(text_output.title_of(result))} is gone\n")
    for finding in after.findings:
        if finding not in before.findings:
            parts.append(text_output.finding_text(finding, width))
    for note in after.not_checked:
        if note not in before.not_checked:
            parts.append(f"not checked: {printable(note)}\n")
    return "".join(parts)


def _group_changes(before: GroupResult | None, after: GroupResult, width: int) -> Iterator[str]:
    earlier_states = {}
    if before:
        earlier_states = _pod_states(before)
    changed = [state for host, state in _pod_states(after).items() if state != earlier_states.get(host)]
    for name, stage, restarts in changed[:_MAX_PODS]:
        line = f"{printable(name)}: {stage}"
        if restarts:
            line += f", {counted(restarts, 'restart')}"
        yield f"{line}\n"
    if len(changed) > _MAX_PODS:
        yield f"and {counted(len(changed) - _MAX_PODS, 'more pod')} changed\n"
    if not before or _conclusion(before) != _conclusion(after):
        yield text_output.heading(after) + text_output.verdicts_text(after, width)


def _pod_states(result: GroupResult) -> dict[str, tuple[str, str, int]]:
    return {pod.expected.host: (pod.name, pod.stage, pod.restarts) for pod in result.group.pods}


def _conclusion(result: GroupResult) -> object:
    """Returns the parts of a result to compare. It leaves out what changes by the clock alone."""
    return result.state, _summary(result.verdict), _summary(result.first_failure)


def _summary(verdict: Verdict | None) -> object:
    if not verdict:
        return None
    return verdict.code, verdict.pod, verdict.message
