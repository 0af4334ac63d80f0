"""Replaces the host names and paths of a manifest with ones that work on this machine."""

import re
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from lwsboot.core.model.pod import HOSTFILE
from lwsboot.tools.manifest.kinds.contract.pods import DOMAIN


class Localizer(NamedTuple):
    """The replacements for one pod's command, variables and files."""

    port_offsets: Mapping[str, int]  # The key is a pod's full DNS name.
    moved_files: Mapping[str, str]  # It maps a path in the container to one on this machine.
    working_dir: str  # This is the container's workingDir, or empty.
    local_working_dir: str  # This directory stands for it.

    def text(self, text: str, moves_ports: bool = False) -> str:
        """Returns a word of the command or a variable's value, with local addresses and paths."""
        text = self._replace_pod_names(text, moves_ports)
        text = self._replace_working_dir(text)
        return self._replace_moved_files(text)

    def file_text(self, path: str, text: str) -> str:
        """Returns the local contents of a file that an operator mounts."""
        if path == HOSTFILE:
            return _local_hostfile(text)
        return self._replace_pod_names(text, moves_ports=False)

    def _replace_pod_names(self, text: str, moves_ports: bool) -> str:
        """Replaces the pods' names, which don't resolve here, in each of the forms that a pod can use."""
        for full_name, offset in self.port_offsets.items():
            pattern = _name_pattern(full_name)
            if moves_ports:
                text = re.sub(pattern + r":(\d{1,5})", partial(_moved_address, offset), text)
            text = re.sub(pattern, "127.0.0.1", text)
        return text

    def _replace_working_dir(self, text: str) -> str:
        """Replaces the working directory wherever a path starts with it."""
        if not self.working_dir.strip("/"):  # The root directory holds this machine's programs too.
            return text
        pattern = rf"(?<![\w./}})]){re.escape(self.working_dir)}(?![-\w.])"
        return re.sub(pattern, lambda match: self.local_working_dir, text)

    def _replace_moved_files(self, text: str) -> str:
        if not self.moved_files:
            return text
        return re.sub(r"(?<![-\w./])/[-\w./]+", lambda path: self.moved_files.get(path[0], path[0]), text)


def _name_pattern(full_name: str) -> str:
    """Returns a pattern for a pod's DNS name, with or without its namespace, `svc` and the cluster's domain."""
    short_name, namespace = full_name.removesuffix(f".svc.{DOMAIN}").rsplit(".", 1)
    suffixes = rf"(?:\.{re.escape(namespace)}(?:\.svc(?:\.{re.escape(DOMAIN)})?)?)?"
    return rf"(?<![-\w.]){re.escape(short_name)}{suffixes}(?![-\w.])"


def _moved_address(offset: int, address: re.Match[str]) -> str:
    return f"127.0.0.1:{int(address[1]) + offset}"


def _local_hostfile(text: str) -> str:
    """Returns a hostfile in which localhost has all the slots, since MPI refuses a host that is listed twice."""
    entries = re.findall(r"( slots=|:)(\d+)\n", text)
    if not entries:
        return ""
    separator, _ = entries[0]
    total = sum(int(slots) for _, slots in entries)
    return f"localhost{separator}{total}\n"
