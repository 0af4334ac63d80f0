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
# Only where a caller tells errors apart.
Code = Literal[ConflictCode, "image-version", "no-framework", "no-subdomain", "no-svc-plugin", "unclear-tasks"]


class Error(Exception):
    """A cause, and the remedy for it."""

    exit_code = 2

    def __init__(self, cause: str, fix: str = "", code: Code | None = None, *, setting: str = "") -> None:
        """`setting` is the flag or variable at fault, if there is one. `plan` finds the line in the file by it."""
        super().__init__(cause)
        self.setting = setting
        self.cause = cause
        self.fix = fix
        self.code = code

    def __reduce__(self) -> tuple[object, ...]:
        """So that it can cross to another process, whatever arguments a subclass takes."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class ConflictError(Error):
    """The user's flags or variables contradict the group."""

    def __init__(self, cause: str, fix: str, event: ConflictCode = "conflict") -> None:
        super().__init__(cause, fix, event)
        self.event = event


class WaitTimeoutError(Error):
    exit_code = 124


class CannotExecuteError(Error):
    exit_code = 126


class CommandNotFoundError(Error):
    exit_code = 127


def variable_for(option: str) -> str:
    return "LWSBOOT_" + option.upper().replace("-", "_")


def set_option(option: str, value: object, remark: str = "") -> str:
    """The YAML that sets an option. It uses `env:`, since no flag can follow an ENTRYPOINT's `--`."""
    comment = f"  # {remark}" if remark else ""
    return (
        f"Set --{option}, or add to the container:\n"
        f"  env:\n  - name: {variable_for(option)}\n    value: {json.dumps(str(value))}{comment}"
    )


def mount_podinfo(directory: str) -> str:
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


OR_RUN_ALONE = "\nTo run this pod alone, set LWSBOOT_SCOPE to pod."
