#!/usr/bin/env python3
"""Times the precision probe in host memory. It needs the sccl package and torch.

sccl run --ranks 2 -- python benchmarks/probe.py
"""

import functools
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import sccl
from sccl import probe

LARGE_BYTES = 16 << 20
ROUNDS = 7


def seconds(action: Callable[[], Any], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def same_figures(values: Any, wide: Any) -> Any:
    """What the probe records of a buffer that proves to be finite, with no allocation."""
    wide.copy_(values)
    return torch.aminmax(values), wide.mean().isfinite(), wide.dot(wide).sqrt()


def fewer_figures(values: Any) -> Any:
    """In the buffer's own precision, and without looking for NaNs and infinities."""
    return torch.aminmax(values), values.mean(), torch.linalg.vector_norm(values)


def time_large(comm: sccl.Communicator, config: Path, dtype: Any) -> str:
    data = torch.randn(LARGE_BYTES // dtype.itemsize).to(dtype)
    out = torch.empty_like(data)
    in_double = functools.partial(same_figures, wide=data.double())

    def call_with(figures: Callable[[Any], Any]) -> float:
        return 1e3 * seconds(lambda: (figures(data), comm.all_reduce(data, out), figures(out)), 15)

    rounds = []
    for _ in range(ROUNDS):
        alone = call_with(id)
        probe.load(config)
        probed = call_with(id)
        probe.reset()
        others = [probed, call_with(in_double), call_with(fewer_figures)]
        rounds.append([alone, *(total - alone for total in others)])
    alone, added, same, fewer = map(statistics.median, zip(*rounds, strict=True))
    return (
        f"16 MiB of {dtype}: the call takes {alone:.2f} ms, and the probe adds {added:.2f}; "
        f"torch adds {same:.2f} for the same figures, or {fewer:.2f} in their own precision"
    )


def time_many(comm: sccl.Communicator, config: Path, calls: int) -> str:
    data = torch.zeros(2).numpy()
    probe.load(config)
    start = time.perf_counter()
    for _ in range(calls):
        comm.all_reduce(data)
    probe.reset()
    total = time.perf_counter() - start
    return f"{calls} calls of 8 B: written in {total:.2f} s, {total / calls * 1e6:.1f} us each"


def main() -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, sccl.init() as comm:
        config = Path(folder, "probe.json")
        config.write_text(json.dumps({"task": "statistics", "dump_path": folder}))
        lines = [time_large(comm, config, dtype) for dtype in (torch.float32, torch.bfloat16)]
        lines += [time_many(comm, config, calls) for calls in (10_000, 100_000, 400_000)]
        if comm.rank == 0:
            print("\n".join(lines))


if __name__ == "__main__":
    main()
