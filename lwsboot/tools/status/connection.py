"""The connection that kubectl would make.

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
from lwsboot.tools.status.kubeconfig import COMPARE, KubeContext

# The same as the extra `kubernetes` in pyproject.toml.
REQUIREMENTS = ("kubernetes>=31,!=32.0.0,!=36.0.0,<38", "urllib3>=2", "PySocks>=1.7.1")
_INSTALL = "Install it beside lwsboot: pip install " + " ".join(f"'{each}'" for each in REQUIREMENTS)
_BROKEN_CLIENTS = {"32.0.0": "drops the arguments of a credential plugin", "36.0.0": "sends no token"}
_OLDEST_CLIENT = 31
_CONNECTIONS = 16


class ClusterConnection(NamedTuple):
    server: str
    pool: Any  # urllib3's PoolManager.
    headers: Any  # urllib3's HTTPHeaderDict, in which a name may repeat.
    namespace: str


def connect(path: str | None, context_name: str | None) -> ClusterConnection:
    _check_client()
    from kubernetes import client, config
    from urllib3 import HTTPHeaderDict

    settings, paths = client.Configuration(), kubeconfig.paths_of(path)
    try:
        # The client writes keys to files. They are loaded at once, so that none outlives a Ctrl-C.
        with TemporaryDirectory() as keys:
            if paths:
                context = kubeconfig.read(paths, context_name)
                _load_credentials(context, settings, keys)
            elif os.environ.get("KUBERNETES_SERVICE_HOST") and not context_name:
                config.load_incluster_config(settings)
                context = KubeContext("", Path(SERVICE_ACCOUNT, "namespace").read_text().strip(), {}, {})
            else:
                raise Error("there is no kubeconfig", "Give --kubeconfig, set KUBECONFIG, or create ~/.kube/config.")
            pool = _pool(settings.host, context.cluster, _tls(settings))
        headers = HTTPHeaderDict({"User-Agent": f"lwsboot/{__version__}", "Accept-Encoding": "gzip"})
        headers.extend(list(_impersonation(context.user)))
        if settings.host.startswith("https://"):  # Like kubectl, it sends no credentials in the clear.
            headers.extend({each["key"]: each["value"].strip() for each in settings.auth_settings().values()})
    except (config.ConfigException, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        source = ", ".join(paths) or "the pod's service account"
        raise Error(f"can't use {source}: {shorten(mask_text(str(error)), 200)}", COMPARE) from None
    return ClusterConnection(settings.host, pool, headers, context.namespace)


def _check_client() -> None:
    try:
        from kubernetes import __version__ as version
        from urllib3 import HTTPHeaderDict  # noqa: F401 # It came with urllib3 2.
    except ImportError:
        raise Error("`status` needs the kubernetes client", _INSTALL) from None
    if fault := _BROKEN_CLIENTS.get(version):
        raise Error(f"`status` needs another kubernetes client: {version} {fault}", _INSTALL)
    if int(version.partition(".")[0]) < _OLDEST_CLIENT:
        raise Error(f"`status` needs a newer kubernetes client than {version}", _INSTALL)


def _load_credentials(context: KubeContext, settings: Any, keys: str) -> None:
    from kubernetes.config import kube_config

    only = {"cluster": context.cluster, "user": context.user, "context": {"cluster": "only", "user": "only"}}
    content = {f"{section}s": [{"name": "only", section: entry}] for section, entry in only.items()}
    loader = kube_config.KubeConfigLoader(content, "only", config_base_path=os.curdir, temp_file_path=keys)
    complaints = BufferingHandler(100)  # When a credential plugin fails, the client only logs that.
    complaints.setLevel(logging.ERROR)
    logging.root.addHandler(complaints)
    try:
        loader.load_and_set(settings)
    finally:
        logging.root.removeHandler(complaints)
    if complaints.buffer:
        why = shorten(mask_text(complaints.buffer[0].getMessage()), 300)
        if "'NoneType' object" in why:  # At a terminal, the plugin's stderr isn't captured.
            why = "see its message above"
        raise Error(f"the credential plugin of the context {context.name} failed: {why}", f"Log in again. {COMPARE}")


def _impersonation(user: Data) -> Iterator[tuple[str, str]]:
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += (("Impersonate-Group", group) for group in user.get("as-groups", ()))
    for key, values in user.get("as-user-extra", {}).items():
        headers += ((f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values)
    for name, value in headers:
        if value and re.search(r"[^ -~]", str(value)):
            raise ValueError(f"the value for {name} has a character that isn't printable ASCII")
        if value:
            yield name, str(value)


def _tls(settings: Any) -> ssl.SSLContext:
    """Not Python's default context, which since 3.13 refuses the certificates of older clusters."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not settings.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        warnings.filterwarnings("ignore", "Unverified HTTPS request")
    elif settings.ssl_ca_cert:
        tls.load_verify_locations(settings.ssl_ca_cert)
    else:
        tls.load_default_certs()
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    return tls


def _pool(server: str, cluster: Data, tls: ssl.SSLContext) -> Any:
    import urllib3

    options: Data = {"maxsize": _CONNECTIONS, "ssl_context": tls, "cert_reqs": tls.verify_mode}
    if name := cluster.get("tls-server-name"):
        options["server_hostname"] = name
    proxy = proxies.for_server(server, cluster.get("proxy-url", ""), os.environ)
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
        raise Error("a SOCKS proxy needs the package PySocks", _INSTALL) from None
    return SOCKSProxyManager(proxy, **options)
