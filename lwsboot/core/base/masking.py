"""Masks what looks like a secret in a command or a script: in flags, assignments, URLs, headers and JSON."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

from lwsboot.core.base.secret_values import MASK, SHORTEST_SECRET, VARIABLE_REFERENCE, hide, looks_secret

_PLAIN = r"""[^\s;&|"'`$<>()]"""
_SHELL_WORD = r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\$\{[^}\s$]{0,256}\}|(?!,\s)[^\s;&|"'`<>()\\])+"""
_NAMED = (
    r"""(?<![-\w.])(?:(?P<flag>-[-\w.]+)(?:[ \t]|\\\n)+|(?P<variable>[-\w.]+)=|(?P<key>[-\w.]+)\\*["'][ \t]*:[ \t]*)"""
)
_JSON_VALUE = rf"""(?P<escapes>\\*)(?P<quote>["']).*?(?:(?<!\\)(?P=escapes)(?P=quote)|$)|(?:(?![,}}]){_PLAIN})+"""
_IN_URLS_AND_HEADERS = (
    r"://(?P<secret>[^\s/@:]{0,256}:\S{0,1024}|[^\s/@]{1,1024})@",
    r"""(?i)[?&;](?:sig|signature|x-(?:amz|goog)-signature)=(?P<secret>[^\s&;"']+)""",
    r"""(?i)(?:\bbearer |authorization: ?(?:(?:bearer|basic|token) )?|\bapi-key: ?)(?P<secret>[^\s"']+)""",
    r"""\bwandb login (?:--(?:relogin|cloud|verify|host[= ]\S{1,256}) ){0,4}["']?(?P<secret>\w[-\w]{7,})""",
)
_TOKENS = (
    r"\b(?P<secret>(?:sk-|github_pat_|xox[abprs]-|glpat-|nvapi-|AIza)[-\w]{16,})",
    r"\b(?P<secret>(?:hf|gh[pousr])_[A-Za-z0-9]{16,}|A[KS]IA[A-Z0-9]{16,})",
    r"\b(?P<secret>eyJ[-\w]{8,}\.[-\w]{8,}\.[-\w]*)",
    r"^(?=.*[A-Z])(?=.*[0-9])(?!(?:/[a-z]+){2})(?P<secret>[A-Za-z0-9+/]{60,}={0,2})$",  # A line of a key file.
    r"""(?:hooks\.slack\.com/\w{1,16}|/api/webhooks|\.webhook\.office\.com)/(?P<secret>[^\s"']+)""",
)
# A header or a YAML key. Without a blank it may be an image and its tag, so the name must be like X-Auth-Token.
_BEFORE_A_COLON = r"(?<![-\w])(?P<name>[-\w]{1,64})(?<!Error)(?<!Exception):(?P<blank> {0,16})"
_NEEDS_NO_BLANK = r"(?i).*[-_](token|key|secret|password)"
_AFTER_A_COLON = r"""(?:"[^"\s]{4,}"|'[^'\s]{4,}'|[^\s"']{4,}[^\s"',}])"""
_DIGITS_TO_ZERO = str.maketrans("123456789", "000000000")
_SHELL_CODE = r"[;&|`\n<>]|\$\("


def is_script(command: Sequence[str], index: int) -> bool:
    """Returns whether this word has several lines, or follows a shell's -c. Other options may stand in between."""
    word = command[index]
    if "\n" in word:
        return True
    words_before = " " + " ".join(earlier[-40:] for earlier in command[max(index - 12, 0) : index])
    follows_any_c = any(re.fullmatch(r"-[a-z]*c", earlier) for earlier in command[max(index - 4, 0) : index])
    follows_a_shells_c = re.search(r"[ /][a-z]*sh( \S+)*? -[a-z]*c[a-z]*( [-+]\S+| [a-z]+)*$", words_before)
    return bool(follows_any_c or follows_a_shells_c) and re.search(r"\s", word) is not None


def mask_all(command: Sequence[str], values: Collection[str], keep_code: bool) -> list[str]:
    """Masks both the known secret `values` and whatever `mask_command` finds.

    A value that is a plain word is hidden last, since it may be part of a name that gives another secret away.
    """
    plain_words = {value for value in values if re.fullmatch(r"[-\w.]+", value)}
    other_values = set(values) - plain_words
    masked = mask_command([hide(word, other_values) for word in command], keep_code)
    return [hide(word, plain_words) for word in masked]


def mask_command(command: Sequence[str], keep_code: bool = True) -> list[str]:
    """Masks the values of secret-looking flags and assignments, and what `mask_text` finds in each word."""
    masked = []
    follows_secret_flag = False
    for index, word in enumerate(command):
        name, equals, _ = word.partition("=")
        is_name = re.fullmatch(r"[-+\w.]+", name) is not None
        if follows_secret_flag and _is_a_value(word, command[index - 1]):
            masked.append(MASK)
        elif equals and is_name and looks_secret(name) and not is_script(command, index):
            masked.append(f"{name}={MASK}")
            follows_secret_flag = False
        else:
            masked.append(mask_text(word, keep_code))
            follows_secret_flag = is_name and not equals and word.startswith("-") and looks_secret(word)
    return masked


def _is_a_value(word: str, previous: str) -> bool:
    """vLLM's --api-key takes several values. The first may start with a dash."""
    if previous.startswith("-"):
        return not word.startswith("--")
    return not word.startswith("-")


def mask_text(text: str, keep_code: bool = True) -> str:
    """Masks what looks like a secret in a word or a script.

    With `keep_code`, nothing is hidden that a shell might run: `local` shows a command so that the user can judge it.
    """
    pieces = []
    position = 0
    for start, end in sorted(_secret_spans(text)):
        secret = text[start:end]
        if end <= position or re.fullmatch(VARIABLE_REFERENCE, secret):
            continue
        if keep_code and re.search(_SHELL_CODE, secret):
            continue
        if start >= position:  # Otherwise it overlaps the previous secret, whose mask covers both.
            pieces += [text[position:start], MASK]
        position = end
    return "".join(pieces) + text[position:]


@lru_cache(maxsize=16)
def secrets_in(script: str) -> frozenset[str]:
    """Returns the values that `mask_text` hides. The script may pass one on under a name that doesn't look secret."""
    values = (script[start:end].strip("\"'") for start, end in _secret_spans(script))
    return frozenset(value for value in values if len(value) >= SHORTEST_SECRET and "$" not in value)


def _secret_spans(text: str) -> tuple[tuple[int, int], ...]:
    """The patterns treat all digits alike, so the texts of pods that differ only in their rank share one search."""
    return _search_for_secrets(text.translate(_DIGITS_TO_ZERO))


@lru_cache(maxsize=256)
def _search_for_secrets(text: str) -> tuple[tuple[int, int], ...]:
    spans = []
    for pattern in (*_IN_URLS_AND_HEADERS, *_TOKENS):
        spans += [match.span("secret") for match in re.finditer(pattern, text)]
    return (*spans, *_spans_after_colons(text), *_spans_after_names(text))


def _spans_after_names(text: str) -> Iterator[tuple[int, int]]:
    """Finds the values of flags, assignments and JSON keys."""
    position = 0
    for name in re.finditer(_NAMED, text):
        if name.start() < position or not looks_secret(name["flag"] or name["variable"] or name["key"]):
            continue
        if name["key"]:
            pattern = _JSON_VALUE
        elif name["flag"] in ("--api-key", "--api_key"):
            pattern = rf"(?!--){_SHELL_WORD}(?: +(?!-){_SHELL_WORD})*"
        else:
            pattern = rf"""(?!--)(?:{_SHELL_WORD}|["'].*)"""  # The second is for a quote that never closes.
        if value := re.compile(pattern).match(text, name.end()):
            position = value.end()
            yield value.span()


def _spans_after_colons(text: str) -> Iterator[tuple[int, int]]:
    position = 0
    for key in re.finditer(_BEFORE_A_COLON, text):
        name = key["name"]
        is_a_scheme = name.lower() == "authorization"  # What follows `Bearer` has a pattern of its own.
        if key.start() < position or is_a_scheme or not (key["blank"] or re.fullmatch(_NEEDS_NO_BLANK, name)):
            continue
        if looks_secret(name) and (value := re.compile(_AFTER_A_COLON).match(text, key.end())):
            position = value.end()
            yield value.span()
