"""Keeps secrets out of what lwsboot prints: the values of variables, and what looks like a secret in a command."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

MASK = "***"
_SECRET_WORD = (
    r"(?i)(?:^|[-_.])(?:(?:api|access|secret|private|auth|hf)?keys?|[a-z]*(?:token|secrets?|passw(?:or)?d)|passphrase"
    r"|(?:ssh)?pass|pwd|pat|credentials?|auth|authorization)[0-9]*(?:$|[-_.])"
)
# Such a variable tells about a secret, or is the link of a Service called auth. So does the shell's PWD.
_ABOUT_A_SECRET = (
    r"(?i)^PWD$|^(MAX|MIN|NUM)_|TOKEN_ID$"
    r"|_(FILE|PATH|DIR|SOCK|MODE|TYPE|NAME|ENABLED|LEN|LENGTH|SIZE|LIMIT|COUNT|TTL|TIMEOUT|HOST|PORT(_.*)?)$"
)
_OF_THE_SYSTEM = r"(LWS|LWSBOOT|JOBSET|KUBERNETES|LC)_.*|HOSTNAME|HOME|PATH|PWD|LANG|SHELL|TERM|POD_(IP|NAME|NAMESPACE)"
_SHORTEST_SECRET, _SURELY_NO_WORD = 4, 8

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
    r"^(?=.*[A-Z])(?=.*[0-9])(?!(?:/[a-z]+){2})(?P<secret>[A-Za-z0-9+/]{60,}={0,2})$",  # A line of a key, but no path.
    r"""(?:hooks\.slack\.com/\w{1,16}|/api/webhooks|\.webhook\.office\.com)/(?P<secret>[^\s"']+)""",
)
# A header or a YAML key. Without a blank it may be an image and its tag, so the name must be like X-Auth-Token.
_BEFORE_A_COLON = r"(?<![-\w])(?P<name>[-\w]{1,64})(?<!Error)(?<!Exception):(?P<blank> {0,16})"
_NEEDS_NO_BLANK = r"(?i).*[-_](token|key|secret|password)"
_AFTER_A_COLON = r"""(?:"[^"\s]{4,}"|'[^'\s]{4,}'|[^\s"']{4,}[^\s"',}])"""
_REFERENCE = r"""["']?\$(?:[A-Z0-9_]+|\{\w+\}|\(\w+\))?["']?"""


@lru_cache(maxsize=1024)
def looks_secret(name: str) -> bool:
    return re.search(_SECRET_WORD, re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)) is not None


def secret_values(env: Mapping[str, str]) -> set[str]:
    """Those of the variables whose names look secret. A flag-like value, or one that `plan` doesn't know, is none."""
    values = {
        value.strip() for name, value in env.items() if looks_secret(name) and not re.search(_ABOUT_A_SECRET, name)
    }
    return {
        value
        for value in values
        if len(value) >= _SHORTEST_SECRET
        and value.lower() not in ("true", "false", "none")
        and not re.fullmatch(_REFERENCE, value)
    }


def possible_secrets(env: Mapping[str, str]) -> set[str]:
    """Returns the value of every variable that is long enough to be a secret, whatever its name."""
    values = (value.strip() for name, value in env.items() if not re.fullmatch(_OF_THE_SYSTEM, name))
    return {value for value in values if len(value) >= _SURELY_NO_WORD}


def hide(text: str, values: Iterable[str]) -> str:
    """A short value is hidden only as a whole word, or the mask would give it away by the words that it spoils."""
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= _SURELY_NO_WORD:
            text = _hide_beginning(text.replace(value, MASK), value)
        elif value in text:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])", MASK, text)
    return text


def _hide_beginning(text: str, value: str) -> str:
    """A message may have shortened the value, and ended it in dots."""
    start = text.find(value[:_SURELY_NO_WORD])
    end = text.find("...", start) if start >= 0 else -1
    return text[:start] + MASK + text[end:] if end > start and value.startswith(text[start:end]) else text


def is_script(command: Sequence[str], at: int) -> bool:
    """Whether the word has several lines, or follows a shell's -c, which other options may come after."""
    word, before = command[at], " " + " ".join(each[-40:] for each in command[max(at - 12, 0) : at])
    after_any_c = any(re.fullmatch(r"-[a-z]*c", earlier) for earlier in command[max(at - 4, 0) : at])
    after_a_shells_c = re.search(r"[ /][a-z]*sh( \S+)*? -[a-z]*c[a-z]*( [-+]\S+| [a-z]+)*$", before)
    return "\n" in word or (bool(after_any_c or after_a_shells_c) and re.search(r"\s", word) is not None)


def mask_all(command: Sequence[str], values: Collection[str], keep_code: bool) -> list[str]:
    """A value that is a plain word is hidden last, since it may be part of a name that gives another secret away."""
    words = {value for value in values if re.fullmatch(r"[-\w.]+", value)}
    others = set(values) - words
    return [hide(word, words) for word in mask_command([hide(word, others) for word in command], keep_code)]


def mask_command(command: Sequence[str], keep_code: bool = True) -> list[str]:
    """Hides the values of secret-looking flags, assignments and URLs, also inside a script; see `mask_text`."""
    masked = []
    hiding = False
    for at, (previous, word) in enumerate(zip(("", *command), command, strict=False)):
        name, equals, _ = word.partition("=")
        is_name = re.fullmatch(r"[-+\w.]+", name) is not None
        # vLLM's --api-key takes several values. The first may start with a dash.
        if hiding and not word.startswith("--" if previous.startswith("-") else "-"):
            masked.append(MASK)
        elif equals and is_name and looks_secret(name) and not is_script(command, at):
            masked.append(f"{name}={MASK}")
            hiding = False
        else:
            masked.append(mask_text(word, keep_code))
            hiding = is_name and not equals and word.startswith("-") and looks_secret(word)
    return masked


def mask_text(text: str, keep_code: bool = True) -> str:
    """With `keep_code`, nothing is hidden that a shell might run: `local` shows a command so that it can be judged."""
    pieces, position = [], 0
    for start, end in sorted(_secret_spans(text)):
        secret = text[start:end]
        if (
            end > position
            and not re.fullmatch(_REFERENCE, secret)
            and not (keep_code and re.search(r"[;&|`\n<>]|\$\(", secret))
        ):
            pieces += [text[position:start], MASK] if start >= position else []
            position = end
    return "".join(pieces) + text[position:]


@lru_cache(maxsize=16)
def secrets_in(script: str) -> frozenset[str]:
    """What `mask_text` hides. The script may pass it on under a name that doesn't look secret."""
    found = (script[start:end].strip("\"'") for start, end in _secret_spans(script))
    return frozenset(each for each in found if len(each) >= _SHORTEST_SECRET and "$" not in each)


def _secret_spans(text: str) -> Iterator[tuple[int, int]]:
    for pattern in (*_IN_URLS_AND_HEADERS, *_TOKENS):
        yield from (match.span("secret") for match in re.finditer(pattern, text))
    yield from _spans_after_colons(text)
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
