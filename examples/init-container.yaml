# Init container: the main image needs only a shell.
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
          image: my-tensorflow:1
          command: [sh, -c, ". /lwsboot/env.sh && exec python train.py"]
          volumeMounts:
            - {name: lwsboot, mountPath: /lwsboot, readOnly: true}
      volumes:
        - {name: lwsboot, emptyDir: {}}
