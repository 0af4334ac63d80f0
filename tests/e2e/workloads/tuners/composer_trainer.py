"""Trains one epoch with Composer's Trainer."""

import torch
from composer import Trainer
from composer.models import ComposerClassifier
from composer.utils import dist
from torch.utils.data import DataLoader, TensorDataset

data = TensorDataset(torch.randn(8, 2), torch.arange(8) % 2)
loader = DataLoader(data, batch_size=1, sampler=dist.get_sampler(data))
model = ComposerClassifier(torch.nn.Linear(2, 2), num_classes=2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
trainer = Trainer(model=model, train_dataloader=loader, optimizers=optimizer, max_duration="1ep", progress_bar=False)
trainer.fit()
print(f"RESULT rank={dist.get_global_rank()} steps={trainer.state.timestamp.batch.value}", flush=True)
