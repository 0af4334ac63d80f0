"""The flags and ports of `vllm serve` that lwsboot must know."""

from lwsboot.core.command.flags import FlagSyntax

PORT = 29501
DATA_PARALLEL_PORT = 29550

EXECUTOR = "--distributed-executor-backend"
DP = "--data-parallel-size"
LOCAL = "--data-parallel-size-local"
ADDRESS = "--data-parallel-address"
START_RANK = "--data-parallel-start-rank"
RANK = "--data-parallel-rank"
RPC_PORT = "--data-parallel-rpc-port"
BACKEND = "--data-parallel-backend"
HYBRID = "--data-parallel-hybrid-lb"
EXTERNAL = "--data-parallel-external-lb"
MULTI_PORT = "--data-parallel-multi-port-external-lb"

SIZES_OF_A_REPLICA = ("--tensor-parallel-size", "--pipeline-parallel-size", "--prefill-context-parallel-size")
SIZES = (*SIZES_OF_A_REPLICA, DP)
EXAMPLE_SIZE = "--pipeline-parallel-size $(LWSBOOT_NUM_PODS)"

SYNTAX = FlagSyntax(
    valued={
        "--tensor-parallel-size": ("-tp",),
        "--pipeline-parallel-size": ("-pp",),
        "--prefill-context-parallel-size": ("-pcp",),
        DP: ("-dp",),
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
