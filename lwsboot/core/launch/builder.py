"""Group + command -> Launch: the env, the final command and what to wait for. Pure, so `plan` shares it."""

import re
from collections.abc import Mapping, Sequence

from lwsboot.core import frameworks
from lwsboot.core.base import limits
from lwsboot.core.base.encoding import encode
from lwsboot.core.base.errors import Error, set_option
from lwsboot.core.base.masking import hide, looks_secret, secret_values
from lwsboot.core.base.parsing import is_service_link, whole_number
from lwsboot.core.base.wording import did_you_mean, quoted, shorten
from lwsboot.core.command.script_context import ScriptContext
from lwsboot.core.controllers import CONTROLLERS
from lwsboot.core.frameworks import hand_wired, hostfiles
from lwsboot.core.frameworks.setup import ReadConfig, Setup
from lwsboot.core.launch import annotation_env, configuration, other_pods, single_job_check
from lwsboot.core.model import placeholders
from lwsboot.core.model.group import Group, Member
from lwsboot.core.model.launch import EXPANDED, Launch, Origin
from lwsboot.core.model.note import Note
from lwsboot.core.model.options import Options
from lwsboot.core.model.pod import Fact, Pod
from lwsboot.core.model.roll_call import DEFAULT_PORT, PORTS, RollCall
from lwsboot.core.model.saved_state import ANY_VALUE, VARIABLE, SavedState, checksum
from lwsboot.core.options import WHO_THE_POD_IS, from_env

_REFERENCE = re.compile(r"\$\(((?:LWSBOOT|LWS|JOBSET)_\w*)\)")
_NAMES_OF_PEERS = re.compile(r"LWS_LEADER_ADDRESS|LWSBOOT_LEADER|LWSBOOT_PEERS")
_BLIND = ScriptContext()
_HOSTFILE = "LWSBOOT_HOSTFILE"
_SHAPE_THE_JOB = (
    *("framework", "scope", "size", "jobs", "tasks", "first-ordinal", "subdomain", "port", "tf-roles", "slots"),
    *WHO_THE_POD_IS,
)


def build(
    pod: Pod,
    group: Group,
    options: Options,
    command: Sequence[str] | None,
    outer: SavedState,
    outer_exports: Mapping[str, str],
    read_config: ReadConfig,
    script_context: ScriptContext = _BLIND,
) -> Launch:
    """`pod.env` is the user's own: what an `outer` lwsboot exported has been moved to `outer_exports`."""
    identity, notes = _identity(pod, group, options)
    env = {name: fact for name, fact in identity.items() if _takes_effect(pod, name, fact)}
    known = {name: (env[name].value if name in env else pod.env[name]) for name in identity}
    uses_hostfile = any(f"$({_HOSTFILE})" in text for text in (*(command or ()), *pod.env.values()))
    if uses_hostfile:
        known[_HOSTFILE] = hostfiles.operators_hostfile(group) or hostfiles.hostfile_path(options)
    expanded, private = _expand_variables({name: value for name, value in pod.env.items() if name not in env}, known)
    env |= expanded
    origins: dict[str, Origin] = dict.fromkeys(expanded, "expansion")
    for name, fact in (annotation_env.read(pod.annotations or {}) if options.annotations == "on" else {}).items():
        if name not in pod.env or (name.endswith("_PORT") and is_service_link(pod.env[name])):
            env[name] = fact._replace(value=_expand(fact.value, known, fact.source))
            origins[name] = "annotation"
    argv = None if command is None else [_expand(word, known, "the command") for word in command]

    values = {**pod.env, **{name: fact.value for name, fact in env.items()}}
    users_texts = [*(argv or ()), *(value for name, value in values.items() if name not in identity)]

    def new_setup(rank: int, chosen: Options) -> Setup:
        env_there, seen = dict(values), _context_with_exports(script_context, values)
        if rank != group.rank:
            env_there, seen = other_pods.env_of(rank, group, values), other_pods.script_context_of(rank, group, seen)
        made = Setup(
            pod, group._replace(rank=rank), chosen, env_there, argv and list(argv), read_config, script_context, seen
        )
        made.ray_is_up = "ray" in outer.workload or options.ray == "running"
        return made

    setup = new_setup(group.rank, options)
    _check_users_identity(setup, {name: fact for name, fact in identity.items() if name not in env})
    if _continues(outer, options, argv):
        names = _inherit(setup, outer, {name: value for name, value in outer_exports.items() if name not in identity})
    else:
        setup, names = configuration.configure_or_accept_own_layout(setup, new_setup)
        single_job_check.check(setup, names, command)
    if group.unknown_peers:
        setup.exports, setup.slots = {}, None  # The values of a group of one would be wrong.
        if group.unknown_peers.is_certain:
            env = {name: fact for name, fact in env.items() if name not in identity or name == "LWSBOOT_POD_IP"}
    if options.min_size and not options.size and argv and setup.rejoining != "at any time":
        raise Error(
            f"{options.source('min-size')} leaves the size open, but the command gives no range of nodes",
            set_option("size", options.min_size),
        )
    if uses_hostfile and not setup.slots and not hostfiles.operators_hostfile(group):
        hostfiles.add_hostfiles(setup, options.slots or 1)
    for name, fact in setup.exports.items():
        if name not in env or name == "LWSBOOT_ARGS":
            env[name], origins[name] = fact, "framework"
    _check_lengths(env, setup.command or ())

    if _may_outlast_its_peers(setup):
        setup.needs = ()
    wait, awaited = _choose_wait(group, options, setup.needs)
    if not group.member_list.is_named:
        _check_nameless(setup, names, awaited)
    wait_port = options.wait_port or (setup.wait_port if options.wait != "none" else None)
    roll_call = _choose_roll_call(setup, awaited, outer) if options.roll_call == "on" and group.size > 1 else None
    launch = Launch(
        pod=pod,
        group=group,
        options=options,
        env=env,
        private=frozenset(private),
        unset=tuple(setup.unset),
        command=None if setup.command is None else tuple(setup.command),
        frameworks=names,
        wait=wait,
        awaited=awaited,
        wait_port=wait_port if group.rank else None,
        ray_head=setup.ray_head,
        needs_ray=setup.starts_ray,
        slots=setup.slots,
        processes=setup.processes,
        serve_port=setup.serve_port,
        headless=setup.headless,
        passive=setup.passive,
        pooled_processes=setup.pooled_processes,
        notes=(*group.notes, *notes, *setup.notes),
        needs_no_names=bool(group.rank) and _needs_no_names(setup, users_texts),
        origins=origins,
        framework_configs=tuple(setup.framework_configs),
        roll_call=roll_call,
        rejoining=setup.rejoining,
        parsed_command=setup.parsed_command,
        job_calls=setup.job_calls,
        added=tuple(setup.inserted),
        removed=tuple(setup.removed),
    )
    return launch._replace(env={**env, VARIABLE: Fact(_state(launch, outer).encode(), "lwsboot")})


def _may_outlast_its_peers(setup: Setup) -> bool:
    """Whether the script may skip the job's call, as a pod does that is retried after its peers have finished.

    Finished pods have no DNS names, so a wait would never end. A call that is wired by hand does without one.
    """
    controller = CONTROLLERS.get(setup.group.controller)
    if not controller or not controller.pods_finish:
        return False
    if not all(call.repeated and not call.is_elsewhere for _, call in setup.job_calls):
        return False
    may_be_skipped = [call for call in setup.parsed_command.calls if call.repeated]  # For a program without a launcher.
    return hand_wired.needs_nothing(setup.job_calls, may_be_skipped, setup.variables)


def _check_nameless(setup: Setup, names: Sequence[str], awaited: Sequence[Member]) -> None:
    if len(awaited) > 1 or setup.slots or any(frameworks.named(name).variables.peer_lists for name in names):
        raise Error(
            f"{' and '.join(names) if setup.options.wait != 'all' else '--wait all'} needs the name of every pod, "
            "but only the leader's is known",
            set_option("peer-pattern", "$(MY_GROUP)-{rank}.$(MY_SERVICE)"),
        )


def _context_with_exports(script_context: ScriptContext, env: Mapping[str, str]) -> ScriptContext:
    if script_context.is_without_lwsboot:
        return script_context
    return script_context._replace(
        env={name: value for name, value in env.items() if not is_service_link(value)},  # lwsboot may drop those.
        absence=lambda name: (
            "unknown" if name in env or frameworks.EXPORTED.fullmatch(name) else script_context.absence(name)
        ),
    )


def _needs_no_names(setup: Setup, users_texts: Sequence[str]) -> bool:
    leader = setup.group.leader
    if setup.dials_names or setup.needs != (leader,):
        return False
    reading, launchers = setup.parsed_command, {each.call.program for each in setup.framework_configs if each.call}
    has_files = reading.files or any(call.program.endswith(".sh") for call in reading.calls)
    if has_files or any(call.may_be_a_shell_script and call.program not in launchers for call in reading.calls):
        return False  # It may well dial $LWS_LEADER_ADDRESS.
    ours = [*(fact.value for fact in setup.exports.values()), *(setup.command or ())]
    told = any(leader.address in text or placeholders.holds_leader_ip(text) for text in ours)
    return told and not any(f"{leader.host}." in text or _NAMES_OF_PEERS.search(text) for text in users_texts)


def _identity(pod: Pod, group: Group, options: Options) -> tuple[dict[str, Fact], list[Note]]:
    rank, size, names = (group.sources[key] for key in ("rank", "size", "names"))
    if options.pod_ip:
        pod_ip = Fact(options.pod_ip, options.source("pod-ip"))
    else:
        pod_ip = Fact(entry[0], "/etc/hosts") if (entry := pod.own_entry()) else Fact(placeholders.POD_IP, "the routes")
    env = {
        "LWSBOOT_RANK": Fact(str(group.rank), rank),
        "LWSBOOT_NUM_PODS": Fact(str(group.size), size),
        "LWSBOOT_LEADER": Fact(group.leader.address, names),
        "LWSBOOT_ROLE": Fact(group.role, rank),
        "LWSBOOT_POD_IP": pod_ip,
        "LWSBOOT_PEERS": Fact(group.member_list.addresses, names),
        "LWS_GROUP_SIZE": Fact(str(group.whole.size), size),
        "LWS_WORKER_INDEX": Fact(str(group.whole.rank), rank),
        "LWS_LEADER_ADDRESS": Fact(group.whole.leader, names),
        **group.exports,
    }
    if group.subgroup:
        for name, value in zip(("INDEX", "RANK", "SIZE"), group.subgroup, strict=True):
            env[f"LWSBOOT_SUBGROUP_{name}"] = Fact(str(value), "the subgroup's label and size")
    if pod.port_offsets:
        env["LWSBOOT_PORT_OFFSET"] = Fact(str(group.leader.port_offset), "lwsboot local")
    for name, fact in group.exports.items():
        if "\0" in fact.value:
            raise Error(f"{fact.source} holds a NUL, so it can't become {name}", "Correct it.")
    if group.member_list.is_named and _fits("LWSBOOT_PEERS=", group.member_list.addresses):
        return env, []
    del env["LWSBOOT_PEERS"]
    if not group.member_list.is_named:
        return env, []
    too_long = f"LWSBOOT_PEERS is left out: {group.size} names pass the kernel's limit of 128 KiB for a variable"
    return env, [Note("info", "peers-omitted", too_long)]


def _takes_effect(pod: Pod, name: str, fact: Fact) -> bool:
    present = pod.env.get(name, "")
    is_input = name == "LWSBOOT_POD_IP" or (name == "LWS_LEADER_ADDRESS" and bool(pod.port_offsets))
    return is_input or present in ("", fact.value) or is_service_link(present) or bool(_REFERENCE.fullmatch(present))


def _expand(text: str, known: Mapping[str, str], where: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1].startswith("LWSBOOT_") and match[1] not in known:
            raise Error(
                f"{where} refers to {shorten(match[0])}, which this pod doesn't have{did_you_mean(match[1], known)}",
                f"This pod has {', '.join(known)}.",
            )
        return known.get(match[1], match[0])

    return _REFERENCE.sub(value, text)


def _expand_variables(env: Mapping[str, str], known: Mapping[str, str]) -> tuple[dict[str, Fact], set[str]]:
    """The variables that change, and those of them that hold more than references and punctuation."""
    changed, private = {}, set()
    for name, value in env.items():
        if "$(" in value and (expanded := _expand(value, known, name)) != value:
            changed[name] = Fact(expanded, EXPANDED)
            is_trivial = re.fullmatch(r"(\w+://)?[-\w:,./\[\]]{0,8}", _REFERENCE.sub("", value))
            if not is_trivial or looks_secret(name) or hide(value, secret_values(env)) != value:
                private.add(name)
    return changed, private


def _check_users_identity(setup: Setup, overruled: Mapping[str, Fact]) -> None:
    for name, (right, source) in overruled.items():
        given = setup.pod.env[name]
        controller = CONTROLLERS.get(setup.group.controller)
        accepted = (controller and controller.sets_leader_address) or given.startswith(right + ".svc")
        if not (name == "LWS_LEADER_ADDRESS" and accepted):
            setup.conflict(f"{name} is {quoted(given)}, but by {source} it is {quoted(right)}")


def _continues(outer: SavedState, options: Options, command: Sequence[str] | None) -> bool:
    """Whether this call is inside a workload, and has nothing new to say about its framework."""
    same = all(outer.options.get(name, "") == options.settings.get(name, ("",))[0] for name in _SHAPE_THE_JOB)
    return "frameworks" in outer.workload and same and not frameworks.recognise(command or ())


def _inherit(setup: Setup, outer: SavedState, exports: Mapping[str, str]) -> tuple[str, ...]:
    names, group = tuple(outer.workload["frameworks"].split(",")), setup.group
    setup.exports |= {name: Fact(value, names[0]) for name, value in exports.items()}
    setup.unset += [name for name in outer.workload.get("unset", "").split(",") if name]
    setup.needs = {"none": (), "all": group.members}.get(outer.workload.get("wait", ""), setup.needs)
    setup.serve_port = whole_number(outer.workload.get("port", ""))
    return names


def _choose_wait(group: Group, options: Options, needs: tuple[Member, ...]) -> tuple[str, tuple[Member, ...]]:
    awaited = {"none": (), "leader": (group.leader,), "all": group.members, "auto": needs}[options.wait]
    if group.size == 1 or not awaited:
        return "none", ()
    return "leader" if awaited == (group.leader,) else "all", awaited


def _choose_roll_call(setup: Setup, awaited: tuple[Member, ...], outer: SavedState) -> RollCall | None:
    options, port = setup.options, setup.options.roll_call_port or DEFAULT_PORT
    if outer.workload.get("roll-call") == "none" and options.source("roll-call") != "--roll-call":
        return None
    ports = {
        each.framework: whole_number(each.port.value.rpartition(":")[2])
        for each in setup.framework_configs
        if each.port
    }
    if setup.rejoining == "at any time":
        why = "this framework takes in pods as they come, so none is held for the others"
        setup.note("info", "no-roll-call", f"no roll call: {why}")
        return None
    theirs = {options.port, options.wait_port, setup.serve_port, *ports.values()}
    if shared := theirs.intersection(range(port, port + PORTS)):
        raise Error(
            f"the workload has port {min(filter(None, shared))}, and the roll call needs {port} to {port + PORTS - 1}",
            set_option("roll-call-port", DEFAULT_PORT if port != DEFAULT_PORT else DEFAULT_PORT + 100),
        )
    dialled = awaited if len(awaited) != 1 else tuple(dict.fromkeys((*awaited, *setup.also_dials)))
    # Not every pod need run the inner call, so only a flag on it asks for a second roll call.
    is_over = "roll-call" in outer.workload and options.source("roll-call") != "--roll-call"
    return RollCall(port, dialled, setup.rejoining, _running_port(setup, ports), is_over)


def _running_port(setup: Setup, ports: Mapping[str, int | None]) -> int | None:
    """Returns the rendezvous port that shows a running leader. Where a script hides it, the usual one is tried."""
    for name, port in ports.items():
        if port and port < 65536 and frameworks.named(name).ports.early:
            return port
    return setup.usual_port if setup.rejoining != "never" else None


def _fits(prefix: str, text: str) -> bool:
    length = len(text) if text.isascii() else len(encode(text))
    return len(prefix) + length < limits.STRING_BYTES


def _check_lengths(env: Mapping[str, Fact], command: Sequence[str]) -> None:
    strings = [(name, f"{name}=", fact.value) for name, fact in env.items()]
    for what, prefix, text in [*strings, *(("an argument", "", word) for word in command)]:
        if not _fits(prefix, text):
            raise Error(
                f"{what} would take {len(text)} bytes, and the kernel allows 128 KiB for one variable or argument",
                "Use fewer pods or shorter names; or read the peers from group.json, which `lwsboot init` writes.",
            )


def _state(launch: Launch, outer: SavedState) -> SavedState:
    before, settings = launch.pod.env, launch.options.settings
    changed = {name: fact.value for name, fact in launch.env.items() if before.get(name) != fact.value}
    workload = {
        "frameworks": ",".join(launch.frameworks),
        "wait": launch.wait,
        "unset": ",".join(launch.unset),
        "port": str(launch.serve_port or ""),
        "ray": "up" if launch.needs_ray or "ray" in outer.workload else "",
        "roll-call": "held" if launch.roll_call else "none" if launch.options.roll_call == "on" else "",
    }
    return SavedState(
        options={name: text for name, (text, source) in sorted(settings.items()) if source != "LWSBOOT_POD_IP"},
        overruled={name: text for name, text in from_env(before).items() if text != settings.get(name, ("",))[0]},
        exported={
            name: ANY_VALUE
            if placeholders.is_open(value) and value != launch.pod_ip
            else checksum(value, launch.pod_ip)
            for name, value in sorted(changed.items())
            if name not in launch.private
        },
        replaced={
            name: before[name] for name in (*changed, *launch.unset) if name in before and name not in launch.private
        },
        workload={key: value for key, value in workload.items() if value},
    )
