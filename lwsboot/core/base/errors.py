"""Failures that end in a message and an exit code, never in a traceback."""

import json
from typing import Literal

ConflictCode = Literal[
    "conflict",
    "flags-not-added",
    "mpirun-on-worker",
    "never-serves",
    "no-parallel-size",
    "other-leader",
    "parallel-size",
]
# An error has a code only where a caller must tell it from others.
Code = Literal[ConflictCode, "image-version", "no-framework", "no-subdomain", "no-svc-plugin", "unclear-tasks"]

OR_RUN_ALONE = "\nTo run this pod alone, set LWSBOOT_SCOPE to pod."


class Error(Exception):
    """A failure with its cause, and the fix that the user can make."""

    exit_code = 2

    def __init__(self, cause: str, fix: str = "", code: Code | None = None, *, setting: str = "") -> None:
        """`setting` is the flag or variable at fault, if there is one. `plan` finds the line in the file by it."""
        super().__init__(cause)
        self.cause = cause
        self.fix = fix
        self.code = code
        self.setting = setting

    def __reduce__(self) -> tuple[object, ...]:
        """Lets the error cross to another process, whatever arguments a subclass takes."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class ConflictError(Error):
    """The user's flags or variables contradict the group."""

    def __init__(self, cause: str, fix: str = "", event: ConflictCode = "conflict", *, setting: str = "") -> None:
        super().__init__(cause, fix or "Remove it: lwsboot sets the right value.", event, setting=setting)
        self.event = event
        self.subject = ""  # What the setting stands for, such as "node count".
        self.value = ""  # The value that the user gave it.
        self.is_in_script = False


class WaitTimeoutError(Error):
    """The peers did not arrive before the timeout."""

    exit_code = 124


class CannotExecuteError(Error):
    """The workload's program exists, but can't be run."""

    exit_code = 126


class CommandNotFoundError(Error):
    """The workload's program doesn't exist."""

    exit_code = 127


def variable_for(option: str) -> str:
    """Returns the name of the variable that sets an option, such as LWSBOOT_WAIT_PORT."""
    return "LWSBOOT_" + option.upper().replace("-", "_")


def set_option(option: str, value: object, remark: str = "") -> str:
    """Returns a fix with YAML that sets an option. It uses `env:`, since no flag can follow an ENTRYPOINT's `--`."""
    entry = f"  - name: {variable_for(option)}\n    value: {json.dumps(str(value))}"
    if remark:
        entry += f"  # {remark}"
    return f"Set --{option}, or add to the container:\n  env:\n{entry}"


def mount_podinfo(directory: str) -> str:
    """Returns a fix with the YAML that mounts the Downward API volume."""
    return f"""\
Mount the pod's metadata. In the container:
  volumeMounts:
  - {{name: podinfo, mountPath: {directory}}}
In the pod's spec:
  volumes:
  - name: podinfo
    downwardAPI:
      items:
      - {{path: labels, fieldRef: {{fieldPath: metadata.labels}}}}
      - {{path: annotations, fieldRef: {{fieldPath: metadata.annotations}}}}
      - {{path: namespace, fieldRef: {{fieldPath: metadata.namespace}}}}"""
