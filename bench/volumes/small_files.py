"""Files of 4 KiB in one directory, created and then read on a new mount, by one thread."""

import os
import random
import time
import uuid
from functools import partial
from pathlib import Path
from statistics import median

from bench.volumes.lab import DATABASES, open_lab
from bench.volumes.mounts import FileSystem, Volume, Weed
from bench.workspace import Workspace, print_table

_FILES = 2000
_FILE_BYTES = 4096


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _create_rate(folder: Path, contents: list[bytes], syncs_each: bool) -> float:
    folder.mkdir()
    start = time.perf_counter()
    for number, content in enumerate(contents):
        descriptor = os.open(f"{folder}/{number}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
        try:
            os.write(descriptor, content)
            if syncs_each:
                os.fsync(descriptor)
        finally:
            os.close(descriptor)
    sync_folder(folder)
    return len(contents) / (time.perf_counter() - start)


def _read_rate(folder: Path, contents: list[bytes]) -> float:
    start = time.perf_counter()
    for number, content in enumerate(contents):
        descriptor = os.open(f"{folder}/{number}", os.O_RDONLY)
        try:
            if os.read(descriptor, _FILE_BYTES) != content:
                raise SystemExit(f"{folder}/{number} has other bytes")
        finally:
            os.close(descriptor)
    return len(contents) / (time.perf_counter() - start)


def _rates(system: FileSystem, contents: list[bytes]) -> tuple[float, float, float]:
    name = uuid.uuid4().hex
    with system.mounted() as mount:
        created = _create_rate(mount.path / name, contents, syncs_each=False)
        synced = _create_rate(mount.path / f"{name}-synced", contents[::5], syncs_each=True)
    with system.mounted() as mount:
        return created, synced, _read_rate(mount.path / name, contents)


def run(workspace: Workspace) -> None:
    with open_lab(workspace) as lab:
        generator = random.Random(0)
        contents = [generator.randbytes(_FILE_BYTES) for _ in range(lab.scaled(_FILES))]
        systems: dict[str, FileSystem] = {
            f"**Headrace**, {database}": Volume(lab, database) for database in DATABASES
        }
        if workspace.with_peers:
            systems[Weed.TITLE] = Weed(lab)
        runs = lab.in_turns({name: partial(_rates, one, contents) for name, one in systems.items()})
    rates = {name: list(map(median, zip(*turns, strict=True))) for name, turns in runs.items()}

    def cell(name: str, column: int) -> str:
        rate = rates[name][column]
        if name == Weed.TITLE or Weed.TITLE not in rates:
            return f"{rate:,.0f}"
        return f"{rate:,.0f} ({rate / rates[Weed.TITLE][column]:.1f} times)"

    header = "Created", "Created, `fsync` each", "Read", "Durability"
    print_table(
        [f"{len(contents):,} files of 4 KiB, a second", *header],
        (
            [
                name,
                *(cell(name, column) for column in range(3)),
                Weed.DURABILITY if name == Weed.TITLE else "at `fsync`",
            ]
            for name in rates
        ),
    )
    print("\nThe time to create them includes an `fsync` of their directory at the end.")
