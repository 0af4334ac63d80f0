# A job that knows nothing of lwsboot, in an image that lacks it. As it stands, each pod would train alone:
#   lwsboot inject examples/before-inject.yaml --image lwsboot:0.2.0 | kubectl apply -f -
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  annotations:
    lint.lwsboot/ignore: runs-alone,no-subdomain # `inject` fixes both.
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: pytorch/pytorch:latest
          workingDir: /scripts
          command: [torchrun, --nproc-per-node, "2", train.py]
          volumeMounts:
            - {name: scripts, mountPath: /scripts}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: scripts, configMap: {name: finetune}}
        - {name: shm, emptyDir: {medium: Memory}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: finetune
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
