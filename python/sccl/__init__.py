"""SCCL: collective communication for host memory and GPUs."""

# Every `import torch` imports this file, through an entry point. It must be quick, must not fail,
# and must not load the library.

import importlib
from typing import TYPE_CHECKING

from sccl import _library

__version__ = _library.VERSION
__all__ = [
    "Communicator",
    "Error",
    "InvalidArgumentError",
    "RemoteError",
    "TimedOutError",
    "allocate",
    "init",
    "unique_id",
]

if TYPE_CHECKING:
    from sccl._core import (
        Communicator,
        Error,
        InvalidArgumentError,
        RemoteError,
        TimedOutError,
        allocate,
        init,
        unique_id,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'sccl' has no attribute {name!r}")
        _library.load()
        globals()[name] = value = getattr(importlib.import_module("sccl._core"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
