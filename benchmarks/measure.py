"""Hands out batches to the libraries in turn, and sorts the times by the state of the cores."""

import math
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import job
from libraries import BenchmarkError, Library, progress

BLOCKED = [
    *("all_gather", "all_gatherv", "reduce_scatter", "reduce_scatterv", "scatter", "gather"),
    *("alltoall", "alltoallv", "alltoallvc", "batch_sendrecv"),
]
OPERATIONS = ["all_reduce", "reduce", "broadcast", *BLOCKED, "sendrecv", "pingpong", "barrier"]
IN_PLACE = ["all_reduce", "reduce", "all_gather", "reduce_scatter", "scatter", "gather"]
NARROW_TYPES = ["bf16", "fp16"]
VARIANTS = {
    "heap": "float32 in malloc buffers",
    "memalloc": "SCCL in scclMemAlloc buffers, its peers in malloc buffers",
    "no-peer-reads": "process_vm_readv and process_vm_writev refused to every library",
    "odd": "odd counts near 7/8 of each size, misaligned buffers",
    "rewrite": "inputs rewritten before each call; times include the rewriting",
    "in-place": "in place",
    "bf16": "SCCL's bfloat16 against its float32, on the same bytes",
    "fp16": "SCCL's float16 against its float32, on the same bytes",
}
STATES = ("near", "far")
SUBJECT = "sccl"
FRESH_JOBS = 5
# Where the cores are placed changes mostly while they idle.
IDLE_SECONDS = 0.2


@dataclass(frozen=True)
class Method:
    placement: job.Placement
    rounds: int
    batch_seconds: float
    near_ns: float


@dataclass(frozen=True)
class Contender:
    name: str
    library: Library
    options: list[str]

    @property
    def elements_per_float(self) -> int:
        return 2 if any(option in NARROW_TYPES for option in self.options) else 1


@dataclass
class Point:
    """One operation at one size. `seconds[state][contender]` has a time for each batch."""

    operation: str
    count: int  # Of float32 elements, in each block.
    size: int  # Bytes in the whole array.
    calls: dict[str, int] = field(default_factory=dict)
    seconds: dict[str, dict[str, list[float]]] = field(
        default_factory=lambda: {state: defaultdict(list) for state in STATES}
    )


@dataclass
class Run:
    """All that was measured for one variant."""

    variant: str
    contenders: list[str]
    points: list[Point]
    least_batches: int
    hops_ns: dict[str, list[float]] = field(default_factory=lambda: {s: [] for s in STATES})
    dropped_batches: int = 0
    copy_seconds: dict[int, float] = field(default_factory=dict)
    extra_bytes: dict[str, float] = field(default_factory=dict)

    def medians(self, point: Point, state: str) -> dict[str, float]:
        """Empty unless every contender met `state` often enough: any might be the fastest."""
        times = {name: point.seconds[state].get(name, []) for name in self.contenders}
        if min(map(len, times.values())) < self.least_batches:
            return {}
        return {name: statistics.median(batches) for name, batches in times.items()}


def contenders(variant: str, sccl: Library | None, peers: Sequence[Library]) -> list[Contender]:
    options = [] if variant == "heap" else [variant]
    subject = [Contender(SUBJECT, sccl, options)] if sccl else []
    if variant in NARROW_TYPES:
        return [*subject, Contender("fp32", sccl, [])] if sccl else []
    peer_options = [] if variant == "memalloc" else options
    return [*subject, *(Contender(peer.name, peer, peer_options) for peer in peers)]


def points(
    variant: str, operations: Sequence[str], sizes: Sequence[int], ranks: int
) -> list[Point]:
    found = {}  # Small sizes can round to the same count.
    for operation in operations:
        if variant == "in-place" and operation not in IN_PLACE:
            continue
        blocks = ranks if operation in BLOCKED else 1
        for size in sizes:
            count = max(1, size // (4 * blocks))
            if variant == "odd":
                count = (count * 7 // 8) | 1
            if operation == "barrier":
                count = 0
            found[operation, count] = Point(operation, count, 4 * count * blocks)
    return list(found.values())


def _calls_for_batch(running: job.Job, command: str, count: int, method: Method) -> int:
    """Finds by trial, which also warms up, how many calls fill a batch. Each root gets a share."""
    ranks = method.placement.ranks
    calls = ranks
    for _ in range(3):
        seconds = max(running.ask(command, count, calls)[0], 1e-9)
        wanted = ranks * math.ceil(min(method.batch_seconds / seconds, 100_000) / ranks)
        if wanted == calls:
            break
        calls = wanted
    return calls


def _batch(run: Run, point: Point, contender: Contender, running: job.Job, method: Method) -> None:
    name, count = contender.name, point.count * contender.elements_per_float
    if name not in point.calls:
        point.calls[name] = _calls_for_batch(running, point.operation, count, method)
    seconds, hop_before, hop_after, wrong = running.ask(point.operation, count, point.calls[name])
    if wrong:
        raise BenchmarkError(f"{name} gave a wrong {point.operation} of {point.size} bytes")
    before, after = ("near" if hop < method.near_ns else "far" for hop in (hop_before, hop_after))
    if before == after:
        point.seconds[before][name].append(seconds)
        run.hops_ns[before].append(hop_before)
    else:
        run.dropped_batches += 1


def _copy_seconds(running: job.Job, size: int, method: Method) -> float:
    calls = _calls_for_batch(running, "copy", size, method)
    return statistics.median(running.ask("copy", size, calls)[0] for _ in range(3))


def compare(variant: str, entrants: Sequence[Contender], todo: list[Point], method: Method) -> Run:
    """Keeps every contender's job alive, so that turns are milliseconds apart."""
    run = Run(variant, [contender.name for contender in entrants], todo, min(3, method.rounds))
    # The V forms have blocks a quarter over the mean, and misaligned buffers start late.
    buffer_bytes = max(point.size for point in todo) * 5 // 4 + 4096
    with ExitStack() as stack:
        turns = [
            (
                c,
                stack.enter_context(
                    job.start(c.library, method.placement, buffer_bytes, c.options)
                ),
            )
            for c in entrants
        ]
        for round_ in range(2 * method.rounds):
            if round_ >= method.rounds:  # Extra rounds, for points that have no comparison yet.
                todo = [p for p in todo if not any(run.medians(p, state) for state in STATES)]
                if not todo:
                    break
            progress(f"{variant}: round {round_ + 1}, {len(todo)} points")
            time.sleep(IDLE_SECONDS)
            first = round_ % len(turns)
            for point in todo:
                for contender, running in turns[first:] + turns[:first]:
                    _batch(run, point, contender, running, method)
        for size in sorted({point.size for point in run.points} - {0}):
            run.copy_seconds[size] = _copy_seconds(turns[0][1], size, method)
        for contender, running in turns:
            run.extra_bytes[contender.name] = running.ask("memory")[0]
    return run


def first_use(library: Library, placement: job.Placement) -> dict[str, float]:
    """Medians over fresh jobs of what only happens once: creation, and a size's first call."""
    rows = []
    for _ in range(FRESH_JOBS):
        with job.start(library, placement, 4096, []) as running:
            rows.append([running.startup_seconds, *running.ask("cold")])
    creation, cold, repeated = map(statistics.median, zip(*rows, strict=True))
    return {"creation_ms": creation * 1e3, "cold_us": cold * 1e6, "repeated_us": repeated * 1e6}
