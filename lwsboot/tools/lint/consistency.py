"""Rules that compare the pods of a job with each other."""

import re
from collections.abc import Collection, Iterator, Mapping

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.model.framework_config import FrameworkConfig
from lwsboot.core.model.launch import Launch
from lwsboot.core.roll_call import comparison
from lwsboot.tools.lint import framework_configs, job_pods, leader_address, positions
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import MAIN, Example, lwsboot
from lwsboot.tools.lint.job_pods import JobMember
from lwsboot.tools.lint.startup import refusals
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan.container import PlannedContainer

# One pod often logs more than the others, or keeps its files elsewhere.
_MAY_DIFFER = re.compile(r"(?i).*(debug|(?<![a-z])log(ging|s)?(?![a-z])|trace|metrics|profil|cache.(dir|root)).*")
_SERVER = "-- vllm serve my-model -tp 2 --max-model-len "


@rule(
    "wrong-leader",
    "error",
    Workload,
    "The address that the command gives for the leader belongs to another pod, or to no pod. It is only a warning if "
    "it might still resolve to the leader in your cluster",
    "Use the leader's DNS name, which is `$(LWS_LEADER_ADDRESS)` in an LWS. If the container runs lwsboot, you can "
    "remove the address, and lwsboot supplies it",
    Example(
        "LeaderWorkerSet",
        "container.command",
        lwsboot("-- torchrun --master-addr demo-0.demo train.py"),
        lwsboot("-- torchrun --master-addr $(LWS_LEADER_ADDRESS) train.py"),
        {"spec.replicas": 2},
    ),
)
def wrong_leader(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a leader's address that the user has given, and that leads to another pod or to none."""
    yield from refusals(containers, ("other-leader",))
    for container in containers:
        if container.failure and container.failure.error.code == "other-leader":
            continue
        if reference := _first_wrong_reference(container, containers):
            leader_name = ".".join(reference.leader.name.split(".")[:2])
            yield Problem(
                positions.of(container, reference.source),
                f"{reference.message}; its leader is {leader_name}",
                _fix_for_leader(workload, container, leader_name),
                is_certain=reference.destination.sort == "wrong",
            )


def _first_wrong_reference(
    container: PlannedContainer, containers: Containers
) -> leader_address.LeaderReference | None:
    """Returns the container's first address for the leader that is wrong or doubtful, or None."""
    references = leader_address.references(container)
    wrong_references = [reference for reference in references if reference.destination.sort in ("wrong", "doubtful")]
    if wrong_references and not job_pods.why_not_the_group(container, containers):
        return wrong_references[0]
    return None


def _fix_for_leader(workload: Workload, container: PlannedContainer, leader_name: str) -> str:
    address = leader_name
    if workload.additions.env_has_subdomain:
        address = "$(LWS_LEADER_ADDRESS)"
    if container.mode:
        return f"Use {address}, or remove it: lwsboot sets the right one."
    return f"Use {address}."


@rule(
    "launchers-differ",
    "error",
    Workload,
    "lwsboot would start the leader's server with `--nnodes`, so it would wait for a server in each worker. The "
    "workers only join a Ray cluster",
    "Run the same server command in every pod. To use Ray instead, give lwsboot `--framework ray`, or `--ray running` "
    "if the leader starts Ray itself",
    Example(
        "LeaderWorkerSet",
        "container.command",
        lwsboot("-- ray start"),
        lwsboot(_SERVER + "4096"),
        {"parent.leaderTemplate": {"spec": {"containers": [{**MAIN, "command": lwsboot(_SERVER + "4096")}]}}},
    ),
)
def launchers_differ(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a leader whose server lwsboot would tell to wait for nodes of its own, while a worker only joins Ray."""
    if len(job_pods.by_template(containers)) < len(containers):  # Another container of the pod may be the counterpart.
        return
    launches = [(container, launch) for container in containers for launch in container.launches]
    ray_workers = [launch for _, launch in launches if launch.group.rank and _only_joins_ray(launch)]
    ray_worker_by_leader = {worker.group.leader: worker for worker in ray_workers}
    for container, launch in launches:
        worker = ray_worker_by_leader.get(launch.group.me)
        if worker and container.mode and "--nnodes" in launch.added:
            yield Problem(
                container.command_node,
                f"lwsboot gives {launch.group.me.host} --nnodes, but {worker.group.me.host} only joins Ray",
                "Give lwsboot --ray running if the leader starts Ray itself, or else --framework ray.",
            )


def _only_joins_ray(launch: Launch) -> bool:
    return {launcher.framework for launcher in launch.own_job_calls} == {"ray"}


@rule(
    "pods-differ",
    "error",
    Workload,
    "The pods of one job have different rendezvous ports or parallel sizes. It is only a warning if they differ in "
    "their image, or in another flag or variable",
    "Give the setting the same value in every pod of the job",
    Example(
        "LeaderWorkerSet",
        "parent.leaderTemplate.spec.containers.0.command",
        lwsboot(_SERVER + "8192"),
        lwsboot(_SERVER + "4096"),
        {"container.command": lwsboot(_SERVER + "4096"), "parent.leaderTemplate": {"spec": {"containers": [MAIN]}}},
    ),
)
def pods_differ(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a setting in which a job's pods differ, if the job can't work so or the difference looks accidental."""
    has_wrong_leader = any(_first_wrong_reference(container, containers) for container in containers)
    reported_settings = set()
    for members in job_pods.jobs(containers):
        if job_pods.form_smaller_jobs(members):
            continue
        member_by_name = {member.position.participant.name: member for member in members}
        pods = [member.position.participant for member in members]
        for difference in (*comparison.fatal(pods), *comparison.suspicious(pods)):
            setting = difference.setting
            first_outlier = difference.groups[0].pods[0]
            container = member_by_name[first_outlier.name].container
            if setting in reported_settings or _has_own_rule(setting, container, has_wrong_leader):
                continue
            if difference.is_fatal or _looks_accidental(difference, member_by_name):
                reported_settings.add(setting)
                yield _difference_problem(difference, container)
    if not any(map(_is_port_setting, reported_settings)):
        yield from _other_ports_at_computed_addresses(containers)


def _other_ports_at_computed_addresses(containers: Containers) -> Iterator[Problem]:
    """A script may look up its leader's address. That could lead to a Service with another port, so this only warns."""
    launches = [(container, launch) for container in containers for launch in container.launches]
    leaders_ports = {}
    for _, launch in launches:
        for config in launch.framework_configs:
            if launch.group.rank == 0:
                leaders_ports[launch.group.leader, config.framework] = _port_of(config)
    for container, launch in launches:
        for config in launch.framework_configs:
            port = _port_of(config)
            leaders_port = leaders_ports.get((launch.group.leader, config.framework))
            is_computed = config.in_script and config.leader and "$" in config.leader.value
            if is_computed and config.port and port and leaders_port and port != leaders_port:
                message = (
                    f"{launch.group.me.host} connects to port {port} of an address that its script works out, "
                    f"but {config.framework} in {launch.group.leader.host} listens on port {leaders_port}"
                )
                fix = "Make the port the same in every pod, unless that address is not the leader's."
                yield Problem(positions.of(container, config.port.source), message, fix, is_certain=False)
                return


def _port_of(config: FrameworkConfig) -> int | None:
    if not config.port:
        return None
    return whole_number(config.port.value.rpartition(":")[2])


def _has_own_rule(setting: str, container: PlannedContainer, has_wrong_leader: bool) -> bool:
    """Returns whether `wrong-leader` or `annotations-differ` reports the cause of a difference in this setting."""
    if has_wrong_leader and _is_leader_setting(setting):
        return True
    return _is_port_setting(setting) and _has_port_from_annotation(container)


def _has_port_from_annotation(container: PlannedContainer) -> bool:
    return container.options is not None and container.options.source("port").startswith("annotation")


# A setting's name, such as "torchrun leader" or "torchrun rendezvous port", is a key of the roll call's wire format.
# It can't be reworded, so these two may go by its ending.


def _is_leader_setting(setting: str) -> bool:
    return setting.endswith(" leader")


def _is_port_setting(setting: str) -> bool:
    return setting.endswith(" port")


def _looks_accidental(difference: comparison.Difference, member_by_name: Mapping[str, JobMember]) -> bool:
    """Returns whether the difference is neither intended nor harmless."""
    members_by_value = [[member_by_name[pod.name] for pod in group.pods] for group in difference.groups]
    if _one_call_gives_several_values(members_by_value):  # Whoever wrote that line has meant them to differ.
        return False
    if _is_spelt_in_two_lengths(difference.setting, member_by_name.values()):
        return False
    is_a_variable = difference.setting.isupper()
    if is_a_variable and "ray" in members_by_value[0][0].container.launchers:  # Ray's driver passes variables on.
        return False
    return not _MAY_DIFFER.fullmatch(difference.setting)


def _is_spelt_in_two_lengths(flag: str, members: Collection[JobMember]) -> bool:
    """Returns whether some pods have an abbreviation of a flag, which argparse accepts, and all have one spelling."""
    if not flag.startswith("--"):
        return False
    for member in members:
        names = member.position.participant.fingerprint.settings
        alike = [name for name in names if name.startswith(flag) or (name.startswith("--") and flag.startswith(name))]
        if not alike:
            return False
    return not all(flag in member.position.participant.fingerprint.settings for member in members)


def _one_call_gives_several_values(members_by_value: list[list[JobMember]]) -> bool:
    """Returns whether pods with different values have the same container, and take the same branch of its script."""
    earlier_calls: set[tuple[PlannedContainer, tuple[int, ...]]] = set()
    for members in members_by_value:
        calls = {(member.container, member.position.branch) for member in members}
        if calls & earlier_calls:
            return True
        earlier_calls |= calls
    return False


def _difference_problem(difference: comparison.Difference, container: PlannedContainer) -> Problem:
    if difference.setting == "image":
        node = container.node["image"]
    else:
        node = positions.of(container, _spelling(container, difference.setting))
    if difference.is_fatal:
        fix = "Make it the same in every pod."
    else:
        fix = "Make it the same in every pod, unless you mean them to differ."
    return Problem(node, difference.verdict().message, fix, is_certain=difference.is_fatal)


def _spelling(container: PlannedContainer, setting: str) -> str:
    """Returns the flag or variable by which the user has given a setting, or else the setting's own name."""
    for config in framework_configs.of(container):
        rendezvous = {f"{config.framework} leader": config.leader, f"{config.framework} rendezvous port": config.port}
        if fact := config.given.get(setting) or rendezvous.get(setting):
            return fact.source
    return setting
