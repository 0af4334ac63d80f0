"""Keeps one list of objects current: it lists them once, and then watches from where it was."""

import random
import threading
import time
from typing import Protocol

from lwsboot.core.base.errors import Error
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.monitor.client import MonitorClient
from lwsboot.tools.status.api_client import RefusedError, Resource

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 15.0
_FORBIDDEN_PAUSE = 300.0
_GONE = 410


class ObjectStore(Protocol):
    """The receiver of an informer's objects."""

    def put(self, item: Data) -> None:
        """Takes a new object, or a new version of one."""

    def remove(self, uid: str) -> None:
        """Drops an object."""


class Informer:
    """One watch, in a thread of its own. It outlasts every error, and ends only if the resource doesn't exist."""

    def __init__(
        self, client: MonitorClient, resource: Resource, namespace: str | None, labels: str, store: ObjectStore
    ) -> None:
        self.resource = resource
        self.has_tried = threading.Event()  # It is set once the first list has succeeded or been refused for good.
        self.is_missing = False  # The resource's CRD isn't installed.
        self.is_forbidden = False
        self.failure: Error | None = None  # It is set while the watch is down.
        self._client = client
        self._namespace = namespace
        self._labels = labels
        self._store = store
        self._uids: set[str] = set()
        self._version = ""
        self._pause = _FIRST_PAUSE

    def start(self) -> None:
        """Starts the thread. That may be done again once the resource has been found missing."""
        self.is_missing = False
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        while not self.is_missing:
            began = time.monotonic()
            try:
                if not self._version:
                    self._list()
                self._watch()
            except RefusedError as error:
                self._on_refusal(error)
            except Error as error:
                self.failure = error
            if time.monotonic() - began > _LONGEST_PAUSE:
                self._pause = _FIRST_PAUSE
            if not self.is_missing:
                time.sleep(_FORBIDDEN_PAUSE if self.is_forbidden else self._pause * random.uniform(0.5, 1))
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def _list(self) -> None:
        """After a gap, this also finds what has been changed or deleted meanwhile."""
        listed = set()
        version = ""
        for page in self._client.pages(self.resource, self._namespace, self._labels):
            version = page.version
            for item in page.items:
                listed.add(item["metadata"]["uid"])
                self._put(item)
        for uid in self._uids - listed:
            self._remove(uid)
        self._version = version
        self.is_forbidden = False
        self.has_tried.set()

    def _watch(self) -> None:
        with self._client.watch(self.resource, self._namespace, self._labels, self._version) as changes:
            self.failure = None
            self.is_forbidden = False
            for change, item in changes:
                if change != "BOOKMARK":
                    self._put(item)  # A deleted pod's last version may show an exit for the first time.
                if change == "DELETED":
                    self._remove(item["metadata"]["uid"])
                self._version = item["metadata"]["resourceVersion"]

    def _on_refusal(self, error: RefusedError) -> None:
        if error.status == 404:
            self.is_missing = True
            self.failure = None
            self._version = ""
            for uid in list(self._uids):
                self._remove(uid)
            self.has_tried.set()
            return
        self.failure = error
        if error.status == _GONE or "too large resource version" in error.why.lower():
            self._version = ""
        # A server that has just started refuses everything until it has loaded the roles.
        elif error.status == 403 and (not self.has_tried.is_set() or self._pause == _LONGEST_PAUSE):
            self.is_forbidden = self._pause == _LONGEST_PAUSE
            self.has_tried.set()

    def _put(self, item: Data) -> None:
        self._uids.add(item["metadata"]["uid"])
        self._store.put(item)

    def _remove(self, uid: str) -> None:
        self._uids.discard(uid)
        self._store.remove(uid)
