"""Finds the variables that hold secrets, and hides their values in a text. `masking.py` goes by patterns instead."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

MASK = "***"
SHORTEST_SECRET = 4
VARIABLE_REFERENCE = r"""["']?\$(?:[A-Z0-9_]+|\{\w+\}|\(\w+\))?["']?"""

_LONGER_THAN_A_WORD = 8
_SECRET_WORD = (
    r"(?i)(?:^|[-_.])(?:(?:api|access|secret|private|auth|hf)?keys?|[a-z]*(?:token|secrets?|passw(?:or)?d)|passphrase"
    r"|(?:ssh)?pass|pwd|pat|credentials?|auth|authorization)[0-9]*(?:$|[-_.])"
)
# These names look secret, but only describe a secret, or are the link of a Service called auth, or the shell's PWD.
_ABOUT_A_SECRET = (
    r"(?i)^PWD$|^(MAX|MIN|NUM)_|TOKEN_ID$"
    r"|_(FILE|PATH|DIR|SOCK|MODE|TYPE|NAME|ENABLED|LEN|LENGTH|SIZE|LIMIT|COUNT|TTL|TIMEOUT|HOST|PORT(_.*)?)$"
)
_OF_THE_SYSTEM = r"(LWS|LWSBOOT|JOBSET|KUBERNETES|LC)_.*|HOSTNAME|HOME|PATH|PWD|LANG|SHELL|TERM|POD_(IP|NAME|NAMESPACE)"


@lru_cache(maxsize=1024)
def looks_secret(name: str) -> bool:
    """Returns whether the name of a variable, a flag or a key has a word such as "token" in it."""
    with_words_apart = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return re.search(_SECRET_WORD, with_words_apart) is not None


@lru_cache(maxsize=2**16)  # A namespace with many Services gives a pod thousands of variables.
def _holds_a_secret(name: str) -> bool:
    return looks_secret(name) and not re.search(_ABOUT_A_SECRET, name)


def secret_values(env: Mapping[str, str]) -> set[str]:
    """Returns the values of the variables whose names look secret, except for switches and unexpanded references."""
    secrets = set()
    for name, value in env.items():
        if not _holds_a_secret(name):
            continue
        value = value.strip()
        is_a_switch = value.lower() in ("true", "false", "none")
        if len(value) >= SHORTEST_SECRET and not is_a_switch and not re.fullmatch(VARIABLE_REFERENCE, value):
            secrets.add(value)
    return secrets


def possible_secrets(env: Mapping[str, str]) -> set[str]:
    """Returns the value of every variable that is long enough to be a secret, whatever its name."""
    values = (value.strip() for name, value in env.items() if not re.fullmatch(_OF_THE_SYSTEM, name))
    return {value for value in values if len(value) >= _LONGER_THAN_A_WORD}


def hide(text: str, values: Iterable[str]) -> str:
    """Masks the values in the text. A short one counts only as a whole word, or the masks would give it away."""
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= _LONGER_THAN_A_WORD:
            text = _hide_beginning(text.replace(value, MASK), value)
        elif value in text:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])", MASK, text)
    return text


def _hide_beginning(text: str, value: str) -> str:
    """A message may have shortened the value, and ended it in dots."""
    start = text.find(value[:_LONGER_THAN_A_WORD])
    if start < 0:
        return text
    end = text.find("...", start)
    if end > start and value.startswith(text[start:end]):
        return text[:start] + MASK + text[end:]
    return text
