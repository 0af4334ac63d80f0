"""`chirp`, a program that wants its rank in a flag and its leader in a variable."""

from lwsboot.core.frameworks.contract import Framework, Ports
from lwsboot.core.frameworks.setup import ALONE, Setup

_PORT = 7100


def configure(setup: Setup) -> None:
    setup.expect_leader(setup.variable("CHIRP_LEADER"))
    setup.export("CHIRP_LEADER", setup.group.leader.endpoint(setup.port(_PORT)))
    setup.need("--voice", ALONE)
    setup.add("--voice", setup.group.rank)


FRAMEWORK = Framework(configure, ports=Ports(fixed=(_PORT,)))
