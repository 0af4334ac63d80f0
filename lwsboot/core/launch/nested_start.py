"""What an lwsboot leaves in LWSBOOT_STATE, and what a later one in the same container takes from it."""

from collections.abc import Mapping

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.launch.draft import LaunchDraft
from lwsboot.core.model import placeholders
from lwsboot.core.model.launch import Launch
from lwsboot.core.model.pod import Fact
from lwsboot.core.model.saved_state import ANY_VALUE, SavedState, checksum
from lwsboot.core.options import from_env


def inherit(draft: LaunchDraft, outer: SavedState, exports: Mapping[str, str]) -> tuple[str, ...]:
    """Fills the draft with what the outer lwsboot has decided. Returns the names of the frameworks.

    This is for an inner start in the same job whose command names no framework of its own.
    """
    names = tuple(outer.workload["frameworks"].split(","))
    draft.exports |= {name: Fact(value, names[0]) for name, value in exports.items()}
    draft.unset += [name for name in outer.workload.get("unset", "").split(",") if name]
    if outer.workload.get("wait") == "none":
        draft.peers.awaited = ()
    elif outer.workload.get("wait") == "all":
        draft.peers.awaited = draft.inputs.group.members
    draft.workload.serve_port = whole_number(outer.workload.get("port", ""))
    return names


def state_of(launch: Launch, outer: SavedState) -> SavedState:
    """Returns the state that this start leaves for a later lwsboot."""
    before = launch.pod.env
    options = launch.options
    changed = {name: fact.value for name, fact in launch.env.items() if before.get(name) != fact.value}
    public = [name for name in (*changed, *launch.unset) if name not in launch.private]
    # Each start reads LWSBOOT_POD_IP from the env again.
    settings = {name: text for name, (text, source) in sorted(options.settings.items()) if source != "LWSBOOT_POD_IP"}
    return SavedState(
        options=settings,
        overruled={name: text for name, text in from_env(before).items() if text != options.text(name)},
        exported={
            name: _checksum_or_any(changed[name], launch.pod_ip) for name in sorted(changed.keys() - launch.private)
        },
        replaced={name: before[name] for name in public if name in before},
        workload=_workload_of(launch, outer),
    )


def _checksum_or_any(value: str, pod_ip: str) -> str:
    if placeholders.has_placeholder(value) and value != pod_ip:
        return ANY_VALUE
    return checksum(value, pod_ip)


def _workload_of(launch: Launch, outer: SavedState) -> dict[str, str]:
    workload = {
        "frameworks": ",".join(launch.frameworks),
        "wait": launch.wait,
        "unset": ",".join(launch.unset),
        "port": str(launch.serve_port or ""),
    }
    if launch.needs_ray or "ray" in outer.workload:
        workload["ray"] = "up"
    if launch.has_watchdog or "watchdog" in outer.workload:
        workload["watchdog"] = "on"
    if launch.roll_call:
        workload["roll-call"] = "held"  # It has taken place.
    elif launch.options.roll_call == "on":
        workload["roll-call"] = "none"  # It was asked for but skipped, so an inner lwsboot skips it too.
    return {key: value for key, value in workload.items() if value}
