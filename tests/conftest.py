import json
import signal
import socket
import sys
from collections import Counter
from contextlib import ExitStack

import pytest
from hypothesis import settings

from lwsboot.agent.pod import read
from lwsboot.core.system import log, signals
from tests.support import CASES, PATH, REPOSITORY, lws_case, name_of, prepare, running, write_pod
from tests.support.servers import Api, Dns, network
from tests.tools.status.cluster import FakeCluster

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Under nohup or a shell's `&`, every child would inherit an ignored signal. A handler ends at the exec.
for number in signals.STOP_SIGNALS:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_terminal_summary(terminalreporter):
    """Counts what came of the generated jobs."""
    passed = terminalreporter.stats.get("passed", [])
    outcomes = Counter(value for each in passed for name, value in each.user_properties if name == "outcome")
    for outcome, count in sorted(outcomes.items()):
        terminalreporter.write_line(f"generated jobs: {count} {outcome}")


@pytest.fixture(autouse=True)
def _fresh_process():
    yield
    log.use_format("text")
    log._secrets.clear()
    read.OWNER_SPECS.clear()


@pytest.fixture
def case_env(tmp_path):
    """A case of pods.json, with changes."""
    return lambda name, **changes: write_pod(tmp_path / name, CASES[name], **changes)


@pytest.fixture
def lws_env(tmp_path):
    return lambda rank=1, size=2, address="192.0.2.10", **changes: write_pod(
        tmp_path / f"{rank}of{size}", lws_case(rank, size, address), **changes
    )


@pytest.fixture
def launch(lws_env):
    """The Launch of one pod of a LeaderWorkerSet."""

    def make(command=None, rank=1, size=2, env=None, annotations=None, **flags):
        return prepare(lws_env(rank, size, env=env or {}, annotations=annotations or {}), command, **flags)

    return make


class Site:
    """One LWS pod in a network namespace of its own, with a DNS server."""

    def __init__(self, stack, root, rank, size, **changes):
        self.root, self._stack = root, stack
        self.env = {"PATH": PATH, **write_pod(root, lws_case(rank, size, "127.0.1.1"), **changes)}
        self._skipped = root / "skipped"
        self._skipped.write_text("0")
        self.net = stack.enter_context(network(root))
        self.dns = Dns(self.net)
        self.dns.records[name_of(rank)] = "127.0.1.1"

    def add_api(self):
        api = Api(self.root, self.net.bind("127.0.0.1", 0))
        self._stack.callback(api.stop)
        self.env |= api.env
        return api

    def start(self, *arguments, program=None, settings=None):
        """By default through unhurried.py, with `settings` in place of its own."""
        program = program or (
            sys.executable,
            REPOSITORY / "tests/support/unhurried.py",
            self._skipped,
            json.dumps(settings or {}),
        )
        command = [*self.net.enter, *program, *arguments]
        return self._stack.enter_context(running(command, env=self.env))

    def run(self, *options, **more):
        return self.start("run", "--framework=none", *options, "--", "echo", "STARTED", **more)

    def skip(self, seconds):
        """Moves the wait's clock on."""
        staged = self._skipped.with_suffix(".new")
        staged.write_text(str(float(self._skipped.read_text()) + seconds))
        staged.replace(self._skipped)


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        yield lambda rank=1, size=2, **changes: Site(stack, tmp_path / "site", rank, size, **changes)


@pytest.fixture
def cluster(tmp_path):
    server = Api(tmp_path, socket.create_server(("127.0.0.1", 0)))
    yield FakeCluster(server, tmp_path)
    server.stop()
