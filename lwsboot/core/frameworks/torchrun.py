"""torchrun reads each flag from PET_<FLAG> too, so the command stays as it is and scripts work.

A side step would read those variables too. Beside one, they become flags for the job's call to pass on.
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
from lwsboot.core.frameworks.setup import ALONE, Setup
from lwsboot.core.model.command import Call, LauncherCall
from lwsboot.core.model.pod import Fact

_STATIC_PORT, _C10D_PORT = 29500, 29400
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
_COMPARED = ("--nproc-per-node", "--rdzv-backend", "--rdzv-id", "--max-restarts")


def _variable(flag: str) -> str:
    return "PET_" + flag[2:].upper().replace("-", "_")


def _given(setup: Setup, flag: str) -> Fact | None:
    return setup.given.get(flag) or setup.variable(_variable(flag))


def _default(setup: Setup, flag: str, value: object) -> None:
    if flag in setup.given:
        return
    if not _must_spare_side_steps(setup):
        setup.export(_variable(flag), value)
    elif not setup.variable(_variable(flag)):
        setup.add(flag, value)


def _must_spare_side_steps(setup: Setup) -> bool:
    """Whether the script has another call that the variables would make wait for the group."""
    if setup.group.size == 1:
        return False
    backend = _given(setup, "--rdzv-backend")
    is_static = not backend or backend.value == "static"
    if any(_reads_the_variables(each, is_static) for each in setup.side_steps):
        return True
    # A script that can't be read may hold such a call, and a call that is wired by hand needs no variable.
    own = {*setup.given, *_flags_in_own_variables(setup)}
    has_address = own & {"--master-addr", "--rdzv-endpoint"}
    has_rank = "--node-rank" in own or not is_static or setup.group.rank == 0
    is_wired = "--nnodes" in own and has_address and has_rank and not _is_tune(setup)
    return bool(is_wired and setup.unread_scripts and "torchrun" not in setup.options.framework)


def _flags_in_own_variables(setup: Setup) -> list[str]:
    """Returns those whose variables the script sets for the call, unless it makes them from lwsboot's."""
    assigned = setup.call.assigned if setup.call else {}
    values = {flag: assigned.get(_variable(flag), "") for flag in SYNTAX.valued}
    return [flag for flag, value in values.items() if value and "PET_" not in value]


def _reads_the_variables(side_step: LauncherCall, is_static: bool) -> bool:
    name, call = side_step
    if name == "torchrun":
        given = flags.read(call.arguments, SYNTAX)
        return not (is_static and "--standalone" in given and "--nnodes" in given)
    return name == "torch" and call.program != "deepspeed"  # accelerate starts its processes through torchrun.


def _node_settings(call: Call, env: Mapping[str, str]) -> NodeSettings:
    given = {flag: fact.value for flag, fact in flags.read(call.arguments, SYNTAX).items()}

    def value(flag: str) -> str:
        return given.get(flag) or env.get(_variable(flag), "")

    if value("--standalone") not in ("", "0"):
        return NodeSettings(nodes="1")
    addresses = filter(None, map(value, ("--master-addr", "--rdzv-endpoint")))
    return NodeSettings(
        nodes=value("--nnodes"),
        has_rank=bool(value("--node-rank")),
        is_given_a_rank=value("--rdzv-backend") not in ("", "static"),
        names_a_peer=any(not is_loopback(host_in(each)) for each in addresses),
        may_hide_flags=call.in_script and flags.unclear(call.arguments, SYNTAX) is not None,
        reads_variables=True,
    )


def _need(setup: Setup, flag: str, effect: str) -> None:
    setup.need(flag, effect, _variable(flag))


def _is_tune(setup: Setup) -> bool:
    return bool(setup.call and setup.call.program == "tune")


def configure(setup: Setup) -> None:
    group, operator = setup.group, setup.group.operator
    setup.read_flags(SYNTAX)
    setup.leader_listens_everywhere = True
    standalone = _given(setup, "--standalone")
    if standalone and standalone.value != "0" and group.size > 1:
        setup.conflict(
            f"{standalone.source} makes torchrun run 1 pod alone, but the group has {group.size} pods", _OR_ALONE
        )
    nodes = _given(setup, "--nnodes")
    if not (nodes and _range_holds(nodes.value, group.size, or_more=bool(operator and operator.is_elastic))):
        setup.expect_size(nodes)
    else:
        setup.claim("node count", nodes)
    _default(setup, "--nnodes", group.size)
    _need(setup, "--nnodes", ALONE)
    endpoint = _given(setup, "--rdzv-endpoint")
    backend = _given(setup, "--rdzv-backend")
    if backend and backend.value != "static":
        _dynamic_rendezvous(setup, backend.value, endpoint)
    else:
        setup.expect_rank(_given(setup, "--node-rank"))
        setup.expect_leader(endpoint or _given(setup, "--master-addr"))
        setup.dials_names |= bool(endpoint)
        leader, port = (endpoint or _given(setup, flag) for flag in ("--master-addr", "--master-port"))
        setup.meets_at(leader, port, setup.port(_STATIC_PORT))
        if (restarts := _given(setup, "--max-restarts")) and restarts.value != "0":
            setup.rejoining = "while the leader runs"
        if group.rank:
            _need(setup, "--node-rank", ALONE)
        # Loopback, the default, does for a leader that is wired by hand. `plan` still asks for the address in a file.
        can_do_without = (
            group.rank == 0 and "--node-rank" in setup.given and not setup.script_context.is_without_lwsboot
        )
        if not endpoint and not _is_tune(setup) and not can_do_without:
            _need(setup, "--master-addr", "each pod takes itself for the leader")
        _default(setup, "--node-rank", group.rank)
        _default(setup, "--master-addr", group.leader.address)
        _default(setup, "--master-port", setup.port(_STATIC_PORT))

    if _is_tune(setup) and group.size > 1:
        _tune(setup)
    if nodes and len(set(nodes.value.split(":"))) > 1:
        setup.rejoining = "at any time"
    setup.given |= {flag: fact for flag in _COMPARED if (fact := _given(setup, flag))}

    per_pod = _given(setup, "--nproc-per-node")
    setup.claim("parallel size", per_pod)
    may_be_in_env = (
        setup.script_context.is_without_lwsboot
        and setup.script_context.absence(_variable("--nproc-per-node")) == "unknown"
    )
    is_hidden = setup.may_hide_flags or may_be_in_env
    setup.processes = whole_number(per_pod.value) if per_pod else 1 if setup.call and not is_hidden else None
    setup.choose_gloo_interface()
    if not setup.call and setup.added:
        side_step = setup.side_steps[0].call.program
        setup.conflict(
            f"the script calls {side_step} for one pod, which the variables for torchrun would make wait for the group",
            "Put `lwsboot run --` in front of the job's own call of torchrun, and not in front of the whole script.",
            "flags-not-added",
        )


def _tune(setup: Setup) -> None:
    """torchtune calls torchrun only if it is given one of its flags, and runs each pod alone without an endpoint."""
    if not setup.given:
        setup.add("--nnodes", setup.group.size)
    address, port = (_given(setup, flag) for flag in ("--master-addr", "--master-port"))
    leader = address.value if address and setup.is_literal(address) else setup.group.leader.address
    number = (port and whole_number(port.value)) or setup.port(_STATIC_PORT)
    _default(setup, "--rdzv-endpoint", host_port(leader, number))
    _need(setup, "--rdzv-endpoint", "torchtune 0.5 and later runs each pod alone")


def _range_holds(text: str, size: int, or_more: bool) -> bool:
    low, high = (whole_number(part) for part in text.partition(":")[::2])
    return low is not None and high is not None and low <= size and (size <= high or or_more)


def _dynamic_rendezvous(setup: Setup, backend: str, endpoint: Fact | None) -> None:
    group = setup.group
    setup.dials_names = True  # The pods dial each other by --local-addr.
    if backend == "c10d":
        setup.expect_leader(endpoint, any_member=True)
    else:
        setup.refuse_loopback(endpoint)
    is_the_operators = group.operator and group.operator.frameworks and "--node-rank" not in setup.given
    if (rank := _given(setup, "--node-rank")) and not is_the_operators:
        setup.note(
            "warning", "rank-ignored", f"{rank.source} has no effect: the {backend} rendezvous assigns ranks itself"
        )
    _default(setup, "--local-addr", group.me.address or setup.pod_ip)
    # Whether there is a roll call goes by the backend alone, since each pod may spell the endpoint in its own way.
    setup.rejoining = "while the leader runs" if backend == "c10d" else "at any time"
    if endpoint and not setup.names_leader(endpoint):
        setup.needs = ()  # The rendezvous may be outside the group.
        if backend == "c10d":
            setup.meets_at(endpoint, endpoint if ":" in endpoint.value else None, _C10D_PORT)
        return
    if backend != "c10d":
        return
    _need(setup, "--rdzv-endpoint", "each pod holds a rendezvous of its own")
    if group.member_list.is_named:
        setup.also_dials = (group.member_list.first_by_name,)  # It gets rank 0, and so the workers' store.
    has_port = endpoint and (":" in endpoint.value or not setup.is_literal(endpoint))
    setup.meets_at(endpoint, endpoint if has_port else None, _C10D_PORT if endpoint else setup.port(_C10D_PORT))
    _default(setup, "--rdzv-endpoint", group.leader.endpoint(setup.options.port or _C10D_PORT))
    # torchrun guesses the host from its hostname, and when no pod guesses itself, all time out.
    conf = _given(setup, "--rdzv-conf")
    if not conf and (not endpoint or setup.is_literal(endpoint)):
        _default(setup, "--rdzv-conf", f"is_host={int(group.rank == 0)}")
    elif conf and "is_host" not in conf.value and group.rank == 0 and not setup.pod.own_entry():
        setup.note(
            "warning",
            "rendezvous-host",
            "torchrun may not see that this pod is the host",
            f"add is_host=1 to {conf.source}",
        )


FRAMEWORK = Framework(
    configure,
    CommandLine(SYNTAX, is_launcher=True, node_settings=_node_settings, rank_settings=("--node-rank", "PET_NODE_RANK")),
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
