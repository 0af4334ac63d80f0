"""The fields of a JobSet's spec."""

from lwsboot.tools.manifest.admission.fields import (
    BOOLEAN,
    CLAIMS,
    COUNT,
    METADATA,
    NUMBER,
    TEXT,
    TEXTS,
    between,
    by_name,
    one_of,
)
from lwsboot.tools.manifest.admission.schema import ListOf, fields
from lwsboot.tools.manifest.kinds.job.fields import SPEC as JOB_SPEC

_REPLICATED_JOB = fields(
    {
        "name* groupName": TEXT,
        "replicas": COUNT,
        "template*": fields({"metadata": METADATA, "spec": JOB_SPEC}),
        "dependsOn": by_name(fields({"name*": TEXT, "status*": one_of("Ready Complete")})),
    }
)
_FAILURE_RULE = fields(
    {
        "name": TEXT,
        "action*": one_of(
            "FailJobSet RestartJobSet RestartJobSetAndIgnoreMaxRestarts RestartJob RestartJobAndIgnoreMaxRestarts"
        ),
        "onJobFailureReasons": ListOf(
            one_of("BackoffLimitExceeded DeadlineExceeded FailedIndexes MaxFailedIndexesExceeded PodFailurePolicy")
        ),
        "onJobFailureMessagePatterns targetReplicatedJobs": TEXTS,
    }
)
SPEC = fields(
    {
        "replicatedJobs": by_name(_REPLICATED_JOB),
        "network": fields({"enableDNSHostnames publishNotReadyAddresses": BOOLEAN, "subdomain": TEXT}),
        "coordinator": fields({"replicatedJob*": TEXT, "jobIndex podIndex": COUNT}),
        "startupPolicy": fields({"startupPolicyOrder*": one_of("AnyOrder InOrder")}),
        "successPolicy": fields({"operator*": one_of("All Any"), "targetReplicatedJobs": TEXTS}),
        "failurePolicy": fields(
            {
                "maxRestarts": NUMBER,
                "restartStrategy": one_of("Recreate BlockingRecreate InPlaceRestart"),
                "rules": ListOf(_FAILURE_RULE),
            }
        ),
        "volumeClaimPolicies": ListOf(
            fields({"templates": CLAIMS, "retentionPolicy": fields({"whenDeleted": one_of("Delete Retain")})}), most=50
        ),
        "suspend": BOOLEAN,
        "managedBy": TEXT,
        "ttlSecondsAfterFinished": COUNT,
        "activeDeadlineSeconds": between(1, 2**63 - 1),
        "scheduling": None,
    }
)
