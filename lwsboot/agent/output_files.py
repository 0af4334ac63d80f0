"""Writes env.sh, group.json and the hostfiles. Each is replaced atomically, and is readable by any user."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from lwsboot.core.base.encoding import encode
from lwsboot.core.base.errors import Error
from lwsboot.core.frameworks import hostfiles
from lwsboot.core.model.launch import Launch
from lwsboot.core.render import env_file, json_output


@contextmanager
def writing_to(directory: str) -> Iterator[None]:
    """Turns an OSError in the block into an Error that says how to mount a writable volume."""
    try:
        yield
    except OSError as error:
        raise Error(
            f"can't write to {directory}: {error.strerror}",
            "Mount a volume with room there, and name it with --out where that applies:\n"
            f"  volumeMounts: [{{name: lwsboot, mountPath: {directory}}}]\n"
            "  volumes: [{name: lwsboot, emptyDir: {}}]",
        ) from None


def _make_directory(directory: str) -> None:
    """Makes the directory and its parents readable by any user, whatever the umask is."""
    previous_umask = os.umask(0o022)
    try:
        os.makedirs(directory, exist_ok=True)
    finally:
        os.umask(previous_umask)


class OutputDirectory:
    """The directory for the files. A trial file is written at once, so that a bad directory fails before the wait."""

    def __init__(self, launch: Launch) -> None:
        self.directory = launch.options.out or hostfiles.DEFAULT_OUT
        self._written: dict[str, str] = {}
        with writing_to(self.directory):
            _make_directory(self.directory)
            replace_file(self.directory, "trial", b"\n", keep=False)

    def write(self, launch: Launch, addresses: Mapping[str, str]) -> bool:
        """Writes the files whose content has changed since the last call, and returns whether there were any."""
        group = {**json_output.as_stored(launch), "addresses": dict(sorted(addresses.items()))}
        texts = {
            **hostfiles.hostfiles(launch.group, launch.slots or launch.options.slots or 1),
            "group.json": json.dumps(group, indent=1) + "\n",
            "env.sh": env_file.as_shell(launch),  # It comes last, so that whoever sees it sees the others too.
        }
        changed = {name: text for name, text in texts.items() if self._written.get(name) != text}
        with writing_to(self.directory):
            for name, text in changed.items():
                replace_file(self.directory, name, encode(text))
                self._written[name] = text
        return bool(changed)


def replace_file(directory: str, name: str, data: bytes, mode: int = 0o644, keep: bool = True) -> None:
    """Replaces one file atomically. Without `keep`, it only tests that the file can be written."""
    directory_fd = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    staged = f".{name}.{os.getpid()}"
    try:
        with suppress(FileNotFoundError):
            os.unlink(staged, dir_fd=directory_fd)
        try:
            _write_then_link(directory_fd, staged, data, mode)
        except (OSError, AttributeError):  # The file system has no O_TMPFILE, or there is no /proc.
            _write_named(directory_fd, staged, data, mode)
        if keep:
            os.replace(staged, name, src_dir_fd=directory_fd, dst_dir_fd=directory_fd)
    finally:
        with suppress(OSError):
            os.unlink(staged, dir_fd=directory_fd)
        os.close(directory_fd)


def _write_named(directory_fd: int, name: str, data: bytes, mode: int) -> None:
    with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=directory_fd), "wb") as file:
        os.fchmod(file.fileno(), mode)
        file.write(data)


def _write_then_link(directory_fd: int, name: str, data: bytes, mode: int) -> None:
    """The file gets a name only once it is whole, so not even SIGKILL leaves half of one."""
    with open(os.open(".", os.O_WRONLY | os.O_TMPFILE, mode, dir_fd=directory_fd), "wb") as file:
        os.fchmod(file.fileno(), mode)
        file.write(data)
        file.flush()
        os.link(f"/proc/self/fd/{file.fileno()}", name, dst_dir_fd=directory_fd, follow_symlinks=True)
