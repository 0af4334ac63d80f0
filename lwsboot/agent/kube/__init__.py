"""Optional reads from the Kubernetes API: sizes that a pod can't see, and why a peer is late."""

import os

from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import FAKE_ROOT, SERVICE_ACCOUNT, Pod


def credential_path(pod: Pod, name: str) -> str:
    """Returns the path of one file of the pod's service account, such as `token`."""
    return f"{pod.env.get(FAKE_ROOT, '')}{SERVICE_ACCOUNT}/{name}"


def has_credentials(pod: Pod) -> bool:
    """Returns whether the pod knows the API's address and can read a token."""
    return bool(pod.env.get("KUBERNETES_SERVICE_HOST")) and os.access(credential_path(pod, "token"), os.R_OK)


def is_reachable(pod: Pod, options: Options) -> bool:
    """Returns whether the options allow reads, and the pod has the credentials for them. It sends no request."""
    return options.api == "on" and has_credentials(pod)
