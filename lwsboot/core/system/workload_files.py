"""What the pipeline may see of a real pod: a framework's config and version, and scripts that a ConfigMap brings."""

import os
import re
from collections.abc import Mapping
from functools import partial

from lwsboot.core import frameworks
from lwsboot.core.base.errors import Error
from lwsboot.core.command import programs
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.model.command import Call
from lwsboot.core.model.pod import Pod
from lwsboot.core.system.files import read_text


def read_config(path: str) -> Mapping[str, object] | None:
    return config_in(_text(path))


def config_in(text: str | None) -> Mapping[str, object] | None:
    import yaml

    try:
        config = yaml.safe_load(text or "")
    except (yaml.YAMLError, ValueError, RecursionError):  # The framework will say what is wrong with it.
        return None
    if not isinstance(config, dict):
        return None
    if isinstance(nested := config.get("deepspeed_config"), dict):  # accelerate takes these for flags too.
        config = {**nested, **config}
    return {key: value for key, value in config.items() if not isinstance(value, dict | list)}


def script_context(pod: Pod, is_beside_workload: bool = False) -> ScriptContext:
    """From another container, the workload's image and devices can't be seen."""
    try:
        directory = os.getcwd()
    except OSError:
        directory = None
    seen = ScriptContext(
        absence=lambda name: "sure", read_file=_read_script, directory=directory, hostname=pod.hostname
    )
    if is_beside_workload:
        return seen._replace(is_beside_workload=True)
    return seen._replace(has_file=os.path.isfile, version_of=partial(_version_of, pod), gpus=partial(_gpus, pod))


def _version_of(pod: Pod, call: Call, framework: str) -> tuple[int, ...]:
    """A wrapper such as `uv run` may choose another Python, and the number of a pre-release doesn't say what it has."""
    from lwsboot.core.system import installed

    if programs.chooses_environment(call):
        return ()
    text = installed.version(
        frameworks.named(framework).distribution.package, call.words[call.start], {**pod.env, **call.assigned}
    )
    release = re.fullmatch(r"(\d+)\.(\d+)\.(\d+)(\.post\d+)?(\+.*)?", text)
    version = tuple(map(int, release.groups()[:3])) if release else ()
    return version if any(version) else ()


def _gpus(pod: Pod) -> int | None:
    from lwsboot.core.system import installed

    count = installed.count_gpus(pod.env)
    return None if not count and installed.has_other_accelerators(pod.env) else count


def _read_script(path: str) -> str | None:
    """The image's own scripts stay unread: `plan` can't see them, and must show what `run` does."""
    mounts = (line.split(" ") for line in (_text("/proc/self/mountinfo") or "").splitlines() if "io~configmap" in line)
    return _text(path) if any(f"{path}/".startswith(f"{fields[4]}/") for fields in mounts) else None


def _text(path: str) -> str | None:
    try:
        return read_text(path)
    except Error:
        return None
