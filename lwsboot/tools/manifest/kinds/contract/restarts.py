"""What happens when one of a workload's pods ends or fails."""

from typing import ClassVar

from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.contract.topic import Topic
from lwsboot.tools.manifest.tree import Node

_DEFAULT_BACKOFF_LIMIT = 6


class Restarts(Topic):
    """The restarts of a workload. By default, each pod restarts by itself, as far as its Job allows if it has one."""

    pods_end: ClassVar[bool] = False  # The pods can end with success, as a Job's do. Otherwise any exit restarts them.

    @property
    def are_in_place(self) -> bool:
        """Whether one failure restarts the containers of all pods, though each Job would retry alone."""
        return False

    def pod_restarts_alone(self, template: Template) -> bool:
        """Returns whether a pod that fails starts again while the others run on."""
        batch = template.batch
        if batch is None:
            return True
        if self.are_in_place:
            return False
        retries = _retries_field(batch)
        ignores_failures = any(rule["action"].text() == "Ignore" for rule in batch["podFailurePolicy"]["rules"])
        return retries.number(_DEFAULT_BACKOFF_LIMIT) > 0 or ignores_failures or template.has_own_restart_policy

    def lone_restart_setting(self, template: Template) -> tuple[Node, str] | None:
        """Returns the field by which the manifest needlessly makes a pod restart alone, and the fix for it."""
        batch = template.batch
        if batch is None or self.are_in_place or batch["podFailurePolicy"]:
            return None
        retries = _retries_field(batch)
        if not _asks_for_retries(batch):
            return None
        return retries, f"Set `{retries.key}: 0`; a JobSet's `failurePolicy.maxRestarts` restarts all pods together."

    def are_asked_for(self, template: Template) -> bool:
        """Returns whether the manifest itself asks for restarts, so that the job is meant to resume its work."""
        if not self.pods_end:  # Such a controller has no other way to go on after a failure.
            return True
        has_retries = template.batch is not None and _asks_for_retries(template.batch)
        return has_retries or template.spec["restartPolicy"].text() == "OnFailure"

    def must_complete(self, template: Template) -> bool:
        """Returns whether the job is done only once these pods have completed."""
        return self.pods_end

    def restart_after_success(self, template: Template) -> tuple[Node, str] | None:
        """Returns the field by which a pod of a finishing job starts again after a success, and the fix for it."""
        return None

    def setting_that_keeps_running(self, template: Template) -> tuple[Node, str] | None:
        """Returns the field because of which these pods keep running once the others are done, and the fix for it."""
        return None


class RestartsUntilDone(Restarts):
    """The restarts of a workload whose pods run to completion."""

    pods_end = True


def _asks_for_retries(batch: Node) -> bool:
    """The API server fills in `backoffLimit: 6`, so in an object from a cluster that value shows no intention."""
    retries = _retries_field(batch)
    is_default = retries.key == "backoffLimit" and retries.number(0) == 6
    return retries.number(0) > 0 and not is_default


def _retries_field(batch: Node) -> Node:
    return batch["backoffLimitPerIndex"] or batch["backoffLimit"]
