"""What the reader of a script knows of the container in which the script runs."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple

from lwsboot.core.model.command import Call, ParsedCommand

# How sure it is that a variable which isn't in `env` is unset. "likely" counts only where the script gives a default.
Absence = Literal["sure", "likely", "unknown"]


class ScriptContext(NamedTuple):
    """The env, files and devices around a script. `run` takes them from the pod, and `plan` from the manifest."""

    env: Mapping[str, str] = {}
    absence: Callable[[str], Absence] = lambda name: "unknown"
    read_file: Callable[[str], str | None] = lambda path: None  # It reads only the files that a ConfigMap brings.
    directory: str | None = None
    hostname: str | None = None
    is_without_lwsboot: bool = False  # So `env` is all that the script gets.
    is_from_a_script: bool = False  # A script has made the command's words, and some of them may be unknown.
    may_hide_settings: bool = False  # In a plan: the real pod may get a framework's name or variables from elsewhere.
    is_beside_workload: bool = False  # lwsboot runs in another container, and so sees another image.
    has_file: Callable[[str], bool | None] = lambda path: None  # It returns None where the image can't be seen.
    version_of: Callable[[Call, str], tuple[int, ...]] = lambda call, framework: ()  # Empty where it is unknown.
    gpus: Callable[[], int | None] = lambda: None
    # The lint asks with this what a failure would lead to. It must not go by a pod's own values.
    status_of: Callable[[Call], int | None] | None = None
    only_programs: Collection[str] = ()  # If it names any, the reader may leave out the calls of other programs.
    # `plan` reads scripts through this, to share the work between pods.
    read_script: "Callable[[Call, ScriptContext], ParsedCommand] | None" = None


NOTHING_KNOWN = ScriptContext()
