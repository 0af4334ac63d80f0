"""What `plan` has to say about one place in a file. Each code has a Rule in `lint/`."""

from typing import NamedTuple

from lwsboot.core.base.wording import printable
from lwsboot.tools.manifest.tree import Node


class Finding(NamedTuple):
    code: str
    severity: str
    message: str
    fix: str
    file: str
    line: int

    def as_text(self) -> str:
        first, *rest = map(printable, self.fix.rstrip("\n").split("\n"))
        head = printable(f"{self.file}:{self.line}: {self.severity} [{self.code}] {self.message}")
        return f"{head}\n  fix: {first}\n" + "".join(f"       {line}\n" for line in rest)


def finding(code: str, is_error: bool, node: Node, message: str, fix: str) -> Finding:
    return Finding(code, "error" if is_error else "warning", message, fix, node.file, node.line)


def error(code: str, node: Node, message: str, fix: str) -> Finding:
    return finding(code, True, node, message, fix)


def warning(code: str, node: Node, message: str, fix: str) -> Finding:
    return finding(code, False, node, message, fix)
