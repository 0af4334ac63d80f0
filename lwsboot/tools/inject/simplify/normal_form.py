"""A pod's final command in a form that is the same however its rank, size and leader were given."""

from lwsboot.core import frameworks
from lwsboot.core.base.parsing import host_in, is_loopback
from lwsboot.core.command import flags
from lwsboot.core.command.shell_scripts import changes_env
from lwsboot.core.frameworks import ray, ray_scripts
from lwsboot.core.frameworks.contract import Framework
from lwsboot.core.model import placeholders
from lwsboot.core.model.command import Call
from lwsboot.core.model.launch import Launch


def of(launch: Launch) -> object:
    """Returns a value that is equal for two launches if their commands mean the same. It is only for comparing."""
    group = launch.group
    command = launch.command or ()
    if any(call.in_script for call in launch.parsed_command.calls):
        launchers = frameworks.last_of_each(launch.job_calls)
    else:
        launchers = frameworks.recognise(command)
    forms = []
    for name, call in launchers.items():
        if name == "ray":
            forms.append(_of_ray(launch, call))
        else:
            forms.append(_of_launcher(launch, frameworks.named(name), call))
    return group.rank, group.size, group.leader, launch.parsed_command.problem, forms or command


def _of_launcher(launch: Launch, framework: Framework, call: Call) -> object:
    """Returns the call with each flag that lwsboot can supply replaced by the value that the framework will use."""
    given, other_arguments = _split_arguments(framework, call)
    env = _env_of(launch, call)
    values: dict[str, object] = {}
    for supplied in framework.inject.supplied_flags:
        value = given.get(supplied.flag) or env.get(supplied.variable) or supplied.default
        if supplied.is_the_leader:
            values[supplied.flag] = _of_address(launch, value)
        else:
            values[supplied.flag] = value
    return call.words[: call.arguments_at], other_arguments, values, call.repeated


def _split_arguments(framework: Framework, call: Call) -> tuple[dict[str, str], list[str]]:
    """Returns the call's values for the flags that lwsboot can supply, and its other arguments."""
    supplied_flags = {supplied.flag for supplied in framework.inject.supplied_flags}
    values = {}
    flag_indexes: set[int] = set()
    for flag, fact, span in flags.scan(call.arguments, framework.command_line.syntax_of(call)):
        if flag in supplied_flags:
            values[flag] = fact.value
            flag_indexes.update(range(span.start, span.stop))
    other_arguments = [word for index, word in enumerate(call.arguments) if index not in flag_indexes]
    return values, other_arguments


def _env_of(launch: Launch, call: Call) -> dict[str, str]:
    """Returns the variables that the call is sure to get."""
    may_lose_variables = call.unread or changes_env(call)
    if may_lose_variables:
        return dict(call.assigned)
    return {**launch.environment(), **call.assigned}


def _of_address(launch: Launch, value: str) -> tuple[str | None, str]:
    """Returns the host, which is None for the leader, and the port."""
    address = placeholders.display(value)
    host = host_in(address)
    port = address.replace(host, "", 1)
    names_the_leader = "." in host and f"{launch.group.leader.name}.".startswith(host.lower().rstrip(".") + ".")
    is_the_leader_itself = launch.group.rank == 0 and is_loopback(host)
    if names_the_leader or is_the_leader_itself or placeholders.holds_leader_ip(value):
        return None, port
    return host, port


def _of_ray(launch: Launch, call: Call) -> object:
    """Returns the form of a Ray call. A worker that only joins is the same, by vLLM's script or by `ray start`."""
    if address := ray_scripts.only_joins(call):
        return _of_address(launch, address), []
    if call.program in ray_scripts.SCRIPTS:
        return call.words, call.repeated
    arguments = list(call.arguments)
    head_address = flags.read(arguments, ray.START).get("--address")
    if not head_address:
        return call.words, call.repeated
    for flag, fact, span in reversed(list(flags.scan(call.arguments, ray.START))):
        names_this_pod = flag == "--node-ip-address" and fact.value == launch.pod_ip
        if flag in ("--address", "--block") or names_this_pod:
            del arguments[span]
    return _of_address(launch, head_address.value), arguments
