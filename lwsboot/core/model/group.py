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
    """One pod of the group, with its DNS name."""

    name: str  # The full DNS name.
    address: str  # What to connect to: the name, except under `local`. A worker without a DNS name has none.
    port_offset: int = 0
    job: str = ""  # Its replicatedJob or task.
    other_name: str = ""  # A second candidate, where the controller's version decides the name.

    @property
    def host(self) -> str:
        """The first label of the name, which is the pod's hostname."""
        return self.name.partition(".")[0]

    @property
    def has_own_service(self) -> bool:
        """Whether the name is <service>.<namespace>.svc.<domain>, with no hostname in front."""
        labels = self.name.split(".")
        return labels[2:3] == ["svc"] and labels[3:4] != ["svc"]  # A namespace may be called svc.

    @property
    def zone(self) -> str:
        """The full name of the Service that gives the pod its name. It is empty if none does."""
        if self.has_own_service:
            return self.name
        if self.name.split(".")[3:4] == ["svc"]:
            return self.name.partition(".")[2]
        return ""

    @property
    def shares_a_service(self) -> bool:
        """Whether a Service lists the pod beside other pods."""
        return bool(self.zone) and not self.has_own_service

    @property
    def service(self) -> str:
        """The short name of the Service that gives the pod its name."""
        return self.zone.partition(".")[0]

    @property
    def namespace(self) -> str:
        """The namespace in the pod's name. It is empty if the name has none."""
        return "".join(self.zone.split(".")[1:2])

    def endpoint(self, port: int) -> str:
        """Returns host:port for a port of this pod."""
        return host_port(self.address, port + self.port_offset)


def member(host: str, suffix: str, job: str = "", other_host: str = "") -> Member:
    """Returns the Member with the name <host>.<suffix>."""
    if len(host) > 63:
        raise Error(f"the peer name {host} is longer than the 63 characters of a DNS label", "Shorten the set's name.")
    name = f"{host}.{suffix}" if suffix else host
    other_name = f"{other_host}.{suffix}" if other_host else ""
    return Member(name, name, 0, job, other_name)


class MemberList:
    """The members in rank order. The pods of a planned group share one list, which keeps planning linear."""

    def __init__(self, members: Iterable[Member]) -> None:
        self.members = tuple(members)

    @cached_property
    def each_address(self) -> tuple[str, ...]:
        """The address of each member."""
        return tuple(member.address for member in self.members)

    @cached_property
    def addresses(self) -> str:
        """The addresses with commas between them, as in LWSBOOT_PEERS."""
        return ",".join(self.each_address)

    @cached_property
    def is_named(self) -> bool:
        """Whether every member has an address. Under some controllers, only the leader has."""
        return all(self.each_address)

    @cached_property
    def first_by_name(self) -> Member:
        """The member whose name sorts first."""
        return min(self.members)


class SubgroupPosition(NamedTuple):
    """Which subgroup of a LeaderWorkerSet the pod is in, and its rank there."""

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
        """The object's path on the API server."""
        return f"/apis/{self.api_version}/namespaces/{self.namespace}/{self.resource}/{self.name}"


class OperatorSetup(NamedTuple):
    """What a controller that knows of frameworks, such as Kubeflow, has set up by itself."""

    frameworks: tuple[str, ...] = ()  # These count for a command that shows no framework.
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
    setting: str = ""  # The flag or variable that shows the peers, or that is at fault.

    def as_error(self) -> Error:
        """Returns the error for a workload that can't do without its group."""
        return Error(self.cause, self.fix, self.code, setting=self.setting)


class Group(NamedTuple):
    """The pods that form one job under the chosen scope, and this pod's rank among them."""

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
        """The pods in rank order."""
        return self.member_list.members

    @property
    def size(self) -> int:
        """The number of pods."""
        return len(self.members)

    @property
    def leader(self) -> Member:
        """The pod with rank 0."""
        return self.members[0]

    @property
    def me(self) -> Member:
        """This pod."""
        return self.members[self.rank]

    @property
    def role(self) -> str:
        """This pod's role: leader or worker."""
        return "worker" if self.rank else "leader"

    @property
    def is_alone(self) -> bool:
        """Whether the pod is in no job that lwsboot knows of, or lwsboot was told to ignore the job."""
        return self.controller == "standalone" or self.scope == "pod" or self.outside_scope

    def check_is_known(self) -> None:
        """Raises Error if this counts as a group of one, though the pod shows that it has peers."""
        peers = self.unknown_peers
        if peers and peers.is_certain:
            raise peers.as_error()


class StaleAddress(NamedTuple):
    """Why the address that DNS gives for a peer is not the one to connect to."""

    reason: str
    lasts: bool = False  # Only a new pod can fix it, however long that takes. Otherwise a cache may be at fault.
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
        self, cause: str, fix: str, owner: Owner | None, second_best: Mapping[str, Fact] | None = None
    ) -> None:
        super().__init__(cause, fix)
        self.owner = owner
        self.second_best = second_best  # Options to go on with if the spec can't be read.


def check_size(size: int, source: str) -> int:
    """Returns the size. Raises Error if no group can have it."""
    if not 1 <= size <= limits.GROUP_SIZE:
        fix = f"A group has from 1 to {limits.GROUP_SIZE} pods."
        raise Error(f"{source} gives a group of {size} pods", fix, setting=source)
    return size
