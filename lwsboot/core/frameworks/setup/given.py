"""`setup.given`: the flags and variables that the user has given to a framework."""

import posixpath

from lwsboot.core.base.parsing import is_service_link, whole_number
from lwsboot.core.command import flags
from lwsboot.core.command.flags import FlagSyntax
from lwsboot.core.launch.draft import LaunchDraft
from lwsboot.core.model.command import Call
from lwsboot.core.model.pod import Fact

_ONLY_READ_FILES = ("cat", "ls", "echo", "printf", "test", "[", "grep", "head", "stat")


class GivenSettings(dict[str, Fact]):
    """The user's flags by their main spelling. It is empty until `read_flags` has been called."""

    def __init__(self, draft: LaunchDraft, call: Call | None) -> None:
        super().__init__()
        self._draft = draft
        self._call = call
        self.syntax = FlagSyntax({})  # The one by which the flags were read.
        self.in_config_file: set[str] = set()
        self.hidden_in = ""  # The first shell variable or unreadable file that may hold more flags.

    @property
    def may_hide_flags(self) -> bool:
        """Whether the user may have given flags that lwsboot can't see."""
        return bool(self.hidden_in)

    def read_flags(self, syntax: FlagSyntax) -> None:
        """Reads the flags on the command line."""
        self.syntax = syntax
        if not self._call:
            return
        self.update(flags.read(self._call.arguments, syntax))
        if self._has_unknown_words:
            self.hidden_in = flags.unclear(self._call.arguments, syntax) or ""

    def read_config_file(self, syntax: FlagSyntax, flag: str = "--config") -> bool:
        """Adds the settings in the file that `flag` names, if it is given. Returns False if that can't be read."""
        return flag not in self or self.read_config_at(self[flag].value, syntax)

    def read_config_at(self, path: str, syntax: FlagSyntax) -> bool:
        """Adds the settings in a config file, which an added flag would override. Returns whether it could be read."""
        config = None
        if not self._script_may_change(path):
            directory = (self._call and self._call.directory) or ""
            config = self._draft.inputs.read_config(posixpath.join(directory, path))
        if config is None:
            self.hidden_in = self.hidden_in or path
            return False
        for key, value in config.items():
            flag = syntax.flag_for(f"--{key}")
            if flag and value not in (None, "") and value is not False:
                self.setdefault(flag, Fact(str(value), f"{key} in {path}"))
                self.in_config_file.add(flag)
        return True

    def has_any(self, *names: str) -> bool:
        """Returns whether at least one of these flags is given."""
        return any(name in self for name in names)

    def text(self, flag: str, default: str = "") -> str:
        """Returns the flag's value, or the default if the flag isn't given."""
        if flag in self:
            return self[flag].value
        return default

    def number(self, flag: str, default: int | None = None) -> int | None:
        """Returns the flag's number, or the default if it isn't given. A value such as a shell variable gives None."""
        if flag in self:
            return whole_number(self[flag].value)
        return default

    def variable(self, name: str) -> Fact | None:
        """Returns the variable as the call will get it. One that is empty or a service link counts as unset."""
        call = self._call
        if call and name in call.assigned:
            value = call.assigned[name]
        else:
            value = self._draft.inputs.variables.get(name, "")
            if value and call and call.unread:
                value = f"$({name})"  # Code that lwsboot can't read may have changed it.
        if not value or is_service_link(value):
            return None
        return Fact(value, name)

    def is_literal(self, fact: Fact) -> bool:
        """Returns whether the value is known, with no variable left in it."""
        return "$(" not in fact.value and not (self._has_unknown_words and "$" in fact.value)

    def may_name_leader(self, address: Fact) -> bool:
        """Returns whether the address is the leader's, or isn't known."""
        host = address.value.replace(":", ".").partition(".")[0]
        return host == self._draft.inputs.group.leader.host or not self.is_literal(address)

    def names_leader(self, address: Fact) -> bool:
        """Returns whether the address is known to be the leader's."""
        return self.is_literal(address) and self.may_name_leader(address)

    @property
    def _has_unknown_words(self) -> bool:
        return self._draft.inputs.script_context.is_from_a_script or bool(self._call and self._call.in_script)

    def _script_may_change(self, path: str) -> bool:
        inputs = self._draft.inputs
        if inputs.script_mentions(f">{path}") or inputs.script_mentions(f"> {path}"):
            return True
        launchers = {call.location for _, call in (*self._draft.calls.job, *self._draft.calls.side_steps)}
        for call in inputs.parsed_command.calls:
            may_write = call.in_script and call.location not in launchers and call.program not in _ONLY_READ_FILES
            if may_write and path in call.arguments:
                return True
        return False
