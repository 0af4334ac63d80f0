"""The variables of PyTorch's env:// start, which plain programs, Lightning and accelerate on CPUs read."""

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.frameworks.setup import Setup

PORT = 29500


def give_leader(setup: Setup) -> None:
    group = setup.group
    setup.leader_listens_everywhere = True
    setup.export("MASTER_ADDR", group.leader.address)
    setup.export("MASTER_PORT", setup.port(PORT))
    setup.export("NODE_RANK", group.rank)


def check_leader(setup: Setup) -> None:
    setup.leader_listens_everywhere = True
    setup.expect_leader(setup.variable("MASTER_ADDR"))
    setup.expect_rank(setup.variable("NODE_RANK"))
    setup.meets_at(setup.variable("MASTER_ADDR"), setup.variable("MASTER_PORT"), setup.port(PORT))


def give_leader_beside_launcher(setup: Setup) -> None:
    """A launcher goes by its flags. In a script the variables would reach other programs, so only on request."""
    is_read = any(setup.script_mentions(name) for name in ("MASTER_ADDR", "MASTER_PORT", "NODE_RANK"))
    if not (setup.call and setup.call.in_script) or is_read or "torch" in setup.options.framework:
        give_leader(setup)


def leader_for_flags(setup: Setup) -> tuple[str, object]:
    """Returns the address and the port for a launcher's flags. The user's variables come first."""
    address, port = setup.variable("MASTER_ADDR"), setup.variable("MASTER_PORT")
    return address.value if address else setup.group.leader.address, port.value if port else setup.port(PORT)


def give_ranks(setup: Setup) -> bool:
    """RANK and WORLD_SIZE count processes. Returns whether there is one in each pod, so that they could be set."""
    group, world = setup.group, setup.variable("WORLD_SIZE")
    total = whole_number(world.value) if world else group.size
    setup.spread(total, "WORLD_SIZE", "WORLD_SIZE=$(LWSBOOT_NUM_PODS)")
    if total != group.size:
        return False
    setup.expect_rank(setup.variable("RANK"))
    setup.export("RANK", group.rank)
    setup.export("WORLD_SIZE", group.size)
    return True


def give_lightning_the_size(setup: Setup) -> None:
    """Without a `num_nodes`, Lightning's Trainer and Fabric would each train alone."""
    for name in ("PL_TRAINER_NUM_NODES", "LT_NUM_NODES"):
        setup.expect_size(setup.variable(name))
        setup.export(name, setup.group.size)
