"""Installs the libraries, builds the timing loop for each, and knows how each one is launched."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = {"openmpi": "openmpi=5.0.11", "mpich": "mpich=5.0.2", "intel": "impi_rt=2021.17.0"}
# These two do not notice that peer reads are refused, and must be told, as their users would.
WITHOUT_PEER_READS = {"OMPI_MCA_smsc": "^cma", "MPIR_CVAR_CH4_CMA_ENABLE": "0"}
SHARED_SOURCES = [
    *(f"benchmarks/loop/{name}.cc" for name in ("main", "timing", "team", "copy", "process")),
    "cli/perf/layout.cc",
]


class BenchmarkError(Exception):
    """A failure whose message is all that the user needs."""


@dataclass(frozen=True)
class Library:
    """`launcher` followed by `program` starts one job."""

    name: str
    version: str
    launcher: list[str]
    program: Path
    environment: dict[str, str] = field(default_factory=dict)


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sccl" / "benchmarks"


def _run(command: Sequence[str | Path]) -> str:
    try:
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    except OSError as error:
        raise BenchmarkError(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise BenchmarkError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _install_peer(name: str) -> Path:
    package = PACKAGES[name]
    prefix = cache_directory() / package.replace("=", "-")
    complete = prefix / ".complete"
    if not complete.exists():
        if shutil.which("micromamba") is None:
            raise BenchmarkError(f"installing {package} needs micromamba on PATH")
        progress(f"installing {package} in {prefix}")
        shutil.rmtree(prefix, ignore_errors=True)
        channel = ["--override-channels", "-c", "conda-forge"]
        _run(["micromamba", "create", "-y", "-p", prefix, *channel, package])
        complete.touch()
    return prefix


def _compile(name: str, arguments: Sequence[str], inputs: Sequence[Path]) -> Path:
    """Returns the compiler's output for `arguments`, cached by them and the content of `inputs`."""
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-O2", f"-I{ROOT}", *arguments]
    headers = sorted([*ROOT.glob("benchmarks/loop/*.h"), *ROOT.glob("cli/perf/*.h")])
    digest = hashlib.sha256("\0".join(command).encode())
    for path in [*headers, *inputs]:
        digest.update(path.read_bytes())
    output = cache_directory() / "build" / f"{digest.hexdigest()[:16]}-{name}"
    if not output.exists():
        progress(f"building {name}")
        output.parent.mkdir(parents=True, exist_ok=True)
        partial = output.with_name(f"{output.name}.{os.getpid()}")
        _run([*command, "-o", partial])
        partial.rename(output)
    return output


def _build_loop(name: str, backend: str, header: Path, library: Path) -> Path:
    """Links the same object files with each back end."""
    if not (header.exists() and library.exists()):
        raise BenchmarkError(f"expected {name} to have {header} and {library}")
    sources = [ROOT / source for source in SHARED_SOURCES]
    objects = [_compile(f"{path.stem}.o", ["-c", str(path)], [path]) for path in sources]
    source = ROOT / "benchmarks" / "loop" / backend
    flags = [f"-I{header.parent}", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX", "-pthread"]
    if backend == "socket_backend.cc":
        flags += ["-O3", "-march=native"]  # Its sums are its own.
    link = [str(library), f"-Wl,-rpath,{library.parent}"]
    return _compile(name, [*flags, str(source), *map(str, objects), *link], [source, header])


def sccl(prefix: Path | None, ranks: int, tcp: bool, bare: bool) -> Library:
    """SCCL as installed in `prefix`, or built from this tree. `bare` puts sockets in its place."""
    if prefix is None:
        prefix = cache_directory() / "sccl"
        progress(f"installing this tree's SCCL in {prefix}")
        _run([ROOT / "bazelw", "run", "//:install", "--", prefix])
    prefix = prefix.resolve()
    header, library = prefix / "include/sccl.h", prefix / "lib/libsccl.so"
    program = _build_loop(
        "sccl", "socket_backend.cc" if bare else "sccl_backend.cc", header, library
    )
    command = str(prefix / "bin/sccl")
    version = _run([command, "--version"]).split()[-1]
    launcher = [command, "run", "--ranks", str(ranks), "--"]
    return Library("sccl", version, launcher, program, {"SCCL_TRANSPORTS": "tcp"} if tcp else {})


def peer(name: str, ranks: int, crowded: bool, tcp: bool) -> Library:
    """One MPI, on shared memory or loopback TCP. `crowded` means more ranks than cores."""
    prefix = _install_peer(name)
    # Intel's runtime comes without headers, and has MPICH's binary interface.
    header = (_install_peer("mpich") if name == "intel" else prefix) / "include/mpi.h"
    library = prefix / ("lib/libmpi.so.12" if name == "intel" else "lib/libmpi.so")
    program = _build_loop(name, "mpi_backend.cc", header, library)
    environment = {"PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"}
    flags = ""
    if name == "openmpi":
        flags = "--allow-run-as-root --mca pml ob1 --mca btl "
        flags += "self,tcp --mca btl_tcp_if_include lo " if tcp else "self,sm "
        flags += "--oversubscribe --mca mpi_yield_when_idle 1" if crowded else "--bind-to core"
    elif name == "mpich":
        flags = "-hosts 127.0.0.1 -bind-to core"
        environment |= {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
        if tcp:
            environment |= {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi"}
    else:
        environment |= {"I_MPI_FABRICS": "shm", "I_MPI_ROOT": str(prefix)}
        if crowded:
            environment |= {"I_MPI_THREAD_YIELD": "2", "I_MPI_SPIN_COUNT": "1"}
    launcher = [str(prefix / "bin/mpiexec"), *flags.split(), "-n", str(ranks)]
    return Library(name, PACKAGES[name].split("=")[1], launcher, program, environment)
