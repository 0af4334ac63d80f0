"""For programs that call `ray.init()`. Without a running cluster, each pod starts one of its own and works alone."""

from lwsboot.core.frameworks import added_flags, hand_wired, ray
from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.model.pod import Fact

NAME_RAY = "Add --framework ray, and lwsboot starts it; or --ray running, if your script or another container does."


def has_cluster(setup: Setup) -> bool:
    """Returns whether the user has seen to a Ray cluster, or the pod needs none."""
    if setup.group.size == 1 or ray.is_chosen(setup) or setup.draft.inputs.ray_is_up:
        return True
    if any(launcher.framework == "ray" for launcher in setup.draft.calls.side_steps):
        return True
    if setup.given.variable("RAY_ADDRESS"):
        return True
    # A script that tells the roles apart is taken to start Ray in the part that lwsboot can't read.
    return may_start_unseen(setup) and is_visibly_wired(setup)


def is_visibly_wired(setup: Setup) -> bool:
    """Returns whether the command refers to the rank or the leader, or the user has set a framework's variables."""
    return hand_wired.is_visibly_wired(setup.draft.inputs, setup.draft.command or ())


def may_start_unseen(setup: Setup) -> bool:
    """Returns whether a script may start Ray in a way that lwsboot doesn't recognise."""
    call = setup.call
    return bool(call and call.in_script and (call.unread or added_flags.may_have_started_ray(setup)))


def require_cluster(setup: Setup, setting: Fact) -> None:
    """Refuses a start in which this setting has a trainer run on Ray, though nothing starts a cluster."""
    setup.peers.rejoining = "at any time"
    may_be_elsewhere = setup.script_context.is_without_lwsboot and may_start_unseen(setup)
    if not has_cluster(setup) and not may_be_elsewhere:
        cause = f"{setting.source} makes {setup.framework} run on Ray, but nothing starts a cluster that the pods share"
        setup.check.conflict(cause, NAME_RAY, "flags-not-added", setting=setting.source)
