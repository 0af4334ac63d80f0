"""Prepares `local`: one group of a workload as directories that stand in for its pods."""

import json
import os
import posixpath
import random
import secrets
import socket
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from lwsboot.core import downward, frameworks, pipeline
from lwsboot.core.base import limits
from lwsboot.core.base.errors import Error
from lwsboot.core.base.wording import some_of
from lwsboot.core.frameworks.contract import LocalMachine
from lwsboot.core.model.group import Owner
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.options import DEFAULT_PODINFO
from lwsboot.core.model.pod import FAKE_ROOT, HOSTFILE, PORT_OFFSETS, HostsFile, Pod
from lwsboot.core.model.roll_call import DEFAULT_PORT, PORTS
from lwsboot.core.options import tidied
from lwsboot.core.system import workload_files
from lwsboot.tools import lint
from lwsboot.tools.local import localize
from lwsboot.tools.manifest import kinds, loading, yaml_parser
from lwsboot.tools.manifest.admission.checks import UNPLANNABLE
from lwsboot.tools.manifest.kinds.contract.kind import Sample
from lwsboot.tools.manifest.kinds.contract.pods import FakePod
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.related_objects import RelatedObjects
from lwsboot.tools.manifest.tree import FieldError, Node
from lwsboot.tools.plan import kubelet, workload_plan
from lwsboot.tools.plan.admission import AdmissionResult
from lwsboot.tools.plan.container_planner import ContainerPlanner

_KINDS = {kind.controller: kind for kind in kinds.KINDS if kind.controller}
CONTROLLERS = tuple(_KINDS)
_PORTS_PER_POD = 20  # A framework may use a dozen above the one that it is given.
_NOT_INHERITED = ("LWS_", "JOBSET_", "JOB_COMPLETION_INDEX", "KUBERNETES_", "LWSBOOT_STATE")
_OF_THE_OPERATOR, _OF_THE_WORKLOAD = "/operator", "/workload"
_LONGEST_DIRECTORY = 255
_OF_THE_IMAGE = ("PATH", "HOME", "LD_LIBRARY_PATH")  # A manifest's values for these make no sense here.


class LocalPod(NamedTuple):
    name: str
    argv: list[str]
    env: dict[str, str]
    launch: Launch
    from_manifest: tuple[str, ...]  # The names of the variables that the manifest sets.
    directory: str | None  # It stands for the container's workingDir. Without one, the pod runs in the caller's.


def synthesise(
    controller: str, size: int, subgroup_size: int | None, subgroup_policy: str | None
) -> list[loading.KubeObject]:
    """A manifest for `--size N`, so that it takes the same path as a file."""
    kind = _KINDS[controller]
    if subgroup_size and not kind.has_subgroups:
        raise Error(f"a {controller} has no subgroups", "Remove --controller or --subgroup-size.")
    pod_spec = {"containers": [{"name": "main", "image": "none"}]}
    text = json.dumps(kind.sample(Sample("local", size, pod_spec, subgroup_size, subgroup_policy)))
    return list(loading.objects(yaml_parser.parse(text, "--size")))


def choose(admitted: AdmissionResult, name: str | None) -> Workload:
    matches = [each for each in admitted.workloads if name in (None, each.name, each.source.name)]
    if not matches and (errors := [each for each in lint.findings(admitted, ()) if each.severity == "error"]):
        blocking = next((each for each in errors if each.code in UNPLANNABLE), errors[0])
        raise Error(blocking.message, blocking.fix)
    if len(matches) != 1:
        names = some_of([each.name for each in admitted.workloads], limit=12) or "none"
        raise Error(
            f"`local` runs one workload, and {len(matches)} match", f"Choose with --only. The file has: {names}."
        )
    return matches[0]


def prepare(
    related: RelatedObjects,
    workload: Workload,
    flags: Mapping[str, str],
    command: Sequence[str],
    host_env: Mapping[str, str],
    root: Path,
) -> list[LocalPod]:
    count = workload.ranks.first_group_size()
    if not 1 <= count <= limits.LOCAL_PROCESSES:
        raise Error(f"`local` runs from 1 to {limits.LOCAL_PROCESSES} pods, not {count}", "Rehearse with another size.")
    pods = [
        pod._replace(subdomain=pod.subdomain or workload.dns.new_subdomain)
        for _, pod in zip(range(count), workload.pods(), strict=False)
    ]
    names = [pod.full_name(workload.namespace) for pod in pods]
    offsets = dict(zip(names, _free_offsets(count), strict=True))
    planners = {
        title: next((each for each in found if each.container.mode == "run"), found[0])
        for title, found in workload_plan.planners(workload, related).items()
    }
    inherited = {name: value for name, value in host_env.items() if not name.startswith(_NOT_INHERITED)}
    host = LocalMachine(host_env, sys.platform, secrets.token_hex())
    for framework in frameworks.every():  # Any, since a script may start one that lwsboot doesn't see.
        inherited = {**framework.variables.local_defaults(host), **inherited}
    return [
        _prepare_pod(planners[pod.template.title], pod, name, offsets, flags, command, inherited, root / pod.name)
        for pod, name in zip(pods, names, strict=True)
        if command or not pod.template.is_mpi_worker  # Here mpirun starts their processes itself.
    ]


def _prepare_pod(
    planner: ContainerPlanner,
    pod: FakePod,
    full_name: str,
    offsets: Mapping[str, int],
    flags: Mapping[str, str],
    command: Sequence[str],
    inherited: Mapping[str, str],
    root: Path,
) -> LocalPod:
    real_env = planner.container.view(pod).env(for_real=True)
    seen, invocation, options = planner.start(pod, real_env, as_written=False, scope=planner.implied_scope)
    if invocation.mode in ("init", "sidecar") and not command:
        raise Error(
            f"`local` rehearses `lwsboot run`, and {pod.name} uses `lwsboot {invocation.mode}`",
            "Give the command after `--`.",
        )
    operators, mounted = pod.env_last.get(planner.container.name, {}), planner.container.operators_files
    moved = {path: f"{root}{_OF_THE_OPERATOR}{path}" for path in mounted}
    working_dir = "" if command else _working_dir(planner.container.node)
    directory = f"{root}{_OF_THE_WORKLOAD}{working_dir}" if working_dir else None

    def made_local(text: str, moves_ports: bool = False) -> str:
        text = localize.with_directory(localize.on_loopback(text, offsets, moves_ports), working_dir, directory or "")
        return localize.with_paths(text, moved)

    own = {
        name: made_local(value, moves_ports=name in operators)
        for name, value in seen.env.items()
        if value != kubelet.unknown(name) and name not in _OF_THE_IMAGE
    }
    env = {
        **inherited,
        **own,
        **pod.env_before,
        FAKE_ROOT: str(root),
        "LWSBOOT_POD_IP": "127.0.0.1",
        "LWSBOOT_API": "off",
    }
    env.setdefault("PYTHONUNBUFFERED", "1")  # Into a pipe, Python would hold its lines back.
    if directory:
        Path(directory).mkdir(parents=True)
        env["PWD"] = directory
        env.pop("OLDPWD", None)
    scope = tidied("scope", flags.get("scope", options.scope))
    chosen = {**invocation.flags, "podinfo": DEFAULT_PODINFO}
    chosen.pop("size", None)
    chosen |= {**planner.facts(scope), **flags}
    workload = tuple(command or map(made_local, invocation.command or ()))
    if not workload:
        raise Error(f"{pod.name} has no command to run", "Give one after `--`.")
    if any("\0" in text for text in (*workload, *env, *env.values())) or any("=" in name or not name for name in env):
        raise Error(f"{pod.name} has a NUL in its command or env, or a variable without a proper name", "Correct it.")
    hostname = pod.hostname if pod.has_own_service else full_name
    hosts = HostsFile((("127.0.0.1", (hostname,)),), True)
    seen = seen._replace(hostname=hostname, env=env, hosts=hosts, port_offsets=offsets)
    launch = pipeline.derive(
        seen, chosen, workload, _no_api, workload_files.read_config, workload_files.script_context(seen)
    )
    highest = max(launch.options.port or 0, launch.roll_call.port + PORTS - 1 if launch.roll_call else 0)
    if highest + max(offsets.values()) > 65535:
        raise Error(f"port {highest} leaves no room for each pod to get its own", "Use one below 60000.")
    if launch.slots or launch.options.out:
        chosen["out"] = os.path.abspath(flags.get("out") or root / "out")
    _write_files(root, seen, {path: localize.file_text(path, text, offsets) for path, text in mounted.items()})
    argv = [
        *_this_lwsboot(),
        "run",
        *(f"--{name}={text}" for name, text in chosen.items()),
        "--",
        *workload,
    ]
    from_manifest = tuple(sorted(own.keys() - {*pod.env_before, *pod.env_after, *operators}))
    return LocalPod(pod.name, argv, env, launch, from_manifest, directory)


def _working_dir(container: Node) -> str:
    """Returns it as an absolute path without `..`, or an empty text."""
    field = container["workingDir"]
    if "\0" in field.text() or len(field.text().encode(errors="replace")) > _LONGEST_DIRECTORY:
        raise FieldError(field, f"a path of at most {_LONGEST_DIRECTORY} bytes, without a NUL")
    return posixpath.normpath("/" + field.text().lstrip("/")) if field.text() else ""


def _this_lwsboot() -> list[str]:
    """As it was started. A plain `python -m` would let the working directory's files shadow its imports."""
    if sys.argv[0].endswith("lwsboot-start.py"):
        return [str(Path(sys.argv[0]).absolute().parents[1] / "bin/lwsboot")]
    words = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    return [sys.executable, *(os.path.abspath(word) if word == sys.argv[0] else word for word in words)]


def _no_api(owner: Owner) -> Mapping[str, object]:
    raise Error("there is no API here")


def _write_files(root: Path, pod: Pod, operators: Mapping[str, str]) -> None:
    """lwsboot reads the hostfile as the operator writes it. The workload gets one that suits this machine."""
    files = {
        **{_OF_THE_OPERATOR + path: text for path, text in operators.items()},
        **({HOSTFILE: pod.hostfile} if pod.hostfile else {}),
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


def _free_offsets(count: int) -> list[int]:
    """From a random start, so that two rehearsals at once don't meet."""
    first = random.randrange(100, 2000)
    ports = {port for framework in frameworks.every() for port in framework.ports.fixed} | {
        DEFAULT_PORT,
        DEFAULT_PORT + 1,
    }
    candidates = (
        offset for offset in range(first, 30000, _PORTS_PER_POD) if all(_is_free(port + offset) for port in ports)
    )
    offsets = [offset for _, offset in zip(range(count), candidates, strict=False)]
    if len(offsets) < count:
        raise Error("there are too few free ports on this machine", "Rehearse with a smaller size.")
    return offsets


def _is_free(port: int) -> bool:
    with socket.socket() as trial:
        try:
            trial.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
