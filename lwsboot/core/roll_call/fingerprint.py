"""A Launch -> the Terms in which pods are compared. Flags count by their meaning, and not by their spelling."""

import json
import re
from binascii import crc32
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from lwsboot.core import frameworks
from lwsboot.core.base.encoding import encode
from lwsboot.core.base.masking import MASK, is_script, looks_secret, mask_all
from lwsboot.core.base.parsing import host_in, is_loopback, is_service_link, whole_number
from lwsboot.core.command import flags
from lwsboot.core.command.calls import calls
from lwsboot.core.controllers import CONTROLLERS
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.pod import Fact
from lwsboot.core.model.roll_call import Fingerprint, FrameworkConfig
from lwsboot.core.pod_names import names_a_pod

SIZE, ATTEMPT = "size", "restart attempt"
MOST_SETTINGS = 200
_LONGEST = 100
_OF_EVERY_FRAMEWORK = ("NCCL_", "GLOO_", "UCX_", "CUDA_VERSION")
_SETS_AN_ADDRESS = r"(PET|MASTER|COORDINATOR)_[A-Z_]{1,20}="  # In a script, after lwsboot.
_FROM_A_SERVICE = r"_SERVICE_(HOST|PORT)|_PORT_\d+_"  # A pod has those of the Services that were there at its start.


def of(launch: Launch, observed: Mapping[str, str] = {}) -> Fingerprint:
    """`observed` has the traits that only a real pod can see."""
    controller = CONTROLLERS.get(launch.group.controller)
    attempt, revision = (
        (controller.attempt(launch.pod), controller.revision(launch.pod)) if controller else (None, None)
    )
    operator = launch.group.operator
    may_grow = (launch.options.min_size and not launch.options.size) or (operator and operator.is_elastic)
    essentials = ({} if may_grow else {SIZE: str(launch.group.size)}) | ({ATTEMPT: attempt.value} if attempt else {})
    only_joins_ray = launch.needs_ray and launch.group.rank > 0  # It never runs the user's command.
    for wiring in launch.framework_configs:
        essentials |= _rendezvous(launch, wiring) | ({} if only_joins_ray else _parallel_sizes(wiring))
        for flag in frameworks.named(wiring.framework).roll_call.must_agree:
            essentials |= {flag: value} if (value := _value(launch, wiring, wiring.given.get(flag))) else {}
    program, given = ("ray", {}) if only_joins_ray else _command(launch)
    settings = {**given, **_variables(launch)}
    return Fingerprint(
        essentials={name: _short(value) for name, value in essentials.items()},
        traits={**({"revision": _short(revision.value)} if revision else {}), **observed},
        part=",".join(launch.frameworks),
        program=_short(program),
        settings={
            _short(name): None if value is None else _normal(value)
            for name, value in islice(settings.items(), MOST_SETTINGS)
            if not looks_secret(name) and name not in essentials and not _differs_by_role(launch, name)
        },
    )


def _is_known(text: str, in_script: bool) -> bool:
    return "$(" not in text and not (in_script and "$" in text) and MASK not in text


def _value(launch: Launch, wiring: FrameworkConfig, fact: Fact | None) -> str | None:
    """None also for a variable that the command's own script may change."""
    if not fact or (fact.source.isupper() and any(f"{fact.source}=" in word for word in launch.command or ())):
        return None
    value = mask_all([fact.value], launch.secrets, keep_code=False)[0]
    return value if _is_known(value, wiring.in_script) else None


def _rendezvous_port(launch: Launch, wiring: FrameworkConfig) -> int | None:
    port = whole_number((_value(launch, wiring, wiring.port) or "").rpartition(":")[2])
    return port if port and port < 65536 and _leader(launch, wiring) else None


def _leader(launch: Launch, wiring: FrameworkConfig) -> str | None:
    """None for an address or a Service: those may lead to the leader, and to another of its ports."""
    leader = launch.group.leader
    if not wiring.leader:
        return leader.host
    host = host_in(_value(launch, wiring, wiring.leader) or "").lower().rstrip(".")
    is_itself = launch.group.rank == 0 and (is_loopback(host) or host.strip("[]") == launch.pod_ip)
    if is_itself or host == leader.address or f"{leader.name}.".startswith(f"{host}."):
        return leader.host
    return host if host and names_a_pod(host.split("."), leader) else None


def _rendezvous(launch: Launch, wiring: FrameworkConfig) -> dict[str, str]:
    is_by_flag = wiring.port and wiring.port.source.startswith("-")
    if not is_by_flag and any(re.search(_SETS_AN_ADDRESS, word) for word in launch.command or ()):
        return {}
    found = {"leader": wiring.port and _leader(launch, wiring), "rendezvous port": _rendezvous_port(launch, wiring)}
    return {f"{wiring.framework} {thing}": str(value) for thing, value in found.items() if value}


def _parallel_sizes(wiring: FrameworkConfig) -> dict[str, str]:
    unset = "1" if wiring.sees_all else ""
    sizes = {
        flag: whole_number(wiring.given[flag].value if flag in wiring.given else unset)
        for flag in frameworks.named(wiring.framework).command_line.parallel_sizes
    }
    return {flag: str(size) for flag, size in sizes.items() if size}


def _command(launch: Launch) -> tuple[str, dict[str, str | None]]:
    """The program, and its flags and operands."""
    wiring = next((each for each in launch.framework_configs if each.arguments is not None), None)
    if wiring is None:
        call = next(calls(launch.command or ()), None)
        if not call or call.in_script or any(is_script(call.words, at) for at in range(len(call.words))):
            return "", {}
        return call.program, dict(_unknown_flags(mask_all(call.arguments, launch.secrets, keep_code=False), False))
    if not frameworks.named(wiring.framework).processes.are_the_job:  # Ray's head and workers have little in common.
        return "", {}
    words = mask_all(wiring.arguments or (), launch.secrets, keep_code=False)
    framework = frameworks.named(wiring.framework)
    spans = [span for _, _, span in flags.scan(words, framework.command_line.syntax)]
    known = {at for span in spans for at in range(span.start, span.stop)}
    found = dict(_unknown_flags([word for at, word in enumerate(words) if at not in known], wiring.in_script))
    for flag, fact in wiring.given.items():
        found[flag] = "" if flag in framework.command_line.syntax.switches else _value(launch, wiring, fact)
    return (wiring.framework, found) if wiring.sees_all else ("", {})


def _unknown_flags(words: Sequence[str], in_script: bool) -> Iterator[tuple[str, str | None]]:
    """A flag takes all words up to the next one."""
    values: dict[str, list[str]] = {}
    name = "the arguments"
    for word in words:
        if re.match(r"--?[A-Za-z][-\w.]*(=|$)", word):
            spelling, equals, word = word.partition("=")
            name = spelling.replace("_", "-")
            values.setdefault(name, []).extend([word] if equals else [])
        else:
            values.setdefault(name, []).append(word)
    for name, parts in values.items():
        yield name, " ".join(parts) if all(_is_known(part, in_script) for part in parts) else None


def _variables(launch: Launch) -> dict[str, str | None]:
    used, secrets = frameworks.of(launch), launch.secrets
    prefixes = (
        *(_OF_EVERY_FRAMEWORK if used else ()),
        *(prefix for each in used for prefix in each.variables.prefixes),
    )
    found: dict[str, str | None] = {}
    by_script = next((each.call.assigned for each in launch.framework_configs if each.call), {})
    for name, value in sorted({**launch.environment(), **by_script}.items()):
        is_compared = name.startswith(prefixes) and not _differs_by_role(launch, name)  # TF_CONFIG may be long.
        if is_compared and not is_service_link(value) and not re.search(_FROM_A_SERVICE, name):
            masked = mask_all([value], secrets, keep_code=False)[0]
            if launch.origins.get(name) != "framework":
                found[name] = masked if _is_known(masked, in_script=False) else None
    return found


def _differs_by_role(launch: Launch, name: str) -> bool:
    return any(
        each.roll_call.may_differ and re.fullmatch(each.roll_call.may_differ, name) for each in frameworks.of(launch)
    )


def _normal(value: str) -> str:
    if value.startswith("{"):
        try:
            value = json.dumps(json.loads(value), sort_keys=True)
        except (ValueError, RecursionError):
            return _short(value)
    return _short(value)


def _short(text: str) -> str:
    """The checksum keeps a difference that lies beyond the cut. Escapes count, since a message has a limit."""
    if len(json.dumps(text)) <= _LONGEST:
        return text
    return f"{text[: _LONGEST - 20 if text.isascii() and text.isprintable() else 7]}...#{crc32(encode(text)):08x}"
