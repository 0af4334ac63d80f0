"""Writes to stdout, which may be closed, full or no file at all."""

import io
import os
import sys

import click

from lwsboot.core.base import encoding
from lwsboot.core.base.errors import Error
from lwsboot.core.system import descriptors


def write_output(text: str) -> None:
    """Writes the text. Raises Error if stdout is closed or full, and exits quietly if its reader has gone."""
    try:
        descriptors.write_all(sys.stdout.fileno(), encoding.encode(text))
    except io.UnsupportedOperation:  # A program that calls the command has put a buffer in its place.
        sys.stdout.buffer.write(encoding.encode(text))
    except BrokenPipeError:
        os._exit(141)  # As if by SIGPIPE.
    except (OSError, AttributeError) as error:
        sys.stdout = None
        raise Error(f"can't write to stdout: {getattr(error, 'strerror', 'it is closed')}") from None


def is_a_terminal() -> bool:
    """Returns whether stdout is a terminal that understands escape codes."""
    return bool(sys.stdout and sys.stdout.isatty() and os.environ.get("TERM") != "dumb")


def write_styled(styled: str) -> None:
    """Writes text with colours, which are removed unless stdout is a terminal and NO_COLOR is unset."""
    if is_a_terminal() and not os.environ.get("NO_COLOR"):
        write_output(styled)
    else:
        write_output(click.unstyle(styled))
