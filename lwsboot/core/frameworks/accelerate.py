"""`accelerate launch`. It takes its settings from flags, else from --config_file, else from a default config file."""

import posixpath
from collections.abc import Mapping

from lwsboot.core.base.parsing import is_loopback
from lwsboot.core.command import flags
from lwsboot.core.command.flags import FlagSyntax
from lwsboot.core.frameworks import parallel_sizes, torch_env
from lwsboot.core.frameworks.node_settings import NodeSettings, node_settings_from_flags
from lwsboot.core.frameworks.setup import ALONE, OWN_LEADER, Setup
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
_MODES = ("--multi-gpu", "--tpu", "--use-deepspeed", "--use-fsdp", "--use-megatron-lm")
_DEFAULT_CONFIG = "default_config.yaml"
_TOTAL = "--num_processes $(LWSBOOT_NUM_PODS)"


def node_settings(call: Call, env: Mapping[str, str], syntax: FlagSyntax = SYNTAX) -> NodeSettings:
    """Returns what the call says about its nodes. A program that passes its flags on to accelerate has its `syntax`."""
    given = flags.read(call.arguments, syntax)
    settings = node_settings_from_flags(call, syntax, "--num-machines", ("--machine-rank",), ("--main-process-ip",))
    if "--num-processes" in given and given["--num-processes"].value == "1":
        return settings._replace(nodes="1")
    if (
        not settings.nodes and "PET_NNODES" in env and "--cpu" not in given
    ):  # accelerate calls torchrun, which reads it.
        settings = settings._replace(nodes=env["PET_NNODES"])
    may_hide_flags = settings.may_hide_flags or "--config-file" in given
    return settings._replace(may_hide_flags=may_hide_flags, reads_variables="--cpu" in given)


def configure(setup: Setup) -> None:
    """Checks the call and its config file, and adds the flags for the group."""
    setup.given.read_flags(SYNTAX)
    complete(setup)


def complete(setup: Setup) -> None:
    """Does so for flags that have been read already, from accelerate's call or from one that passes them on."""
    setup.check.leader_listens_everywhere = True
    on_command_line = set(setup.given)
    _read_config(setup)
    if _is_set_up_by_variables(setup, on_command_line):
        return
    is_for_one_machine = setup.given.number("--num-machines") == 1  # Then a script is told to take lwsboot's flags.
    is_completed = not setup.script_context.is_without_lwsboot and not setup.group.is_alone
    if is_completed and (setup.flags.are_passed_on(setup.given.syntax) or is_for_one_machine):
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
    _require_flags(setup)


def check_config_for_several_machines(setup: Setup) -> bool:
    """Returns whether the config file is for several machines. If so, it is checked as it stands, and gets no flags."""
    on_command_line = set(setup.given)
    _read_config(setup)
    if (setup.given.number("--num-machines") or 1) == 1:
        for flag in set(setup.given) - on_command_line:
            del setup.given[flag]
        return False
    setup.check.leader_listens_everywhere = True
    _check_group(setup)
    return True


def _read_config(setup: Setup) -> None:
    given = setup.given
    if given.has_any("--config-file", "--cpu"):
        given.read_config_file(SYNTAX, "--config-file")
        return
    path = _default_config_path(setup)
    exists = setup.script_context.has_file(path)
    # Flags for a rank or a leader, but none for the size, are made for a file that `plan` can't see.
    has_rank_or_leader = given.has_any("--machine-rank", "--main-process-ip")
    is_implied = exists is None and has_rank_or_leader and not given.has_any("--num-machines", "--num-processes")
    if is_implied or _script_may_write_default_config(setup):
        given.hidden_in = given.hidden_in or "accelerate's default config file"
    elif exists:
        given.read_config_at(path, SYNTAX)


def _script_may_write_default_config(setup: Setup) -> bool:
    inputs = setup.draft.inputs
    calls = inputs.parsed_command.calls
    runs_config = any(call.program == "accelerate" and call.arguments[:1] == ("config",) for call in calls)
    return runs_config or inputs.script_mentions(_DEFAULT_CONFIG)


def _default_config_path(setup: Setup) -> str:
    def folder(variable: str, default: str) -> str:
        given = setup.given.variable(variable)
        if given and setup.given.is_literal(given):
            return given.value
        return setup.draft.inputs.variables.get(variable) or default

    path = folder("HF_HOME", posixpath.join(folder("XDG_CACHE_HOME", "~/.cache"), "huggingface"))
    if path.startswith("~/"):
        path = folder("HOME", "/root") + path[1:]
    return posixpath.join(path, "accelerate", _DEFAULT_CONFIG)


def _is_set_up_by_variables(setup: Setup, on_command_line: set[str]) -> bool:
    """With several processes accelerate calls torchrun, which reads the PET_ variables that an operator sets.

    It then takes --num_processes for each pod's own count, so lwsboot's flags would change that number.
    """
    given = setup.given
    if "--num-machines" in on_command_line or given.number("--num-machines", 1) != 1 or _is_on_cpus(setup):
        return False
    if not _starts_several_processes(setup):
        return all(given.variable(name) for name in ("WORLD_SIZE", "RANK", "LOCAL_RANK", "MASTER_ADDR"))
    states_total = "--num-processes" in given and setup.flags.are_passed_on(setup.given.syntax)
    return bool(given.variable("PET_NNODES")) and not states_total


def _overrule_shared_file(setup: Setup, on_command_line: set[str]) -> None:
    """`accelerate config` writes a count and a rank into a file that all pods share."""
    given = setup.given
    for flag in {"--num-machines", "--machine-rank"} - on_command_line:
        given.pop(flag, None)
    if "--main-process-ip" not in on_command_line and is_loopback(given.text("--main-process-ip")):
        del given["--main-process-ip"]


def _check_group(setup: Setup) -> None:
    """A variable counts only where no flag overrules it."""
    given = setup.given
    leader = given.get("--main-process-ip") or given.variable("MASTER_ADDR")
    port = given.get("--main-process-port") or given.variable("MASTER_PORT")
    setup.check.size(given.get("--num-machines"))
    if _rendezvous_assigns_ranks(setup):
        setup.peers.connects_by_name = True
        setup.check.leader(leader, any_member=True)
    else:
        setup.check.rank(given.get("--machine-rank"))
        setup.check.leader(leader)
    setup.set_rendezvous(leader, port, setup.port(torch_env.PORT))
    setup.check.record("parallel size", given.get("--num-processes"))


def _add_group(setup: Setup) -> None:
    address, port = torch_env.leader_for_flags(setup)
    setup.flags.add("--num_machines", setup.group.size)
    setup.flags.add("--machine_rank", setup.group.rank)
    setup.flags.add("--main_process_ip", address)
    setup.flags.add("--main_process_port", port)
    if _uses_deepspeed(setup):
        setup.flags.add("--deepspeed_multinode_launcher", "standard")  # The default needs ssh.


def _count_processes(setup: Setup) -> None:
    given = setup.given
    if "--num-processes" in given:
        source = given["--num-processes"].source
        parallel_sizes.divide_total(setup, given.number("--num-processes"), source, _TOTAL, setting=source)
        return
    if setup.options.slots and setup.flags.are_passed_on(setup.given.syntax):
        setup.workload.processes = setup.options.slots
        setup.flags.add("--num_processes", setup.options.slots * setup.group.size)
        return
    if setup.group.size == 1 or given.may_hide_flags:
        return
    if "--num-machines" not in given or not _starts_several_processes(setup):
        setup.check.conflict(
            "accelerate is given no --num_processes, so it counts only this pod's devices, and may train alone",
            f"Give it the total over all pods. For one process in each, that is {_TOTAL}.",
            "no-parallel-size",
            setting="accelerate",
        )


def _choose_mode(setup: Setup) -> None:
    """Without a mode accelerate starts one process, alone, unless it sees several GPUs and has no config file.

    --multi_gpu would overrule a file that chooses FSDP or DeepSpeed, so it is added only where no file does.
    """
    if _has_mode(setup) or setup.given.may_hide_flags or setup.group.size == 1:
        return
    gpus = setup.script_context.gpus()
    has_config_file = bool(setup.given.in_config_file)
    is_needed = has_config_file or (gpus is not None and gpus <= 1)
    if not is_needed and setup.workload.processes != 1:
        return
    if setup.script_context.is_beside_workload and not has_config_file:
        setup.check.conflict(
            "with one process in each pod accelerate needs a mode, and another container's config file can't be read",
            "Add --multi_gpu, --use_fsdp, --use_deepspeed or --config_file to the command.",
            "flags-not-added",
        )
    setup.flags.add("--multi_gpu")
    if is_needed and not setup.script_context.is_without_lwsboot:
        setup.flags.require("--multi_gpu", ALONE)


def _require_flags(setup: Setup) -> None:
    given = setup.given
    if setup.script_context.is_without_lwsboot and ("--config-file" in given or "--num-machines" not in given):
        return  # A file in the image may have the rest.
    if _is_on_cpus(setup):
        if (given.number("--num-processes") or 1) > 1 or "--num-machines" in given:
            setup.flags.require("--main_process_ip", OWN_LEADER)
        return
    setup.flags.require("--num_machines", ALONE)
    if _uses_deepspeed(setup) and given.text("--deepspeed-multinode-launcher") != "standard":
        return  # DeepSpeed's own launcher reads a hostfile.
    setup.flags.require("--main_process_ip", OWN_LEADER)
    if setup.group.rank and not _rendezvous_assigns_ranks(setup):
        setup.flags.require("--machine_rank", "every pod has rank 0")


def _distributed_type(setup: Setup) -> str:
    """Returns what the config file chooses. A flag for a mode overrules that."""
    if setup.given.has_any(*_MODES):
        return ""
    return setup.given.text("--distributed-type")


def _is_on_cpus(setup: Setup) -> bool:
    return "--cpu" in setup.given or _distributed_type(setup) == "MULTI_CPU"


def _has_mode(setup: Setup) -> bool:
    return setup.given.has_any(*_MODES) or _distributed_type(setup) not in ("", "NO")


def _uses_deepspeed(setup: Setup) -> bool:
    return "--use-deepspeed" in setup.given or _distributed_type(setup) == "DEEPSPEED"


def _starts_several_processes(setup: Setup) -> bool:
    """Returns whether the call does so as it stands. Where the GPUs can't be counted, it is assumed to."""
    gpus = setup.script_context.gpus()
    return _has_mode(setup) or (not setup.given.in_config_file and (gpus is None or gpus > 1))


def _rendezvous_assigns_ranks(setup: Setup) -> bool:
    return setup.given.text("--rdzv-backend", "static") != "static" and not _is_on_cpus(setup)
