"""Reads kubeconfig files as kubectl does. The Python client differs in which file, path and credential wins."""

import os
from contextlib import suppress
from typing import NamedTuple

import yaml

from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import did_you_mean, quoted, some_of
from lwsboot.tools.manifest import loading
from lwsboot.tools.manifest.kinds.contract.data import Data

TRY_KUBECTL = "See whether `kubectl get pods` works."
_SECTIONS = ("cluster", "context", "user")
_PATH_SETTINGS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class KubeContext(NamedTuple):
    """One context, with its cluster's and its user's settings. Their paths are absolute."""

    name: str
    namespace: str
    cluster: Data
    user: Data


def paths_of(kubeconfig: str | None) -> list[str]:
    """Returns the files to read: the value of --kubeconfig, or else those of $KUBECONFIG, or else the default."""
    if kubeconfig:
        if not os.path.exists(kubeconfig):
            raise Error(f"there is no kubeconfig at {kubeconfig}", "Correct --kubeconfig.")
        return [kubeconfig]
    listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
    return [path for path in listed.split(os.pathsep) if os.path.isfile(path)]


def read(paths: list[str], name: str | None) -> KubeContext:
    """Returns the context with this name, or else the current one. Raises Error if it is missing or incomplete."""
    current, entries = _merge(paths)
    name = name or current
    _check_context_name(name, list(entries["context"]), paths)
    context = entries["context"][name]
    cluster = entries["cluster"].get(context.get("cluster", ""))
    if cluster is None:
        cause = f"the context {name} names the cluster {quoted(str(context.get('cluster')))}, which is missing"
        raise Error(cause, TRY_KUBECTL)
    if not cluster.get("server"):
        raise Error(f"the cluster of the context {name} has no server", TRY_KUBECTL)
    user = entries["user"].get(context.get("user", ""), {})
    namespace = str(context.get("namespace") or "default")
    return KubeContext(name, namespace, cluster, _effective_user(user, name))


def _check_context_name(name: str, known_names: list[str], paths: list[str]) -> None:
    if not name:
        choices = some_of(known_names) or "it has none"
        raise Error(f"{', '.join(paths)} sets no current context", f"Give --context: {choices}.")
    if name not in known_names:
        cause = f"the kubeconfig has no context {quoted(name)}{did_you_mean(name, known_names)}"
        raise Error(cause, f"It has: {some_of(known_names) or 'none'}.")


def _merge(paths: list[str]) -> tuple[str, dict[str, dict[str, Data]]]:
    """Returns the current context's name, and each section's entries by name. The first file to give one wins."""
    entries: dict[str, dict[str, Data]] = {section: {} for section in _SECTIONS}
    current = ""
    for path in paths:
        content = None
        with suppress(yaml.YAMLError):  # Its message would quote the file, and so perhaps a token.
            content = yaml.safe_load(loading.read(path)) or {}
        if not isinstance(content, dict):
            raise Error(f"{path} is not a kubeconfig, or its YAML is broken", "`kubectl config view` shows where.")
        current = current or content.get("current-context") or ""
        for section in _SECTIONS:
            for entry in content.get(f"{section}s") or []:
                entries[section].setdefault(entry["name"], _with_absolute_paths(entry.get(section) or {}, path))
    return current, entries


def _with_absolute_paths(settings: Data, file: str) -> Data:
    """Resolves each relative path from the file that holds it, and drops empty settings, which count as absent."""
    folder = os.path.dirname(os.path.abspath(file))
    settings = {key: value for key, value in settings.items() if value}
    for key in settings.keys() & set(_PATH_SETTINGS):
        settings[key] = os.path.join(folder, settings[key])
    command = settings.get("exec", {}).get("command", "")
    if os.sep in command:
        settings["exec"] = {**settings["exec"], "command": os.path.join(folder, command)}
    return settings


def _effective_user(user: Data, context: str) -> Data:
    """Leaves out the credentials that kubectl would ignore."""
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
