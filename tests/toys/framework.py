"""`chirp`, a program that wants its rank in a flag and its leader in a variable."""

from lwsboot.core.command.flags import FlagSyntax
from lwsboot.core.frameworks.contract import CommandLine, Framework, Ports
from lwsboot.core.frameworks.setup import ALONE, Setup

_PORT = 7100
_SYNTAX = FlagSyntax({"--voice": ()})


def configure(setup: Setup) -> None:
    setup.given.read_flags(_SYNTAX)
    setup.check.rank(setup.given.get("--voice"))
    setup.check.leader(setup.given.variable("CHIRP_LEADER"))
    setup.env.export("CHIRP_LEADER", setup.group.leader.endpoint(setup.options.port or _PORT))
    setup.flags.require("--voice", ALONE)
    setup.flags.add("--voice", setup.group.rank)


FRAMEWORK = Framework(configure, CommandLine(_SYNTAX), ports=Ports(fixed=(_PORT,)))
