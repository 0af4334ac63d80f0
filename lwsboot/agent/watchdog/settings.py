"""What `lwsboot run` tells the watchdog that it starts."""

from typing import Literal, NamedTuple

from lwsboot.core.model.group import Group
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Pod

_LONGEST_SAMPLE_INTERVAL = 4.0

# A `passive` pod only serves its peers, as a parameter server does. An `unknown` workload may be a server too.
WorkloadSort = Literal["training", "server", "passive", "unknown"]


class WatchdogSettings(NamedTuple):
    """The pod, its group, and what is known of its workload. A Resolver can be made from it."""

    pod: Pod
    group: Group
    options: Options
    pod_ip: str
    workload_pid: int
    workload_sort: WorkloadSort
    serve_port: int | None  # It is set only in a pod that serves requests.
    leader_ip: str  # It is empty if the start hasn't looked it up.
    ras_address: str  # The workload's NCCL_RAS_ADDR, if it has one.

    @property
    def period(self) -> float:
        """The seconds for which the job may stand still."""
        return self.options.stall_after

    @property
    def sample_interval(self) -> float:
        """The seconds between two looks at /proc."""
        return min(self.period / 5, _LONGEST_SAMPLE_INTERVAL)

    @property
    def slow_interval(self) -> float:
        """The seconds between two reads of what costs more: stacks, connections, metrics and NCCL's counts."""
        return max(self.period / 10, self.sample_interval)

    @property
    def port(self) -> int:
        """The port on which the leader's watchdog listens."""
        return self.options.watchdog_port + self.group.leader.port_offset
