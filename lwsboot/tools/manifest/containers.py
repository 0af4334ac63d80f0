"""What a container runs, and whether that is lwsboot or a framework."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import takewhile
from math import prod

from lwsboot.core import frameworks
from lwsboot.core.base.parsing import whole_number
from lwsboot.core.command import flags, programs
from lwsboot.core.command.calls import Call, calls, defers_to_inner
from lwsboot.core.frameworks.contract import LWSBOOT_ENTRYPOINT
from lwsboot.core.launch import job_call
from lwsboot.core.launch.job_call import Span
from lwsboot.core.model.command import LauncherCall
from lwsboot.tools.manifest.tree import Node

MODES = ("run", "init", "sidecar")
GATING_PROBES = ("readinessProbe", "startupProbe")  # A pod is unready until they pass.
_IMAGES = {"lwsboot": LWSBOOT_ENTRYPOINT, "python": ()}  # Each framework knows more.


def entrypoint(container: Node) -> tuple[str, ...] | None:
    """None where only the image knows."""
    if container["command"]:
        return tuple(container["command"].texts())
    return _entrypoint_of(container["image"].text())


@lru_cache(maxsize=64)
def _entrypoint_of(image: str) -> tuple[str, ...] | None:
    known = [
        *_IMAGES.items(),
        *(pair for framework in frameworks.every() for pair in framework.distribution.entrypoints.items()),
    ]
    return next((words for name, words in known if re.search(rf"(^|/){name}(:[^/]*)?(@.*)?$", image)), None)


def is_a_wrapper(words: Sequence[str]) -> bool:
    return programs.locate(words) is None


def image_has_lwsboot(container: Node) -> bool:
    return (_entrypoint_of(container["image"].text()) or ())[:1] == ("lwsboot",)


def version_in_tag(container: Node, framework: str) -> tuple[int, ...]:
    """Returns the framework's version, if the image is one whose tag tells it."""
    images = frameworks.named(framework).distribution.versioned_images
    pattern = rf"(?:^|/)(?:{images}):v(\d{{1,3}})\.(\d{{1,3}})\.(\d{{1,3}})(?![0-9]|rc|\.dev)"
    found = re.search(pattern, container["image"].text()) if images else None
    return tuple(map(int, found.groups())) if found else ()


def argv(container: Node) -> tuple[str, ...]:
    """As written. Without a known entrypoint it is `args` alone, which most images run as they are."""
    return (*(entrypoint(container) or ()), *container["args"].texts())


def lwsboot_call(words: Sequence[str]) -> Call | None:
    return lwsboot_among(calls(words))


def lwsboot_among(every: Iterable[Call]) -> Call | None:
    found = [call for call in every if call.program == "lwsboot" and not call.is_captured]
    call = next((call for call in found if call.arguments[:1] and call.arguments[0] in MODES), None)
    if call and call.arguments[:2] == ("run", "--") and call.arguments[2:] and defers_to_inner(call.arguments[2:]):
        return lwsboot_call(call.arguments[2:])
    return call


def recognised(container: Node) -> dict[str, Call]:
    return frameworks.recognise(argv(container))


def worth_planning(spec: Node) -> list[Node]:
    """The containers that call lwsboot; failing that, those that run a framework; failing that, the first."""
    containers = list(spec["containers"])
    with_lwsboot = [each for each in (*spec["initContainers"], *containers) if lwsboot_call(argv(each))]
    return with_lwsboot or [each for each in containers if recognised(each)] or containers[:1]


def works_alone(container: Node, pods: int, one_group: bool, found: Mapping[str, Call] | None = None) -> bool:
    """Whether the command shows that each pod works by itself. `one_group` says that the controller means otherwise."""
    found = recognised(container) if found is None else found
    used = [frameworks.named(name) for name in found]
    line = _in_one_line(found.values())
    reaches = {job_call.span_of(LauncherCall(*each), {}) for each in found.items()}
    if Span.ONE_POD in reaches:
        return True
    spans = "LWSBOOT" in line or Span.GROUP in reaches
    servers = [name for name, framework in zip(found, used, strict=True) if framework.serves]
    is_confined = (each.serves or any(sign in line for sign in each.command_line.signs_of_own_cluster) for each in used)
    if one_group or spans or not servers or not all(is_confined):
        return False
    server = frameworks.named(servers[0])
    given = flags.read(found[servers[0]].arguments, server.command_line.syntax)
    processes = prod(
        whole_number(given[flag].value) or 1 for flag in server.command_line.parallel_sizes if flag in given
    )
    devices = accelerators(container)
    return processes <= devices if devices else bool(processes % max(pods, 1))


def _in_one_line(found: Iterable[Call]) -> str:
    return " ".join(word for call in found for word in call.arguments).replace("_", "-").replace("=", " ") + " "


def names_peers(name: str, call: Call) -> bool:
    """Whether the call has a flag that only a job of several pods needs."""
    return job_call.span_of(LauncherCall(name, call), {}) == Span.GROUP


def may_run_alone(name: str, call: Call) -> bool:
    """Whether the launcher runs a whole job in this pod, unless its env or a file tells it of others."""
    line, framework = _in_one_line([call]), frameworks.named(name)
    is_self_sufficient = framework.command_line.is_launcher or any(
        sign in line for sign in framework.command_line.signs_of_own_cluster
    )
    own = list(takewhile(lambda word: not word.endswith(".py"), call.arguments))
    is_clear = "LWSBOOT" not in line and not flags.unclear(own, framework.command_line.syntax)
    return is_self_sufficient and is_clear and not names_peers(name, call)


def accelerators(container: Node, pattern: str = r".*/(gpu|tpu|gaudi|neuron)") -> int:
    resources = container["resources"]
    amounts = {**resources["requests"].mapping(), **resources["limits"].mapping()}
    counts = (amount.text().removesuffix(".0") for name, amount in amounts.items() if re.fullmatch(pattern, name))
    return sum(whole_number(count) or 0 for count in counts)


def gpus(container: Node) -> int:
    return accelerators(container, r".*/(gpu|gaudi)")
