"""Whether Gloo and NCCL will use an interface that peers can reach.

Gloo takes a list of exact names. NCCL takes a list of prefixes, which `=` makes exact and `^` excludes, and starts up
on the first interface that matches.
"""

from collections.abc import Iterator, Mapping, Sequence

from lwsboot.core.base.parsing import is_ip, is_loopback
from lwsboot.core.base.wording import quoted, some_of
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.note import Note

GLOO, NCCL = "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"
_NCCL_DEFAULTS = ("ib", "^docker,lo,virbr", "docker", "lo", "virbr")  # The first that matches anything.
_OTHER_WAYS_TO_STEER = {"NCCL_COMM_ID", "NCCL_CONF_FILE"}

Interfaces = Mapping[str, Sequence[str]]  # Addresses by name, in the kernel's order.


def _given(launch: Launch, name: str) -> str | None:
    """None where the command's script may set it."""
    value = launch.env[name].value if name in launch.env else launch.pod.env.get(name, "")
    for word in launch.command or ():
        if word.startswith(f"{name}=") and " " not in word:
            value = word.partition("=")[2]
        elif f"{name}=" in word:
            return None
    return "" if "\0" in value else value


def _own(launch: Launch, interfaces: Interfaces) -> str | None:
    return next((name for name, addresses in interfaces.items() if launch.pod_ip in addresses), None)


def _is_local(addresses: Sequence[str]) -> bool:
    return any(map(is_loopback, addresses))


def nccl_matches(pattern: str, interfaces: Interfaces) -> list[str]:
    excludes, is_exact = pattern.startswith("^"), pattern.removeprefix("^").startswith("=")
    listed = tuple(
        filter(None, (item.partition(":")[0] for item in pattern.removeprefix("^").removeprefix("=").split(",")))
    )
    return [name for name in interfaces if (name in listed if is_exact else name.startswith(listed)) != excludes]


def misnamed(launch: Launch, interfaces: Interfaces) -> Iterator[Note]:
    usable = [name for name, addresses in interfaces.items() if not _is_local(addresses)]
    own = _own(launch, interfaces)
    remedy = (
        f"set it to {own}, which has the pod's address"
        if own
        else f"set it to one of {some_of(usable, limit=8) or 'none'}"
    )
    for name, find_fault in ((GLOO, _gloos_fault), (NCCL, _nccls_fault)):
        if (value := _given(launch, name)) and (fault := find_fault(value, interfaces)):
            if any(is_ip(item.partition("/")[0]) for item in value.split(",")):
                fault = "that is an address, and it takes the name of an interface"
            yield Note("warning", "interface", f"{name} is {quoted(value)}, but {fault}", remedy)


def _gloos_fault(value: str, interfaces: Interfaces) -> str | None:
    for name in filter(None, value.split(",")) if len(value) > 1 else ():
        if name not in interfaces and (name[0] in "^=" or nccl_matches(name, interfaces)):
            return "Gloo takes only whole names, and none of NCCL's prefixes, ^ or ="
        if name not in interfaces:
            return f"this pod has no interface {quoted(name)} that is up and has an address"
        if _is_local(interfaces[name]):
            return f"no peer can reach {name}, which is loopback"
    return None


def _nccls_fault(value: str, interfaces: Interfaces) -> str | None:
    if len(value) == 1:  # NCCL ignores that.
        return None
    if not (matches := nccl_matches(value, interfaces)):
        return "no interface of this pod that is up and has an address matches it"
    return f"NCCL then takes {matches[0]}, which is loopback" if _is_local(interfaces[matches[0]]) else None


def gloos_interface(launch: Launch) -> str | None:
    """The first that it is told to take."""
    value = _given(launch, GLOO) or ""
    return value.strip(",").partition(",")[0] if len(value) > 1 else None


def nccl_is_free(launch: Launch) -> bool:
    """Whether nothing steers it."""
    return _given(launch, NCCL) == "" and not launch.pod.env.keys() & _OTHER_WAYS_TO_STEER


def nccls_interface(launch: Launch, interfaces: Interfaces) -> str | None:
    """Empty if it finds none, and None where that can't be told."""
    value = _given(launch, NCCL)
    if value is None or launch.pod.env.keys() & _OTHER_WAYS_TO_STEER:
        return None
    return next(iter(_nccls_candidates(value, interfaces)), "")


def _nccls_candidates(value: str, interfaces: Interfaces) -> list[str]:
    patterns = [value] if len(value) > 1 else _NCCL_DEFAULTS
    return next(filter(None, (nccl_matches(pattern, interfaces) for pattern in patterns)), [])


def steering_nccl(launch: Launch, interfaces: Interfaces) -> str | None:
    """The value that makes it take the pod's own interface, where it is free and would take another."""
    own = _own(launch, interfaces)
    if not own or not nccl_is_free(launch) or nccls_interface(launch, interfaces) == own:
        return None
    return own if nccl_matches(own, interfaces) == [own] else f"={own}"


def nccls_choice(launch: Launch, interfaces: Interfaces) -> Note | None:
    """Where NCCL is free to take the pod's own interface, or is left to itself, and takes another."""
    value, own = _given(launch, NCCL), _own(launch, interfaces)
    if value is None or not own or launch.pod.env.keys() & _OTHER_WAYS_TO_STEER:
        return None
    matches = _nccls_candidates(value, interfaces) or [own]
    if matches[0] == own or (len(value) > 1 and (own not in matches or _is_local(interfaces[matches[0]]))):
        return None
    return Note(
        "warning",
        "interface",
        f"NCCL would start up on {matches[0]}, but this pod's address is on {own}",
        f"set {NCCL} to {own}, or to {matches[0]} if peers can reach that",
    )
