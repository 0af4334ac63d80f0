"""Prepares the pods of one group for `local`. Each gets a command, an env, and a directory that stands for its root."""

import json
import os
import posixpath
import secrets
import sys
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lwsboot.core import downward, frameworks, pipeline
from lwsboot.core.base import limits
from lwsboot.core.base.errors import Error
from lwsboot.core.frameworks.contract import LocalMachine
from lwsboot.core.model.group import Owner
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.options import DEFAULT_PODINFO
from lwsboot.core.model.pod import FAKE_ROOT, HOSTFILE, PORT_OFFSETS, HostsFile, Pod
from lwsboot.core.options import tidied
from lwsboot.core.system import workload_files
from lwsboot.core.system.own_command import own_command
from lwsboot.tools.local import ports
from lwsboot.tools.local.localize import Localizer
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import FieldError, Node
from lwsboot.tools.plan import kubelet, workload_plan
from lwsboot.tools.plan.container import Container
from lwsboot.tools.plan.container_planner import ContainerPlanner
from lwsboot.tools.plan.simulator import StartArguments

_NOT_INHERITED = ("LWS_", "JOBSET_", "JOB_COMPLETION_INDEX", "KUBERNETES_", "LWSBOOT_STATE")
_IMAGE_VARIABLES = ("PATH", "HOME", "LD_LIBRARY_PATH")  # A manifest's values for these make no sense here.
_LONGEST_DIRECTORY = 255

# Under a pod's root, these hold the files that an operator mounts, and the container's workingDir.
_OPERATOR_DIRECTORY = "/operator"
_WORKLOAD_DIRECTORY = "/workload"


class LocalPod(NamedTuple):
    """The process that stands for one pod."""

    name: str
    argv: list[str]
    env: dict[str, str]
    launch: Launch
    from_manifest: tuple[str, ...]  # These are the names of the variables that the manifest sets.
    directory: str | None  # It stands for the container's workingDir. Without one, the pod runs in the caller's.


class _GroupSettings(NamedTuple):
    """The settings that all pods of the group share."""

    flags: Mapping[str, str]  # These are the options that were given to `local`.
    command: Sequence[str]  # It replaces the manifest's command, unless it is empty.
    port_offsets: Mapping[str, int]  # The key is a pod's full DNS name.
    inherited_env: Mapping[str, str]


def prepare(
    related: RelatedObjects,
    workload: Workload,
    flags: Mapping[str, str],
    command: Sequence[str],
    host_env: Mapping[str, str],
    root: Path,
) -> list[LocalPod]:
    """Returns the pods of the workload's first group, and writes their files under `root`. It starts nothing."""
    pods = _first_group(workload)
    full_names = [pod.full_name(workload.namespace) for pod in pods]
    port_offsets = dict(zip(full_names, ports.free_offsets(len(pods)), strict=True))
    planner_by_template = {
        title: _main_planner(planners) for title, planners in workload_plan.planners(workload, related).items()
    }
    settings = _GroupSettings(flags, command, port_offsets, _inherited_env(host_env))
    if not command:
        pods = [pod for pod in pods if not pod.template.is_mpi_worker]  # Here, mpirun starts their processes itself.
    return [_prepare_pod(planner_by_template[pod.template.title], pod, settings, root / pod.name) for pod in pods]


def _first_group(workload: Workload) -> list[FakePod]:
    """Returns the pods to run, with the subdomain that `inject` would give them if they have none."""
    count = workload.ranks.first_group_size()
    if not 1 <= count <= limits.LOCAL_PROCESSES:
        raise Error(f"`local` runs from 1 to {limits.LOCAL_PROCESSES} pods, not {count}", "Choose another size.")
    pods = islice(workload.pods(), count)
    return [pod._replace(subdomain=pod.subdomain or workload.dns.new_subdomain) for pod in pods]


def _main_planner(planners: Sequence[ContainerPlanner]) -> ContainerPlanner:
    """Returns the planner of the container that calls `lwsboot run`, or else the first."""
    for planner in planners:
        if planner.container.mode == "run":
            return planner
    return planners[0]


def _inherited_env(host_env: Mapping[str, str]) -> dict[str, str]:
    """Returns the caller's variables, and the defaults with which the frameworks work on a single machine."""
    env = {name: value for name, value in host_env.items() if not name.startswith(_NOT_INHERITED)}
    machine = LocalMachine(host_env, sys.platform, secrets.token_hex())
    for framework in frameworks.every():  # A script may start a framework that lwsboot doesn't see.
        env = {**framework.variables.local_defaults(machine), **env}
    return env


def _prepare_pod(planner: ContainerPlanner, pod: FakePod, settings: _GroupSettings, root: Path) -> LocalPod:
    container = planner.container
    arguments = _start_arguments(planner, pod, settings)
    operator_env = pod.env_last.get(container.name, {})
    localizer = _localizer(container, settings, root)
    directory = localizer.local_working_dir or None
    if directory:
        Path(directory).mkdir(parents=True)

    container_env = {
        name: localizer.text(value, moves_ports=name in operator_env)
        for name, value in arguments.pod.env.items()
        if value != kubelet.unknown(name) and name not in _IMAGE_VARIABLES
    }
    env = _process_env({**settings.inherited_env, **container_env, **pod.env_before}, root, directory)
    flags = _run_flags(planner, arguments, settings)
    command = tuple(settings.command)
    if not command:
        command = tuple(localizer.text(word) for word in arguments.invocation.command or ())
    _check_can_exec(pod, command, env)

    pod_inside = _on_loopback(arguments.pod, _hostname(pod, container), env, settings)
    script_context = workload_files.script_context(pod_inside)
    launch = pipeline.derive(pod_inside, flags, command, _no_api, workload_files.read_config, script_context)
    ports.check_room(launch, settings.port_offsets.values())
    if launch.slots or launch.options.out:
        flags["out"] = os.path.abspath(settings.flags.get("out") or root / "out")
    _write_files(root, pod_inside, container, localizer)

    flag_words = [f"--{name}={value}" for name, value in flags.items()]
    argv = [*own_command(), "run", *flag_words, "--", *command]
    from_manifest = container_env.keys() - {*pod.env_before, *pod.env_after, *operator_env}
    return LocalPod(pod.name, argv, env, launch, tuple(sorted(from_manifest)), directory)


def _start_arguments(planner: ContainerPlanner, pod: FakePod, settings: _GroupSettings) -> StartArguments:
    """Returns lwsboot's arguments in a cluster. Raises Error for `init` or `sidecar` without a command."""
    env = planner.container.view(pod).env(for_real=True)
    arguments = planner.simulator.arguments(pod, env, as_written=False, scope=planner.implied_scope)
    mode = arguments.invocation.mode
    if mode in ("init", "sidecar") and not settings.command:
        raise Error(
            f"`local` can only simulate `lwsboot run`, and {pod.name} uses `lwsboot {mode}`",
            "Give the command after `--`.",
        )
    return arguments


def _localizer(container: Container, settings: _GroupSettings, root: Path) -> Localizer:
    moved_files = {path: f"{root}{_OPERATOR_DIRECTORY}{path}" for path in container.operators_files}
    if settings.command or not container.node["workingDir"].text():
        return Localizer(settings.port_offsets, moved_files, working_dir="", local_working_dir="")
    working_dir = _absolute_path(container.node["workingDir"])
    return Localizer(settings.port_offsets, moved_files, working_dir, f"{root}{_WORKLOAD_DIRECTORY}{working_dir}")


def _absolute_path(field: Node) -> str:
    """Returns the field's path as an absolute one without `..`. Raises FieldError if it can't be a directory."""
    path = field.text()
    if "\0" in path or len(path.encode(errors="replace")) > _LONGEST_DIRECTORY:
        raise FieldError(field, f"a path of at most {_LONGEST_DIRECTORY} bytes, without a NUL")
    return posixpath.normpath("/" + path.lstrip("/"))


def _process_env(pod_env: Mapping[str, str], root: Path, directory: str | None) -> dict[str, str]:
    """Returns the pod's variables, and those that make lwsboot use the fake root and the loopback address."""
    env = {**pod_env, FAKE_ROOT: str(root), "LWSBOOT_POD_IP": "127.0.0.1", "LWSBOOT_API": "off"}
    env.setdefault("PYTHONUNBUFFERED", "1")  # Python would buffer the lines that it writes into a pipe.
    if directory:
        env["PWD"] = directory
        env.pop("OLDPWD", None)
    return env


def _run_flags(planner: ContainerPlanner, arguments: StartArguments, settings: _GroupSettings) -> dict[str, str]:
    """Returns the options of the pod's `lwsboot run`. Those that were given to `local` override the manifest's."""
    scope = tidied("scope", settings.flags.get("scope", arguments.options.scope))
    manifest_flags = {**arguments.invocation.flags, "podinfo": DEFAULT_PODINFO}
    manifest_flags.pop("size", None)
    return {**manifest_flags, **planner.simulator.group_flags(scope), **settings.flags}


def _check_can_exec(pod: FakePod, command: Sequence[str], env: Mapping[str, str]) -> None:
    if not command:
        raise Error(f"{pod.name} has no command to run", "Give one after `--`.")
    has_nul = any("\0" in text for text in (*command, *env, *env.values()))
    has_invalid_name = any("=" in name or not name for name in env)
    if has_nul or has_invalid_name:
        raise Error(f"{pod.name} has a NUL in its command or env, or a variable without a proper name", "Correct it.")


def _hostname(pod: FakePod, container: Container) -> str:
    if pod.has_own_service:
        return pod.hostname
    return pod.full_name(container.workload.namespace)


def _on_loopback(pod: Pod, hostname: str, env: Mapping[str, str], settings: _GroupSettings) -> Pod:
    """Returns the pod as lwsboot will see it on this machine."""
    entry = ("127.0.0.1", (hostname,))
    hosts = HostsFile((entry,), managed=True)
    return pod._replace(hostname=hostname, env=env, hosts=hosts, port_offsets=settings.port_offsets)


def _no_api(owner: Owner) -> Mapping[str, object]:
    raise Error("a local run has no Kubernetes API")


def _write_files(root: Path, pod: Pod, container: Container, localizer: Localizer) -> None:
    """Writes the files that the kubelet and an operator would give the pod."""
    files = {
        _OPERATOR_DIRECTORY + path: localizer.file_text(path, text) for path, text in container.operators_files.items()
    }
    # lwsboot reads the hostfile as the operator writes it. The workload gets the one above, which suits this machine.
    if pod.hostfile:
        files[HOSTFILE] = pod.hostfile
    files |= {
        "/etc/hostname": pod.hostname,
        "/etc/hosts": f"# Kubernetes-managed hosts file.\n127.0.0.1\t{pod.hostname}\n",
        "/etc/resolv.conf": f"search {' '.join(pod.resolv.search)}\n",
        f"{DEFAULT_PODINFO}/labels": downward.render(pod.labels or {}),
        f"{DEFAULT_PODINFO}/annotations": downward.render(pod.annotations or {}),
        PORT_OFFSETS: json.dumps(pod.port_offsets),
    }
    for path, text in files.items():
        file = Path(f"{root}{path}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
