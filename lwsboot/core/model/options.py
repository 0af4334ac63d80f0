"""The options, once they are parsed."""

from collections.abc import Mapping
from typing import NamedTuple

ANNOTATION_PREFIX = "lwsboot/"
ENV_ANNOTATION_PREFIX = "env.lwsboot/"
DEFAULT_PODINFO = "/etc/podinfo"
WATCHDOG_PORT = 9911
TF_ROLES = ("chief", "worker", "ps", "evaluator")
WHO_THE_POD_IS = ("rank-from", "size-from", "leader-from", "peer-pattern")


class ReplicatedJob(NamedTuple):
    """One entry of --jobs, which stands for a JobSet's replicatedJob."""

    name: str
    replicas: int
    completions: int


class Task(NamedTuple):
    """One entry of --tasks: a Volcano Job's task, or a replica type of Kubeflow's."""

    name: str
    size: int
    hostname: str = ""  # Where that isn't <job>-<task>-<index>.
    subdomain: str = ""  # Where the controller tells it for each task.


class Setting(NamedTuple):
    """An option's text as it was given, and the flag, variable or annotation that gave it."""

    text: str
    source: str


class Options(NamedTuple):
    """The value of each option. `core/options.py` says what they mean."""

    settings: Mapping[str, Setting] = {}  # What was given, by option name. The fields below hold it parsed.
    podinfo: str = DEFAULT_PODINFO
    framework: tuple[str, ...] = ("auto",)
    scope: str = "group"
    size: int | None = None
    jobs: tuple[ReplicatedJob, ...] = ()
    first_ordinal: int | None = None
    subdomain: str = ""
    subgroup_policy: str = ""
    tf_roles: tuple[tuple[str, str], ...] = ()
    slots: int | None = None
    out: str = ""
    pod_ip: str = ""
    port: int | None = None
    wait: str = "auto"
    wait_port: int | None = None
    timeout: float = 3600
    dns_probe: str = "on"
    api: str = "on"
    annotations: str = "on"
    on_conflict: str = "fail"
    log_format: str = "text"
    roll_call: str = "off"
    roll_call_port: int | None = None
    min_size: int | None = None
    ray: str = "start"
    tasks: tuple[Task, ...] = ()
    rank_from: str = ""
    size_from: str = ""
    leader_from: str = ""
    peer_pattern: str = ""
    watchdog: str = "off"
    stall_after: float = 300
    watchdog_port: int = WATCHDOG_PORT

    def source(self, name: str) -> str:
        """Returns where the option's value came from."""
        if name in self.settings:
            return self.settings[name].source
        return "default"

    def text(self, name: str) -> str:
        """Returns the option as it was given, or nothing if it wasn't."""
        if name in self.settings:
            return self.settings[name].text
        return ""
