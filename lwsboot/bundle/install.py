"""Copies the bundle to a volume."""

import os
import shutil
from pathlib import Path

from lwsboot.agent import output_files
from lwsboot.core.base.errors import Error

IN_IMAGE = Path("/opt/lwsboot")


def copy_to(directory: str) -> None:
    source, target = _find_bundle(), Path(directory)
    if target.resolve().is_relative_to(source.resolve()):
        raise Error(f"{directory} is the bundle's own directory", "Name a volume that the main container mounts too.")
    os.umask(0o022)
    with output_files.writing_to(directory):
        (target / "bin").mkdir(parents=True, exist_ok=True)
        if os.statvfs(target).f_flag & getattr(os, "ST_NOEXEC", 0):
            raise Error(f"{directory} is mounted noexec, so nothing in it could run", "Use a plain emptyDir volume.")
        # The launcher goes first and comes back last: wherever it exists, the rest is whole.
        (target / "bin/lwsboot").unlink(missing_ok=True)
        for path in sorted((source / "runtime").rglob("*")):
            copy = target / path.relative_to(source)
            if path.is_file():
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.unlink(missing_ok=True)
                shutil.copy(path, copy)
        output_files.replace_file(str(target / "bin"), "lwsboot", (source / "bin/lwsboot").read_bytes(), mode=0o755)


def _find_bundle() -> Path:
    around_this_file = Path(__file__).resolve().parents[4:5]  # DIR/runtime/packages/lwsboot/bundle/install.pyc
    for candidate in (*around_this_file, IN_IMAGE):
        if (candidate / "runtime/lwsboot-start.py").is_file():
            return candidate
    raise Error(
        f"there is no bundle to install: {IN_IMAGE} is made when the lwsboot image is built",
        "Run `install` in the image that the project's Dockerfile builds. Or make a bundle here, on Linux with glibc "
        "2.34 or newer and a C compiler:\n  python -m lwsboot.bundle.build DIR",
    )
