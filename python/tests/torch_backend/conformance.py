"""Runs the distributed_test suite that torch ships, and compares SCCL's results with Gloo's.

Usage: conformance.py [-k PATTERN]... [--ranks N] FOLDER

Each backend's results are kept in FOLDER, so a run that was cut short goes on where it stopped.
Some tests go by the backend's name, so those that pass with Gloo alone are then run on SCCL under
the name "gloo", where torch lets a plug-in take it. It needs the expecttest package.
"""

import argparse
import collections
import json
import multiprocessing
import os
import re
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

import torch.distributed as dist

from sccl import _torch_hook
from sccl.torch import _adapter

Results = dict[str, str]

# It expects DDP to log the backend's name, but torch calls every plug-in "custom".
BEYOND_ANY_PLUGIN = {"test_ddp_logging_data_cpu"}


def load_suite(backend: str, ranks: int, folder: str) -> Any:
    """Torch's decorators read all this as the suite is imported."""
    os.environ |= {"BACKEND": backend, "WORLD_SIZE": str(ranks), "TEMP_DIR": folder}
    os.environ |= {"INIT_METHOD": f"file://{folder}/store", "SCCL_RECORD_DIR": "off"}
    from torch.testing._internal import common_utils
    from torch.testing._internal.common_distributed import DistTestCases

    common_utils.SEED = 1234
    for feature in ("plugin", "ddp", "subgroup", "gpu", "cuda"):
        DistTestCases.backend_feature[feature].add("sccl")
    from torch.testing._internal.distributed import distributed_test as suite

    def set_up(self: Any) -> None:
        suite.TestDistBackend.setUp(self)
        # Spawning would import torch again for every rank of every test.
        self._start_processes(multiprocessing.get_context("fork").Process)

    bases = (suite.TestDistBackend, suite.DistributedTest._DistTestBase)
    return type("Suite", bases, {"setUp": set_up})


def run_suite(contender: str, options: argparse.Namespace, only: set[str] | None) -> None:
    if contender != "gloo":
        _adapter.load()
        _torch_hook.register()
    if contender == "sccl-as-gloo":
        dist.Backend._ensure_backend_registered("gloo")
        dist.Backend._plugins["GLOO"] = dist.Backend._plugins["SCCL"]
        dist.Backend.backend_type_map["gloo"] = dist.Backend.backend_type_map["sccl"]
    path = options.folder / f"{contender}.json"
    results: Results = json.loads(path.read_text()) if path.exists() else {}
    with tempfile.TemporaryDirectory() as folder, path.with_suffix(".log").open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        suite = load_suite(contender.split("-")[-1], options.ranks, folder)
        if contender == "sccl-as-gloo":  # Its events in a profile keep their own names.
            sys.modules[suite.__base__.__module__].PROFILING_SUPPORTED_BACKENDS.clear()
        for name in unittest.defaultTestLoader.getTestCaseNames(suite):
            wanted = any(re.search(pattern, name) for pattern in options.k or [""])
            if name in results or not wanted or (only is not None and name not in only):
                continue
            outcome = unittest.TextTestRunner(stream=log).run(unittest.TestSuite([suite(name)]))
            passed = "skipped" if outcome.skipped else "passed"
            results[name] = passed if outcome.wasSuccessful() else "failed"
            path.write_text(json.dumps(results, indent=0))


def results_of(
    contender: str, options: argparse.Namespace, only: set[str] | None = None
) -> Results:
    process = multiprocessing.get_context("fork").Process(
        target=run_suite, args=(contender, options, only)
    )
    process.start()
    process.join()
    if process.exitcode != 0:
        sys.exit(f"The suite broke off: see {options.folder / contender}.log")
    results: Results = json.loads((options.folder / f"{contender}.json").read_text())
    print(contender, dict(collections.Counter(results.values())), flush=True)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-k", action="append", help="runs the tests whose names match")
    parser.add_argument("--ranks", type=int, default=3)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    sccl, gloo = results_of("sccl", options), results_of("gloo", options)
    lacking = {name for name in gloo if gloo[name] == "passed" and sccl[name] != "passed"}
    lacking -= BEYOND_ANY_PLUGIN
    if lacking and hasattr(dist.Backend, "_ensure_backend_registered"):
        disguised = results_of("sccl-as-gloo", options, lacking)
        lacking -= {name for name in disguised if disguised[name] == "passed"}
    if lacking:
        sys.exit("These pass with Gloo alone: " + " ".join(sorted(lacking)))


if __name__ == "__main__":
    main()
