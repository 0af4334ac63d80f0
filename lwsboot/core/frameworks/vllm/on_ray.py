"""vLLM with Ray as its executor. The leader runs vLLM, and the workers only join the Ray cluster."""

from lwsboot.core.frameworks import added_flags, parallel_sizes, ray
from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.frameworks.vllm.flags import (
    BACKEND,
    DP,
    EXAMPLE_SIZE,
    EXECUTOR,
    LOCAL,
    SIZES,
)

_PACKING = "VLLM_RAY_DP_PACK_STRATEGY"


def configure(setup: Setup) -> None:
    """Makes vLLM use Ray, and has lwsboot start the Ray cluster unless the user does."""
    group = setup.group
    given = setup.given
    _count_processes(setup)
    setup.peers.rejoining = "at any time"  # `ray.start_cluster` changes that if lwsboot starts Ray.
    if not given.has_any(EXECUTOR, BACKEND):
        setup.flags.add(EXECUTOR, "ray")
        if not given.variable("TPU_MULTIHOST_BACKEND"):
            effect = "vLLM leaves Ray unused, and looks for all devices in this pod"
            setup.flags.require(f"{EXECUTOR} ray", effect, since=(0, 11, 1))
    if given.text(BACKEND) == "ray" and group.size > 1 and not given.may_hide_flags:
        _place_replicas(setup)
    setup.workload.headless = group.rank > 0
    if group.size > 1 and not ray.is_chosen(setup):
        _start_ray(setup)


def _count_processes(setup: Setup) -> None:
    total = parallel_sizes.product(setup, SIZES)
    if total and total < setup.group.size and setup.given.has_any(*SIZES):
        parallel_sizes.divide_product(setup, SIZES, EXAMPLE_SIZE)
    elif total and total % setup.group.size == 0:  # Ray can also place uneven shares.
        setup.workload.processes = total // setup.group.size
    setup.workload.pooled_processes = total


def _start_ray(setup: Setup) -> None:
    effect = "vLLM starts a Ray of its own, which no other pod joins"
    if not (setup.call and setup.call.in_script):
        setup.flags.require("`ray start`", effect, "RAY_ADDRESS")
        ray.start_cluster(setup)
    elif not (setup.given.variable("RAY_ADDRESS") or setup.call.unread or added_flags.may_have_started_ray(setup)):
        fix = "Add --framework ray, and lwsboot starts it; or --ray running, if another container does."
        setup.check.conflict(f"the script starts no Ray cluster, so {effect}", fix, "flags-not-added")


def _place_replicas(setup: Setup) -> None:
    """Left to itself, vLLM wants every replica on the leader, and each within one node."""
    size = setup.group.size
    replicas = setup.given.number(DP, 1)
    packing = setup.given.variable(_PACKING)
    if not replicas or LOCAL in setup.given or (packing and packing.value == "span"):
        return
    if replicas % size == 0:
        setup.flags.add(LOCAL, replicas // size)
    elif size % replicas == 0 and not packing and (parallel_sizes.product(setup, SIZES) or 0) >= size:
        setup.env.export(_PACKING, "span")
    else:
        setup.check.conflict(
            f"{DP} is {replicas} for {size} pods, and without {LOCAL} Ray is asked to put every replica on the leader",
            f"Give {LOCAL}, the replicas in each pod; or for replicas that span pods, set {_PACKING} to span.",
            "parallel-size",
            setting=DP,
        )
