"""The form that a framework's module fills in. It keeps the rule that the user wins."""

import posixpath
from collections.abc import Callable, Iterable, Mapping
from math import prod

from lwsboot.core.base.errors import ConflictCode, ConflictError
from lwsboot.core.base.masking import hide
from lwsboot.core.base.parsing import host_in, is_loopback, is_service_link, whole_number
from lwsboot.core.base.wording import counted, quoted
from lwsboot.core.command import flags
from lwsboot.core.command.calls import read, read_for_any_pod
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.model import placeholders
from lwsboot.core.model.command import Call, LauncherCall
from lwsboot.core.model.group import Group, Member
from lwsboot.core.model.launch import RayHead
from lwsboot.core.model.note import Event, Level, Note
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod
from lwsboot.core.model.roll_call import (
    CheckedSetting,
    DataParallelRange,
    FrameworkConfig,
    MissingFlag,
    Rejoining,
    Subject,
)
from lwsboot.core.pod_names import is_sibling_of, names_a_pod

ReadConfig = Callable[[str], Mapping[str, object] | None]
ALONE = "these pods don't form one job"
_BLIND = ScriptContext()
_ONLY_READ = ("cat", "ls", "echo", "printf", "test", "[", "grep", "head", "stat")
_INSTALLERS = ("pip", "pip3", "uv", "conda", "source", ".")  # After these, another version may run.


class Setup:
    def __init__(
        self,
        pod: Pod,
        group: Group,
        options: Options,
        env: Mapping[str, str],
        command: list[str] | None,
        read_config: ReadConfig,
        script_context: ScriptContext = _BLIND,
        context_with_exports: ScriptContext | None = None,
    ) -> None:
        """`scripts_sight` leaves open what lwsboot is about to export, where `sight` has it unset."""
        self.script_context, self._absence = context_with_exports or script_context, script_context.absence
        self.parsed_command = read(command or (), self.script_context)
        self.pod, self.group, self.options, self.command = pod, group, options, command
        self.pod_ip = env["LWSBOOT_POD_IP"]
        self.variables, self._read_config = env, read_config
        self.job_calls: tuple[LauncherCall, ...] = ()
        self.side_steps: tuple[LauncherCall, ...] = ()
        self.in_some_pods: list[LauncherCall] = []  # The calls that other pods skip.
        self.unread_scripts: list[
            Call
        ] = []  # Files that the script runs, here or in another pod, and may hold anything.
        self.framework = ""
        self.call: Call | None = None  # The framework's program, if the command shows it.
        self.given: dict[str, Fact] = {}
        self.in_config_file: set[str] = set()
        self.added: list[str] = []
        self._rendezvous: tuple[Fact | None, Fact | None] = None, None
        self._unclear = ""
        self._claims: list[CheckedSetting] = []
        self.missing_flags: list[MissingFlag] = []
        self.leader_listens_everywhere = False  # Whichever address it is given.
        self.data_parallel_range: DataParallelRange | None = None

        self.exports: dict[str, Fact] = {}
        self.unset: list[str] = []
        self.inserted: list[str] = []  # Into the command.
        self.removed: list[str] = []
        self.notes: list[Note] = []
        self.slots: int | None = None  # Set where hostfiles are needed.
        self.needs: tuple[Member, ...] = (group.leader,)  # Whose names must resolve.
        self.dials_names = False  # It dials peers by name, even if it is given the leader's address.
        self.wait_port: int | None = None
        self.usual_port: int | None = None  # For the rendezvous.
        self.ray_head: RayHead | None = None
        self.ray_is_up = False  # An outer lwsboot has started it.
        self.starts_ray = False
        self.processes: int | None = None  # In each pod, where the command says.
        self.serve_port: int | None = None
        self.headless = False  # It serves no requests.
        self.passive = False  # It serves its peers, and never ends by itself.
        self.pooled_processes: int | None = None  # Over all pods, where Ray places them.
        self.framework_configs: list[FrameworkConfig] = []
        self.rejoining: Rejoining = "never"
        self.also_dials: tuple[Member, ...] = ()  # By name, once the pods have met.

    def begin(self, framework: str, call: Call | None) -> None:
        self.framework, self.call, self.given, self.added = framework, call, {}, []
        self.needs, self.in_config_file = (self.group.leader,), set()
        self._rendezvous, self._unclear = (None, None), ""
        self._claims, self.missing_flags, self.data_parallel_range, self.leader_listens_everywhere = [], [], None, False

    def keep_only_checks(self) -> None:
        self.added, self.missing_flags, self.serve_port, self.headless = [], [], None, False

    def end(self, call: Call | None) -> None:
        """`call` stands for all of the framework's calls."""
        is_unsure = bool(call and call.repeated)
        sees_all = bool(call) and not is_unsure and not self._unclear
        leader, port = self._rendezvous if not call or sees_all else (None, None)
        wiring = FrameworkConfig(
            self.framework,
            arguments=call and call.arguments,
            in_script=bool(call and call.in_script),
            given={} if is_unsure else self.given,
            sees_all=sees_all,
            leader=leader,
            port=port,
            call=call,
            checked_settings=() if is_unsure else tuple(self._claims),
            missing_flags=tuple(self.missing_flags) if sees_all else (),
            unclear=self._unclear,
            data_parallel_range=self.data_parallel_range if sees_all else None,
        )
        self.framework_configs.append(wiring)

    # What the user gave.

    @property
    def users_variables(self) -> dict[str, str]:
        """Those of the container, and those from annotations."""
        ours = ("LWS_", "LWSBOOT_", "JOBSET_")
        return {name: value for name, value in self.variables.items() if not name.startswith(ours)}

    def passes_flags_on(self, syntax: flags.FlagSyntax) -> bool:
        """Whether the flags that lwsboot adds reach the framework."""
        if not self.call:
            return any("LWSBOOT_ARGS" in word for word in self.command or ())
        return not self.call.in_script or flags.takes_lwsboots_flags(self.call.arguments, syntax)

    def version(self) -> tuple[int, ...]:
        """Returns the framework's version, or nothing where it is unknown or the script may change it."""
        may_change = any(call.program in _INSTALLERS or "install" in call.words for call in self.parsed_command.calls)
        if not self.call or may_change or "PATH" in self.call.assigned:
            return ()
        return self.script_context.version_of(self.call, self.framework)

    def script_mentions(self, text: str) -> int:
        """Returns how often the command's scripts hold the text."""
        return sum(
            script.count(text) for script in {call.place.script for call in self.parsed_command.calls if call.place}
        )

    def calls_of_any_pod(self, programs: Iterable[str]) -> tuple[Call, ...]:
        """A second reading of the script is spared where it can't hold one of the programs."""
        command, signs = tuple(self.command or ()), (*programs, ".sh", "source ", ". ")
        if not self.parsed_command.files and not any(sign in word for word in command for sign in signs):
            return ()
        return read_for_any_pod(command, self.script_context.read_file, self.script_context.directory).calls

    def read_flags(self, syntax: flags.FlagSyntax) -> None:
        self.given = flags.read(self.call.arguments, syntax) if self.call else {}
        if self.call and self._has_unknown_words:
            self._unclear = flags.unclear(self.call.arguments, syntax) or ""

    def read_config_file(self, syntax: flags.FlagSyntax, option: str = "--config") -> bool:
        """Adds the flags in the file that `option` names, which an added flag would override. False if unreadable."""
        return option not in self.given or self.read_config_at(self.given[option].value, syntax)

    def read_config_at(self, path: str, syntax: flags.FlagSyntax) -> bool:
        directory = (self.call and self.call.directory) or ""
        config = None if self._script_may_change(path) else self._read_config(posixpath.join(directory, path))
        for key, value in (config or {}).items():
            if (flag := syntax.flag_for(f"--{key}")) and value not in (None, "") and value is not False:
                self.given.setdefault(flag, Fact(str(value), f"{key} in {path}"))
                self.in_config_file.add(flag)
        self._unclear = self._unclear or (path if config is None else "")
        return config is not None

    def _script_may_change(self, path: str) -> bool:
        launchers = {call.location for _, call in (*self.job_calls, *self.side_steps)}
        others = (
            call
            for call in self.parsed_command.calls
            if call.location not in launchers and call.program not in _ONLY_READ
        )
        is_written = any(self.script_mentions(f"{sign}{path}") for sign in (">", "> "))
        return is_written or any(path in call.arguments for call in others if call.in_script)

    def hide_flags_in(self, what: str) -> None:
        """Says that a file which can't be read may hold more flags."""
        self._unclear = self._unclear or what

    def variable(self, name: str) -> Fact | None:
        value = self.call.assigned.get(name) if self.call else None
        if value is None and (value := self.variables.get(name)) and self.call and self.call.unread:
            value = f"$({name})"
        return Fact(value, name) if value and not is_service_link(value) else None

    def number(self, flag: str, default: int | None = None) -> int | None:
        """None if the value is no number, such as a shell's variable."""
        return whole_number(self.given[flag].value) if flag in self.given else default

    # What lwsboot adds.

    def export(self, name: str, value: object) -> None:
        given = self.variable(name)
        if given and self.call and self.call.in_script and (self.call.repeated or not self.is_literal(given)):
            own = self.variables.get(name, "")  # The script may well make its value from this one.
            given = given if own and not is_service_link(own) else None
        if not given and name not in self.exports:
            self._note_link(name, "replaced")
            self.exports[name] = Fact(str(value), self.framework)

    def drop_link(self, *names: str) -> None:
        for name in names:
            if name not in self.unset and self._note_link(name, "dropped"):
                self.unset.append(name)

    def _note_link(self, name: str, action: str) -> bool:
        if is_link := is_service_link(self.variables.get(name, "")):
            self.note("info", "service-link", f"{action} {name}: a Service set it, and it would break {self.framework}")
        return is_link

    def add(self, flag: str, *value: object) -> None:
        if flag.replace("_", "-") not in self.given and self.group.size > 1:
            self.added += [flag, *map(str, value)]

    def need(self, flag: str, effect: str, variable: str = "", since: tuple[int, ...] = ()) -> None:
        """Says what follows without this flag or variable, where lwsboot can't add it or isn't there."""
        is_hidden = self._absence(variable) == "unknown" or (self.call and self.call.unread)
        may_be_set = variable and (self.variable(variable) or is_hidden)
        if flag.replace("_", "-") not in self.given and not may_be_set and self.group.size > 1:
            self.missing_flags.append(MissingFlag(flag, effect, since=since, variable=variable))

    def must_lose(self, what: str, effect: str) -> None:
        """Likewise for what the command has, and lwsboot takes out."""
        self.missing_flags.append(MissingFlag(what, effect, is_in_the_way=True))

    def never_serves(self, flag: str, effect: str, fix: str, is_certain: bool = True) -> None:
        """A fault that lwsboot doesn't mend. The message begins with the flag, by which `plan` finds its line."""
        if is_certain and self.stops_on_conflict:
            self.conflict(f"{flag} {effect}", f"{fix.capitalize()}.", "never-serves")
        elif not (self.call and self.call.repeated):
            self.note("warning", "never-serves", f"{flag} {effect}", fix)

    def drop(self, syntax: flags.FlagSyntax, names: tuple[str, ...], why: str) -> None:
        """Removes flags that suit only the leader, so that one line serves both roles."""
        call, command = self.call, self.command
        # An earlier drop has moved the words.
        arguments = (
            () if not call else call.arguments if call.in_script or not command else command[call.arguments_at :]
        )
        for flag, _, span in reversed(list(flags.scan(arguments, syntax))):
            if flag in names:
                self.must_lose(flag, why)
            if flag in names and call and call.in_script and not call.is_elsewhere:
                self.conflict(
                    f"{flag} is for the leader alone, and {why}", "Leave it out on workers.", "flags-not-added"
                )
            elif flag in names and call and command and not call.in_script:
                del command[call.arguments_at + span.start : call.arguments_at + span.stop]
                self.removed.append(flag)
                self.note("info", "flag-dropped", f"dropped {flag}: {why}")

    def note(self, level: Level, event: Event, message: str, fix: str = "") -> None:
        self.notes.append(Note(level, event, hide(message, self.parsed_command.secrets), fix))

    def port(self, default: int) -> int:
        """The leader's rendezvous port."""
        return (self.options.port or default) + self.group.leader.port_offset

    def meets_at(self, leader: Fact | None, port: Fact | None, default_port: int) -> None:
        """Tells the roll call of the user's own values. `port` may be a whole address that ends in one."""
        self.usual_port = default_port
        self._rendezvous = leader, port or Fact(str(default_port), "lwsboot")

    def leader_ip(self, before_port: bool = False) -> str:
        """For a framework that binds to the leader's address, which a name can't give."""
        if self.group.rank and self.options.wait == "none":
            return self.group.leader.address
        return placeholders.LEADER_IP_BEFORE_PORT if before_port else placeholders.LEADER_IP

    def choose_gloo_interface(self) -> None:
        """Gloo advertises its hostname's address, which is surely right only in a pod with one interface."""
        entry = self.pod.own_entry()
        if self.group.size > 1 and (
            self.pod.multihomed or not entry or self.pod_ip not in (entry[0], placeholders.POD_IP)
        ):
            self.export("GLOO_SOCKET_IFNAME", placeholders.POD_INTERFACE)

    # Contradictions.

    @property
    def stops_on_conflict(self) -> bool:
        return self.options.on_conflict == "fail" and not self.group.is_alone

    def conflict(
        self, cause: str, fix: str = "Remove it: lwsboot sets the right value.", event: ConflictCode = "conflict"
    ) -> None:
        if self.group.is_alone or (self.call and self.call.repeated):  # The user may be wiring up hosts by hand.
            return
        if self.stops_on_conflict:
            raise ConflictError(
                hide(cause, self.parsed_command.secrets),
                f"{fix}\nTo go on regardless, add:\n  env:\n  - {{name: LWSBOOT_ON_CONFLICT, value: warn}}",
                event,
            )
        self.note("warning", event, cause)

    def is_literal(self, fact: Fact) -> bool:
        return "$(" not in fact.value and not (self._has_unknown_words and "$" in fact.value)

    @property
    def _has_unknown_words(self) -> bool:
        return self.script_context.is_from_a_script or bool(self.call and self.call.in_script)

    @property
    def may_hide_flags(self) -> bool:
        """Whether a shell's variable in the call, or a file that can't be read, may hold more of them."""
        return bool(self._unclear)

    def names_leader(self, address: Fact) -> bool:
        """Also where that can't be told."""
        host = address.value.replace(":", ".").partition(".")[0]
        return host == self.group.leader.host or not self.is_literal(address)

    def claim(self, subject: Subject, fact: Fact | None) -> None:
        if fact:
            self._claims.append(CheckedSetting(subject, fact, self.is_literal(fact)))

    def expect(self, fact: Fact | None, wanted: int, meaning: str, subject: Subject = "data-parallel rank") -> None:
        self.claim(subject, fact)
        if fact and self.is_literal(fact) and whole_number(fact.value) != wanted:
            before = len(self.notes)
            self.conflict(f"{fact.source} is {quoted(fact.value)}, but {meaning}")
            self.notes[before:] = [note._replace(subject=subject) for note in self.notes[before:]]

    def expect_size(self, fact: Fact | None) -> None:
        self.expect(fact, self.group.size, f"the group has {counted(self.group.size, 'pod')}", "node count")

    def expect_rank(self, fact: Fact | None) -> None:
        self.expect(fact, self.group.rank, f"this pod has rank {self.group.rank}", "rank")

    def expect_leader(self, fact: Fact | None, any_member: bool = False, may_be_shared: bool = False) -> None:
        """With `may_be_shared`, several groups can rightly meet at one group's leader."""
        self.claim("rendezvous" if any_member else "leader", fact)
        self.refuse_loopback(fact)
        if fact and self.group.size > 1 and not is_loopback(self.group.leader.address):
            accepted = self.group.members if any_member else (self.group.leader,)
            self._check_other_pod(fact, accepted, any_member or may_be_shared)

    def refuse_loopback(self, fact: Fact | None) -> None:
        if fact and self.group.size > 1 and not is_loopback(self.group.leader.address):
            host = host_in(fact.value)
            listens_everywhere = self.leader_listens_everywhere or host in ("0.0.0.0", "[::]", "::")
            if is_loopback(host) and (self.group.rank or not listens_everywhere):
                self.conflict(f"{fact.source} is {quoted(fact.value)}, but the leader is {self.group.leader.name}")

    def _check_other_pod(self, fact: Fact, accepted: tuple[Member, ...], may_be_shared: bool) -> None:
        """A pod of the same set is surely the wrong one. Any other name may be an alias that only the cluster knows."""
        leader, host = self.group.leader, host_in(fact.value)
        spelt = host.lower().rstrip(".") + "."
        if not self.is_literal(fact) or any(f"{peer.name}.".startswith(spelt) for peer in accepted):
            return
        labels = spelt.split(".")[:-1]
        message = f"{fact.source} is {quoted(host)}, but this group's leader is {leader.name}"
        is_an_alias = labels[0] != self.pod.host and any(host in names for _, names in self.pod.hosts.entries)
        if is_sibling_of(labels, leader) and not may_be_shared and not is_an_alias and self.stops_on_conflict:
            self.conflict(message, event="other-leader")
        elif names_a_pod(labels, leader) and not (self.call and self.call.repeated):
            self.note("warning", "other-leader", message, "remove it, and lwsboot sets the right one")

    def expect_flags(self, size: str, rank: str, leader: str) -> None:
        """Checks the three flags by which a framework learns of its group."""
        self.expect_size(self.given.get(size))
        self.expect_rank(self.given.get(rank))
        self.expect_leader(self.given.get(leader))

    def expect_positive(self, *size_flags: str) -> None:
        for flag in size_flags:
            self.claim("parallel size", self.given.get(flag))
            if self.number(flag) == 0:
                self.conflict(f"{self.given[flag].source} is 0", "Make it 1 or more, or remove it.", "parallel-size")

    def spread(self, total: int | None, meaning: str, example: str) -> None:
        """Checks that `total` processes divide among the pods."""
        if total and total % self.group.size:
            self.conflict(
                f"{meaning} is {total}, which does not divide among the group's {self.group.size} pods",
                f"Make it a multiple of {self.group.size}, such as with {example}, or change the group's size.",
                "parallel-size",
            )
        elif total and not self.group.is_alone:
            self.processes = total // self.group.size

    def align(self, flag: str) -> None:
        """Checks a size whose units (replicas, or stages) each lie within one pod, or on whole pods."""
        units, size = self.number(flag), self.group.size
        if units and units % size and size % units:
            self.conflict(
                f"{self.given[flag].source} is {units}, "
                f"which neither divides the group's {size} pods nor is a multiple",
                "Change it, or the group's size.",
                "parallel-size",
            )

    def product(self, size_flags: tuple[str, ...]) -> int | None:
        sizes = [self.number(flag, 1) for flag in size_flags]
        return prod(size or 0 for size in sizes) or None

    def spread_sizes(self, size_flags: tuple[str, ...], example: str) -> None:
        """Checks that the product of the parallel sizes divides among the pods."""
        named = [f"{fact.source} {fact.value}" for flag in size_flags if (fact := self.given.get(flag))]
        if self.may_hide_flags:
            return
        if named:
            self.spread(self.product(size_flags), f"the number of processes ({' times '.join(named)})", example)
        elif self.group.size == 1:
            self.processes = 1
        elif self.call:
            self.conflict(
                f"no parallel size is given, so {self.framework} has 1 process for {self.group.size} pods and will "
                "refuse to start",
                f"Add {example}, or set LWSBOOT_SCOPE to pod for independent replicas.",
                "no-parallel-size",
            )
