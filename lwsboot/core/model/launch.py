"""What a pod will do: its env, its final command, and what it waits for."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.base.masking import secret_values
from lwsboot.core.model import placeholders
from lwsboot.core.model.command import LauncherCall, ParsedCommand
from lwsboot.core.model.group import Group, Member
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod
from lwsboot.core.model.roll_call import FrameworkConfig, Rejoining, RollCall

EXPANDED = "$(...) expanded"
Origin = Literal["expansion", "annotation", "framework"]


class RayHead(NamedTuple):
    """What the leader runs before the exec."""

    start: tuple[str, ...]
    python: tuple[str, ...]  # An interpreter that can import ray.
    port: int


class Launch(NamedTuple):
    pod: Pod
    group: Group
    options: Options
    env: Mapping[str, Fact]  # What lwsboot adds or changes.
    private: frozenset[str]  # Names in `env` whose values may hold the user's secrets.
    unset: tuple[str, ...]
    command: tuple[str, ...] | None
    frameworks: tuple[str, ...]
    wait: str
    awaited: tuple[Member, ...]
    wait_port: int | None
    ray_head: RayHead | None
    needs_ray: bool  # lwsboot starts Ray, as head or as worker.
    slots: int | None  # Set where the framework needs hostfiles.
    processes: int | None
    serve_port: int | None
    headless: bool
    passive: bool
    pooled_processes: int | None
    notes: tuple[Note, ...]
    needs_no_names: bool = False  # The workload dials only the leader, and knows of it only what lwsboot has told it.
    origins: Mapping[str, Origin] = {}  # Of the variables in `env`, but for those that say who the pod is.
    framework_configs: tuple[FrameworkConfig, ...] = ()
    roll_call: RollCall | None = None
    rejoining: Rejoining = "never"
    parsed_command: ParsedCommand = ParsedCommand(())  # Of the command as the user gave it.
    job_calls: tuple[LauncherCall, ...] = ()  # The launchers in it that are to span the group.
    added: tuple[str, ...] = ()  # The words that lwsboot has put into the command.
    removed: tuple[str, ...] = ()  # The flags that it has taken out.

    @property
    def pod_ip(self) -> str:
        return self.env["LWSBOOT_POD_IP"].value

    @property
    def own_job_calls(self) -> list[LauncherCall]:
        """Returns the job's calls without those that the script makes only in other pods."""
        return [each for each in self.job_calls if not each.call.is_elsewhere]

    @property
    def helpers(self) -> dict[str, tuple[str, ...]]:
        """The other commands that lwsboot runs before the exec, by title."""
        return {"ray head": self.ray_head.start} if self.ray_head else {}

    @property
    def secrets(self) -> set[str]:
        added = {name: fact.value for name, fact in self.env.items()}
        return secret_values(self.pod.env) | secret_values(added) | self.pod.withheld | self.parsed_command.secrets

    def check_mode(self, mode: str) -> "Launch":
        """Refuses what the command `mode` (run, init or sidecar) can't do."""
        if mode == "run" and not self.command:
            raise Error(
                "no command to run", "Give one after `--`; with lwsboot as ENTRYPOINT, in the container's `args:`."
            )
        if mode != "run" and not self.options.out:
            fix = set_option("out", "/lwsboot", "a volume that the main container mounts too")
            raise Error(f"`lwsboot {mode}` has no directory to write to", fix)
        if mode != "run":
            self.group.check_is_known()
        if mode != "run" and self.needs_ray:
            raise Error(
                "Ray must be started in the workload's own container, which files can't do",
                "Use `lwsboot run` there; `lwsboot inject` arranges that for any image.",
            )
        return self

    def environment(self) -> dict[str, str]:
        """The workload's whole env."""
        kept = {name: value for name, value in self.pod.env.items() if name not in self.unset}
        return kept | {name: fact.value for name, fact in self.env.items()}

    def readdressed(self, leader_ip: str) -> "Launch":
        """With an address wherever the frameworks were given the leader's name."""
        name = self.group.leader.address

        def replace(text: str) -> str:
            return text.replace(f"{name}:", f"[{leader_ip}]:" if ":" in leader_ip else f"{leader_ip}:").replace(
                name, leader_ip
            )

        return self._replace(
            env={
                variable: fact._replace(value=replace(fact.value))
                if self.origins.get(variable) == "framework"
                else fact
                for variable, fact in self.env.items()
            },
            command=self.command and tuple(map(replace, self.command)),
            added=tuple(map(replace, self.added)),
        )

    def filled(self, values: Mapping[str, str]) -> "Launch":
        """With placeholders replaced. A variable whose placeholder comes to nothing is left out."""

        def fill(words: Sequence[str]) -> tuple[str, ...]:
            return tuple(placeholders.fill(word, values) for word in words)

        return self._replace(
            env={
                name: fact._replace(value=placeholders.fill(fact.value, values))
                for name, fact in self.env.items()
                if values.get(fact.value) != ""
            },
            command=self.command and fill(self.command),
            added=fill(self.added),
            ray_head=self.ray_head and self.ray_head._replace(start=fill(self.ray_head.start)),
        )
