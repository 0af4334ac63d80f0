"""The rules for what admission finds before any pod is planned.

They only give each code its explanation and example. The checks are in `manifest/admission/` and in each kind's module.
"""

from lwsboot.tools.lint.contract import Rule, W
from lwsboot.tools.lint.examples import Example
from lwsboot.tools.manifest.kinds.contract.workload import Workload
from lwsboot.tools.manifest.kinds.jobset.workload import JobSet
from lwsboot.tools.manifest.kinds.leaderworkerset.workload import LeaderWorkerSet
from lwsboot.tools.manifest.kinds.tasks import TaskJob

_LWS = "LeaderWorkerSet"


def _rule(code: str, applies_to: type[W], explanation: str, remedy: str, example: Example) -> Rule[W]:
    """Returns a rule that has no check of its own."""
    return Rule(code, "error", applies_to, explanation, remedy, example, check=lambda workload, containers: ())


invalid_field = _rule(
    "invalid-field",
    Workload,
    "A field is missing, has the wrong type, or has a value out of range. A number in quotes is text",
    "Correct it",
    Example(_LWS, "spec.replicas", "2", 2),
)
unknown_field = _rule(
    "unknown-field",
    Workload,
    "A field is misspelt or misplaced, or newer than LWS 0.10, JobSet 0.13 and Kubernetes 1.37",
    "Check its spelling and indentation",
    Example(_LWS, "spec.size", 2, None),
)
unquoted_value = _rule(
    "unquoted-value",
    Workload,
    "A number or boolean stands where Kubernetes wants text. To kubectl, `1e-4` is a number and `N` is false",
    "Put it in quotes",
    Example(_LWS, "container.env.0.value", 8, "8", {"container.env": [{"name": "THREADS"}]}),
)
duplicate_entry = _rule(
    "duplicate-entry",
    Workload,
    "Two containers, volumes, mounts or jobs share a name or path; under a CRD, also two variables or ports",
    "Keep one",
    Example(_LWS, "container.env.1.name", "A", "B", {"container.env": [{"name": "A", "value": "x"}]}),
)
invalid_name = _rule(
    "invalid-name",
    Workload,
    "A name can't be part of a DNS name",
    "Use lower-case letters, digits and dashes",
    Example(_LWS, "metadata.name", "70b", "llm-70b"),
)
name_too_long = _rule(
    "name-too-long",
    Workload,
    "A generated name or label passes its limit: 52 for a StatefulSet, 57 for a JobSet's hostname "
    "(63 without `completions`), 43 for a hash-identity LWS",
    "Shorten the name",
    Example(_LWS, "metadata.name", "a-very-large-language-model-with-a-very-long-context", "llm"),
)
invalid_label = _rule(
    "invalid-label",
    Workload,
    "A label's key or value, or an annotation's key, has a character or length that is refused",
    "Correct it",
    Example(_LWS, "metadata.labels.model", "my-org/my-model", "my-model"),
)
invalid_pod = _rule(
    "invalid-pod",
    Workload,
    "No image, a mount without its volume, a bad `fieldRef`, name, port, probe or toleration, requests that don't fit "
    "the limits, or a leader with TPUs under `LeaderExcluded`",
    "Correct it",
    Example(_LWS, "container.image", None, "my-image:1"),
)
restart_policy = _rule(
    "restart-policy",
    Workload,
    "A restart policy that the controller or `podFailurePolicy` refuses",
    "Use `Never` in a Job, and leave it out elsewhere",
    Example("Job", "pod.restartPolicy", None, "Never"),
)
failure_policy = _rule(
    "failure-policy",
    Workload,
    "A Job's or JobSet's rules for failures contradict its other fields; `InPlaceRestart` lacks what it needs",
    "Make them agree",
    Example("Job", "spec.backoffLimitPerIndex", None, 0, {"spec.maxFailedIndexes": 1}),
)
job_completions = _rule(
    "job-completions",
    Workload,
    "An Indexed Job has `parallelism` but no `completions`",
    "Add `completions`",
    Example("Job", "spec.completions", None, 2),
)
subgroup_size = _rule(
    "subgroup-size",
    LeaderWorkerSet,
    "`subGroupSize` doesn't fit the size and policy, or is missing under subgroup topology",
    "Make it divide the size",
    Example(_LWS, "parent.subGroupPolicy.subGroupSize", 3, 2),
)
rollout = _rule(
    "rollout",
    LeaderWorkerSet,
    "`maxUnavailable` and `maxSurge` both come to 0",
    "Raise one",
    Example(_LWS, "spec.rolloutStrategy.rollingUpdateConfiguration.maxUnavailable", "25%", 1),
)
hash_identity = _rule(
    "hash-identity",
    LeaderWorkerSet,
    "Hash identity with a partition or volume claims",
    "Remove one",
    Example(_LWS, "spec.groupIdentity", "Hash", None, {"spec.rolloutStrategy.rollingUpdateConfiguration.partition": 1}),
)
gang_policy = _rule(
    "gang-policy",
    Workload,
    "`spec.scheduling` makes one gang of pods that are created in turn, or `minAvailable` is above the replicas",
    "Remove the gang or the order",
    Example(_LWS, "spec.startupPolicy", "LeaderReady", "LeaderCreated", {"spec.scheduling": {"gang": {}}}),
)
roles = _rule(
    "roles",
    LeaderWorkerSet,
    "A DisaggregatedSet's roles disagree with each other, or with its slices or placement",
    "Make them agree",
    Example("DisaggregatedSet", "spec.roles.0.spec.replicas", 0, 1),
)
depends_on = _rule(
    "depends-on",
    Workload,
    "`dependsOn` names a later or unknown job, more than five, or goes with `InOrder`; or tasks depend in a circle",
    "Name earlier jobs",
    Example("JobSet", "spec.replicatedJobs.0.dependsOn", [{"name": "download", "status": "Complete"}], None),
)
unknown_job = _rule(
    "unknown-job",
    Workload,
    "A policy, a plugin or `dependsOn` names no replicatedJob or task; or Kubeflow has no such replica type",
    "Correct the name",
    Example(
        "JobSet",
        "spec.successPolicy.targetReplicatedJobs",
        ["workers"],
        ["worker"],
        {"spec.successPolicy.operator": "All"},
    ),
)
coordinator = _rule(
    "coordinator",
    JobSet,
    "The coordinator is not a pod of an Indexed replicatedJob",
    "Correct its name or indices",
    Example("JobSet", "spec.coordinator.podIndex", 2, 0, {"spec.coordinator.replicatedJob": "worker"}),
)
volume_claim = _rule(
    "volume-claim",
    JobSet,
    "A claim of `volumeClaimPolicies` isn't mounted, or its name is taken or too long",
    "Mount or rename it",
    Example("JobSet", "spec.volumeClaimPolicies", [{"templates": [{"metadata": {"name": "unused"}}]}], None),
)

# The codes of all rules above this line. The cluster refuses an object, or its pods, for any of them.
REFUSALS = tuple(value.code for value in list(globals().values()) if isinstance(value, Rule))

# The cluster accepts a manifest that breaks the rules below.
not_indexed = _rule(
    "not-indexed",
    Workload,
    "The command uses `JOB_COMPLETION_INDEX` in a Job that isn't Indexed",
    "`completionMode: Indexed`",
    Example("Job", "spec.completionMode", None, "Indexed", {"container.args": ["--shard=$(JOB_COMPLETION_INDEX)"]}),
)
variable_too_long = _rule(
    "variable-too-long",
    TaskJob,
    "The operator's list of hosts passes the kernel's 128 KiB for a variable",
    "Use fewer pods or shorter names; on Volcano, add `--inject-hosts-env=false`",
    Example("TFJob", "spec.tfReplicaSpecs.Worker.replicas", 5000, 2),
)
