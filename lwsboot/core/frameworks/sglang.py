"""SGLang, which learns of its peers from flags alone."""

from collections.abc import Mapping

from lwsboot.core.command.flags import FlagSyntax
from lwsboot.core.frameworks import parallel_sizes
from lwsboot.core.frameworks.contract import (
    NVIDIA_ENTRYPOINT,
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
)
from lwsboot.core.frameworks.node_settings import NodeSettings, node_settings_from_flags
from lwsboot.core.frameworks.setup import ALONE, OWN_LEADER, Setup
from lwsboot.core.model.command import Call

_PORT = 20000
_SERVING_PORT = 30000
SIZES = ("--tp-size", "--pp-size")
SYNTAX = FlagSyntax(
    valued={
        "--dist-init-addr": ("--nccl-init-addr",),
        "--tp-size": ("--tensor-parallel-size",),
        "--pp-size": ("--pipeline-parallel-size",),
        "--dp-size": ("--data-parallel-size",),
        **dict.fromkeys(("--nnodes", "--node-rank", "--host", "--port", "--config", "--disagg-config"), ()),
    },
    switches={"--enable-dp-attention": ()},
)


def configure(setup: Setup) -> None:
    """Checks the call and its config file, and adds --dist-init-addr, --nnodes and --node-rank."""
    group = setup.group
    given = setup.given
    given.read_flags(SYNTAX)
    has_read_config = given.read_config_file(SYNTAX)
    is_dynamo = bool(setup.call and setup.call.program == "dynamo.sglang")
    if is_dynamo and (section := _dynamo_config_section(setup)):
        given.hidden_in = given.hidden_in or section
        has_read_config = False
    parallel_sizes.check_positive(setup, (*SIZES, "--dp-size"))
    setup.check.size(given.get("--nnodes"))
    setup.check.rank(given.get("--node-rank"))
    setup.check.leader(given.get("--dist-init-addr"))
    _check_sizes(setup, has_read_config)
    _add_group(setup)
    if group.size > 1:
        setup.env.export("SGLANG_HOST_IP", setup.pod_ip)
    setup.env.drop_service_link("SGLANG_PORT")
    setup.env.choose_gloo_interface()
    if not is_dynamo:  # Dynamo's worker has no HTTP server: its frontend takes the requests.
        setup.workload.serve_port = given.number("--port", _SERVING_PORT)
    setup.workload.headless = group.rank > 0


def _dynamo_config_section(setup: Setup) -> str:
    """Returns the file from one of whose sections Dynamo takes more flags, or nothing. lwsboot doesn't read it."""
    config = setup.given.get("--disagg-config") or setup.given.variable("DYN_SGL_DISAGG_CONFIG")
    if config:
        return config.value
    return ""


def _check_sizes(setup: Setup, has_read_config: bool) -> None:
    given = setup.given
    if has_read_config:
        parallel_sizes.divide_product(setup, SIZES, "--tp-size $(LWSBOOT_NUM_PODS)")
    parallel_sizes.check_aligned(setup, "--pp-size")
    if "--enable-dp-attention" in given:  # The replicas then share the tensor-parallel processes.
        return
    replicas = given.number("--dp-size") or 1
    if setup.workload.processes:
        setup.workload.processes *= replicas
    if replicas > 1 and setup.group.size > 1 and has_read_config and not given.may_hide_flags:
        source = given["--dp-size"].source
        setup.check.conflict(
            f"{source} is {replicas}, and SGLang refuses plain data parallelism over several pods",
            "Use --attn-dp-size instead (before SGLang 1.0, add --enable-dp-attention), or run several groups.",
            "parallel-size",
            setting=source,
        )


def _add_group(setup: Setup) -> None:
    group = setup.group
    address = setup.given.get("--dist-init-addr")
    setup.set_rendezvous(address, address, setup.port(_PORT))
    setup.flags.require("--nnodes", ALONE)
    setup.flags.require("--dist-init-addr", OWN_LEADER, "SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE")
    if group.rank:
        setup.flags.require("--node-rank", ALONE)
    setup.flags.add("--dist-init-addr", f"{setup.leader_ip(before_port=True)}:{setup.port(_PORT)}")
    setup.flags.add("--nnodes", group.size)
    setup.flags.add("--node-rank", group.rank)
    if group.me.port_offset and group.rank:  # Workers serve a health check, and under `local` they share one host.
        setup.flags.add("--port", _SERVING_PORT + group.me.port_offset)


def _node_settings(call: Call, env: Mapping[str, str]) -> NodeSettings:
    return node_settings_from_flags(call, SYNTAX, "--nnodes", ("--node-rank",), ("--dist-init-addr",))


FRAMEWORK = Framework(
    configure,
    CommandLine(SYNTAX, node_settings=_node_settings, parallel_sizes=SIZES, rank_settings=("--node-rank",)),
    Ports(fixed=(_PORT, _SERVING_PORT), workers_use_fixed=True),
    Serving(default_host="127.0.0.1", workers_answer_probes=True),
    Processes(one_per_gpu=True),
    Variables(prefixes=("SGLANG_", "SGL_", "TORCH_")),
    RollCallRules(
        may_differ="--(nnodes|node-rank|dist-init-addr|host|port|served-model-name|chat-template|.*-parser"
        "|enable-metrics)|SGLANG_HOST_IP",
        uses_gloo="always",
    ),
    Distribution(
        package="sglang",
        entrypoints={"lmsysorg/sglang:[^/]*(rocm|cann|npu|xeon|xpu)[^/]*": (), "lmsysorg/sglang": NVIDIA_ENTRYPOINT},
    ),
    InjectRules(
        supplied_flags=(
            SuppliedFlag("--nnodes", default="1"),
            SuppliedFlag("--node-rank", default="0"),
            SuppliedFlag("--dist-init-addr", is_the_leader=True),
        )
    ),
)
