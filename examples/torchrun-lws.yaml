# Two copies of a server that torchrun starts over three hosts. Each group has a headless Service of its own.
# It runs on CPUs as it stands.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: shards
spec:
  replicas: 2
  networkConfig: {subdomainPolicy: UniquePerReplica}
  leaderWorkerTemplate:
    size: 3
    workerTemplate:
      spec:
        containers:
          - name: server
            image: lwsboot-pytorch:0.2.0 # Built from images/pytorch.Dockerfile.
            workingDir: /scripts
            # For GPUs, add a limit for nvidia.com/gpu, and give the same number as --nproc-per-node.
            command: [lwsboot, run, --roll-call=on, --, torchrun, --nproc-per-node, "1", serve.py]
            volumeMounts:
              - {name: scripts, mountPath: /scripts}
              - {name: shm, mountPath: /dev/shm}
        volumes:
          - {name: scripts, configMap: {name: shards}}
          - {name: shm, emptyDir: {medium: Memory}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shards
data:
  serve.py: |
    import signal

    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    total = torch.tensor(dist.get_rank() + 1)
    dist.all_reduce(total)
    print(f"rank {dist.get_rank()} of {dist.get_world_size()} has the sum {total.item()}", flush=True)
    signal.pause()  # A real server would take requests here.
