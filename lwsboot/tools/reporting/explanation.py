"""Explains one rule, with a manifest that breaks it and one that doesn't."""

from difflib import SequenceMatcher
from typing import Any

import click

from lwsboot.tools.lint.contract import Rule


def explain(rule: Rule[Any]) -> str:
    """Returns the text for `plan --explain`. It has colour codes, which `click.unstyle` removes."""
    broken = rule.example.broken_manifest()
    fixed = rule.example.fixed_manifest()
    return (
        f"{click.style(rule.code, bold=True)} ({rule.severity}; {', '.join(rule.kinds)})\n\n"
        f"{rule.explanation}.\nFix: {rule.remedy}.\n\n"
        f"Broken (> marks what differs):\n\n{_mark_differences(broken, fixed, 'red')}\n"
        f"Fixed:\n\n{_mark_differences(fixed, broken, 'green')}"
    )


def _mark_differences(text: str, other: str, colour: str) -> str:
    """Returns the text indented, with a coloured `>` before each line that the other text lacks."""
    lines = text.splitlines()
    matcher = SequenceMatcher(None, lines, other.splitlines(), autojunk=False)
    shared_indices: set[int] = set()
    for start, _, size in matcher.get_matching_blocks():
        shared_indices.update(range(start, start + size))

    marked_lines = []
    for index, line in enumerate(lines):
        if index in shared_indices:
            marked_lines.append(f"  {line}\n")
        else:
            marked_lines.append(click.style(f"> {line}", fg=colour) + "\n")
    return "".join(marked_lines)
