"""What `plan` has to say about one place in a file. Each code has a Rule in `lint/`."""

from typing import NamedTuple

from lwsboot.core.base.wording import printable
from lwsboot.tools.manifest.tree import Node


class Finding(NamedTuple):
    """One error or warning about a line of a manifest, with its fix."""

    code: str
    severity: str
    message: str
    fix: str
    file: str
    line: int

    def as_text(self) -> str:
        """Returns the finding as lines of plain text, with the fix indented below the message."""
        first_fix_line, *other_fix_lines = map(printable, self.fix.rstrip("\n").split("\n"))
        heading = printable(f"{self.file}:{self.line}: {self.severity} [{self.code}] {self.message}")
        return f"{heading}\n  fix: {first_fix_line}\n" + "".join(f"       {line}\n" for line in other_fix_lines)


def error(code: str, node: Node, message: str, fix: str) -> Finding:
    """Returns an error at the node's line."""
    return Finding(code, "error", message, fix, node.file, node.line)


def warning(code: str, node: Node, message: str, fix: str) -> Finding:
    """Returns a warning at the node's line."""
    return Finding(code, "warning", message, fix, node.file, node.line)


def finding(code: str, is_error: bool, node: Node, message: str, fix: str) -> Finding:
    """Returns an error or a warning at the node's line."""
    if is_error:
        return error(code, node, message, fix)
    return warning(code, node, message, fix)
