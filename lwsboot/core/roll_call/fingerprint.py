"""Builds the fingerprint by which pods are compared. Flags count by their meaning, and not by their spelling."""

import json
import re
from binascii import crc32
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice

from lwsboot.core import frameworks
from lwsboot.core.base.encoding import encode
from lwsboot.core.base.masking import is_script, mask_all
from lwsboot.core.base.parsing import host_in, is_loopback, is_service_link, whole_number
from lwsboot.core.base.secret_values import MASK, looks_secret
from lwsboot.core.command import flags
from lwsboot.core.command.calls import calls
from lwsboot.core.controllers import CONTROLLERS
from lwsboot.core.model.fingerprint import Fingerprint
from lwsboot.core.model.framework_config import FrameworkConfig
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.pod import Fact
from lwsboot.core.pod_names import names_a_pod

# These names are sent to the leader, which may be of another release.
SIZE = "size"
ATTEMPT = "restart attempt"

MAX_SETTINGS = 200  # Later settings aren't compared. The leader's limit on a check-in builds on this.
_MAX_TEXT_LENGTH = 100
_PREFIXES_OF_EVERY_FRAMEWORK = ("NCCL_", "GLOO_", "UCX_", "CUDA_VERSION")
# A script that assigns such a variable may change the leader or the port after lwsboot has read them.
_ADDRESS_ASSIGNMENT = r"(PET|MASTER|COORDINATOR)_[A-Z_]{1,20}="
_SERVICE_VARIABLE = r"_SERVICE_(HOST|PORT)|_PORT_\d+_"  # A pod has those of the Services that existed at its start.

_Settings = dict[str, str | None]  # None stands for a value that isn't known.


def of(launch: Launch, observed: Mapping[str, str] = {}) -> Fingerprint:
    """Returns the pod's fingerprint. `observed` has traits that the Launch lacks, such as the hardware or the image."""
    essentials = _essentials(launch)
    program, arguments = _program_and_arguments(launch)
    settings: _Settings = {}
    for name, value in islice({**arguments, **_variables(launch)}.items(), MAX_SETTINGS):
        if not looks_secret(name) and name not in essentials and not _differs_by_role(launch, name):
            settings[_shortened(name)] = _normalized(value)
    return Fingerprint(
        essentials={name: _shortened(value) for name, value in essentials.items()},
        traits={**_revision(launch), **observed},
        part=",".join(launch.frameworks),
        program=_shortened(program),
        settings=settings,
    )


def _essentials(launch: Launch) -> dict[str, str]:
    essentials = {}
    if not _may_grow(launch):
        essentials[SIZE] = str(launch.group.size)
    controller = CONTROLLERS.get(launch.group.controller)
    if controller and (attempt := controller.attempt(launch.pod)):
        essentials[ATTEMPT] = attempt.value
    for config in launch.framework_configs:
        essentials.update(_rendezvous(launch, config))
        if not _only_joins_ray(launch):
            essentials.update(_parallel_sizes(config))
        for flag in frameworks.named(config.framework).roll_call.must_agree:
            if value := _known_value(launch, config, config.given.get(flag)):
                essentials[flag] = value
    return essentials


def _may_grow(launch: Launch) -> bool:
    if launch.options.min_size and not launch.options.size:
        return True
    operator = launch.group.operator
    return bool(operator and operator.is_elastic)


def _only_joins_ray(launch: Launch) -> bool:
    """Returns whether this is a Ray worker, which never runs the user's command."""
    return launch.needs_ray and launch.group.rank > 0


def _revision(launch: Launch) -> dict[str, str]:
    controller = CONTROLLERS.get(launch.group.controller)
    if controller and (revision := controller.revision(launch.pod)):
        return {"revision": _shortened(revision.value)}
    return {}


def _is_known(text: str, in_script: bool) -> bool:
    """Returns whether the text is a final value: nothing in it is left to expand, and nothing is masked."""
    return "$(" not in text and not (in_script and "$" in text) and MASK not in text


def _masked(launch: Launch, words: Sequence[str]) -> Sequence[str]:
    return mask_all(words, launch.secrets, keep_code=False)


def _known_value(launch: Launch, config: FrameworkConfig, fact: Fact | None) -> str | None:
    """Returns the value, or None if it is masked, unexpanded, or a variable that the command may reassign."""
    if not fact:
        return None
    is_variable = fact.source.isupper()  # A source is a variable's name, a flag, or "KEY in FILE".
    if is_variable and any(f"{fact.source}=" in word for word in launch.command or ()):
        return None
    value = _masked(launch, [fact.value])[0]
    if not _is_known(value, config.in_script):
        return None
    return value


def _rendezvous(launch: Launch, config: FrameworkConfig) -> dict[str, str]:
    """Returns the pod and the port at which the framework's processes meet, as far as they are known."""
    if not config.port:
        return {}
    is_set_by_flag = config.port.source.startswith("-")
    if not is_set_by_flag and any(re.search(_ADDRESS_ASSIGNMENT, word) for word in launch.command or ()):
        return {}
    leader = _leader_host(launch, config)
    if not leader:
        return {}
    rendezvous = {f"{config.framework} leader": leader}
    port_or_endpoint = _known_value(launch, config, config.port) or ""
    port = whole_number(port_or_endpoint.rpartition(":")[2])
    if port and port < 65536:
        rendezvous[f"{config.framework} rendezvous port"] = str(port)
    return rendezvous


def _leader_host(launch: Launch, config: FrameworkConfig) -> str | None:
    """Returns the pod that the framework takes for its leader.

    It is None for an address or a Service, since those may lead to the leader, and to another of its ports.
    """
    leader = launch.group.leader
    if not config.leader:
        return leader.host
    host = host_in(_known_value(launch, config, config.leader) or "").lower().rstrip(".")
    is_own_address = launch.group.rank == 0 and (is_loopback(host) or host.strip("[]") == launch.pod_ip)
    if is_own_address or host == leader.address or f"{leader.name}.".startswith(f"{host}."):
        return leader.host
    if host and names_a_pod(host.split("."), leader):
        return host
    return None


def _parallel_sizes(config: FrameworkConfig) -> dict[str, str]:
    sizes = {}
    for flag in frameworks.named(config.framework).command_line.parallel_sizes:
        if flag in config.given:
            if size := whole_number(config.given[flag].value):
                sizes[flag] = str(size)
        elif config.sees_all:
            sizes[flag] = "1"
    return sizes


def _program_and_arguments(launch: Launch) -> tuple[str, _Settings]:
    """Returns the program, and its flags and operands. Both are empty if they can't be compared."""
    if _only_joins_ray(launch):
        return "ray", {}
    for config in launch.framework_configs:
        if config.arguments is not None:
            return _framework_and_arguments(launch, config)
    call = next(calls(launch.command or ()), None)
    if not call or call.in_script or any(is_script(call.words, index) for index in range(len(call.words))):
        return "", {}
    return call.program, _unknown_flags(_masked(launch, call.arguments), in_script=False)


def _framework_and_arguments(launch: Launch, config: FrameworkConfig) -> tuple[str, _Settings]:
    framework = frameworks.named(config.framework)
    if not framework.processes.are_the_job:  # Ray's head and workers have little in common.
        return "", {}
    if not config.sees_all:
        return "", {}
    syntax = framework.command_line.syntax
    words = _masked(launch, config.arguments or ())
    known_indexes: set[int] = set()
    for _, _, span in flags.scan(words, syntax):
        known_indexes.update(range(span.start, span.stop))
    other_words = [word for index, word in enumerate(words) if index not in known_indexes]
    arguments = _unknown_flags(other_words, config.in_script)
    for flag, fact in config.given.items():
        if flag in syntax.switches:
            arguments[flag] = ""
        else:
            arguments[flag] = _known_value(launch, config, fact)
    return config.framework, arguments


def _unknown_flags(words: Sequence[str], in_script: bool) -> _Settings:
    """Parses flags whose syntax lwsboot doesn't know. Each takes all words up to the next flag as its value."""
    words_by_flag: dict[str, list[str]] = {}
    flag = "the arguments"
    for word in words:
        if re.match(r"--?[A-Za-z][-\w.]*(=|$)", word):
            spelling, equals, value = word.partition("=")
            flag = spelling.replace("_", "-")
            words_by_flag.setdefault(flag, [])
            if equals:
                words_by_flag[flag].append(value)
        else:
            words_by_flag.setdefault(flag, []).append(word)
    settings: _Settings = dict.fromkeys(words_by_flag)
    for flag, values in words_by_flag.items():
        if all(_is_known(value, in_script) for value in values):
            settings[flag] = " ".join(values)
    return settings


def _variables(launch: Launch) -> _Settings:
    """Returns the user's variables that the pod's frameworks read."""
    prefixes = _variable_prefixes(launch)
    secrets = launch.secrets
    set_by_script = next((config.call.assigned for config in launch.framework_configs if config.call), {})
    variables: _Settings = {}
    for name, value in sorted({**launch.environment(), **set_by_script}.items()):
        # What differs by role is skipped before it is masked, since TF_CONFIG may be long.
        if not name.startswith(prefixes) or _differs_by_role(launch, name):
            continue
        if is_service_link(value) or re.search(_SERVICE_VARIABLE, name) or launch.origins.get(name) == "framework":
            continue
        masked = mask_all([value], secrets, keep_code=False)[0]
        if _is_known(masked, in_script=False):
            variables[name] = masked
        else:
            variables[name] = None
    return variables


def _variable_prefixes(launch: Launch) -> tuple[str, ...]:
    used_frameworks = frameworks.of(launch)
    if not used_frameworks:
        return ()
    prefixes = list(_PREFIXES_OF_EVERY_FRAMEWORK)
    for framework in used_frameworks:
        prefixes += framework.variables.prefixes
    return tuple(prefixes)


def _differs_by_role(launch: Launch, name: str) -> bool:
    patterns = (framework.roll_call.may_differ for framework in frameworks.of(launch))
    return any(pattern and re.fullmatch(pattern, name) for pattern in patterns)


def _normalized(value: str | None) -> str | None:
    """Returns the value shortened, and with sorted keys and uniform spacing if it is a JSON object."""
    if value is None:
        return None
    if value.startswith("{"):
        with suppress(ValueError, RecursionError):
            value = json.dumps(json.loads(value), sort_keys=True)
    return _shortened(value)


def _shortened(text: str) -> str:
    """Cuts a long text, and adds a checksum that keeps a difference beyond the cut.

    JSON escapes count in deciding whether to cut, since a message has a size limit.
    """
    if len(json.dumps(text)) <= _MAX_TEXT_LENGTH:
        return text
    kept = 7  # One character can take 12 bytes when it is escaped.
    if text.isascii() and text.isprintable():
        kept = _MAX_TEXT_LENGTH - 20
    return f"{text[:kept]}...#{crc32(encode(text)):08x}"
