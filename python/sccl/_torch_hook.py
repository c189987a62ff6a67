"""Torch's entry points. Neither loads the library nor builds the adapter."""

from typing import Any

DEVICES = ["cpu", "cuda"]  # Torch calls AMD's GPUs "cuda" too.


def create_backend(group: Any, options: Any) -> Any:
    from sccl.torch import _backend

    return _backend.create(group)


def register() -> None:
    """Newer versions of torch call this when they are first asked for "sccl"."""
    import torch.distributed as dist

    dist.Backend.register_backend("sccl", create_backend, extended_api=True, devices=DEVICES)


def autoload() -> None:
    """Every `import torch` calls this."""
    import torch.distributed as dist

    if dist.is_available() and not hasattr(dist.Backend, "_ensure_backend_registered"):
        register()
