#!/usr/bin/env python3
"""Compares SCCL with Open MPI, MPICH and Intel MPI on this machine. See benchmarks/README.md."""

import argparse
import dataclasses
import json
import os
import re
import sys
from collections.abc import Callable, Collection
from pathlib import Path

import chart
import libraries
import measure
import report
from job import Placement
from libraries import BenchmarkError

LARGEST_SIZE = 1 << 32  # MPI counts are ints.


def names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = {"all": list(known), "none": []}.get(text, text.split(","))
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"got '{name}', expected {', '.join(known)}")
        return list(dict.fromkeys(names))

    return parse


def integer_in(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"got '{text}', expected {low} to {high}")
        return int(text)

    return parse


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d+)([KMG]?)", text.upper())
    size = int(match[1]) * report.UNITS.get(match[2], 1) if match else 0
    if not 1 <= size <= LARGEST_SIZE:
        raise argparse.ArgumentTypeError(f"got '{text}', expected a size from 1 to 4G, such as 64K")
    return size


def parse_sizes(text: str) -> list[int]:
    sizes = set()
    for item in text.split(","):
        first, _, last = item.partition("-")
        low, high = parse_size(first), parse_size(last or first)
        if low > high:
            raise argparse.ArgumentTypeError(f"got '{item}', expected the smaller size first")
        sizes |= {low << shift for shift in range((high // low).bit_length())}
    return sorted(sizes)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)

    def option(flag: str, parse: Callable[[str], object], default: str, text: str) -> None:
        parser.add_argument(flag, type=parse, default=default, help=f"{text} (default {default})")

    def list_option(flag: str, known: Collection[str], default: str) -> None:
        option(flag, names_from(known), default, f"all, or a comma list of {', '.join(known)}")

    list_option("--operations", measure.OPERATIONS, "all_reduce")
    list_option("--variants", measure.VARIANTS, "heap")
    option("--peers", names_from(libraries.PACKAGES), "all", "all, none, or openmpi,mpich,intel")
    option("--sizes", parse_sizes, "8-128M", "comma list of sizes, and of ranges that double")
    option("--ranks", integer_in(2, 128), "2", "processes in each job")
    option("--rounds", integer_in(1, 10_000), "15", "batches for each library at each point")
    option("--batch-ms", integer_in(1, 10_000), "3", "batch length; times 4 if ranks share cores")
    option("--near-ns", integer_in(1, 1_000_000), "100", "hops under this are near")
    parser.add_argument("--tcp", action="store_true", help="loopback TCP, not shared memory")
    parser.add_argument("--bare", action="store_true", help="time bare sockets in SCCL's place")
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--prefix", type=Path, help="an installed SCCL (default: build this tree)")
    subject.add_argument("--peers-only", action="store_true", help="leave SCCL out")
    parser.add_argument("--json", type=argparse.FileType("w"), help="also write the results here")
    parser.add_argument("--chart", type=argparse.FileType("w"), help="draw the ratios here, as SVG")
    args = parser.parse_args()
    if args.bare and (args.ranks != 2 or not args.tcp):
        parser.error("--bare needs --tcp and 2 ranks")
    return args


def place(ranks: int) -> Placement:
    """Takes one CPU from each of the first cores, and confines all that follows to those."""
    cores: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    if len(cores) < 2:
        raise BenchmarkError("this process may use one core, and the benchmark needs two")
    placement = Placement(ranks, list(cores.values())[:ranks])
    os.sched_setaffinity(0, placement.cpus)
    return placement


def benchmark(args: argparse.Namespace) -> dict[str, object]:
    # SCCL is built first, so that Bazel's server is not confined to the benchmark's cores.
    sccl = None if args.peers_only else libraries.sccl(args.prefix, args.ranks, args.tcp, args.bare)
    placement = place(args.ranks)
    if placement.crowded and "mpich" in args.peers:
        libraries.progress("leaving out MPICH, which spins for minutes with more ranks than cores")
        args.peers.remove("mpich")
    if args.tcp and "intel" in args.peers:
        libraries.progress("leaving out Intel MPI, which uses shared memory regardless")
        args.peers.remove("intel")
    peers = [libraries.peer(name, args.ranks, placement.crowded, args.tcp) for name in args.peers]
    batch_seconds = args.batch_ms / 1e3 * (4 if placement.crowded else 1)
    method = measure.Method(placement, args.rounds, batch_seconds, args.near_ns)
    versions = {library.name: library.version for library in [sccl, *peers] if library}
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    print(f"{args.ranks} ranks on {len(placement.cpus)} cores, {args.rounds} rounds: {listed}")

    reports = []
    for variant in args.variants:
        contenders = measure.contenders(variant, sccl, peers)
        points = measure.points(variant, args.operations, args.sizes, args.ranks)
        if not contenders or not points:
            print(f"\n== {variant}: has none of these libraries or operations")
            continue
        reports.append(report.summarize(measure.compare(variant, contenders, points, method)))
        print("\n".join(report.lines(reports[-1])), flush=True)

    if args.chart and reports:
        with args.chart:
            args.chart.write(chart.svg(reports[0].rows))

    first_use = measure.first_use(sccl, placement) if sccl and not args.bare else {}
    if first_use:
        print(
            f"\nSCCL creates a communicator in {first_use['creation_ms']:.1f} ms. A small"
            f" all-reduce takes {first_use['cold_us']:.2f} us at a size never seen before,"
            f" and {first_use['repeated_us']:.2f} us when repeated."
        )
    return {
        "method": dataclasses.asdict(method),
        "versions": versions,
        "variants": [dataclasses.asdict(one) for one in reports],
        "first_use": first_use,
    }


def main() -> int:
    args = parse_arguments()
    try:
        results = benchmark(args)
    except BenchmarkError as error:
        print(f"compare.py: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    if args.json:
        with args.json:
            json.dump(results, args.json, indent=1)
    return 0


if __name__ == "__main__":
    sys.exit(main())
