"""SCCL: collective communication for host memory and GPUs."""

# Every `import torch` imports this file, through an entry point. It must be quick, must not fail,
# and must not load the library.

from sccl._library import VERSION

__version__ = VERSION
