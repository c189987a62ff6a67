"""Runs a test's body on several ranks, forked from this process, which has imported torch."""

import functools
import multiprocessing
import os
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from sccl.torch import _adapter

# With TEST_DEVICE=cuda, ranks take the GPUs in turn.
DEVICE = os.environ.get("TEST_DEVICE", "cpu")
PATIENCE_SECONDS = 90

Test = TypeVar("Test")


def join(rank: int, size: int, folder: str, **options: Any) -> None:
    torch.set_num_threads(1)
    if DEVICE != "cpu":
        torch.cuda.set_device(rank % torch.cuda.device_count())
    options.setdefault("timeout", timedelta(seconds=PATIENCE_SECONDS / 2))
    dist.init_process_group("sccl", f"file://{folder}/store", rank=rank, world_size=size, **options)


def run_rank(body: Callable[[], None], rank: int, size: int, folder: str, options: Any) -> None:
    try:
        os.environ |= {"SCCL_DEBUG_LEVEL": "NONE", "SCCL_RECORD_DIR": "off"}
        join(rank, size, folder, **options)
        body()
        if dist.is_initialized():
            dist.destroy_process_group()
    except BaseException:
        Path(folder, f"error{rank}").write_text(f"rank {rank} of {size}: {traceback.format_exc()}")


def run(size: int, body: Callable[[], None], killed: Sequence[int] = (), **options: Any) -> None:
    _adapter.load()
    with tempfile.TemporaryDirectory() as folder:
        fork = multiprocessing.get_context("fork")
        ranks = [
            fork.Process(target=run_rank, args=(body, rank, size, folder, options))
            for rank in range(size)
        ]
        for process in ranks:
            process.start()
        deadline = time.monotonic() + PATIENCE_SECONDS
        for process in ranks:
            process.join(max(0, deadline - time.monotonic()))
        endings = [process.exitcode for process in ranks]
        for process in ranks:
            process.kill()
        # The first error is the cause of the others.
        errors = sorted(Path(folder).glob("error*"), key=lambda path: path.stat().st_mtime_ns)
        expected = [-9 if rank in killed else 0 for rank in range(size)]
        if errors or endings != expected:
            raise AssertionError(errors[0].read_text() if errors else f"exit codes {endings}")


def on_ranks(
    *sizes: int, **options: Any
) -> Callable[[Callable[[Test], None]], Callable[[Test], None]]:
    """Makes a test run in a job of each size. `options` are those of `run`."""

    def decorate(body: Callable[[Test], None]) -> Callable[[Test], None]:
        @functools.wraps(body)
        def test(self: Test) -> None:
            for size in sizes:
                run(size, functools.partial(body, self), **options)

        return test

    return decorate


def place() -> tuple[int, int]:
    return dist.get_rank(), dist.get_world_size()


def sample(seed: int, *shape: int, dtype: Any = torch.float32) -> Any:
    """The same small whole numbers on every rank, whose sums and products are exact."""
    generator = torch.Generator().manual_seed(seed)
    values = torch.randint(0, 4, (*shape, 2), generator=generator)
    if dtype.is_complex:
        return torch.view_as_complex(values.float()).to(DEVICE, dtype)
    return values[..., 0].contiguous().to(DEVICE, dtype)


def same(found: Any, expected: Any) -> None:
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
