"""The pods of a job, held against each other."""

import re
from collections.abc import Iterator, Mapping

from lwsboot.core.model.launch import Launch
from lwsboot.core.roll_call import comparison
from lwsboot.tools.lint import job_pods, leader_address, positions
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import MAIN, Example, lwsboot
from lwsboot.tools.lint.startup import refusals
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.plan.container import PlannedContainer

# One pod often logs more than the others, or keeps its files elsewhere.
_HARMLESS = re.compile(r"(?i).*(debug|(?<![a-z])log(ging|s)?(?![a-z])|trace|metrics|profil|cache.(dir|root)).*")
_SERVER = "-- vllm serve my-model -tp 2 --max-model-len "


@rule(
    "wrong-leader",
    "error",
    Workload,
    "The leader's address is another pod's, or no pod's; a warning where the cluster may know more",
    "Give the leader's name, or leave it to lwsboot",
    Example(
        "LeaderWorkerSet",
        "container.command",
        lwsboot("-- torchrun --master-addr demo-0.demo train.py"),
        lwsboot("-- torchrun --master-addr $(LWS_LEADER_ADDRESS) train.py"),
        {"spec.replicas": 2},
    ),
)
def wrong_leader(workload: Workload, containers: Containers) -> Iterator[Problem]:
    yield from refusals(containers, ("other-leader",))
    for container in (each for each in containers if not (each.failure and each.failure.error.code == "other-leader")):
        dial = next(_astray(container, containers), None)
        if dial:
            name = ".".join(dial.leader.name.split(".")[:2])
            fix = "Use $(LWS_LEADER_ADDRESS)" if workload.additions.env_has_subdomain else f"Use {name}"
            yield Problem(
                positions.of(container, dial.source),
                f"{dial.message}; its leader is {name}",
                fix + (", or remove it: lwsboot sets the right one." if container.mode else "."),
                is_certain=dial.destination.sort == "wrong",
            )


def _astray(container: PlannedContainer, containers: Containers) -> Iterator[leader_address.LeaderReference]:
    found = [each for each in leader_address.dials(container) if each.destination.sort in ("wrong", "doubtful")]
    yield from found if found and not job_pods.why_not_the_group(container, containers) else ()


@rule(
    "launchers-differ",
    "error",
    Workload,
    "The leader's server waits for nodes of its own, while the workers only join Ray",
    "The same way in every pod",
    Example(
        "LeaderWorkerSet",
        "container.command",
        lwsboot("-- ray start"),
        lwsboot(_SERVER + "4096"),
        {"parent.leaderTemplate": {"spec": {"containers": [{**MAIN, "command": lwsboot(_SERVER + "4096")}]}}},
    ),
)
def launchers_differ(workload: Workload, containers: Containers) -> Iterator[Problem]:
    if len(job_pods.by_template(containers)) < len(containers):  # Another container of the pod may be the counterpart.
        return
    launches = [(container, launch) for container in containers for launch in container.launches]
    joining = {launch.group.leader: launch for _, launch in launches if launch.group.rank and _only_joins_ray(launch)}
    for container, launch in launches:
        worker = joining.get(launch.group.me)
        if worker and container.mode and "--nnodes" in launch.added:
            yield Problem(
                container.command_node,
                f"lwsboot gives {launch.group.me.host} --nnodes, but {worker.group.me.host} only joins Ray",
                "Give lwsboot --ray running if the leader starts Ray itself, or else --framework ray.",
            )


def _only_joins_ray(launch: Launch) -> bool:
    return {each.framework for each in launch.own_job_calls} == {"ray"}


@rule(
    "pods-differ",
    "error",
    Workload,
    "A job's pods differ in a rendezvous port or a parallel size; a warning for images, other flags and variables",
    "Make them the same",
    Example(
        "LeaderWorkerSet",
        "parent.leaderTemplate.spec.containers.0.command",
        lwsboot(_SERVER + "8192"),
        lwsboot(_SERVER + "4096"),
        {"container.command": lwsboot(_SERVER + "4096"), "parent.leaderTemplate": {"spec": {"containers": [MAIN]}}},
    ),
)
def pods_differ(workload: Workload, containers: Containers) -> Iterator[Problem]:
    has_wrong_leader = any(next(_astray(each, containers), None) for each in containers)
    told = set()
    for seats in (each for each in job_pods.jobs(containers) if not job_pods.form_smaller_jobs(each)):
        seat_of = {seat.standing.participant.name: seat for seat in seats}
        pods = [seat.standing.participant for seat in seats]
        for difference in (*comparison.fatal(pods), *comparison.suspicious(pods)):
            thing, container = difference.setting, seat_of[difference.groups[0][1][0].name].container
            by_annotation = container.options and container.options.source("port").startswith("annotation")
            has_own_rule = (has_wrong_leader and thing.endswith(" leader")) or (
                by_annotation and thing.endswith(" port")
            )
            if thing in told or has_own_rule or not (difference.is_fatal or _is_a_slip(difference, seat_of)):
                continue
            told.add(thing)
            yield Problem(
                container.node["image"] if thing == "image" else positions.of(container, _spelling(container, thing)),
                difference.verdict().message,
                "Make it the same in every pod" + ("." if difference.is_fatal else ", unless you mean them to differ."),
                difference.is_fatal,
            )


def _is_a_slip(difference: comparison.Difference, seat_of: Mapping[str, job_pods.JobMember]) -> bool:
    """Where one line gives the pods different values, its writer has meant that."""
    groups = [[seat_of[pod.name] for pod in pods] for _, pods in difference.groups]
    lines = [{(seat.container, seat.standing.branch) for seat in camp} for camp in groups]
    is_meant = len(set().union(*lines)) < sum(map(len, lines))
    is_handed_on = difference.setting.isupper() and "ray" in groups[0][0].container.launchers  # By Ray's driver.
    return not (is_meant or is_handed_on or _HARMLESS.fullmatch(difference.setting))


def _spelling(container: PlannedContainer, thing: str) -> str:
    for wiring in (wiring for launch in container.launches for wiring in launch.framework_configs):
        by_thing = {f"{wiring.framework} leader": wiring.leader, f"{wiring.framework} rendezvous port": wiring.port}
        if fact := wiring.given.get(thing) or by_thing.get(thing):
            return fact.source
    return thing
