"""Rules for variables whose names are wrong: one that NCCL ignores, and one that LeaderWorkerSet doesn't set."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from lwsboot.core.base.wording import did_you_mean
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.examples import Example
from lwsboot.tools.manifest import mounts
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import Container, PlannedContainer

# NCCL and its plugins read hundreds of variables. These are the ones that manifests set most.
_COMMON_NAMES = [
    "GLOO_SOCKET_IFNAME",
    "NCCL_SOCKET_IFNAME",
    "NCCL_SOCKET_FAMILY",
    "NCCL_SOCKET_NTHREADS",
    "NCCL_NSOCKS_PERTHREAD",
    "NCCL_IB_DISABLE",
    "NCCL_IB_HCA",
    "NCCL_IB_GID_INDEX",
    "NCCL_IB_TIMEOUT",
    "NCCL_IB_RETRY_CNT",
    "NCCL_IB_QPS_PER_CONNECTION",
    "NCCL_NET_GDR_LEVEL",
    "NCCL_NET_GDR_READ",
    "NCCL_NET_PLUGIN",
    "NCCL_CROSS_NIC",
    "NCCL_P2P_DISABLE",
    "NCCL_P2P_LEVEL",
    "NCCL_SHM_DISABLE",
    "NCCL_NVLS_ENABLE",
    "NCCL_CUMEM_ENABLE",
    "NCCL_DEBUG",
    "NCCL_DEBUG_SUBSYS",
    "NCCL_DEBUG_FILE",
    "NCCL_BUFFSIZE",
    "NCCL_TOPO_FILE",
    "NCCL_MNNVL_ENABLE",
]
_ASSIGNMENT = re.compile(r"(?m)^[^#\n]*?(?<![\w$])(?<!\$\{)((?:NCCL|GLOO)_[A-Za-z0-9_]{1,60})=")
_LWS_REFERENCE = re.compile(r"(?<![$\\])\$(?:\((LWS_\w+)\)|\{(LWS_\w+)(?!\w|:?[-=+])|(LWS_\w+))")
_SET_BY_LWS = ("LWS_LEADER_ADDRESS", "LWS_GROUP_SIZE", "LWS_WORKER_INDEX")


@rule(
    "misspelt-variable",
    "warning",
    Workload,
    "A variable's name looks like a misspelling of an NCCL or Gloo variable. Those libraries ignore unknown names "
    "without a message",
    "Rename the variable to the name that the finding suggests",
    Example(
        "LeaderWorkerSet",
        "container.env",
        [{"name": "NCCL_IB_DISABLED", "value": "1"}],
        [{"name": "NCCL_IB_DISABLE", "value": "1"}],
    ),
)
def misspelt_variable(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a variable whose name differs from a common one by a single letter, or only in its underscores."""
    for container in containers:
        places = _variables_set(container)
        texts = [text.text() for text in _texts(container)]
        for name, node in places.items():
            meant = name_meant(name)
            if not meant or meant in places:
                continue
            is_read_by_the_user = any(re.search(rf"\$[({{]?{re.escape(name)}\b", text) for text in texts)
            if not is_read_by_the_user:
                yield Problem(node, f"nothing reads {name}, so it has no effect", f"Write {meant}.")


def name_meant(name: str) -> str:
    """Returns the common variable of which this name is a misspelling, or nothing."""
    if name in _COMMON_NAMES or len(name) > 60 or not name.upper().startswith(("NC", "GLO")):
        return ""
    letters = name.upper().replace("_", "")
    for common in _COMMON_NAMES:
        if _is_one_typo_apart(letters, common.replace("_", "")):
            return common
    return ""


def _is_one_typo_apart(one: str, other: str) -> bool:
    """Returns whether the texts are equal but for one letter, or for two neighbours that are swapped."""
    matched = sum(block.size for block in SequenceMatcher(None, one, other).get_matching_blocks())
    return max(len(one), len(other)) - matched <= 1


def _variables_set(container: PlannedContainer) -> dict[str, Node]:
    """Returns where each variable is set: in `env:`, in a ConfigMap of `envFrom:`, or in a script."""
    places = {entry["name"].text(): entry["name"] for entry in container.node["env"]}
    for source in container.node["envFrom"]:
        entries = container.related.config_entries(container.workload.namespace, source["configMapRef"]["name"].text())
        places |= {source["prefix"].text() + key: node for key, node in entries.items()}
    for text in _texts(container):
        lines = [line for line in text.text().split("\n") if "NCCL_" in line or "GLOO_" in line]
        for name in _ASSIGNMENT.findall("\n".join(lines)):
            places.setdefault(name, text.find_word(name) or text)
    return places


def _texts(container: Container) -> list[Node]:
    """Returns the words of the command, the values in `env:`, and the scripts from ConfigMaps that it runs."""
    node = container.node
    scripts = mounts.scripts_in_command(container.template.spec, node, container.related, container.workload.namespace)
    return [*node["command"], *node["args"], *(entry["value"] for entry in node["env"]), *scripts]


def unset_lws_references(planned: PlannedContainer, defined: set[str]) -> Iterator[tuple[str, Problem]]:
    """Yields each LWS_ variable that a container of the pod refers to, though nothing sets it, with its Problem.

    `defined` has the variables of the planned container. No image sets such a variable.
    """
    spec = planned.template.spec
    pod = next((pod for pod, _ in planned.samples), None)
    for node in (*spec["initContainers"], *spec["containers"]):
        container = Container(planned.workload, planned.template, node, planned.related)
        if node is planned.node:
            yield from _unset_in(planned, defined)
        elif pod and not container.mode:
            yield from _unset_in(container, set(container.view(pod).env()))


def _unset_in(container: Container, defined: set[str]) -> Iterator[tuple[str, Problem]]:
    texts = _texts(container)
    all_text = "\n".join(text.text() for text in texts)
    names = {"".join(groups) for groups in _LWS_REFERENCE.findall(all_text)}
    if names <= defined or container.unseen_env or re.search(r"(?m)(^|[\s;])(source|\.|eval) ", all_text):
        return
    for text in texts:
        code = re.sub(r"(?m)(^|\s)#.*", "", text.text())
        for name in dict.fromkeys("".join(groups) for groups in _LWS_REFERENCE.findall(code)):
            is_set_in_script = re.search(rf"(?<![\w$({{]){name}\b|\{{{name}:?=", all_text)
            is_tested = re.search(rf'-[nzv] +"?\$?\{{?{name}\b', all_text)
            if name in defined or is_set_in_script or is_tested:
                continue
            fix = f"LeaderWorkerSet sets only {', '.join(_SET_BY_LWS)}{did_you_mean(name, _SET_BY_LWS)}."
            if name in _SET_BY_LWS:
                fix = "Only a LeaderWorkerSet sets it, and `lwsboot run` for its own command. Define it in `env:`."
            yield name, Problem(text.find_word(name) or text, f"nothing sets {name}", fix, is_certain=False)
