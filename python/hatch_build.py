"""Puts what Bazel builds into the wheel, for the kind of GPU that the user's torch has."""

import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

EXTENSION = "_core.abi3.so"

FLAGS = {"cpu": [], "cuda": ["--config=cuda"], "rocm": ["--config=rocm"]}

# For programs that link to the library: Python has no use for them, nor for the symbolic links.
LEFT_OUT = ["lib/libsccl.a", "lib/cmake", "lib/pkgconfig"]


def installed_torch() -> Path | None:
    """Finds the torch of the environment being installed into, which build isolation hides."""
    pythons = [Path(sys.executable)] + [
        Path(os.environ[name], "bin", "python")
        for name in ("VIRTUAL_ENV", "CONDA_PREFIX")
        if name in os.environ
    ]
    unhidden = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONNOUSERSITE")}
    question = "import importlib.util; print(importlib.util.find_spec('torch').origin, end='')"
    for python in filter(Path.exists, pythons):
        answer = subprocess.run([python, "-c", question], env=unhidden, capture_output=True)
        if answer.stdout.endswith(b"__init__.py"):
            return Path(os.fsdecode(answer.stdout)).parent
    return None


def flavour() -> str:
    if wish := os.environ.get("SCCL_FLAVOUR", "").strip().lower():
        if wish not in FLAGS:
            raise ValueError(f"SCCL_FLAVOUR is {wish!r}; expected one of {', '.join(FLAGS)}")
        return wish
    torch = installed_torch()
    version = runpy.run_path(str(torch / "version.py")) if torch else {}
    return "rocm" if version.get("hip") else "cuda" if version.get("cuda") else "cpu"


def install(root: Path, flags: list[str], prefix: Path) -> None:
    in_use = (root / "bazel-bin").exists()
    try:
        subprocess.run(
            ["./bazelw", "run", *flags, "//:install", "--", prefix], cwd=root, check=True
        )
        subprocess.run(
            ["./bazelw", "build", *flags, f"//python/core:{EXTENSION}"],
            cwd=root,
            env=os.environ | {"SCCL_PYTHON": sys.executable},
            check=True,
        )
        (prefix / EXTENSION).unlink(missing_ok=True)
        shutil.copyfile(root / "bazel-bin/python/core" / EXTENSION, prefix / EXTENSION)
    finally:
        if not in_use:  # pip deletes its copy of the sources, but not Bazel's server and outputs.
            subprocess.run(["./bazelw", "clean", "--expunge"], cwd=root, check=False)


class BazelHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        self.scratch = tempfile.TemporaryDirectory()
        editable = version == "editable"
        prefix = root / "python" / "sccl" if editable else Path(self.scratch.name)
        chosen = flavour()
        self.app.display_info(f"Building SCCL's {chosen} flavour")
        install(root, FLAGS[chosen], prefix)

        build_data["pure_python"] = False
        build_data["tag"] = "cp310-abi3-" + sysconfig.get_platform().replace("-", "_")
        build_data["shared_scripts"][str(prefix / "bin" / "sccl")] = "sccl"
        if editable:
            return
        build_data["force_include"][str(prefix / EXTENSION)] = f"sccl/{EXTENSION}"
        for path in (*prefix.glob("include/**/*"), *prefix.glob("lib/**/*")):
            name = path.relative_to(prefix)
            left_out = path.is_symlink() or any(map(name.is_relative_to, LEFT_OUT))
            if path.is_file() and not left_out:
                build_data["force_include"][str(path)] = f"sccl/{name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
