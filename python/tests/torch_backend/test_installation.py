"""The installed package, as a user meets it."""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[3] / "examples" / "pytorch"


def python(*arguments: str | Path, **environment: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, *map(str, arguments)]
    env = os.environ | environment
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)


def torchrun(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    here = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return python("-m", "torch.distributed.run", *here, "--nproc-per-node=2", *arguments)


class InstallationTest(unittest.TestCase):
    def numbers_from(self, example: str) -> list[float]:
        result = torchrun(EXAMPLES / example)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("SCCL INFO", result.stdout + result.stderr)
        return [float(number) for number in re.findall(r"\d\.[\de+-]+", result.stdout)]

    def test_the_training_examples_learn_alike(self) -> None:
        first, last = self.numbers_from("ddp.py")
        self.assertLess(last, first / 10)
        self.assertAlmostEqual(self.numbers_from("fsdp.py")[1], last, delta=0.002)

    def test_the_inference_example(self) -> None:
        self.assertLess(self.numbers_from("tensor_parallel.py")[0], 1e-5)

    def test_a_rank_that_raises_does_not_wait_for_its_calls(self) -> None:
        script = """if True:
            import time, torch, torch.distributed as dist
            dist.init_process_group("sccl")
            if dist.get_rank() == 1:
                time.sleep(1000)
            dist.broadcast(torch.ones(1), 0)
            works = dist.barrier(async_op=True), dist.irecv(torch.ones(1), 1)
            raise SystemExit(17)
        """
        result = torchrun("--no-python", sys.executable, "-c", script)
        self.assertRegex(result.stderr, r"exitcode +: 17")

    def test_what_stops_the_build_is_explained(self) -> None:
        with tempfile.TemporaryDirectory() as cache:
            for text, environment in {
                "needs a C\\+\\+20 compiler": {"CXX": "no-such-compiler", "XDG_CACHE_HOME": cache},
                "set XDG_CACHE_HOME": {"XDG_CACHE_HOME": "/dev/null"},
            }.items():
                result = python("-m", "sccl.torch", **environment)
                self.assertEqual(result.returncode, 1)
                self.assertRegex(result.stderr, text)

    def test_an_old_torch_is_refused(self) -> None:
        script = "import torch; torch.__version__ = '2.10.0'; import sccl.torch as s; s.empty(1)"
        self.assertIn("needs torch 2.11 or later, but this is 2.10.0", python("-c", script).stderr)
