"""Reads a small file that may be absent, or may be no plain file."""

import os
import stat

from lwsboot.core.base import limits
from lwsboot.core.base.encoding import decode
from lwsboot.core.base.errors import Error


def read_text(path: str, limit: int = limits.METADATA_BYTES) -> str | None:
    """Returns the file's text, or None if there is no such file. Raises Error if it can't be read."""
    try:
        # Without O_NONBLOCK, opening a FIFO would hang.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):
                raise Error(f"{path} is a pipe", "Mount a plain file there.")
            data = file.read(limit + 1) or b""
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Error(f"can't read {path}: {error.strerror}", "Mount a file there that this user may read.") from None
    if len(data) > limit:
        raise Error(f"{path} is larger than the limit of {limit >> 20} MiB", "Check that the right file is mounted.")
    return decode(data, "utf-8-sig")
