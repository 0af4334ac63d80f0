"""Reads kubeconfig files as kubectl does. The Python client differs in which file, path and credential wins."""

import os
from contextlib import suppress
from typing import NamedTuple

import yaml

from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import did_you_mean, quoted, some_of
from lwsboot.tools.manifest import loading
from lwsboot.tools.manifest.kinds.contract.data import Data

COMPARE = "See whether `kubectl get pods` works."
_SECTIONS = ("cluster", "context", "user")
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class KubeContext(NamedTuple):
    """One context, with its cluster's and its user's settings. Their paths are absolute."""

    name: str
    namespace: str
    cluster: Data
    user: Data


def paths_of(kubeconfig: str | None) -> list[str]:
    if kubeconfig:
        if not os.path.exists(kubeconfig):
            raise Error(f"there is no kubeconfig at {kubeconfig}", "Correct --kubeconfig.")
        return [kubeconfig]
    listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    return [path for path in listed.split(os.pathsep) if os.path.isfile(path)]


def read(paths: list[str], name: str | None) -> KubeContext:
    """Returns the context with this name, or else the current one."""
    current, entries = _merge(paths)
    known = list(entries["context"])
    if not (name := name or current):
        raise Error(
            f"{', '.join(paths)} sets no current context", f"Give --context: {some_of(known) or 'it has none'}."
        )
    if name not in known:
        cause = f"the kubeconfig has no context {quoted(name)}{did_you_mean(name, known)}"
        raise Error(cause, f"It has: {some_of(known) or 'none'}.")
    context = entries["context"][name]
    cluster = entries["cluster"].get(context.get("cluster", ""))
    if cluster is None:
        raise Error(
            f"the context {name} names the cluster {quoted(str(context.get('cluster')))}, which is missing", COMPARE
        )
    if not cluster.get("server"):
        raise Error(f"the cluster of the context {name} has no server", COMPARE)
    user = _as_kubectl_uses(entries["user"].get(context.get("user", ""), {}), name)
    return KubeContext(name, str(context.get("namespace") or "default"), cluster, user)


def _merge(paths: list[str]) -> tuple[str, dict[str, dict[str, Data]]]:
    """Returns the current context's name, and each section's entries by name. The first file to give one wins."""
    entries: dict[str, dict[str, Data]] = {section: {} for section in _SECTIONS}
    current = ""
    for path in paths:
        content = None
        with suppress(yaml.YAMLError):  # Its message would quote the file, and so perhaps a token.
            content = yaml.safe_load(loading.read(path)) or {}
        if not isinstance(content, dict):
            raise Error(f"{path} is no kubeconfig, or its YAML is broken", "`kubectl config view` shows where.")
        current = current or content.get("current-context") or ""
        for section in _SECTIONS:
            for each in content.get(f"{section}s") or []:
                entries[section].setdefault(each["name"], _with_absolute_paths(each.get(section) or {}, path))
    return current, entries


def _with_absolute_paths(settings: Data, file: str) -> Data:
    """A relative path starts at the file that holds it. Empty settings count as absent."""
    folder = os.path.dirname(os.path.abspath(file))
    settings = {key: value for key, value in settings.items() if value}
    for key in settings.keys() & set(_PATHS):
        settings[key] = os.path.join(folder, settings[key])
    if os.sep in (command := settings.get("exec", {}).get("command", "")):
        settings["exec"] = {**settings["exec"], "command": os.path.join(folder, command)}
    return settings


def _as_kubectl_uses(user: Data, context: str) -> Data:
    """Leaves out the credentials that kubectl would pass over."""
    user = dict(user)
    if "tokenFile" in user:
        user.pop("token", None)
    if user.keys() & {"client-certificate", "client-certificate-data"}:
        user.pop("exec", None)
    if provider := user.pop("auth-provider", None):
        # A refresh is left to kubectl, which saves the new tokens. Some providers revoke the old ones.
        token = (provider.get("config") or {}).get("id-token")
        if provider.get("name") != "oidc" or not token:
            cause = f"the context {context} uses the auth-provider {provider.get('name')}, and has no id-token"
            raise Error(cause, "Run any kubectl command to log in, or switch to an exec plugin.")
        user["token"] = token
    if "as" not in user and user.keys() & {"as-uid", "as-groups", "as-user-extra"}:
        raise Error(f"the context {context} impersonates a uid or a group, but no user", "Add `as` to its user.")
    return user
