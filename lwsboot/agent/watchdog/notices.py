"""The watchdog's warnings about what it can't see, so that its silence is never taken for a healthy job."""

from collections.abc import Mapping

from lwsboot.core.base.secret_values import hide, secret_values
from lwsboot.core.system import log


class Notices:
    """Gives each sort of warning once."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._secrets = secret_values(env)
        self._given: set[str] = set()

    def warn_once(self, sort: str, message: str) -> None:
        """Logs the warning, unless one of this sort has been logged before."""
        if sort not in self._given:
            self._given.add(sort)
            log.warning("watchdog", message)

    def masked(self, text: str) -> str:
        """Returns a text that is to leave this pod, without the pod's secrets."""
        return hide(text, self._secrets)
