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
    """Returns what the call says about its nodes."""
    peer_flags = ("--master-addr", "--hostfile", "-H")
    return node_settings_from_flags(call, SYNTAX, "--num-nodes", ("--node-rank",), peer_flags)


def configure(setup: Setup) -> None:
    """Checks the call, and adds a hostfile, the pod's rank and the leader."""
    given = setup.given
    given.read_flags(SYNTAX)
    torch_env.give_leader_beside_launcher(setup)
    _check_group(setup)
    setup.workload.processes = setup.options.slots or given.number("--num-gpus") or given.number("--num-accelerators")
    setup.check.record("parallel size", given.get("--num-gpus"))
    if setup.group.size > 1 and not given.has_any("-H", "--hostfile"):
        _give_hostfile(setup)
    address, port = torch_env.leader_for_flags(setup)
    setup.flags.add("--no_ssh")
    setup.flags.add("--node_rank", setup.group.rank)
    setup.flags.add("--master_addr", address)
    setup.flags.add("--master_port", port)


def _check_group(setup: Setup) -> None:
    given = setup.given
    leader = given.get("--master-addr") or given.variable("MASTER_ADDR")
    port = given.get("--master-port") or given.variable("MASTER_PORT")
    setup.check.leader_listens_everywhere = True
    setup.check.size(given.get("--num-nodes"))
    setup.check.rank(given.get("--node-rank"))
    if "--master-addr" in given or setup.flags.are_passed_on(SYNTAX):
        setup.check.leader(leader)
    setup.set_rendezvous(leader, port, setup.port(torch_env.PORT))


def _give_hostfile(setup: Setup) -> None:
    processes = setup.workload.processes
    has_default_file = setup.script_context.has_file(_DEFAULT_HOSTFILE)
    uses_default_file = has_default_file or setup.draft.inputs.script_mentions(_DEFAULT_HOSTFILE)
    is_unsure = setup.given.may_hide_flags or (setup.call and setup.call.repeated)
    if not setup.flags.are_passed_on(SYNTAX) and (uses_default_file or (is_unsure and not processes)):
        return
    if not processes:
        cause = "deepspeed needs a hostfile, and so the number of processes in each pod"
        raise Error(cause, set_option("slots", 8), setting="deepspeed")
    if not setup.script_context.is_without_lwsboot:
        setup.flags.require("--hostfile", ALONE)
    setup.flags.add("--hostfile", hostfiles.add_hostfiles(setup, processes))
