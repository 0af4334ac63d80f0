"""`accelerate launch`. It takes its settings from flags, else from --config_file, else from a default config file."""

import posixpath
from collections.abc import Mapping

from lwsboot.core import frameworks
from lwsboot.core.base.parsing import is_loopback
from lwsboot.core.command import flags
from lwsboot.core.command.flags import FlagSyntax
from lwsboot.core.frameworks import torch_env
from lwsboot.core.frameworks.node_settings import NodeSettings, node_settings_from_flags
from lwsboot.core.frameworks.setup import ALONE, Setup
from lwsboot.core.model.command import Call

_VALUED = (
    "--num-machines --machine-rank --main-process-ip --main-process-port --num-processes --config-file"
    " --deepspeed-multinode-launcher --distributed-type --rdzv-backend"
)
_SWITCHES = (
    "-q --quiet -m --module --cpu --multi-gpu --tpu --enable-cpu-affinity --dynamo-use-fullgraph --dynamo-use-dynamic"
    " --dynamo-use-regional-compilation --use-deepspeed --use-fsdp --use-parallelism-config --use-megatron-lm"
    " --same-network --no-python --tpu-cluster --no-tpu-cluster --tpu-use-sudo --downcast-bf16 --debug"
    " --fp8-use-autocast-during-eval"
)
SYNTAX = FlagSyntax(
    dict.fromkeys(_VALUED.split(), ()), dict.fromkeys(_SWITCHES.split(), ()), ends_at_operand=True, abbreviations=False
)
_MODES = {"--multi-gpu", "--tpu", "--use-deepspeed", "--use-fsdp", "--use-megatron-lm"}
_DEFAULT_CONFIG = "default_config.yaml"
_TOTAL = "--num_processes $(LWSBOOT_NUM_PODS)"


def node_settings(call: Call, env: Mapping[str, str]) -> NodeSettings:
    given = flags.read(call.arguments, SYNTAX)
    found = node_settings_from_flags(call, SYNTAX, "--num-machines", ("--machine-rank",), ("--main-process-ip",))
    if "--num-processes" in given and given["--num-processes"].value == "1":
        return found._replace(nodes="1")
    is_by_torchruns_variables = not found.nodes and "PET_NNODES" in env and "--cpu" not in given
    return found._replace(
        nodes=env["PET_NNODES"] if is_by_torchruns_variables else found.nodes,
        may_hide_flags=found.may_hide_flags or "--config-file" in given,
        reads_variables="--cpu" in given,
    )


def configure(setup: Setup) -> None:
    setup.read_flags(SYNTAX)
    setup.leader_listens_everywhere = True
    on_command_line = set(setup.given)
    _read_config(setup)
    if _is_wired_by_variables(setup, on_command_line):
        return
    is_for_one_machine = setup.number("--num-machines") == 1  # Then a script is told to take lwsboot's flags.
    is_completed = not setup.script_context.is_without_lwsboot and not setup.group.is_alone
    if is_completed and (setup.passes_flags_on(SYNTAX) or is_for_one_machine):
        _overrule_shared_file(setup, on_command_line)
    _check_group(setup)
    _add_group(setup)
    if _is_on_cpus(setup):  # Then accelerate starts one process, which looks for its rank itself.
        torch_env.give_leader(setup)
        torch_env.give_ranks(setup)
    else:
        torch_env.give_leader_beside_launcher(setup)
        _count_processes(setup)
        _choose_mode(setup)
    _say_what_it_needs(setup)


def _read_config(setup: Setup) -> None:
    if "--config-file" in setup.given or "--cpu" in setup.given:
        setup.read_config_file(SYNTAX, "--config-file")
        return
    path = _default_config_path(setup)
    is_there = setup.script_context.has_file(path)
    others = (call for call in setup.parsed_command.calls if not frameworks.launchers([call]))
    may_be_written = setup.script_mentions(_DEFAULT_CONFIG) or any(
        call.program == "accelerate" and call.arguments[:1] == ("config",) for call in others
    )
    # Flags for a rank or a leader, but none for the size, are made for a file that `plan` can't see.
    is_implied = is_there is None and setup.given.keys() & {"--machine-rank", "--main-process-ip"}
    if may_be_written or (is_implied and not setup.given.keys() & {"--num-machines", "--num-processes"}):
        setup.hide_flags_in("accelerate's default config file")
    elif is_there:
        setup.read_config_at(path, SYNTAX)


def _default_config_path(setup: Setup) -> str:
    def folder(name: str, default: str) -> str:
        given = setup.variable(name)
        return given.value if given and setup.is_literal(given) else setup.variables.get(name) or default

    path = folder("HF_HOME", posixpath.join(folder("XDG_CACHE_HOME", "~/.cache"), "huggingface"))
    if path.startswith("~/"):
        path = folder("HOME", "/root") + path[1:]
    return posixpath.join(path, "accelerate", _DEFAULT_CONFIG)


def _is_wired_by_variables(setup: Setup, on_command_line: set[str]) -> bool:
    """With several processes accelerate calls torchrun, which reads the PET_ variables that an operator sets.

    It then takes --num_processes for each pod's own count, so lwsboot's flags would change that number.
    """
    if "--num-machines" in on_command_line or setup.number("--num-machines", 1) != 1 or _is_on_cpus(setup):
        return False
    if not _starts_several_processes(setup):
        return all(map(setup.variable, ("WORLD_SIZE", "RANK", "LOCAL_RANK", "MASTER_ADDR")))
    states_total = "--num-processes" in setup.given and setup.passes_flags_on(SYNTAX)
    return bool(setup.variable("PET_NNODES")) and not states_total


def _overrule_shared_file(setup: Setup, on_command_line: set[str]) -> None:
    """`accelerate config` writes a count and a rank into a file that all pods share."""
    given = setup.given
    for flag in {"--num-machines", "--machine-rank"} - on_command_line:
        given.pop(flag, None)
    if "--main-process-ip" not in on_command_line and is_loopback(given.get("--main-process-ip", ("",))[0]):
        del given["--main-process-ip"]


def _check_group(setup: Setup) -> None:
    """A variable counts only where no flag overrules it."""
    given = setup.given
    leader = given.get("--main-process-ip") or setup.variable("MASTER_ADDR")
    port = given.get("--main-process-port") or setup.variable("MASTER_PORT")
    setup.expect_size(given.get("--num-machines"))
    if not _assigns_ranks(setup):
        setup.expect_rank(given.get("--machine-rank"))
    setup.expect_leader(leader, any_member=_assigns_ranks(setup))
    setup.meets_at(leader, port, setup.port(torch_env.PORT))
    setup.claim("parallel size", given.get("--num-processes"))
    setup.dials_names |= _assigns_ranks(setup)


def _add_group(setup: Setup) -> None:
    address, port = torch_env.leader_for_flags(setup)
    setup.add("--num_machines", setup.group.size)
    setup.add("--machine_rank", setup.group.rank)
    setup.add("--main_process_ip", address)
    setup.add("--main_process_port", port)
    if _uses_deepspeed(setup):
        setup.add("--deepspeed_multinode_launcher", "standard")  # The default needs ssh.


def _count_processes(setup: Setup) -> None:
    given, size = setup.given, setup.group.size
    if "--num-processes" in given:
        setup.spread(setup.number("--num-processes"), given["--num-processes"].source, _TOTAL)
    elif setup.options.slots and setup.passes_flags_on(SYNTAX):
        setup.processes = setup.options.slots
        setup.add("--num_processes", setup.options.slots * size)
    elif size > 1 and not setup.may_hide_flags and not ("--num-machines" in given and _starts_several_processes(setup)):
        setup.conflict(
            "accelerate is given no --num_processes, so it counts only this pod's devices, and may train alone",
            f"Give it the total over all pods. For one process in each, that is {_TOTAL}.",
            "no-parallel-size",
        )


def _choose_mode(setup: Setup) -> None:
    """Without a mode accelerate starts one process, alone, unless it sees several GPUs and has no config file.

    --multi_gpu would overrule a file that chooses FSDP or DeepSpeed, so it is added only where no file does.
    """
    if _has_mode(setup) or setup.may_hide_flags or setup.group.size == 1:
        return
    gpus = setup.script_context.gpus()
    is_needed = bool(setup.in_config_file) or (gpus is not None and gpus <= 1)
    if not is_needed and setup.processes != 1:
        return
    if setup.script_context.is_beside_workload and not setup.in_config_file:
        setup.conflict(
            "with one process in each pod accelerate needs a mode, and another container's config file can't be read",
            "Add --multi_gpu, --use_fsdp, --use_deepspeed or --config_file to the command.",
            "flags-not-added",
        )
    setup.add("--multi_gpu")
    if is_needed and not setup.script_context.is_without_lwsboot:
        setup.need("--multi_gpu", ALONE)


def _say_what_it_needs(setup: Setup) -> None:
    given = setup.given
    if setup.script_context.is_without_lwsboot and ("--config-file" in given or "--num-machines" not in given):
        return  # A file in the image may have the rest.
    if _is_on_cpus(setup):
        if (setup.number("--num-processes") or 1) > 1 or "--num-machines" in given:
            setup.need("--main_process_ip", "each pod takes itself for the leader")
        return
    setup.need("--num_machines", ALONE)
    if _uses_deepspeed(setup) and given.get("--deepspeed-multinode-launcher", ("",))[0] != "standard":
        return  # DeepSpeed's own launcher reads a hostfile.
    setup.need("--main_process_ip", "each pod takes itself for the leader")
    if setup.group.rank and not _assigns_ranks(setup):
        setup.need("--machine_rank", "every pod has rank 0")


def _distributed_type(setup: Setup) -> str:
    """Returns what the config file chooses. A flag for a mode overrules that."""
    if setup.given.keys() & _MODES:
        return ""
    return setup.given.get("--distributed-type", ("",))[0]


def _is_on_cpus(setup: Setup) -> bool:
    return "--cpu" in setup.given or _distributed_type(setup) == "MULTI_CPU"


def _has_mode(setup: Setup) -> bool:
    return bool(setup.given.keys() & _MODES) or _distributed_type(setup) not in ("", "NO")


def _uses_deepspeed(setup: Setup) -> bool:
    return "--use-deepspeed" in setup.given or _distributed_type(setup) == "DEEPSPEED"


def _starts_several_processes(setup: Setup) -> bool:
    """Whether it does so as it stands. Where the GPUs can't be counted, it is taken to."""
    gpus = setup.script_context.gpus()
    return _has_mode(setup) or (not setup.in_config_file and (gpus is None or gpus > 1))


def _assigns_ranks(setup: Setup) -> bool:
    return setup.given.get("--rdzv-backend", ("static",))[0] != "static" and not _is_on_cpus(setup)
