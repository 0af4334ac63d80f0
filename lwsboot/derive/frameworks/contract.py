"""What the rest of lwsboot may know of a framework."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from lwsboot.base.parsing import is_loopback
from lwsboot.derive.command import flags
from lwsboot.derive.command.flags import Syntax
from lwsboot.derive.frameworks.setup import Setup, host_in
from lwsboot.model.command import Call
from lwsboot.model.launch import Launch

# Entrypoints that several images have.
THROUGH_LWSBOOT = ("lwsboot", "run", "--")
THROUGH_NVIDIA = ("/opt/nvidia/nvidia_entrypoint.sh",)


class Host(NamedTuple):
    """The machine on which `local` runs."""

    env: Mapping[str, str]
    platform: str
    random_token: str


class Versions(NamedTuple):
    """Those of an image that have something."""

    first: tuple[int, ...] = ()
    gone: tuple[int, ...] = ()
    remedy: str = "Use a newer image."


class Supplied(NamedTuple):
    """A flag that lwsboot gives by itself, so that `inject --simplify` may take the user's out."""

    flag: str
    variable: str = ""  # The framework reads it if the flag is absent.
    default: str = ""  # And this if both are.
    is_the_leader: bool = False  # Its address, with or without a port.


class Reach(NamedTuple):
    """What one call of a launcher says about the pods that it runs on."""

    nodes: str = ""  # The node count as it is written, or as a flag such as --standalone implies it.
    has_rank: bool = False
    is_given_a_rank: bool = False  # By its rendezvous, so it needs none of its own.
    names_a_peer: bool = False  # By an address that isn't loopback, or by a list of hosts.
    may_hide_flags: bool = False  # In a shell's variable, or in a file.
    reads_variables: bool = False  # So lwsboot can complete it inside a script too.


def reach_by_flags(call: Call, syntax: Syntax, nodes: str, rank: tuple[str, ...], peers: tuple[str, ...]) -> Reach:
    """For a launcher that is told of its group by the flags with these names."""
    given = flags.read(call.arguments, syntax)
    return Reach(
        nodes=given[nodes].value if nodes in given else "",
        has_rank=any(flag in given for flag in rank),
        names_a_peer=any(not is_loopback(host_in(given[flag].value)) for flag in peers if flag in given),
        may_hide_flags=call.in_script and flags.unclear(call.arguments, syntax) is not None,
    )


class Framework(NamedTuple):
    configure: Callable[[Setup], None]
    is_launcher: bool = False  # Its flags go before the script. A server's go after the model.
    replaces_command: bool = False  # So it is configured last.

    # Its flags.
    syntax: Syntax = Syntax({})
    syntax_by_program: Mapping[str, Syntax] = {}  # Where that isn't `syntax`.
    parallel_sizes: tuple[str, ...] = ()  # They must agree among the pods. Their product is the number of processes.
    must_agree: tuple[str, ...] = ()  # Other flags without whose agreement the pods never meet.
    rank_setting: tuple[str, ...] = ()  # The flag that gives the pod's rank, and any variable for the same.
    headless_setting: tuple[str, ...] = ()  # Any other flag that keeps a pod from serving.
    reach: Callable[[Call, Mapping[str, str]], Reach] = lambda call, env: Reach()
    signs_of_own_cluster: tuple[str, ...] = ()  # In its arguments. Of one pod, unless something else points to several.

    # Its ports.
    ports: tuple[int, ...] = ()  # Those that `local` moves.
    has_random_ports: bool = True  # Its processes listen on ports that the kernel picks.
    workers_have_fixed_ports: bool = False
    host_flag: str = ""  # For the address on which it serves.
    default_host: str = "0.0.0.0"
    early_ports: tuple[int, ...] = ()  # Open before the peers have joined.

    # How it runs.
    serves: bool = False
    workers_answer_probes: bool = False  # On the serving port, though they serve no requests.
    one_process_per_gpu: bool = False
    processes_may_share_out_gpus: bool = False  # So that one process has several.
    shares_memory: bool = True  # Among its processes in a pod.
    is_the_job: bool = True  # Its call lasts as long as the work, and fails with it.
    needs_every_pod: bool = True  # Else a pod needs only those that it waits for.
    refuses_service_links: bool = False

    # For the roll call.
    package: str = ""  # A pattern for its Python distribution's name.
    variables: tuple[str, ...] = ()  # The prefixes of those that it reads.
    by_role: str = ""  # A pattern for the flags and variables in which pods may differ.
    uses_gloo: Literal["never", "without GPUs", "always"] = "never"
    workers_outlive_leader: bool = False  # So they never come to a second roll call by themselves.

    # For `inject`.
    supplied: tuple[Supplied, ...] = ()
    options_after: Mapping[str, tuple[str, ...]] = {}  # For lwsboot, if a script has called that framework before.
    why_not_in_place: Callable[[Call], str] = lambda call: ""  # lwsboot must then stand before the whole script.

    # For `plan` and `local`.
    images: Mapping[str, tuple[str, ...]] = {}  # The ENTRYPOINT, by a pattern for the image's name. The first wins.
    versioned_images: str = ""  # A pattern for those whose tag is its version.
    versions: Mapping[str, Versions] = {}  # By flag, by the path of a program, or by another framework's name.
    peer_lists: tuple[str, ...] = ()  # Its variables that grow with the group.
    role_of: Callable[[Launch], str] = lambda launch: ""  # Where it has roles of its own.
    local_env: Callable[[Host], Mapping[str, str]] = lambda host: {}  # Defaults that it needs there.

    def syntax_of(self, call: Call) -> Syntax:
        return self.syntax_by_program.get(call.program, self.syntax)
