# Gang scheduling. The LWS controller must have Volcano as its scheduler provider.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: gang
  annotations: # On the set: only from here do they reach the PodGroup.
    scheduling.volcano.sh/queue-name: inference
    volcano.sh/sla-waiting-time: 10m
    volcano.sh/preemptable: "false"
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 4
    workerTemplate:
      spec:
        schedulerName: volcano
        containers:
          - name: server
            image: lwsboot-vllm:0.2.0 # Built from images/vllm.Dockerfile.
            args: [Qwen/Qwen3-235B-A22B, -tp, "4", -pp, $(LWSBOOT_NUM_PODS)]
            env:
              - {name: LWSBOOT_ROLL_CALL, value: "on"}
            resources:
              limits: {nvidia.com/gpu: 4}
            volumeMounts:
              - {name: podinfo, mountPath: /etc/podinfo}
              - {name: shm, mountPath: /dev/shm}
        volumes:
          - name: podinfo
            downwardAPI:
              items:
                - {path: labels, fieldRef: {fieldPath: metadata.labels}}
                - {path: annotations, fieldRef: {fieldPath: metadata.annotations}}
          - {name: shm, emptyDir: {medium: Memory}}
