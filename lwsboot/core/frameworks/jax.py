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
    group = setup.group
    setup.expect_leader(setup.variable("JAX_COORDINATOR_ADDRESS"))
    setup.expect_size(setup.variable("JAX_NUM_PROCESSES"))
    setup.expect_rank(setup.variable("JAX_PROCESS_ID"))
    users_port = setup.variable("JAX_COORDINATOR_PORT")
    port = (users_port and whole_number(users_port.value)) or setup.options.port or _PORT
    address = setup.variable("JAX_COORDINATOR_ADDRESS")
    setup.meets_at(address, address, port + group.leader.port_offset)
    setup.export("JAX_COORDINATOR_ADDRESS", group.leader.endpoint(port))
    setup.export("JAX_NUM_PROCESSES", group.size)
    setup.export("JAX_PROCESS_ID", group.rank)
    setup.drop_link("JAX_COORDINATOR_PORT")
    setup.processes = 1


FRAMEWORK = Framework(
    configure,
    ports=Ports(fixed=(_PORT,)),
    processes=Processes(share_memory=False),
    variables=Variables(prefixes=("JAX_", "XLA_")),
    roll_call=RollCallRules(may_differ="JAX_(PROCESS_ID|NUM_PROCESSES|COORDINATOR_.*)"),
    distribution=Distribution(package="jax"),
)
