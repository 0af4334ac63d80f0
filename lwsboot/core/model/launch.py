"""What a pod will do: its env, its final command, and what it waits for."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.base.parsing import in_brackets_if_ipv6
from lwsboot.core.base.secret_values import secret_values
from lwsboot.core.model import placeholders
from lwsboot.core.model.command import LauncherCall, ParsedCommand
from lwsboot.core.model.group import Group, Member
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod
from lwsboot.core.model.roll_call import Rejoining, RollCall

if TYPE_CHECKING:
    from lwsboot.core.model.framework_config import FrameworkConfig

EXPANDED = "$(...) expanded"
Origin = Literal["expansion", "annotation", "framework"]


class RayHead(NamedTuple):
    """The Ray head that the leader starts before it execs the workload."""

    start: tuple[str, ...]
    python: tuple[str, ...]  # An interpreter that can import ray.
    port: int


class Launch(NamedTuple):
    """The result of the pipeline. `run` carries it out, and `show` and `plan` print it."""

    pod: Pod
    group: Group
    options: Options
    env: Mapping[str, Fact]  # What lwsboot adds or changes.
    private: frozenset[str]  # The names in `env` whose values may hold the user's secrets.
    unset: tuple[str, ...]
    command: tuple[str, ...] | None
    frameworks: tuple[str, ...]
    wait: str  # It is none, leader or all.
    awaited: tuple[Member, ...]
    wait_port: int | None
    ray_head: RayHead | None
    needs_ray: bool  # lwsboot starts Ray, as head or as worker.
    slots: int | None  # The processes for each pod in the hostfiles, if the framework needs those.
    processes: int | None  # In each pod, where the command says.
    serve_port: int | None
    headless: bool  # The pod serves no requests.
    passive: bool  # The pod serves its peers, and never ends by itself.
    pooled_processes: int | None  # Over all pods, where Ray or MPI places them.
    notes: tuple[Note, ...]
    needs_no_names: bool = False  # The workload connects only to the leader, at the address that lwsboot gives it.
    origins: Mapping[str, Origin] = {}  # For each variable in `env`, except those that say who the pod is.
    framework_configs: tuple["FrameworkConfig", ...] = ()
    roll_call: RollCall | None = None
    rejoining: Rejoining = "never"
    has_watchdog: bool = False  # `run` starts one. An outer lwsboot may have done so already.
    parsed_command: ParsedCommand = ParsedCommand(())  # The command as the user gave it.
    job_calls: tuple[LauncherCall, ...] = ()  # The launchers in it that are to span the group.
    added: tuple[str, ...] = ()  # The words that lwsboot has put into the command.
    removed: tuple[str, ...] = ()  # The flags that it has taken out.

    @property
    def pod_ip(self) -> str:
        """This pod's address, or its placeholder."""
        return self.env["LWSBOOT_POD_IP"].value

    @property
    def own_job_calls(self) -> list[LauncherCall]:
        """The job's calls, without those that the script makes only in other pods."""
        return [launcher for launcher in self.job_calls if not launcher.call.is_elsewhere]

    @property
    def helpers(self) -> dict[str, tuple[str, ...]]:
        """The other commands that lwsboot runs before the exec, by title."""
        if self.ray_head:
            return {"ray head": self.ray_head.start}
        return {}

    @property
    def secrets(self) -> set[str]:
        """The values that must never be printed."""
        added = {name: fact.value for name, fact in self.env.items()}
        return secret_values(self.pod.env) | secret_values(added) | self.pod.withheld | self.parsed_command.secrets

    def check_mode(self, mode: str) -> "Launch":
        """Returns this Launch. Raises Error if the command `mode` (run, init or sidecar) can't carry it out."""
        if mode == "run":
            if not self.command:
                fix = "Give one after `--`; with lwsboot as ENTRYPOINT, in the container's `args:`."
                raise Error("no command to run", fix)
            return self
        if not self.options.out:
            fix = set_option("out", "/lwsboot", "a volume that the main container mounts too")
            raise Error(f"`lwsboot {mode}` has no directory to write to", fix)
        self.group.check_is_known()
        if self.needs_ray:
            raise Error(
                "Ray must be started in the workload's own container, which files can't do",
                "Use `lwsboot run` there; `lwsboot inject` arranges that for any image.",
            )
        return self

    def environment(self) -> dict[str, str]:
        """Returns the workload's whole env."""
        kept = {name: value for name, value in self.pod.env.items() if name not in self.unset}
        return kept | {name: fact.value for name, fact in self.env.items()}

    def readdressed(self, leader_ip: str) -> "Launch":
        """Returns a copy with this address wherever the frameworks were given the leader's name."""
        leader_name = self.group.leader.address
        before_port = in_brackets_if_ipv6(leader_ip)

        def replace(text: str) -> str:
            return text.replace(f"{leader_name}:", f"{before_port}:").replace(leader_name, leader_ip)

        env = dict(self.env)
        for name, fact in self.env.items():
            if self.origins.get(name) == "framework":
                env[name] = fact._replace(value=replace(fact.value))
        return self._with_words_changed(replace)._replace(env=env)

    def filled(self, values: Mapping[str, str]) -> "Launch":
        """Returns a copy with placeholders replaced. A variable whose placeholder comes to nothing is left out."""

        def fill(text: str) -> str:
            return placeholders.fill(text, values)

        kept = {name: fact for name, fact in self.env.items() if values.get(fact.value) != ""}
        env = {name: fact._replace(value=fill(fact.value)) for name, fact in kept.items()}
        ray_head = self.ray_head
        if ray_head:
            ray_head = ray_head._replace(start=tuple(map(fill, ray_head.start)))
        return self._with_words_changed(fill)._replace(env=env, ray_head=ray_head)

    def _with_words_changed(self, change: Callable[[str], str]) -> "Launch":
        if not self.command:
            return self
        return self._replace(command=tuple(map(change, self.command)), added=tuple(map(change, self.added)))
