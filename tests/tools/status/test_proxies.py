"""`status` connects as kubectl does: through the same proxy, and as the same user."""

import base64
import json
import socket
import threading
from contextlib import suppress

import pytest

from lwsboot.tools.status import proxies
from tests.support import free_port
from tests.support.servers import in_background
from tests.tools.status.test_connecting import assert_refused, plugin

PROXY = "http://proxy.test:3128"


@pytest.mark.parametrize(
    ("server", "env", "expected"),
    [
        ("https://api.test", {"HTTPS_PROXY": PROXY, "https_proxy": "other", "HTTP_PROXY": "other"}, PROXY),
        ("https://api.test", {"HTTPS_PROXY": "", "https_proxy": "proxy.test:3128"}, PROXY),
        ("https://api.test", {"HTTP_PROXY": PROXY, "ALL_PROXY": PROXY}, ""),
        ("http://api.test", {"HTTP_PROXY": PROXY}, PROXY),
        ("https://localhost:6443", {"HTTPS_PROXY": PROXY}, ""),
        ("https://[::1]:6443", {"HTTPS_PROXY": PROXY}, ""),
    ],
)
def test_the_variables(server, env, expected):
    assert proxies.for_server(server, "", env) == expected


@pytest.mark.parametrize(
    ("server", "direct", "proxied"),
    [
        (
            "https://api.eu.test",
            ["*", "x, EU.test", ".eu.test", "*.test", "api.eu.test:443"],
            ["u.test", ".api.eu.test", "eu.test:80"],
        ),
        (
            "https://192.0.2.7:6443",
            ["192.0.2.0/24", "192.0.2.7", "192.0.2.7:6443"],
            ["192.0.2.8/31", "192.0.2.7:443", "::/0"],
        ),
        ("https://[2001:db8::1]", ["2001:db8::/32", "2001:db8::1", "[2001:db8::1]:443"], ["2001:db8::2", "0.0.0.0/0"]),
    ],
)
def test_no_proxy(server, direct, proxied):
    def proxy_with(exceptions):
        return proxies.for_server(server, "", {"HTTPS_PROXY": PROXY, "no_proxy": exceptions})

    assert list(map(proxy_with, direct + proxied)) == [""] * len(direct) + [PROXY] * len(proxied)


class Proxy:
    """Speaks HTTP's CONNECT and SOCKS 5, and leads every connection to one port on loopback."""

    def __init__(self, listener, port):
        self.requests, self._listener, self._port = [], listener, port
        self.address = f"127.0.0.1:{listener.getsockname()[1]}"
        in_background(self._serve)

    def _serve(self):
        while True:
            client = self._listener.accept()[0]
            request = client.recv(4096)
            if request.startswith(b"\5"):
                client.sendall(b"\5\0")
                request, reply = client.recv(4096), b"\5\0\0\1" + bytes(6)
            else:
                while not request.endswith(b"\r\n\r\n"):
                    request += client.recv(4096)
                reply = b"HTTP/1.1 200 OK\r\n\r\n"
            self.requests.append(request)
            client.sendall(reply)
            threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        def copy(source, target):
            with suppress(OSError):
                while data := source.recv(65536):
                    target.sendall(data)
                target.shutdown(socket.SHUT_WR)

        with client, socket.create_connection(("127.0.0.1", self._port)) as server:
            in_background(lambda: copy(client, server))
            copy(server, client)


@pytest.fixture
def proxy(cluster):
    cluster.group(2)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield Proxy(listener, int(cluster.server.env["KUBERNETES_SERVICE_PORT"]))


def change(cluster, section, **settings):
    cluster.config[section + "s"][0][section] |= {key.replace("_", "-"): value for key, value in settings.items()}
    cluster.save()


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_the_kubeconfigs_proxy_beats_the_variables(cluster, proxy, scheme):
    change(cluster, "cluster", proxy_url=f"{scheme}://{proxy.address}")
    done = cluster.status(HTTPS_PROXY=f"http://127.0.0.1:{free_port()}", NO_PROXY="*")
    assert (done.returncode, len(proxy.requests)) == (0, len(cluster.server.requests))


def test_a_proxy_with_a_login_from_a_variable(cluster, proxy):
    # Only a server that isn't on loopback is proxied. Nothing listens at this one's address.
    change(cluster, "cluster", server=f"https://0.0.0.0:{free_port()}", tls_server_name="127.0.0.1")
    assert cluster.status(HTTPS_PROXY=f"me:se%40me@{proxy.address}").returncode == 0
    assert base64.b64encode(b"me:se@me") in proxy.requests[0]


def test_loopback_is_not_proxied(cluster, proxy):
    assert (cluster.status(HTTPS_PROXY=f"http://{proxy.address}").returncode, proxy.requests) == (0, [])


@pytest.mark.parametrize(
    ("scheme", "words"), [("http", "through its proxy"), ("socks5", "through its proxy"), ("ftp", "unknown scheme")]
)
def test_a_proxy_that_does_not_work(cluster, scheme, words):
    change(cluster, "cluster", proxy_url=f"{scheme}://me:t0ken@127.0.0.1:{free_port()}")
    assert_refused(cluster.status(), words)


def test_impersonation(cluster):
    extra = {"example.com/scope": ["a", "b"]}
    change(cluster, "user", **{"as": "jo"}, as_uid="7", as_groups=["x", "y"], as_user_extra=extra)
    assert cluster.status().returncode == 0
    assert {
        tuple(each for each in headers if each[0].startswith("Impersonate")) for headers in cluster.server.headers
    } == {
        (
            *(("Impersonate-User", "jo"), ("Impersonate-Uid", "7")),
            *(("Impersonate-Group", "x"), ("Impersonate-Group", "y")),
            *(("Impersonate-Extra-example.com%2Fscope", "a"), ("Impersonate-Extra-example.com%2Fscope", "b")),
        )
    }


@pytest.mark.parametrize(
    ("user", "words"),
    [
        ({"as-groups": ["x"]}, "but no user"),
        ({"as": "jo\r\nX: 1"}, "printable ASCII"),
        ({"auth-provider": {"name": "gcp"}}, "auth-provider gcp"),
    ],
)
def test_a_user_that_cannot_be_followed(cluster, user, words):
    change(cluster, "user", **user)
    assert_refused(cluster.status(), words)
    assert cluster.server.requests == []


@pytest.mark.parametrize(
    "user",
    [
        {"token": "stale", "tokenFile": "token"},
        {"token": "", **plugin("./plugin", "t0ken")},
        {"auth-provider": {"name": "oidc", "config": {"id-token": "t0ken", "refresh-token": "r"}}},
    ],
)
def test_the_users_credentials_are_found_beside_its_own_file(cluster, tmp_path, user):
    answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "%s"}}
    (folder := tmp_path / "users").mkdir()
    (folder / "token").write_text("t0ken\n")
    (folder / "plugin").write_text(f"#!/bin/sh\nprintf '{json.dumps(answer)}' \"$1\"\n")
    (folder / "plugin").chmod(0o755)
    (folder / "config").write_text(json.dumps({"users": [{"name": "me", "user": user}]}))
    assert cluster.status(KUBECONFIG=f"{folder}/config:{cluster.kubeconfig}").returncode == 0
