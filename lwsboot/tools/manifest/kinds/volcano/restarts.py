"""What a Volcano Job's policies do when a pod fails, and when a task has completed."""

from typing import Protocol

from lwsboot.tools.manifest.kinds.contract.pods import Template
from lwsboot.tools.manifest.kinds.contract.restarts import RestartsUntilDone
from lwsboot.tools.manifest.kinds.contract.topic import TopicOwner
from lwsboot.tools.manifest.tree import Node


class _JobWithTasks(TopicOwner, Protocol):
    @property
    def tasks(self) -> dict[str, Node]:
        """The tasks by their names."""


class VolcanoRestarts(RestartsUntilDone):
    """The restarts and the end of a Volcano Job. A task's own policies come before the job's."""

    workload: _JobWithTasks

    def pod_restarts_alone(self, template: Template) -> bool:
        if self._actions(template) & {"RestartTask", "RestartPod", "RestartPartition"}:
            return True
        return template.spec["restartPolicy"].text() != "Never" or template.has_own_restart_policy

    def are_asked_for(self, template: Template) -> bool:
        return any(action.startswith("Restart") for action in self._actions(template)) or super().are_asked_for(
            template
        )

    def must_complete(self, template: Template) -> bool:
        deciding = [task for task in self.workload.tasks if self._ends_the_job(task)]
        if deciding:
            return deciding == [template.title]
        return not self.workload.spec["minSuccess"]

    def restart_after_success(self, template: Template) -> tuple[Node, str] | None:
        pod_policy = template.spec["restartPolicy"]
        if pod_policy.text("Always") == "Always":
            return pod_policy, "Set `restartPolicy: Never` or `OnFailure`. Volcano leaves the default, which is Always."
        policy = self._policy_on_completion(template.title)
        if policy and policy["action"].text().startswith("Restart"):
            return policy, "Restart on PodFailed and PodEvicted only. The event `*` includes TaskCompleted."
        return None

    def setting_that_keeps_running(self, template: Template) -> tuple[Node, str] | None:
        if not self.must_complete(template):
            return None
        fix = "Give the task that does the work `policies: [{event: TaskCompleted, action: CompleteJob}]`."
        return self.workload.spec["policies"], fix

    def _policies(self, task: str) -> list[Node]:
        return [*self.workload.tasks[task]["policies"], *self.workload.spec["policies"]]

    def _actions(self, template: Template) -> set[str]:
        return {policy["action"].text() for policy in self._policies(template.title)}

    def _policy_on_completion(self, task: str) -> Node | None:
        for policy in self._policies(task):
            if {"TaskCompleted", "*"} & {policy["event"].text(), *policy["events"].texts()}:
                return policy
        return None

    def _ends_the_job(self, task: str) -> bool:
        policy = self._policy_on_completion(task)
        return policy is not None and policy["action"].text() in ("CompleteJob", "TerminateJob", "AbortJob")
