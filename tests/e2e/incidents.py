"""Incidents with torchrun under the real controllers. The tests check what is said, and the benchmarks how soon.

Each function brings its incident about, and returns an Incident once the leader's log has named the pod and the cause.
"""

import json
import subprocess
from pathlib import Path
from typing import NamedTuple

from lwsboot.tools.status.objects import seconds
from tests.e2e.groups import assert_forms, crash, uids
from tests.e2e.kube import GATED, IMAGE, mount, pod_spec
from tests.support import eventually
from tests.support.manifests import jobset, lws, replicated, service, statefulset, template

SCRIPT = "/workloads/then_stay.py"
READY = {"exec": {"command": ["lwsboot", "probe", "ready"]}, "periodSeconds": 2, "timeoutSeconds": 30}
GROUP = ["t-0", "t-0-1", "t-0-2"]
KEPT = {"restartPolicy": "None"}  # Otherwise LWS would recreate the group at each crash.
# SIOCADDRT with RTF_UP, RTF_HOST and RTF_REJECT, since the image has no `ip`.
DROP_THE_ROUTE = """
import fcntl, socket, struct
address = struct.pack("H2x4s8x", socket.AF_INET, socket.inet_aton(socket.gethostbyname("t-0.t")))
if socket.gethostname() == "t-0-2":
    fcntl.ioctl(socket.socket(), 0x890B, struct.pack("8x16s32xH62x", address, 0x205))
"""


class Incident(NamedTuple):
    leader: str
    words: str  # In its log.


def trainer(*flags, options=(), before="", image="lwsboot-pytorch:test", env=None, **changes):
    command = ["lwsboot", "run", "--roll-call=on", *options, "--", "torchrun", *flags, SCRIPT]
    if before:
        command = ["sh", "-c", f'{before} && exec "$@"', "sh", *command]
    return pod_spec(command, image, "torch", {"WORKLOAD": "all_reduce.py", **(env or {})}, **changes)


def _named(ns, leader, words):
    ns.wait_for_log(leader, words, 240)
    return Incident(leader, words)


def _init_container(*command, **fields):
    return [{"name": "first", "image": IMAGE, "imagePullPolicy": "Never", "command": list(command), **fields}]


def init_container_crashes(ns):
    first = _init_container("sh", "-c", "test $(hostname) != t-0-2")
    spec = trainer(initContainers=first, serviceAccountName="lwsboot", container={"readinessProbe": READY})
    ns.grant_reads()
    ns.apply(lws("t", 3, spec, shape=KEPT))
    return _named(ns, "t-0", "t-0-2 is crash-looping in an init container")


def peer_crashes_first(ns):
    """Without API access."""
    ns.apply(lws("t", 3, trainer(before="test $(hostname) != t-0-1"), shape=KEPT))
    address = eventually(lambda: ns.pods().get("t-0-1", {}).get("status", {}).get("podIP"), 120, 0.5)
    return _named(ns, "t-0", f"t-0-1 has the address {address}, but no roll call answers there")


def other_image_and_env(ns):
    options = ("--scope=jobset", "--jobs=a=2x1,b=1x1")
    odd = trainer(options=options, image=IMAGE, env={"GLOO_SOCKET_IFNAME": "lo"})
    ns.apply(jobset("t", replicated("a", 2, 1, trainer(options=options)), replicated("b", 1, 1, odd)))
    return _named(ns, "t-a-0-0", "can't connect to t-b-0-0 at 127.0.0.1 (by its GLOO_SOCKET_IFNAME lo)")


def with_workers_port(port):
    return lws("t", 2, trainer(f"--master-port={port}"), shape={"leaderTemplate": template("t", trainer())})


def other_port(ns):
    ns.apply(with_workers_port(29501))
    return _named(ns, "t-0", "t-0-1 has torchrun rendezvous port 29501; t-0 has 29500")


def no_route(ns):
    rights = {"runAsUser": 0, "capabilities": {"add": ["NET_ADMIN"]}}
    probed = {"container": {"readinessProbe": READY}}
    first = _init_container("python", "-c", DROP_THE_ROUTE, securityContext=rights)
    worker = trainer(initContainers=first, **probed, **GATED)
    ns.apply(lws("t", 3, worker, shape={"leaderTemplate": template("t", trainer(**probed))}))
    ns.wait_for_log("t-0", "1 of 3 is here")
    for host in GROUP[1:]:
        ns.release(host)
    return _named(ns, "t-0", "t-0-2 can't be reached at")


def sized(kind, size):
    """The objects, and their hosts."""
    if kind == "leaderworkerset":
        return [lws("t", size, trainer())], GROUP[:size]
    made = statefulset("t", size, trainer(options=[f"--size={size}"]))
    return [service("t"), made], [f"t-{rank}" for rank in range(size)]


def logged_at(ns, host, words=""):
    """By the container runtime's stamp on the first such line."""
    lines = ns.kubectl("logs", ns.pod_name(host), "-c", "main", "--timestamps").splitlines()
    return seconds(next(line for line in lines if words in line).split()[0])


def last_pod_started_at(ns):
    """When each pod's first container started, by the events. They round down to a second."""
    events = json.loads(ns.kubectl("get", "events", "--field-selector=reason=Started", "-o", "json"))["items"]
    return max(
        min(
            seconds(each["firstTimestamp"])
            for each in events
            if each["involvedObject"]["uid"] == pod["metadata"]["uid"]
        )
        for pod in ns.pods().values()
    )


def seconds_to_form(ns, hosts):
    """From the last pod's first line to the last one's all-reduce."""
    return max(logged_at(ns, host, "RESULT") for host in hosts) - max(logged_at(ns, host) for host in hosts)


def crash_again_and_again(ns, folder, times):
    """Without API access. Yields after each start, the first one too. torchrun logs what it dials."""
    library = folder / "dials.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).parent / "stand-ins/dials.c"], check=True)
    spec, hosts = trainer(env={"LD_PRELOAD": "/dials.so"}), GROUP[:2]
    mount(spec, spec["containers"][0], library, "/dials.so")
    ns.apply(lws("t", 2, spec))
    assert_forms(ns, hosts)
    yield hosts
    for _ in range(times):
        before = uids(ns)
        ns.execute(hosts[1], "getent", "ahosts", "t-0.t")  # Keeps the leader's address in the cache.
        crash(ns, hosts[1])
        assert_forms(ns, hosts, without=before)
        yield hosts
