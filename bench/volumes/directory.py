"""A directory of ten million entries beside one of ten thousand, each in a catalog of its own."""

import os
import random
import time
import uuid
from functools import partial
from statistics import median

from bench.volumes.lab import Lab, open_lab
from bench.volumes.mounts import Volume
from bench.volumes.small_files import sync_folder
from bench.workspace import NATIVE, Workspace, output_of, print_table

_LARGE_ENTRIES = 10_000_000
_SMALL_ENTRIES = 10_000
_SAMPLE = 2000
_STAT_EVERY = 1000
# These two are bench/volume_creates.cc's.
_FOLDER = "many"
_NAME = "{:012}"


def _filled(lab: Lab, database: str, entries: int) -> Volume:
    volume = Volume(lab, database, pool=lab.new_folder())
    output_of(NATIVE / "bench_volume_creates", "fill", volume.catalog, volume.NAME, entries)
    return volume


def _microseconds(volume: Volume, entries: int, sample: int) -> tuple[float, float]:
    """Of a lookup, and of a create. The names are scattered, and new to the mount."""
    numbers = random.Random(0).sample(range(entries), 2 * sample)
    suffix = uuid.uuid4().hex[:8]
    with volume.mounted() as mount:
        paths = [mount.path / _FOLDER / _NAME.format(number) for number in numbers]
        new_paths = [f"{path}-{suffix}" for path in paths[sample:]]
        start = time.perf_counter()
        for path in paths[:sample]:
            path.stat()
        middle = time.perf_counter()
        for new_path in new_paths:
            os.close(os.open(new_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644))
        sync_folder(mount.path / _FOLDER)
        end = time.perf_counter()
    return 1e6 * (middle - start) / sample, 1e6 * (end - middle) / sample


def _listing(volume: Volume, entries: int) -> dict[str, float]:
    with volume.mounted() as mount:
        start = time.perf_counter()
        with os.scandir(mount.path / _FOLDER) as listing:
            next(listing)
            first, listed = time.perf_counter(), 1
            for entry in listing:
                listed += 1
                if listed % _STAT_EVERY == 0:
                    entry.stat()
        end = time.perf_counter()
        if listed != entries:
            raise SystemExit(f"{listed:,} entries were listed, of {entries:,}")
        return {
            "First entries of a listing, ms": 1000 * (first - start),
            "A whole listing, µs an entry": 1e6 * (end - start) / entries,
            "The mount's peak MiB, after that": mount.peak_mib(),
        }


def run(workspace: Workspace, database: str = "SQLite") -> None:
    with open_lab(workspace) as lab:
        sizes = small, large = _SMALL_ENTRIES, max(lab.scaled(_LARGE_ENTRIES), 2 * _SMALL_ENTRIES)
        volumes = {size: _filled(lab, database, size) for size in sizes}
        figures = {size: _listing(volume, size) for size, volume in volumes.items()}
        runs = lab.in_turns(
            {size: partial(_microseconds, volumes[size], size, _SAMPLE) for size in sizes}
        )
    for size, turns in runs.items():
        lookup, create = map(median, zip(*turns, strict=True))
        figures[size] = {"Lookup, µs": lookup, "Create, µs": create} | figures[size]
    print_table(
        [database, f"{small:,} entries", f"{large:,} entries", "Ratio"],
        (
            [
                name,
                f"{few:,.1f}",
                f"{figures[large][name]:,.1f}",
                f"{figures[large][name] / few:.2f}",
            ]
            for name, few in figures[small].items()
        ),
    )
