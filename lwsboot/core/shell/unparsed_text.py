"""Finds the commands that can still be recognised in text that can't be followed. A launcher among them may run."""

import re
from collections.abc import Iterator
from functools import cache

import tree_sitter
import tree_sitter_bash
from tree_sitter import Node

from lwsboot.core.model.command import SHELLS, base_name
from lwsboot.core.shell.symbols import SYMBOL
from lwsboot.core.shell.syntax import Parameter, PlainText, SimpleCommand, Word

RESERVED_WORDS = {
    "if",
    "then",
    "elif",
    "else",
    "fi",
    "do",
    "done",
    "case",
    "esac",
    "while",
    "until",
    "for",
    "{",
    "}",
    "!",
}
# The grammar takes these for blanks or for a number's base.
_MISREAD_BY_THE_GRAMMAR = re.compile(r"\\\\|\\[ \t]|[^\t\n -~]|(?<=[0-9])#")
_SHELL_NAME = rf"(?<![-\w.])(?:{'|'.join(SHELLS)})(?![-\w.])"
# This matches the text before a file's name, where a command runs that file.
_RUNS_A_FILE = rf"(?:{_SHELL_NAME}|\bsource|\bexec|[\n;&|] *\.?)(?: +-\w+)* *[\"']?(?:\S*/)?$"
_LOOKAHEAD_CHARACTERS = 16384


@cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_bash.language())


def tree_of(text: str) -> Node:
    """Returns the root of tree-sitter's tree, whose byte offsets are also character offsets in the text."""
    # Each character is replaced by one byte, so that the offsets stay the same.
    readable = _MISREAD_BY_THE_GRAMMAR.sub(lambda match: "%" * len(match[0]), SYMBOL.sub("0", text))
    return tree_sitter.Parser(_language()).parse(readable.encode()).root_node


def commands_in_text(text: str, offset: int = 0) -> tuple[SimpleCommand, ...]:
    """Returns the commands in a piece of text, which starts at `offset` in its script."""
    text += "\n"
    return tuple(commands_in_node(tree_of(text), text, offset))


def commands_in_node(root: Node, text: str, offset: int = 0) -> Iterator[SimpleCommand]:
    """Yields the commands below a node, and those in the quoted scripts that they give to a shell.

    Only plain words are kept, because scanning the others could take exponential time.
    """
    pending = [root]
    while pending:
        node = pending.pop()
        if node.type != "command_substitution":
            pending += reversed(node.children)
        if node.type != "command":
            continue
        written_words = _written_words(node, text, offset)
        words = tuple(_plain_or_unknown(word, start) for word, start in written_words)
        yield SimpleCommand((), words, is_redirected=False)
        if any(base_name(word) in SHELLS for word, _ in written_words):
            yield from _commands_in_quoted_words(written_words)


def _written_words(command: Node, text: str, offset: int) -> list[tuple[str, int]]:
    """Returns the text and the offset of each word, from the program's name on."""
    words: list[tuple[str, int]] = []
    for child in command.children:
        if child.type in ("variable_assignment", "subshell"):
            continue
        word = text[child.start_byte : child.end_byte]
        is_leading_keyword = not words and (word in RESERVED_WORDS or word == "time")
        if not is_leading_keyword:
            words.append((word, offset + child.start_byte))
    return words


def _plain_or_unknown(text: str, offset: int) -> Word:
    if re.fullmatch(r"[-\w./=:]+", text):
        return Word((PlainText(text, is_quoted=True),), offset)
    return Word((Parameter("_", is_quoted=False),), offset)  # The shell sets $_, so it is never known.


def _commands_in_quoted_words(written_words: list[tuple[str, int]]) -> Iterator[SimpleCommand]:
    for word, start in written_words:
        if re.fullmatch(r"""'[^']*'|"[^"]*["]""", word):
            yield from commands_in_text(word[1:-1], start + 1)


def commands_in_here_document(redirection: Node, text: str) -> tuple[SimpleCommand, ...]:
    """Returns the commands of a here-document that goes to a shell, or into a file that the script then runs."""
    bodies = [child for child in redirection.children if child.type == "heredoc_body"]
    if not bodies:
        return ()
    body = bodies[0]
    text_before = text[max(redirection.start_byte - 256, 0) : body.start_byte]
    text_after = text[body.end_byte : body.end_byte + _LOOKAHEAD_CHARACTERS]
    command_line = text_before.rstrip().rpartition("\n")[2]
    target = re.search(r"""(?:>|\btee +(?:-a +)?) *["']?([^\s"'<>|;&]+)""", command_line)
    is_run_later = target is not None and _runs_file(text_after, base_name(target[1]))
    if is_run_later or re.search(_SHELL_NAME, command_line):
        return commands_in_text(text[body.start_byte : body.end_byte], body.start_byte)
    return ()


def _runs_file(text: str, name: str) -> bool:
    """Returns whether the text runs or sources the file, at one of the first eight places that name it."""
    *texts_before_name, _ = text.split(name or "/", 8)
    return any(re.search(_RUNS_A_FILE, before[-100:]) for before in texts_before_name)
