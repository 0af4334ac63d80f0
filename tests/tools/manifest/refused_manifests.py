"""For each rule of admission, a manifest that breaks it and a near twin that doesn't.

test_admission.py holds `plan` to these, and an end-to-end test holds the real cluster to them.
"""

import json

import yaml

from tests.support import LWS
from tests.support.manifests import container, disaggregated, job, jobset, lws, replicated, service, statefulset

POD = container("lwsboot", "run", "--scope", "pod", "--", "serve")
BASES = {
    "lws": (lws("a", 2, POD), "spec.leaderWorkerTemplate.workerTemplate"),
    "jobset": (jobset("a", replicated("w", 1, 2, POD)), "spec.replicatedJobs.0.template.spec.template"),
    "job": (job("a", 2, POD), "spec.template"),
    "statefulset": (statefulset("a", 2, POD), "spec.template"),
    "roles": (
        disaggregated("a", {"p": lws("", 1, POD), "d": lws("", 2, POD)}),
        "spec.roles.1.spec.leaderWorkerTemplate.workerTemplate",
    ),
}


def changed(base, *changes):
    """As YAML, with each `path: value` set. A path may start at the pod's `template`, its `pod` spec or `main`."""
    made, template = BASES[base]
    made = json.loads(json.dumps(made))
    starts = {
        "template": template,
        "pod": f"{template}.spec",
        "main": f"{template}.spec.containers.0",
        "job": template.removesuffix(".template"),
        "shape": template.removesuffix(".workerTemplate"),
    }
    raw = {}
    for line in filter(None, (line.strip() for change in changes for line in change.split(";"))):
        path, _, value = line.partition(": ")
        start, _, rest = path.partition(".")
        *steps, last = f"{starts.get(start, start)}.{rest}".rstrip(".").split(".")
        parent = made
        for step in steps:
            parent = parent[int(step)] if isinstance(parent, list) else parent.setdefault(step, {})
        parent[last] = marker = f"marker{len(raw)}_"
        raw[marker] = value  # As typed, since the point may be how YAML reads it.
    text = yaml.safe_dump(made, sort_keys=False)
    for marker, value in raw.items():
        text = text.replace(marker, value)
    return text + ("" if base in ("lws", "jobset", "roles") else "---\n" + yaml.safe_dump(service("a")))


CLAIM = "{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
MOUNT = "main.volumeMounts: [{name: data, mountPath: /data}]"
NEVER = "pod.restartPolicy: Never"
ON_EXIT = "job.podFailurePolicy: {rules: [{action: %s, onExitCodes: {operator: In, values: %s}}]}"
FAIL_JOB = ON_EXIT % ("FailJob", "[2]")
IN_PLACE = (
    "spec.failurePolicy: {restartStrategy: InPlaceRestart}; "
    "job.podReplacementPolicy: Failed; job.backoffLimit: 2147483647"
)
PLACED = "spec.placementPolicy: {type: ExclusiveSlice, topology: zone}"
EXCLUDED = "shape.size: 3; shape.subGroupPolicy: {subGroupSize: 2, subGroupPolicyType: LeaderExcluded}"
ROLLING = "spec.rolloutStrategy.rollingUpdateConfiguration"
FIELD = 'main.env: [{name: A, valueFrom: {fieldRef: {fieldPath: "%s"}}}]'
FILE = "pod.volumes: [{name: v, downwardAPI: {items: [{path: a, fieldRef: {fieldPath: %s}}]}}]"
RULE = "spec.failurePolicy.rules: [{action: FailJobSet, %s}]"
TWICE = "main.env: [{name: A, value: x}, {name: A, value: z}]"
NFS = "pod.volumes: [{name: v, nfs: {server: files.example, path: /a, %s}}]"
HEADER = "main.readinessProbe: {httpGet: {port: 80, httpHeaders: [{name: A%s}]}}"
SPREAD = (
    "pod.topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}, "
    "{maxSkew: 2, topologyKey: zone, whenUnsatisfiable: %s}]"
)
GPU = "main.resources: {requests: {nvidia.com/gpu: 1}, limits: %s}"

# The code, the base, what is changed in the broken one, and what in its twin.
CASES = [
    ("invalid-field", "lws", "shape.size: '2'", "shape.size: 2.0"),
    ("invalid-field", "statefulset", "spec.replicas: '2'", ""),
    ("invalid-field", "jobset", "pod.hostIPC: 'true'", "pod.hostIPC: yes"),
    ("invalid-field", "lws", "spec.replicas: -1", "spec.replicas: 0"),
    ("invalid-field", "lws", "spec.startupPolicy: leaderReady", ""),
    (
        "invalid-field",
        "lws",
        "spec.rolloutStrategy: {type: Recreate}",
        "spec.rolloutStrategy: {}; spec.networkConfig: {}",
    ),
    ("invalid-field", "lws", f"{ROLLING}.maxSurge: '1'", f"{ROLLING}.maxSurge: 1"),
    ("invalid-field", "lws", f"{ROLLING}.maxUnavailable: 101%", f"{ROLLING}.maxUnavailable: 100%"),
    ("invalid-field", "lws", "main.imagePullPolicy: always", "main.imagePullPolicy: Always"),
    ("invalid-field", "lws", "main.resources: {limits: {memory: 16GB}}", "main.resources: {limits: {memory: 16G}}"),
    ("invalid-field", "lws", "main.ports: [{name: http}]", "main.ports: [{containerPort: 80}]"),
    ("invalid-field", "jobset", "apiVersion: jobset.x-k8s.io/v1", ""),
    (
        "invalid-field",
        "jobset",
        "spec.successPolicy: {targetReplicatedJobs: [w]}",
        "spec.successPolicy: {operator: Any}",
    ),
    ("invalid-field", "jobset", "spec.managedBy: kueue", "spec.ttlSecondsAfterFinished: 0"),
    ("invalid-field", "jobset", RULE % "onJobFailureReasons: [OOM]", RULE % "onJobFailureReasons: [DeadlineExceeded]"),
    ("invalid-field", "jobset", "job.backoffLimit: -1", ""),
    (
        "invalid-field",
        "job",
        "spec.selector: {matchLabels: {app: a}}",
        "spec.selector: {matchLabels: {app: a}}; spec.manualSelector: true",
    ),
    ("invalid-field", "job", "spec.manualSelector: true", ""),
    ("invalid-field", "job", "spec.parallelism: 100001", "spec.parallelism: 100000"),
    (
        "invalid-field",
        "statefulset",
        "spec.selector: null",
        "spec.ordinals: null; template.metadata.creationTimestamp: null",
    ),
    ("invalid-field", "roles", "spec.slices: 101", "spec.slices: 2"),
    ("unknown-field", "lws", "spec.size: 2", "template.metadata.creationTimestamp: null"),
    ("unknown-field", "lws", "main.nodeSelector: {a: b}", "pod.nodeSelector: {a: b}"),
    ("unknown-field", "lws", "main.resources: {nvidia.com/gpu: 1}", "main.resources: {limits: {nvidia.com/gpu: 1}}"),
    ("unknown-field", "jobset", "spec.replicatedJobs.0.parallelism: 2", ""),
    ("unknown-field", "job", "main.arg: [x]", "main.args: [x]"),
    ("unknown-field", "lws", "main.arg: []", "main.arg: null"),
    ("unknown-field", "statefulset", "metadata.label: {a: b}", "metadata.labels: {a: b}"),
    ("unknown-field", "lws", NFS % "readonly: true", NFS % "readOnly: true"),
    (
        "unknown-field",
        "statefulset",
        f"spec.volumeClaimTemplates: [{CLAIM.replace('accessModes', 'accessMode')}]",
        f"spec.volumeClaimTemplates: [{CLAIM}]",
    ),
    ("invalid-field", "job", "pod.securityContext.supplementalGroups: ['1']", HEADER % ""),
    ("unquoted-value", "lws", HEADER % ", value: 1", HEADER % ""),
    ("duplicate-entry", "jobset", SPREAD % "DoNotSchedule", SPREAD % "ScheduleAnyway"),
    ("unquoted-value", "lws", "main.env: [{name: RATE, value: 1e-4}]", "main.env: [{name: RATE, value: 1e-4x}]"),
    ("unquoted-value", "job", "main.args: [--steps, 1_000]", "main.args: [--version, 1.2.3, 2026-01-02, '1:30']"),
    ("unquoted-value", "job", "main.env: [{name: N, value: x}]", "main.env: [{name: 'N', value: x}]"),
    ("unquoted-value", "jobset", "pod.nodeSelector: {spot: true}", "pod.nodeSelector: {spot: 'true'}"),
    ("unquoted-value", "roles", "main.resources: {limits: {cpu: 0.5}}", "main.resources: {limits: {cpu: '0.5'}}"),
    ("invalid-field", "lws", "main.env: [null]", "main.args: [null]; main.resources: {limits: {cpu: 0.5}}"),
    ("invalid-pod", "lws", "main.livenessProbe: {}", "main.resources: {}"),
    ("depends-on", "jobset", "spec.replicatedJobs.0.dependsOn: []", ""),
    ("gang-policy", "jobset", "spec.scheduling: {}; spec.startupPolicy: {startupPolicyOrder: InOrder}", ""),
    ("duplicate-entry", "lws", TWICE, ""),
    (
        "duplicate-entry",
        "jobset",
        "main.ports: [{containerPort: 80}, {containerPort: 80, protocol: TCP}]",
        "main.ports: [{containerPort: 80}, {containerPort: 80, protocol: UDP}]",
    ),
    (
        "duplicate-entry",
        "job",
        "pod.volumes: [{name: v}, {name: v}]",
        f"{TWICE}; main.resources: {{limits: {{cpu: 0.5}}}}",
    ),
    (
        "duplicate-entry",
        "lws",
        "pod.initContainers: [{name: main, image: i}]",
        "pod.initContainers: [{name: first, image: i}]",
    ),
    ("duplicate-entry", "roles", "spec.roles.1.name: p", ""),
    ("invalid-name", "jobset", "metadata.name: 70b; spec.network.subdomain: b", "spec.replicatedJobs.0.name: 70b"),
    ("invalid-name", "jobset", "spec.replicatedJobs.0.groupName: 1st", "spec.replicatedJobs.0.groupName: first"),
    ("invalid-name", "roles", "spec.roles.0.name: Prefill", "spec.roles.0.name: 1st"),
    ("invalid-name", "roles", "metadata.name: 70b", ""),
    (
        "name-too-long",
        "jobset",
        f"metadata.name: {'a' * 58}; job.completions: null; job.parallelism: null",
        f"metadata.name: {'a' * 57}; job.completions: null; job.parallelism: null",
    ),
    ("name-too-long", "job", f"metadata.name: {'a' * 62}", f"metadata.name: {'a' * 61}"),
    ("name-too-long", "statefulset", f"metadata.name: {'a' * 56}", f"metadata.name: {'a' * 52}"),
    ("name-too-long", "roles", f"metadata.name: {'a' * 44}", f"metadata.name: {'a' * 37}"),
    (
        "invalid-label",
        "lws",
        "template.metadata.labels.model: Qwen/Qwen3",
        "template.metadata.labels.model: Qwen_Qwen3",
    ),
    ("invalid-label", "job", "metadata.labels: {a/b/c: d}", "metadata.labels: {a.b/c: ''}"),
    (
        "invalid-label",
        "jobset",
        "template.metadata.annotations: {env.lwsboot/_A: x}",
        "template.metadata.annotations: {A.b/C: x/y}",
    ),
    ("invalid-pod", "lws", "main.image: null", ""),
    ("invalid-pod", "lws", "pod.serviceAccountName: My_Account", "pod.serviceAccountName: default"),
    ("invalid-pod", "lws", "main.name: vLLM", "main.name: 1st"),
    ("invalid-pod", "lws", MOUNT, f"{MOUNT}; shape.volumeClaimTemplates: [{CLAIM}]"),
    ("invalid-pod", "statefulset", MOUNT, f"{MOUNT}; spec.volumeClaimTemplates: [{CLAIM}]"),
    ("invalid-pod", "lws", "pod.volumes: [{name: model_cache}]", "pod.volumes: [{name: model-cache}]"),
    ("invalid-pod", "job", "pod.volumes: [{name: v, emptyDir: {}, hostPath: {path: /a}}]", ""),
    ("invalid-pod", "lws", FILE % "status.podIP", FILE % "metadata.labels"),
    ("invalid-pod", "jobset", FIELD % "metadata.labels.app", FIELD % "metadata.labels['app']"),
    (
        "invalid-pod",
        "job",
        "main.env: [{name: A, value: x, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]",
        FIELD % "status.hostIP",
    ),
    ("invalid-pod", "job", "main.env: [{name: A=b}]", "main.env: [{name: a.b-c}]"),
    ("invalid-pod", "lws", GPU % "{}", GPU % "{nvidia.com/gpu: '1'}"),
    ("invalid-pod", "job", "main.resources: {limits: {gpu: 1}}", "main.resources: {limits: {ephemeral-storage: 1Gi}}"),
    ("invalid-pod", "job", "main.resources: {limits: {nvidia.com/gpu: 500m}}", ""),
    (
        "invalid-pod",
        "jobset",
        "main.resources: {requests: {memory: 1Gi}, limits: {memory: 1G}}",
        "main.resources: {requests: {memory: 1G}, limits: {memory: 1Gi}}",
    ),
    (
        "invalid-pod",
        "lws",
        "main.ports: [{name: rendezvous-ports, containerPort: 1}]",
        "main.ports: [{name: rendezvous-port, containerPort: 1}]",
    ),
    (
        "invalid-pod",
        "job",
        "pod.hostNetwork: true; main.ports: [{containerPort: 1, hostPort: 2}]",
        "main.ports: [{containerPort: 1, hostPort: 2}]",
    ),
    (
        "invalid-pod",
        "lws",
        "main.readinessProbe: {tcpSocket: {port: '80'}}",
        "main.readinessProbe: {tcpSocket: {port: http}}",
    ),
    ("invalid-pod", "job", "main.readinessProbe: {periodSeconds: 1}", ""),
    (
        "invalid-pod",
        "job",
        "main.startupProbe: {tcpSocket: {port: 1}, successThreshold: 2}",
        "main.readinessProbe: {tcpSocket: {port: 1}, successThreshold: 2}",
    ),
    (
        "invalid-pod",
        "job",
        "pod.initContainers: [{name: i, image: i, startupProbe: {tcpSocket: {port: 1}}}]",
        "pod.initContainers: [{name: i, image: i, restartPolicy: Always, startupProbe: {tcpSocket: {port: 1}}}]",
    ),
    (
        "invalid-pod",
        "job",
        "pod.tolerations: [{key: a, operator: Exists, value: b}]",
        "pod.tolerations: [{operator: Exists}]",
    ),
    ("invalid-pod", "job", "pod.dnsPolicy: None", "pod.activeDeadlineSeconds: 600"),
    ("invalid-pod", "lws", "pod.activeDeadlineSeconds: 600", ""),
    ("invalid-pod", "lws", f"{EXCLUDED}; main.resources: {{limits: {{google.com/tpu: 4}}}}", EXCLUDED),
    ("restart-policy", "jobset", FAIL_JOB, f"{FAIL_JOB}; {NEVER}"),
    ("restart-policy", "jobset", "pod.restartPolicy: Always", "job.backoffLimitPerIndex: 1"),
    ("failure-policy", "job", ON_EXIT % ("Ignore", "[2, 1]"), ON_EXIT % ("Ignore", "[1, 2]")),
    ("failure-policy", "job", ON_EXIT % ("Ignore", "[0]"), ""),
    (
        "failure-policy",
        "job",
        ON_EXIT % ("FailIndex", "[1]"),
        ON_EXIT % ("FailIndex", "[1]") + "; job.backoffLimitPerIndex: 1",
    ),
    (
        "failure-policy",
        "job",
        ON_EXIT % ("Ignore", "[1], containerName: other"),
        ON_EXIT % ("Ignore", "[1], containerName: main"),
    ),
    (
        "failure-policy",
        "job",
        "job.podFailurePolicy: {rules: [{action: Ignore}]}",
        "job.podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}",
    ),
    ("failure-policy", "job", f"{FAIL_JOB}; job.podReplacementPolicy: TerminatingOrFailed", ""),
    ("failure-policy", "job", "job.maxFailedIndexes: 1", "job.maxFailedIndexes: 2; job.backoffLimitPerIndex: 1"),
    (
        "failure-policy",
        "jobset",
        "job.completionMode: NonIndexed; job.backoffLimitPerIndex: 1",
        "job.completionMode: NonIndexed",
    ),
    ("failure-policy", "jobset", f"{IN_PLACE}; job.backoffLimit: 0", IN_PLACE),
    ("failure-policy", "jobset", f"{IN_PLACE}; job.podReplacementPolicy: null", ""),
    ("failure-policy", "jobset", f"{IN_PLACE}; job.parallelism: 1", ""),
    ("failure-policy", "jobset", RULE % "name: on-oom", RULE % "name: on_oom"),
    (
        "volume-claim",
        "jobset",
        f"spec.volumeClaimPolicies: [{{templates: [{CLAIM}]}}]",
        f"spec.volumeClaimPolicies: [{{templates: [{CLAIM}]}}]; {MOUNT}",
    ),
    (
        "volume-claim",
        "jobset",
        f"spec.volumeClaimPolicies: [{{templates: [{CLAIM}]}}]; {MOUNT}; pod.volumes: [{{name: data}}]",
        "",
    ),
    ("roles", "roles", "spec.roles.0.spec.replicas: 0", "spec.roles.0.spec.replicas: 0; spec.roles.1.spec.replicas: 0"),
    (
        "roles",
        "roles",
        "spec.roles.0.scaling: {mode: External}; spec.slices: 2",
        "spec.roles.0.scaling: {mode: External}",
    ),
    ("roles", "roles", "spec.placementPolicy: {type: ExclusiveSlice}", PLACED),
    ("roles", "roles", f"{PLACED}; spec.roles.0.metadata: {{annotations: {{{LWS}exclusive-topology: zone}}}}", ""),
    ("roles", "roles", f"spec.roles.0.{ROLLING}.partition: 1", f"spec.roles.0.{ROLLING}.partition: 0"),
    (
        "roles",
        "roles",
        "spec.roles.0.spec.networkConfig: {}",
        "spec.roles.0.spec.networkConfig: {subdomainPolicy: Shared}",
    ),
    ("subgroup-size", "roles", "shape.subGroupPolicy: {subGroupSize: 3}", "shape.subGroupPolicy: {subGroupSize: 2}"),
    ("subgroup-size", "lws", "shape.subGroupPolicy: {}", ""),
]
