"""Random overwrites of 8 KiB in one large file, as fast as one thread can make them."""

import os
import random
import time
from pathlib import Path

import numpy as np

from bench.volumes.lab import MIB, open_lab
from bench.volumes.mounts import Volume
from bench.volumes.sequential import read_seconds, verify, write_file
from bench.workspace import Workspace, print_table

_FILE_MIB = 1024
_WRITE_BYTES = 8192
_SECONDS = 120


def _overwrite(path: Path, model: bytearray, seconds: float) -> dict[str, str]:
    generator, latencies = random.Random(1), []
    with path.open("r+b", buffering=0) as file:
        start = time.perf_counter()
        while time.perf_counter() < start + seconds:
            offset = _WRITE_BYTES * generator.randrange(len(model) // _WRITE_BYTES)
            model[offset : offset + _WRITE_BYTES] = block = generator.randbytes(_WRITE_BYTES)
            before = time.perf_counter()
            os.pwrite(file.fileno(), block, offset)
            latencies.append(time.perf_counter() - before)
        before = time.perf_counter()
        os.fsync(file.fileno())
        end = time.perf_counter()
    return {
        "Writes a second, with a final `fsync`": f"{len(latencies) / (end - start):,.0f}",
        "Median write, ms": f"{1000 * np.median(latencies):.2f}",
        "99.9th percentile, ms": f"{1000 * np.percentile(latencies, 99.9):,.1f}",
        "Worst write, ms": f"{1000 * max(latencies):,.0f}",
        "The `fsync`, ms": f"{1000 * (end - before):,.0f}",
    }


def run(workspace: Workspace) -> None:
    with open_lab(workspace) as lab:
        model, seconds = lab.noise(_FILE_MIB), lab.scaled(_SECONDS)
        volume = Volume(lab)
        with volume.mounted() as mount:
            write_file(mount.path / "file", model)
        extents, fresh_seconds = volume.info()["extents"], read_seconds(volume)
        with volume.mounted() as mount:
            figures = _overwrite(mount.path / "file", model, seconds)
            figures["The mount's peak MiB"] = f"{mount.peak_mib():,.0f}"
        figures["Extents, before and after"] = f"{extents:,}, {volume.info()['extents']:,}"
        figures["Cold read, before and after, MB/s"] = ", ".join(
            f"{len(model) / 1e6 / run:,.0f}" for run in (fresh_seconds, read_seconds(volume))
        )
        verify(volume, model)
    title = f"{seconds} s of overwrites in {len(model) // MIB:,} MiB"
    print_table([title, "**Headrace**, SQLite and MinIO"], map(list, figures.items()))
