"""The fields of a LeaderWorkerSet's spec."""

from lwsboot.tools.manifest.admission.fields import (
    CLAIMS,
    COUNT,
    NUMBER,
    NUMBER_OR_TEXT,
    RETENTION,
    TEMPLATE,
    between,
    one_of,
)
from lwsboot.tools.manifest.admission.schema import fields

SPEC = fields(
    {
        "replicas": between(0, 1_000_000),
        "leaderWorkerTemplate*": fields(
            {
                "leaderTemplate workerTemplate*": TEMPLATE,
                "size": between(1),
                "restartPolicy": one_of("RecreateGroupOnPodRestart RecreateGroupAfterStart None Default"),
                "subGroupPolicy": fields(
                    {"subGroupSize": NUMBER, "subGroupPolicyType": one_of("LeaderWorker LeaderExcluded")}
                ),
                "volumeClaimTemplates": CLAIMS,
                "persistentVolumeClaimRetentionPolicy": RETENTION,
                "maxGroupRestarts restartBackoff": None,  # After 0.10.
            }
        ),
        "networkConfig": fields({"subdomainPolicy": one_of("Shared UniquePerReplica")}),
        "rolloutStrategy": fields(
            {
                "type": one_of("RollingUpdate"),
                "rollingUpdateConfiguration": fields({"maxSurge maxUnavailable": NUMBER_OR_TEXT, "partition": COUNT}),
            }
        ),
        "startupPolicy": one_of("LeaderCreated LeaderReady"),
        "groupIdentity scheduling": None,  # After 0.10.
    }
)
