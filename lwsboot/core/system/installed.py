"""What the workload's container has: its GPUs, and the versions of its Python packages."""

import glob
import os
import re
import shutil
from collections.abc import Mapping

from lwsboot.core import frameworks
from lwsboot.core.command import programs
from lwsboot.core.model.command import Call
from lwsboot.core.model.pod import FAKE_ROOT

_OTHER_ACCELERATORS = ("accel*", "vfio/[0-9]*", "neuron*", "davinci*", "dri/*")


def _devices(env: Mapping[str, str], pattern: str) -> list[str]:
    return glob.glob(f"{glob.escape(env.get(FAKE_ROOT, ''))}/dev/{pattern}")


def count_gpus(env: Mapping[str, str]) -> int:
    """Counts the GPUs by their device files, since a driver's library takes seconds to load."""
    devices = _devices(env, "nvidia[0-9]*")
    if not devices and _devices(env, "kfd"):  # These are AMD's.
        devices = _devices(env, "dri/renderD*")
    if "CUDA_VISIBLE_DEVICES" not in env:
        return len(devices)
    visible = [item for item in env["CUDA_VISIBLE_DEVICES"].split(",") if item.strip() not in ("", "-1")]
    return min(len(devices), len(visible))


def has_other_accelerators(env: Mapping[str, str]) -> bool:
    """Returns whether the container has TPUs, Trainium, Gaudi or the like."""
    return any(_devices(env, pattern) for pattern in _OTHER_ACCELERATORS)


def version(package: str, program: str, env: Mapping[str, str]) -> str:
    """Returns the version of a package beside the program's Python, or nothing. `package` is a pattern for its name."""
    pattern = rf"(?i)(?:{package})-(?P<version>[0-9][\w.+!]{{0,50}})\.dist-info"
    for folder in _site_packages(program, env):
        for name in _listing(folder):
            if name.endswith(".dist-info") and (match := re.fullmatch(pattern, name)):
                return match["version"]
    return ""


def _site_packages(program: str, env: Mapping[str, str]) -> list[str]:
    folders = [folder for folder in env.get("PYTHONPATH", "").split(":") if folder]
    path = shutil.which(program, path=env.get("PATH"))
    if not path:
        return folders
    prefixes = [os.path.dirname(os.path.dirname(path))]
    if prefixes[0] in ("/usr", "/"):  # For the system's Python, pip installs into /usr/local.
        prefixes.insert(0, "/usr/local")
    for prefix in prefixes:
        folders += sorted(glob.glob(f"{glob.escape(prefix)}/lib*/python3*/*-packages"))
    return folders


def _listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def framework_version(env: Mapping[str, str], call: Call, framework: str) -> tuple[int, ...]:
    """Returns the release of the framework that the call would run, or nothing if that isn't known.

    A wrapper such as `uv run` may choose another Python, and the number of a pre-release doesn't say what it has.
    """
    if programs.chooses_environment(call):
        return ()
    package = frameworks.named(framework).distribution.package
    text = version(package, call.words[call.start], {**env, **call.assigned})
    release = re.fullmatch(r"(\d+)\.(\d+)\.(\d+)(\.post\d+)?(\+.*)?", text)
    if not release:
        return ()
    numbers = tuple(map(int, release.groups()[:3]))
    if numbers == (0, 0, 0):
        return ()
    return numbers
