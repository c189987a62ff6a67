"""Builds the C++ adapter against the running torch, once, and loads it.

Torch's C++ interface changes with every release, and pip builds a package where it cannot see the
user's torch. So the wheel holds sources, and each build is cached under all that it depends on.
"""

import fcntl
import functools
import hashlib
import importlib.util
import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

import torch

from sccl import _library

OLDEST_TORCH = (2, 11)
MODULE = "_sccl_adapter"
SOURCES = Path(__file__).parent / "adapter"
TORCH = Path(torch.__file__).parent
FLAGS = ["-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-fvisibility=hidden", "-shared", "-s"]


def find_folder(header: str, candidates: list[Path], remedy: str) -> Path:
    for folder in candidates:
        if (folder / header).exists():
            return folder
    raise ImportError(f"SCCL's adapter needs {candidates[0] / header}; {remedy}")


def compile_command(output: Path) -> list[str]:
    # Conda keeps torch's headers with all others.
    torch_folders = [TORCH / "include", Path(sys.base_prefix, "include")]
    folders = [
        find_folder("ATen/ATen.h", torch_folders, "install a torch that has its headers"),
        find_folder("pybind11/pybind11.h", torch_folders, "install the pybind11 that torch uses"),
        find_folder("Python.h", [Path(sysconfig.get_path("include"))], "install python3-dev"),
    ]
    return [
        *shlex.split(os.environ.get("CXX", "").strip() or "c++"),
        *FLAGS,
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        f"-I{_library.PREFIX / 'include'}",
        *(f"-isystem{folder}" for folder in folders),
        str(SOURCES / "module.cc"),
        # All these are loaded before the adapter is, so it needs no search path.
        str(_library.PATH),
        *(str(TORCH / "lib" / f"lib{name}.so") for name in ("c10", "torch_cpu", "torch_python")),
        f"-o{output}",
    ]


def cached_path() -> Path:
    # Builds of one version of torch, such as PyPI's and conda's, differ in size.
    size = (TORCH / "lib" / "libtorch_python.so").stat().st_size
    digest = hashlib.sha256(repr((torch.version.git_version, size, FLAGS)).encode())
    for source in (*sorted(SOURCES.iterdir()), _library.PREFIX / "include" / "sccl.h"):
        digest.update(source.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sccl")
    name = f"torch-{torch.__version__}-{digest.hexdigest()[:16]}"
    return cache / "adapters" / f"{name}{sysconfig.get_config_var('EXT_SUFFIX')}"


def run_compiler(path: Path) -> None:
    partial = path.with_suffix(".partial")
    command = compile_command(partial)
    print(
        f"SCCL: building the adapter for torch {torch.__version__}, once; this may take a minute",
        file=sys.stderr,
        flush=True,
    )
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise ImportError(
            f"SCCL's adapter needs a C++20 compiler, but {command[0]!r} cannot be run "
            f"({error.strerror}); install g++ 12 or later, or set CXX"
        ) from None
    if result.returncode != 0:
        lines = result.stderr.splitlines()
        errors = [line for line in lines if "error" in line] or lines
        raise ImportError(
            f"SCCL {_library.VERSION} cannot build its adapter for torch {torch.__version__}:\n"
            + "\n".join([shlex.join(command), *errors[:20]])
        )
    partial.replace(path)


def build(path: Path) -> None:
    """Of the ranks that start together, one builds and the others wait."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                run_compiler(path)
    except OSError as error:
        raise ImportError(
            f"SCCL cannot keep its adapter in {path.parent} ({error.strerror}); "
            "set XDG_CACHE_HOME to a writable folder"
        ) from None


@functools.cache
def load() -> ModuleType:
    version = tuple(int(part) for part in torch.__version__.split(".")[:2])
    if version < OLDEST_TORCH:
        oldest = ".".join(map(str, OLDEST_TORCH))
        raise ImportError(f"SCCL needs torch {oldest} or later, but this is {torch.__version__}")
    if not torch.distributed.is_available():
        raise ImportError("SCCL needs a torch that was built with torch.distributed")
    _library.load()
    path = cached_path()
    if not path.exists():
        build(path)
    spec = importlib.util.spec_from_file_location(MODULE, path)
    assert spec and spec.loader
    try:
        adapter = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(adapter)
    except ImportError as error:
        raise ImportError(
            f"SCCL's adapter does not fit torch {torch.__version__} ({error}); "
            f"delete {path}, and set CXX to the kind of compiler that built torch"
        ) from error
    if adapter.torch_version != version:
        raise ImportError(
            f"{path} was built from the headers of torch {adapter.torch_version}, "
            f"but this is {torch.__version__}"
        )
    return adapter
