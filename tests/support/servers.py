"""A DNS server and an API server that misbehave on request. Real CoreDNS and a real API are in tests/e2e."""

import json
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import SOCK_STREAM

import dns.flags
import dns.message
import dns.query
import dns.rcode
import dns.rdatatype
import dns.rrset

from tests.support import unshare

# Runs in new namespaces, and hands out sockets that were made there.
_HOLDER = """
import fcntl, socket, struct, subprocess, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS: up.
for name in ("hosts", "resolv.conf"):
    subprocess.run(["mount", "--bind", f"{sys.argv[1]}/etc/{name}", f"/etc/{name}"], check=True)
channel = socket.socket(fileno=0)
while kind := channel.recv(1):
    made = socket.socket(socket.AF_INET, kind[0])
    socket.send_fds(channel, [b"."], [made.fileno()])
    made.close()
"""


class Network:
    """A network namespace with loopback alone, where /etc/hosts and /etc/resolv.conf are those under `root`."""

    def __init__(self, holder, channel):
        self._channel = channel
        self.enter = ["nsenter", "-t", str(holder.pid), "--user", "--preserve-credentials", "--net", "--mount"]

    def socket(self, kind):
        self._channel.send(bytes([kind]))
        return socket.socket(fileno=socket.recv_fds(self._channel, 1, 1)[1][0])

    def bind(self, address, port, kind=SOCK_STREAM):
        made = self.socket(kind)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
        made.bind((address, port))
        if kind == socket.SOCK_STREAM:
            made.listen()
        return made


@contextmanager
def network(root):
    ours, theirs = socket.socketpair()
    with (
        subprocess.Popen([*unshare("--net", "--mount"), sys.executable, "-c", _HOLDER, root], stdin=theirs) as holder,
        ours,
    ):
        theirs.close()
        yield Network(holder, ours)


def in_background(function):
    def run():
        with suppress(OSError):
            function()

    threading.Thread(target=run, daemon=True).start()


class Dns:
    """Like CoreDNS with a cache that never expires. `fault` may give an rcode, "silent" or "truncated", or stall."""

    TTL = 30

    def __init__(self, net, address="127.0.0.1"):
        self.records = {"kubernetes.default.svc.cluster.local": "127.0.0.1"}  # A Service's is a list.
        self.held = {}  # By name, an address that the cache serves instead, and its age.
        self.cached_owners = {}  # By address, the name that the cache serves for it.
        self.denial_ttl = None  # Where it differs from TTL.
        self.wildcard = None
        self.ignores_udp = False
        self.queries = []
        self.denied = set()
        self.caches_denials = True
        self.serves_stale = False  # Every probe type holds an expired denial, which is served once more.
        self._renewed = set()
        self.fault = lambda name, kind: None
        self._udp, self._tcp = net.bind(address, 53, socket.SOCK_DGRAM), net.bind(address, 53)
        in_background(self._serve_udp)
        in_background(self._serve_tcp)

    def close(self):
        for each in (self._udp, self._tcp):
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _serve_udp(self):
        while True:
            data, client = self._udp.recvfrom(512)
            if not data:
                return
            if reply := self._answer(dns.message.from_wire(data), over_udp=True):
                self._udp.sendto(reply.to_wire(), client)

    def _serve_tcp(self):
        while True:
            with self._tcp.accept()[0] as client, suppress(EOFError, ConnectionError):
                while reply := self._answer(dns.query.receive_tcp(client)[0], over_udp=False):
                    dns.query.send_tcp(client, reply)

    def _answer(self, query, over_udp):
        name, kind = query.question[0].name.to_text(omit_final_dot=True), int(query.question[0].rdtype)
        self.queries.append((name, kind))
        reply, fault = dns.message.make_response(query, recursion_available=True), self.fault(name, kind)
        if fault == "silent" or (over_udp and self.ignores_udp):
            return None
        if fault == "truncated" and over_udp:
            reply.flags |= dns.flags.TC
        elif isinstance(fault, int):
            reply.set_rcode(fault)
        elif kind == dns.rdatatype.PTR and (owner := self._owner(".".join(name.split(".")[3::-1]))):
            reply.answer.append(dns.rrset.from_text(name + ".", self.TTL, "IN", "PTR", owner + "."))
        elif self.serves_stale and name.startswith("llm") and kind >= 65280 and (name, kind) not in self._renewed:
            self._renewed.add((name, kind))
            self._no_record(reply, dns.rcode.NXDOMAIN, ttl=0)
        elif not self.records.get(name, self.wildcard) or (self.caches_denials and (name, kind) in self.denied):
            self.denied.add((name, kind))
            self._no_record(reply, dns.rcode.NXDOMAIN, self.denial_ttl or self.TTL)
        elif kind == dns.rdatatype.A:
            found, age = self.held.get(name) or (self.records.get(name, self.wildcard), 0)
            addresses = [found] if isinstance(found, str) else found
            reply.answer.append(dns.rrset.from_text(name + ".", self.TTL - age, "IN", "A", *addresses))
        else:
            self._no_record(reply, dns.rcode.NOERROR, self.denial_ttl or self.TTL)
        return reply

    def _owner(self, address):
        current = [name for name, own in self.records.copy().items() if own == address]
        return self.cached_owners.get(address) or next(iter(current), None)

    @staticmethod
    def _no_record(reply, code, ttl):
        reply.set_rcode(code)
        reply.authority.append(dns.rrset.from_text("cluster.local.", ttl, "IN", "SOA", "ns. admin. 1 30 30 30 30"))


def leader_pod(ip, phase="Running", ready=True, spec=None, **metadata):
    """A reply for Api."""
    conditions = [{"type": "Ready", "status": str(ready)}]
    status = {"podIPs": [{"ip": ip}], "phase": phase, "conditions": conditions}
    return lambda path: (200, {"metadata": metadata, "spec": spec or {}, "status": status}, {})


class Api:
    """`reply(path)` gives a status, a body and headers. The credentials are written under `root`."""

    def __init__(self, root, listener):
        self.requests, self.headers = [], []
        self.reply = lambda path: (404, {}, {})
        self.env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(listener.getsockname()[1])}
        account = root / "var/run/secrets/kubernetes.io/serviceaccount"
        account.mkdir(parents=True)
        (account / "token").write_text("t0ken")
        make = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out ca.crt -subj /CN=api"
        )
        subprocess.run(
            [*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=account, check=True, capture_output=True
        )
        api = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                api.requests.append(self.path)
                api.headers.append(self.headers.items())
                status, body, headers = (
                    api.reply(self.path) if self.headers["Authorization"] == "Bearer t0ken" else (401, {}, {})
                )
                self.send_response_only(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

            def log_message(self, *arguments):
                pass

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(account / "ca.crt", account / "key")
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server.socket.close()
        self.server.socket = context.wrap_socket(listener, server_side=True)
        self.server.handle_error = lambda *arguments: None
        in_background(lambda: self.server.serve_forever(0.02))

    def stop(self):
        self.server.shutdown()
        self.server.socket.close()
