# One parameter server, a chief and two workers. Each replicatedJob's name is its TensorFlow role.
# It runs on CPUs as it stands.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: tf-ps
spec:
  successPolicy: {operator: All, targetReplicatedJobs: [chief]}
  replicatedJobs:
    - name: chief
      template:
        spec:
          completions: 1
          parallelism: 1
          template: &pod
            metadata:
              annotations:
                lwsboot/scope: jobset
                lwsboot/jobs: chief=1x1,ps=1x1,worker=2x1
                env.lwsboot/STEPS: "10" # Every pod gets this as a variable.
            spec:
              containers:
                - name: tensorflow
                  image: lwsboot-tensorflow:0.2.0 # Built from images/tensorflow.Dockerfile.
                  workingDir: /scripts
                  command: [lwsboot, run, --framework, tensorflow, --, python, train.py]
                  volumeMounts:
                    - {name: podinfo, mountPath: /etc/podinfo}
                    - {name: scripts, mountPath: /scripts}
              volumes:
                - {name: scripts, configMap: {name: tf-ps}}
                - name: podinfo
                  downwardAPI:
                    items:
                      - {path: labels, fieldRef: {fieldPath: metadata.labels}}
                      - {path: annotations, fieldRef: {fieldPath: metadata.annotations}}
    - name: ps
      template:
        spec: {completions: 1, parallelism: 1, template: *pod}
    - name: worker
      replicas: 2
      template:
        spec: {completions: 1, parallelism: 1, template: *pod}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tf-ps
data:
  train.py: |
    import os

    import tensorflow as tf

    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if resolver.task_type != "chief":
        tf.distribute.Server(resolver.cluster_spec(), resolver.task_type, resolver.task_id, protocol="grpc").join()

    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        count = tf.Variable(0, aggregation=tf.VariableAggregation.SUM)

    step = tf.function(lambda: strategy.run(lambda: count.assign_add(1, use_locking=True)))
    for _ in range(int(os.environ["STEPS"])):
        coordinator.schedule(step)
    coordinator.join()
    print(f"the workers have counted {count.numpy()} steps on {count.device}", flush=True)
