"""Turns measured times into comparisons, and prints them."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from measure import STATES, SUBJECT, VARIANTS, Run

UNITS = {"G": 1 << 30, "M": 1 << 20, "K": 1 << 10}


@dataclass(frozen=True)
class Row:
    """One point in one state. A ratio above 1 means that SCCL is faster."""

    operation: str
    size: int
    state: str
    us: dict[str, float]
    batches: int  # The fewest behind any of the medians.
    copy_us: float | None
    fastest_peer: str | None
    ratio: float | None


@dataclass(frozen=True)
class Summary:
    operation: str
    state: str
    points: int
    geometric_mean: float
    worst: Row


@dataclass(frozen=True)
class Report:
    variant: str
    contenders: list[str]
    rows: list[Row]
    summaries: list[Summary]
    not_compared: list[str]
    hop_ns: dict[str, float]
    batches: dict[str, int]
    peak_extra_mib: dict[str, float]


def size_text(size: int) -> str:
    for suffix, unit in UNITS.items():
        if size >= unit and size % unit == 0:
            return f"{size // unit}{suffix}"
    return str(size)


def _rows(run: Run) -> Iterator[Row]:
    for state in STATES:
        for point in run.points:
            us = {name: seconds * 1e6 for name, seconds in run.medians(point, state).items()}
            if not us:
                continue
            peer = min((name for name in us if name != SUBJECT), key=us.__getitem__, default=None)
            ratio = us[peer] / us[SUBJECT] if peer and SUBJECT in us else None
            batches = min(map(len, point.seconds[state].values()))
            copy_us = run.copy_seconds[point.size] * 1e6 if point.size else None
            yield Row(point.operation, point.size, state, us, batches, copy_us, peer, ratio)


def _summaries(rows: Sequence[Row]) -> Iterator[Summary]:
    operations = list(dict.fromkeys(row.operation for row in rows))
    for operation in operations + (["all"] if len(operations) > 1 else []):
        for state in (*STATES, "both"):
            rated = [
                (row.ratio, row)
                for row in rows
                if row.ratio
                and operation in (row.operation, "all")
                and state in (row.state, "both")
            ]
            if rated:
                mean = statistics.geometric_mean(ratio for ratio, _ in rated)
                worst = min(rated, key=lambda pair: pair[0])[1]
                yield Summary(operation, state, len(rated), mean, worst)


def summarize(run: Run) -> Report:
    rows = list(_rows(run))
    compared = {(row.operation, row.size) for row in rows}
    return Report(
        variant=run.variant,
        contenders=run.contenders,
        rows=rows,
        summaries=list(_summaries(rows)),
        not_compared=[
            f"{point.operation} {size_text(point.size)}"
            for point in run.points
            if (point.operation, point.size) not in compared
        ],
        hop_ns={state: statistics.median(hops) for state, hops in run.hops_ns.items() if hops},
        batches={state: len(hops) for state, hops in run.hops_ns.items()}
        | {"dropped": run.dropped_batches},
        peak_extra_mib={name: extra / UNITS["M"] for name, extra in run.extra_bytes.items()},
    )


def _time_text(us: float | None) -> str:
    return f"{'-':>10}" if us is None else f"{us:10.{3 if us < 10 else 1}f}"


def _listed(values: dict[str, float] | dict[str, int], digits: int) -> str:
    return ", ".join(f"{name} {value:.{digits}f}" for name, value in values.items())


def lines(report: Report) -> Iterator[str]:
    yield f"\n== {report.variant}: {VARIANTS[report.variant]}. Times are in us."
    names = "".join(f"{name:>10}" for name in [*report.contenders, "copy"])
    yield f"{'operation':16}{'bytes':>10} state batches{names}  fastest peer  ratio"
    for row in report.rows:
        times = "".join(map(_time_text, [*row.us.values(), row.copy_us]))
        verdict = f"{row.fastest_peer or '-':>14}" + (f"{row.ratio:7.2f}" if row.ratio else "")
        point = f"{row.operation:16}{size_text(row.size):>10}{row.state:>6}"
        yield f"{point}{row.batches:8}{times}{verdict}"
    yield ""
    for summary in report.summaries:
        worst = summary.worst
        yield (
            f"{summary.operation:16}{summary.state:5}{summary.points:4} points: geometric mean"
            f" {summary.geometric_mean:.2f}x, worst {worst.ratio:.2f}x"
            f" ({worst.operation} {size_text(worst.size)} {worst.state})"
        )
    if report.not_compared:
        yield f"Too few batches in one state to compare: {', '.join(report.not_compared)}"
    yield f"Batches: {_listed(report.batches, 0)}"
    yield f"Cache-line hop, ns: {_listed(report.hop_ns, 0)}"
    yield f"Peak extra resident memory of a rank, MiB: {_listed(report.peak_extra_mib, 1)}"
