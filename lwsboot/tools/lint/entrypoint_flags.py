"""Checks the flags that a container gives to its image's own ENTRYPOINT. Since that is unknown, it only warns."""

from collections.abc import Iterator
from itertools import islice

from lwsboot.core.base.parsing import whole_number
from lwsboot.core.command import flags
from lwsboot.core.command.flags import FlagSyntax
from lwsboot.tools.lint import positions
from lwsboot.tools.lint.contract import Problem
from lwsboot.tools.manifest.containers import argv, entrypoint
from lwsboot.tools.plan import invocation
from lwsboot.tools.plan.container import PlannedContainer

# These mean the same to every launcher and server that has them.
_SYNTAX = FlagSyntax({"--nnodes": ("--num-nodes", "--num-machines"), "--node-rank": ("--machine-rank",)})


def conflicts(container: PlannedContainer) -> Iterator[Problem]:
    """Reports a node count that fits no job of the workload, and one rank for several pods."""
    if entrypoint(container.node) is not None or container.launchers or container.mode or not container.samples:
        return
    written = flags.read(argv(container.node), _SYNTAX)
    pod, launch = container.samples[0]
    given = flags.read(invocation.expanded(container.node, container.view(pod).env()), _SYNTAX)
    if "--nnodes" not in given or launch.group.size == 1:
        return
    nodes = given["--nnodes"]
    if "nnodes" not in nodes.source and "--node-rank" not in given:  # The nodes may be those of a graph.
        return
    count = whole_number(nodes.value)
    fix = "Make the arguments agree with the group's size and ranks."
    if (
        count
        and count not in _possible_sizes(container)
        and not container.related.neighbours(container.workload.source)
    ):
        message = f"{nodes.source} is {count}, but the group has {launch.group.size} pods"
        yield Problem(positions.of(container, nodes.source), message, fix, is_certain=False)
    elif count and count > 1 and "--node-rank" in written and _has_several_pods_in_a_job(container):
        rank = written["--node-rank"]
        if whole_number(rank.value) is not None:
            message = f"{rank.source} is {rank.value} in every pod of this template"
            yield Problem(positions.of(container, rank.source), message, fix, is_certain=False)


def _possible_sizes(container: PlannedContainer) -> set[int]:
    """Returns the sizes of the jobs that the pods could be meant to form."""
    template = container.template
    workload = container.workload
    sizes = {1, template.completions, template.replicas}
    if not workload.ranks.makes_groups:
        sizes.add(workload.count())
    for launch in container.launches:
        sizes.add(launch.group.size)
        if launch.group.subgroup:
            sizes.add(launch.group.subgroup.size)
        if len(workload.templates()) > 1 and launch.group.rank > 0:  # Their leader may only direct them.
            sizes.add(launch.group.size - 1)
    return sizes


def _has_several_pods_in_a_job(container: PlannedContainer) -> bool:
    first_group = container.workload.ranks.pods_of_group(0)
    pods = (pod for pod in first_group if pod.template.title == container.template.title)
    first_two = list(islice(pods, 2))
    return len(first_two) == 2
