"""SGLang reads only flags."""

from lwsboot.derive.command.flags import Syntax
from lwsboot.derive.frameworks.contract import THROUGH_NVIDIA, Framework, Supplied, reach_by_flags
from lwsboot.derive.frameworks.setup import ALONE, Setup

_PORT, _SERVING_PORT = 20000, 30000
SIZES = ("--tp-size", "--pp-size")
SYNTAX = Syntax(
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


FRAMEWORK = Framework(
    configure,
    syntax=SYNTAX,
    parallel_sizes=SIZES,
    rank_setting=("--node-rank",),
    reach=lambda call, env: reach_by_flags(call, SYNTAX, "--nnodes", ("--node-rank",), ("--dist-init-addr",)),
    ports=(_PORT, _SERVING_PORT),
    workers_have_fixed_ports=True,
    host_flag="--host",
    default_host="127.0.0.1",
    serves=True,
    workers_answer_probes=True,
    one_process_per_gpu=True,
    package="sglang",
    variables=("SGLANG_", "SGL_", "TORCH_"),
    by_role="--(nnodes|node-rank|dist-init-addr|host|port|served-model-name|chat-template|.*-parser|enable-metrics)"
    "|SGLANG_HOST_IP",
    uses_gloo="always",
    supplied=(
        Supplied("--nnodes", default="1"),
        Supplied("--node-rank", default="0"),
        Supplied("--dist-init-addr", is_the_leader=True),
    ),
    images={"lmsysorg/sglang:[^/]*(rocm|cann|npu|xeon|xpu)[^/]*": (), "lmsysorg/sglang": THROUGH_NVIDIA},
)
