# One SGLang server over two hosts. Build the image from images/pytorch.Dockerfile with BASE=lmsysorg/sglang.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: sgl
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        containers:
          - name: server
            image: lwsboot-sglang:0.2.0
            command: [lwsboot, run, --roll-call=on, --, python3, -m, sglang.launch_server]
            args: [--model-path, Qwen/Qwen3-235B-A22B, --tp-size, "16", --host, 0.0.0.0]
            resources:
              limits: {nvidia.com/gpu: 8}
            readinessProbe:
              exec: {command: [lwsboot, probe, ready, --serve-port, "30000", --path, /health]}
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
  name: sgl-api
spec:
  selector:
    leaderworkerset.sigs.k8s.io/name: sgl
    leaderworkerset.sigs.k8s.io/worker-index: "0"
  ports:
    - {name: http, port: 30000}
