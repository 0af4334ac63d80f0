# A CPU leader in front of two TPU slices. Each slice is a JAX job of its own, in a node pool of its own.
# Replace the two images, route.py and serve.py with your own. Each image needs lwsboot: see docs/guides/image.md.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: slices
  annotations:
    leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology: cloud.google.com/gke-nodepool
spec:
  leaderWorkerTemplate:
    size: 5
    subGroupPolicy:
      subGroupSize: 2
      subGroupPolicyType: LeaderExcluded # Or the leader would have to fit into the first slice's pool.
    leaderTemplate:
      spec:
        containers:
          - name: router
            image: my-router:1
            command: [lwsboot, run, --framework, none, --wait, all, --, python, route.py, $(LWSBOOT_PEERS)]
    workerTemplate:
      spec:
        nodeSelector:
          cloud.google.com/gke-tpu-accelerator: tpu-v5-lite-podslice
          cloud.google.com/gke-tpu-topology: 2x4
        containers:
          - name: slice
            image: my-jax:1
            command: [lwsboot, run, --roll-call=on, --scope, subgroup, --framework, jax, --, python, serve.py]
            resources:
              limits: {google.com/tpu: 4}
            volumeMounts:
              - {name: podinfo, mountPath: /etc/podinfo}
        volumes:
          - name: podinfo
            downwardAPI:
              items:
                - {path: labels, fieldRef: {fieldPath: metadata.labels}}
                - {path: annotations, fieldRef: {fieldPath: metadata.annotations}}
