"""The precision probe, for all ranks of this process. docs/probe.md is the guide.

Everything here works, and costs next to nothing, with the probe off.
"""

import contextlib
import ctypes
import functools
import json
import operator
import os
from collections.abc import Iterator
from typing import Any

import sccl
from sccl import _library

__all__ = [
    "attach",
    "backward",
    "config",
    "current_step",
    "flush",
    "load",
    "region",
    "reset",
    "selects",
    "step",
]

_INVALID_ARGUMENT = 4


def _call(name: str, *arguments: Any) -> None:
    library = _library.load()
    result = library[f"sccl{name}"](*arguments)
    if result != 0:
        last_error = library["scclGetLastError"]
        last_error.restype = ctypes.c_char_p
        kind = sccl.InvalidArgumentError if result == _INVALID_ARGUMENT else sccl.Error
        raise kind(last_error(None).decode(errors="replace"))


def _text(name: str, value: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise sccl.InvalidArgumentError(f"{name} is {value!r}; expected no null character")
    return encoded


def _number(name: str, value: int, bits: int) -> int:
    if operator.index(value).bit_length() >= bits:
        raise sccl.InvalidArgumentError(f"{name} is {value}; expected less than 2^{bits - 1}")
    return operator.index(value)


def load(path: str | os.PathLike[str], framework: str = "sccl") -> None:
    """Loads a configuration in place of SCCL_PROBE_CONFIG's, before any communicator is created.

    `framework` may also be "PyTorch" or "MindSpore". Loading again warns and starts afresh.
    """
    _call("ProbeLoad", _text("path", path), _text("framework", framework))
    _follow_data_loaders_if_asked()


def reset() -> None:
    """Writes out what has been recorded, turns the probe off, and goes back to step 0."""
    _call("ProbeReset")


def flush() -> None:
    """Waits until the calls that have ended are in the dumps."""
    _call("ProbeFlush")


def config() -> dict[str, Any] | None:
    """Returns the configuration in force, with every key, or None if the probe is off."""
    text = ctypes.c_char_p()
    _call("ProbeGetConfig", ctypes.byref(text))
    return None if text.value is None else dict(json.loads(text.value))


def selects(*, rank: int | None = None, step: int | None = None, name: str | None = None) -> bool:
    """Whether the probe is on, and selects each of those that are given."""

    def ask(function: str, argument: Any) -> bool:
        selected = ctypes.c_int()
        _call(function, argument, ctypes.byref(selected))
        return selected.value != 0

    if rank is None and step is None and name is None:
        return config() is not None
    return (
        (rank is None or ask("ProbeSelectsRank", _number("rank", rank, 32)))
        and (step is None or ask("ProbeSelectsStep", ctypes.c_int64(_number("step", step, 64))))
        and (name is None or ask("ProbeSelectsName", _text("name", name)))
    )


def step(to: int | None = None) -> None:
    """Ends a step, and goes on to the next or `to` a later one, as after a checkpoint."""
    if to is None:
        _call("ProbeStep", None)
    else:
        _call("ProbeSetStep", None, ctypes.c_int64(_number("to", to, 64)))


def current_step() -> int:
    number = ctypes.c_int64()
    _call("ProbeGetStep", None, ctypes.byref(number))
    return number.value


@contextlib.contextmanager
def backward() -> Iterator[None]:
    """The calls that are made inside are named "backward"."""
    _call("ProbeSetDirection", None, 1)
    try:
        yield
    finally:
        _call("ProbeSetDirection", None, 0)


@contextlib.contextmanager
def region(name: str) -> Iterator[None]:
    """Names the calls that are made inside, for levels L0 and mix. It is also a decorator."""
    _call("ProbeRegionBegin", None, _text("name", name))
    try:
        yield
    finally:
        _call("ProbeRegionEnd", None)


def attach(optimizer: Any) -> Any:
    """Ends a step after each step of a torch optimiser, unless data loaders count the steps.

    Returns the hook's handle, whose `remove` undoes this.
    """

    def after_step(*_: Any) -> None:
        if not _data_loaders_count():
            step()

    return optimizer.register_step_post_hook(after_step)


def _data_loaders_count() -> bool:
    loaded = config()
    return loaded is not None and bool(loaded["enable_dataloader"])


def _follow_data_loaders_if_asked() -> None:
    if _data_loaders_count():
        with contextlib.suppress(ModuleNotFoundError):
            _follow_data_loaders()


@functools.cache
def _follow_data_loaders() -> None:
    """Every batch but the process's first begins a step. Torch has no public hook for that."""
    from torch.utils.data.dataloader import _BaseDataLoaderIter as Batches

    fetch = Batches.__next__
    first = True

    @functools.wraps(fetch)
    def fetch_and_step(self: Any) -> Any:
        nonlocal first
        batch = fetch(self)
        if not first and _data_loaders_count():
            step()
        first = False
        return batch

    Batches.__next__ = fetch_and_step
