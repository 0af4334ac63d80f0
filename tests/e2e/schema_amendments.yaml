# What schemas.py can't learn from the cluster's schemas. Run `make fields` after changing this file.
# A field is written TYPE.FIELD, with the names of lwsboot/tools/manifest/admission/field_types.json.

# A CRD has no named types, so this says which of its objects are copies of which type. For a list or a map, it is the
# type of the entries. Without a line here, an object gets a type of its own, named by its path.
copies:
  LeaderWorkerSetSpec.leaderWorkerTemplate.leaderTemplate: PodTemplateSpec
  LeaderWorkerSetSpec.leaderWorkerTemplate.workerTemplate: PodTemplateSpec
  LeaderWorkerSetSpec.leaderWorkerTemplate.volumeClaimTemplates: PersistentVolumeClaim
  LeaderWorkerSetSpec.leaderWorkerTemplate.persistentVolumeClaimRetentionPolicy:
    StatefulSetPersistentVolumeClaimRetentionPolicy
  DisaggregatedSetSpec.roles.metadata: ObjectMeta
  DisaggregatedSetSpec.roles.spec: LeaderWorkerSetSpec
  JobSetSpec.replicatedJobs.template: JobTemplateSpec
  JobSetSpec.volumeClaimPolicies.templates: PersistentVolumeClaim
  PyTorchJobSpec.pytorchReplicaSpecs: ReplicaSpec
  TFJobSpec.tfReplicaSpecs: ReplicaSpec
  MPIJobSpec.mpiReplicaSpecs: ReplicaSpec
  ReplicaSpec.template: PodTemplateSpec
  PyTorchJobSpec.runPolicy: RunPolicy
  TFJobSpec.runPolicy: RunPolicy
  MPIJobSpec.runPolicy: RunPolicy
  TrainJobSpec.trainer.env: EnvVar
  TrainJobSpec.trainer.resourcesPerNode: ResourceRequirements
  TrainJobSpec.initializer.dataset.env: EnvVar
  TrainJobSpec.initializer.model.env: EnvVar
  ClusterTrainingRuntimeSpec.template.metadata: ObjectMeta
  ClusterTrainingRuntimeSpec.template.spec: JobSetSpec

# Each amendment either has fields to `add` to types, or rules to `set` on `fields`. In `set`, a null removes a rule, a
# `type` replaces the whole field, and `choices: published` takes the enum from Kubernetes' OpenAPI.
amendments:
  # --- Other releases than the installed ones ---

  - reason: LWS has these fields after 0.10.
    add:
      LeaderWorkerSetSpec: {groupIdentity: {type: any}, scheduling: {type: any}}
      LeaderWorkerSetSpec.leaderWorkerTemplate: {maxGroupRestarts: {type: any}, restartBackoff: {type: any}}

  - reason: Trainer 2.0 and 2.1 have these fields.
    add:
      TrainJobSpec:
        annotations: {type: any}
        labels: {type: any}
        podSpecOverrides: {type: any}
        podTemplateOverrides: {type: any}

  - reason: Earlier releases of Trainer also take a word such as `auto`.
    set: {type: number or text}
    fields: [TrainJobSpec.trainer.numProcPerNode]

  - reason: Earlier releases of Trainer are planned too, and may not limit the length of these lists.
    set: {most: null}
    fields:
      - TrainJobSpec.trainer.args
      - TrainJobSpec.trainer.command
      - TrainJobSpec.trainer.env
      - TrainJobSpec.initializer.dataset.env
      - TrainJobSpec.initializer.model.env

  # --- Parts that are left unchecked ---

  - reason: These are young APIs, whose fields differ from one release to the next.
    set: {type: any}
    fields:
      - JobSpec.scheduling
      - JobSetSpec.scheduling
      - TrainJobSpec.runtimePatches
      - ClusterTrainingRuntimeSpec.mlPolicy
      - ClusterTrainingRuntimeSpec.scheduling

  - reason: The cluster writes these, and a manifest has them only if it was exported.
    set: {type: any}
    fields:
      - ObjectMeta.managedFields
      - ObjectMeta.ownerReferences
      - PersistentVolumeClaim.status
      - PodSpec.ephemeralContainers

  - reason: The hint for a stray `name` in a pod's spec would say that it belongs under one of these.
    set: {type: any}
    fields: [PodSpec.os, PodSpec.workloadRef]

  - reason: These volumes are rare or removed, and the hints for misplaced fields such as `path` would name them.
    set: {type: any}
    fields: [
      Volume.awsElasticBlockStore, Volume.azureDisk, Volume.azureFile, Volume.cephfs, Volume.cinder, Volume.fc,
      Volume.flexVolume, Volume.flocker, Volume.gcePersistentDisk, Volume.gitRepo, Volume.glusterfs, Volume.iscsi,
      Volume.photonPersistentDisk, Volume.portworxVolume, Volume.quobyte, Volume.rbd, Volume.scaleIO, Volume.storageos,
      Volume.vsphereVolume,
    ]

  # --- Hints ---

  - reason: A misplaced `port` or `readOnly` most likely belongs under these, and not under grpc or csi.
    set: {common: true}
    fields: [Probe.httpGet, Volume.persistentVolumeClaim]

  # --- What webhooks fill in ---

  - reason: A mutating webhook fills these in. DisaggregatedSet has none, so its module checks subdomainPolicy itself.
    set: {required: null}
    fields:
      - LeaderWorkerSetSpec.networkConfig.subdomainPolicy
      - JobSetSpec.failurePolicy.rules.name

  # --- What is validated in Go, by the API server, a webhook or a controller, and so is in no CRD's schema ---

  - reason: The API server refuses the zero value of these. It accepts that of some others that OpenAPI calls required.
    set: {required: true}
    fields:
      - ConfigMapKeySelector.key
      - Container.name
      - ContainerPort.containerPort
      - DownwardAPIVolumeFile.path
      - EnvVar.name
      - GRPCAction.port
      - HTTPGetAction.port
      - HostAlias.ip
      - HostPathVolumeSource.path
      - JobSpec.template
      - LabelSelectorRequirement.key
      - LabelSelectorRequirement.operator
      - NodeSelector.nodeSelectorTerms
      - NodeSelectorRequirement.key
      - NodeSelectorRequirement.operator
      - ObjectFieldSelector.fieldPath
      - PersistentVolumeClaimVolumeSource.claimName
      - PodAffinityTerm.topologyKey
      - PodFailurePolicy.rules
      - PodFailurePolicyOnExitCodesRequirement.operator
      - PodFailurePolicyOnExitCodesRequirement.values
      - PodFailurePolicyOnPodConditionsPattern.type
      - PodFailurePolicyRule.action
      - PodSchedulingGate.name
      - PodSpec.containers
      - PreferredSchedulingTerm.preference
      - PreferredSchedulingTerm.weight
      - SecretKeySelector.key
      - StatefulSetSpec.template
      - TCPSocketAction.port
      - Volume.name
      - VolumeMount.mountPath
      - VolumeMount.name
      - WeightedPodAffinityTerm.podAffinityTerm
      - WeightedPodAffinityTerm.weight

  - reason: These enums are settled. Others, such as a toleration's operator, grow in releases after the test cluster's.
    set: {choices: published}
    fields:
      - Container.imagePullPolicy
      - Container.terminationMessagePolicy
      - ContainerPort.protocol
      - HTTPGetAction.scheme
      - JobSpec.completionMode
      - JobSpec.podReplacementPolicy
      - PodFailurePolicyOnExitCodesRequirement.operator
      - PodFailurePolicyRule.action
      - PodSpec.dnsPolicy
      - PodSpec.restartPolicy
      - StatefulSetSpec.podManagementPolicy
      - Toleration.effect

  - reason: Kubernetes publishes no enum for a condition's status.
    set: {choices: ["True", "False", Unknown]}
    fields: [PodFailurePolicyOnPodConditionsPattern.status]

  - reason: Kubernetes publishes no enum for a retention policy.
    set: {choices: [Retain, Delete]}
    fields:
      - StatefulSetPersistentVolumeClaimRetentionPolicy.whenDeleted
      - StatefulSetPersistentVolumeClaimRetentionPolicy.whenScaled

  - reason: JobSet's webhook knows only these reasons.
    set:
      items:
        type: text
        choices: [BackoffLimitExceeded, DeadlineExceeded, FailedIndexes, MaxFailedIndexesExceeded, PodFailurePolicy]
    fields: [JobSetSpec.failurePolicy.rules.onJobFailureReasons]

  - reason: Kubeflow's controllers know only these policies.
    set: {choices: [Always, OnFailure, Never, ExitCode]}
    fields: [ReplicaSpec.restartPolicy]

  - reason: Built-in kinds refuse equal keys in these lists too. In the others, only a CRD's schema does.
    set: {only_custom: false}
    fields:
      - Container.volumeMounts
      - PodSpec.containers
      - PodSpec.initContainers
      - PodSpec.schedulingGates
      - PodSpec.volumes

  - reason: The API server limits the rules of a Job.
    set: {most: 20}
    fields: [PodFailurePolicy.rules]

  - reason: The API server wants at least one exit code.
    set: {fewest: 1}
    fields: [PodFailurePolicyOnExitCodesRequirement.values]

  - reason: A count, a duration or an ID can't be negative.
    set: {low: 0, high: 2147483647}
    fields:
      - JobSetSpec.coordinator.jobIndex
      - JobSetSpec.coordinator.podIndex
      - JobSpec.backoffLimit
      - JobSpec.backoffLimitPerIndex
      - JobSpec.completions
      - JobSpec.maxFailedIndexes
      - JobSpec.parallelism
      - JobSpec.ttlSecondsAfterFinished
      - LeaderWorkerSetSpec.rolloutStrategy.rollingUpdateConfiguration.partition
      - MPIJobSpec.slotsPerWorker
      - PodSecurityContext.fsGroup
      - PodSecurityContext.runAsGroup
      - PodSecurityContext.runAsUser
      - Probe.failureThreshold
      - Probe.initialDelaySeconds
      - Probe.periodSeconds
      - Probe.successThreshold
      - Probe.terminationGracePeriodSeconds
      - Probe.timeoutSeconds
      - PyTorchJobSpec.elasticPolicy.maxReplicas
      - PyTorchJobSpec.elasticPolicy.maxRestarts
      - PyTorchJobSpec.elasticPolicy.minReplicas
      - PyTorchJobSpec.elasticPolicy.nProcPerNode
      - PyTorchJobSpec.elasticPolicy.rdzvPort
      - ReplicaSpec.replicas
      - RunPolicy.schedulingPolicy.minAvailable
      - RunPolicy.schedulingPolicy.scheduleTimeoutSeconds
      - SecurityContext.runAsGroup
      - SecurityContext.runAsUser
      - StatefulSetOrdinals.start
      - StatefulSetSpec.minReadySeconds
      - StatefulSetSpec.replicas

  - reason: A Job's deadline can't be negative, and has 64 bits.
    set: {low: 0, high: 9223372036854775807}
    fields: [JobSpec.activeDeadlineSeconds]

  - reason: LWS's webhook wants at least one pod in a group.
    set: {low: 1, high: 2147483647}
    fields: [LeaderWorkerSetSpec.leaderWorkerTemplate.size]

  - reason: These are port numbers.
    set: {low: 1, high: 65535}
    fields: [ContainerPort.containerPort, GRPCAction.port]

  - reason: This is a port number, or 0 for none.
    set: {low: 0, high: 65535}
    fields: [ContainerPort.hostPort]

  - reason: The API server limits the weight of a preference.
    set: {low: 1, high: 100}
    fields: [PreferredSchedulingTerm.weight, WeightedPodAffinityTerm.weight]

  # --- Kinds without a schema ---

  - reason: The test cluster has only a stand-in for Volcano's CRD, without fields.
    add:
      VolcanoJobSpec:
        maxRetry: &count {type: number, low: 0, high: 2147483647}
        minAvailable: *count
        minSuccess: *count
        networkTopology: {type: any}
        plugins: {type: map, items: {type: list, items: {type: text}}}
        policies: {type: list, items: {type: VolcanoPolicy}}
        priorityClassName: {type: text}
        queue: {type: text}
        runningEstimate: {type: text}
        schedulerName: {type: text}
        tasks: {type: list, items: {type: VolcanoTask}}
        ttlSecondsAfterFinished: *count
        volumes: {type: any}
      VolcanoTask:
        dependsOn: {type: VolcanoTask.dependsOn}
        maxRetry: *count
        minAvailable: *count
        name: {type: text}
        partitionPolicy: {type: any}
        policies: {type: list, items: {type: VolcanoPolicy}}
        replicas: *count
        template: {type: PodTemplateSpec}
        topologyPolicy: {type: text}
      VolcanoTask.dependsOn:
        iteration: {type: text, choices: [any, all]}
        name: {type: list, items: {type: text}}
      VolcanoPolicy:
        action: {type: text}
        event: {type: text}
        events: {type: list, items: {type: text}}
        exitCode: {type: number}
        timeout: {type: text}
