# lwsboot as an init container, in front of TensorFlow's own image. The main container needs only a shell.
apiVersion: v1
kind: Service
metadata:
  name: tf-init
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: tf-init}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tf-init
spec:
  replicas: 2
  serviceName: tf-init
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: tf-init}
  template:
    metadata:
      labels: {app: tf-init}
    spec:
      initContainers:
        - name: lwsboot
          image: lwsboot:0.2.0
          command: [lwsboot, init, --out, /lwsboot, --size, "2", --framework, tensorflow]
          volumeMounts:
            - {name: lwsboot, mountPath: /lwsboot}
      containers:
        - name: trainer
          image: tensorflow/tensorflow:2.22.0
          workingDir: /scripts
          command: [sh, -c, ". /lwsboot/env.sh && exec python train.py"]
          volumeMounts:
            - {name: lwsboot, mountPath: /lwsboot, readOnly: true}
            - {name: scripts, mountPath: /scripts}
      volumes:
        - {name: lwsboot, emptyDir: {}}
        - {name: scripts, configMap: {name: tf-init}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tf-init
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
