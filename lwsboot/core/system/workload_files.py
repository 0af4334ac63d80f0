"""What the pipeline may read in a real container: a framework's config and version, and a ConfigMap's scripts."""

import os
from collections.abc import Mapping
from functools import partial

from lwsboot.core.base.errors import Error
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.model.command import Call
from lwsboot.core.model.pod import Pod
from lwsboot.core.system.files import read_text


def read_config(path: str) -> Mapping[str, object] | None:
    """Returns the settings in a framework's config file, or None if it can't be read."""
    from lwsboot.core.frameworks.config_file import config_in

    return config_in(_text(path))


def script_context(pod: Pod, is_beside_workload: bool = False) -> ScriptContext:
    """Returns what surrounds the workload's script. Another container can't see the workload's image and devices."""
    try:
        directory = os.getcwd()
    except OSError:
        directory = None
    context = ScriptContext(
        absence=lambda name: "sure", read_file=_read_script, directory=directory, hostname=pod.hostname
    )
    if is_beside_workload:
        return context._replace(is_beside_workload=True)
    return context._replace(has_file=os.path.isfile, version_of=partial(_version_of, pod), gpus=partial(_gpus, pod))


def _version_of(pod: Pod, call: Call, framework: str) -> tuple[int, ...]:
    from lwsboot.core.system import installed

    return installed.framework_version(pod.env, call, framework)


def _gpus(pod: Pod) -> int | None:
    from lwsboot.core.system import installed

    count = installed.count_gpus(pod.env)
    if not count and installed.has_other_accelerators(pod.env):
        return None
    return count


def _read_script(path: str) -> str | None:
    """The image's own scripts stay unread: `plan` can't see them, and must show what `run` does."""
    for mount in (_text("/proc/self/mountinfo") or "").splitlines():
        if "io~configmap" in mount and f"{path}/".startswith(mount.split(" ")[4] + "/"):
            return _text(path)
    return None


def _text(path: str) -> str | None:
    try:
        return read_text(path)
    except Error:
        return None
