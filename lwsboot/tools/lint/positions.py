"""Where in the file a flag, a variable or a call stands, also inside a script."""

import re

from lwsboot.core.model.command import Call
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer


def of(container: PlannedContainer, word: str = "", call: Call | None = None) -> Node:
    """Of `word` in the call, or else in any launcher's call. Failing that, of the call."""
    launchers = (
        [call]
        if call
        else [each.call for launch in container.launches for each in launch.framework_configs if each.call]
    )
    wirings = (wiring for launch in container.launches for wiring in launch.framework_configs)
    values = {fact.value for wiring in wirings for fact in wiring.given.values() if fact.source == word}
    for each in launchers if word else ():
        at = _index_of(word, values, each.words)
        if at is not None and (found := _in_call(container, each, at)) is not None:
            return found
    if not launchers and word.startswith("-") and (found := in_command(container, word)) is not None:
        return found
    is_variable = re.fullmatch(r"[A-Z][A-Z0-9_]*", word)
    if is_variable and (found := in_command(container, f"{word}=") or _in_env(container, word)) is not None:
        return found
    calls = (_in_call(container, each, each.arguments_at - 1) for each in launchers if each.place)
    return next((each for each in calls if each is not None), container.command_node)


def _index_of(word: str, values: set[str], words: tuple[str, ...]) -> int | None:
    """Of a flag that is given twice, the one whose value counts."""
    places = [at for at, own in enumerate(words) if word in (own, own.partition("=")[0])]
    counting = (at for at in places if (words[at].partition("=")[2] or "".join(words[at + 1 : at + 2])) in values)
    return next(counting, places[0] if places else None)


def in_command(container: PlannedContainer, text: str) -> Node | None:
    return next(filter(None, (node.find_word(text) for node in _words(container))), None)


def _in_env(container: PlannedContainer, name: str) -> Node | None:
    return next((entry for entry in container.node["env"] if entry["name"].text() == name), None)


def _words(container: PlannedContainer) -> list[Node]:
    return [*container.node["command"], *container.node["args"]]


def _in_call(container: PlannedContainer, call: Call, at: int) -> Node | None:
    """Quotes, folding and the kubelet's $(NAME) move the offsets, so the word is found by counting its like."""
    if not call.place:
        return in_command(container, call.words[at].partition("=")[0] or call.words[at])
    script, path, offsets = call.place
    if not (word := re.compile(r"[^\s=]+").match(script, offsets[at])):
        return None
    texts = [container.files[path]] if path else sorted(_words(container), key=lambda node: -len(node.text()))
    return next(filter(None, (node.find_word(word[0], script.count(word[0], 0, word.start())) for node in texts)), None)
