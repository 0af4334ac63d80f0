"""The variables of PyTorch's env:// start, which plain programs, Lightning and accelerate on CPUs read."""

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.frameworks import parallel_sizes
from lwsboot.core.frameworks.setup import Setup

PORT = 29500


def give_leader(setup: Setup) -> None:
    """Sets MASTER_ADDR, MASTER_PORT and NODE_RANK."""
    setup.check.leader_listens_everywhere = True
    setup.env.export("MASTER_ADDR", setup.group.leader.address)
    setup.env.export("MASTER_PORT", setup.port(PORT))
    setup.env.export("NODE_RANK", setup.group.rank)


def check_leader(setup: Setup) -> None:
    """Checks the user's own MASTER_ADDR and NODE_RANK."""
    address = setup.given.variable("MASTER_ADDR")
    setup.check.leader_listens_everywhere = True
    setup.check.leader(address)
    setup.check.rank(setup.given.variable("NODE_RANK"))
    setup.set_rendezvous(address, setup.given.variable("MASTER_PORT"), setup.port(PORT))


def give_leader_beside_launcher(setup: Setup) -> None:
    """Sets those variables for a launcher that goes by its flags.

    In a script they would reach other programs too, so they are set only if the script reads them or the user asks.
    """
    is_read = any(setup.draft.inputs.script_mentions(name) for name in ("MASTER_ADDR", "MASTER_PORT", "NODE_RANK"))
    if not setup.is_in_script or is_read or "torch" in setup.options.framework:
        give_leader(setup)


def leader_for_flags(setup: Setup) -> tuple[str, str]:
    """Returns the address and the port for a launcher's flags. The user's variables come first."""
    address = setup.group.leader.address
    port = str(setup.port(PORT))
    if users_address := setup.given.variable("MASTER_ADDR"):
        address = users_address.value
    if users_port := setup.given.variable("MASTER_PORT"):
        port = users_port.value
    return address, port


def give_ranks(setup: Setup) -> bool:
    """Sets RANK and WORLD_SIZE, which count processes. Returns False if the user has more than one in each pod."""
    group = setup.group
    total: int | None = group.size
    if world_size := setup.given.variable("WORLD_SIZE"):
        total = whole_number(world_size.value)
    parallel_sizes.divide_total(setup, total, "WORLD_SIZE", "WORLD_SIZE=$(LWSBOOT_NUM_PODS)", setting="WORLD_SIZE")
    if total != group.size:
        return False
    setup.check.rank(setup.given.variable("RANK"))
    setup.env.export("RANK", group.rank)
    setup.env.export("WORLD_SIZE", group.size)
    return True


def give_lightning_the_size(setup: Setup) -> None:
    """Sets Lightning's `num_nodes`, without which its Trainer and Fabric would each train alone."""
    for name in ("PL_TRAINER_NUM_NODES", "LT_NUM_NODES"):
        setup.check.size(setup.given.variable(name))
        setup.env.export(name, setup.group.size)
