"""The host that mpirun blames. A rank runs under its worker's sshd, so that pod shows nothing when the rank dies."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_HOST = r"(?P<host>[-\w.:]+)"
_OF_OPEN_MPI = (
    rf"process rank \d+ with PID \d+ on node {_HOST} exited on signal \d+(?: \([^)]*\))?",
    rf'process rank \d+ with PID \d+ on node {_HOST} (?:exiting improperly|calling "abort")',
    rf"Remote daemon: \S+ on node {_HOST}",
)
_HYDRA_BANNER = re.compile(rf"PID \d+ RUNNING AT {_HOST} = (?P<how>EXIT CODE|KILLED BY SIGNAL): (?P<code>\d+)")
_HYDRA_PROXY = rf"(?i:unable) to run bstrap_proxy on {_HOST}"
_SENT_BY_HYDRA = ("9", "15")


class FailedRank(NamedTuple):
    host: str  # A name or an address.
    words: str  # The launcher's own.


def failed_rank(lines: Sequence[str]) -> FailedRank | None:
    text = " ".join(" ".join(lines).split())  # The releases break their sentences at different places.
    for pattern in (*_OF_OPEN_MPI, _HYDRA_PROXY):
        if match := re.search(pattern, text):
            return FailedRank(match["host"], match[0])
    return _from_banners(list(_HYDRA_BANNER.finditer(text)))


def _from_banners(banners: Sequence[re.Match[str]]) -> FailedRank | None:
    """MPICH's first banner is the culprit's. Intel MPI prints one for each rank that it has then killed, too."""
    own = [each for each in banners if each["how"] == "EXIT CODE" or each["code"] not in _SENT_BY_HYDRA]
    if not own and len({each["host"] for each in banners}) == 1:
        own = list(banners)
    return FailedRank(own[0]["host"], own[0][0].replace(" = ", ", ")) if own else None
