"""Reads a container's script for one pod after another, and follows it only once for pods that take the same way."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.model.command import Call, ParsedCommand
from lwsboot.core.shell import reader
from lwsboot.core.shell.symbols import FIRST_SYMBOL, SYMBOL
from lwsboot.tools.plan import script_trace
from lwsboot.tools.plan.call_templates import Values
from lwsboot.tools.plan.script_trace import Trace

_REFERENCE = re.compile(r"\$\$|\$\([A-Z][A-Z0-9_]*\)")  # The kubelet or lwsboot may put a value in its place.
_MOST_WRITTEN_VALUES = 500
_TRACES_KEPT = 16


class SharedRead(NamedTuple):
    """How one pod's script was read. Without a trace, it was followed for that pod alone."""

    trace: Trace | None
    values: Values


class SharedReader:
    """The reader of one container's scripts. It gives the same results as `reader.read`."""

    def __init__(self, written_words: Sequence[str]) -> None:
        self._reads: list[SharedRead] | None = None
        self._patterns = [_split_at_references(word) for word in written_words if "$(" in word]

    @contextmanager
    def noting_reads_in(self, reads: list[SharedRead]) -> Iterator[None]:
        """Adds to the list how each script is read in the meantime."""
        self._reads = reads
        try:
            yield
        finally:
            self._reads = None

    def read(self, call: Call, context: ScriptContext) -> ParsedCommand:
        """Returns the calls that the script makes in a pod with this context."""
        shared = self._share(call, context) or SharedRead(None, {})
        if self._reads is not None:
            self._reads.append(shared)
        if shared.trace:
            return shared.trace.result.with_values(shared.values, context.only_programs)
        return reader.read(call, context)

    def _share(self, call: Call, context: ScriptContext) -> SharedRead | None:
        """Finds a trace that fits the pod, or records one."""
        if any(SYMBOL.search(word) for word in call.words if not word.isascii()):
            return None
        written_values: list[str] = []
        words = tuple(self._with_symbols(word, written_values) for word in call.words)
        traces = _traces_of(words)
        for trace in traces:
            if trace and (shared := _try_trace(trace, written_values, context)):
                return shared
        if traces[:2] == [None, None]:  # Recording keeps failing, and would only double the work.
            return None
        trace = script_trace.record(call._replace(words=words), written_values, context)
        traces[:] = [trace, *traces[: _TRACES_KEPT - 1]]
        if not trace:
            return None
        return _try_trace(trace, written_values, context)

    def _with_symbols(self, word: str, written_values: list[str]) -> str:
        """Returns the word with a symbol for each value that was put into it, and adds those values to the list."""
        for pieces in self._patterns:
            values = _values_between(pieces, word)
            if values is None or len(written_values) + len(values) > _MOST_WRITTEN_VALUES:
                continue
            parts = [pieces[0]]
            for value, piece in zip(values, pieces[1:], strict=True):
                if script_trace.can_be_a_symbol(value):
                    parts.append(chr(FIRST_SYMBOL + len(written_values)))
                    written_values.append(value)
                else:
                    parts.append(value)
                parts.append(piece)
            return "".join(parts)
        return word


@lru_cache(maxsize=32)
def _traces_of(words: tuple[str, ...]) -> list[Trace | None]:
    """Returns the list of a command's latest traces, which the caller adds to.

    The cache is what keeps those lists, so that containers with the same command share them.
    """
    return []


def _try_trace(trace: Trace, written_values: Sequence[str], context: ScriptContext) -> SharedRead | None:
    inputs = trace.inputs_of(written_values, context)
    if inputs is None:
        return None
    values = trace.repeat(inputs)
    if values is None:
        return None
    return SharedRead(trace, values)


def _split_at_references(word: str) -> list[str]:
    """Returns the texts around each $(NAME), as they read once the kubelet has expanded the word."""
    return _REFERENCE.sub(lambda match: "$" if match[0] == "$$" else "\0", word).split("\0")


def _values_between(pieces: Sequence[str], word: str) -> list[str] | None:
    """Returns what the word has between the pieces, or None unless it is made of them in this order."""
    if len(pieces) < 2 or not word.startswith(pieces[0]):
        return None
    values = []
    position = len(pieces[0])
    for piece in pieces[1:-1]:
        end = word.find(piece, position)
        if end < 0:
            return None
        values.append(word[position:end])
        position = end + len(piece)
    if not word.endswith(pieces[-1], position):
        return None
    return [*values, word[position : len(word) - len(pieces[-1])]]
