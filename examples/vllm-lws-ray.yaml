# vLLM on Ray: the leader starts the head, and the worker joins it. The image must have Ray installed.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: llm-ray
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        containers:
          - name: server
            image: lwsboot-vllm:0.2.0 # Built from images/vllm.Dockerfile.
            command: [lwsboot, run, --roll-call=on, --, vllm, serve, Qwen/Qwen3-235B-A22B]
            args: [-tp, "8", -pp, $(LWSBOOT_NUM_PODS), --distributed-executor-backend, ray]
            env: # kubectl create secret generic ray --from-literal=token="$(openssl rand -hex 32)"
              - {name: RAY_AUTH_TOKEN, valueFrom: {secretKeyRef: {name: ray, key: token}}}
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
  name: llm-ray-api
spec:
  selector:
    leaderworkerset.sigs.k8s.io/name: llm-ray
    leaderworkerset.sigs.k8s.io/worker-index: "0"
  ports:
    - {name: http, port: 8000}
