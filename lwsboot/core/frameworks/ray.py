"""Ray: the leader starts the head and waits for every pod before it runs the driver; workers only join."""

from collections.abc import Mapping

from lwsboot.core.base.parsing import host_port, whole_number
from lwsboot.core.base.wording import quoted
from lwsboot.core.command.calls import calls
from lwsboot.core.command.flags import FlagSyntax
from lwsboot.core.frameworks import ray_scripts
from lwsboot.core.frameworks.contract import (
    CommandLine,
    Distribution,
    Framework,
    InjectRules,
    LocalMachine,
    Ports,
    Processes,
    RollCallRules,
    Variables,
)
from lwsboot.core.frameworks.node_settings import NodeSettings
from lwsboot.core.frameworks.setup import Setup
from lwsboot.core.model.command import Call
from lwsboot.core.model.launch import RayHead
from lwsboot.core.model.pod import Fact

_PORT = 6379
_DASHBOARD_PORT = 8265
_CLIENT_PORT = 10001
_DO_NO_WORK = ("echo", "printf", "true", ":")
_HEAD_ONLY = ("--port", "--include-dashboard", "--redis-shard-ports")
START = FlagSyntax(
    valued=dict.fromkeys(("--address", "--node-ip-address", *_HEAD_ONLY), ()),
    switches=dict.fromkeys(("--head", "--block"), ()),
    abbreviations=False,
)


def configure(setup: Setup) -> None:
    """Starts Ray around the command, completes a call of `ray start`, or checks a program that starts Ray itself."""
    if not setup.call:
        start_cluster(setup)
    elif _is_ray_start(setup.call):
        _complete_ray_start(setup, setup.call)
    else:
        ray_scripts.check(setup, setup.call)


def is_chosen(setup: Setup) -> bool:
    """Returns whether the user asked for Ray apart from the framework at hand, or starts it in a script."""
    is_asked_for = "ray" in setup.options.framework or setup.options.ray == "running"
    return is_asked_for or any(launcher.framework == "ray" for launcher in setup.draft.calls.job)


def start_cluster(setup: Setup) -> None:
    """Has the leader start a head before its command, and replaces a worker's command by `ray start`."""
    group = setup.group
    port = setup.port(_PORT)
    address = group.leader.endpoint(setup.options.port or _PORT)
    if group.rank:
        setup.check.leader(setup.given.variable("RAY_ADDRESS"), may_be_shared=True)
    setup.env.export("RAY_ADDRESS", address)
    if setup.draft.inputs.ray_is_up:
        return
    setup.workload.needs_ray = True
    setup.peers.rejoining = "while the leader runs"
    setup.set_rendezvous(None, None, port)
    ray, python = _ray_and_python(next(calls(setup.draft.command or ()), None))
    own_address = ("--node-ip-address", setup.pod_ip)
    if group.rank == 0:
        setup.workload.ray_head = RayHead((*ray, "start", "--head", "--port", str(port), *own_address), python, port)
    else:
        setup.draft.command = [*ray, "start", "--address", address, *own_address, "--block"]
        setup.flags.added = []
        setup.peers.wait_port = port
        setup.workload.passive = True


def _ray_and_python(driver: Call | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns both from the driver's own environment: behind the same wrappers, and in the same directory."""
    if not driver or driver.in_script:
        return ("ray",), ("python3",)
    wrappers = driver.words[: driver.start]
    program = driver.words[driver.start]
    if driver.interpreter:
        return (*wrappers, program, "-m", "ray.scripts.scripts"), (*wrappers, program)
    directory = ""
    if driver.program in ("vllm", "ray", "serve"):
        directory = program.removesuffix(driver.program)
    return (*wrappers, directory + "ray"), (*wrappers, directory + "python3")


def _is_ray_start(call: Call) -> bool:
    return call.program not in ray_scripts.SCRIPTS and call.words[call.arguments_at - 1] == "start"


def _complete_ray_start(setup: Setup, call: Call) -> None:
    given = setup.given
    given.read_flags(START)
    setup.peers.rejoining = "at any time"
    if call.in_script and not given.may_hide_flags:
        _check_blocking(setup, call)
    if setup.group.is_alone:
        return
    address = given.get("--address")
    if "--head" in given or address:
        setup.set_rendezvous(address, address or given.get("--port"), _PORT)
        if call.in_script:  # The user's script tells the roles apart.
            head_word = "--head" if "--head" in given else None
            ray_scripts.check_role(setup, head_word, address)
            return
    if not address:
        role_flag = "--address" if setup.group.rank else "--head"
        setup.flags.require(role_flag, "Ray refuses to start")
    if not call.in_script:
        setup.flags.require("--block", "the container ends as soon as Ray has started")
    _give_role(setup, address)
    setup.flags.add("--node-ip-address", setup.pod_ip)
    if not call.in_script and "--block" not in given:
        setup.flags.added.append("--block")


def _give_role(setup: Setup, address: Fact | None) -> None:
    group = setup.group
    given = setup.given
    port = given.number("--port") or setup.port(_PORT)
    setup.check.leader(address, may_be_shared=True)
    if address and not given.names_leader(address):
        setup.peers.awaited = ()  # The head is elsewhere.
    elif group.rank == 0 and address:
        cause = f"--address is {quoted(address.value)}, which is this pod, so no pod would start the head"
        setup.check.conflict(cause, setting="--address")
    elif group.rank == 0:
        if "--head" not in given:
            setup.flags.added.append("--head")  # Even a group of one needs it: Ray has no default role.
        setup.flags.add("--port", port)
    elif "--head" in given:
        cause = f"--head starts a cluster of its own, but this pod has rank {group.rank}"
        setup.check.conflict(cause, setting="--head")
    else:
        setup.flags.add("--address", host_port(group.leader.address, port))
        setup.peers.wait_port = port
        if address:
            setup.peers.wait_port = whole_number(address.value.rpartition(":")[2])
        setup.flags.drop(START, _HEAD_ONLY, "a Ray worker refuses it")


def _check_blocking(setup: Setup, ray_start: Call) -> None:
    """Without --block, a script may end too early. With it, the script never gets to its next program."""
    parsed_command = setup.draft.inputs.parsed_command
    all_calls = [call for call in parsed_command.calls if not call.is_captured]
    positions = [index for index, call in enumerate(all_calls) if call.place == ray_start.place]
    if not positions or ray_start.in_background or parsed_command.problem:
        return
    later_calls = [call for call in all_calls[positions[-1] + 1 :] if call.program not in _DO_NO_WORK]
    if "--block" not in setup.given:
        if not later_calls and not any(call.in_background for call in all_calls):
            setup.check.never_serves("--block", "is missing, so the script ends as soon as Ray has started", "add it")
    elif "--head" in setup.given:
        _refuse_driver_after_block(setup, later_calls)


def _refuse_driver_after_block(setup: Setup, later_calls: list[Call]) -> None:
    for call in later_calls:
        if not call.repeated and (call.interpreter or call.program in ("vllm", "serve")):
            effect = f"never returns, so {call.program} is never started"
            setup.check.never_serves("--block", effect, "leave it out here")
            return


def _why_not_in_place(call: Call) -> str:
    if _is_ray_start(call) and "--block" not in call.arguments:  # lwsboot would add --block.
        return "it goes on after `ray start`"
    return ""


def _node_settings(call: Call, env: Mapping[str, str]) -> NodeSettings:
    words = (word.replace("_", "-") for word in call.arguments)
    return NodeSettings(names_a_peer=any(word.startswith(("--address", "--ray-")) for word in words))


def _local_env(machine: LocalMachine) -> dict[str, str]:
    env = {}
    if machine.platform == "darwin":
        env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"
    if not any(name.startswith("RAY_AUTH_") for name in machine.env):
        env["RAY_AUTH_TOKEN"] = machine.random_token  # Ray refuses to start without one.
    return env


FRAMEWORK = Framework(
    configure,
    CommandLine(START, is_replaced=True, node_settings=_node_settings, signs_of_own_cluster=("--head ",)),
    Ports(fixed=(_PORT,), early=(_PORT, _DASHBOARD_PORT, _CLIENT_PORT), workers_use_fixed=True),
    processes=Processes(are_the_job=False),
    variables=Variables(prefixes=("RAY_",), local_defaults=_local_env),
    roll_call=RollCallRules(may_differ="RAY_ADDRESS"),
    distribution=Distribution(package="ray", entrypoints={"rayproject/ray": ()}),
    inject=InjectRules(why_not_in_place=_why_not_in_place),
)
