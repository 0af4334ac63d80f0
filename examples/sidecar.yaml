# lwsboot as a native sidecar. It holds the main container back until every peer has a name, and then keeps group.json
# current.
apiVersion: v1
kind: Service
metadata:
  name: ring
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: ring}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ring
spec:
  replicas: 2
  serviceName: ring
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: ring}
  template:
    metadata:
      labels: {app: ring}
    spec:
      initContainers:
        - name: lwsboot
          image: lwsboot:0.2.0
          restartPolicy: Always
          command: [lwsboot, sidecar, --out, /lwsboot, --size, "2", --wait, all, --timeout, 30m]
          ports:
            - {name: metrics, containerPort: 9901}
          startupProbe:
            httpGet: {path: /startupz, port: metrics}
            periodSeconds: 1
            failureThreshold: 1900 # Longer than the timeout, so that lwsboot gets to say why.
          volumeMounts:
            - {name: lwsboot, mountPath: /lwsboot}
      containers:
        - name: node
          image: busybox:1.37 # Replace this image and its command with a program that reads the file.
          command: [sh, -c, "while cat /lwsboot/group.json; do sleep 60; done"]
          volumeMounts:
            - {name: lwsboot, mountPath: /lwsboot, readOnly: true}
      volumes:
        - {name: lwsboot, emptyDir: {}}
