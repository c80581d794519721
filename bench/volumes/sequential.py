"""One large file, read and written from start to end by one thread, 1 MiB at a time."""

import http.client
import os
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from bench.volumes.lab import BUCKET, MIB, Lab, open_lab
from bench.volumes.mounts import Bare, FileSystem, Rclone, S3fs, Volume, Weed
from bench.workspace import NATIVE, Workspace, output_of, print_table

_FILE_MIB = 1024
_OBJECT_BYTES = 16 * MIB
_CONNECTIONS = 2, 8
_OURS = "**Headrace**"

Measures = dict[str, Callable[[], float]]


def write_file(path: Path, content: bytearray | memoryview) -> float:
    """The seconds that it takes, with `fsync` and `close`."""
    view, start = memoryview(content), time.perf_counter()
    with path.open("wb", buffering=0) as file:
        while view:
            view = view[file.write(view[:MIB]) :]
        os.fsync(file.fileno())
    return time.perf_counter() - start


def read_seconds(system: FileSystem, cache: Path | None = None) -> float:
    buffer = bytearray(MIB)
    with system.mounted(cache) as mount:
        start = time.perf_counter()
        with (mount.path / "file").open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
        return time.perf_counter() - start


def _warm_seconds(system: FileSystem, source: Path, cache: Path | None = None) -> float:
    """With the files that it is served from in the page cache, which may have dropped them."""
    buffer = bytearray(MIB)
    for path in filter(Path.is_file, [source, *source.rglob("*")]):
        with path.open("rb", buffering=0) as file:
            # A cache's file has room for more than it holds.
            while file.tell() < 512 * path.stat().st_blocks and file.readinto(buffer):
                pass
    return read_seconds(system, cache)


def verify(system: FileSystem, content: bytearray, cache: Path | None = None) -> None:
    with system.mounted(cache) as mount:
        if (mount.path / "file").read_bytes() != content:
            raise SystemExit(f"{type(system).__name__} returned other bytes")


def _print(
    title: str,
    size: int,
    seconds: Mapping[str, list[float]],
    durability: Mapping[str, str] | None = None,
) -> None:
    rows = []
    for name, runs in seconds.items():
        rates = [size / 1e6 / run for run in runs]
        ratio = median(runs) / median(seconds[_OURS])
        spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
        rows.append([name, f"{median(rates):,.0f}", spread, f"{ratio:.2f}"])
        rows[-1] += [durability[name]] if durability else []
    header = [f"{title}, {size // MIB:,} MiB", "MB/s", "Range", "Headrace's ratio"]
    print_table(header + (["Durability at the end"] if durability else []), rows)


def _get_seconds(url: str, size: int, connections: int) -> float:
    return float(output_of(NATIVE / "bench_raw_gets", 8 * MIB, connections, url, size))


def reads(workspace: Workspace) -> None:
    with open_lab(workspace) as lab:
        content = lab.noise(_FILE_MIB)
        write_file(local := lab.folder / "file", content)
        client = lab.minio.client()
        client.upload_file(local, BUCKET, "file")
        url = client.generate_presigned_url("get_object", {"Bucket": BUCKET, "Key": "file"})

        volume = Volume(lab)
        systems: dict[str, FileSystem] = {_OURS: volume}
        if workspace.with_peers:
            systems |= {Weed.TITLE: Weed(lab), "s3fs": S3fs(lab), "`rclone mount`": Rclone(lab)}
        for system in systems.values():
            if isinstance(system, Volume | Weed):
                with system.mounted() as mount:
                    write_file(mount.path / "file", content)
            verify(system, content)

        cold: Measures = {name: partial(read_seconds, system) for name, system in systems.items()}
        cold["Headrace, `--cache-size 0`"] = partial(read_seconds, volume.without_disk_cache())
        for count in _CONNECTIONS:
            cold[f"Raw GETs, {count} at once"] = partial(_get_seconds, url, len(content), count)
        _print("Cold", len(content), lab.in_turns(cold))
        if workspace.with_peers:
            print(f"\n{Weed.NOTE}")

        verify(volume, content, cache := lab.new_folder())
        if 512 * sum(file.stat().st_blocks for file in cache.rglob("*")) < 0.9 * len(content):
            raise SystemExit("the mount has not kept the file in the host cache")
        cached: Measures = {
            _OURS: partial(_warm_seconds, volume, cache, cache),
            "Bare FUSE daemon": partial(_warm_seconds, Bare(lab, local, is_direct=False), local),
            "Bare FUSE daemon, direct I/O": partial(
                _warm_seconds, Bare(lab, local, is_direct=True), local
            ),
        }
        _print("From the host cache", len(content), lab.in_turns(cached))


def _mount_seconds(system: FileSystem, content: bytearray) -> float:
    with system.mounted() as mount:
        return write_file(mount.path / uuid.uuid4().hex, content)


def _parts_seconds(
    content: bytearray, count: int, put: Callable[[int, memoryview], object]
) -> float:
    view = memoryview(content)
    parts = [view[at : at + _OBJECT_BYTES] for at in range(0, len(view), _OBJECT_BYTES)]
    with ThreadPoolExecutor(count) as threads:
        start = time.perf_counter()
        list(threads.map(put, range(len(parts)), parts))
        return time.perf_counter() - start


def _put_seconds(lab: Lab, content: bytearray, count: int) -> float:
    """The client neither signs nor checksums the bytes."""
    minio, client = lab.minio, lab.minio.client()
    names = [{"Bucket": BUCKET, "Key": f"raw/{at}"} for at in range(0, len(content), _OBJECT_BYTES)]
    urls = [client.generate_presigned_url("put_object", name) for name in names]

    def put(number: int, part: memoryview) -> None:
        with closing(http.client.HTTPConnection(minio.host, minio.port, timeout=120)) as connection:
            connection.request("PUT", urls[number].removeprefix(minio.endpoint), part)
            if (status := connection.getresponse().status) != 200:
                raise SystemExit(f"MinIO answered a PUT with {status}")

    seconds = _parts_seconds(content, count, put)
    for name in names:
        client.delete_object(**name)
    return seconds


def _file_seconds(lab: Lab, content: bytearray) -> float:
    with lab.scratch() as folder:
        return write_file(folder / "file", content)


def _files_seconds(lab: Lab, content: bytearray, count: int) -> float:
    with lab.scratch() as folder:
        return _parts_seconds(content, count, lambda at, part: write_file(folder / str(at), part))


def writes(workspace: Workspace) -> None:
    with open_lab(workspace) as lab:
        content = lab.noise(_FILE_MIB)
        measures: Measures = {_OURS: partial(_mount_seconds, Volume(lab), content)}
        for count in _CONNECTIONS:
            measures[f"PUTs of 16 MiB, {count} at once"] = partial(
                _put_seconds, lab, content, count
            )
        durability = dict.fromkeys(measures, "on MinIO") | {_OURS: "on MinIO; catalog synced"}
        if workspace.with_peers:
            measures[Weed.TITLE] = partial(_mount_seconds, Weed(lab), content)
            durability[Weed.TITLE] = Weed.DURABILITY
        _print("To MinIO", len(content), lab.in_turns(measures), durability)
        if workspace.with_peers:
            print(f"\n{Weed.NOTE}")

    with open_lab(workspace) as lab:
        measures = {
            _OURS: partial(_mount_seconds, Volume(lab, pool=lab.new_folder()), content),
            "One plain file": partial(_file_seconds, lab, content),
            "Plain files of 16 MiB, 4 at once": partial(_files_seconds, lab, content, 4),
        }
        durability = dict.fromkeys(measures, "synced") | {_OURS: "synced, with the catalog"}
        _print("To a directory", len(content), lab.in_turns(measures), durability)
