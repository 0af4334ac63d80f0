"""The released functions of the pod's path that were split or renamed."""

from importlib import import_module

from lwsboot.derive import controllers
from lwsboot.derive.controllers.contract import FromApi
from lwsboot.model.group import Member, WholeGroup
from lwsboot.model.launch import Launch
from lwsboot.model.options import Options
from lwsboot.model.pod import Pod
from lwsboot.render import table
from lwsboot.runtime import gates
from lwsboot.runtime.wait import group

Whole = WholeGroup
CONTROLLERS = {name: import_module(f"{controllers.__name__}.{name}") for name in controllers.CONTROLLERS}


def options_from(resource: str, spec: FromApi, pod: Pod, options: Options) -> dict[str, str]:
    return controllers.settled_options(resource.removesuffix("s"), spec, pod, options)


def namespace_of(peer: Member) -> str:
    return peer.namespace


def objection_to_leader(launch: Launch, addresses: tuple[str, ...]) -> str | None:
    from lwsboot.kube import leader

    pod = leader.read(launch)
    objection = pod.objection_to(addresses) if pod else None
    return objection.reason if objection else None


def describe_wait(launch: Launch) -> str:
    return gates.describe(launch)


def as_table(launch: Launch) -> str:
    return table.as_table(launch, gates.describe(launch))


class GroupWait(group.GroupWait):
    def run(self, leaders_port: int | None = None) -> dict[str, str]:
        """It took in the leader's port, and logged its end."""
        addresses = super().run(leaders_port or self._launch.wait_port)
        if gates.wait_for_a_peer(launch := self._launch._replace(ray_head=None)):
            self._progress.done(gates.describe(launch))
        return addresses
