"""The commands that can still be made out in text that can't be followed. A launcher among them may run."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import dropwhile

import tree_sitter
import tree_sitter_bash
from tree_sitter import Node

from lwsboot.core.model.command import SHELLS, base_name
from lwsboot.core.shell.syntax import Parameter, PlainText, SimpleCommand, Word

RESERVED = ("if", "then", "elif", "else", "fi", "do", "done", "case", "esac", "while", "until", "for", "{", "}", "!")
# The grammar takes these for blanks or for a number's base. With one byte for each character, offsets stay the same.
_MISREAD = re.compile(r"\\\\|\\[ \t]|[^\t\n -~]|(?<=[0-9])#")
_SHELL = rf"(?<![-\w.])(?:{'|'.join(SHELLS)})(?![-\w.])"
_BEFORE_A_SCRIPT = rf"(?:{_SHELL}|\bsource|\bexec|[\n;&|] *\.?)(?: +-\w+)* *[\"']?(?:\S*/)?$"
_LOOKED_AHEAD = 16384


@cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_bash.language())


def tree_of(text: str) -> Node:
    readable = _MISREAD.sub(lambda match: "%" * len(match[0]), text)
    return tree_sitter.Parser(_language()).parse(readable.encode()).root_node


def in_text(text: str, offset: int = 0) -> tuple[SimpleCommand, ...]:
    """`offset` is that of the text in its script."""
    return tuple(in_node(tree_of(text + "\n"), text + "\n", offset))


def in_node(node: Node, text: str, offset: int = 0) -> Iterator[SimpleCommand]:
    """Only plain words are kept: scanning the others could take exponential time."""
    pending = [node]
    while pending:
        each = pending.pop()
        pending += reversed(each.children) if each.type != "command_substitution" else ()
        if each.type != "command":
            continue
        parts = (child for child in each.children if child.type not in ("variable_assignment", "subshell"))
        written = ((text[part.start_byte : part.end_byte], offset + part.start_byte) for part in parts)
        words = list(dropwhile(lambda word: word[0] in (*RESERVED, "time"), written))
        yield SimpleCommand((), tuple(_roughly(*word) for word in words), is_redirected=False)
        if any(base_name(word) in SHELLS for word, _ in words):
            for script, start in (word for word in words if re.fullmatch(r"""'[^']*'|"[^"]*["]""", word[0])):
                yield from in_text(script[1:-1], start + 1)


def _roughly(text: str, offset: int) -> Word:
    return Word((PlainText(text, True) if re.fullmatch(r"[-\w./=:]+", text) else Parameter("_", False),), offset)


def in_document(redirect: Node, text: str) -> tuple[SimpleCommand, ...]:
    """Of a here-document that goes to a shell, or into a file that the script then runs."""
    body = next((child for child in redirect.children if child.type == "heredoc_body"), None)
    if not body:
        return ()
    line = text[max(redirect.start_byte - 256, 0) : body.start_byte].rstrip().rpartition("\n")[2]
    target = re.search(r"""(?:>|\btee +(?:-a +)?) *["']?([^\s"'<>|;&]+)""", line)
    is_run = target and _is_run(base_name(target[1]), text[body.end_byte : body.end_byte + _LOOKED_AHEAD])
    if is_run or re.search(_SHELL, line):
        return in_text(text[body.start_byte : body.end_byte], body.start_byte)
    return ()


def _is_run(name: str, text: str) -> bool:
    *befores, _ = text.split(name or "/", 8)
    return any(re.search(_BEFORE_A_SCRIPT, before[-100:]) for before in befores)
