"""The fields of a Job's spec."""

from lwsboot.tools.manifest.admission.fields import BOOLEAN, COUNT, NUMBER, SELECTOR, TEMPLATE, TEXT, between, one_of
from lwsboot.tools.manifest.admission.schema import ListOf, fields

_FAILURE_RULE = fields(
    {
        "action*": one_of("FailJob FailIndex Ignore Count"),
        "onExitCodes": fields(
            {"containerName": TEXT, "operator*": one_of("In NotIn"), "values*": ListOf(NUMBER, fewest=1)}
        ),
        "onPodConditions": ListOf(fields({"type*": TEXT, "status": one_of("True False Unknown")})),
    }
)
SPEC = fields(
    {
        "template*": TEMPLATE,
        "selector": SELECTOR,
        "completions parallelism backoffLimit backoffLimitPerIndex maxFailedIndexes ttlSecondsAfterFinished": COUNT,
        "activeDeadlineSeconds": between(0, 2**63 - 1),
        "completionMode": one_of("Indexed NonIndexed"),
        "manualSelector suspend": BOOLEAN,
        "managedBy": TEXT,
        "podFailurePolicy": fields({"rules*": ListOf(_FAILURE_RULE, most=20)}),
        "podReplacementPolicy": one_of("Failed TerminatingOrFailed"),
        "successPolicy scheduling": None,
    }
)
