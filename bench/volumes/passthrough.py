"""One thread's reads of a file through `mount --passthrough`, beside those of the local disk."""

import mmap
import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from bench.volumes.lab import MIB, open_lab
from bench.volumes.mounts import Volume
from bench.volumes.sequential import write_file
from bench.workspace import Workspace, print_table

_FILE_MIB = 1024
_SMALL_BYTES = 4096
_SMALL_READS = 200_000
_LOCAL = "The local file system"


@contextmanager
def _opened(path: Path, is_direct: bool) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | (os.O_DIRECT if is_direct else 0))
    try:
        if not is_direct:
            _read_through(descriptor)
        yield descriptor
    finally:
        os.close(descriptor)


def _read_through(descriptor: int) -> int:
    buffer, at = [mmap.mmap(-1, MIB)], 0
    while count := os.preadv(descriptor, buffer, at):
        at += count
    return at


def _megabytes(is_direct: bool, path: Path) -> float:
    with _opened(path, is_direct) as descriptor:
        start = time.perf_counter()
        return _read_through(descriptor) / 1e6 / (time.perf_counter() - start)


def _small_reads(is_direct: bool, path: Path) -> float:
    pages = range(0, path.stat().st_size, _SMALL_BYTES)
    count = min(len(pages), _SMALL_READS // (20 if is_direct else 1))
    offsets, buffer = random.Random(0).sample(pages, count), [mmap.mmap(-1, _SMALL_BYTES)]
    with _opened(path, is_direct) as descriptor:
        start = time.perf_counter()
        for offset in offsets:
            os.preadv(descriptor, buffer, offset)
        return count / (time.perf_counter() - start)


def run(workspace: Workspace) -> None:
    measures: dict[str, Callable[[Path], float]] = {
        "`O_DIRECT`, MB/s": partial(_megabytes, True),
        "`O_DIRECT`, 4 KiB/s": partial(_small_reads, True),
        "Cached, MB/s": partial(_megabytes, False),
        "Cached, 4 KiB/s": partial(_small_reads, False),
    }
    with open_lab(workspace) as lab:
        content = lab.noise(_FILE_MIB)
        write_file(local := lab.folder / "file", content)
        volume = Volume(lab, pool=lab.new_folder())
        with volume.mounted() as plain, volume.with_passthrough().mounted() as passing:
            write_file(plain.path / "file", content)
            deadline = time.monotonic() + 300
            while os.getxattr(passing.path / "file", "system.headrace.copied") != b"1":
                if time.monotonic() > deadline:
                    raise SystemExit("the mount has made no copy")
                time.sleep(0.1)
            if (passing.path / "file").read_bytes() != content:
                raise SystemExit("the copy has other bytes")
            files = {
                "**`--passthrough`**": passing.path / "file",
                _LOCAL: local,
                "Without it": plain.path / "file",
            }
            columns = [
                lab.in_turns({name: partial(measure, file) for name, file in files.items()})
                for measure in measures.values()
            ]
    rows = [
        [
            name,
            *(
                f"{median(c[name]):,.0f} ({median(c[name]) / median(c[_LOCAL]):.0%})"
                for c in columns
            ),
        ]
        for name in files
    ]
    print_table([f"{len(content) // MIB:,} MiB", *measures], rows)
