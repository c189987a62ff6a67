"""The precision probe under DDP: each planted fault is found, and NumPy agrees with the dumps."""

import hashlib
import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import torch._dynamo  # Or else each rank's optimiser would import it, which takes a second.
import torch.distributed as dist
from ranks import DEVICE, run
from torch import nn

import sccl
from sccl import _library, probe

# A wheel installs the command with the scripts, and a checkout has it in the package.
SCRIPTS = os.pathsep.join([str(_library.PREFIX / "bin"), sysconfig.get_path("scripts")])
COMMAND = shutil.which("sccl", path=SCRIPTS) or "sccl"

RANKS, STEPS = 4, 4
ALL_TASKS = ["tensor", "overflow_check", "free_benchmark", "acc_check", "grad_probe"]
GRADIENTS = "group 0.all_reduce.0.forward"

# Given a rank, a step and its gradient of the first layer, returns the one to go on with.
Fault = Callable[[int, int, Any], Any]


def train(fault: Fault, dtype: Any = torch.float32) -> Any:
    rank = dist.get_rank()
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, 1)).to(DEVICE, dtype)
    model = nn.parallel.DistributedDataParallel(layers)
    # DDP's own reduction divides first, and so cannot overflow.
    model.register_comm_hook(None, sum_bucket)
    layers[0].weight.register_hook(lambda gradient: fault(rank, probe.current_step(), gradient))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    probe.attach(optimizer)
    torch.manual_seed(1 + rank)
    for _ in range(STEPS):
        optimizer.zero_grad()
        model(torch.randn(64, 32).to(DEVICE, dtype)).square().mean().backward()
        optimizer.step()
    return nn.utils.parameters_to_vector(layers.parameters()).detach().cpu()


def sum_bucket(_: Any, bucket):  # type: ignore[no-untyped-def]  # DDP checks any annotations.
    work = dist.all_reduce(bucket.buffer(), async_op=True)
    return work.get_future().then(lambda future: future.value()[0])


class ProbeTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.dump = self.folder / "dump"

    def run_probed(self, body: Callable[[], Any], ranks: int = RANKS, **keys: Any) -> None:
        path = self.folder / "probe.json"
        errors = {"error_data_path": str(self.folder)}
        path.write_text(json.dumps({"dump_path": str(self.dump), "acc_check": errors, **keys}))
        with mock.patch.dict(os.environ, SCCL_PROBE_CONFIG=str(path)):
            run(ranks, body)

    def entries(self, step: int, rank: int) -> Any:
        return json.loads((self.dump / f"step{step}/rank{rank}/dump.json").read_text())["data"]

    def expect(
        self, fault: Fault, step: int, kind: str, ranks: Any, *words: str, **how: Any
    ) -> None:
        """The first finding is this one, and `sccl compare` says `words`."""
        self.run_probed(
            lambda: train(fault, **how), tasks=["statistics", "overflow_check", "grad_probe"]
        )
        findings = [
            (number, name, finding["kind"], finding.get("ranks"))
            for number in range(STEPS)
            for name, entry in self.entries(number, 0).items()
            for finding in entry.get("findings", [])
        ]
        self.assertEqual(findings[0], (step, GRADIENTS, kind, ranks))
        command = [COMMAND, "compare", "--strict", str(self.dump)]
        result = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(result.returncode, 1, result.stderr)
        for word in (f"step {step}", GRADIENTS, *words):
            self.assertIn(word, result.stdout)

    def test_a_planted_nan(self) -> None:
        def plant(rank: int, step: int, gradient: Any) -> Any:
            spoiled = gradient.clone()
            spoiled[3, 5] = torch.nan
            return spoiled if (rank, step) == (2, 1) else gradient

        self.expect(plant, 1, "supplied", [2], "rank 2")

    def test_a_sum_that_overflows_fp16(self) -> None:
        def inflate(_: int, step: int, gradient: Any) -> Any:
            return torch.full_like(gradient, 20000) if step == 2 else gradient

        self.expect(inflate, 2, "produced", None, dtype=torch.float16)

    def test_a_scaled_gradient(self) -> None:
        def scale(rank: int, step: int, gradient: Any) -> Any:
            return gradient * 100 if (rank, step) == (1, 3) else gradient

        self.expect(scale, 3, "norm", [1], "rank 1")

    def test_training_gives_the_same_bits_with_the_probe_on(self) -> None:
        def keep(name: str) -> None:
            weights = train(lambda rank, step, gradient: gradient)
            (self.folder / f"{name}{dist.get_rank()}").write_bytes(weights.numpy().tobytes())

        run(RANKS, lambda: keep("off"))
        self.run_probed(lambda: keep("on"), tasks=ALL_TASKS)
        for rank in range(RANKS):
            self.assertIn(GRADIENTS, self.entries(STEPS - 1, rank))
            off, on = ((self.folder / f"{name}{rank}").read_bytes() for name in ("off", "on"))
            self.assertEqual(off, on)

    def test_numpy_and_hashlib_agree_with_the_dump(self) -> None:
        names = ["bool", "uint8", "int8", "int16", "int32", "int64"]
        names += ["float16", "bfloat16", "float32", "float64"]

        def body() -> None:
            torch.manual_seed(dist.get_rank())
            for name in names:
                values = (torch.randn(5001) * 20).to(DEVICE, getattr(torch, name))
                if values.is_floating_point():
                    values[[7, 9, 4000]] = values.new_tensor([torch.inf, torch.nan, -torch.inf])
                dist.all_reduce(values)

        self.run_probed(body, 2, tasks=["tensor", "grad_probe"], tensor={"summary_mode": "md5"})
        arrays = {path: np.load(path) for path in self.dump.rglob("*.npy")}
        entries = self.entries(0, 1).values()
        buffers = [buffer for entry in entries for buffer in entry["input_args"] + entry["output"]]
        self.assertEqual([buffer["dtype"] for buffer in buffers[::2]], names)
        for buffer in buffers:
            array = arrays[self.dump / "step0/rank1/dump_tensor_data" / buffer["data_name"]]
            self.assertEqual(hashlib.md5(array.tobytes()).hexdigest(), buffer["md5"])
            self.assertEqual(array.dtype.name, buffer["dtype"].replace("bfloat", "uint"))
            if buffer["dtype"] == "bfloat16":
                array = (array.astype(np.uint32) << 16).view(np.float32)
            values = array.astype(np.float64)
            finite = values[np.isfinite(values)]
            counts = [test(values).sum() for test in (np.isnan, np.isposinf, np.isneginf)]
            np.testing.assert_allclose(
                [buffer[key] for key in ("Max", "Min", "Mean", "Norm")],
                [finite.max(), finite.min(), finite.mean(), np.sqrt(np.square(finite).sum())],
                rtol=1e-10,
            )
            self.assertEqual([buffer[f"{k}_count"] for k in ("nan", "pos_inf", "neg_inf")], counts)

    def test_regions_directions_and_steps_from_a_data_loader(self) -> None:
        def body() -> None:
            self.assertTrue(probe.selects(rank=0, step=2, name="region.layer.0.backward"))
            self.assertFalse(probe.selects(step=1))
            for batch in torch.utils.data.DataLoader(torch.arange(4.0)):
                with probe.backward(), probe.region("layer"):
                    dist.all_reduce(batch.to(DEVICE))
            self.assertRaisesRegex(sccl.InvalidArgumentError, "current one, 3", probe.step, 1)
            self.assertRaisesRegex(ValueError, "absent", probe.load, self.folder / "absent")
            probe.reset()
            self.assertIsNone(probe.config())

        self.run_probed(body, 2, level="L0", step=[2], enable_dataloader=True)
        self.assertEqual(self.entries(2, 1)["region.layer.0.backward"]["output"][0]["Max"], 4)
