# Sixteen data-parallel replicas over two hosts, behind the leader's API server.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: moe
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        containers:
          - name: server
            image: lwsboot-vllm:0.2.0 # Built from images/vllm.Dockerfile.
            command: [lwsboot, run, --roll-call=on, --, vllm, serve, Qwen/Qwen3-30B-A3B, -dp, "16", --enable-expert-parallel]
            resources:
              limits: {nvidia.com/gpu: 8}
            readinessProbe:
              exec: {command: [lwsboot, probe, ready, --serve-port, "8000", --path, /health]}
              timeoutSeconds: 5
            volumeMounts:
              - {name: shm, mountPath: /dev/shm}
        volumes:
          - {name: shm, emptyDir: {medium: Memory}}
---
# Workers turn ready too, so the selector picks the leaders.
apiVersion: v1
kind: Service
metadata:
  name: moe-api
spec:
  selector:
    leaderworkerset.sigs.k8s.io/name: moe
    leaderworkerset.sigs.k8s.io/worker-index: "0"
  ports:
    - {name: http, port: 8000}
