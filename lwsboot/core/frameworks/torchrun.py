"""torchrun reads each flag from PET_<FLAG> too, so the command stays as it is and scripts work.

If the script also calls a launcher for one pod (a side step), that launcher would read the variables too. lwsboot then
supplies flags instead, for the job's call alone.
"""

from collections.abc import Mapping

from lwsboot.core.base.parsing import host_in, host_port, is_loopback, whole_number
from lwsboot.core.command import flags
from lwsboot.core.command.flags import FlagSyntax
from lwsboot.core.frameworks.contract import (
    CommandLine,
    Distribution,
    Framework,
    InjectRules,
    Ports,
    Processes,
    RollCallRules,
    SuppliedFlag,
    Variables,
)
from lwsboot.core.frameworks.node_settings import NodeSettings
from lwsboot.core.frameworks.setup import ALONE, OWN_LEADER, Setup
from lwsboot.core.model.command import Call, LauncherCall
from lwsboot.core.model.pod import Fact

_STATIC_PORT = 29500
_C10D_PORT = 29400
SYNTAX = FlagSyntax(
    valued=dict.fromkeys(
        (
            *("--nnodes", "--node-rank", "--nproc-per-node", "--master-addr", "--master-port", "--local-addr"),
            *("--rdzv-backend", "--rdzv-endpoint", "--rdzv-conf", "--rdzv-id", "--max-restarts"),
        ),
        (),
    ),
    switches={
        "--module": ("-m",),
        **dict.fromkeys(("--standalone", "--no-python", "--run-path", "--virtual-local-rank", "--use-env"), ()),
    },
    ends_at_operand=True,
)
_OR_ALONE = "Remove it. If the pods are meant to work alone, set LWSBOOT_SCOPE to pod instead."
# These don't train, but start accelerate or torchrun too.
_OTHER_AXOLOTL_LAUNCHERS = ("axolotl evaluate", "axolotl inference", "axolotl merge-sharded-fsdp-weights")
_COMPARED_IN_ROLL_CALL = ("--nproc-per-node", "--rdzv-backend", "--rdzv-id", "--max-restarts")


def configure(setup: Setup) -> None:
    """Checks the call against the group, and sets the PET_ variables that it lacks."""
    setup.given.read_flags(SYNTAX)
    complete(setup)


def complete(setup: Setup) -> None:
    """Does so for flags that have been read already, from torchrun's call or from one that passes them on."""
    setup.check.leader_listens_everywhere = True
    _refuse_standalone(setup)
    _give_node_count(setup)
    backend = _given(setup, "--rdzv-backend")
    if backend and backend.value != "static":
        _dynamic_rendezvous(setup, backend.value)
    else:
        _static_rendezvous(setup)
    if _is_torchtune(setup) and setup.group.size > 1:
        _complete_torchtune(setup)
    nodes = _given(setup, "--nnodes")
    if nodes and len(set(nodes.value.split(":"))) > 1:  # A range makes the job elastic.
        setup.peers.rejoining = "at any time"
    # PET_ values are recorded under their flags, so that the roll call compares both spellings.
    for flag in _COMPARED_IN_ROLL_CALL:
        if setting := _given(setup, flag):
            setup.given[flag] = setting
    _count_processes(setup)
    setup.env.choose_gloo_interface()
    _refuse_hidden_call_beside_side_step(setup)


def _refuse_standalone(setup: Setup) -> None:
    standalone = _given(setup, "--standalone")
    if standalone and standalone.value != "0" and setup.group.size > 1:
        cause = f"{standalone.source} makes torchrun run 1 pod alone, but the group has {setup.group.size} pods"
        setup.check.conflict(cause, _OR_ALONE, setting=standalone.source)


def _give_node_count(setup: Setup) -> None:
    group = setup.group
    nodes = _given(setup, "--nnodes")
    may_grow = bool(group.operator and group.operator.is_elastic)
    if nodes and _range_includes(nodes.value, group.size, may_grow):
        setup.check.record("node count", nodes)
    else:
        setup.check.size(nodes)
    _set_default(setup, "--nnodes", group.size)
    _require(setup, "--nnodes", ALONE)


def _range_includes(text: str, size: int, may_grow: bool) -> bool:
    first, _, last = text.partition(":")
    low = whole_number(first)
    high = whole_number(last)
    return low is not None and high is not None and low <= size and (size <= high or may_grow)


def _static_rendezvous(setup: Setup) -> None:
    group = setup.group
    endpoint = _given(setup, "--rdzv-endpoint")
    leader = endpoint or _given(setup, "--master-addr")
    setup.check.rank(_given(setup, "--node-rank"))
    setup.check.leader(leader)
    setup.set_rendezvous(leader, endpoint or _given(setup, "--master-port"), setup.port(_STATIC_PORT))
    if endpoint:
        setup.peers.connects_by_name = True
    restarts = _given(setup, "--max-restarts")
    if restarts and restarts.value != "0":
        setup.peers.rejoining = "while the leader runs"

    if group.rank:
        _require(setup, "--node-rank", ALONE)
    # A leader that is wired by hand can keep the default, loopback. Without lwsboot, `plan` still wants the address.
    is_wired_leader = group.rank == 0 and "--node-rank" in setup.given and not setup.script_context.is_without_lwsboot
    if not endpoint and not _is_torchtune(setup) and not is_wired_leader:
        _require(setup, "--master-addr", OWN_LEADER)
    _set_default(setup, "--node-rank", group.rank)
    _set_default(setup, "--master-addr", group.leader.address)
    _set_default(setup, "--master-port", setup.port(_STATIC_PORT))


def _dynamic_rendezvous(setup: Setup, backend: str) -> None:
    endpoint = _given(setup, "--rdzv-endpoint")
    setup.peers.connects_by_name = True  # The pods connect to each other by --local-addr.
    # Whether there is a roll call goes by the backend alone, since each pod may spell the endpoint in its own way.
    if backend == "c10d":
        setup.check.leader(endpoint, any_member=True)
        setup.peers.rejoining = "while the leader runs"
    else:
        setup.check.not_loopback(endpoint)
        setup.peers.rejoining = "at any time"
    _warn_of_ignored_rank(setup, backend)
    _set_default(setup, "--local-addr", setup.group.me.address or setup.pod_ip)

    if endpoint and not setup.given.may_name_leader(endpoint):
        setup.peers.awaited = ()  # The rendezvous may be outside the group.
        if backend == "c10d":
            port = endpoint if ":" in endpoint.value else None
            setup.set_rendezvous(endpoint, port, _C10D_PORT)
    elif backend == "c10d":
        _c10d_on_the_leader(setup, endpoint)


def _warn_of_ignored_rank(setup: Setup, backend: str) -> None:
    operator = setup.group.operator
    operator_set_the_rank = operator and operator.frameworks and "--node-rank" not in setup.given
    rank = _given(setup, "--node-rank")
    if rank and not operator_set_the_rank:
        cause = f"{rank.source} has no effect: the {backend} rendezvous assigns ranks itself"
        setup.draft.note("warning", "rank-ignored", cause, setting=rank.source)


def _c10d_on_the_leader(setup: Setup, endpoint: Fact | None) -> None:
    group = setup.group
    _require(setup, "--rdzv-endpoint", "each pod starts a rendezvous of its own")
    if group.member_list.is_named:
        setup.peers.also_connects_to = (
            group.member_list.first_by_name,
        )  # c10d gives it rank 0, so it hosts the workers' store.
    if not endpoint:
        setup.set_rendezvous(None, None, setup.port(_C10D_PORT))
    elif ":" in endpoint.value or not setup.given.is_literal(endpoint):
        setup.set_rendezvous(endpoint, endpoint, _C10D_PORT)
    else:
        setup.set_rendezvous(endpoint, None, _C10D_PORT)
    _set_default(setup, "--rdzv-endpoint", group.leader.endpoint(setup.options.port or _C10D_PORT))

    # torchrun guesses the host from its hostname, and when no pod guesses itself, all time out.
    conf = _given(setup, "--rdzv-conf")
    if not conf and (not endpoint or setup.given.is_literal(endpoint)):
        _set_default(setup, "--rdzv-conf", f"is_host={int(group.rank == 0)}")
    elif conf and "is_host" not in conf.value and group.rank == 0 and not setup.draft.inputs.pod.own_entry():
        cause = "torchrun may not see that this pod is the host"
        setup.draft.note("warning", "rendezvous-host", cause, f"add is_host=1 to {conf.source}")


def _is_torchtune(setup: Setup) -> bool:
    return bool(setup.call and setup.call.program == "tune")


def _complete_torchtune(setup: Setup) -> None:
    """torchtune calls torchrun only if it is given one of its flags, and runs each pod alone without an endpoint."""
    if not setup.given:
        setup.flags.add("--nnodes", setup.group.size)
    leader = setup.group.leader.address
    users_address = _given(setup, "--master-addr")
    if users_address and setup.given.is_literal(users_address):
        leader = users_address.value
    users_port = _given(setup, "--master-port")
    port = (users_port and whole_number(users_port.value)) or setup.port(_STATIC_PORT)
    _set_default(setup, "--rdzv-endpoint", host_port(leader, port))
    _require(setup, "--rdzv-endpoint", "torchtune 0.5 and later runs each pod alone")


def _count_processes(setup: Setup) -> None:
    per_pod = _given(setup, "--nproc-per-node")
    setup.check.record("parallel size", per_pod)
    context = setup.script_context
    may_be_in_env = context.is_without_lwsboot and context.absence(_variable_for("--nproc-per-node")) == "unknown"
    if per_pod:
        setup.workload.processes = whole_number(per_pod.value)
    elif setup.call and not setup.given.may_hide_flags and not may_be_in_env:
        setup.workload.processes = 1
    else:
        setup.workload.processes = None


def _refuse_hidden_call_beside_side_step(setup: Setup) -> None:
    """Flags can't reach a call that lwsboot doesn't see, and variables would reach the side step too."""
    if setup.call or not setup.flags.added:
        return
    side_step = setup.draft.calls.side_steps[0].call.program
    setup.check.conflict(
        f"the script calls {side_step} for one pod, which the variables for torchrun would make wait for the group",
        "Put `lwsboot run --` in front of the job's own call of torchrun, and not in front of the whole script.",
        "flags-not-added",
    )


# Each setting is a flag, or its PET_ variable.


def _variable_for(flag: str) -> str:
    return "PET_" + flag[2:].upper().replace("-", "_")


def _given(setup: Setup, flag: str) -> Fact | None:
    return setup.given.get(flag) or setup.given.variable(_variable_for(flag))


def _require(setup: Setup, flag: str, effect: str) -> None:
    setup.flags.require(flag, effect, _variable_for(flag))


def _set_default(setup: Setup, flag: str, value: object) -> None:
    if flag in setup.given:
        return
    if not _variables_may_harm_side_step(setup):
        setup.env.export(_variable_for(flag), value)
    elif not setup.given.variable(_variable_for(flag)):
        setup.flags.add(flag, value)


def _variables_may_harm_side_step(setup: Setup) -> bool:
    """Returns whether the script has another call that the variables would make wait for the group."""
    if setup.group.size == 1:
        return False
    backend = _given(setup, "--rdzv-backend")
    is_static = not backend or backend.value == "static"
    if any(_reads_the_variables(side_step, is_static) for side_step in setup.draft.calls.side_steps):
        return True
    if setup.framework == "axolotl" and setup.draft.inputs.called_among(_OTHER_AXOLOTL_LAUNCHERS):
        return True
    # A script that can't be read may hold such a call, and a call that is wired by hand needs no variable.
    has_unread_script = bool(setup.draft.calls.unread_scripts)
    return has_unread_script and "torchrun" not in setup.options.framework and _is_wired_by_hand(setup, is_static)


def _is_wired_by_hand(setup: Setup, is_static: bool) -> bool:
    settings = set(setup.given)
    if setup.call:
        for flag in SYNTAX.valued:
            value = setup.call.assigned.get(_variable_for(flag), "")
            if value and "PET_" not in value:  # Otherwise the script makes it from lwsboot's variable.
                settings.add(flag)
    has_address = "--master-addr" in settings or "--rdzv-endpoint" in settings
    has_rank = "--node-rank" in settings or not is_static or setup.group.rank == 0
    return "--nnodes" in settings and has_address and has_rank and not _is_torchtune(setup)


def _reads_the_variables(side_step: LauncherCall, is_static: bool) -> bool:
    name, call = side_step
    if name == "torchrun":
        given = flags.read(call.arguments, SYNTAX)
        return not (is_static and "--standalone" in given and "--nnodes" in given)
    if name in ("axolotl", "swift"):
        return True
    return name == "torch" and call.program != "deepspeed"  # accelerate starts its processes through torchrun.


def node_settings(call: Call, env: Mapping[str, str], syntax: FlagSyntax = SYNTAX) -> NodeSettings:
    """Returns what the call says about its nodes. A program that passes its flags on to torchrun has its `syntax`."""
    given = {flag: fact.value for flag, fact in flags.read(call.arguments, syntax).items()}

    def value(flag: str) -> str:
        return given.get(flag) or env.get(_variable_for(flag), "")

    if value("--standalone") not in ("", "0"):
        return NodeSettings(nodes="1")
    addresses = [value(flag) for flag in ("--master-addr", "--rdzv-endpoint") if value(flag)]
    return NodeSettings(
        nodes=value("--nnodes"),
        has_rank=bool(value("--node-rank")),
        is_given_a_rank=value("--rdzv-backend") not in ("", "static"),
        names_a_peer=any(not is_loopback(host_in(address)) for address in addresses),
        may_hide_flags=call.in_script and flags.unclear(call.arguments, syntax) is not None,
        reads_variables=True,
    )


FRAMEWORK = Framework(
    configure,
    CommandLine(SYNTAX, is_launcher=True, node_settings=node_settings, rank_settings=("--node-rank", "PET_NODE_RANK")),
    Ports(fixed=(_STATIC_PORT, _C10D_PORT), early=(_STATIC_PORT, _C10D_PORT)),
    processes=Processes(one_per_gpu=True),
    variables=Variables(prefixes=("TORCH_", "PYTORCH_")),
    roll_call=RollCallRules(
        must_agree=("--rdzv-id",),
        may_differ="--(nnodes|node-rank|master-addr|master-port|local-addr|rdzv-endpoint|rdzv-conf|role)",
        uses_gloo="without GPUs",
    ),
    distribution=Distribution(package="torch"),
    inject=InjectRules(
        supplied_flags=(
            SuppliedFlag("--nnodes", "PET_NNODES"),
            SuppliedFlag("--node-rank", "PET_NODE_RANK"),
            SuppliedFlag("--master-addr", "PET_MASTER_ADDR", is_the_leader=True),
            SuppliedFlag("--master-port", "PET_MASTER_PORT"),
            SuppliedFlag("--rdzv-endpoint", "PET_RDZV_ENDPOINT", is_the_leader=True),
        )
    ),
)
