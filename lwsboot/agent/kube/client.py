"""A minimal client for the API server, which can only GET."""

import base64
import http.client
import json
import ssl
from collections.abc import Callable
from contextlib import closing
from typing import Any

from lwsboot import __version__
from lwsboot.agent.kube import credential_path
from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import host_port, whole_number
from lwsboot.core.model.pod import Pod
from lwsboot.core.system.files import read_text

TIMEOUT = 3.0
_MAX_REPLY_BYTES = 32 * 2**20

Object = dict[str, Any]
Get = Callable[[str], Object]


class ApiError(Error):
    """A request has failed. `status` is the HTTP status, or 0 if no usable reply came."""

    def __init__(self, cause: str, status: int = 0, retry_after: int = 0) -> None:
        super().__init__(cause)
        self.status = status
        self.retry_after = retry_after


def _token(pod: Pod) -> str:
    return (read_text(credential_path(pod, "token")) or "").strip()


def _server(pod: Pod) -> str:
    port = whole_number(pod.env.get("KUBERNETES_SERVICE_PORT", "")) or 443
    return host_port(pod.env["KUBERNETES_SERVICE_HOST"], port)


def _decode(path: str, status: int, retry_after: str | None, body: bytes) -> Object:
    if status != 200:
        reason = http.client.responses.get(status, "")
        raise ApiError(f"the API answered {status} {reason} for {path}", status, whole_number(retry_after or "") or 0)
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise ApiError(f"the API's answer for {path} is not a JSON object")
    return document


def light_client(pod: Pod) -> Get:
    """Returns a function that gets the object at a path with the pod's service account, or raises ApiError.

    The official client would add 163 MiB to an image, and a second to a start.
    """

    def get(path: str) -> Object:
        try:
            context = ssl.create_default_context(cafile=credential_path(pod, "ca.crt"))
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Older cluster CAs fail Python 3.13's stricter default.
            with closing(http.client.HTTPSConnection(_server(pod), timeout=TIMEOUT, context=context)) as connection:
                headers = {"Authorization": f"Bearer {_token(pod)}", "User-Agent": f"lwsboot/{__version__}"}
                connection.request("GET", path, headers=headers)
                reply = connection.getresponse()
                return _decode(path, reply.status, reply.getheader("Retry-After"), reply.read(_MAX_REPLY_BYTES))
        except (OSError, http.client.HTTPException) as error:
            raise ApiError(f"the API at {_server(pod)} can't be reached ({error})") from None
        except ValueError:  # The error's own text is left out, since it could hold the token.
            raise ApiError("the service account's token or the API's address is malformed") from None

    return get


def role_for(pod: Pod, namespace: str, api_group: str, resource: str, name: str) -> str:
    """Returns the YAML of a Role and a RoleBinding that let this pod read one object."""
    return f"""\
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{name: lwsboot-{name}, namespace: {namespace}}}
rules:
- {{apiGroups: [{api_group}], resources: [{resource}], resourceNames: [{name}], verbs: [get]}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{name: lwsboot-{name}, namespace: {namespace}}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: lwsboot-{name}}}
subjects:
- {{kind: ServiceAccount, name: {_service_account(pod)}, namespace: {namespace}}}"""


def _service_account(pod: Pod) -> str:
    """Returns the name of the pod's service account, which is in the token's claims."""
    try:
        claims = json.loads(base64.urlsafe_b64decode(_token(pod).split(".")[1] + "=="))
        return str(claims["sub"]).rpartition(":")[2]
    except (ValueError, LookupError, TypeError):
        return "default"
