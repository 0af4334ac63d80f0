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

_PORT, _DASHBOARD_PORT, _CLIENT_PORT = 6379, 8265, 10001
_HEAD_ONLY = ("--port", "--include-dashboard", "--redis-shard-ports")
START = FlagSyntax(
    valued=dict.fromkeys(("--address", "--node-ip-address", *_HEAD_ONLY), ()),
    switches=dict.fromkeys(("--head", "--block"), ()),
    abbreviations=False,
)


def is_chosen(setup: Setup) -> bool:
    """Whether the user asked for Ray apart from the framework at hand, or starts it in a script."""
    is_asked_for = "ray" in setup.options.framework or setup.options.ray == "running"
    return is_asked_for or any(each.framework == "ray" for each in setup.job_calls)


def configure(setup: Setup) -> None:
    call = setup.call
    if not call:
        start_cluster(setup)
    elif call.program in ray_scripts.SCRIPTS or call.words[call.arguments_at - 1] != "start":
        ray_scripts.check(setup, call)
    else:
        _complete_ray_start(setup)


def _complete_ray_start(setup: Setup) -> None:
    setup.read_flags(START)
    group, given, address = setup.group, setup.given, setup.given.get("--address")
    port = setup.number("--port") or setup.port(_PORT)
    in_script = bool(setup.call and setup.call.in_script)
    setup.rejoining = "at any time"
    if setup.call and in_script and not setup.may_hide_flags:
        _check_blocking(setup, setup.call)
    if group.is_alone:
        return
    if "--head" in given or address:
        setup.meets_at(address, address or given.get("--port"), _PORT)
    if in_script and (address or "--head" in given):  # The user tells the roles apart.
        ray_scripts.check_role(setup, "--head" if "--head" in given else None, address)
        return
    if not address:
        setup.need("--address" if group.rank else "--head", "Ray refuses to start")
    if not in_script:
        setup.need("--block", "the container ends as soon as Ray has started")
    setup.expect_leader(address, may_be_shared=True)
    if address and not (setup.is_literal(address) and setup.names_leader(address)):
        setup.needs = ()  # The head is elsewhere.
    elif group.rank == 0 and address:
        setup.conflict(f"--address is {quoted(address.value)}, which is this pod, so no pod would start the head")
    elif group.rank == 0:
        setup.added += [] if "--head" in given else ["--head"]  # Even in a group of one: Ray has no default role.
        setup.add("--port", port)
    elif "--head" in given:
        setup.conflict(f"--head starts a cluster of its own, but this pod has rank {group.rank}")
    else:
        setup.add("--address", host_port(group.leader.address, port))
        setup.wait_port = whole_number(address.value.rpartition(":")[2]) if address else port
        setup.drop(START, _HEAD_ONLY, "a Ray worker refuses it")
    setup.add("--node-ip-address", setup.pod_ip)
    setup.added += [] if in_script or "--block" in given else ["--block"]


def _check_blocking(setup: Setup, call: Call) -> None:
    every = [each for each in setup.parsed_command.calls if not each.is_captured]
    at = max((at for at, each in enumerate(every) if each.place == call.place), default=None)
    if at is None or call.in_background or setup.parsed_command.problem:
        return
    later = [each for each in every[at + 1 :] if each.program not in ("echo", "printf", "true", ":")]
    if "--block" not in setup.given and not later and not any(each.in_background for each in every):
        setup.never_serves("--block", "is missing, so the script ends as soon as Ray has started", "add it")
    elif {"--block", "--head"} <= setup.given.keys() and (driver := next(filter(_may_be_a_driver, later), None)):
        setup.never_serves("--block", f"never returns, so {driver.program} is never started", "leave it out here")


def _may_be_a_driver(call: Call) -> bool:
    return not call.repeated and bool(call.interpreter or call.program in ("vllm", "serve"))


def start_cluster(setup: Setup) -> None:
    group, port = setup.group, setup.port(_PORT)
    address = group.leader.endpoint(setup.options.port or _PORT)
    if group.rank:
        setup.expect_leader(setup.variable("RAY_ADDRESS"), may_be_shared=True)
    setup.export("RAY_ADDRESS", address)
    if setup.ray_is_up:
        return
    setup.starts_ray, setup.rejoining = True, "while the leader runs"
    setup.meets_at(None, None, port)
    ray, python = _programs(next(calls(setup.command or ()), None))
    own = ("--node-ip-address", setup.pod_ip)
    if group.rank == 0:
        setup.ray_head = RayHead((*ray, "start", "--head", "--port", str(port), *own), python, port)
    else:
        setup.command, setup.added = [*ray, "start", "--address", address, *own, "--block"], []
        setup.wait_port, setup.passive = port, True


def _programs(call: Call | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Ray and Python from the driver's own environment: behind the same wrappers, and in the same directory."""
    if not call or call.in_script:
        return ("ray",), ("python3",)
    wrappers, program = call.words[: call.start], call.words[call.start]
    if call.interpreter:
        return (*wrappers, program, "-m", "ray.scripts.scripts"), (*wrappers, program)
    directory = program.removesuffix(call.program) if call.program in ("vllm", "ray", "serve") else ""
    return (*wrappers, directory + "ray"), (*wrappers, directory + "python3")


def _why_not_in_place(call: Call) -> str:
    is_plain_start = call.program not in ray_scripts.SCRIPTS and call.words[call.arguments_at - 1] == "start"
    returns = is_plain_start and "--block" not in call.arguments  # lwsboot would add that.
    return "it goes on after `ray start`" if returns else ""


def _node_settings(call: Call, env: Mapping[str, str]) -> NodeSettings:
    return NodeSettings(
        names_a_peer=any(word.replace("_", "-").startswith(("--address", "--ray-")) for word in call.arguments)
    )


def _local_env(host: LocalMachine) -> dict[str, str]:
    env = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"} if host.platform == "darwin" else {}
    if not any(name.startswith("RAY_AUTH_") for name in host.env):
        env["RAY_AUTH_TOKEN"] = host.random_token  # Ray refuses to start without one.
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
