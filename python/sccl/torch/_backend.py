"""Makes the backend of a process group."""

import functools
from typing import Any

import torch
import torch.distributed as dist

from sccl import probe
from sccl._torch_hook import DEVICES
from sccl.torch._adapter import load


@functools.cache
def keep_shrunk_groups_ours() -> None:
    """Torch files a shrunk group's backend as Gloo's or NCCL's, and for one type of device.

    DDP would then cast it to Gloo's class, and crash.
    """
    internals = dist.distributed_c10d
    original = getattr(internals, "_create_shrunk_process_group", None)
    if original is None:
        return

    def create_group(backend: Any, *args: Any, **kwargs: Any) -> Any:
        group = original(backend, *args, **kwargs)
        if isinstance(backend, load().ProcessGroupSccl):
            custom = dist.ProcessGroup.BackendType.CUSTOM
            for device in DEVICES:
                group._register_backend(torch.device(device), custom, backend)
            group._set_default_backend(custom)
        return group

    internals._create_shrunk_process_group = create_group


def create(group: Any) -> Any:
    keep_shrunk_groups_ours()
    name = f"group {group.group_id}"
    backend = load().join(group.store, group.group_rank, group.group_size, name, group.timeout)
    probe._follow_data_loaders_if_asked()
    return backend
