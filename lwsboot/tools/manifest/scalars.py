"""How Kubernetes reads a YAML scalar that has no quotes. It follows YAML 1.1, where `on` is true and `010` is 8."""

import math
import re

from lwsboot.core.base.parsing import whole_number

NULLS = ("", "~", "null", "Null", "NULL")
BOOLEANS = {
    **dict.fromkeys(("true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON", "y", "Y"), True),
    **dict.fromkeys(("false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF", "n", "N"), False),
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]+|0[bB][01]+|[0-9]+)")
_NOT_DECIMAL = re.compile(r"0(?P<octal>[0-7]{1,20})|0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,20}|0[bB][01]{1,63}")
_FRACTION = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


def to_whole_number(text: str, is_bare: bool) -> int | None:
    """Returns the whole number that the scalar spells, or None. One in quotes must be plain decimal digits."""
    digits = text
    if is_bare and not text.startswith("_"):
        digits = text.replace("_", "").removeprefix("+")
    if is_bare and (match := _NOT_DECIMAL.fullmatch(digits)):
        if match["octal"]:
            return int(match["octal"], 8)
        return int(digits, 0)
    if is_bare and not digits.isdigit() and _FRACTION.fullmatch(digits) and float(digits).is_integer():
        digits = str(int(float(digits)))  # kubectl sends 2.0 and 2e0 as 2.
    return whole_number(digits)


def type_of(text: str) -> str:
    """Returns what kubectl takes the scalar for: "text", "boolean", "number" (a whole one) or "fraction"."""
    if text.startswith("_"):
        return "text"
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        return "number"
    if _FRACTION.fullmatch(digits) and math.isfinite(float(digits)):
        if float(digits).is_integer():
            return "number"
        return "fraction"
    if text in BOOLEANS:
        return "boolean"
    return "text"


def to_json_value(text: str) -> int | float | bool | str:
    """Returns the number or boolean that the scalar spells, or else the text. It knows only decimal and octal."""
    if re.fullmatch(r"0[0-7]{1,18}", text):
        return int(text, 8)
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,18})", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", text):
        return float(text)
    return BOOLEANS.get(text, text)
