"""The monitor on a cluster in memory, with a clock that the test moves."""

import copy
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from lwsboot.tools.monitor import exit_log, loop
from lwsboot.tools.monitor.metrics import Metrics
from lwsboot.tools.monitor.writer import Writer
from lwsboot.tools.status.api_client import EVENTS, PODS
from lwsboot.tools.status.found_workloads import kinds_with_pods, resource_of
from tests.tools.status.cluster import NOW, ago


class Scene:
    """It stands in for the client too. `objects` has the builders of the tests of `status`."""

    def __init__(self, objects):
        self.objects, self.time, self.logs = objects, NOW, {}
        self.reads_are_slow = False  # While this is set, no read of a log is answered.
        self.stored = {"incidents": {}, "events": {}}
        self.restart()

    def restart(self):
        self.metrics = Metrics()
        self.monitor = loop.Monitor(self, "team", 600, self.metrics)
        self.monitor._cache.start = lambda: None
        self.monitor._cache.wait_until_filled = lambda _: True
        self.monitor.start()
        self._uids = {}

    def sync(self):
        """Gives the monitor every object as it is now."""
        resources = [resource_of(kind) for kind in kinds_with_pods() if not kind.is_custom]
        for resource in (*resources, PODS, EVENTS):
            store, items = self.monitor._cache._stores[resource], self.objects.items[resource.plural]
            for item in items:
                store.put(copy.deepcopy(item))
            uids = {item["metadata"]["uid"] for item in items}
            for uid in self._uids.get(resource, set()) - uids:
                store.remove(uid)
            self._uids[resource] = uids
        self.monitor.look()

    def wait(self, seconds, step=3):
        self.sync()
        for _ in range(0, seconds, step):
            self.time += step
            self.monitor.look()
            self.monitor._ledger.tidy(self.time)

    def stamp(self, later=0):
        return ago(NOW - self.time - later)

    def crash(self, pod, *lines, code=1, restarts=True, **more):
        """Ends the run of the pod's container. The kubelet starts it again at once."""
        status = pod["status"]["containerStatuses"][0]
        began = status["state"]["running"]["startedAt"]
        ended = {"terminated": {"exitCode": code, "startedAt": began, "finishedAt": self.stamp(), **more}}
        self.logs[pod["metadata"]["name"]] = "".join(f"{self.stamp()} {line}\n" for line in lines)
        status["state"] = ended
        self.sync()
        if restarts:
            running = {"running": {"startedAt": self.stamp(1)}}
            status |= {"state": running, "lastState": ended, "restartCount": status.get("restartCount", 0) + 1}

    def begin_deletion(self, pod):
        pod["metadata"] |= {"deletionTimestamp": self.stamp(30), "deletionGracePeriodSeconds": 30}
        self.sync()

    @property
    def incidents(self):
        return sorted((item["spec"] for item in self.stored["incidents"].values()), key=lambda spec: spec["time"])

    @property
    def gists(self):
        return [(spec["code"], spec.get("pod")) for spec in self.incidents]

    # The client.

    def now(self):
        return self.time

    def items(self, resource, namespace):
        return list(self.stored[resource.plural].values())

    def log(self, pod, container, previous):
        return self.logs.get(pod["metadata"]["name"], "")

    def create(self, resource, item):
        self.stored[resource.plural].setdefault(item["metadata"]["name"], item)

    def patch(self, resource, namespace, name, changes):
        for key, value in changes.items():
            self.stored["incidents"][name][key] |= value

    def delete(self, resource, namespace, name):
        del self.stored["incidents"][name]


@pytest.fixture
def scene(cluster, monkeypatch, tmp_path):
    def submit(function, *arguments):
        """The exit log calls this with its lock held, so the function runs before the next look."""
        future = Future()
        pending.append((future, function, arguments))
        return future

    def look(monitor, real=loop.Monitor.look):
        while pending and not scene.reads_are_slow:
            future, function, arguments = pending.pop(0)
            future.set_result(function(*arguments))
        real(monitor)

    pending = []
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(exit_log, "ThreadPoolExecutor", lambda _: SimpleNamespace(submit=submit))
    monkeypatch.setattr(loop.Monitor, "look", look)
    monkeypatch.setattr(Writer, "_add", lambda _writer, _what, request, *arguments: request(*arguments))
    scene = Scene(cluster)
    return scene
