# One vLLM server over two hosts of 8 GPUs, with what production needs. Leader and worker share the template.
# Create the token first: kubectl create secret generic huggingface --from-literal=token="$HF_TOKEN"
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: llm
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      spec:
        containers:
          - name: server
            image: lwsboot-vllm:0.2.0 # Built from images/vllm.Dockerfile.
            command: [lwsboot, run, --roll-call=on, --watchdog=on, --]
            args: [vllm, serve, Qwen/Qwen3-235B-A22B, -tp, "8", -pp, $(LWSBOOT_NUM_PODS)]
            env:
              - {name: HF_HOME, value: /models}
              - {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: huggingface, key: token}}}
            resources:
              limits: {nvidia.com/gpu: 8}
            # The budget for the start is 90 minutes: up to an hour for the other pod, and then the model's download.
            startupProbe:
              exec: &ready {command: [lwsboot, probe, ready, --serve-port, "8000", --path, /health]}
              periodSeconds: 10
              timeoutSeconds: 5
              failureThreshold: 540
            readinessProbe:
              exec: *ready
              timeoutSeconds: 5
            # The group is restarted if its requests have made no progress for five minutes.
            livenessProbe:
              exec: {command: [lwsboot, probe, live, --fail-on-stall]}
              timeoutSeconds: 10
            volumeMounts:
              - {name: models, mountPath: /models}
              - {name: shm, mountPath: /dev/shm}
        volumes:
          - {name: models, persistentVolumeClaim: {claimName: models}}
          - {name: shm, emptyDir: {medium: Memory}}
---
# The model cache. With it, a restart doesn't download the model again.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: models
spec:
  storageClassName: shared-files # Replace this with a class of your cluster that offers ReadWriteMany.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 600Gi}
---
# Workers turn ready too, so the selector picks the leaders.
apiVersion: v1
kind: Service
metadata:
  name: llm-api
spec:
  selector:
    leaderworkerset.sigs.k8s.io/name: llm
    leaderworkerset.sigs.k8s.io/worker-index: "0"
  ports:
    - {name: http, port: 8000}
