# One torchrun job over two tasks. The svc plugin gives the pods their names, and tells each of the others.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: gang
spec:
  schedulerName: volcano
  plugins:
    svc: ["--publish-not-ready-addresses=true"]
  policies:
    - {event: PodFailed, action: RestartJob}
  tasks:
    - name: master
      replicas: 1
      template: &pod
        spec:
          restartPolicy: Never
          containers:
            - name: trainer
              image: my-pytorch:1 # Replace this with an image that has lwsboot and your train.py.
              command: [lwsboot, run, --roll-call=on, --, torchrun, --nproc-per-node, "8", train.py]
              resources:
                limits: {nvidia.com/gpu: 8}
              volumeMounts:
                - {name: shm, mountPath: /dev/shm}
          volumes:
            - {name: shm, emptyDir: {medium: Memory}}
    - name: worker
      replicas: 2
      template: *pod
