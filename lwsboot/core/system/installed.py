"""What the workload's container has: its GPUs, and the versions of its Python packages."""

import glob
import os
import re
import shutil
from collections.abc import Mapping

from lwsboot.core.model.pod import FAKE_ROOT

_OTHER_ACCELERATORS = ("accel*", "vfio/[0-9]*", "neuron*", "davinci*", "dri/*")


def _devices(env: Mapping[str, str], pattern: str) -> list[str]:
    return glob.glob(f"{glob.escape(env.get(FAKE_ROOT, ''))}/dev/{pattern}")


def count_gpus(env: Mapping[str, str]) -> int:
    """Counts their device files, since a driver's library takes seconds to load."""
    found = _devices(env, "nvidia[0-9]*") or (_devices(env, "kfd") and _devices(env, "dri/renderD*"))
    visible = env.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return len(found)
    return min(len(found), sum(each.strip() not in ("", "-1") for each in visible.split(",")))


def has_other_accelerators(env: Mapping[str, str]) -> bool:
    """TPUs, Trainium, Gaudi and the like."""
    return any(_devices(env, pattern) for pattern in _OTHER_ACCELERATORS)


def version(package: str, program: str, env: Mapping[str, str]) -> str:
    """Goes by the folder that pip leaves beside the program's Python. `package` is a pattern for its name."""
    pattern = rf"(?i)(?:{package})-(?P<version>[0-9][\w.+!]{{0,50}})\.dist-info"
    for folder in _site_packages(program, env):
        for name in _listing(folder):
            if name.endswith(".dist-info") and (found := re.fullmatch(pattern, name)):
                return found["version"]
    return ""


def _site_packages(program: str, env: Mapping[str, str]) -> list[str]:
    path = shutil.which(program, path=env.get("PATH"))
    prefix = os.path.dirname(os.path.dirname(path)) if path else None
    prefixes = [] if prefix is None else ["/usr/local", prefix] if prefix in ("/usr", "/") else [prefix]
    sites = [site for each in prefixes for site in sorted(glob.glob(f"{glob.escape(each)}/lib*/python3*/*-packages"))]
    return [*filter(None, env.get("PYTHONPATH", "").split(":")), *sites]


def _listing(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
