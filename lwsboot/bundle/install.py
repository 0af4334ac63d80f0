"""Copies the bundle to a volume."""

import os
import shutil
from pathlib import Path

from lwsboot import __version__
from lwsboot.agent import output_files
from lwsboot.core.base.errors import Error

IN_IMAGE = Path("/opt/lwsboot")


def copy_to(directory: str) -> None:
    """Installs the bundle in a directory, over any earlier copy. Raises Error if lwsboot couldn't run from there."""
    source = _find_bundle()
    target = Path(directory)
    if target.resolve().is_relative_to(source.resolve()):
        raise Error(f"{directory} is the bundle's own directory", "Name a volume that the main container mounts too.")
    os.umask(0o022)
    with output_files.writing_to(directory):
        (target / "bin").mkdir(parents=True, exist_ok=True)
        if os.statvfs(target).f_flag & getattr(os, "ST_NOEXEC", 0):
            raise Error(f"{directory} is mounted noexec, so nothing in it could run", "Use a plain emptyDir volume.")
        # The launcher is removed first and written last, so that wherever it exists, the rest is complete.
        (target / "bin/lwsboot").unlink(missing_ok=True)
        _copy_runtime(source, target)
        launcher = (source / "bin/lwsboot").read_bytes()
        output_files.replace_file(str(target / "bin"), "lwsboot", launcher, mode=0o755)


def _copy_runtime(source: Path, target: Path) -> None:
    for path in sorted((source / "runtime").rglob("*")):
        if path.is_file():
            copy = target / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)
            shutil.copy(path, copy)


def _find_bundle() -> Path:
    """Returns the bundle that this code runs from, or else the one in the lwsboot image."""
    # In a bundle, this file is DIR/runtime/packages/lwsboot/bundle/install.pyc.
    enclosing = Path(__file__).resolve().parent.joinpath("../../../..").resolve()
    for candidate in (enclosing, IN_IMAGE):
        if (candidate / "runtime/lwsboot-start.py").is_file():
            return candidate
    raise Error(
        "there is no bundle to install: this lwsboot was installed by pip, and only the lwsboot image has the bundle",
        "Run `lwsboot install` in that image instead, as the init container that `lwsboot inject` writes does. This "
        f"builds it, in a checkout of lwsboot:\n  docker build -t lwsboot:{__version__} .",
    )
