"""A container that two objects describe: a runtime holds it, and a TrainJob overrides its command and env."""

from collections.abc import Iterator, MutableMapping
from typing import Any

from lwsboot.tools.manifest.kinds.contract.data import Data

_OVERRIDDEN = ("command", "args", "env")


class OverriddenContainer(MutableMapping[str, Any]):
    """What suits only one job is written into its overrides, since other jobs may share the container."""

    def __init__(self, container: Data, overrides: Data) -> None:
        self._container, self._overrides = container, overrides

    def _home(self, key: str) -> Data:
        return self._overrides if key in _OVERRIDDEN else self._container

    def __getitem__(self, key: str) -> Any:
        if key in ("command", "args") and self._overrides.get(key) is None and self._container.get(key):
            self._overrides[key] = list(self._container[key])  # It is read only to be edited, in place.
        return self._home(key)[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._home(key)[key] = value

    def __delitem__(self, key: str) -> None:
        del self._home(key)[key]

    def __iter__(self) -> Iterator[str]:
        return (key for key in {**self._container, **self._overrides} if key in self._home(key))

    def __len__(self) -> int:
        return sum(1 for _ in self)
