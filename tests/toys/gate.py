"""Holds each pod of a Flock for as long as it takes to say so."""

from lwsboot.agent.gates.context import WaitContext
from lwsboot.core.system import log


def wait(context: WaitContext) -> None:
    log.info("dawn", "the sun is up")
