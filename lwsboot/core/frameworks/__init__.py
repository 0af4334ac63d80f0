"""The frameworks, and the programs that show each. A framework's module is loaded only when it is needed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib import import_module

from lwsboot.core.command.calls import calls
from lwsboot.core.frameworks.contract import Framework
from lwsboot.core.model.command import Call, LauncherCall
from lwsboot.core.model.launch import Launch

# Each framework's module, and the programs or Python modules by which `--framework auto` knows it.
_TABLE: dict[str, tuple[str, ...]] = {
    "torchrun": ("torchrun", "torch.distributed.run", "torch.distributed.launch", "tune run"),
    "torch": ("accelerate launch", "accelerate-launch", "accelerate.commands.launch", "deepspeed"),
    "lightning": (),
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
LOOK_ALIKES = {"dynamo.vllm": "vllm", "dynamo.sglang": "sglang"}
# A script may read these before they are worked out, so their absence proves nothing.
EXPORTED = re.compile(
    r"(LWSBOOT|PET|JAX|OMPI_MCA|PRTE_MCA|VLLM_RAY)_.*|MASTER_(ADDR|PORT)|(NODE_|LOCAL_|GROUP_)?RANK|(LOCAL_)?WORLD_SIZE"
    r"|TF_CONFIG|RAY_ADDRESS|TORCHELASTIC_RUN_ID|(PL_TRAINER|LT)_NUM_NODES"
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


def each_launcher(found: Iterable[Call], with_look_alikes: bool = False) -> Iterator[LauncherCall]:
    """With its framework's name. Its arguments start after any subcommand."""
    for call in found:
        if call.is_captured or (call.in_script and {"--help", "--version"} & set(call.arguments[:2])):
            continue
        if name := _FRAMEWORK_OF.get(" ".join((call.program, *call.arguments[:1]))):
            yield LauncherCall(name, call._replace(arguments_at=call.arguments_at + bool(call.arguments)))
        elif name := _FRAMEWORK_OF.get(call.program, LOOK_ALIKES.get(call.program) if with_look_alikes else None):
            yield LauncherCall(name, call)


def launchers(found: Iterable[Call], with_look_alikes: bool = False) -> dict[str, Call]:
    return last_of_each(each_launcher(found, with_look_alikes))


def last_of_each(found: Iterable[LauncherCall]) -> dict[str, Call]:
    """Returns each framework's last call. One that is only tried again counts once."""
    by_name: dict[str, list[Call]] = {}
    for name, call in found:
        by_name.setdefault(name, []).append(call)
    return {
        name: own[-1]._replace(repeated=len({call.words for call in own}) > 1 or all(call.repeated for call in own))
        for name, own in by_name.items()
    }


def recognise(command: Sequence[str]) -> dict[str, Call]:
    return launchers(calls(command))
