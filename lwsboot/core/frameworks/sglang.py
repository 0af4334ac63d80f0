"""SGLang reads only flags."""

from collections.abc import Mapping

from lwsboot.core.command.flags import FlagSyntax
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
from lwsboot.core.frameworks.setup import ALONE, Setup
from lwsboot.core.model.command import Call

_PORT, _SERVING_PORT = 20000, 30000
SIZES = ("--tp-size", "--pp-size")
SYNTAX = FlagSyntax(
    valued={
        "--dist-init-addr": ("--nccl-init-addr",),
        "--tp-size": ("--tensor-parallel-size",),
        "--pp-size": ("--pipeline-parallel-size",),
        "--dp-size": ("--data-parallel-size",),
        **dict.fromkeys(("--nnodes", "--node-rank", "--host", "--port", "--config"), ()),
    },
    switches={"--enable-dp-attention": ()},
)


def configure(setup: Setup) -> None:
    setup.read_flags(SYNTAX)
    complete = setup.read_config_file(SYNTAX)
    group, given = setup.group, setup.given
    setup.expect_positive(*SIZES, "--dp-size")
    setup.expect_flags(size="--nnodes", rank="--node-rank", leader="--dist-init-addr")
    if complete:
        setup.spread_sizes(SIZES, "--tp-size $(LWSBOOT_NUM_PODS)")
    setup.align("--pp-size")
    # With attention data parallelism, the replicas share the tensor-parallel processes.
    replicas = 1 if "--enable-dp-attention" in given else setup.number("--dp-size") or 1
    if setup.processes:
        setup.processes *= replicas
    if replicas > 1 and group.size > 1 and complete and not setup.may_hide_flags:
        setup.conflict(
            f"{given['--dp-size'].source} is {replicas}, and SGLang refuses plain data parallelism over several pods",
            "Use --attn-dp-size instead (before SGLang 1.0, add --enable-dp-attention), or run several groups.",
            "parallel-size",
        )
    setup.add("--dist-init-addr", f"{setup.leader_ip(before_port=True)}:{setup.port(_PORT)}")
    setup.meets_at(given.get("--dist-init-addr"), given.get("--dist-init-addr"), setup.port(_PORT))
    setup.need("--nnodes", ALONE)
    setup.need("--dist-init-addr", "each pod takes itself for the leader", "SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE")
    if group.rank:
        setup.need("--node-rank", ALONE)
    setup.add("--nnodes", group.size)
    setup.add("--node-rank", group.rank)
    if group.size > 1:
        setup.export("SGLANG_HOST_IP", setup.pod_ip)
    if group.me.port_offset and group.rank:  # Workers serve a health check, and under `local` share one host.
        setup.add("--port", _SERVING_PORT + group.me.port_offset)
    setup.drop_link("SGLANG_PORT")
    setup.choose_gloo_interface()
    setup.serve_port = setup.number("--port", _SERVING_PORT)
    setup.headless = group.rank > 0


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
