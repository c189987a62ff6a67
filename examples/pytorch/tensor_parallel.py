"""Inference with each layer split over the ranks: torchrun --nproc-per-node 4 tensor_parallel.py"""

import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

dist.init_process_group("sccl")
device = torch.device("cpu")
if torch.cuda.is_available():
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.cuda.set_device(device)

torch.manual_seed(0)
width = 64 * dist.get_world_size()
blocks = [nn.Sequential(nn.Linear(64, width), nn.GELU(), nn.Linear(width, 64)) for _ in range(4)]
model = nn.Sequential(*blocks).to(device).requires_grad_(False)
inputs = torch.randn(8, 64).to(device)
expected = model(inputs)

# A block then ends with one all-reduce.
mesh = init_device_mesh(device.type, (dist.get_world_size(),))
for block in blocks:
    parallelize_module(block, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
with torch.no_grad():
    error = (model(inputs) - expected).abs().max()

if dist.get_rank() == 0:
    print(f"The split model differs from the whole one by {error:.1e}")
dist.destroy_process_group()
