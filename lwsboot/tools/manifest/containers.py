"""What a container runs, and whether that is lwsboot or a framework."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import takewhile
from math import prod

from lwsboot.core import frameworks
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.command import flags, programs
from lwsboot.core.command.calls import calls, defers_to_inner
from lwsboot.core.frameworks.contract import LWSBOOT_ENTRYPOINT
from lwsboot.core.launch import job_call
from lwsboot.core.launch.job_call import Span
from lwsboot.core.model.command import Call, LauncherCall
from lwsboot.tools.manifest.tree import Node

MODES = ("run", "init", "sidecar")
GATING_PROBES = ("readinessProbe", "startupProbe")  # A pod is unready until they pass.
_IMAGE_ENTRYPOINTS = {"lwsboot": LWSBOOT_ENTRYPOINT, "python": ()}  # Each framework knows more images.


def entrypoint(container: Node) -> tuple[str, ...] | None:
    """Returns the container's `command`, or else its image's ENTRYPOINT. Returns None if that isn't known."""
    if container["command"]:
        return tuple(container["command"].texts())
    return _image_entrypoint(container["image"].text())


@lru_cache(maxsize=64)
def _image_entrypoint(image: str) -> tuple[str, ...] | None:
    known_images = list(_IMAGE_ENTRYPOINTS.items())
    for framework in frameworks.every():
        known_images.extend(framework.distribution.entrypoints.items())
    for name, words in known_images:
        if re.search(rf"(^|/){name}(:[^/]*)?(@.*)?$", image):
            return words
    return None


def argv(container: Node) -> tuple[str, ...]:
    """Returns the command line as written. Without a known entrypoint it is `args` alone, which most images run."""
    first_words = entrypoint(container) or ()
    return (*first_words, *container["args"].texts())


def is_a_wrapper(words: Sequence[str]) -> bool:
    """Returns whether the words name no program of their own, and so run whatever follows them."""
    return programs.locate(words) is None


def image_has_lwsboot(container: Node) -> bool:
    """Returns whether the container's image is known to have lwsboot as its ENTRYPOINT."""
    words = _image_entrypoint(container["image"].text()) or ()
    return words[:1] == ("lwsboot",)


def version_in_tag(container: Node, framework: str) -> tuple[int, ...]:
    """Returns the framework's version, if the image is one whose tag tells it."""
    images = frameworks.named(framework).distribution.versioned_images
    if not images:
        return ()
    pattern = rf"(?:^|/)(?:{images}):v(\d{{1,3}})\.(\d{{1,3}})\.(\d{{1,3}})(?![0-9]|rc|\.dev)"
    match = re.search(pattern, container["image"].text())
    if not match:
        return ()
    return tuple(map(int, match.groups()))


def lwsboot_call(words: Sequence[str]) -> Call | None:
    """Returns the call of `lwsboot run`, `init` or `sidecar` that a command makes, if there is one."""
    return lwsboot_among(calls(words))


def lwsboot_among(every: Iterable[Call]) -> Call | None:
    """Returns the first call of `lwsboot run`, `init` or `sidecar`, or the inner one that it defers to."""
    lwsboot_calls = [call for call in every if call.program == "lwsboot" and not call.is_captured]
    for call in lwsboot_calls:
        if not call.arguments or call.arguments[0] not in MODES:
            continue
        workload = call.arguments[2:]
        if call.arguments[:2] == ("run", "--") and workload and defers_to_inner(workload):
            return lwsboot_call(workload)
        return call
    return None


def recognised(container: Node) -> dict[str, Call]:
    """Returns the container's call of each framework that it runs, by the framework's name."""
    return frameworks.recognise(argv(container))


def worth_planning(spec: Node) -> list[Node]:
    """Returns the containers that call lwsboot; failing that, those that run a framework; failing that, the first."""
    main_containers = list(spec["containers"])
    all_containers = [*spec["initContainers"], *main_containers]
    with_lwsboot = [container for container in all_containers if lwsboot_call(argv(container))]
    if with_lwsboot:
        return with_lwsboot
    with_a_framework = [container for container in main_containers if recognised(container)]
    return with_a_framework or main_containers[:1]


def works_alone(container: Node, pods: int, one_group: bool, found: Mapping[str, Call] | None = None) -> bool:
    """Returns whether the command shows that each pod works by itself.

    `one_group` says that the controller means otherwise. `found` is the result of `recognised`, if that is at hand.
    """
    launchers = found
    if launchers is None:
        launchers = recognised(container)
    spans = {job_call.span_of(LauncherCall(name, call), {}) for name, call in launchers.items()}
    if Span.ONE_POD in spans:
        return True
    arguments = _normalised_arguments(launchers.values())
    if one_group or "LWSBOOT" in arguments or Span.GROUP in spans:
        return False

    servers = [name for name in launchers if frameworks.named(name).serves]
    others_stay_in_the_pod = all(_starts_own_cluster(name, arguments) for name in launchers if name not in servers)
    if not servers or not others_stay_in_the_pod:
        return False
    return _server_fits_one_pod(servers[0], launchers[servers[0]], container, pods)


def _server_fits_one_pod(name: str, call: Call, container: Node, pods: int) -> bool:
    """Returns whether the server's parallel sizes are those of one pod, and not of all pods together."""
    command_line = frameworks.named(name).command_line
    given = flags.read(call.arguments, command_line.syntax)
    sizes = [whole_number(given[flag].value) or 1 for flag in command_line.parallel_sizes if flag in given]
    processes = prod(sizes)
    if devices := accelerators(container):
        return processes <= devices
    return processes % max(pods, 1) != 0  # They can't be spread evenly over the pods.


def _normalised_arguments(launcher_calls: Iterable[Call]) -> str:
    """Returns all arguments as one text, in which `--a_b=c` is spelt `--a-b c` and every word ends in a space."""
    words = [word for call in launcher_calls for word in call.arguments]
    return " ".join(words).replace("_", "-").replace("=", " ") + " "


def _starts_own_cluster(name: str, normalised_arguments: str) -> bool:
    signs = frameworks.named(name).command_line.signs_of_own_cluster
    return any(sign in normalised_arguments for sign in signs)


def names_peers(name: str, call: Call) -> bool:
    """Returns whether the call has a flag that only a job of several pods needs."""
    return job_call.span_of(LauncherCall(name, call), {}) == Span.GROUP


def may_run_alone(name: str, call: Call) -> bool:
    """Returns whether the launcher runs a whole job in this pod, unless its env or a file tells it of others."""
    arguments = _normalised_arguments([call])
    command_line = frameworks.named(name).command_line
    is_self_sufficient = command_line.is_launcher or _starts_own_cluster(name, arguments)
    before_the_script = list(takewhile(lambda word: not word.endswith(".py"), call.arguments))
    is_clear = "LWSBOOT" not in arguments and not flags.unclear(before_the_script, command_line.syntax)
    return is_self_sufficient and is_clear and not names_peers(name, call)


def accelerators(container: Node, pattern: str = r".*/(gpu|tpu|gaudi|neuron)") -> int:
    """Returns how many devices the container asks for, of the resources whose names match the pattern."""
    resources = container["resources"]
    amounts = resources["requests"].mapping() | resources["limits"].mapping()
    total = 0
    for name, amount in amounts.items():
        if re.fullmatch(pattern, name):
            total += whole_number(amount.text().removesuffix(".0")) or 0
    return total


def gpus(container: Node) -> int:
    """Returns how many GPUs the container asks for. Gaudi cards count too."""
    return accelerators(container, r".*/(gpu|gaudi)")
