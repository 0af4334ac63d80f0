# One torchrun job over a master and two workers. The operator's variables tell lwsboot all that it needs.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: pretrain
spec:
  nprocPerNode: "8"
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template: &pod
        spec:
          containers:
            - name: pytorch # The operator insists on this name.
              image: my-pytorch:1 # Replace this with an image that has lwsboot and your train.py.
              command: [lwsboot, run, --roll-call=on, --, torchrun, train.py]
              resources:
                limits: {nvidia.com/gpu: 8}
              volumeMounts:
                - {name: shm, mountPath: /dev/shm}
          volumes:
            - {name: shm, emptyDir: {medium: Memory}}
    Worker:
      replicas: 2
      restartPolicy: Never
      template: *pod
