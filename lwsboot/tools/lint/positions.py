"""Finds the line of a manifest on which a flag, a variable or a call stands, also inside a script."""

import re
from collections.abc import Iterable, Sequence

from lwsboot.core.model.command import Call
from lwsboot.tools.lint import framework_configs
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer

_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9_]*")
_WORD_UP_TO_VALUE = re.compile(r"[^\s=]+")


def of(container: PlannedContainer, word: str = "", call: Call | None = None) -> Node:
    """Returns the place of `word`, which is a flag or a variable, in the call, or without one in any launcher's call.

    Failing that, it returns the place of the call, or of the container's command.
    """
    calls = _calls_to_search(container, call)
    if word and (node := _of_word(container, word, calls)):
        return node
    for launcher in calls:
        if launcher.place and (node := _in_call(container, launcher, launcher.arguments_at - 1)):
            return node
    return container.command_node


def in_command(container: PlannedContainer, text: str) -> Node | None:
    """Returns the first place in the container's `command` and `args` that has this text, or None."""
    return _first_place(_command_words(container), text)


def in_env(container: PlannedContainer, name: str) -> Node | None:
    """Returns the first entry of the container's `env` that defines this variable, or None."""
    for entry in container.node["env"]:
        if entry["name"].text() == name:
            return entry
    return None


def _calls_to_search(container: PlannedContainer, call: Call | None) -> list[Call]:
    if call:
        return [call]
    return [config.call for config in framework_configs.of(container) if config.call]


def _of_word(container: PlannedContainer, word: str, calls: Sequence[Call]) -> Node | None:
    effective_values = _effective_values(container, word)
    for call in calls:
        index = _index_of(word, call.words, effective_values)
        if index is not None and (node := _in_call(container, call, index)):
            return node
    if word.startswith("-") and not calls:
        return in_command(container, word)
    if _VARIABLE_NAME.fullmatch(word):
        return in_command(container, f"{word}=") or in_env(container, word)
    return None


def _effective_values(container: PlannedContainer, flag: str) -> set[str]:
    """Returns the values that the frameworks take from this flag."""
    values: set[str] = set()
    for config in framework_configs.of(container):
        values.update(fact.value for fact in config.given.values() if fact.source == flag)
    return values


def _index_of(flag: str, words: Sequence[str], effective_values: set[str]) -> int | None:
    """Returns the flag's index among the words. If it is given twice, that is the one whose value takes effect."""
    indices = [index for index, word in enumerate(words) if flag in (word, word.partition("=")[0])]
    if not indices:
        return None
    for index in indices:
        if _value_at(words, index) in effective_values:
            return index
    return indices[0]


def _value_at(words: Sequence[str], index: int) -> str:
    """Returns the value of the flag at this index, which follows its `=` or is the next word."""
    value = words[index].partition("=")[2]
    if not value and index + 1 < len(words):
        return words[index + 1]
    return value


def _in_call(container: PlannedContainer, call: Call, index: int) -> Node | None:
    """Returns the place of the call's word at this index, or None."""
    if not call.place:
        word = call.words[index]
        return in_command(container, word.partition("=")[0] or word)

    script, path, offsets = call.place
    match = _WORD_UP_TO_VALUE.match(script, offsets[index])
    if not match:
        return None
    if path:
        candidates = [container.files[path]]
    else:
        # The script is most likely the longest word of the command.
        candidates = sorted(_command_words(container), key=lambda node: -len(node.text()))
    # Quotes, folding and the kubelet's $(NAME) move the offsets, so the word is found by counting its occurrences.
    earlier_occurrences = script.count(match[0], 0, match.start())
    return _first_place(candidates, match[0], earlier_occurrences)


def _first_place(nodes: Iterable[Node], text: str, skipped: int = 0) -> Node | None:
    for node in nodes:
        if place := node.find_word(text, skipped):
            return place
    return None


def _command_words(container: PlannedContainer) -> list[Node]:
    return [*container.node["command"], *container.node["args"]]
