apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: llm
spec:
  startupPolicy: LeaderReady
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        containers:
          - name: server
            image: lwsboot-vllm:0.2.0
            command: [lwsboot, run, --, vllm, serve, my-model, -tp, "8"]
            resources:
              limits: {nvidia.com/gpu: 8}
            readinessProbe:
              exec: {command: [lwsboot, probe, ready]}
            volumeMounts:
              - {name: shm, mountPath: /dev/shm}
        volumes:
          - {name: shm, emptyDir: {medium: Memory}}
