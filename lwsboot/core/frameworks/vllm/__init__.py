"""vLLM over several pods: by --nnodes, by the spelt-out data-parallel flags, or on Ray."""

from collections.abc import Mapping

from lwsboot.core.command.flags import read
from lwsboot.core.frameworks import parallel_sizes, ray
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
from lwsboot.core.frameworks.setup import ALONE, OWN_LEADER, Setup
from lwsboot.core.frameworks.vllm import data_parallel, headless, on_ray
from lwsboot.core.frameworks.vllm.flags import (
    ADDRESS,
    BACKEND,
    DATA_PARALLEL_PORT,
    DP,
    EXAMPLE_SIZE,
    EXECUTOR,
    EXTERNAL,
    HYBRID,
    LOCAL,
    MULTI_PORT,
    PORT,
    RANK,
    RPC_PORT,
    SIZES,
    START_RANK,
    SYNTAX,
)
from lwsboot.core.model.command import Call


def configure(setup: Setup) -> None:
    """Checks the call and its config file, and completes it in whichever of the three forms the user has chosen."""
    given = setup.given
    given.read_flags(SYNTAX)
    has_read_config = given.read_config_file(SYNTAX)
    parallel_sizes.check_positive(setup, SIZES)
    if headless.is_dynamo(setup):  # It has no HTTP server: Dynamo's frontend takes the requests.
        headless.read_dynamo_switch(setup)
    else:
        setup.workload.serve_port = given.number("--port", 8000)
    setup.env.drop_service_link("VLLM_PORT")
    if not setup.group.is_alone:
        setup.env.export("VLLM_HOST_IP", setup.pod_ip)
    setup.env.choose_gloo_interface()
    if "ray" in (given.text(EXECUTOR), given.text(BACKEND)) or ray.is_chosen(setup):
        on_ray.configure(setup)
    else:
        _configure_without_ray(setup, has_read_config)


def _configure_without_ray(setup: Setup, has_read_config: bool) -> None:
    given = setup.given
    setup.check.size(given.get("--nnodes"))
    setup.check.rank(given.get("--node-rank"))
    setup.check.leader(given.get("--master-addr"))
    setup.check.leader(given.get(ADDRESS), may_be_shared=True)
    replicas = given.number(DP, 1) or None
    is_spelt_out = data_parallel.is_spelt_out(setup, replicas)
    if is_spelt_out:
        data_parallel.complete(setup, replicas)
    else:
        if has_read_config:
            parallel_sizes.divide_product(setup, SIZES, EXAMPLE_SIZE)
        parallel_sizes.check_aligned(setup, DP)
        _complete_by_nodes(setup, replicas or 1)
    if replicas != 1:
        data_parallel.move_rpc_port(setup, is_spelt_out)
    may_set_server_count = not has_read_config and not headless.is_dynamo(setup)  # Dynamo refuses that flag.
    if setup.workload.headless and may_set_server_count and given.number("--api-server-count") != 0:
        setup.flags.added += ["--api-server-count", "0"]  # The file that can't be read from here may set it.
    if "--headless" in given:
        setup.workload.headless = True
        headless.check_leader_serves(setup)
    if DP in given or not given.may_hide_flags:
        data_parallel.check_load_balancing(setup, replicas)
    else:
        data_parallel.check_load_balancing(setup, None)


def _complete_by_nodes(setup: Setup, replicas: int) -> None:
    group = setup.group
    given = setup.given
    setup.flags.require("--nnodes", ALONE)
    setup.flags.require("--master-addr", OWN_LEADER)
    if group.rank:
        setup.flags.require("--node-rank", ALONE)
    setup.flags.add("--nnodes", group.size)
    setup.flags.add("--node-rank", group.rank)
    if ":" in setup.pod_ip:  # ZeroMQ enables IPv6 only for a literal address.
        setup.flags.add("--master-addr", setup.leader_ip())
    else:
        setup.flags.add("--master-addr", group.leader.address)
    setup.set_rendezvous(given.get("--master-addr"), given.get("--master-port"), setup.port(PORT))
    if setup.options.port or group.leader.port_offset:
        setup.flags.add("--master-port", setup.port(PORT))
    if given.has_any(HYBRID, MULTI_PORT) and replicas % group.size == 0:
        setup.flags.add(LOCAL, replicas // group.size)
    is_first_of_replica = group.rank * replicas % group.size == 0
    if group.rank and not (is_first_of_replica and data_parallel.serves_on_each_pod(setup)):
        headless.make_headless(setup)


def _node_settings(call: Call, env: Mapping[str, str]) -> NodeSettings:
    given = read(call.arguments, SYNTAX)
    rank_flags = ("--node-rank", START_RANK, RANK)
    settings = node_settings_from_flags(call, SYNTAX, "--nnodes", rank_flags, ("--master-addr", ADDRESS))
    is_on_ray = any(given[flag].value == "ray" for flag in (EXECUTOR, BACKEND) if flag in given)
    return settings._replace(
        names_a_peer=settings.names_a_peer or is_on_ray, may_hide_flags=settings.may_hide_flags or "--config" in given
    )


_DIFFER_BY_RANK = (
    *("--headless", "--nnodes", "--node-rank", "--master-addr", "--master-port", "--config", "VLLM_HOST_IP"),
    *(LOCAL, ADDRESS, START_RANK, RANK, RPC_PORT),
)
_ONLY_FOR_THE_API_SERVER = (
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
    Ports(fixed=(PORT, DATA_PARALLEL_PORT), early=(PORT,)),
    Serving(headless_flags=("--headless",), breaks_on_service_links=True),
    Processes(one_per_gpu=True),
    Variables(prefixes=("VLLM_", "TORCH_")),
    RollCallRules(may_differ="|".join((*_DIFFER_BY_RANK, *_ONLY_FOR_THE_API_SERVER)), uses_gloo="always"),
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
            SuppliedFlag("--master-port", default=str(PORT)),
            SuppliedFlag(ADDRESS, is_the_leader=True),
            SuppliedFlag(START_RANK),
            SuppliedFlag(RANK),
            SuppliedFlag("--headless"),
        ),
        options_after={"ray": ("--ray", "running")},
    ),
)
