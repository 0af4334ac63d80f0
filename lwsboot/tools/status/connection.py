"""Sets up the connection that kubectl would make.

The official client gets the credentials. It is an extra, so it is imported late. Proxies and impersonation are set up
here, since it ignores them or treats them differently in each release.
"""

import logging
import os
import re
import ssl
import warnings
from collections.abc import Iterator
from logging.handlers import BufferingHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

from lwsboot import __version__
from lwsboot.core.base.errors import Error
from lwsboot.core.base.masking import mask_text
from lwsboot.core.base.wording import shorten
from lwsboot.core.model.pod import SERVICE_ACCOUNT
from lwsboot.tools.manifest.kinds.contract.data import Data
from lwsboot.tools.status import kubeconfig, proxies
from lwsboot.tools.status.kubeconfig import TRY_KUBECTL, KubeContext

# These must be the same as the extra `kubernetes` in pyproject.toml.
REQUIREMENTS = ("kubernetes>=31,!=32.0.0,!=36.0.0,<38", "urllib3>=2", "PySocks>=1.7.1")
_HOW_TO_INSTALL = "Install it beside lwsboot: pip install " + " ".join(
    f"'{requirement}'" for requirement in REQUIREMENTS
)
_BROKEN_CLIENTS = {"32.0.0": "drops the arguments of a credential plugin", "36.0.0": "sends no token"}
_OLDEST_CLIENT = 31
_MAX_CONNECTIONS = 16


class ClusterConnection(NamedTuple):
    """All that a request to the API server needs, and the context's default namespace."""

    server: str
    pool: Any  # urllib3's PoolManager.
    headers: Any  # urllib3's HTTPHeaderDict, in which a name may repeat.
    namespace: str
    # `stacks` makes WebSocket connections, for which the pool is of no use.
    tls: ssl.SSLContext
    tls_server_name: str
    proxy: str


def connect(path: str | None, context_name: str | None) -> ClusterConnection:
    """Returns the connection for these values of --kubeconfig and --context. It sends no request to the server."""
    _check_client()
    from kubernetes import client, config

    settings = client.Configuration()
    paths = kubeconfig.paths_of(path)
    try:
        # The client writes keys to files. They are loaded at once, so that none outlives a Ctrl-C.
        with TemporaryDirectory() as key_folder:
            context = _load_context(paths, context_name, settings, key_folder)
            tls = _tls_context(settings)
        server_name = context.cluster.get("tls-server-name") or ""
        proxy = proxies.for_server(settings.host, context.cluster.get("proxy-url", ""), os.environ) or ""
        pool = _pool(tls, server_name, proxy)
        headers = _headers(settings, context.user)
    except (config.ConfigException, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        source = ", ".join(paths) or "the pod's service account"
        raise Error(f"can't use {source}: {shorten(mask_text(str(error)), 200)}", TRY_KUBECTL) from None
    return ClusterConnection(settings.host, pool, headers, context.namespace, tls, server_name, proxy)


def _check_client() -> None:
    """Raises Error unless a working release of the kubernetes client is installed."""
    try:
        from kubernetes import __version__ as version
        from urllib3 import HTTPHeaderDict  # noqa: F401 # It came with urllib3 2.
    except ImportError:
        raise Error("`status` needs the kubernetes client", _HOW_TO_INSTALL) from None
    if fault := _BROKEN_CLIENTS.get(version):
        raise Error(f"`status` needs another kubernetes client: {version} {fault}", _HOW_TO_INSTALL)
    if int(version.partition(".")[0]) < _OLDEST_CLIENT:
        raise Error(f"`status` needs a newer kubernetes client than {version}", _HOW_TO_INSTALL)


def _load_context(paths: list[str], context_name: str | None, settings: Any, key_folder: str) -> KubeContext:
    """Fills the client's `settings` from the kubeconfig, or else from the pod's service account."""
    from kubernetes import config

    if paths:
        context = kubeconfig.read(paths, context_name)
        _load_credentials(context, settings, key_folder)
        return context
    if os.environ.get("KUBERNETES_SERVICE_HOST") and not context_name:
        config.load_incluster_config(settings)
        namespace = Path(SERVICE_ACCOUNT, "namespace").read_text().strip()
        return KubeContext(name="", namespace=namespace, cluster={}, user={})
    raise Error("there is no kubeconfig", "Give --kubeconfig, set KUBECONFIG, or create ~/.kube/config.")


def _load_credentials(context: KubeContext, settings: Any, key_folder: str) -> None:
    """Has the client fill `settings` from a kubeconfig that holds only this context."""
    from kubernetes.config import kube_config

    content = {
        "clusters": [{"name": "only", "cluster": context.cluster}],
        "users": [{"name": "only", "user": context.user}],
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
    }
    loader = kube_config.KubeConfigLoader(content, "only", config_base_path=os.curdir, temp_file_path=key_folder)
    logged_errors = BufferingHandler(100)  # When a credential plugin fails, the client only logs that.
    logged_errors.setLevel(logging.ERROR)
    logging.root.addHandler(logged_errors)
    try:
        loader.load_and_set(settings)
    finally:
        logging.root.removeHandler(logged_errors)
    if logged_errors.buffer:
        why = shorten(mask_text(logged_errors.buffer[0].getMessage()), 300)
        if "'NoneType' object" in why:  # At a terminal, the plugin's stderr isn't captured.
            why = "see its message above"
        cause = f"the credential plugin of the context {context.name} failed: {why}"
        raise Error(cause, f"Log in again. {TRY_KUBECTL}")


def _headers(settings: Any, user: Data) -> Any:
    from urllib3 import HTTPHeaderDict

    headers = HTTPHeaderDict({"User-Agent": f"lwsboot/{__version__}", "Accept-Encoding": "gzip"})
    headers.extend(list(_impersonation_headers(user)))
    if settings.host.startswith("https://"):  # Like kubectl, it sends no credentials in the clear.
        headers.extend({auth["key"]: auth["value"].strip() for auth in settings.auth_settings().values()})
    return headers


def _impersonation_headers(user: Data) -> Iterator[tuple[str, str]]:
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += (("Impersonate-Group", group) for group in user.get("as-groups", ()))
    for key, values in user.get("as-user-extra", {}).items():
        headers += ((f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values)
    for name, value in headers:
        if not value:
            continue
        if re.search(r"[^ -~]", str(value)):
            raise ValueError(f"the value for {name} has a character that isn't printable ASCII")
        yield name, str(value)


def _tls_context(settings: Any) -> ssl.SSLContext:
    """Avoids Python's default context, which since 3.13 refuses the certificates of older clusters."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not settings.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
        warnings.filterwarnings("ignore", "Unverified HTTPS request")
    elif settings.ssl_ca_cert:
        tls.load_verify_locations(settings.ssl_ca_cert)
    else:
        tls.load_default_certs()
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    return tls


def _pool(tls: ssl.SSLContext, server_name: str, proxy: str) -> Any:
    """Returns a urllib3 pool that reaches the server directly, or through the proxy that kubectl would use."""
    import urllib3

    options: Data = {"maxsize": _MAX_CONNECTIONS, "ssl_context": tls, "cert_reqs": tls.verify_mode}
    if server_name:
        options["server_hostname"] = server_name
    if not proxy:
        return urllib3.PoolManager(**options)
    parts = urlsplit(proxy)
    if parts.scheme in ("socks5", "socks5h"):
        return _socks_pool(parts._replace(scheme="socks5h").geturl(), options)  # The proxy looks the server up.
    if parts.scheme not in ("http", "https"):
        raise Error(f"the proxy {mask_text(proxy)} has an unknown scheme", "Use http, https or socks5.")
    if parts.username:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        options["proxy_headers"] = urllib3.make_headers(proxy_basic_auth=login)
    return urllib3.ProxyManager(proxy, proxy_ssl_context=tls, **options)


def _socks_pool(proxy: str, options: Data) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            from urllib3.contrib.socks import SOCKSProxyManager
    except ImportError:
        raise Error("a SOCKS proxy needs the package PySocks", _HOW_TO_INSTALL) from None
    return SOCKSProxyManager(proxy, **options)
