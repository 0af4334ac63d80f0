"""What the roll call compares among the pods, and what comes of it. Both travel in its protocol."""

from typing import NamedTuple


class Fingerprint(NamedTuple):
    """One pod's set-up in a normal form: values by the name that a message gives them. It holds no secret."""

    essentials: dict[str, str]  # If the pods differ in one, the job can't work. What isn't known is left out.
    traits: dict[str, str]  # A difference in one is only suspicious. What isn't known is left out.
    part: str  # Only pods that play the same part in the job have their programs and settings compared.
    program: str
    settings: dict[str, str | None]  # The user's flags and variables. None is a value that isn't known.


class RollCallVerdict(NamedTuple):
    """One fault that the leader has found among the pods."""

    code: str  # It is differs, rank-twice, unreachable or clock.
    is_fatal: bool  # The job can't work. Otherwise the fault is only suspicious.
    pods: list[str]  # The first few pods at fault.
    message: str
    fix: str
