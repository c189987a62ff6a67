"""Training with sharded weights: torchrun --nproc-per-node 4 fsdp.py"""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

dist.init_process_group("sccl")
device = torch.device("cpu")
if torch.cuda.is_available():
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.cuda.set_device(device)

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(32, 256), nn.ReLU(), nn.Linear(256, 1))
mesh = init_device_mesh(device.type, (dist.get_world_size(),))
for module in (model[0], model[2], model):
    fully_shard(module, mesh=mesh)
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)

torch.manual_seed(1 + dist.get_rank())  # Each rank draws its own data.
losses = torch.zeros(100, device=device)
for step in range(len(losses)):
    inputs = torch.randn(64, 32, device=device)
    loss = nn.functional.mse_loss(model(inputs), inputs[:, :4].sum(1, keepdim=True))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses[step] = loss.detach()

dist.all_reduce(losses, dist.ReduceOp.AVG)
if dist.get_rank() == 0:
    print(f"The loss went from {losses[0]:.3f} to {losses[-1]:.3f}")
dist.destroy_process_group()
