"""Turns a script's text into the statements of `syntax`, with the help of tree-sitter-bash."""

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

# These are types of tree-sitter nodes.
_SIMPLE_COMMANDS = (
    "command",
    "declaration_command",
    "unset_command",
    "variable_assignment",
    "variable_assignments",
    "test_command",
)
_GROUPINGS = ("list", "pipeline", "negated_command", "redirected_statement")
_OPERATORS = ("&&", "||", "|", "|&", "!")
_SUBSTITUTIONS = ("command_substitution", "process_substitution")

_END_OF_A_WORD = re.compile(r"(\\\n)*[ \t\n;&|<>()`]")
_ONLY_A_REDIRECTION = SimpleCommand((), (), is_redirected=True)  # It runs nothing, and makes the output unknown.


@lru_cache(maxsize=32)
def parse(text: str) -> Statement:
    """Returns the script's syntax tree. Raises HaltError if the script is too long or nests too deeply."""
    if len(text) > limits.SCRIPT_CHARACTERS:
        raise HaltError(f"is longer than the limit of {limits.SCRIPT_CHARACTERS >> 10} KiB")
    text += "\n"
    root = unparsed_text.tree_of(text)
    converter = _Converter(text, root)
    if root.is_error:
        return converter.block([root])
    return converter.block(root.children)


class _Converter:
    """Converts the tree-sitter nodes of one script."""

    def __init__(self, text: str, root: Node) -> None:
        self._text = text
        self._root = root
        self._depth = 0

    def block(self, nodes: Iterable[Node]) -> Block:
        """Converts the statements among these nodes, and skips keywords, punctuation and comments."""
        statements: list[Statement] = []
        for node in nodes:
            if node.type == "&" and statements:
                statements[-1] = syntax.Subshell(statements[-1], in_background=True)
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
            return _group_by_precedence(self._flatten(node))
        except UnreadableError:
            commands = tuple(unparsed_text.commands_in_node(node, self._text))
            return syntax.Unreadable(commands, node.start_byte)
        finally:
            self._depth -= 1

    def _flatten(self, statement: Node) -> list[Statement | str]:
        """Returns a statement's commands and operators as a flat list.

        The grammar groups them wrongly where a redirection stands among them, so they are grouped anew afterwards.
        """
        items: list[Statement | str] = []
        pending = [statement]
        while pending:
            node = pending.pop()
            if node.is_error or node.is_missing:
                raise UnreadableError
            if node.type == "comment":
                continue
            if node.type in _GROUPINGS:
                pending += reversed(node.children)
            elif node.type in _OPERATORS:
                items.append(node.type)
            elif node.type == "heredoc_redirect":
                self._add_here_document(items, node)
                # The grammar puts the rest of the line inside this node.
                rest_of_line = [child for child in node.children if not _belongs_to_here_document(child)]
                pending += reversed(rest_of_line)
            elif node.type.endswith("_redirect") or _ends_with_a_command(items):
                _, arguments = self._scanner(node.start_byte, node.end_byte).command()
                _add_redirection(items, arguments)
            else:
                items.append(self._command(node))
        return items

    def _add_here_document(self, items: list[Statement | str], redirection: Node) -> None:
        _add_redirection(items, ())
        command = items[-1]
        if isinstance(command, SimpleCommand):
            inner_commands = unparsed_text.commands_in_here_document(redirection, self._text)
            items[-1] = replace(command, here_document=inner_commands)

    def _command(self, node: Node) -> Statement:
        start, end = node.start_byte, node.end_byte
        keyword = _first_token(node)
        if keyword == "((" and not node.has_error:
            return syntax.ArithmeticCommand(self._scanner(start + 2, end - 2).expression())
        if keyword == "[[" and self._text.endswith("]]", 0, end):
            words = self._scanner(start + 2, end - 2).words(ends=" \t\n")
            return syntax.Condition(tuple(words))
        if node.type in _SIMPLE_COMMANDS:
            return self._simple_command(node)
        return self._compound_command(node)

    def _simple_command(self, node: Node) -> SimpleCommand:
        # Some nodes end within a word, as they do before a continued line.
        if not _END_OF_A_WORD.match(self._text, node.end_byte):
            raise UnreadableError
        scanner = self._scanner(node.start_byte, node.end_byte)
        assignments, words = scanner.command(is_declaration=node.type == "declaration_command")
        if _starts_with_reserved_word(words):
            raise UnreadableError
        return SimpleCommand(tuple(assignments), tuple(words), scanner.saw_redirection)

    def _compound_command(self, node: Node) -> Statement:
        if any(child.is_error or child.is_missing for child in node.children):
            raise UnreadableError
        match node.type:
            case "compound_statement" | "do_group":
                return self.block(node.children)
            case "subshell":
                return syntax.Subshell(self.block(node.children))
            case "if_statement":
                return self._if(node)
            case "case_statement":
                return self._case(node)
            case "while_statement":
                return self._while(node)
            case "for_statement" if _first_token(node) == "for":  # The grammar gives `select` the same type.
                return self._for(node)
            case "c_style_for_statement":
                return self._arithmetic_for(node)
            case "function_definition":
                name = self._text_of(_field(node, "name"))
                return syntax.FunctionDefinition(name, self._body(node))
        raise UnreadableError

    def _if(self, node: Node) -> syntax.IfStatement:
        branches = []
        for clause in (node, *_children_of_type(node, "elif_clause")):
            children = [child for child in clause.children if child.type not in ("elif_clause", "else_clause")]
            types = [child.type for child in children]
            if "then" not in types:
                raise UnreadableError
            then = types.index("then")
            condition = self.block(children[:then])
            body = self.block(children[then:])
            branches.append((condition, body))
        otherwise = Block(())
        for clause in _children_of_type(node, "else_clause"):
            otherwise = self.block(clause.children)
        return syntax.IfStatement(tuple(branches), otherwise)

    def _case(self, node: Node) -> syntax.CaseStatement:
        clauses = []
        for item in _children_of_type(node, "case_item"):
            types = [child.type for child in item.children]
            falls_through = ";&" in types or ";;&" in types
            if ")" not in types or falls_through:
                raise UnreadableError
            patterns = tuple(self._word(pattern) for pattern in item.children_by_field_name("value"))
            body = self.block(item.children[types.index(")") :])
            clauses.append((patterns, body))
        return syntax.CaseStatement(self._word(_field(node, "value")), tuple(clauses))

    def _while(self, node: Node) -> syntax.WhileLoop:
        condition: Statement = self.block(node.children[:-1])
        if _first_token(node) == "until":
            condition = syntax.Negation(condition)
        return syntax.WhileLoop(condition, self._body(node))

    def _for(self, node: Node) -> syntax.ForLoop:
        words = []
        if word_nodes := node.children_by_field_name("value"):
            words = self._scanner(word_nodes[0].start_byte, word_nodes[-1].end_byte).words()
        if not _children_of_type(node, "in"):
            words = [Word((syntax.Parameter("@", is_quoted=True),), node.start_byte)]
        name = self._text_of(_field(node, "variable"))
        return syntax.ForLoop(name, tuple(words), self._body(node))

    def _arithmetic_for(self, node: Node) -> Block:
        """Converts `for ((start; condition; step))` into a `while` loop."""
        delimiters = _children_of_type(node, "((", ";", "))")[:4]
        spans = [(before.end_byte, after.start_byte) for before, after in itertools.pairwise(delimiters)]
        if len(spans) != 3:
            raise UnreadableError
        condition_start, condition_end = spans[1]
        if not self._text[condition_start:condition_end].strip():
            raise UnreadableError
        start, condition, step = (syntax.ArithmeticCommand(self._scanner(*span).expression()) for span in spans)
        # The negations keep `set -e` from ending the script where the start or the step evaluates to 0.
        loop = syntax.WhileLoop(condition, self._body(node), syntax.Negation(step))
        return Block((syntax.Negation(start), loop))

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
        """Returns the body of the substitution that starts at this offset, and the offset where it ends."""
        opening = self._root.descendant_for_byte_range(start, start + 1)
        if not opening:
            raise UnreadableError
        node = opening.parent
        if not node or node.type not in _SUBSTITUTIONS or self._text[node.start_byte : start].strip():
            raise UnreadableError
        has_escapes_in_backquotes = self._text[start] == "`" and "\\" in self._text_of(node)
        if node.type == "process_substitution" or has_escapes_in_backquotes:
            return _ONLY_A_REDIRECTION, node.end_byte
        return self.block(node.children), node.end_byte


def _field(node: Node, name: str) -> Node:
    if child := node.child_by_field_name(name):
        return child
    raise UnreadableError


def _first_token(node: Node) -> str:
    if not node.children:
        return ""
    return node.children[0].type


def _children_of_type(node: Node, *types: str) -> list[Node]:
    return [child for child in node.children if child.type in types]


def _belongs_to_here_document(node: Node) -> bool:
    return node.type.startswith(("heredoc_", "<<")) or node.type == "file_descriptor"


def _starts_with_reserved_word(words: Sequence[Word | syntax.Assignment]) -> bool:
    """Returns whether the grammar has taken a compound command for a simple one, as it does after `time`."""
    for word in words:
        if not isinstance(word, Word):
            return False
        if word.literal != "time":
            return word.literal in unparsed_text.RESERVED_WORDS
    return False


def _ends_with_a_command(items: Sequence[Statement | str]) -> bool:
    return bool(items) and not isinstance(items[-1], str)


def _add_redirection(items: list[Statement | str], arguments: Sequence[Word | syntax.Assignment]) -> None:
    """Marks the last command as redirected, and gives it the arguments that follow the redirection."""
    if not _ends_with_a_command(items):
        items.append(_ONLY_A_REDIRECTION)
    command = items[-1]
    if isinstance(command, SimpleCommand):
        items[-1] = replace(command, words=(*command.words, *arguments), is_redirected=True)
    elif arguments or isinstance(command, str):
        raise UnreadableError
    else:
        items[-1] = Block((_ONLY_A_REDIRECTION, command))


def _group_by_precedence(items: Sequence[Statement | str]) -> Statement:
    """Groups commands into pipelines, and those into an AND-OR list."""
    pipelines: list[tuple[str, Statement]] = []  # Each comes with the operator before it.
    stages: list[Statement] = []
    operator = ""
    is_negated = False
    for item in (*items, "&&"):  # The extra operator closes the last pipeline.
        if not isinstance(item, str):
            stages.append(item)
        elif item == "!":
            is_negated = not is_negated
        elif item in ("&&", "||"):
            pipelines.append((operator, _pipeline(stages, is_negated)))
            stages = []
            operator = item
            is_negated = False
    _, first = pipelines[0]
    if len(pipelines) == 1:
        return first
    return syntax.AndOrList(first, tuple(pipelines[1:]))


def _pipeline(stages: Sequence[Statement], is_negated: bool) -> Statement:
    if not stages:
        raise UnreadableError
    statement = stages[0]
    if len(stages) > 1:
        statement = syntax.Pipeline(tuple(stages))
    if is_negated:
        return syntax.Negation(statement)
    return statement
