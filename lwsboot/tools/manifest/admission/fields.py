"""The fields that the kinds share, as Kubernetes 1.37 has them. Each kind's own are those of LWS 0.10 and JobSet 0.13.

An end-to-end test holds these tables against the cluster's own schemas. None stands for a part that isn't checked.
"""

from lwsboot.tools.manifest.admission.schema import Fields, ListOf, MapOf, Scalar, Type, fields

INT32 = 2**31 - 1
TEXT, BOOLEAN, QUANTITY, NUMBER_OR_TEXT = map(Scalar, ("text", "boolean", "quantity", "number or text"))
NUMBER = Scalar("number")
TEXTS, TEXT_MAP = ListOf(TEXT), MapOf(TEXT)


def one_of(choices: str) -> Scalar:
    return Scalar("text", tuple(choices.split()))


def between(low: int, high: int = INT32) -> Scalar:
    return Scalar("number", low=low, high=high)


def by_name(item: Type, only_custom: bool = False) -> ListOf:
    return ListOf(item, ("name",), only_custom)


COUNT = between(0)
METADATA = fields(
    {
        "name generateName namespace uid resourceVersion selfLink": TEXT,
        "labels annotations": TEXT_MAP,
        "finalizers": TEXTS,
        "generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds ownerReferences managedFields": None,
    }
)
REQUIREMENTS = ListOf(fields({"key* operator*": TEXT, "values": TEXTS}))
SELECTOR = fields({"matchLabels": TEXT_MAP, "matchExpressions": REQUIREMENTS})

# Containers.

FIELD_REF = fields({"apiVersion fieldPath*": TEXT})
KEY_REF, OBJECT_REF = fields({"name key*": TEXT, "optional": BOOLEAN}), fields({"name": TEXT, "optional": BOOLEAN})
VALUE_FROM = fields(
    {"fieldRef": FIELD_REF, "configMapKeyRef secretKeyRef": KEY_REF, "resourceFieldRef fileKeyRef": None}
)
ENV = by_name(fields({"name* value": TEXT, "valueFrom": VALUE_FROM}), only_custom=True)
RESOURCES = fields({"limits requests": MapOf(QUANTITY), "claims": None})
HANDLERS: dict[str, Type] = {
    "exec": fields({"command": TEXTS}),
    "httpGet": fields(
        {"host path protocol": TEXT, "scheme": one_of("HTTP HTTPS"), "port*": NUMBER_OR_TEXT, "httpHeaders": None}
    ),
    "tcpSocket": fields({"host": TEXT, "port*": NUMBER_OR_TEXT}),
}
PROBE = fields(
    {
        **HANDLERS,
        "grpc": fields({"port*": between(1, 65535), "service mode": TEXT}),
        "initialDelaySeconds periodSeconds timeoutSeconds terminationGracePeriodSeconds": COUNT,
        "failureThreshold successThreshold": COUNT,
    }
)
PORT = fields(
    {
        "name hostIP": TEXT,
        "containerPort*": between(1, 65535),
        "hostPort": between(0, 65535),
        "protocol": one_of("TCP UDP SCTP"),
    }
)
MOUNT = fields(
    {
        "name* mountPath* subPath subPathExpr mountPropagation recursiveReadOnly": TEXT,
        "readOnly": BOOLEAN,
        "bindMountOptions": TEXTS,
    }
)
SECURITY: dict[str, Type] = {
    "runAsUser runAsGroup": COUNT,
    "runAsNonRoot": BOOLEAN,
    "appArmorProfile seLinuxOptions seccompProfile windowsOptions": None,
}
CONTAINER = fields(
    {
        "name* image workingDir terminationMessagePath restartPolicy": TEXT,
        "command args": TEXTS,
        "imagePullPolicy": one_of("Always IfNotPresent Never"),
        "terminationMessagePolicy": one_of("File FallbackToLogsOnError"),
        "stdin stdinOnce tty": BOOLEAN,
        "env": ENV,
        "envFrom": ListOf(fields({"prefix": TEXT, "configMapRef secretRef": OBJECT_REF})),
        "ports": ListOf(PORT, ("containerPort", "protocol"), only_custom=True),
        "resources": RESOURCES,
        "volumeMounts": ListOf(MOUNT, ("mountPath",)),
        "livenessProbe readinessProbe startupProbe": PROBE,
        "lifecycle": fields({"postStart preStop": fields({**HANDLERS, "sleep": None}), "stopSignal": TEXT}),
        "securityContext": fields(
            {
                **SECURITY,
                "privileged allowPrivilegeEscalation readOnlyRootFilesystem": BOOLEAN,
                "capabilities": fields({"add drop": TEXTS}),
                "procMount": TEXT,
            }
        ),
        "resizePolicy restartPolicyRules volumeDevices": None,
    }
)

# Pods.

FILES: dict[str, Type] = {"defaultMode defaultUser": NUMBER, "optional": BOOLEAN, "items": None}
DOWNWARD_FILE = fields({"path*": TEXT, "fieldRef": FIELD_REF, "mode user": NUMBER, "resourceFieldRef": None})
VOLUME = fields(
    {
        "name*": TEXT,
        "emptyDir": fields({"medium": TEXT, "sizeLimit": QUANTITY, "mode": NUMBER}),
        "hostPath": fields({"path* type": TEXT}),
        "persistentVolumeClaim": fields({"claimName*": TEXT, "readOnly": BOOLEAN}),
        "configMap": fields({"name": TEXT, **FILES}),
        "secret": fields({"secretName": TEXT, **FILES}),
        "downwardAPI": fields({"defaultMode defaultUser": NUMBER, "items": ListOf(DOWNWARD_FILE)}),
        "projected csi ephemeral image nfs awsElasticBlockStore azureDisk azureFile cephfs cinder fc flexVolume": None,
        "flocker gcePersistentDisk gitRepo glusterfs iscsi photonPersistentDisk portworxVolume quobyte rbd": None,
        "scaleIO storageos vsphereVolume": None,
    }
)
NODE_TERM = fields({"matchExpressions matchFields": REQUIREMENTS})
POD_TERM = fields(
    {
        "labelSelector namespaceSelector": SELECTOR,
        "topologyKey*": TEXT,
        "namespaces matchLabelKeys mismatchLabelKeys": TEXTS,
    }
)
_MUST, _SHOULD = (f"{how}DuringSchedulingIgnoredDuringExecution" for how in ("required", "preferred"))
AFFINITY = fields(
    {
        "nodeAffinity": fields(
            {
                _MUST: fields({"nodeSelectorTerms*": ListOf(NODE_TERM)}),
                _SHOULD: ListOf(fields({"weight*": between(1, 100), "preference*": NODE_TERM})),
            }
        ),
        "podAffinity podAntiAffinity": fields(
            {
                _MUST: ListOf(POD_TERM),
                _SHOULD: ListOf(fields({"weight*": between(1, 100), "podAffinityTerm*": POD_TERM})),
            }
        ),
    }
)
TOLERATION = fields(
    {"key operator value": TEXT, "effect": one_of("NoSchedule PreferNoSchedule NoExecute"), "tolerationSeconds": NUMBER}
)
POD = fields(
    {
        "containers* initContainers": by_name(CONTAINER),
        "volumes": by_name(VOLUME),
        "hostname hostnameOverride subdomain nodeName schedulerName serviceAccount serviceAccountName": TEXT,
        "priorityClassName preemptionPolicy runtimeClassName": TEXT,
        "restartPolicy": one_of("Always OnFailure Never"),
        "dnsPolicy": one_of("ClusterFirst ClusterFirstWithHostNet Default None"),
        "hostNetwork hostIPC hostPID hostUsers shareProcessNamespace setHostnameAsFQDN": BOOLEAN,
        "automountServiceAccountToken enableServiceLinks": BOOLEAN,
        "activeDeadlineSeconds terminationGracePeriodSeconds priority": NUMBER,
        "nodeSelector": TEXT_MAP,
        "affinity": AFFINITY,
        "tolerations": ListOf(TOLERATION),
        "resources": RESOURCES,
        "dnsConfig": fields({"nameservers searches": TEXTS, "options": ListOf(fields({"name value": TEXT}))}),
        "hostAliases": ListOf(fields({"ip*": TEXT, "hostnames": TEXTS}), ("ip",), only_custom=True),
        "imagePullSecrets": by_name(fields({"name": TEXT}), only_custom=True),
        "schedulingGates": by_name(fields({"name*": TEXT})),
        "securityContext": fields(
            {
                **SECURITY,
                "fsGroup": COUNT,
                "fsGroupChangePolicy seLinuxChangePolicy supplementalGroupsPolicy": TEXT,
                "supplementalGroups sysctls": None,
            }
        ),
        "ephemeralContainers evictionResponders os overhead readinessGates resourceClaims schedulingGroup": None,
        "topologySpreadConstraints workloadRef": None,
    }
)
TEMPLATE = fields({"metadata": METADATA, "spec": POD})

# Workloads.

CLAIMS = ListOf(fields({"apiVersion kind": TEXT, "metadata": METADATA, "spec status": None}))
RETENTION = fields({"whenDeleted whenScaled": one_of("Retain Delete")})


def whole_object(api_version: str, spec: Fields) -> Fields:
    return fields({"apiVersion": one_of(api_version), "kind": TEXT, "metadata": METADATA, "spec": spec, "status": None})
