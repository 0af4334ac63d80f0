"""A pod's final command in a form that is the same however its rank, size and leader were given."""

from collections.abc import Mapping

from lwsboot.core import frameworks
from lwsboot.core.base.parsing import host_in, is_loopback
from lwsboot.core.command import flags
from lwsboot.core.command.scripts import changes_env
from lwsboot.core.frameworks import ray, ray_scripts
from lwsboot.core.frameworks.contract import Framework
from lwsboot.core.model import placeholders
from lwsboot.core.model.command import Call
from lwsboot.core.model.launch import Launch


def of(launch: Launch) -> object:
    group, command = launch.group, launch.command or ()
    is_a_script = any(call.in_script for call in launch.parsed_command.calls)
    found = frameworks.last_of_each(launch.job_calls) if is_a_script else frameworks.recognise(command)
    commands = [
        _of_ray(launch, call) if name == "ray" else _of_launcher(launch, frameworks.named(name), call)
        for name, call in found.items()
    ]
    return group.rank, group.size, group.leader, launch.parsed_command.problem, commands or command


def _of_launcher(launch: Launch, framework: Framework, call: Call) -> object:
    supplied = {each.flag for each in framework.inject.supplied_flags}
    scanned = [
        each for each in flags.scan(call.arguments, framework.command_line.syntax_of(call)) if each[0] in supplied
    ]
    given = {flag: fact.value for flag, fact, _ in scanned}
    taken = {at for _, _, span in scanned for at in range(span.start, span.stop)}
    may_lose_variables = call.unread or changes_env(call)
    env: Mapping[str, str] = {**({} if may_lose_variables else launch.environment()), **call.assigned}
    values = {}
    for flag, variable, default, is_the_leader in framework.inject.supplied_flags:
        value = given.get(flag) or env.get(variable) or default
        values[flag] = _address(launch, value) if is_the_leader else value
    rest = [word for at, word in enumerate(call.arguments) if at not in taken]
    return call.words[: call.arguments_at], rest, values, call.repeated


def _address(launch: Launch, value: str) -> tuple[str | None, str]:
    """The host, which is None for the leader, and the port."""
    host = host_in(placeholders.display(value))
    is_by_name = bool(host) and f"{launch.group.leader.name}.".startswith(host.lower().rstrip(".") + ".")
    is_itself = launch.group.rank == 0 and is_loopback(host)
    is_the_leader = (is_by_name and "." in host) or is_itself or placeholders.holds_leader_ip(value)
    return None if is_the_leader else host, placeholders.display(value).replace(host, "", 1)


def _of_ray(launch: Launch, call: Call) -> object:
    """A worker that only joins is the same, whether by vLLM's script or by `ray start`."""
    arguments = list(call.arguments)
    if address := ray_scripts.only_joins(call):
        return _address(launch, address), []
    if call.program in ray_scripts.SCRIPTS or not (joined := flags.read(arguments, ray.START).get("--address")):
        return call.words, call.repeated
    for flag, fact, span in reversed(list(flags.scan(call.arguments, ray.START))):
        if flag in ("--address", "--block") or (flag == "--node-ip-address" and fact.value == launch.pod_ip):
            del arguments[span]
    return _address(launch, joined.value), arguments
