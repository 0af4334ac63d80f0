import torch
from lightning.fabric import Fabric

fabric = Fabric(accelerator="cpu", devices=2, strategy="ddp")
fabric.launch()
total = fabric.all_reduce(torch.tensor(fabric.global_rank + 1), reduce_op="sum")
print(f"RESULT rank={fabric.global_rank} world={fabric.world_size} sum={int(total)}", flush=True)
fabric.barrier()
