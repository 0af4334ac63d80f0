"""What the reader of a script can see outside it."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from lwsboot.core.model.command import Call

# Whether a variable that isn't in `env` is unset. A likely one is taken to be only where the script gives a default.
Absence = Literal["sure", "likely", "unknown"]


class ScriptContext(NamedTuple):
    """By default, nothing."""

    env: Mapping[str, str] = {}
    absence: Callable[[str], Absence] = lambda name: "unknown"
    read_file: Callable[[str], str | None] = lambda path: None  # Those that a ConfigMap brings.
    directory: str | None = None
    hostname: str | None = None
    is_without_lwsboot: bool = False  # So `env` is all that the script gets.
    is_from_a_script: bool = False  # A script has made the command's words, and some may be unknown.
    may_hide_wiring: bool = False  # In a plan: the real pod may get a framework's name or variables from elsewhere.
    is_beside_workload: bool = False  # lwsboot runs in another container, and so sees another image.
    has_file: Callable[[str], bool | None] = lambda path: None  # None where the image can't be seen.
    version_of: Callable[[Call, str], tuple[int, ...]] = lambda call, framework: ()  # Empty where it is unknown.
    gpus: Callable[[], int | None] = lambda: None
    status_of: Callable[[Call], int | None] = lambda call: None  # For asking what a failure would lead to.
