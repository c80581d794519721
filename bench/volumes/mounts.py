"""The file systems that are compared. Each mount is new, so the kernel has cached none of it."""

import copy
import json
import os
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.volumes.lab import BUCKET, Lab
from bench.workspace import HEADRACE, NATIVE, output_of
from tests.servers.process import MissingServerError, running

_UNMOUNT_SECONDS = 120


@dataclass(frozen=True)
class Mount:
    path: Path
    pid: int

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


@dataclass
class FileSystem(ABC):
    lab: Lab

    @abstractmethod
    def _command(self, path: Path, cache: Path) -> Sequence[object]:
        """It stays in the foreground."""

    def _environment(self) -> dict[str, str]:
        return {}

    def _unmount(self, path: Path) -> None:
        output_of("fusermount3", "-u", path)

    @contextmanager
    def mounted(self, cache: Path | None = None) -> Iterator[Mount]:
        """With an empty cache, unless one is given."""
        path = self.lab.new_folder()
        log = path.with_suffix(".log")
        with (
            self.lab.scratch() as scratch,
            running(
                self._command(path, cache or scratch),
                log=log,
                is_ready=path.is_mount,
                environment=self._environment(),
            ) as process,
        ):
            try:
                yield Mount(path, process.pid)
                self._unmount(path)
                process.wait(_UNMOUNT_SECONDS)
            except BaseException:
                subprocess.run(["fusermount3", "-uzq", path])
                print(log.read_text(errors="replace")[-3000:], file=sys.stderr)
                raise


class Volume(FileSystem):
    NAME = "bench"
    _cache_size = "8GiB"
    _flags: tuple[str, ...] = ()

    def __init__(self, lab: Lab, database: str = "SQLite", pool: object = None) -> None:
        """A new one. Its pool is on MinIO, unless one is given."""
        super().__init__(lab)
        self.catalog = lab.new_catalog(database)
        self._ask("create", "--pool", f"hot={pool or lab.new_prefix()}")

    def without_disk_cache(self) -> "Volume":
        other = copy.copy(self)
        other._cache_size = "0"
        return other

    def with_passthrough(self) -> "Volume":
        other = copy.copy(self)
        other._flags = "--read-only", "--passthrough=8GiB"
        return other

    def info(self) -> dict[str, Any]:
        return dict(json.loads(self._ask("info", "--json")))

    def _ask(self, verb: str, *flags: object) -> str:
        return output_of(HEADRACE, "volume", verb, self.NAME, "--catalog", self.catalog, *flags)

    def _command(self, path: Path, cache: Path) -> Sequence[object]:
        flags = "--catalog", self.catalog, "--cache-dir", cache, "--cache-size", self._cache_size
        return HEADRACE, "mount", self.NAME, path, "--foreground", *flags, *self._flags

    def _unmount(self, path: Path) -> None:
        output_of(HEADRACE, "umount", path)


class Weed(FileSystem):
    TITLE = "`weed mount`"
    NOTE = "`weed mount` keeps its data on SeaweedFS's own volume server, and not on MinIO."
    DURABILITY = "none: in its servers' page cache"

    def _command(self, path: Path, cache: Path) -> Sequence[object]:
        seaweed = self.lab.seaweed
        places = f"-dir={path}", f"-cacheDir={cache}", f"-localSocket=@seaweed-{os.getpid()}"
        return seaweed.program, "-logtostderr", "mount", f"-filer={seaweed.filer}", *places


def _program(name: str) -> str:
    if program := shutil.which(name):
        return program
    raise MissingServerError(f"{name} is not installed: run `tools/install-system-packages mounts`")


class S3fs(FileSystem):
    """Of the whole bucket."""

    def _command(self, path: Path, cache: Path) -> Sequence[object]:
        options = f"url={self.lab.minio.endpoint},use_path_request_style,tmpdir={cache}"
        return _program("s3fs"), BUCKET, path, "-f", "-o", options

    def _environment(self) -> dict[str, str]:
        minio = self.lab.minio
        return {"AWSACCESSKEYID": minio.access_key, "AWSSECRETACCESSKEY": minio.secret_key}


class Rclone(FileSystem):
    """Of the whole bucket."""

    def _command(self, path: Path, cache: Path) -> Sequence[object]:
        flags = "--config", os.devnull, "--cache-dir", cache
        return _program("rclone"), "mount", f":s3:{BUCKET}", path, *flags

    def _environment(self) -> dict[str, str]:
        minio = self.lab.minio
        return {
            "RCLONE_S3_PROVIDER": "Minio",
            "RCLONE_S3_ENDPOINT": minio.endpoint,
            "RCLONE_S3_ACCESS_KEY_ID": minio.access_key,
            "RCLONE_S3_SECRET_ACCESS_KEY": minio.secret_key,
        }


@dataclass
class Bare(FileSystem):
    """A local file, served by bench/bare_mount.cc."""

    file: Path
    is_direct: bool

    def _command(self, path: Path, cache: Path) -> Sequence[object]:
        return NATIVE / "bench_bare_mount", self.file, path, ("cached", "direct")[self.is_direct]

    @contextmanager
    def mounted(self, cache: Path | None = None) -> Iterator[Mount]:
        with super().mounted(cache) as mount:
            if os.geteuid() == 0:  # For others, the kernel reads only 128 KiB ahead.
                device = mount.path.stat().st_dev
                settings = Path(f"/sys/class/bdi/{os.major(device)}:{os.minor(device)}")
                (settings / "read_ahead_kb").write_text("512")
            yield mount
