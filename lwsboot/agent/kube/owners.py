"""Reads the spec of the object that owns the pod, for the sizes that the pod can't see."""

import random
import time
from collections.abc import Mapping
from typing import Any

import tenacity

from lwsboot.agent import kube
from lwsboot.agent.kube import client
from lwsboot.core import controllers
from lwsboot.core.base.errors import Error
from lwsboot.core.model.group import Owner
from lwsboot.core.model.pod import Pod
from lwsboot.core.system import log
from lwsboot.core.system.background import BackgroundCall

_ATTEMPTS = 5
_TIMEOUT = 30.0
_REQUESTS_PER_SECOND = 500
_LONGEST_SPREAD = 20.0


def read_spec(pod: Pod, owner: Owner) -> Mapping[str, Any]:
    """Returns the owner's spec, retrying after transient failures. Raises Error if it can't be read."""
    if not kube.has_credentials(pod):
        raise Error("the pod has no service account token to ask the API with")
    time.sleep(random.uniform(0, spread(pod)))
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_transient),
        wait=_backoff,
        stop=tenacity.stop_after_attempt(_ATTEMPTS) | tenacity.stop_after_delay(_TIMEOUT / 3),
        before_sleep=lambda attempt: log.warning("api-retry", f"{_error_of(attempt).cause}; trying again"),
        reraise=True,
    )
    try:
        # This runs in a thread, since a reply that trickles in would outlast any socket timeout.
        document = BackgroundCall(lambda: retrying(client.light_client(pod), owner.path)).result(_TIMEOUT)
    except client.ApiError as error:
        if error.status != 403:
            raise
        raise _forbidden(pod, owner) from None
    if not document or not isinstance(document.get("spec"), dict):
        raise Error(f"the API gave no spec for {owner.path} within {_TIMEOUT:g}s")
    return dict(document["spec"])


def _forbidden(pod: Pod, owner: Owner) -> Error:
    api_group = owner.api_version.partition("/")[0]
    role = client.role_for(pod, owner.namespace, api_group, owner.resource, owner.name)
    return Error(f"the API forbids (403) reading {owner.resource}/{owner.name}", f"Or allow the read:\n{role}")


def spread(pod: Pod) -> float:
    """Returns the seconds over which the pods spread their reads.

    The group's size is still unknown, but a high index proves that the group is large.
    """
    pods = 1
    if controller := controllers.recognise(pod):
        pods = controllers.CONTROLLERS[controller].fewest_pods(pod)
    return min(2 * pods / _REQUESTS_PER_SECOND, _LONGEST_SPREAD)


def _is_transient(error: BaseException) -> bool:
    return isinstance(error, client.ApiError) and (error.status in (0, 429) or error.status >= 500)


def _error_of(attempt: tenacity.RetryCallState) -> client.ApiError:
    assert attempt.outcome
    error = attempt.outcome.exception()
    assert isinstance(error, client.ApiError)
    return error


def _backoff(attempt: tenacity.RetryCallState) -> float:
    pause = 0.25 * 2.0 ** (attempt.attempt_number - 1)
    return _error_of(attempt).retry_after + random.uniform(0.5, 1) * pause
