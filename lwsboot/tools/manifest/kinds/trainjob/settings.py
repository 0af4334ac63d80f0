"""What a TrainJob and its runtime's mlPolicy say together."""

from typing import NamedTuple

from lwsboot.core.controllers.trainjob import NODE
from lwsboot.tools.manifest import overlay
from lwsboot.tools.manifest.containers import gpus
from lwsboot.tools.manifest.tree import Node

STEP = "trainer.kubeflow.org/trainjob-ancestor-step"


def is_trainer(replicated_job: Node) -> bool:
    """Returns whether this replicatedJob of a runtime is the one to which a TrainJob's `trainer` applies."""
    return replicated_job["template"]["metadata"]["labels"][STEP].text() == "trainer"


class TrainerSettings(NamedTuple):
    """The settings by which Trainer turns a runtime's template into a JobSet."""

    job_name: str
    job_spec: Node  # The TrainJob's own spec.
    trainer: Node  # The field `trainer` in that spec.
    ml_policy: Node  # It comes from the runtime.

    def has_policy(self, framework: str) -> bool:
        """Returns whether the mlPolicy has a section for this framework, even an empty one."""
        return self.ml_policy[framework].value is not None

    @property
    def launcher_is_node(self) -> bool:
        """Whether MPI processes run in the launcher's pod too."""
        return self.ml_policy["mpi"]["runLauncherAsNode"].is_true()

    @property
    def runs_torchtune(self) -> bool:
        """Whether the command is exactly `tune run`, which Trainer completes."""
        return self.has_policy("torch") and self.trainer["command"].texts() == ["tune", "run"]

    @property
    def leader_address(self) -> str:
        """The address that Trainer gives the pods, whatever the replicatedJob and the subdomain are really called."""
        return f"{self.job_name}-{NODE}-0-0.{self.job_name}"

    def pod_count(self, replicated_job: Node) -> int:
        """Returns the number of pods of a replicatedJob, over all its replicas."""
        count = replicated_job["template"]["spec"]["parallelism"].number(1) * replicated_job["replicas"].number(1)
        if is_trainer(replicated_job) and self.ml_policy:
            count = self.ml_policy["numNodes"].number(1)

        if self.has_policy("mpi"):
            follows_num_nodes = replicated_job["name"].text() == NODE
        else:
            follows_num_nodes = is_trainer(replicated_job)
        if not follows_num_nodes or not self.trainer["numNodes"]:
            return count
        nodes = self.trainer["numNodes"].number(1)
        if self.launcher_is_node:
            return max(nodes - 1, 1)
        return nodes

    def mpi_slots(self, container: Node) -> int:
        """Returns the number of MPI processes in each pod. Unless a setting says otherwise, each GPU gets one."""
        resources = overlay.to_node({"resources": self.trainer["resourcesPerNode"]}, container)
        gpu_count = gpus(overlay.merged(container, resources))
        slots = self.ml_policy["mpi"]["numProcPerNode"].number(1)
        if slots == 1:
            slots = max(gpu_count, 1)
        return self.trainer["numProcPerNode"].number(slots)
