"""`lwsboot probe`: a leader must answer on its serving port, and a worker's leader must resolve.

The kubelet runs this every few seconds in every pod. So it finds the pod's group, but avoids building a Launch.
"""

import re
import socket
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from lwsboot.agent import main_process
from lwsboot.agent.pod import read
from lwsboot.agent.process_env import original_env
from lwsboot.core import options
from lwsboot.core.base.errors import Error
from lwsboot.core.base.parsing import is_ip, is_loopback, whole_number
from lwsboot.core.grouping import find_group
from lwsboot.core.model.group import Group, UnseenGroupError
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Pod
from lwsboot.core.model.saved_state import VARIABLE, SavedState
from lwsboot.core.system import log
from lwsboot.core.system.background import BackgroundCall

KINDS = ("ready", "live")
_TIMEOUT = 5.0


class _ProbedPod(NamedTuple):
    pod: Pod
    group: Group
    options: Options
    serve_port: int | None

    @property
    def pod_ip(self) -> str:
        return self.pod.address(self.options).value


def run(
    kind: str, serve_port: int | None, path: str | None, flags: Mapping[str, str], fails_on_stall: bool = False
) -> None:
    """Returns if the probe passes. Otherwise it logs why, and exits with 1."""
    if path is not None and not re.fullmatch(r"/[!-~]*", path):
        raise Error("--path must start with / and hold no spaces", "For example: --path /health")
    problem = None
    if fails_on_stall:
        problem = _find_stall(kind, flags)
    if not problem and (kind == "ready" or serve_port or path):
        problem = _find_problem(kind, serve_port, path, flags)
    if problem:
        log.info("probe", f"not {kind}: {problem}")
        raise SystemExit(1)


def _find_stall(kind: str, flags: Mapping[str, str]) -> str | None:
    """Without a watchdog the probe passes, since the end of the watchdog must not end the job."""
    from lwsboot.agent.watchdog import status_file

    if kind != "live":
        raise Error("--fail-on-stall is for `probe live`", "Use it in the container's livenessProbe.")
    env = original_env()
    log.use_format(flags.get("log-format") or env.get("LWSBOOT_LOG_FORMAT", ""))
    return status_file.stall_of_this_pod(env)


def _find_problem(kind: str, serve_port: int | None, path: str | None, flags: Mapping[str, str]) -> str | None:
    main = main_process.main_inputs()
    if main.waiting and kind == "ready":
        return "lwsboot is still waiting for peers"
    if main.waiting:
        return None
    if VARIABLE in main.env:
        # The state holds what the annotations said at the start. A later edit must not fail a healthy pod.
        flags = {**flags, "annotations": "off"}
    probed = _look_at_pod(flags, main.env)
    port = serve_port or probed.serve_port
    if probed.group.rank > 0 and kind == "ready":
        check = BackgroundCall(partial(_check_leader_resolves, probed))
    elif probed.group.rank == 0 and port:
        check = BackgroundCall(partial(_check_serves, probed, port, path))
    elif probed.group.rank == 0 and path:
        raise Error("--path needs a port, and the workload's is unknown", "Add --serve-port N.")
    else:
        return None
    if not check.finishes_within(_TIMEOUT):
        return f"no answer within {_TIMEOUT:g}s"
    return check.result()


def _look_at_pod(flags: Mapping[str, str], env: Mapping[str, str]) -> _ProbedPod:
    pod = read.read_pod_and_set_up_log(flags, env)
    pod_options = options.resolve_options(flags, env, pod.annotations or {})
    state = SavedState.decode(env.get(VARIABLE, ""))
    pod = pod._replace(env=state.undo(env))
    try:
        group, pod_options = find_group(pod, pod_options, partial(read.read_owner_spec, pod, read.OWNER_SPECS))
    except UnseenGroupError:
        return _run_whole_pipeline(flags, env)  # It may let a pod go on that is wired by hand.
    if group.operator or group.unknown_peers:  # Then the frameworks have a say in whether the pod has a group.
        return _run_whole_pipeline(flags, env)
    if state.has_frameworks_for(pod_options):
        return _ProbedPod(pod, group, pod_options, whole_number(state.workload.get("port", "")))
    if set(pod_options.framework) <= {"auto", "none"}:
        return _ProbedPod(pod, group, pod_options, None)
    return _run_whole_pipeline(flags, env)  # Only the framework's module knows its serving port.


def _run_whole_pipeline(flags: Mapping[str, str], env: Mapping[str, str]) -> _ProbedPod:
    from lwsboot.agent import boot

    launch = boot.prepare(flags, None, env)
    return _ProbedPod(launch.pod, launch.group, launch.options, launch.serve_port)


def _check_leader_resolves(probed: _ProbedPod) -> str | None:
    """A worker never asks for its leader's health: a leader may turn healthy only once its workers are ready."""
    from lwsboot.agent.dns.resolver import Resolver

    leader = probed.group.leader
    resolver = Resolver(probed)
    if resolver.surely_exists(leader.address):
        return None
    answer = resolver.look_up(leader)
    if answer.addresses:
        return None
    if answer.dns_down:
        return f"the leader {leader.name} can't be looked up: DNS is down"
    return f"the leader {leader.name} is not in DNS"


def _check_serves(probed: _ProbedPod, port: int, path: str | None) -> str | None:
    addresses = ["127.0.0.1", "::1"]
    if is_ip(probed.pod_ip) and not is_loopback(probed.pod_ip):
        addresses.insert(0, probed.pod_ip)
    problems = []
    for address in addresses:
        try:
            # As bytes, the address needs no IDNA codec, which would be another import.
            with socket.create_connection((address.encode(), port), timeout=_TIMEOUT) as connection:  # type: ignore[arg-type]
                return _check_http(connection, path) if path else None
        except OSError as error:
            problems.append(error.strerror or "no reply")
    return f"port {port} doesn't answer: {problems[0]}"


def _check_http(connection: socket.socket, path: str) -> str | None:
    """This speaks HTTP by hand, since importing http.client would make every probe a third slower."""
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n".encode())
    with connection.makefile("rb") as reply:
        words = reply.readline(200).decode("latin-1").split()
    if len(words) < 2 or not words[0].startswith("HTTP/"):
        return f"GET {path} got no HTTP reply"
    if not words[1].startswith(("2", "3")):
        return f"GET {path} answered {words[1]}"
    return None
