"""What the rest of lwsboot may know of a framework.

A framework's module ends in `FRAMEWORK = Framework(configure, ...)`. Only `configure` is required. Each of the other
fields is a small group of facts with defaults, and its class says what it is used for.
"""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from lwsboot.core.command.flags import FlagSyntax
from lwsboot.core.frameworks.node_settings import NodeSettings
from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.model.command import Call
from lwsboot.core.model.launch import Launch

# Entrypoints that several images have.
LWSBOOT_ENTRYPOINT = ("lwsboot", "run", "--")
NVIDIA_ENTRYPOINT = ("/opt/nvidia/nvidia_entrypoint.sh",)


class CommandLine(NamedTuple):
    """How to read the framework's command line, and where to add flags to it."""

    syntax: FlagSyntax = FlagSyntax({})
    syntax_by_program: Mapping[str, FlagSyntax] = {}  # For the programs whose flags differ from `syntax`.
    is_launcher: bool = False  # A launcher's flags go before the script. A server's go after the model.
    takes_flags_last: bool = False  # It is a launcher that passes on the flags at the end of its own.
    # Tells its calls from others of the same name. It is asked only if the table lists it in WITH_AMBIGUOUS_CALLS.
    is_its_call: Callable[[Call], bool] = lambda call: True
    is_replaced: bool = False  # `configure` may replace the whole command, so this framework is configured last.
    # Reads from a call and its env how many nodes the call is meant for. This tells the job's call from side steps.
    node_settings: Callable[[Call, Mapping[str, str]], NodeSettings] = lambda call, env: NodeSettings()
    parallel_sizes: tuple[str, ...] = ()  # The flags whose product is the number of processes.
    rank_settings: tuple[str, ...] = ()  # The flag that gives the pod's rank, and any variable for the same.
    signs_of_own_cluster: tuple[str, ...] = ()  # Arguments that suggest one pod, unless something points to several.

    def syntax_of(self, call: Call) -> FlagSyntax:
        """Returns the flag syntax of the program that the call runs."""
        return self.syntax_by_program.get(call.program, self.syntax)


class Ports(NamedTuple):
    """The ports that the framework listens on. The lint checks them against probes and NetworkPolicies."""

    fixed: tuple[int, ...] = ()  # The rendezvous port comes first. `local` moves all of them.
    early: tuple[int, ...] = ()  # These are open before the peers have joined.
    uses_random: bool = True  # Its processes also listen on ports that the kernel picks.
    workers_use_fixed: bool = False  # So two pods on one host network would collide.


class Serving(NamedTuple):
    """How an inference server takes requests. The lint checks Services and probes against this."""

    host_flag: str = "--host"
    default_host: str = "0.0.0.0"
    workers_answer_probes: bool = False  # They listen on the serving port, though they serve no requests.
    headless_flags: tuple[str, ...] = ()  # The flags that keep a pod from serving, apart from its rank.
    breaks_on_service_links: bool = False  # A Service with its name sets a variable that it can't parse.


class Processes(NamedTuple):
    """How the framework's processes use a pod, and depend on each other."""

    one_per_gpu: bool = False
    may_take_several_gpus: bool = False  # So fewer processes than GPUs may be intended.
    share_memory: bool = True  # The processes in one pod need /dev/shm.
    are_the_job: bool = True  # The call lasts as long as the work does, and fails with it.
    need_every_pod: bool = True  # Otherwise a pod needs only the pods that it waits for.
    workers_outlive_leader: bool = False  # So they never come to a second roll call by themselves.
    role_of: Callable[[Launch], str] = lambda launch: ""  # Returns the pod's role, if the framework has its own.


class LocalMachine(NamedTuple):
    """The machine on which `lwsboot local` runs."""

    env: Mapping[str, str]
    platform: str
    random_token: str


class Variables(NamedTuple):
    """The environment variables that the framework reads."""

    prefixes: tuple[str, ...] = ()  # The roll call compares the variables that begin with one of these.
    peer_lists: tuple[str, ...] = ()  # These list every pod, and so grow with the group.
    local_defaults: Callable[[LocalMachine], Mapping[str, str]] = lambda machine: {}  # For `lwsboot local`.


class RollCallRules(NamedTuple):
    """What the roll call compares among the pods, beyond the group's size and the parallel sizes."""

    must_agree: tuple[str, ...] = ()  # If the pods differ in one of these flags, they never connect.
    may_differ: str = ""  # A pattern for the flags and variables that rightly differ by rank or role.
    uses_gloo: Literal["never", "without GPUs", "always"] = "never"


class VersionRange(NamedTuple):
    """The versions of the framework that have some feature."""

    first: tuple[int, ...] = ()
    gone: tuple[int, ...] = ()  # The first version that no longer has it.
    remedy: str = "Use a newer image."


class Distribution(NamedTuple):
    """How the framework is shipped: its Python package, its images, and what depends on its version."""

    package: str = ""  # A pattern for the name of its Python package.
    entrypoints: Mapping[str, tuple[str, ...]] = {}  # By a pattern for the image's name. The first match counts.
    versioned_images: str = ""  # A pattern for the images whose tag is the framework's version.
    features: Mapping[str, VersionRange] = {}  # By a flag, the path of a program, or another framework's name.


class SuppliedFlag(NamedTuple):
    """A flag that lwsboot gives by itself, so that `inject --simplify` may take the user's out."""

    flag: str
    variable: str = ""  # The framework reads this variable if the flag is absent.
    default: str = ""  # The framework uses this value if both are absent.
    is_the_leader: bool = False  # The value is the leader's address, with or without a port.


class InjectRules(NamedTuple):
    """What `inject` must know to put lwsboot into a script, and to simplify the command."""

    supplied_flags: tuple[SuppliedFlag, ...] = ()
    # lwsboot gets these options if the script has called the framework of that name before this one.
    options_after: Mapping[str, tuple[str, ...]] = {}
    # Returns why lwsboot can't stand in front of this call, and so must stand in front of the whole script.
    why_not_in_place: Callable[[Call], str] = lambda call: ""


class Framework(NamedTuple):
    """One framework. `configure` checks the user's settings against the group, and adds what is missing."""

    configure: Callable[[Setup], None]
    command_line: CommandLine = CommandLine()
    ports: Ports = Ports()
    serving: Serving | None = None  # Only an inference server has this.
    processes: Processes = Processes()
    variables: Variables = Variables()
    roll_call: RollCallRules = RollCallRules()
    distribution: Distribution = Distribution()
    inject: InjectRules = InjectRules()

    @property
    def serves(self) -> bool:
        """Whether the framework is an inference server."""
        return self.serving is not None
