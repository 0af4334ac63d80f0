"""Arguments: the devices in each pod, and optionally the number of nodes."""

import os
import sys

import lightning
import torch


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def training_step(self, batch):
        rank, world = self.global_rank, self.trainer.world_size
        assert int(os.environ.get("RANK", rank)) == rank, "RANK is not this process's rank"
        total = self.trainer.strategy.reduce(torch.tensor(rank + 1), reduce_op="sum")
        print(f"RESULT rank={rank} world={world} sum={int(total)}", flush=True)
        return self.layer(batch).sum()


sizes = dict(zip(("devices", "num_nodes"), map(int, sys.argv[1:]), strict=False))
trainer = lightning.Trainer(accelerator="cpu", max_steps=1, barebones=True, **sizes)
trainer.fit(Module(), torch.utils.data.DataLoader(torch.ones(8, 1)))
