"""`chirp`, a program that wants its rank in a flag and its leader in a variable."""

from lwsboot.core.frameworks.contract import Framework, Ports
from lwsboot.core.frameworks.setup import ALONE, Setup

_PORT = 7100


def configure(setup: Setup) -> None:
    setup.check.leader(setup.given.variable("CHIRP_LEADER"))
    setup.env.export("CHIRP_LEADER", setup.group.leader.endpoint(setup.port(_PORT)))
    setup.flags.require("--voice", ALONE)
    setup.flags.add("--voice", setup.group.rank)


FRAMEWORK = Framework(configure, ports=Ports(fixed=(_PORT,)))
