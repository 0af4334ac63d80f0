"""`setup.check`: compares the user's settings with the group, and reports those that contradict it."""

from lwsboot.core.base.errors import ConflictCode, ConflictError
from lwsboot.core.base.parsing import host_in, is_loopback, whole_number
from lwsboot.core.base.wording import counted, quoted
from lwsboot.core.frameworks.setup.given import GivenSettings
from lwsboot.core.launch.draft import LaunchDraft
from lwsboot.core.model.command import Call
from lwsboot.core.model.framework_config import CheckedSetting, Subject
from lwsboot.core.model.group import Member
from lwsboot.core.model.pod import Fact
from lwsboot.core.pod_names import is_sibling_of, names_a_pod


class GroupChecks:
    """The checks for one call. Each takes the user's setting, and does nothing if that is None."""

    def __init__(self, draft: LaunchDraft, given: GivenSettings, call: Call | None) -> None:
        self._draft = draft
        self._group = draft.inputs.group
        self._given = given
        self._may_not_run = bool(call and call.repeated)  # A branch that may not run never justifies a refusal.
        self._is_in_script = bool(call and call.in_script)
        self.checked: list[CheckedSetting] = []
        self.leader_listens_everywhere = False  # The leader binds to all interfaces, whichever address it is given.

    def size(self, setting: Fact | None) -> None:
        """Checks a node count."""
        self.equals(setting, self._group.size, f"the group has {counted(self._group.size, 'pod')}", "node count")

    def rank(self, setting: Fact | None) -> None:
        """Checks a node rank."""
        self.equals(setting, self._group.rank, f"this pod has rank {self._group.rank}", "rank")

    def leader(self, setting: Fact | None, any_member: bool = False, may_be_shared: bool = False) -> None:
        """Checks the leader's address. With `may_be_shared`, several groups can rightly meet at one group's leader."""
        if any_member:
            self.record("rendezvous", setting)
            accepted = self._group.members
        else:
            self.record("leader", setting)
            accepted = (self._group.leader,)
        self.not_loopback(setting)
        if setting and self._has_peers_on_other_hosts:
            self._check_other_pod(setting, accepted, any_member or may_be_shared)

    def not_loopback(self, setting: Fact | None) -> None:
        """Checks that an address doesn't lead each pod to itself."""
        if not setting or not self._has_peers_on_other_hosts:
            return
        host = host_in(setting.value)
        listens_everywhere = self.leader_listens_everywhere or host in ("0.0.0.0", "[::]", "::")
        if is_loopback(host) and (self._group.rank > 0 or not listens_everywhere):
            cause = f"{setting.source} is {quoted(setting.value)}, but the leader is {self._group.leader.name}"
            self.conflict(cause, setting=setting.source)

    def equals(self, setting: Fact | None, wanted: int, reason: str, subject: Subject) -> None:
        """Checks that the setting is this number. The `reason` follows "but" in the message."""
        self.record(subject, setting)
        if setting and self._given.is_literal(setting) and whole_number(setting.value) != wanted:
            conflict = ConflictError(
                f"{setting.source} is {quoted(setting.value)}, but {reason}", setting=setting.source
            )
            conflict.subject = subject
            conflict.value = setting.value
            self._report(conflict)

    def record(self, subject: Subject, setting: Fact | None) -> None:
        """Remembers the setting without checking it. `plan` compares the pods by these, and lists what it checked."""
        if setting:
            self.checked.append(CheckedSetting(subject, setting, self._given.is_literal(setting)))

    def conflict(self, cause: str, fix: str = "", event: ConflictCode = "conflict", *, setting: str = "") -> None:
        """Reports any other contradiction. Without a `fix`, the user is told to remove the setting."""
        self._report(ConflictError(cause, fix, event, setting=setting))

    def never_serves(self, flag: str, effect: str, fix: str, is_certain: bool = True) -> None:
        """Reports a flag, or the lack of one, with which no pod would serve. lwsboot doesn't fix that by itself."""
        if is_certain and self._draft.inputs.stops_on_conflict:
            self.conflict(f"{flag} {effect}", f"{fix.capitalize()}.", "never-serves", setting=flag)
        elif not self._may_not_run:
            self._draft.note("warning", "never-serves", f"{flag} {effect}", fix, flag)

    @property
    def _has_peers_on_other_hosts(self) -> bool:
        return self._group.size > 1 and not is_loopback(self._group.leader.address)

    def _report(self, conflict: ConflictError) -> None:
        conflict.is_in_script = self._is_in_script
        if not self._may_not_run:
            self._draft.report(conflict)

    def _check_other_pod(self, setting: Fact, accepted: tuple[Member, ...], may_be_shared: bool) -> None:
        """A pod of the same set is surely the wrong one. Any other name may be an alias that only the cluster knows."""
        inputs = self._draft.inputs
        leader = self._group.leader
        host = host_in(setting.value)
        dotted_name = host.lower().rstrip(".") + "."
        if not self._given.is_literal(setting) or any(f"{peer.name}.".startswith(dotted_name) for peer in accepted):
            return
        labels = dotted_name.split(".")[:-1]
        cause = f"{setting.source} is {quoted(host)}, but this group's leader is {leader.name}"
        is_an_alias = labels[0] != inputs.pod.host and any(host in names for _, names in inputs.pod.hosts.entries)
        if is_sibling_of(labels, leader) and not may_be_shared and not is_an_alias and inputs.stops_on_conflict:
            self.conflict(cause, event="other-leader", setting=setting.source)
        elif names_a_pod(labels, leader) and not self._may_not_run:
            fix = "remove it, and lwsboot sets the right one"
            self._draft.note("warning", "other-leader", cause, fix, setting.source)
