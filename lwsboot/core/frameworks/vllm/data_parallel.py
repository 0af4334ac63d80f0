"""vLLM's data parallelism, in which each pod runs whole replicas, and its modes of load balancing."""

from lwsboot.core.frameworks import parallel_sizes
from lwsboot.core.frameworks.setup import OWN_LEADER, Setup
from lwsboot.core.frameworks.vllm import headless
from lwsboot.core.frameworks.vllm.flags import (
    ADDRESS,
    DATA_PARALLEL_PORT,
    DP,
    EXTERNAL,
    HYBRID,
    LOCAL,
    MULTI_PORT,
    RANK,
    RPC_PORT,
    SIZES_OF_A_REPLICA,
    START_RANK,
)
from lwsboot.core.model.framework_config import DataParallelRange


def is_spelt_out(setup: Setup, replicas: int | None) -> bool:
    """Returns whether the user has begun to give the --data-parallel flags for each pod, in place of --nnodes."""
    given = setup.given
    size = setup.group.size
    has_begun = given.has_any(LOCAL, ADDRESS, START_RANK, RANK, HYBRID, EXTERNAL, MULTI_PORT)
    if size == 1 or not has_begun or "--nnodes" in given:
        return False
    has_whole_replicas = replicas is None or replicas % size == 0 or replicas > size
    return has_whole_replicas or given.number(LOCAL) == 0 or START_RANK in given


def serves_on_each_pod(setup: Setup) -> bool:
    """Returns whether the user chose external or hybrid load balancing. A start rank without --headless implies it."""
    given = setup.given
    return given.has_any(HYBRID, EXTERNAL, RANK, MULTI_PORT) or (START_RANK in given and "--headless" not in given)


def complete(setup: Setup, replicas: int | None) -> None:
    """Adds the data-parallel flags that the user has left out. `replicas` is None if it isn't a plain number."""
    group = setup.group
    given = setup.given
    setup.flags.add(ADDRESS, setup.leader_ip())
    setup.flags.require(ADDRESS, OWN_LEADER)
    setup.set_rendezvous(given.get(ADDRESS), given.get(RPC_PORT), setup.port(DATA_PARALLEL_PORT))
    if given.has_any(RANK, EXTERNAL):
        _one_replica_in_each_pod(setup)
        return
    local = given.number(LOCAL, replicas and replicas // group.size)
    if local is not None and replicas is not None:
        _share_out_replicas(setup, replicas, local)
    elif group.rank and START_RANK not in given and not given.may_hide_flags:
        cause = "the data-parallel sizes aren't plain numbers, so each pod's replicas would start at rank 0"
        setup.check.conflict(cause, f"Give each worker its {START_RANK}.", "flags-not-added")
    if group.rank and not serves_on_each_pod(setup):
        headless.make_headless(setup)


def _one_replica_in_each_pod(setup: Setup) -> None:
    setup.flags.require(RANK, "every pod has rank 0")
    setup.check.size(setup.given.get(DP))
    setup.check.rank(setup.given.get(RANK))
    setup.flags.add(RANK, setup.group.rank)
    setup.workload.processes = parallel_sizes.product(setup, SIZES_OF_A_REPLICA)


def _share_out_replicas(setup: Setup, replicas: int, local: int) -> None:
    group = setup.group
    given = setup.given
    first = given.number(START_RANK, 0)
    if LOCAL in given and first is not None:
        setup.data_parallel_range = DataParallelRange(first, local, replicas)
    per_replica = parallel_sizes.product(setup, SIZES_OF_A_REPLICA)
    setup.workload.processes = per_replica and per_replica * local
    if local * group.size == replicas:
        _give_even_share(setup, local)
        return
    # For a manifest without lwsboot, `plan` adds up the pods' ranges itself.
    leader_may_differ = local == 0 or setup.script_context.is_without_lwsboot
    is_on_purpose = START_RANK in given or (group.rank == 0 and leader_may_differ)
    if not is_on_purpose:
        setup.workload.processes = None
        setup.check.conflict(
            f"{DP} is {replicas}, but {group.size} pods of {local} make {group.size * local}",
            f"Make them equal; or for an uneven layout, give each pod its {START_RANK}.",
            "parallel-size",
            setting=DP,
        )


def _give_even_share(setup: Setup, local: int) -> None:
    rank = setup.group.rank
    start = rank * local
    reason = f"this pod's {local} replicas start at rank {start}"
    setup.check.equals(setup.given.get(START_RANK), start, reason, "data-parallel rank")
    setup.flags.add(LOCAL, local)
    setup.flags.require(LOCAL, "each pod starts every replica")
    if rank:
        setup.flags.require(START_RANK, "each pod's replicas start at rank 0")
    if rank or serves_on_each_pod(setup):
        setup.flags.add(START_RANK, start)


def move_rpc_port(setup: Setup, is_spelt_out: bool) -> None:
    """Moves the data-parallel port under `local`, and to --port where it is the port of the rendezvous."""
    offset = setup.group.leader.port_offset
    if is_spelt_out and (offset or setup.options.port):
        setup.flags.add(RPC_PORT, setup.port(DATA_PARALLEL_PORT))
    elif offset:
        setup.flags.add(RPC_PORT, DATA_PARALLEL_PORT + offset)


def check_load_balancing(setup: Setup, replicas: int | None) -> None:
    """Checks hybrid and external load balancing, under which each pod that holds a replica's engine must serve."""
    group = setup.group
    given = setup.given
    if (
        HYBRID in given
        and START_RANK not in given
        and replicas
        and replicas < group.size
        and group.size % replicas == 0
    ):
        setup.check.conflict(
            f"{given[HYBRID].source} needs whole replicas in each pod, but here each spans several pods, "
            "and vLLM refuses hybrid load balancing on the headless ones",
            f"Use {EXTERNAL}, or no load-balancing flag.",
            setting=given[HYBRID].source,
        )
    elif "--headless" in given:
        _check_headless_pod_need_not_serve(setup, replicas)


def _check_headless_pod_need_not_serve(setup: Setup, replicas: int | None) -> None:
    group = setup.group
    given = setup.given
    mode = given.get(HYBRID)
    holds_an_engine = replicas is not None and group.rank * replicas % group.size == 0
    if not mode and group.rank and holds_an_engine:
        mode = given.get(EXTERNAL) or given.get(RANK)
    if mode:
        setup.check.conflict(
            f"{mode.source} has this pod serve requests, and vLLM refuses that with {given['--headless'].source}",
            "Remove --headless: lwsboot adds it where it belongs.",
            setting=mode.source,
        )
