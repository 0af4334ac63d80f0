# MultiWorkerMirroredStrategy on two pods, which runs on CPUs as it stands. A pod can't see `replicas`, so it gets --size.
apiVersion: v1
kind: Service
metadata:
  name: tf
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: tf}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tf
spec:
  replicas: 2
  serviceName: tf
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: tf}
  template:
    metadata:
      labels: {app: tf}
    spec:
      containers:
        - name: trainer
          image: lwsboot-tensorflow:0.2.0 # Built from images/tensorflow.Dockerfile.
          workingDir: /scripts
          command: [lwsboot, run, --roll-call=on, --size, "2", --framework, tensorflow, --, python, train.py]
          volumeMounts:
            - {name: scripts, mountPath: /scripts}
      volumes:
        - {name: scripts, configMap: {name: tf}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tf
data:
  train.py: |
    import signal

    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    index = strategy.cluster_resolver.task_id
    with strategy.scope():
        weight = tf.Variable(0.0, aggregation=tf.VariableAggregation.MEAN)

    # Each worker has another target. The weight ends at their mean only if the workers combine their gradients.
    def step():
        with tf.GradientTape() as tape:
            loss = (weight - index) ** 2
        weight.assign_sub(0.25 * tape.gradient(loss, weight))

    train = tf.function(lambda: strategy.run(step))
    for _ in range(20):
        train()
    print(f"worker {index} has learnt the weight {weight.numpy():.2f}", flush=True)
    signal.pause()  # A StatefulSet would restart a container that ends.
