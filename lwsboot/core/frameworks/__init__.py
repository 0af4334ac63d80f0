"""Recognises the calls of the frameworks in `core/framework_table.py`, and loads a framework's module on first use.

To add one, see `contract.py` and `setup/`. `jax.py` is a short example.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from lwsboot.core.command.calls import calls
from lwsboot.core.framework_table import TABLE, WITH_AMBIGUOUS_CALLS
from lwsboot.core.model.command import Call, LauncherCall
from lwsboot.core.model.launch import Launch

if TYPE_CHECKING:
    from lwsboot.core.frameworks.contract import Framework

_FRAMEWORK_OF = {line: name for name, lines in TABLE.items() for line in lines}
LAUNCHER_PROGRAMS = {line.partition(" ")[0] for line in _FRAMEWORK_OF}
# The variables that frameworks export. A script is read before they are worked out, so their absence proves nothing.
EXPORTED = re.compile(
    r"(LWSBOOT|PET|JAX|OMPI_MCA|PRTE_MCA|VLLM_RAY)_.*|MASTER_(ADDR|PORT)|(NODE_|LOCAL_|GROUP_)?RANK|(LOCAL_)?WORLD_SIZE"
    r"|TF_CONFIG|RAY_ADDRESS|TORCHELASTIC_RUN_ID|(PL_TRAINER|LT)_NUM_NODES"
    r"|.*_HOST_(IP|FILE)|.*_SOCKET_IFNAME"
)
# Scripts for other launchers use these names too, so they count only where one of these frameworks runs.
EXPORTED_BY_SOME = {
    "NNODES": ("llamafactory", "swift"),
    "NPROC_PER_NODE": ("llamafactory", "swift"),
    "FORCE_TORCHRUN": ("llamafactory",),
}


@cache
def named(name: str) -> "Framework":
    """Returns the framework with this name in the table."""
    framework: Framework = import_module(f"{__name__}.{name}").FRAMEWORK
    return framework


def every() -> "list[Framework]":
    """Returns all frameworks."""
    return [named(name) for name in TABLE]


def of(launch: Launch) -> "list[Framework]":
    """Returns the pod's frameworks. An outer lwsboot of a later release may have named one that is unknown here."""
    return [named(name) for name in launch.frameworks if name in TABLE]


def each_launcher(all_calls: Iterable[Call]) -> Iterator[LauncherCall]:
    """Yields the calls that start a framework. Their arguments begin after any subcommand, such as `serve`."""
    for call in all_calls:
        if call.program not in LAUNCHER_PROGRAMS:
            continue
        only_prints = call.in_script and {"--help", "--version"} & set(call.arguments[:2])
        if call.is_captured or only_prints:
            continue
        with_subcommand = " ".join((call.program, *call.arguments[:1]))
        if call.arguments and with_subcommand in _FRAMEWORK_OF:
            launcher = LauncherCall(_FRAMEWORK_OF[with_subcommand], call._replace(arguments_at=call.arguments_at + 1))
        elif call.program in _FRAMEWORK_OF:
            launcher = LauncherCall(_FRAMEWORK_OF[call.program], call)
        else:
            continue
        name = launcher.framework
        if name not in WITH_AMBIGUOUS_CALLS or named(name).command_line.is_its_call(launcher.call):
            yield launcher


def launchers(all_calls: Iterable[Call]) -> dict[str, Call]:
    """Returns the last call of each framework among these calls."""
    return last_of_each(each_launcher(all_calls))


def last_of_each(launcher_calls: Iterable[LauncherCall]) -> dict[str, Call]:
    """Returns each framework's last call, marked `repeated` if it has others. A mere retry counts as the same call."""
    calls_by_name: dict[str, list[Call]] = {}
    for name, call in launcher_calls:
        calls_by_name.setdefault(name, []).append(call)
    last_calls = {}
    for name, its_calls in calls_by_name.items():
        is_unsure = len({call.words for call in its_calls}) > 1 or all(call.repeated for call in its_calls)
        last_calls[name] = its_calls[-1]._replace(repeated=is_unsure)
    return last_calls


def recognise(command: Sequence[str]) -> dict[str, Call]:
    """Returns the last call of each framework that the command may start in any pod."""
    return launchers(calls(command))
