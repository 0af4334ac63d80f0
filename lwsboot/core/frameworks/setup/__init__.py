"""`Setup`, which is all that a framework's `configure` works with. It keeps the rule that the user wins."""

from lwsboot.core.frameworks.setup.checks import GroupChecks
from lwsboot.core.frameworks.setup.env import EnvChanges
from lwsboot.core.frameworks.setup.flags import FlagChanges
from lwsboot.core.frameworks.setup.given import GivenSettings
from lwsboot.core.launch.draft import LaunchDraft
from lwsboot.core.model import placeholders
from lwsboot.core.model.command import Call
from lwsboot.core.model.framework_config import DataParallelRange, FrameworkConfig
from lwsboot.core.model.pod import Fact

# What goes wrong without a flag, for `setup.flags.require`.
ALONE = "these pods don't form one job"
OWN_LEADER = "each pod acts as the leader"


class Setup:
    """One call of one framework in one pod.

    - `setup.given` has the user's flags and variables.
    - `setup.check` reports those that contradict `setup.group`.
    - `setup.env` and `setup.flags` add what is missing.
    - `setup.peers` and `setup.workload` tell the rest of lwsboot what to wait for, and how the workload runs.
    - `setup.set_rendezvous` gives the roll call the leader and the port that the user has set, for it to compare.
    """

    def __init__(self, draft: LaunchDraft, framework: str, call: Call | None) -> None:
        self.draft = draft
        self.framework = framework
        self.call = call  # It is None if the command doesn't show the framework's program.
        self.group = draft.inputs.group
        self.options = draft.inputs.options
        self.script_context = draft.inputs.script_context

        self.given = GivenSettings(draft, call)
        self.check = GroupChecks(draft, self.given, call)
        self.env = EnvChanges(draft, self.given, framework, call)
        self.flags = FlagChanges(draft, self.given, self.check, call)
        self.peers = draft.peers
        self.workload = draft.workload

        self.data_parallel_range: DataParallelRange | None = None
        self._rendezvous: tuple[Fact | None, Fact | None] = (None, None)

    @property
    def pod_ip(self) -> str:
        """This pod's address, or its placeholder."""
        return self.draft.inputs.variables["LWSBOOT_POD_IP"]

    @property
    def is_in_script(self) -> bool:
        """Whether a script makes the call. lwsboot never edits a script, so it can't insert flags there."""
        return bool(self.call and self.call.in_script)

    def port(self, default: int) -> int:
        """Returns the leader's rendezvous port, given the framework's default.

        It includes the port offset of `lwsboot local`, so don't pass it to `endpoint`, which adds that too.
        """
        return (self.options.port or default) + self.group.leader.port_offset

    def leader_ip(self, before_port: bool = False) -> str:
        """Returns the leader's address, for a framework that binds to it and so can't use a name."""
        if self.group.rank and self.options.wait == "none":
            return self.group.leader.address
        if before_port:
            return placeholders.LEADER_IP_BEFORE_PORT
        return placeholders.LEADER_IP

    def set_rendezvous(self, leader: Fact | None, port: Fact | None, default_port: int) -> None:
        """Tells the roll call of the user's own values. `port` may be a whole address that ends in one."""
        self.peers.usual_port = default_port
        self._rendezvous = (leader, port or Fact(str(default_port), "lwsboot"))

    def as_config(self, call: Call | None) -> FrameworkConfig:
        """Returns what is known for certain of the framework's settings. `call` stands for all of its calls."""
        config = FrameworkConfig(self.framework, None, False, {}, False, None, None, call, unclear=self.given.hidden_in)
        if call:
            config = config._replace(arguments=call.arguments, in_script=call.in_script)
        if call and call.repeated:
            return config
        config = config._replace(given=dict(self.given), checked_settings=tuple(self.check.checked))
        if call and self.given.may_hide_flags:
            return config
        leader, port = self._rendezvous
        config = config._replace(leader=leader, port=port)
        if not call:
            return config
        return config._replace(
            sees_all=True, missing_flags=tuple(self.flags.missing), data_parallel_range=self.data_parallel_range
        )
