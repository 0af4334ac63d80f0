"""torchrun reads each flag from PET_<FLAG> too, so the command stays as it is and scripts work."""

from lwsboot.base.parsing import host_port, whole_number
from lwsboot.derive.command.flags import Syntax
from lwsboot.derive.frameworks.contract import Framework, Supplied
from lwsboot.derive.frameworks.setup import ALONE, Setup
from lwsboot.model.pod import Fact

_STATIC_PORT, _C10D_PORT = 29500, 29400
SYNTAX = Syntax(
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
_COMPARED = ("--nproc-per-node", "--rdzv-backend", "--rdzv-id", "--max-restarts")


def _variable(flag: str) -> str:
    return "PET_" + flag[2:].upper().replace("-", "_")


def _given(setup: Setup, flag: str) -> Fact | None:
    return setup.given.get(flag) or setup.variable(_variable(flag))


def _default(setup: Setup, flag: str, value: object) -> None:
    if flag not in setup.given:
        setup.export(_variable(flag), value)


def _need(setup: Setup, flag: str, effect: str) -> None:
    setup.need(flag, effect, _variable(flag))


def _is_tune(setup: Setup) -> bool:
    return bool(setup.call and setup.call.program == "tune")


def configure(setup: Setup) -> None:
    group, operator = setup.group, setup.group.operator
    setup.read_flags(SYNTAX)
    setup.only_warns, setup.leader_listens_everywhere = _is_tune(setup), True
    standalone = _given(setup, "--standalone")
    if standalone and standalone.value != "0" and group.size > 1:
        setup.only_warns |= bool(operator and not operator.gives_no_ranks)  # Its pods may well run side by side.
        setup.conflict(f"{standalone.source} makes torchrun run 1 pod alone, but the group has {group.size} pods")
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
        if not endpoint and not _is_tune(setup):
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
    may_be_in_env = setup.sight.is_without_lwsboot and setup.sight.absence(_variable("--nproc-per-node")) == "unknown"
    is_hidden = setup.may_hide_flags or may_be_in_env
    setup.processes = whole_number(per_pod.value) if per_pod else 1 if setup.call and not is_hidden else None
    setup.choose_gloo_interface()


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
    setup.rejoining = "at any time"
    if endpoint and not setup.names_leader(endpoint):
        setup.needs = ()  # The rendezvous is outside the group.
        return
    if backend != "c10d":
        return
    _need(setup, "--rdzv-endpoint", "each pod holds a rendezvous of its own")
    setup.rejoining = "while the leader runs"
    if group.roster.is_named:
        setup.also_dials = (group.roster.first_by_name,)  # It gets rank 0, and so the workers' store.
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
    is_launcher=True,
    syntax=SYNTAX,
    rank_setting=("--node-rank", "PET_NODE_RANK"),
    must_agree=("--rdzv-id",),
    signs_of_one_pod=("--standalone ", "--nnodes 1 "),
    signs_of_several_pods=("--nnode", "--node-r", "--master-a", "--rdzv-e"),
    ports=(_STATIC_PORT, _C10D_PORT),
    early_ports=(_STATIC_PORT, _C10D_PORT),
    one_process_per_gpu=True,
    package="torch",
    variables=("TORCH_", "PYTORCH_"),
    by_role="--(nnodes|node-rank|master-addr|master-port|local-addr|rdzv-endpoint|rdzv-conf|role)",
    uses_gloo="without GPUs",
    supplied=(
        Supplied("--nnodes", "PET_NNODES"),
        Supplied("--node-rank", "PET_NODE_RANK"),
        Supplied("--master-addr", "PET_MASTER_ADDR", is_the_leader=True),
        Supplied("--master-port", "PET_MASTER_PORT"),
        Supplied("--rdzv-endpoint", "PET_RDZV_ENDPOINT", is_the_leader=True),
    ),
)
