"""A container that two objects describe: a runtime has it, and a TrainJob overrides its command and env."""

from collections.abc import Iterator, MutableMapping
from typing import Any

from lwsboot.tools.manifest.kinds.contract.data import Data

_OVERRIDDEN_FIELDS = ("command", "args", "env")


class OverriddenContainer(MutableMapping[str, Any]):
    """The drafts of a runtime's container and of a TrainJob's overrides, seen as one container.

    What suits only one job is written into its overrides, since other jobs may share the container.
    """

    def __init__(self, container: Data, overrides: Data) -> None:
        self._container = container
        self._overrides = overrides

    def _draft_for(self, key: str) -> Data:
        if key in _OVERRIDDEN_FIELDS:
            return self._overrides
        return self._container

    def __getitem__(self, key: str) -> Any:
        if key in ("command", "args") and self._overrides.get(key) is None and self._container.get(key):
            self._overrides[key] = list(self._container[key])  # It is read only to be edited, in place.
        return self._draft_for(key)[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._draft_for(key)[key] = value

    def __delitem__(self, key: str) -> None:
        del self._draft_for(key)[key]

    def __iter__(self) -> Iterator[str]:
        all_fields = {**self._container, **self._overrides}
        return (key for key in all_fields if key in self._draft_for(key))

    def __len__(self) -> int:
        return sum(1 for _ in self)
