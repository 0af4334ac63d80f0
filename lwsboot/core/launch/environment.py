"""Builds the workload's env in layers: the pod's identity, $(...) references, annotations, and the frameworks."""

import re
from collections.abc import Mapping, Sequence

from lwsboot.core.base import limits
from lwsboot.core.base.encoding import encode
from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import is_service_link
from lwsboot.core.base.secret_values import hide, looks_secret, secret_values
from lwsboot.core.base.wording import did_you_mean, shorten
from lwsboot.core.launch import identity
from lwsboot.core.model.group import Group
from lwsboot.core.model.launch import EXPANDED, Origin
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import ENV_ANNOTATION_PREFIX, Options
from lwsboot.core.model.pod import Fact, Pod

# The kubelet leaves these references as they are, since the variables aren't in the pod's spec.
_REFERENCE = re.compile(r"\$\(((?:LWSBOOT|LWS|JOBSET)_\w*)\)")


class LaunchEnv:
    """The variables that lwsboot adds or changes. Creating it applies every layer but the frameworks'."""

    def __init__(self, pod: Pod, group: Group, options: Options, command: Sequence[str] | None) -> None:
        self._pod = pod
        self.notes: list[Note] = []
        self.origins: dict[str, Origin] = {}
        self.private: set[str] = set()  # The names whose values may hold the user's secrets.

        self.identity = identity.variables(pod, group, options)
        self._omit_overlong_peer_list(group)
        self.changes = {name: fact for name, fact in self.identity.items() if self._takes_effect(name, fact)}
        self._references = {name: self._value_of(name) for name in self.identity}
        self.refers_to_hostfile = any("$(LWSBOOT_HOSTFILE)" in text for text in (*(command or ()), *pod.env.values()))
        if self.refers_to_hostfile:
            from lwsboot.core.frameworks.hostfiles import hostfile_path, operators_hostfile

            self._references["LWSBOOT_HOSTFILE"] = operators_hostfile(group) or hostfile_path(options)
        self._expand_variables()
        if options.annotations == "on":
            self._add_annotations(pod.annotations or {})
        self.command = None if command is None else [self._expand(word, "the command") for word in command]
        self.before_frameworks = {**pod.env, **{name: fact.value for name, fact in self.changes.items()}}

    @property
    def overruled_identity(self) -> dict[str, Fact]:
        """The identity variables that the user has set to something else."""
        return {name: fact for name, fact in self.identity.items() if name not in self.changes}

    def users_texts(self) -> list[str]:
        """Returns the words of the user's command, and the values of the user's variables."""
        values = [value for name, value in self.before_frameworks.items() if name not in self.identity]
        return [*(self.command or ()), *values]

    def drop_identity(self) -> None:
        """Removes the identity variables, except for the pod's own address."""
        for name in self.identity.keys() - {"LWSBOOT_POD_IP"}:
            self.changes.pop(name, None)

    def add_exports(self, exports: Mapping[str, Fact]) -> None:
        """Adds the frameworks' variables. An earlier layer wins, except for LWSBOOT_ARGS."""
        for name, fact in exports.items():
            if name not in self.changes or name == "LWSBOOT_ARGS":
                self.changes[name] = fact
                self.origins[name] = "framework"

    def check_lengths(self, command: Sequence[str]) -> None:
        """Raises Error if the kernel would refuse a variable or an argument at the exec."""
        strings = [(name, f"{name}=", fact.value) for name, fact in self.changes.items()]
        strings += [("an argument", "", word) for word in command]
        for what, prefix, text in strings:
            if not _fits_kernel_limit(prefix, text):
                raise Error(
                    f"{what} would take {len(text)} bytes, and the kernel allows 128 KiB for one variable or argument",
                    "Use fewer pods or shorter names; or read the peers from group.json, which `lwsboot init` writes.",
                    setting=prefix.removesuffix("="),
                )

    def _omit_overlong_peer_list(self, group: Group) -> None:
        if "LWSBOOT_PEERS" in self.identity and not _fits_kernel_limit("LWSBOOT_PEERS=", group.member_list.addresses):
            del self.identity["LWSBOOT_PEERS"]
            cause = f"LWSBOOT_PEERS is left out: {group.size} names pass the kernel's limit of 128 KiB for a variable"
            self.notes.append(Note("info", "peers-omitted", cause))

    def _takes_effect(self, name: str, fact: Fact) -> bool:
        """The user's own value wins, unless it is only a service link or a reference."""
        present = self._pod.env.get(name, "")
        is_input = name == "LWSBOOT_POD_IP" or (name == "LWS_LEADER_ADDRESS" and bool(self._pod.port_offsets))
        return (
            is_input or present in ("", fact.value) or is_service_link(present) or bool(_REFERENCE.fullmatch(present))
        )

    def _value_of(self, name: str) -> str:
        if name in self.changes:
            return self.changes[name].value
        return self._pod.env[name]

    def _expand_variables(self) -> None:
        users_env = {name: value for name, value in self._pod.env.items() if name not in self.changes}
        for name, value in users_env.items():
            expanded = self._expand(value, name)
            if expanded == value:
                continue
            self.changes[name] = Fact(expanded, EXPANDED)
            self.origins[name] = "expansion"
            # A value such as tcp://$(LWSBOOT_LEADER):1234 is too short to hide a secret.
            is_trivial = re.fullmatch(r"(\w+://)?[-\w:,./\[\]]{0,8}", _REFERENCE.sub("", value))
            if not is_trivial or looks_secret(name) or hide(value, secret_values(users_env)) != value:
                self.private.add(name)

    def _add_annotations(self, annotations: Mapping[str, str]) -> None:
        if not any(key.startswith(ENV_ANNOTATION_PREFIX) for key in annotations):
            return
        from lwsboot.core.launch import annotation_env

        for name, fact in annotation_env.read(annotations).items():
            if name not in self._pod.env or (name.endswith("_PORT") and is_service_link(self._pod.env[name])):
                self.changes[name] = fact._replace(value=self._expand(fact.value, fact.source))
                self.origins[name] = "annotation"

    def _expand(self, text: str, where: str) -> str:
        def value(reference: re.Match[str]) -> str:
            name = reference[1]
            if name.startswith("LWSBOOT_") and name not in self._references:
                hint = did_you_mean(name, self._references)
                cause = f"{where} refers to {shorten(reference[0])}, which this pod doesn't have{hint}"
                raise Error(cause, f"This pod has {', '.join(self._references)}.", setting=where)
            return self._references.get(name, reference[0])

        if "$(" not in text:
            return text
        return _REFERENCE.sub(value, text)


def _fits_kernel_limit(prefix: str, text: str) -> bool:
    length = len(text) if text.isascii() else len(encode(text))
    return len(prefix) + length < limits.STRING_BYTES
