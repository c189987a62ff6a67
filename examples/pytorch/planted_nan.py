"""Training that goes wrong twice, for docs/finding-a-nan.md.

torchrun --nproc-per-node 4 planted_nan.py
"""

import torch
import torch.distributed as dist
from torch import nn

import sccl.probe

dist.init_process_group("sccl")
rank = dist.get_rank()

torch.manual_seed(0)
layers = nn.Sequential(
    nn.Linear(32, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 1)
)
model = nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=0.001)
optimizer = torch.optim.Adam(model.parameters())
sccl.probe.attach(optimizer)

torch.manual_seed(1 + rank)
for step in range(20):
    inputs = torch.randn(64, 32)
    targets = inputs[:, :4].sum(1, keepdim=True)
    if (step, rank) == (6, 1):
        targets *= 100  # A batch in the wrong unit.
    if (step, rank) == (15, 2):
        targets[5] = torch.nan  # A missing label.
    loss = nn.functional.mse_loss(model(inputs), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

if rank == 0:
    print(f"The loss is {loss.item():.3f}")
dist.destroy_process_group()
