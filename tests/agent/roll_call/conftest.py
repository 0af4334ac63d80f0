import fcntl
import json
import socket
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest

from lwsboot.agent.roll_call import messages
from lwsboot.core.model.fingerprint import Fingerprint
from tests.support import PATH, REPOSITORY, eventually, lws_case, name_of, running, write_pod
from tests.support.servers import Api, Dns, network

LONG = 600
UNHURRIED = {
    "agent.roll_call.missing_pods._CONNECT_TIMEOUT": LONG,
    "agent.roll_call.client.REPLY_TIMEOUT": LONG,
    "agent.roll_call.connectivity._RING_TIMEOUT": LONG,
    "agent.connections.server._UNREGISTERED_TIMEOUT": LONG,
    "agent.roll_call.coordinator.SILENCE_TIMEOUT": LONG,
    "agent.roll_call.ring._SLOW_CHECK": LONG,
    "agent.roll_call.coordinator._CLOSE_TIMEOUT": LONG,
    "agent.roll_call.coordinator_search._FIRST_CONNECT_TIMEOUT": LONG,
    "agent.roll_call.verdicts._MAX_CLOCK_SKEW": LONG,
}


class Client:
    """Speaks to the leader's server by hand."""

    def __init__(self, connection):
        self.connection, self._lines = connection, connection.makefile("rb")

    def send(self, message):
        self.connection.sendall(messages.encode(message))
        return self

    def check_in(self, rank, size, essentials=None, settings=None, **changes):
        fingerprint = Fingerprint({"size": str(size), **(essentials or {})}, {}, "", "echo", settings or {})
        check_in = messages.CheckIn(
            f"by hand {id(self)}",
            name_of(rank).partition(".")[0],
            rank,
            name_of(0),
            9910,
            [messages.Route("198.51.100.99", "", "hold")],
            [],
            [],
            False,
            0,
            fingerprint,
        )
        return self.send(check_in._replace(**changes))

    def receive(self, kind):
        while not isinstance(message := messages.CODEC.decode(self._lines.readline()), kind):
            pass
        return message

    def rest(self):
        """All that comes until the server disconnects."""
        try:
            return self._lines.read()
        except ConnectionResetError:
            return b""

    def close(self):
        self._lines.close()
        self.connection.close()


class Pods:
    """The pods of one LWS group, as processes on one host. That is a network namespace with a DNS server."""

    def __init__(self, stack, root):
        self.root, self._stack, self._count = root, stack, 0
        write_pod(root, lws_case(0, 1), etc_hosts="127.0.0.1 localhost\n")
        self._skipped = root / "skipped"
        self._skipped.write_text("0")
        self.net = stack.enter_context(network(root))
        self.dns = Dns(self.net)
        with self.net.socket(socket.SOCK_DGRAM) as handle:  # SIOCSIFADDR. On loopback, all of its /24 become local.
            address = struct.pack("16sHH4s16x", b"lo:1", socket.AF_INET, 0, socket.inet_aton("198.51.100.254"))
            fcntl.ioctl(handle, 0x8916, address)

    @staticmethod
    def address_of(rank):
        return f"198.51.100.{rank + 1}"

    def program(self, name, script='echo "STARTED"'):
        """A stand-in for a framework's program."""
        path = self.root / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def start(self, rank, size, line="", *, mode="run", command=None, address=None, case=None, settings=None, **more):
        """`line` has options, and maybe a command. `more` changes the pod, but for `prefix`, `program` and `api`."""
        self._count += 1
        root, address = self.root / f"pod{self._count}", address or self.address_of(rank)
        prefix, program, reply = (more.pop(name, ()) for name in ("prefix", "program", "api"))
        env = {"PATH": f"{self.root}/bin:{PATH}", **write_pod(root, case or lws_case(rank, size, address), **more)}
        if reply:
            api = Api(root, self.net.bind("127.0.0.1", 0))
            self._stack.callback(api.stop)
            api.reply, env = reply, env | api.env
        self.dns.records[name_of(rank)] = address
        words = line.split()
        if mode == "run" and "--" not in words:
            words += [
                *(() if "--framework" in words else ("--framework=none",)),
                "--",
                *(command or ("echo", "STARTED")),
            ]
        unhurried = (REPOSITORY / "tests/support/unhurried.py", self._skipped, json.dumps(UNHURRIED | (settings or {})))
        argv = [*self.net.enter, *prefix, *(program or (sys.executable, *unhurried)), mode, "--roll-call=on", *words]
        process = self._stack.enter_context(running(argv, env=env))
        self._stack.callback(lambda: print(f"--- rank {rank}", process.log(), sep="\n"))  # Shown for a failure.
        process.env = env
        return process

    def skip(self, seconds):
        staged = self._skipped.with_suffix(".new")
        staged.write_text(str(float(self._skipped.read_text()) + seconds))
        staged.replace(self._skipped)

    def listen(self, port, address="0.0.0.0"):
        return self._stack.enter_context(self.net.bind(address, port))

    @contextmanager
    def hanging_up(self, port):
        """Gives the list of those who have dialled."""
        callers = []

        def serve():
            with suppress(OSError):
                while True:
                    connection, caller = listener.accept()
                    connection.close()
                    callers.append(caller)

        with self.net.bind("0.0.0.0", port) as listener, ThreadPoolExecutor() as pool:
            pool.submit(serve)
            try:
                yield callers
            finally:
                listener.shutdown(socket.SHUT_RDWR)

    def client(self, port=9902):
        def connect():
            made = self.net.socket(socket.SOCK_STREAM)
            return made if made.connect_ex(("127.0.0.1", port)) == 0 else made.close()

        connection = eventually(connect)
        connection.settimeout(120)
        client = Client(connection)
        self._stack.callback(client.close)
        return client


@pytest.fixture
def pods(tmp_path):
    with ExitStack() as stack:
        yield Pods(stack, tmp_path)
