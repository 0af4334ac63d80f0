"""One rule, with a manifest that breaks it and one that doesn't."""

from difflib import SequenceMatcher
from typing import Any

import click

from lwsboot.tools.lint.contract import Rule


def of(rule: Rule[Any]) -> str:
    """With colour codes, which `click.unstyle` removes."""
    broken, mended = rule.example.broken_manifest(), rule.example.mended_manifest()
    return (
        f"{click.style(rule.code, bold=True)} ({rule.severity}; {', '.join(rule.kinds)})\n\n"
        f"{rule.explanation}.\nFix: {rule.remedy}.\n\n"
        f"Broken (> marks what differs):\n\n{_marked(broken, mended, 'red')}\n"
        f"Mended:\n\n{_marked(mended, broken, 'green')}"
    )


def _marked(text: str, other: str, colour: str) -> str:
    lines = text.splitlines()
    blocks = SequenceMatcher(None, lines, other.splitlines(), autojunk=False).get_matching_blocks()
    shared = {at for start, _, size in blocks for at in range(start, start + size)}
    return "".join(
        f"  {line}\n" if at in shared else click.style(f"> {line}", fg=colour) + "\n" for at, line in enumerate(lines)
    )
