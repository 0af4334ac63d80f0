"""DeepSpeed's launcher, which lwsboot starts in every pod, with a hostfile and without ssh."""

from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.command.flags import FlagSyntax
from lwsboot.core.frameworks import hostfiles, torch_env
from lwsboot.core.frameworks.node_settings import NodeSettings, node_settings_from_flags
from lwsboot.core.frameworks.setup import ALONE, Setup
from lwsboot.core.model.command import Call

_VALUED = "-H --hostfile --num-nodes --num-gpus --num-accelerators --node-rank --master-addr --master-port"
_SWITCHES = (
    "-q --quiet --module --no-python --no-local-rank --no-ssh --no-ssh-check --force-multi --save-pid"
    " --bind-cores-to-rank"
)
SYNTAX = FlagSyntax(dict.fromkeys(_VALUED.split(), ()), dict.fromkeys(_SWITCHES.split(), ()), ends_at_operand=True)
_DEFAULT_HOSTFILE = "/job/hostfile"


def node_settings(call: Call) -> NodeSettings:
    return node_settings_from_flags(
        call, SYNTAX, "--num-nodes", ("--node-rank",), ("--master-addr", "--hostfile", "-H")
    )


def configure(setup: Setup) -> None:
    setup.read_flags(SYNTAX)
    group, given = setup.group, setup.given
    torch_env.give_leader_beside_launcher(setup)
    setup.leader_listens_everywhere = True
    leader = given.get("--master-addr") or setup.variable("MASTER_ADDR")
    setup.expect_size(given.get("--num-nodes"))
    setup.expect_rank(given.get("--node-rank"))
    if "--master-addr" in given or setup.passes_flags_on(SYNTAX):
        setup.expect_leader(leader)
    setup.meets_at(leader, given.get("--master-port") or setup.variable("MASTER_PORT"), setup.port(torch_env.PORT))
    setup.processes = setup.options.slots or setup.number("--num-gpus") or setup.number("--num-accelerators")
    setup.claim("parallel size", given.get("--num-gpus"))
    if group.size > 1 and not given.keys() & {"-H", "--hostfile"}:
        _give_hostfile(setup)
    address, port = torch_env.leader_for_flags(setup)
    setup.add("--no_ssh")
    setup.add("--node_rank", group.rank)
    setup.add("--master_addr", address)
    setup.add("--master_port", port)


def _give_hostfile(setup: Setup) -> None:
    is_by_default_file = setup.script_context.has_file(_DEFAULT_HOSTFILE) or setup.script_mentions(_DEFAULT_HOSTFILE)
    is_unsure = setup.may_hide_flags or (setup.call and setup.call.repeated)
    if not setup.passes_flags_on(SYNTAX) and (is_by_default_file or (is_unsure and not setup.processes)):
        return
    if not setup.processes:
        raise Error("deepspeed needs a hostfile, and so the number of processes in each pod", set_option("slots", 8))
    if not setup.script_context.is_without_lwsboot:
        setup.need("--hostfile", ALONE)
    setup.add("--hostfile", hostfiles.add_hostfiles(setup, setup.processes))
