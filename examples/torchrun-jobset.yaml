# One torchrun job over two Jobs of two pods. It runs on CPUs as it stands.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: pretrain
spec:
  failurePolicy: {maxRestarts: 3}
  replicatedJobs:
    - name: node
      replicas: 2
      template:
        spec:
          completions: 2
          parallelism: 2
          backoffLimit: 0
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: trainer
                  image: lwsboot-pytorch:0.2.0 # Built from images/pytorch.Dockerfile.
                  workingDir: /scripts
                  # For GPUs, add a limit for nvidia.com/gpu, and give the same number as --nproc-per-node.
                  command: [lwsboot, run, --roll-call=on, --size, "4", --, torchrun, --nproc-per-node, "1", train.py]
                  volumeMounts:
                    - {name: podinfo, mountPath: /etc/podinfo}
                    - {name: scripts, mountPath: /scripts}
                    - {name: shm, mountPath: /dev/shm}
              volumes:
                - {name: scripts, configMap: {name: pretrain}}
                - {name: shm, emptyDir: {medium: Memory}}
                - name: podinfo
                  downwardAPI:
                    items:
                      - {path: labels, fieldRef: {fieldPath: metadata.labels}}
                      - {path: annotations, fieldRef: {fieldPath: metadata.annotations}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pretrain
data:
  train.py: |
    import os

    import torch
    import torch.distributed as dist

    dist.init_process_group()
    rank = dist.get_rank()
    device = "cpu"
    if torch.cuda.is_available():
        device = f"cuda:{os.environ['LOCAL_RANK']}"

    # Each rank has another target. The weight ends at their mean only if the ranks combine their gradients.
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False, device=device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.25)
    for step in range(20):
        optimizer.zero_grad()
        (model(torch.ones(1, device=device)) - rank).square().backward()
        optimizer.step()
    print(f"rank {rank} of {dist.get_world_size()} has learnt the weight {model.module.weight.item():.2f}", flush=True)
    dist.barrier()
    dist.destroy_process_group()
