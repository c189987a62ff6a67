"""SCCL as a backend of torch.distributed. `init_process_group("sccl")` needs no import of this."""

from collections.abc import Sequence

import torch

from sccl.torch._adapter import load

__all__ = ["empty"]


def empty(size: int | Sequence[int], dtype: torch.dtype | None = None) -> torch.Tensor:
    """Returns an uninitialised CPU tensor that the other ranks of this host read in place.

    A forked child does not inherit its memory.
    """
    sizes = [size] if isinstance(size, int) else list(size)
    return load().empty(sizes, dtype or torch.get_default_dtype())
