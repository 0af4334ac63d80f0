"""Rules for volumes: a claim that the pods can't share, and checkpoints that a restart loses."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise

from lwsboot.core.frameworks import hand_wired
from lwsboot.core.model.command import Call
from lwsboot.tools.lint import node_sharing, positions
from lwsboot.tools.lint.contract import Containers, Problem, rule
from lwsboot.tools.lint.deadlocks import in_company
from lwsboot.tools.lint.examples import MOUNTS, VOLUMES, Example, lwsboot
from lwsboot.tools.manifest.containers import accelerators
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.tree import Node
from lwsboot.tools.plan.container import PlannedContainer

# Storage of these classes is usually mounted on any number of nodes, whatever the claim's access mode says.
_SHARED_STORAGE = re.compile(r"(?i)nfs|efs|fsx|lustre|cephfs|filestore|azurefile|gcs|s3|weka|gpfs|beegfs|juicefs|nas")
_SAVE_FLAG = re.compile(r"--(save[-_](dir|folder)|snapshot[-_](path|dir))")
_CHECKPOINT_FLAG = re.compile(r"--(checkpoint|ckpt)s?[-_](dir|directory|folder)")  # A server may only read from there.
_OUTPUT_FLAG = re.compile(r"--output[-_]dir")  # Transformers' Trainer writes its checkpoints there.
_SAVES_CHECKPOINTS = re.compile(r"--(save[-_]steps|resume[-_]from[-_]checkpoint)\b")
_TRAINS = re.compile(r"(?i)train|tune|sft|epochs|--resume|--save")
_MAY_KEEP_FILES = (
    "gsutil",
    "gcloud",
    "aws",
    "az",
    "azcopy",
    "rclone",
    "rsync",
    "mc",
    "s5cmd",
    "ln",
    "mount",
    "gcsfuse",
)

# These are for the examples.
_CLAIM = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}
_WITH_CLAIM = {"pod.volumes": [*VOLUMES, {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
_CLAIM_MOUNTS = [*MOUNTS, {"name": "data", "mountPath": "/data"}]


@rule(
    "one-node-claim",
    "error",
    Workload,
    "Several pods mount a PersistentVolumeClaim that only one pod can use (`ReadWriteOncePod`). It is a warning if "
    "pods on several nodes mount a `ReadWriteOnce` claim",
    "Set the claim's `accessModes` to `ReadWriteMany`, on storage that supports it, or give each pod its own claim",
    Example(
        "LeaderWorkerSet",
        "beside.spec.accessModes",
        ["ReadWriteOncePod"],
        ["ReadWriteMany"],
        {"beside": _CLAIM, **_WITH_CLAIM, "container.volumeMounts": _CLAIM_MOUNTS},
    ),
)
def one_node_claim(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a claim for one node or one pod that several pods of a job mount."""
    users_by_claim: dict[str, list[PlannedContainer]] = defaultdict(list)
    for container in containers:
        if in_company(container) or container.template.is_mpi_worker:
            for name in _claims_of(container):
                users_by_claim[name].append(container)
    for name, users in users_by_claim.items():
        spec = dict(workload.additions.shared_claims()).get(name) or users[0].related.claim(workload.namespace, name)
        if not spec or not _are_several_pods(users):
            continue
        modes = spec["accessModes"]
        fix = "Use `ReadWriteMany`, with storage that supports it; or give each pod a claim of its own."
        if modes.texts() == ["ReadWriteOncePod"]:
            yield Problem(modes, f"several pods mount the claim {name}, but ReadWriteOncePod lets only one start", fix)
        elif modes.texts() == ["ReadWriteOnce"] and not _is_on_shared_storage(spec) and _span_nodes(users):
            message = f"pods on several nodes mount the claim {name}, but ReadWriteOnce attaches it to only one node"
            yield Problem(modes, message, fix, is_certain=False)


def _claims_of(container: PlannedContainer) -> set[str]:
    """Returns the names of the claims that the container's pod mounts for writing."""
    spec = container.template.spec
    additions = container.workload.additions
    mounted = {mount["name"].text() for node in spec["containers"] for mount in node["volumeMounts"]}
    claims = {*additions.claims_by_path().values(), *(name for name, _ in additions.shared_claims() if name in mounted)}
    for volume in spec["volumes"]:
        claim = volume["persistentVolumeClaim"]
        if claim and volume["name"].text() in mounted and not claim["readOnly"].is_true():
            claims.add(claim["claimName"].text())
    return claims


def _are_several_pods(users: list[PlannedContainer]) -> bool:
    titles = {user.template.title for user in users}
    pods = (pod for pod in users[0].workload.pods() if pod.template.title in titles)
    first_two = list(islice(pods, 2))
    return len(first_two) == 2


def _is_on_shared_storage(claim_spec: Node) -> bool:
    """A claim that names its volume may be bound to anything."""
    storage_class = claim_spec["storageClassName"]
    has_no_class = storage_class.value == ""
    return bool(claim_spec["volumeName"] or has_no_class or _SHARED_STORAGE.search(storage_class.text()))


def _span_nodes(users: list[PlannedContainer]) -> bool:
    """Returns whether the file shows that the pods are meant for different nodes."""
    for user in users:
        spec = user.template.spec
        if node_sharing.keeps_pods_together(spec):
            return False
        if node_sharing.keeps_pods_apart(spec):
            return True
        if any(map(accelerators, spec["containers"])) and not node_sharing.may_share_a_node(spec):
            return True
    return False


@rule(
    "checkpoints-lost",
    "warning",
    Workload,
    "The job is set up to restart after a failure, but its checkpoint directory isn't on a volume, so a restart loses "
    "the checkpoints",
    "Mount a PersistentVolumeClaim that all pods share at the checkpoint directory",
    Example(
        "JobSet",
        "container.volumeMounts",
        MOUNTS,
        _CLAIM_MOUNTS,
        {
            **_WITH_CLAIM,
            "spec.failurePolicy.maxRestarts": 3,
            "container.command": lwsboot("--size 2 -- torchrun train.py --checkpoint-dir /data/checkpoints"),
        },
    ),
)
def checkpoints_lost(workload: Workload, containers: Containers) -> Iterator[Problem]:
    """Reports a folder for checkpoints in the container's own file system, which a restart empties."""
    for container in containers:
        if not container.meets_peers or not workload.restarts.are_asked_for(container.template):
            continue
        calls = [call for launch in container.launches for call in launch.parsed_command.calls]
        has_mounting_hook = bool(container.node["lifecycle"])
        if has_mounting_hook or container.unread_script or any(call.program in _MAY_KEEP_FILES for call in calls):
            continue
        for flag, folder in dict.fromkeys(found for call in calls for found in _checkpoint_folders(call)):
            if not _is_on_a_volume(container, folder):
                yield Problem(
                    positions.of(container, flag),
                    f"{flag} is {folder}, which is on no volume, so a restart loses the checkpoints",
                    "Mount a PersistentVolumeClaim there that all pods share.",
                )


def _checkpoint_folders(call: Call) -> Iterator[tuple[str, str]]:
    """Yields each flag that names a folder for checkpoints, with that folder if it is a plain absolute path."""
    if not hand_wired.may_be_the_job(call):
        return
    words = [part for word in call.arguments for part in word.split("=", 1)]
    saves_checkpoints = any(map(_SAVES_CHECKPOINTS.match, words))
    flags_and_scripts = [word for word in (call.program, *words) if word.startswith("--") or word.endswith(".py")]
    trains = any(map(_TRAINS.search, flags_and_scripts))
    if "--push_to_hub" in words or "--push-to-hub" in words:
        return
    for flag, value in pairwise(words):
        is_for_checkpoints = (
            _SAVE_FLAG.fullmatch(flag)
            or (trains and _CHECKPOINT_FLAG.fullmatch(flag))
            or (saves_checkpoints and _OUTPUT_FLAG.fullmatch(flag))
        )
        if is_for_checkpoints and re.fullmatch(r"/[-\w./]{1,200}", value):
            yield flag, posixpath.normpath(value)


def _is_on_a_volume(container: PlannedContainer, folder: str) -> bool:
    paths = [mount["mountPath"].text() for mount in container.node["volumeMounts"]]
    paths += container.workload.additions.claims_by_path()
    return any("$" in path or f"{folder}/".startswith(posixpath.normpath(path).rstrip("/") + "/") for path in paths)
