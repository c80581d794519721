"""Time to the first batch, and to the batch after a seek, in very large runs."""

import json
import os
import time
from pathlib import Path
from statistics import median
from typing import Any

import headrace
from bench.workspace import HUGE_DOCUMENTS, NATIVE, Workspace, output_of, print_table, recipe_of


def _row(title: str, moves: list[dict[str, Any]], peak_bytes: int) -> list[str]:
    seconds = [move["seconds"] for move in moves]
    return [
        title,
        f"{median(seconds):.2f}",
        f"{max(seconds):.2f}",
        f"{median(move['requests'] for move in moves):,.0f}",
        f"{median(move['bytes'] for move in moves) / 2**20:.1f}",
        f"{peak_bytes / 2**20:.0f}",
    ]


def _generated(workspace: Workspace) -> None:
    rows = []
    for title, flags in ("endless", []), ("every source retires", ["finite"]):
        runs = [
            json.loads(output_of(NATIVE / "bench_generated_run", seed, *flags))
            for seed in range(workspace.repeats)
        ]
        peak = max(run["peak_bytes"] for run in runs)
        rows.append(_row(f"First batch, {title}", [run["first_batch"] for run in runs], peak))
        rows.append(_row(f"Seek, {title}", [seek for run in runs for seek in run["seeks"]], peak))
    header = [
        "15 T tokens, 1,000 sources",
        "Median s",
        "Worst s",
        "Requests",
        "MiB read",
        "Peak MiB",
    ]
    print_table(header, rows)


def _forget(pair: Path) -> None:
    for suffix in ".idx", ".bin":
        with Path(f"{pair}{suffix}").open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _megatron_pair(workspace: Workspace) -> None:
    pair = workspace.pair(HUGE_DOCUMENTS)
    firsts, seeks = [], []
    for seed in range(workspace.repeats):
        _forget(pair)
        start = time.perf_counter()
        with headrace.Loader(recipe_of(pair, 8, seed=seed)) as loader:
            next(loader)
            firsts.append(time.perf_counter() - start)
            _forget(pair)
            start = time.perf_counter()
            loader.seek(123_456 * (seed + 1))
            next(loader)
            seeks.append(time.perf_counter() - start)
    megatron = workspace.peer("megatron", HUGE_DOCUMENTS, "--index-only", "--repeats", 3)
    index = f"Megatron's index for one epoch, {megatron['index_bytes'] / 2**20:.0f} MiB"
    figures = {"First batch": firsts, "Seek": seeks, index: megatron["index_seconds"]}
    print_table(
        ["20 B tokens in a Megatron pair", "Median s", "Worst s"],
        ([title, f"{median(s):.3f}", f"{max(s):.3f}"] for title, s in figures.items()),
    )


def run(workspace: Workspace) -> None:
    _generated(workspace)
    _megatron_pair(workspace)
