"""Finds libsccl, of which a process has one copy."""

import ctypes
import functools
import os
from pathlib import Path

VERSION = "0.1.0"

# The package's folder is also a prefix as //:install fills it, with include/ and lib/.
PREFIX = Path(__file__).resolve().parent
SONAME = "libsccl.so.0"
PATH = PREFIX / "lib" / SONAME


@functools.cache
def load() -> ctypes.CDLL:
    """Returns the copy that the process has, or else the package's.

    Whatever links to the soname, and is loaded later, gets the same copy.
    """
    try:
        library = ctypes.CDLL(SONAME, mode=os.RTLD_NOLOAD)
    except OSError:
        if not PATH.exists():
            raise ImportError(f"{PATH} is missing; install the sccl package with pip") from None
        library = ctypes.CDLL(str(PATH))
    code = ctypes.c_int()
    library.scclGetVersion(ctypes.byref(code))
    found = f"{code.value // 10000}.{code.value // 100 % 100}.{code.value % 100}"
    if found != VERSION:
        raise ImportError(f"the sccl package is {VERSION}, but this process has libsccl {found}")
    return library
