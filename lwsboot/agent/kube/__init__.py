"""Optional reads from the Kubernetes API: sizes that a pod can't see, and why a peer is late."""

import os

from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import FAKE_ROOT, SERVICE_ACCOUNT, Pod


def credential(pod: Pod, name: str) -> str:
    return f"{pod.env.get(FAKE_ROOT, '')}{SERVICE_ACCOUNT}/{name}"


def has_credentials(pod: Pod) -> bool:
    return bool(pod.env.get("KUBERNETES_SERVICE_HOST")) and os.access(credential(pod, "token"), os.R_OK)


def is_reachable(pod: Pod, options: Options) -> bool:
    return options.api == "on" and has_credentials(pod)
