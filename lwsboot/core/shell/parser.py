"""A script's text -> its statements, by tree-sitter-bash."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from tree_sitter import Node

from lwsboot.core.base import limits
from lwsboot.core.shell import syntax, unparsed_text
from lwsboot.core.shell.scanner import Scanner, UnreadableError
from lwsboot.core.shell.syntax import Block, SimpleCommand, Statement, Word
from lwsboot.core.shell.values import HaltError

_SIMPLE = ("command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments")
_OPERATORS = ("&&", "||", "|", "|&", "!")
_SUBSTITUTIONS = ("command_substitution", "process_substitution")
_NOTHING = Block(())


@lru_cache(maxsize=32)
def parse(text: str) -> Statement:
    if len(text) > limits.SCRIPT_CHARACTERS:
        raise HaltError(f"is longer than the limit of {limits.SCRIPT_CHARACTERS >> 10} KiB")
    text += "\n"
    root = unparsed_text.tree_of(text)
    return _Converter(text, root).block([root] if root.is_error else root.children)


class _Converter:
    def __init__(self, text: str, root: Node) -> None:
        self._text, self._root = text, root
        self._depth = 0

    def block(self, nodes: Iterable[Node]) -> Block:
        statements: list[Statement] = []
        for node in nodes:
            if node.type == "&" and statements:
                statements.append(syntax.Subshell(statements.pop(), in_background=True))
            elif node.is_named and node.type != "comment":
                statements.append(self._statement(node))
        return Block(tuple(statements))

    def _statement(self, node: Node) -> Statement:
        self._depth += 1
        try:
            if self._depth > limits.SCRIPT_DEPTH:
                raise HaltError(f"nests more than {limits.SCRIPT_DEPTH} levels deep")
            if node.is_error:
                raise UnreadableError
            return _joined(self._flattened(node))
        except UnreadableError:
            return syntax.Unreadable(tuple(unparsed_text.in_node(node, self._text)), node.start_byte)
        finally:
            self._depth -= 1

    def _flattened(self, node: Node) -> list[Statement | str]:
        """Commands and operators in a row: where a redirection stands among them, the grammar groups them wrongly."""
        row: list[Statement | str] = []
        pending = [node]
        while pending:
            each = pending.pop()
            if each.is_error or each.is_missing:
                raise UnreadableError
            if each.type in ("list", "pipeline", "negated_command", "redirected_statement"):
                pending += reversed(each.children)
            elif each.type in _OPERATORS:
                row.append(each.type)
            elif each.type == "heredoc_redirect":  # The rest of its line is inside it.
                self._redirect(row, ())
                if isinstance(row[-1], SimpleCommand):
                    row[-1] = replace(row[-1], document=unparsed_text.in_document(each, self._text))
                pending += reversed([child for child in each.children if not _is_of_a_heredoc(child)])
            elif each.type.endswith("_redirect") or (row and not isinstance(row[-1], str) and each.type != "comment"):
                self._redirect(row, self._scanner(each.start_byte, each.end_byte).command()[1])
            elif each.type != "comment":
                row.append(self._single(each))
        return row

    def _redirect(self, row: list[Statement | str], more: Sequence[Word | syntax.Assignment]) -> None:
        """`more` are the arguments that follow it."""
        last = row.pop() if row and not isinstance(row[-1], str) else SimpleCommand((), (), True)
        if isinstance(last, SimpleCommand):
            row.append(replace(last, words=(*last.words, *more), is_redirected=True))
        elif more or isinstance(last, str):
            raise UnreadableError
        else:
            row.append(Block((SimpleCommand((), (), is_redirected=True), last)))

    def _single(self, node: Node) -> Statement:
        start, end, children = node.start_byte, node.end_byte, node.children
        first = children[0].type if children else ""
        if first == "((" and not node.has_error:
            return syntax.ArithmeticCommand(self._scanner(start + 2, end - 2).expression())
        if first == "[[" and self._text.endswith("]]", 0, end):
            return syntax.Condition(tuple(self._scanner(start + 2, end - 2).words(ends=" \t\n")))
        if node.type in (*_SIMPLE, "test_command"):
            return self._command(node)
        if any(child.is_error or child.is_missing for child in children):
            raise UnreadableError
        match node.type:
            case "compound_statement" | "do_group":
                return self.block(children)
            case "subshell":
                return syntax.Subshell(self.block(children))
            case "if_statement":
                return self._if(node)
            case "case_statement":
                return self._case(node)
            case "while_statement":
                condition = self.block(children[:-1])
                return syntax.WhileLoop(syntax.Negation(condition) if first == "until" else condition, self._body(node))
            case "for_statement" if first == "for":
                return self._for(node)
            case "c_style_for_statement":
                return self._counting_for(node)
            case "function_definition":
                return syntax.FunctionDefinition(self._text_of(_field(node, "name")), self._body(node))
        raise UnreadableError

    def _command(self, node: Node) -> SimpleCommand:
        # Some nodes end within a word, as before a continued line.
        if not re.compile(r"(\\\n)*[ \t\n;&|<>()`]").match(self._text, node.end_byte):
            raise UnreadableError
        scanner = self._scanner(node.start_byte, node.end_byte)
        assignments, words = scanner.command(declares=node.type == "declaration_command")
        first = next((word for word in words if not isinstance(word, Word) or word.bare != "time"), None)
        if isinstance(first, Word) and first.bare in unparsed_text.RESERVED:
            raise UnreadableError
        return SimpleCommand(tuple(assignments), tuple(words), scanner.saw_redirect)

    def _if(self, node: Node) -> syntax.IfStatement:
        branches, otherwise = [], _NOTHING
        for clause in (node, *(child for child in node.children if child.type == "elif_clause")):
            own = [child for child in clause.children if child.type not in ("elif_clause", "else_clause")]
            then = next((at for at, child in enumerate(own) if child.type == "then"), None)
            if then is None:
                raise UnreadableError
            branches.append((self.block(own[:then]), self.block(own[then:])))
        for clause in (child for child in node.children if child.type == "else_clause"):
            otherwise = self.block(clause.children)
        return syntax.IfStatement(tuple(branches), otherwise)

    def _case(self, node: Node) -> syntax.CaseStatement:
        arms = []
        for item in (child for child in node.children if child.type == "case_item"):
            types = [child.type for child in item.children]
            if ")" not in types or ";&" in types or ";;&" in types:
                raise UnreadableError
            patterns = tuple(self._word(each) for each in item.children_by_field_name("value"))
            arms.append((patterns, self.block(item.children[types.index(")") :])))
        return syntax.CaseStatement(self._word(_field(node, "value")), tuple(arms))

    def _for(self, node: Node) -> syntax.ForLoop:
        listed = node.children_by_field_name("value")
        words = self._scanner(listed[0].start_byte, listed[-1].end_byte).words() if listed else []
        if not any(child.type == "in" for child in node.children):
            words = [Word((syntax.Parameter("@", is_quoted=True),), node.start_byte)]
        return syntax.ForLoop(self._text_of(_field(node, "variable")), tuple(words), self._body(node))

    def _counting_for(self, node: Node) -> Block:
        marks = [child for child in node.children if child.type in ("((", ";", "))")][:4]
        spans = [(before.end_byte, after.start_byte) for before, after in itertools.pairwise(marks)]
        if len(spans) != 3 or not self._text[slice(*spans[1])].strip():
            raise UnreadableError
        start, condition, step = (syntax.ArithmeticCommand(self._scanner(*span).expression()) for span in spans)
        return Block((syntax.Negation(start), syntax.WhileLoop(condition, self._body(node), syntax.Negation(step))))

    def _body(self, node: Node) -> Statement:
        return self._statement(_field(node, "body"))

    def _word(self, node: Node) -> Word:
        words = self._scanner(node.start_byte, node.end_byte).words()
        if len(words) != 1:
            raise UnreadableError
        return words[0]

    def _text_of(self, node: Node) -> str:
        return self._text[node.start_byte : node.end_byte]

    def _scanner(self, start: int, end: int) -> Scanner:
        return Scanner(self._text, start, end, self._substitution)

    def _substitution(self, start: int) -> tuple[Statement, int]:
        opening = self._root.descendant_for_byte_range(start, start + 1)
        node = opening and opening.parent
        if not node or node.type not in _SUBSTITUTIONS or self._text[node.start_byte : start].strip():
            raise UnreadableError
        if node.type != _SUBSTITUTIONS[0] or (self._text[start] == "`" and "\\" in self._text_of(node)):
            return SimpleCommand((), (), is_redirected=True), node.end_byte  # Its output is unknown.
        return self.block(node.children), node.end_byte


def _field(node: Node, name: str) -> Node:
    if child := node.child_by_field_name(name):
        return child
    raise UnreadableError


def _is_of_a_heredoc(node: Node) -> bool:
    return node.type.startswith(("heredoc_", "<<")) or node.type == "file_descriptor"


def _joined(row: Sequence[Statement | str]) -> Statement:
    links: list[tuple[str, Statement]] = []
    stages: list[Statement] = []
    operator, is_negated = "", False
    for each in (*row, "&&"):
        if not isinstance(each, str):
            stages.append(each)
        elif each == "!":
            is_negated = not is_negated
        elif each in ("&&", "||"):
            if not stages:
                raise UnreadableError
            link = syntax.Pipeline(tuple(stages)) if stages[1:] else stages[0]
            links.append((operator, syntax.Negation(link) if is_negated else link))
            stages, operator, is_negated = [], each, False
    return syntax.AndOrList(links[0][1], tuple(links[1:])) if links[1:] else links[0][1]
