"""A watch in a log: what differs from the last report."""

import time
from collections.abc import Iterator

from lwsboot.core.base.wording import counted, printable
from lwsboot.tools.status import text_output
from lwsboot.tools.status.report import Report, WorkloadStatus

_MOST_PODS = 12


def between(before: Report, after: Report, width: int) -> str:
    stamp = time.strftime("%H:%M:%S")
    earlier = {each.case.key: each for each in before.judged}
    parts = [f"{stamp} {text}" for each in after.judged for text in _of(earlier.pop(each.case.key, None), each, width)]
    parts += [f"{stamp} {printable(text_output.title_of(each))} is gone\n" for each in earlier.values()]
    parts += [text_output.finding_text(each, width) for each in after.findings if each not in before.findings]
    parts += [f"not checked: {printable(note)}\n" for note in after.not_checked if note not in before.not_checked]
    return "".join(parts)


def gist(judged: WorkloadStatus) -> object:
    """Without what changes by the clock alone."""
    verdicts = [each and (each.code, each.pod, each.message) for each in (judged.verdict, judged.first_failure)]
    return judged.case.key, judged.state, verdicts


def stages(judged: WorkloadStatus) -> dict[str, tuple[str, str, int]]:
    return {row.seat.host: (row.name, row.stage, row.restarts) for row in judged.case.rows}


def _of(before: WorkloadStatus | None, after: WorkloadStatus, width: int) -> Iterator[str]:
    earlier = stages(before) if before else {}
    moved = [now for host, now in stages(after).items() if now != earlier.get(host)]
    for name, stage, restarts in moved[:_MOST_PODS]:
        yield f"{printable(name)}: {stage}" + (f", {counted(restarts, 'restart')}\n" if restarts else "\n")
    if moved[_MOST_PODS:]:
        yield f"and {counted(len(moved) - _MOST_PODS, 'more pod')} changed\n"
    if not before or gist(before) != gist(after):
        yield text_output.heading(after) + text_output.verdicts_text(after, width)
