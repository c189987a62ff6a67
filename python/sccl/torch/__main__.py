"""Builds the adapter for this torch ahead of its first use, and prints where it is."""

import sys

from sccl.torch._adapter import load

try:
    print(load().__file__)
except ImportError as error:
    sys.exit(f"sccl: {error}")
