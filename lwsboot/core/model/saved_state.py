"""LWSBOOT_STATE, which lets a second lwsboot tell the first one's work from the user's."""

import json
from binascii import crc32
from collections.abc import Mapping
from typing import NamedTuple

from lwsboot.core.base.encoding import encode
from lwsboot.core.base.errors import Error

VARIABLE = "LWSBOOT_STATE"
ANY_VALUE = ""  # In place of a checksum, for a value that is known only after the wait.


class SavedState(NamedTuple):
    options: Mapping[str, str] = {}
    overruled: Mapping[str, str] = {}  # Options in the env that a flag beat, and so must not win next time.
    exported: Mapping[str, str] = {}  # Name to checksum: a variable that has changed since is the user's.
    replaced: Mapping[str, str] = {}  # Earlier values of what was dropped or rewritten.
    workload: Mapping[str, str] = {}  # What `show` and `probe` can't learn without the command.

    def encode(self) -> str:
        return json.dumps({key: value for key, value in self._asdict().items() if value}, separators=(",", ":"))

    @classmethod
    def decode(cls, text: str) -> "SavedState":
        try:
            data = json.loads(text or "{}")
            parts = [data.get(field, {}) for field in cls._fields]
            if all(isinstance(value, str) for part in parts for value in part.values()):
                return cls(*parts)
        except (ValueError, AttributeError, RecursionError):
            pass
        raise Error(f"{VARIABLE} is damaged", "Only lwsboot sets this variable. Remove it from the container's env.")

    def undo(self, env: Mapping[str, str]) -> dict[str, str]:
        """The env as it was before the first lwsboot."""
        own = self.own(env)
        return {**self.replaced, **{name: env[name] for name in env if name not in own and name != VARIABLE}}

    def own(self, env: Mapping[str, str]) -> dict[str, str]:
        """The variables that still hold what the first lwsboot put there."""
        pod_ip = env.get("LWSBOOT_POD_IP", "")
        return {
            name: env[name]
            for name, mark in self.exported.items()
            if name in env and mark in (ANY_VALUE, checksum(env[name], pod_ip))
        }


def checksum(value: str, pod_ip: str) -> str:
    """The same before and after the pod's address is known."""
    return "ip" if value == pod_ip else f"{crc32(encode(value)):x}"
