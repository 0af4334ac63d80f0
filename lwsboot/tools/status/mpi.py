"""Finds the host that mpirun blames in its log.

A rank runs under its worker's sshd, so that pod shows nothing when the rank dies.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

_HOST = r"(?P<host>[-\w.:]+)"
_OPEN_MPI_MESSAGES = (
    rf"process rank \d+ with PID \d+ on node {_HOST} exited on signal \d+(?: \([^)]*\))?",
    rf'process rank \d+ with PID \d+ on node {_HOST} (?:exiting improperly|calling "abort")',
    rf"Remote daemon: \S+ on node {_HOST}",
)
_HYDRA_BANNER = re.compile(rf"PID \d+ RUNNING AT {_HOST} = (?P<how>EXIT CODE|KILLED BY SIGNAL): (?P<code>\d+)")
_HYDRA_PROXY = rf"(?i:unable) to run bstrap_proxy on {_HOST}"
_SIGNALS_FROM_HYDRA = ("9", "15")


class FailedRank(NamedTuple):
    """An MPI rank whose failure the launcher has reported."""

    host: str  # A name or an address.
    message: str  # The launcher's own words.


def failed_rank(lines: Sequence[str]) -> FailedRank | None:
    """Returns the rank that this log of Open MPI, MPICH or Intel MPI blames, if it blames one."""
    text = " ".join(" ".join(lines).split())  # The releases break their sentences at different places.
    for pattern in (*_OPEN_MPI_MESSAGES, _HYDRA_PROXY):
        if match := re.search(pattern, text):
            return FailedRank(match["host"], match[0])
    banner = _banner_of_culprit(list(_HYDRA_BANNER.finditer(text)))
    if not banner:
        return None
    return FailedRank(banner["host"], banner[0].replace(" = ", ", "))


def _banner_of_culprit(banners: Sequence[re.Match[str]]) -> re.Match[str] | None:
    """MPICH's first banner is the culprit's. Intel MPI prints one for each rank that it has then killed, too."""
    for banner in banners:
        if banner["how"] == "EXIT CODE" or banner["code"] not in _SIGNALS_FROM_HYDRA:
            return banner
    if len({banner["host"] for banner in banners}) == 1:
        return banners[0]
    return None
