# One torchrun job over three nodes. `plan` and `inject` need the runtime in the same files.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: torch
spec:
  mlPolicy:
    torch: {}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              backoffLimit: 0
              template:
                spec:
                  restartPolicy: Never
                  containers:
                    - name: node
                      image: my-pytorch:1 # Replace this with an image that has lwsboot and your train.py.
                      volumeMounts:
                        - {name: shm, mountPath: /dev/shm}
                  volumes:
                    - {name: shm, emptyDir: {medium: Memory}}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: finetune
spec:
  runtimeRef: {kind: TrainingRuntime, name: torch}
  trainer:
    numNodes: 3
    command: [lwsboot, run, --roll-call=on, --, torchrun, train.py]
    resourcesPerNode:
      limits: {nvidia.com/gpu: 8}
