"""Group and command -> variables and flags. A framework's module is loaded only when it is needed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib import import_module

from lwsboot.derive.command.calls import calls
from lwsboot.derive.frameworks.contract import Framework
from lwsboot.derive.frameworks.setup import Setup
from lwsboot.model import placeholders
from lwsboot.model.command import Call
from lwsboot.model.launch import Launch
from lwsboot.model.pod import Fact

# Each framework's module, and the programs or Python modules by which `--framework auto` knows it.
_TABLE: dict[str, tuple[str, ...]] = {
    "torchrun": ("torchrun", "torch.distributed.run", "torch.distributed.launch", "tune run"),
    "torch": ("accelerate launch", "accelerate-launch", "accelerate.commands.launch", "deepspeed"),
    "tensorflow": (),
    "jax": (),
    "vllm": ("vllm serve", "vllm.entrypoints.cli.main serve", "vllm.entrypoints.openai.api_server"),
    "sglang": ("sglang serve", "sglang.launch_server"),
    "ray": (
        *("ray start", "ray.scripts.scripts start", "ray symmetric-run"),
        *("multi-node-serving.sh", "ray_init.sh", "run_cluster.sh"),
    ),
    "mpi": ("mpirun", "mpiexec", "mpiexec.hydra", "mpirun.openmpi", "mpirun.mpich", "mpiexec.openmpi", "mpiexec.mpich"),
}
PROGRAMS = {name: tuple(line.split()[0] for line in lines) for name, lines in _TABLE.items()}
_FRAMEWORK_OF = {line: name for name, lines in _TABLE.items() for line in lines}
# These take a framework's flags, and wire it up in ways of their own. `plan` judges their sizes; `run` leaves them be.
_LOOK_ALIKES = {"dynamo.vllm": "vllm", "dynamo.sglang": "sglang"}
# A script may read these before they are worked out, so their absence proves nothing.
EXPORTED = re.compile(
    r"(LWSBOOT|PET|JAX|OMPI_MCA|PRTE_MCA|VLLM_RAY)_.*|MASTER_(ADDR|PORT)|(NODE_)?RANK|WORLD_SIZE|TF_CONFIG|RAY_ADDRESS"
    r"|.*_HOST_(IP|FILE)|.*_SOCKET_IFNAME"
)


@cache
def named(name: str) -> Framework:
    framework: Framework = import_module(f"{__name__}.{name}").FRAMEWORK
    return framework


def every() -> list[Framework]:
    return [named(name) for name in _TABLE]


def of(launch: Launch) -> list[Framework]:
    """An outer lwsboot of a later release may have named one that this one doesn't know."""
    return [named(name) for name in launch.frameworks if name in _TABLE]


def each_launcher(found: Iterable[Call], with_look_alikes: bool = False) -> Iterator[tuple[str, Call]]:
    """With its framework's name. Its arguments start after any subcommand."""
    for call in found:
        if call.is_captured or (call.in_script and {"--help", "--version"} & set(call.arguments[:2])):
            continue
        if name := _FRAMEWORK_OF.get(" ".join((call.program, *call.arguments[:1]))):
            yield name, call._replace(arguments_at=call.arguments_at + bool(call.arguments))
        elif name := _FRAMEWORK_OF.get(call.program, _LOOK_ALIKES.get(call.program) if with_look_alikes else None):
            yield name, call


def launchers(found: Iterable[Call], with_look_alikes: bool = False) -> dict[str, Call]:
    """Each framework's last call. One that is only tried again counts once."""
    by_name: dict[str, list[Call]] = {}
    for name, call in each_launcher(found, with_look_alikes):
        by_name.setdefault(name, []).append(call)
    return {
        name: own[-1]._replace(repeated=len({call.words for call in own}) > 1 or all(call.repeated for call in own))
        for name, own in by_name.items()
    }


def recognise(command: Sequence[str]) -> dict[str, Call]:
    return launchers(calls(command))


def _found(setup: Setup) -> dict[str, Call]:
    """A framework that the script runs only in other pods is this pod's too: it may be an MPI or a Ray worker."""
    here = launchers(setup.reading.calls, with_look_alikes=setup.sight.is_without_lwsboot)
    anywhere = launchers(setup.calls_of_any_pod(each for name in PROGRAMS.keys() - here for each in PROGRAMS[name]))
    is_sure = not setup.reading.problem
    return {name: call._replace(repeated=True, is_elsewhere=is_sure) for name, call in anywhere.items()} | here


def configure(setup: Setup) -> tuple[str, ...]:
    """Runs the module of each framework that is named or recognised, and returns their names."""
    chosen = setup.options.framework
    # Also beside a named one: under `--framework torch` alone, torchrun would run each pod by itself.
    found = {} if "none" in chosen else _found(setup)
    operator = setup.group.operator
    if operator and operator.hostfile:
        found = {name: call for name, call in found.items() if name in (*operator.frameworks, *chosen)}
    names = dict.fromkeys([*found, *(name for name in chosen if name in PROGRAMS)])
    if operator and not names and "auto" in chosen:
        names = dict.fromkeys(operator.frameworks)
    needs = []
    for name in sorted(names, key=lambda name: named(name).replaces_command):
        setup.begin(name, found.get(name))
        named(name).configure(setup)
        if setup.call and setup.call.program in _LOOK_ALIKES:
            setup.keep_only_checks()
        setup.end()
        _place_flags(setup)
        needs.append(setup.needs)
    if operator and operator.is_elastic:
        setup.rejoining = "at any time"
    if operator and operator.gives_no_ranks and not names:
        setup.needs = ()
    setup.needs = max(needs, key=len, default=setup.needs)
    return tuple(names)


def _place_flags(setup: Setup) -> None:
    call, command = setup.call, setup.command
    if not setup.added:
        return
    if call and command and not call.in_script:
        end = command.index("--", call.arguments_at) if "--" in command[call.arguments_at :] else len(command)
        at = call.arguments_at if named(setup.framework).is_launcher else end
        command[at:at] = setup.added
        if not setup.options.out:
            return
    setup.exports["LWSBOOT_ARGS"] = Fact(" ".join(setup.added), setup.framework)
    if command and (not call or call.in_script) and not _is_passed_on(setup):
        setup.note(
            "warning",
            "flags-not-added",
            "lwsboot adds no flag inside a script",
            f"pass $LWSBOOT_ARGS to {setup.framework} there, which holds: "
            + placeholders.display(" ".join(setup.added)),
        )


def _is_passed_on(setup: Setup) -> bool:
    """Whether the flags in LWSBOOT_ARGS reach the framework, or it doesn't run here."""
    call = setup.call
    texts = (*(setup.command or ()), *([call.place.script] if call and call.place else ()))
    return bool(call and call.is_elsewhere) or any("LWSBOOT_ARGS" in text for text in texts)
