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
    "A required field is missing, or a field has the wrong type or a value that isn't allowed. A number in quotes "
    "counts as a string",
    "Add the field, or give it the type or value that the finding asks for",
    Example(_LWS, "spec.replicas", "2", 2),
)
unknown_field = _rule(
    "unknown-field",
    Workload,
    "A field is misspelt or in the wrong place. It may also be newer than the schemas that lwsboot knows: LWS 0.10, "
    "JobSet 0.13 and Kubernetes 1.37",
    "Check the field's spelling and indentation",
    Example(_LWS, "spec.size", 2, None),
)
unquoted_value = _rule(
    "unquoted-value",
    Workload,
    "A field that must be a string has a number or a boolean. For example, kubectl reads `1e-4` as a number and `N` "
    "as false",
    "Put the value in quotes",
    Example(_LWS, "container.env.0.value", 8, "8", {"container.env": [{"name": "THREADS"}]}),
)
duplicate_entry = _rule(
    "duplicate-entry",
    Workload,
    "Two containers, volumes or jobs have the same name, or two mounts have the same path. In a custom resource, "
    "duplicate variables and ports are refused too",
    "Remove one of the two entries, or change its name or path",
    Example(_LWS, "container.env.1.name", "A", "B", {"container.env": [{"name": "A", "value": "x"}]}),
)
invalid_name = _rule(
    "invalid-name",
    Workload,
    "A name that becomes part of a DNS name has a character that DNS names don't allow in that position",
    "Use only lower-case letters, digits and dashes, and start the name with a letter",
    Example(_LWS, "metadata.name", "70b", "llm-70b"),
)
name_too_long = _rule(
    "name-too-long",
    Workload,
    "A name or label that the controller generates would be too long. The limit is 52 characters for a StatefulSet's "
    "name, 57 for a JobSet's hostnames (63 without `completions`), and 43 for the name of an LWS with `groupIdentity: "
    "Hash`",
    "Shorten the name of the workload, or of its replicatedJob, task or role",
    Example(_LWS, "metadata.name", "a-very-large-language-model-with-a-very-long-context", "llm"),
)
invalid_label = _rule(
    "invalid-label",
    Workload,
    "A label's key or value, or an annotation's key, is too long or has a character that Kubernetes doesn't allow",
    "Use at most 63 letters, digits, dashes, underscores and dots, with a letter or digit at each end. A key may also "
    "have a prefix such as `example.com/`",
    Example(_LWS, "metadata.labels.model", "my-org/my-model", "my-model"),
)
invalid_pod = _rule(
    "invalid-pod",
    Workload,
    "The cluster would refuse the pod, for example for a missing image, a mount without a volume, requests that don't "
    "fit the limits, or an invalid `fieldRef`, name, port, probe or toleration. LWS also refuses a leader that "
    "requests TPUs under `LeaderExcluded`",
    "Correct the field of the pod template that the finding names",
    Example(_LWS, "container.image", None, "my-image:1"),
)
restart_policy = _rule(
    "restart-policy",
    Workload,
    "The controller doesn't allow this `restartPolicy`, or doesn't allow it together with `podFailurePolicy` or "
    "`maxGroupRestarts`",
    "Set the pod's `restartPolicy` to `Never` in a Job, JobSet or MPIJob, and leave it out in a StatefulSet or LWS. "
    "Don't combine `maxGroupRestarts` with `restartPolicy: None`",
    Example("Job", "pod.restartPolicy", None, "Never"),
)
failure_policy = _rule(
    "failure-policy",
    Workload,
    "A Job's or JobSet's settings for handling failures are invalid or contradict its other fields. For example, "
    "`InPlaceRestart` is used without the Job settings that it requires",
    "Set the fields that the finding names, or remove the setting that requires them",
    Example("Job", "spec.backoffLimitPerIndex", None, 0, {"spec.maxFailedIndexes": 1}),
)
job_completions = _rule(
    "job-completions",
    Workload,
    "An Indexed Job sets `parallelism` but not `completions`",
    "Set `completions` to the same number as `parallelism`",
    Example("Job", "spec.completions", None, 2),
)
subgroup_size = _rule(
    "subgroup-size",
    LeaderWorkerSet,
    "The group can't be divided into subgroups of `subGroupSize` pods, or the annotation "
    "`subgroup-exclusive-topology` is used without subgroups",
    "Set `subGroupPolicy.subGroupSize` to a divisor of `size` or of `size` minus 1. Under `LeaderExcluded`, it must "
    "divide `size` minus 1",
    Example(_LWS, "parent.subGroupPolicy.subGroupSize", 3, 2),
)
rollout = _rule(
    "rollout",
    LeaderWorkerSet,
    "Both `maxUnavailable` and `maxSurge` are 0 once percentages are rounded, so a rolling update could never replace "
    "a group",
    "Set `maxUnavailable` or `maxSurge` to at least 1",
    Example(_LWS, "spec.rolloutStrategy.rollingUpdateConfiguration.maxUnavailable", "25%", 1),
)
hash_identity = _rule(
    "hash-identity",
    LeaderWorkerSet,
    "An LWS with `groupIdentity: Hash` has a rollout `partition` or `volumeClaimTemplates`, and it allows neither",
    "Remove those fields, or remove `groupIdentity`",
    Example(_LWS, "spec.groupIdentity", "Hash", None, {"spec.rolloutStrategy.rollingUpdateConfiguration.partition": 1}),
)
gang_policy = _rule(
    "gang-policy",
    Workload,
    "`spec.scheduling` asks for pods to be scheduled together as a gang, but some of them are created only after "
    "others. In a Volcano Job, the cause is a `minAvailable` above the number of pods",
    "Remove either the gang or the setting that delays some pods. In a Volcano Job, lower `minAvailable`",
    Example(_LWS, "spec.startupPolicy", "LeaderReady", "LeaderCreated", {"spec.scheduling": {"gang": {}}}),
)
roles = _rule(
    "roles",
    LeaderWorkerSet,
    "A DisaggregatedSet's roles contradict each other, its `slices` or its `placementPolicy`. For example, some roles "
    "have 0 replicas and others don't",
    "Change the field that the finding names. For example, scale either all roles to 0 or none of them",
    Example("DisaggregatedSet", "spec.roles.0.spec.replicas", 0, 1),
)
depends_on = _rule(
    "depends-on",
    Workload,
    "A JobSet's `dependsOn` names an unknown or later replicatedJob, names more than five, or is combined with "
    "`InOrder`. In a Volcano Job, the tasks' dependencies form a cycle",
    "Name at most five replicatedJobs that are listed earlier, and don't use `InOrder` as well. In a Volcano Job, "
    "remove one `dependsOn` of the cycle",
    Example("JobSet", "spec.replicatedJobs.0.dependsOn", [{"name": "download", "status": "Complete"}], None),
)
unknown_job = _rule(
    "unknown-job",
    Workload,
    "A policy, a plugin or `dependsOn` names a replicatedJob or task that doesn't exist, or a Kubeflow job has an "
    "unknown replica type",
    "Use the name of an existing replicatedJob or task, or a replica type that this kind of job supports",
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
    "`spec.coordinator` doesn't refer to an existing pod of an Indexed replicatedJob",
    "Name an Indexed replicatedJob that has `completions`, and keep `jobIndex` and `podIndex` within its size",
    Example("JobSet", "spec.coordinator.podIndex", 2, 0, {"spec.coordinator.replicatedJob": "worker"}),
)
volume_claim = _rule(
    "volume-claim",
    JobSet,
    "JobSet refuses a claim in `volumeClaimPolicies`, for example because no container mounts it, or its name is "
    "already used or too long",
    "Mount the claim in a container, and give it a short name that no volume has",
    Example("JobSet", "spec.volumeClaimPolicies", [{"templates": [{"metadata": {"name": "unused"}}]}], None),
)

# The codes of all rules above this line. The cluster refuses an object, or its pods, for any of them.
REFUSALS = tuple(value.code for value in list(globals().values()) if isinstance(value, Rule))

# The cluster accepts a manifest that breaks the rules below.
not_indexed = _rule(
    "not-indexed",
    Workload,
    "The command uses `JOB_COMPLETION_INDEX`, but Kubernetes sets that variable only in an Indexed Job",
    "Set `completionMode: Indexed` in the Job's spec",
    Example("Job", "spec.completionMode", None, "Indexed", {"container.args": ["--shard=$(JOB_COMPLETION_INDEX)"]}),
)
variable_too_long = _rule(
    "variable-too-long",
    TaskJob,
    "The operator lists the job's hosts in one environment variable, which would exceed the kernel's limit of 128 KiB",
    "Use fewer pods or shorter names. On Volcano, you can instead give the `svc` plugin `--inject-hosts-env=false`",
    Example("TFJob", "spec.tfReplicaSpecs.Worker.replicas", 5000, 2),
)
