"""Who is in the job, and which of them this pod is."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from lwsboot.core.base import limits
from lwsboot.core.base.errors import Code, Error
from lwsboot.core.base.parsing import host_port
from lwsboot.core.model.note import Note
from lwsboot.core.model.pod import Fact


class Member(NamedTuple):
    name: str  # The full DNS name.
    address: str  # What to dial: the name, except under `local`. Empty for a worker that has no DNS name.
    port_offset: int = 0
    job: str = ""  # Its replicatedJob or task.
    other_name: str = ""  # A second candidate, where the controller's version decides the name.

    @property
    def host(self) -> str:
        return self.name.partition(".")[0]

    @property
    def has_own_service(self) -> bool:
        """Whether it is <service>.<namespace>.svc.<domain>, with no hostname in front."""
        labels = self.name.split(".")
        return labels[2:3] == ["svc"] and labels[3:4] != ["svc"]  # A namespace may be called svc.

    @property
    def zone(self) -> str:
        """The full name of the Service that gives it its name. Empty if none does."""
        if self.has_own_service:
            return self.name
        return self.name.partition(".")[2] if self.name.split(".")[3:4] == ["svc"] else ""

    @property
    def shares_a_service(self) -> bool:
        """Whether a Service lists it beside other pods."""
        return bool(self.zone) and not self.has_own_service

    @property
    def service(self) -> str:
        return self.zone.partition(".")[0]

    @property
    def namespace(self) -> str:
        return "".join(self.zone.split(".")[1:2])

    def endpoint(self, port: int) -> str:
        return host_port(self.address, port + self.port_offset)


def member(host: str, suffix: str, job: str = "", other_host: str = "") -> Member:
    if len(host) > 63:
        raise Error(f"the peer name {host} is longer than the 63 characters of a DNS label", "Shorten the set's name.")
    name = f"{host}.{suffix}" if suffix else host
    return Member(name, name, 0, job, other_host and f"{other_host}.{suffix}")


class MemberList:
    """Members in rank order. The pods of a planned group share one, which keeps planning linear."""

    def __init__(self, members: Iterable[Member]) -> None:
        self.members = tuple(members)

    @cached_property
    def each_address(self) -> tuple[str, ...]:
        return tuple(member.address for member in self.members)

    @cached_property
    def addresses(self) -> str:
        return ",".join(self.each_address)

    @cached_property
    def is_named(self) -> bool:
        return all(self.each_address)

    @cached_property
    def first_by_name(self) -> Member:
        return min(self.members)


class SubgroupPosition(NamedTuple):
    number: int
    rank: int
    size: int


class WholeGroup(NamedTuple):
    """The whole group, whatever the scope: what the LWS_* variables describe."""

    size: int = 1
    rank: int = 0
    leader: str = "localhost"


class Owner(NamedTuple):
    """The API object that made the pod."""

    resource: str
    api_version: str
    namespace: str
    name: str

    @property
    def path(self) -> str:
        return f"/apis/{self.api_version}/namespaces/{self.namespace}/{self.resource}/{self.name}"


class OperatorSetup(NamedTuple):
    """What a controller that knows of frameworks has set up by itself."""

    frameworks: tuple[str, ...] = ()  # For a command that shows none.
    hostfile: str = ""  # Then the leader starts all processes over SSH, and no other framework's flags would fit.
    is_elastic: bool = False  # Then the size is only a lower bound.
    gives_no_ranks: bool = False  # Then only torchrun, or a framework that the user names, makes the pods one job.
    pods_may_be_independent: bool = False  # Then the leader may end, and lose its name, before another pod starts.


class UnknownPeers(NamedTuple):
    """Why a pod that lwsboot can place in no group may have peers all the same."""

    cause: str
    fix: str
    is_certain: bool  # The pod shows a count above one, or an index above zero.
    code: Code | None = None


class Group(NamedTuple):
    controller: str
    scope: str
    member_list: MemberList
    rank: int
    whole: WholeGroup = WholeGroup()
    subgroup: SubgroupPosition | None = None
    owner: Owner | None = None
    exports: Mapping[str, Fact] = {}  # The controller's own variables.
    sources: Mapping[str, str] = {}  # For `show`: where rank, size and names came from.
    notes: tuple[Note, ...] = ()
    outside_scope: bool = False  # An LWS leader that the scope leaves out.
    operator: OperatorSetup | None = None
    unknown_peers: UnknownPeers | None = None

    @property
    def members(self) -> tuple[Member, ...]:
        return self.member_list.members

    @property
    def size(self) -> int:
        return len(self.members)

    @property
    def leader(self) -> Member:
        return self.members[0]

    @property
    def me(self) -> Member:
        return self.members[self.rank]

    @property
    def role(self) -> str:
        return "worker" if self.rank else "leader"

    @property
    def is_alone(self) -> bool:
        """True where this pod is in no job that lwsboot knows of, or it was told to ignore that."""
        return self.controller == "standalone" or self.scope == "pod" or self.outside_scope

    def check_is_known(self) -> None:
        """Refuses to pass for a group of one where the pod shows that it has peers."""
        if (peers := self.unknown_peers) and peers.is_certain:
            raise Error(peers.cause, peers.fix, peers.code)


class StaleAddress(NamedTuple):
    """Why the address that DNS gives for a peer is not the one to dial."""

    reason: str
    lasts: bool = False  # Only another pod can mend it, however long that takes. Otherwise a cache may be at fault.
    advice: str = ""


class LeaderAddress(NamedTuple):
    """An address that the API or the leader itself has confirmed."""

    address: str
    why_not_the_name: str = ""  # Set where the workload is to get it in place of the leader's name.


class UnseenGroupError(Error):
    """The pod knows its controller, but hasn't been shown enough to work out its group."""


class MissingFactError(UnseenGroupError):
    """The pod can't see something that its owner's spec holds."""

    def __init__(
        self,
        cause: str,
        fix: str,
        owner: Owner | None,
        second_best: Mapping[str, Fact] | None = None,
    ) -> None:
        super().__init__(cause, fix)
        self.owner = owner
        self.second_best = second_best  # Options to go on with if the spec can't be read.


def check_size(size: int, source: str) -> int:
    if not 1 <= size <= limits.GROUP_SIZE:
        raise Error(f"{source} gives a group of {size} pods", f"A group has from 1 to {limits.GROUP_SIZE} pods.")
    return size
