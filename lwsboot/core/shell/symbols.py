"""Symbols, with which `plan` follows a script once for many pods. A pod's own lwsboot uses none.

A symbol is one private-use character that stands for a value such as a rank or a hostname. That value is never empty,
has a digit, and has no character that is special to the shell. So copying, joining and splitting text treat the
symbol as they would treat its value. Every other step of the reader must go through a method of `Symbols`.
"""

import re
from collections.abc import Callable, Hashable
from typing import TypeVar

T = TypeVar("T")

FIRST_SYMBOL = 0xE000
SYMBOL_COUNT = 0x1900
SYMBOL = re.compile("[\ue000-\uf8ff]")


class Symbols:
    """What the reader may ask about text with symbols. These defaults are for text that has none.

    `tools/plan/script_trace.py` has the subclass that notes each question, to ask it again for other pods.
    """

    def peek(self, text: str) -> str:
        """Returns the text with this pod's values. Use it only to learn what holds whatever the values are."""
        return text

    def pin(self, text: str) -> str:
        """Returns the text with this pod's values. The result then applies only to pods with the same values."""
        return text

    def derive(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Calls a pure function with this pod's values in those arguments that are text.

        It may return a new symbol in place of text. Any other result must be the same for a pod that shares the work.
        """
        return function(*arguments)

    def for_parser(self, script: str) -> str:
        """Returns the script with only those symbols that can't change its syntax."""
        return script


NO_SYMBOLS = Symbols()
