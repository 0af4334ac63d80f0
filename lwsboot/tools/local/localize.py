"""A manifest's names and paths, turned into those that work on this machine."""

import re
from collections.abc import Mapping
from functools import partial

from lwsboot.core.model.pod import HOSTFILE
from lwsboot.tools.manifest.kinds.contract.pods import DOMAIN


def on_loopback(text: str, offsets: Mapping[str, int], moves_ports: bool = False) -> str:
    """The pods' names, which don't resolve here, replaced in each of the forms that a pod can use."""
    for name, offset in offsets.items():
        own, namespace = map(re.escape, name.removesuffix(f".svc.{DOMAIN}").rsplit(".", 1))
        pattern = rf"(?<![-\w.]){own}(?:\.{namespace}(?:\.svc(?:\.{re.escape(DOMAIN)})?)?)?(?![-\w.])"
        if moves_ports:
            text = re.sub(pattern + r":(\d{1,5})", partial(_moved, offset), text)
        text = re.sub(pattern, "127.0.0.1", text)
    return text


def _moved(offset: int, address: re.Match[str]) -> str:
    return f"127.0.0.1:{int(address[1]) + offset}"


def with_paths(text: str, moved: Mapping[str, str]) -> str:
    return re.sub(r"(?<![-\w./])/[-\w./]+", lambda path: moved.get(path[0], path[0]), text) if moved else text


def with_directory(text: str, directory: str, stand_in: str) -> str:
    """Replaces `directory` wherever a path starts with it. The root directory holds this machine's programs too."""
    if not directory.strip("/"):
        return text
    return re.sub(rf"(?<![\w./}})]){re.escape(directory)}(?![-\w.])", lambda match: stand_in, text)


def file_text(path: str, text: str, offsets: Mapping[str, int]) -> str:
    """MPI refuses a host that is listed twice, so one gets all the slots."""
    if path != HOSTFILE:
        return on_loopback(text, offsets)
    found = re.findall(r"( slots=|:)(\d+)\n", text)
    return f"localhost{found[0][0]}{sum(int(slots) for _, slots in found)}\n" if found else ""
