"""Each kind of parallel training reaches one process's loss, and the same weights every time."""

import unittest
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from ranks import DEVICE, on_ranks, place, same
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.functional import mse_loss

STEPS, BATCH, WIDTH, BLOCKS = 12, 24, 32, 4

# Computes the gradients for a whole batch, and returns this rank's term of its loss.
Step = Callable[[Any, Any], Any]
# Given the whole model, returns this rank's part of it.
Strategy = Callable[[Any], tuple[Any, Step]]


def train(strategy: Strategy) -> tuple[Any, list[Any]]:
    """Returns this rank's terms of the losses, and its final weights."""
    torch.manual_seed(0)
    blocks = [
        nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.Tanh(), nn.Linear(2 * WIDTH, WIDTH))
        for _ in range(BLOCKS)
    ]
    inputs = torch.randn(BATCH, WIDTH).to(DEVICE)
    part, step = strategy(nn.Sequential(*blocks).to(DEVICE))
    optimizer = torch.optim.SGD(part.parameters(), lr=1.0, momentum=0.9)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        losses.append(float(step(inputs, inputs.flip(1))))
        optimizer.step()
    weights = [p.to_local() if isinstance(p, DTensor) else p for p in part.parameters()]
    return torch.tensor(losses), weights


def on_share(model: Any, share: int, shares: int, terms: int) -> tuple[Any, Step]:
    def step(inputs: Any, targets: Any) -> Any:
        loss = mse_loss(model(inputs.chunk(shares)[share]), targets.chunk(shares)[share])
        loss.backward()
        return loss.detach() / terms

    return model, step


def ddp(model: Any) -> tuple[Any, Step]:
    rank, size = place()
    return on_share(
        nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.02), rank, size, size
    )


def shard(model: Any, mesh: Any) -> tuple[Any, Step]:
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    return on_share(model, mesh.get_local_rank(), mesh.size(), dist.get_world_size())


def fsdp(model: Any) -> tuple[Any, Step]:
    return shard(model, init_device_mesh(DEVICE, (dist.get_world_size(),)))


def fsdp_and_tensor_parallel(model: Any) -> tuple[Any, Step]:
    shape = (dist.get_world_size() // 2, 2)
    mesh = init_device_mesh(DEVICE, shape, mesh_dim_names=("data", "tensor"))
    for block in model:
        parallelize_module(block, mesh["tensor"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
    return shard(model, mesh["data"])


def pipeline(model: Any) -> tuple[Any, Step]:
    rank, size = place()
    part = model[rank * BLOCKS // size : (rank + 1) * BLOCKS // size]
    stage = PipelineStage(part, rank, size, next(part.parameters()).device)
    schedule = Schedule1F1B(stage, n_microbatches=6, loss_fn=mse_loss)

    def step(inputs: Any, targets: Any) -> Any:
        losses: list[Any] = []
        schedule.step(*([inputs] if stage.is_first else []), target=targets, losses=losses)
        return torch.stack(losses).detach().mean() if stage.is_last else 0

    return part, step


class TrainingTest(unittest.TestCase):
    def check(self, strategy: Strategy) -> None:
        expected, _ = train(lambda model: on_share(model, 0, 1, 1))
        self.assertLess(expected[-1], 0.9 * expected[0])
        losses, weights = train(strategy)
        same(train(strategy), (losses, weights))
        dist.all_reduce(losses)
        torch.testing.assert_close(losses, expected, rtol=1e-4, atol=0)

    @on_ranks(3)
    def test_ddp(self) -> None:
        self.check(ddp)

    @on_ranks(3)
    def test_fsdp(self) -> None:
        self.check(fsdp)

    @on_ranks(4)
    def test_two_dimensional_mesh(self) -> None:
        self.check(fsdp_and_tensor_parallel)

    @on_ranks(4)
    def test_pipeline(self) -> None:
        self.check(pipeline)
