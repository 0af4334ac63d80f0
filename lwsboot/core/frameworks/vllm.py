"""vLLM over several pods: by --nnodes, by the spelt-out data-parallel flags, or on Ray."""

from collections.abc import Mapping

from lwsboot.core.command import flags
from lwsboot.core.frameworks import added_flags, ray
from lwsboot.core.frameworks.contract import (
    LWSBOOT_ENTRYPOINT,
    CommandLine,
    Distribution,
    Framework,
    InjectRules,
    Ports,
    Processes,
    RollCallRules,
    Serving,
    SuppliedFlag,
    Variables,
    VersionRange,
)
from lwsboot.core.frameworks.node_settings import NodeSettings, node_settings_from_flags
from lwsboot.core.frameworks.setup import ALONE, Setup
from lwsboot.core.model.command import Call
from lwsboot.core.model.roll_call import DataParallelRange

DP, LOCAL, ADDRESS, START_RANK, RANK, RPC_PORT, BACKEND, HYBRID, EXTERNAL, MULTI_PORT = (
    f"--data-parallel-{name}"
    for name in (
        *("size", "size-local", "address", "start-rank", "rank", "rpc-port", "backend"),
        *("hybrid-lb", "external-lb", "multi-port-external-lb"),
    )
)
EXECUTOR = "--distributed-executor-backend"
SIZES = ("--tensor-parallel-size", "--pipeline-parallel-size", "--prefill-context-parallel-size", DP)
SYNTAX = flags.FlagSyntax(
    valued={
        **dict(zip(SIZES, [("-tp",), ("-pp",), ("-pcp",), ("-dp",)], strict=True)),
        "--nnodes": ("-n",),
        "--node-rank": ("-r",),
        "--api-server-count": ("-asc",),
        LOCAL: ("-dpl",),
        ADDRESS: ("-dpa",),
        START_RANK: ("-dpr",),
        RANK: ("-dpn",),
        RPC_PORT: ("-dpp",),
        BACKEND: ("-dpb",),
        **dict.fromkeys(("--master-addr", "--master-port", "--host", "--port", "--config", EXECUTOR), ()),
    },
    switches={"--headless": (), "--grpc": (), HYBRID: ("-dph",), EXTERNAL: ("-dpe",), MULTI_PORT: ("-dpm",)},
)
_PORT, _DATA_PARALLEL_PORT = 29501, 29550
_PACKING = "VLLM_RAY_DP_PACK_STRATEGY"
_EXAMPLE = "--pipeline-parallel-size $(LWSBOOT_NUM_PODS)"


def _node_settings(call: Call, env: Mapping[str, str]) -> NodeSettings:
    given = flags.read(call.arguments, SYNTAX)
    found = node_settings_from_flags(
        call, SYNTAX, "--nnodes", ("--node-rank", START_RANK, RANK), ("--master-addr", ADDRESS)
    )
    is_on_ray = any(given[flag].value == "ray" for flag in (EXECUTOR, BACKEND) if flag in given)
    return found._replace(
        names_a_peer=found.names_a_peer or is_on_ray, may_hide_flags=found.may_hide_flags or "--config" in given
    )


def configure(setup: Setup) -> None:
    setup.read_flags(SYNTAX)
    complete = setup.read_config_file(SYNTAX)
    sees_all = not setup.may_hide_flags
    group, given = setup.group, setup.given
    setup.expect_positive(*SIZES)
    setup.drop_link("VLLM_PORT")
    setup.serve_port = setup.number("--port", 8000)
    if not group.is_alone:
        setup.export("VLLM_HOST_IP", setup.pod_ip)
    setup.choose_gloo_interface()
    if any(given[flag].value == "ray" for flag in (EXECUTOR, BACKEND) if flag in given) or ray.is_chosen(setup):
        _on_ray(setup, sees_all)
        return
    setup.expect_flags(size="--nnodes", rank="--node-rank", leader="--master-addr")
    setup.expect_leader(given.get(ADDRESS), may_be_shared=True)
    replicas = setup.number(DP, 1) or None
    whole_replicas = replicas is None or replicas % group.size == 0 or replicas > group.size
    begun = given.keys() & {LOCAL, ADDRESS, START_RANK, RANK, HYBRID, EXTERNAL, MULTI_PORT}
    spelt_out = (
        begun and "--nnodes" not in given and (whole_replicas or setup.number(LOCAL) == 0 or START_RANK in given)
    )
    if spelt_out and group.size > 1:
        _data_parallel(setup, replicas)
    else:
        if complete:
            setup.spread_sizes(SIZES, _EXAMPLE)
        setup.align(DP)
        _by_nodes(setup, replicas or 1)
    if replicas != 1 and group.size > 1 and (group.leader.port_offset or (spelt_out and setup.options.port)):
        setup.add(
            RPC_PORT, setup.port(_DATA_PARALLEL_PORT) if spelt_out else _DATA_PARALLEL_PORT + group.leader.port_offset
        )
    if setup.headless and not complete and setup.number("--api-server-count") != 0:
        setup.added += ["--api-server-count", "0"]  # The file that can't be read from here may set it.
    setup.headless = setup.headless or "--headless" in given
    if "--headless" in given and group.rank == 0 and group.size > 1 and _is_its_own_leader(setup):
        effect = "is on the leader too, so no pod has an API server"
        setup.never_serves("--headless", effect, "keep it to the workers", is_certain=False)  # Another container may.
    _check_balancer(setup, replicas if sees_all or DP in given else None)


def _is_its_own_leader(setup: Setup) -> bool:
    address = setup.given.get(ADDRESS) or setup.given.get("--master-addr")
    return not address or (setup.is_literal(address) and setup.names_leader(address))


def _check_balancer(setup: Setup, replicas: int | None) -> None:
    """Under hybrid or external load balancing, each pod that holds a replica's engine serves."""
    group, given = setup.group, setup.given
    spans_pods = (
        replicas is not None and replicas < group.size and group.size % replicas == 0 and START_RANK not in given
    )
    holds_an_engine = replicas is not None and group.rank * replicas % group.size == 0
    external = given.get(EXTERNAL) or given.get(RANK)
    if HYBRID in given and spans_pods:
        setup.conflict(
            f"{given[HYBRID].source} needs whole replicas in each pod, but here each spans several pods, "
            "and vLLM refuses hybrid load balancing on the headless ones",
            f"Use {EXTERNAL}, or no load-balancing flag.",
        )
    elif "--headless" in given and (
        mode := given.get(HYBRID) or (external if group.rank and holds_an_engine else None)
    ):
        setup.conflict(
            f"{mode.source} has this pod serve requests, and vLLM refuses that with {given['--headless'].source}",
            "Remove --headless: lwsboot adds it where it belongs.",
        )


def _on_ray(setup: Setup, sees_all: bool) -> None:
    group, total = setup.group, setup.product(SIZES)
    if total and total < group.size and setup.given.keys() & set(SIZES):
        setup.spread_sizes(SIZES, _EXAMPLE)
    elif total and total % group.size == 0:  # Ray can also place uneven shares.
        setup.processes = total // group.size
    setup.pooled_processes, setup.rejoining = total, "at any time"  # Unless lwsboot starts Ray.
    if not setup.given.keys() & {EXECUTOR, BACKEND}:
        setup.add(EXECUTOR, "ray")
        if not setup.variable("TPU_MULTIHOST_BACKEND"):
            setup.need(
                EXECUTOR + " ray", "vLLM leaves Ray unused, and looks for all devices in this pod", since=(0, 11, 1)
            )
    if BACKEND in setup.given and setup.given[BACKEND].value == "ray" and group.size > 1 and sees_all:
        _place_replicas(setup)
    setup.headless = group.rank > 0
    if group.size == 1 or ray.is_chosen(setup):
        return
    effect = "vLLM starts a Ray of its own, which no other pod joins"
    if not (setup.call and setup.call.in_script):
        setup.need("`ray start`", effect, "RAY_ADDRESS")
        ray.start_cluster(setup)
    elif not (setup.variable("RAY_ADDRESS") or setup.call.unread or added_flags.may_have_started_ray(setup)):
        fix = "Add --framework ray, and lwsboot starts it; or --ray running, if another container does."
        setup.conflict(f"the script starts no Ray cluster, so {effect}", fix, "flags-not-added")


def _place_replicas(setup: Setup) -> None:
    """Left to itself, vLLM wants every replica on the leader, and each within one node."""
    size, replicas, packing = setup.group.size, setup.number(DP, 1), setup.variable(_PACKING)
    if not replicas or LOCAL in setup.given or (packing and packing.value == "span"):
        return
    if replicas % size == 0:
        setup.add(LOCAL, replicas // size)
    elif size % replicas == 0 and not packing and (setup.product(SIZES) or 0) >= size:
        setup.export(_PACKING, "span")
    else:
        setup.conflict(
            f"{DP} is {replicas} for {size} pods, and without {LOCAL} Ray is asked to put every replica on the leader",
            f"Give {LOCAL}, the replicas in each pod; or for replicas that span pods, set {_PACKING} to span.",
            "parallel-size",
        )


def _by_nodes(setup: Setup, replicas: int) -> None:
    group, given = setup.group, setup.given
    setup.need("--nnodes", ALONE)
    setup.need("--master-addr", "each pod takes itself for the leader")
    if group.rank:
        setup.need("--node-rank", ALONE)
    setup.add("--nnodes", group.size)
    setup.add("--node-rank", group.rank)
    # ZeroMQ enables IPv6 only for a literal address.
    setup.add("--master-addr", setup.leader_ip() if ":" in setup.pod_ip else group.leader.address)
    setup.meets_at(given.get("--master-addr"), given.get("--master-port"), setup.port(_PORT))
    if setup.options.port or group.leader.port_offset:
        setup.add("--master-port", setup.port(_PORT))
    if given.keys() & {HYBRID, MULTI_PORT} and replicas % group.size == 0:
        setup.add(LOCAL, replicas // group.size)
    first_of_replica = group.rank * replicas % group.size == 0
    if group.rank and not (first_of_replica and _serves_on_each_pod(setup)):
        _make_headless(setup)


def _serves_on_each_pod(setup: Setup) -> bool:
    """Whether the user chose external or hybrid load balancing, which a start rank without --headless implies."""
    given = setup.given
    return bool(given.keys() & {HYBRID, EXTERNAL, RANK, MULTI_PORT}) or (
        START_RANK in given and "--headless" not in given
    )


def _data_parallel(setup: Setup, replicas: int | None) -> None:
    """Completes the form in which each pod runs whole replicas."""
    group, given = setup.group, setup.given
    setup.add(ADDRESS, setup.leader_ip())
    setup.need(ADDRESS, "each pod takes itself for the leader")
    setup.meets_at(given.get(ADDRESS), given.get(RPC_PORT), setup.port(_DATA_PARALLEL_PORT))
    per_replica = setup.product(SIZES[:-1])
    if given.keys() & {RANK, EXTERNAL}:
        setup.need(RANK, "every pod has rank 0")
        setup.expect_size(given.get(DP))
        setup.expect_rank(given.get(RANK))
        setup.add(RANK, group.rank)
        setup.processes = per_replica
        return
    local = setup.number(LOCAL, replicas and replicas // group.size)
    serves = _serves_on_each_pod(setup)
    if local is not None and replicas is not None:
        if LOCAL in given and (first := setup.number(START_RANK, 0)) is not None:
            setup.data_parallel_range = DataParallelRange(first, local, replicas)
        # `plan` adds up the shares of a file as it is written.
        is_on_purpose = START_RANK in given or (
            group.rank == 0 and (local == 0 or setup.script_context.is_without_lwsboot)
        )
        setup.processes = per_replica and per_replica * local
        if local * group.size == replicas:
            start = group.rank * local
            setup.expect(given.get(START_RANK), start, f"this pod's {local} replicas start at rank {start}")
            setup.add(LOCAL, local)
            setup.need(LOCAL, "each pod starts every replica")
            if group.rank:
                setup.need(START_RANK, "each pod's replicas start at rank 0")
            if group.rank or serves:
                setup.add(START_RANK, start)
        elif not is_on_purpose:
            setup.processes = None
            setup.conflict(
                f"{DP} is {replicas}, but {group.size} pods of {local} make {group.size * local}",
                f"Make them equal; or for an uneven layout, give each pod its {START_RANK}.",
                "parallel-size",
            )
    elif group.rank and START_RANK not in given and not setup.may_hide_flags:
        cause = "the data-parallel sizes aren't plain numbers, so each pod's replicas would start at rank 0"
        setup.conflict(cause, f"Give each worker its {START_RANK}.", "flags-not-added")
    if group.rank and not serves:
        _make_headless(setup)


def _make_headless(setup: Setup) -> None:
    setup.add("--headless")
    if setup.number("--api-server-count") != 0:
        setup.need("--headless", "a worker starts a server of its own and fails, while the leader waits")
    setup.headless = True
    call, command = setup.call, setup.command
    if setup.number("--api-server-count", 0) != 0:
        setup.drop(SYNTAX, ("--api-server-count",), "a headless worker refuses it")
    if "--api-server-count" in setup.in_config_file:
        setup.added += ["--api-server-count", "0"]  # A flag beats the file.
    setup.drop(SYNTAX, ("--grpc",), "with it, vLLM ignores --headless")
    if "--grpc" in setup.in_config_file:
        setup.conflict(
            f"{setup.given['--grpc'].source} makes vLLM ignore --headless, and no flag can undo it",
            "Move it from the file to the command, from which lwsboot drops it on workers.",
        )
    if not (call and command and call.program.endswith("api_server")):
        return
    setup.must_lose(call.program, "it ignores --headless, unlike `vllm serve`")
    if call.in_script:
        setup.conflict("the api_server module ignores --headless", "Give workers `vllm serve`.", "flags-not-added")
    else:
        module = command[call.arguments_at - 1].replace(call.program, "vllm.entrypoints.cli.main")
        command[call.arguments_at - 1 : call.arguments_at] = [module, "serve"]
        setup.note("info", "module-replaced", "running `vllm serve`: the api_server module ignores --headless")


_OF_THE_PLACE = (
    *("--headless", "--nnodes", "--node-rank", "--master-addr", "--master-port", "--config", "VLLM_HOST_IP"),
    *(LOCAL, ADDRESS, START_RANK, RANK, RPC_PORT),
)
_OF_THE_API_SERVER = (
    *("--host", "--port", "--grpc", "--api-server-count", "--served-model-name", "--chat-template", "--.*-parser"),
    *("--enable-auto-tool-choice", "--uvicorn-.*", "--ssl-.*", "--allow(ed)?-.*", "--(en|dis)able-log-.*"),
    *("--uds", "--root-path", "--middleware", "--chat-template-.*", "--response-role", "--tool-.*", "--max-log-len"),
    *("--disable-(uvicorn|access|fastapi)-.*", "--enable-(prompt-tokens-details|request-id-headers)"),
)
_USE_RAY = (
    f"That version spans pods through Ray. Give it `{EXECUTOR} ray` and no flags for nodes, with `lwsboot run --` "
    "in front, which starts Ray; add --ray running if you start Ray yourself. Or use a newer image."
)
_EXAMPLES = "/vllm-workspace/examples"
_BEFORE_0_11_1 = r":v0\.((\d|10)\.\d|11\.0(?!\d))[^/]*"

_FEATURES = {
    **dict.fromkeys(("--headless", LOCAL, ADDRESS, START_RANK, RPC_PORT), VersionRange((0, 9, 0), remedy=_USE_RAY)),
    **dict.fromkeys(("--nnodes", "--node-rank", "--master-addr"), VersionRange(first=(0, 11, 1), remedy=_USE_RAY)),
    EXTERNAL: VersionRange(first=(0, 11, 1)),
    HYBRID: VersionRange(first=(0, 10, 0)),
    "ray": VersionRange(gone=(0, 18, 0), remedy="Install Ray first, or use --nnodes and --node-rank."),
    f"{_EXAMPLES}/online_serving/multi-node-serving.sh": VersionRange(gone=(0, 21, 0), remedy="It is in ray_serving/."),
    f"{_EXAMPLES}/ray_serving/multi-node-serving.sh": VersionRange((0, 21, 0), remedy="It is in online_serving/."),
}

FRAMEWORK = Framework(
    configure,
    CommandLine(SYNTAX, node_settings=_node_settings, parallel_sizes=SIZES, rank_settings=("--node-rank",)),
    Ports(fixed=(_PORT, _DATA_PARALLEL_PORT), early=(_PORT,)),
    Serving(headless_flags=("--headless",), breaks_on_service_links=True),
    Processes(one_per_gpu=True),
    Variables(prefixes=("VLLM_", "TORCH_")),
    RollCallRules(may_differ="|".join((*_OF_THE_PLACE, *_OF_THE_API_SERVER)), uses_gloo="always"),
    Distribution(
        package="vllm",
        entrypoints={
            "lwsboot-vllm": (*LWSBOOT_ENTRYPOINT, "vllm", "serve"),
            f"vllm/vllm-openai{_BEFORE_0_11_1}": ("python3", "-m", "vllm.entrypoints.openai.api_server"),
            "vllm/vllm-openai": ("vllm", "serve"),
        },
        versioned_images=r"vllm/vllm-openai",
        features=_FEATURES,
    ),
    InjectRules(
        supplied_flags=(
            SuppliedFlag("--nnodes", default="1"),
            SuppliedFlag("--node-rank", default="0"),
            SuppliedFlag("--master-addr", is_the_leader=True),
            SuppliedFlag("--master-port", default=str(_PORT)),
            SuppliedFlag(ADDRESS, is_the_leader=True),
            SuppliedFlag(START_RANK),
            SuppliedFlag(RANK),
            SuppliedFlag("--headless"),
        ),
        options_after={"ray": ("--ray", "running")},
    ),
)
