"""JAX reads only the coordinator's address; the workload passes the other two to jax.distributed.initialize()."""

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.frameworks.contract import (
    Distribution,
    Framework,
    Ports,
    Processes,
    RollCallRules,
    Variables,
)
from lwsboot.core.frameworks.setup import Setup

_PORT = 1234


def configure(setup: Setup) -> None:
    """Sets JAX_COORDINATOR_ADDRESS, JAX_NUM_PROCESSES and JAX_PROCESS_ID."""
    group = setup.group
    address = setup.given.variable("JAX_COORDINATOR_ADDRESS")
    setup.check.leader(address)
    setup.check.size(setup.given.variable("JAX_NUM_PROCESSES"))
    setup.check.rank(setup.given.variable("JAX_PROCESS_ID"))

    users_port = setup.given.variable("JAX_COORDINATOR_PORT")
    port = (users_port and whole_number(users_port.value)) or setup.options.port or _PORT
    setup.set_rendezvous(address, address, port + group.leader.port_offset)
    setup.env.export("JAX_COORDINATOR_ADDRESS", group.leader.endpoint(port))
    setup.env.export("JAX_NUM_PROCESSES", group.size)
    setup.env.export("JAX_PROCESS_ID", group.rank)
    setup.env.drop_service_link("JAX_COORDINATOR_PORT")
    setup.workload.processes = 1


FRAMEWORK = Framework(
    configure,
    ports=Ports(fixed=(_PORT,)),
    processes=Processes(share_memory=False),
    variables=Variables(prefixes=("JAX_", "XLA_")),
    roll_call=RollCallRules(may_differ="JAX_(PROCESS_ID|NUM_PROCESSES|COORDINATOR_.*)"),
    distribution=Distribution(
        package="jax",
        # The image names the framework in a variable, which has the same effect.
        entrypoints={"lwsboot-jax": ("lwsboot", "run", "--framework", "jax", "--")},
    ),
)
