"""`setup.flags`: the flags that lwsboot adds to a framework's call, or removes from it."""

from collections.abc import Sequence

from lwsboot.core.command import flags
from lwsboot.core.command.flags import FlagSyntax
from lwsboot.core.frameworks.setup.checks import GroupChecks
from lwsboot.core.frameworks.setup.given import GivenSettings
from lwsboot.core.launch.draft import LaunchDraft
from lwsboot.core.model.command import Call
from lwsboot.core.model.framework_config import MissingFlag


class FlagChanges:
    """Collects the flags to add. `added_flags.py` then gets them into the command, or into LWSBOOT_ARGS."""

    def __init__(self, draft: LaunchDraft, given: GivenSettings, check: GroupChecks, call: Call | None) -> None:
        self._draft = draft
        self._given = given
        self._check = check
        self._call = call
        self.added: list[str] = []
        self.missing: list[MissingFlag] = []

    def add(self, flag: str, *value: object) -> None:
        """Adds the flag, unless the user has given it or the group has only one pod."""
        if self._is_absent(flag):
            self.added += [flag, *map(str, value)]

    def require(self, flag: str, effect: str, variable: str = "", since: tuple[int, ...] = ()) -> None:
        """Says what goes wrong without this flag or variable. That matters where lwsboot can't add it."""
        if variable and self._may_be_set(variable):
            return
        if self._is_absent(flag):
            self.missing.append(MissingFlag(flag, effect, since=since, variable=variable))

    def forbid(self, word: str, effect: str) -> None:
        """Says what goes wrong with a word that the command has, and that lwsboot takes out."""
        self.missing.append(MissingFlag(word, effect, is_in_the_way=True))

    def drop(self, syntax: FlagSyntax, names: tuple[str, ...], why: str) -> None:
        """Removes flags that suit only the leader, so that one command line serves both roles."""
        call = self._call
        command = self._draft.command
        if not call:
            return
        arguments: Sequence[str] = call.arguments
        if command and not call.in_script:
            arguments = command[call.arguments_at :]  # An earlier drop may have moved the words.
        for flag, _, span in reversed(list(flags.scan(arguments, syntax))):
            if flag not in names:
                continue
            self.forbid(flag, why)
            if call.in_script and not call.is_elsewhere:
                cause = f"{flag} is for the leader alone, and {why}"
                self._check.conflict(cause, "Leave it out on workers.", "flags-not-added", setting=flag)
            elif command and not call.in_script:
                del command[call.arguments_at + span.start : call.arguments_at + span.stop]
                self._draft.removed.append(flag)
                self._draft.note("info", "flag-dropped", f"dropped {flag}: {why}")

    def are_passed_on(self, syntax: FlagSyntax) -> bool:
        """Returns whether the flags that lwsboot adds will reach the framework."""
        if not self._call:
            return any("LWSBOOT_ARGS" in word for word in self._draft.command or ())
        return not self._call.in_script or flags.takes_lwsboots_flags(self._call.arguments, syntax)

    def _is_absent(self, flag: str) -> bool:
        return flag.replace("_", "-") not in self._given and self._draft.inputs.group.size > 1

    def _may_be_set(self, variable: str) -> bool:
        follows_unread_code = bool(self._call and self._call.unread)
        is_hidden = self._draft.inputs.absence(variable) == "unknown" or follows_unread_code
        return is_hidden or self._given.variable(variable) is not None
