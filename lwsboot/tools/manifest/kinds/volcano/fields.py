"""The fields of a Volcano Job's spec."""

from lwsboot.tools.manifest.admission.fields import COUNT, NUMBER, TEMPLATE, TEXT, TEXTS, one_of
from lwsboot.tools.manifest.admission.schema import ListOf, MapOf, fields

_POLICIES = ListOf(fields({"action event timeout": TEXT, "events": TEXTS, "exitCode": NUMBER}))
_TASK = fields(
    {
        "name topologyPolicy": TEXT,
        "replicas minAvailable maxRetry": COUNT,
        "template": TEMPLATE,
        "policies": _POLICIES,
        "dependsOn": fields({"name": TEXTS, "iteration": one_of("any all")}),
        "partitionPolicy": None,
    }
)
SPEC = fields(
    {
        "tasks": ListOf(_TASK),
        "schedulerName queue priorityClassName runningEstimate": TEXT,
        "minAvailable minSuccess maxRetry ttlSecondsAfterFinished": COUNT,
        "plugins": MapOf(TEXTS),
        "policies": _POLICIES,
        "volumes networkTopology": None,
    }
)
