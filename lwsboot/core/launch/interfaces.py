"""Works out whether Gloo and NCCL will use an interface that peers can reach.

Gloo takes a list of exact names. NCCL takes a list of prefixes, which `=` makes exact and `^` excludes, and starts up
on the first interface that matches.
"""

from collections.abc import Iterator, Mapping, Sequence

from lwsboot.core.base.parsing import is_ip, is_loopback
from lwsboot.core.base.wording import quoted, some_of
from lwsboot.core.model import placeholders
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.note import Note

GLOO = "GLOO_SOCKET_IFNAME"
NCCL = "NCCL_SOCKET_IFNAME"
_NCCL_DEFAULTS = ("ib", "^docker,lo,virbr", "docker", "lo", "virbr")  # NCCL takes the first that matches anything.
_OTHER_WAYS_TO_STEER = {"NCCL_COMM_ID", "NCCL_CONF_FILE"}

Interfaces = Mapping[str, Sequence[str]]  # The addresses of each interface, in the kernel's order.


def misnamed(launch: Launch, interfaces: Interfaces) -> Iterator[Note]:
    """Yields a warning for each of the two variables that names no usable interface."""
    pod_interface = _interface_with_pod_ip(launch, interfaces)
    if pod_interface:
        fix = f"set it to {pod_interface}, which has the pod's address"
    else:
        usable = [name for name, addresses in interfaces.items() if not _is_loopback(addresses)]
        fix = f"set it to one of {some_of(usable, limit=8) or 'none'}"
    for variable, find_fault in ((GLOO, _fault_for_gloo), (NCCL, _fault_for_nccl)):
        value = _given(launch, variable) or ""
        if len(value) <= 1:  # Both libraries ignore a single character.
            continue
        fault = find_fault(value, interfaces)
        if fault and any(is_ip(item.partition("/")[0]) for item in value.split(",")):
            fault = "that is an address, and it takes the name of an interface"
        if fault:
            yield Note("warning", "interface", f"{variable} is {quoted(value)}, but {fault}", fix)


def nccls_choice(launch: Launch, interfaces: Interfaces) -> Note | None:
    """Returns a warning if NCCL would take another interface, though the user's setting allows the pod's own."""
    value = _given(launch, NCCL)
    pod_interface = _interface_with_pod_ip(launch, interfaces)
    if value is None or not pod_interface or launch.pod.env.keys() & _OTHER_WAYS_TO_STEER:
        return None
    candidates = _nccl_candidates(value, interfaces)
    if not candidates or candidates[0] == pod_interface:
        return None
    if len(value) > 1 and (pod_interface not in candidates or _is_loopback(interfaces[candidates[0]])):
        return None  # The user has chosen another on purpose, or `misnamed` reports it.
    return Note(
        "warning",
        "interface",
        f"NCCL would start up on {candidates[0]}, but this pod's address is on {pod_interface}",
        f"set {NCCL} to {pod_interface}, or to {candidates[0]} if peers can reach that",
    )


def gloos_interface(launch: Launch) -> str | None:
    """Returns the first interface that Gloo is told to take, if it is told any."""
    value = _given(launch, GLOO) or ""
    if len(value) <= 1:
        return None
    return value.strip(",").partition(",")[0]


def nccls_interface(launch: Launch, interfaces: Interfaces) -> str | None:
    """Returns the interface that NCCL will take. It is empty if NCCL finds none, and None if that can't be told."""
    value = _given(launch, NCCL)
    if value is None or launch.pod.env.keys() & _OTHER_WAYS_TO_STEER:
        return None
    return next(iter(_nccl_candidates(value, interfaces)), "")


def nccl_is_free(launch: Launch) -> bool:
    """Returns whether no variable tells NCCL which interface to take."""
    return _given(launch, NCCL) == "" and not launch.pod.env.keys() & _OTHER_WAYS_TO_STEER


def steering_nccl(launch: Launch, interfaces: Interfaces) -> str | None:
    """Returns the value that makes NCCL take the pod's own interface, if it is free and would take another."""
    pod_interface = _interface_with_pod_ip(launch, interfaces)
    if not pod_interface or not nccl_is_free(launch) or nccls_interface(launch, interfaces) == pod_interface:
        return None
    if nccl_matches(pod_interface, interfaces) == [pod_interface]:
        return pod_interface
    return f"={pod_interface}"  # As a prefix, it would match other interfaces too.


def nccl_matches(pattern: str, interfaces: Interfaces) -> list[str]:
    """Returns the interfaces that this value of NCCL_SOCKET_IFNAME selects."""
    excludes = pattern.startswith("^")
    pattern = pattern.removeprefix("^")
    names = [item.partition(":")[0] for item in pattern.removeprefix("=").split(",")]
    if pattern.startswith("="):
        listed = [name for name in interfaces if name in names]
    else:
        prefixes = tuple(name for name in names if name)
        listed = [name for name in interfaces if name.startswith(prefixes)]
    if excludes:
        return [name for name in interfaces if name not in listed]
    return listed


def _given(launch: Launch, variable: str) -> str | None:
    """Returns the variable's value for the workload, or None if the command's script may set it."""
    value = launch.pod.env.get(variable, "")
    if variable in launch.env:
        value = launch.env[variable].value
    for word in launch.command or ():
        if word.startswith(f"{variable}=") and " " not in word:
            value = word.partition("=")[2]
        elif f"{variable}=" in word:
            return None
    if placeholders.has_placeholder(value):
        return ""
    return value


def _interface_with_pod_ip(launch: Launch, interfaces: Interfaces) -> str | None:
    return next((name for name, addresses in interfaces.items() if launch.pod_ip in addresses), None)


def _is_loopback(addresses: Sequence[str]) -> bool:
    return any(map(is_loopback, addresses))


def _fault_for_gloo(value: str, interfaces: Interfaces) -> str | None:
    for name in filter(None, value.split(",")):
        if name not in interfaces and (name[0] in "^=" or nccl_matches(name, interfaces)):
            return "Gloo takes only whole names, and none of NCCL's prefixes, ^ or ="
        if name not in interfaces:
            return f"this pod has no interface {quoted(name)} that is up and has an address"
        if _is_loopback(interfaces[name]):
            return f"no peer can reach {name}, which is loopback"
    return None


def _fault_for_nccl(value: str, interfaces: Interfaces) -> str | None:
    matches = nccl_matches(value, interfaces)
    if not matches:
        return "no interface of this pod that is up and has an address matches it"
    if _is_loopback(interfaces[matches[0]]):
        return f"NCCL then takes {matches[0]}, which is loopback"
    return None


def _nccl_candidates(value: str, interfaces: Interfaces) -> list[str]:
    if len(value) > 1:
        return nccl_matches(value, interfaces)
    for pattern in _NCCL_DEFAULTS:
        if matches := nccl_matches(pattern, interfaces):
            return matches
    return []
