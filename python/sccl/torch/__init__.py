"""SCCL as a backend of torch.distributed. `init_process_group("sccl")` needs no import of this."""

from collections.abc import Sequence
from typing import Any

import torch

from sccl import probe
from sccl.torch._adapter import load

__all__ = ["empty"]


def empty(size: int | Sequence[int], dtype: torch.dtype | None = None) -> torch.Tensor:
    """Returns an uninitialised CPU tensor that the other ranks of this host read in place.

    A forked child does not inherit its memory.
    """
    sizes = [size] if isinstance(size, int) else list(size)
    return load().empty(sizes, dtype or torch.get_default_dtype())


def _create_backend(group: Any) -> Any:
    name = f"group {group.group_id}"
    backend = load().join(group.store, group.group_rank, group.group_size, name, group.timeout)
    probe._follow_data_loaders_if_asked()
    return backend
