"""LWSBOOT_STATE, which lets a second lwsboot in a container tell the first one's work from the user's."""

import json
from binascii import crc32
from collections.abc import Mapping
from typing import NamedTuple

from lwsboot.core.base.encoding import encode
from lwsboot.core.base.errors import Error
from lwsboot.core.model.options import WHO_THE_POD_IS, Options

VARIABLE = "LWSBOOT_STATE"
ANY_VALUE = ""  # This stands in place of a checksum for a value that is known only after the wait.
_SHAPE_THE_JOB = (
    *("framework", "scope", "size", "jobs", "tasks", "first-ordinal", "subdomain", "port", "tf-roles", "slots"),
    *WHO_THE_POD_IS,
)


class SavedState(NamedTuple):
    """What an lwsboot has done to the env of its workload. It is empty if no lwsboot has run before this one."""

    options: Mapping[str, str] = {}
    overruled: Mapping[str, str] = {}  # The options in the env that a flag beat, and that must not win next time.
    exported: Mapping[str, str] = {}  # A checksum by name. A variable that has changed since is the user's.
    replaced: Mapping[str, str] = {}  # The earlier values of what was dropped or rewritten.
    workload: Mapping[str, str] = {}  # What `show` and `probe` can't learn without the command.

    def encode(self) -> str:
        """Returns the variable's value, which is compact JSON."""
        return json.dumps({key: value for key, value in self._asdict().items() if value}, separators=(",", ":"))

    @classmethod
    def decode(cls, text: str) -> "SavedState":
        """Reads the variable's value. Raises Error if lwsboot didn't write it."""
        try:
            data = json.loads(text or "{}")
            parts = [data.get(field, {}) for field in cls._fields]
            if all(isinstance(value, str) for part in parts for value in part.values()):
                return cls(*parts)
        except (ValueError, AttributeError, RecursionError):
            pass
        fix = "Only lwsboot sets this variable. Remove it from the container's env."
        raise Error(f"{VARIABLE} is damaged", fix, setting=VARIABLE)

    def has_frameworks_for(self, options: Options) -> bool:
        """Returns whether the first lwsboot has configured frameworks, for the same job as these options describe."""
        is_same_job = all(self.options.get(name, "") == options.text(name) for name in _SHAPE_THE_JOB)
        return "frameworks" in self.workload and is_same_job

    def undo(self, env: Mapping[str, str]) -> dict[str, str]:
        """Returns the env as it was before the first lwsboot."""
        exports = self.unchanged_exports(env)
        users_variables = {name: value for name, value in env.items() if name not in exports and name != VARIABLE}
        return {**self.replaced, **users_variables}

    def unchanged_exports(self, env: Mapping[str, str]) -> dict[str, str]:
        """Returns the variables that still hold what the first lwsboot put there."""
        pod_ip = env.get("LWSBOOT_POD_IP", "")
        return {
            name: env[name]
            for name, mark in self.exported.items()
            if name in env and mark in (ANY_VALUE, checksum(env[name], pod_ip))
        }


def checksum(value: str, pod_ip: str) -> str:
    """Returns a short mark for the value. The pod's address has the same mark as its placeholder."""
    if value == pod_ip:
        return "ip"
    return f"{crc32(encode(value)):x}"
