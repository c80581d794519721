"""A program on a mount, which knows what each of its files may be."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

SHARED = [f"shared-{number}" for number in range(4)]
# Directories that all workers try to move into each other.
NOMADS = [f"nomad-{number}" for number in range(3)]


@dataclass
class File:
    name: str  # Each of its names starts with this and a dot.
    content: bytes
    paths: frozenset[str] = frozenset()
    # After a call that has failed, it is left alone. It may also have these paths instead.
    doubt: frozenset[str] | None = None
    is_written: bool = False


@dataclass
class Worker:
    name: str
    mount: Path
    random: Random
    files: list[File] = field(default_factory=list)
    directories: list[str] = field(default_factory=SHARED.copy)
    acknowledged: int = 0
    _names: int = 0
    _root: int = -1  # The mount, during a step.

    def run(self, stop: threading.Event) -> None:
        steps = [self._create, self._rename, self._link, self._unlink, self._mkdir, self._wander]
        while not stop.is_set():
            try:
                self._root = os.open(self.mount, os.O_RDONLY)
            except OSError:
                stop.wait(0.01)
                continue
            try:
                # All goes by this descriptor, so nothing lands in the bare folder under the mount.
                if os.fstat(self._root).st_dev == self.mount.parent.stat().st_dev:
                    stop.wait(0.01)
                else:
                    self.random.choices(steps, [4, 6, 2, 2, 1, 2])[0]()
            except OSError:
                stop.wait(0.01)
            finally:
                with suppress(OSError):
                    os.close(self._root)

    def _new_path(self, name: str) -> str:
        self._names += 1
        return f"{self.random.choice(self.directories)}/{name}.{self._names}"

    def _sync(self, directory: str) -> None:
        descriptor = os.open(directory, os.O_RDONLY, dir_fd=self._root)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def _change(self, file: File, paths: frozenset[str], call: Callable[[], None]) -> None:
        file.doubt = paths
        call()
        for path in sorted(paths ^ file.paths):
            self._sync(path.rpartition("/")[0])
        file.paths, file.doubt, file.is_written = paths, None, True
        self.acknowledged += 1

    def _create(self) -> None:
        size = self.random.choice([0, 100, 20_000, 150_000])
        file = File(f"{self.name}-{len(self.files)}", self.random.randbytes(size))
        self.files.append(file)
        path = self._new_path(file.name)

        def write() -> None:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with os.fdopen(os.open(path, flags, 0o644, dir_fd=self._root), "wb") as stream:
                stream.write(file.content)
                stream.flush()
                os.fsync(stream.fileno())

        self._change(file, frozenset([path]), write)

    def _pick(self) -> tuple[File, str]:
        sound = [file for file in self.files if file.paths and file.doubt is None]
        if not sound:
            raise FileNotFoundError
        file = self.random.choice(sound)
        return file, self.random.choice(sorted(file.paths))

    def _rename(self) -> None:
        file, old = self._pick()
        new, root = self._new_path(file.name), self._root
        self._change(
            file,
            file.paths - {old} | {new},
            lambda: os.rename(old, new, src_dir_fd=root, dst_dir_fd=root),
        )

    def _link(self) -> None:
        file, old = self._pick()
        new, root = self._new_path(file.name), self._root
        self._change(
            file, file.paths | {new}, lambda: os.link(old, new, src_dir_fd=root, dst_dir_fd=root)
        )

    def _unlink(self) -> None:
        file, old = self._pick()
        self._change(file, file.paths - {old}, lambda: os.unlink(old, dir_fd=self._root))

    def _mkdir(self) -> None:
        path = self._new_path(f"folder-{self.name}")
        os.mkdir(path, dir_fd=self._root)
        self._sync(path.rpartition("/")[0])
        self.directories.append(path)

    def _wander(self) -> None:
        walk = os.fwalk("nomads", dir_fd=self._root)
        places = {path.rpartition("/")[2]: path for path, *_ in walk}
        moved, into = self.random.choice(NOMADS), self.random.choice([*NOMADS, "nomads"])
        if moved in places and into in places:
            root = self._root
            os.rename(places[moved], f"{places[into]}/{moved}", src_dir_fd=root, dst_dir_fd=root)
