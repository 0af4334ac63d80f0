"""The fields of a TrainJob's spec."""

from lwsboot.tools.manifest.admission.fields import BOOLEAN, COUNT, ENV, NUMBER, NUMBER_OR_TEXT, RESOURCES, TEXT, TEXTS
from lwsboot.tools.manifest.admission.schema import fields

_TRAINER = fields(
    {
        "image": TEXT,
        "command args": TEXTS,
        "env": ENV,
        "numNodes": COUNT,
        "numProcPerNode": NUMBER_OR_TEXT,
        "resourcesPerNode": RESOURCES,
        "resourceClaimsPerNode": None,
    }
)
SPEC = fields(
    {
        "runtimeRef*": fields({"name* apiGroup kind": TEXT}),
        "trainer": _TRAINER,
        "suspend": BOOLEAN,
        "managedBy": TEXT,
        "activeDeadlineSeconds": NUMBER,
        "initializer runtimePatches": None,
        "labels annotations podSpecOverrides podTemplateOverrides": None,  # Of 2.0 and 2.1.
    }
)
