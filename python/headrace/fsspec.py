"""Volumes as an fsspec file system, for pyarrow, pandas, `datasets` and the like."""

import errno
import os
import posixpath
from collections.abc import Iterator
from datetime import datetime, timezone
from glob import has_magic
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.spec import AbstractBufferedFile

from headrace import _arguments, _core
from headrace.errors import ExistsError, NotFoundError, StorageError, UsageError

__all__ = ["HeadraceFile", "HeadraceFileSystem"]

_SCHEME = "headrace://"
# The core reads ahead and gathers writes. These only spare it the smallest calls.
_READ_BYTES = 256 << 10
_WRITE_BYTES = 1 << 20
_LINE_BYTES = 4096

Info = dict[str, Any]


def _info(row: tuple[bytes, str, int, str, int]) -> Info:
    key, kind, size, version, modified_ms = row
    name = os.fsdecode(key).removeprefix(_SCHEME)
    info = {"name": name, "type": kind, "size": size, "mtime": modified_ms / 1000}
    return info | ({"version": version} if kind == "file" else {"islink": version == "link"})


def _refusal(number: int, place: bytes) -> StorageError:
    kinds: dict[int, type[StorageError]] = {errno.ENOENT: NotFoundError, errno.EEXIST: ExistsError}
    refusal = kinds.get(number, StorageError)(f"{os.fsdecode(place)}: {os.strerror(number)}")
    refusal.errno = number
    return refusal


class _Plan:
    """Stands in for a file system in fsspec's `copy`, to learn what would go where."""

    def __init__(self, system: "HeadraceFileSystem") -> None:
        self._system = system
        self.pairs: list[tuple[str, str]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._system, name)

    def cp_file(self, path1: str, path2: str) -> None:
        source, target = (posixpath.normpath(self._strip_protocol(p)) for p in (path1, path2))
        if source != target:
            self.pairs.append((source, target))


class HeadraceFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """Paths are "VOLUME/PATH", with or without "headrace://". No listing is remembered."""

    protocol = "headrace"

    def __init__(
        self,
        *,
        catalog: _arguments.Place | None = None,
        cache_dir: _arguments.Place | None = None,
        cache_size: int | str | None = None,
        cache_eviction: _arguments.Eviction | None = None,
        cache_ttl: float | str | None = None,
        cluster: _arguments.Names | None = None,
        zone: str | None = None,
        access_key: str | None = None,
        **options: Any,
    ) -> None:
        """The arguments are the loader's, and by default HEADRACE_CATALOG and the like."""
        super().__init__(**options)
        cache = _arguments.cache(cache_dir, cache_size, cache_eviction, cache_ttl)
        access = _arguments.access(cluster, zone, access_key, catalog)
        self._native = _core.Files(_core.CacheSettings(*cache), _core.Access(*access))

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        stripped = super()._strip_protocol(path)
        return stripped if isinstance(stripped, list) else stripped.lstrip("/")

    def _place(self, path: str) -> bytes:
        return _arguments.place("path", _SCHEME + self._strip_protocol(path))

    # fsspec's own tests of existence take every failure for an absence.
    def _type(self, path: str) -> str | None:
        try:
            return str(self.info(path)["type"])
        except NotFoundError:
            return None

    def exists(self, path: str, **kwargs: Any) -> bool:
        return self._type(path) is not None

    def isdir(self, path: str) -> bool:
        return self._type(path) == "directory"

    def isfile(self, path: str) -> bool:
        return self._type(path) == "file"

    def info(self, path: str, **kwargs: Any) -> Info:
        row = self._native.stat(self._place(path))
        if row is None:
            raise _refusal(errno.ENOENT, self._place(path))
        return _info(row)

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"], timezone.utc)

    def ls(self, path: str, detail: bool = True, **kwargs: Any) -> list[Info] | list[str]:
        infos = [_info(row) for row in self._native.list(self._place(path))]
        if not infos and (itself := self.info(path))["type"] != "directory":
            infos = [itself]
        return infos if detail else [str(info["name"]) for info in infos]

    def walk(
        self, path: str, *arguments: Any, _below: bool = False, **kwargs: Any
    ) -> Iterator[Any]:
        """It enters no link but `path` itself, nor do `find`, `glob` and `du`."""
        if not (_below and self.info(path).get("islink")):
            yield from super().walk(path, *arguments, _below=True, **kwargs)

    def expand_path(
        self, path: Any, recursive: bool = False, maxdepth: int | None = None, **kwargs: Any
    ) -> list[str]:
        """A name that exists is no pattern."""
        found: set[str] = set()
        for typed in [path] if isinstance(path, str | os.PathLike) else path:
            name = self._strip_protocol(typed)
            is_pattern = has_magic(name) and not self.exists(name)
            if is_pattern:
                matches = self.glob(name, maxdepth=maxdepth, detail=True)
            else:
                matches = {name: {}} if not recursive or self.exists(name) else {}
            found |= set(matches)
            depth = maxdepth - 1 if is_pattern and maxdepth is not None else maxdepth
            for match, info in matches.items():
                if (
                    recursive
                    and depth != 0
                    and not info.get("islink")
                    and info.get("type") != "file"
                ):
                    found |= set(self.find(match, maxdepth=depth, withdirs=True))
        if not found:
            raise _refusal(errno.ENOENT, os.fsencode(str(path)))
        return sorted(found)

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        if not exist_ok and self.exists(path):
            raise _refusal(errno.EEXIST, self._place(path))
        self._native.make_folder(self._place(path))

    def mkdir(self, path: str, create_parents: bool = True, **kwargs: Any) -> None:
        if not create_parents and not self.exists(self._parent(path) or path):
            raise _refusal(errno.ENOENT, self._place(self._parent(path) or path))
        self.makedirs(path)

    def rmdir(self, path: str) -> None:
        if self.info(path)["type"] != "directory":
            raise _refusal(errno.ENOTDIR, self._place(path))
        self._native.remove(self._place(path))

    def rm_file(self, path: str) -> None:
        self.info(path)
        self._native.remove(self._place(path))

    def rm(
        self, path: str | list[str], recursive: bool = False, maxdepth: int | None = None
    ) -> None:
        """A link is removed, and never what it leads to."""
        if maxdepth is not None:
            raise UsageError("rm takes no maxdepth", "name the files, or give a pattern")
        for typed in [path] if isinstance(path, str | os.PathLike) else path:
            matches = [typed] if self.exists(typed) else self.expand_path(typed)
            if len(matches) == 1:
                self.info(matches[0])
            for match in reversed(matches):
                (self._native.remove_tree if recursive else self._native.remove)(self._place(match))

    def cp_file(self, path1: str, path2: str, **kwargs: Any) -> None:
        if self.isdir(path1):
            self.makedirs(path2, exist_ok=True)
        else:
            self._native.copy(self._place(path1), self._place(path2))

    def mv(
        self,
        path1: str | list[str],
        path2: str | list[str],
        recursive: bool = False,
        maxdepth: int | None = None,
        **kwargs: Any,
    ) -> None:
        """Within a volume each file is renamed, and so is one folder that gets a new name."""
        if isinstance(path1, str) and isinstance(path2, str) and maxdepth is None:
            if self._place(path1) == self._place(path2):
                return
            is_one = not has_magic(path1) or self.exists(path1)
            is_plain = is_one and not path2.endswith("/") and not self.isdir(path2)
            if is_plain and self._native.move(self._place(path1), self._place(path2)):
                return
        plan = _Plan(self)
        AbstractFileSystem.copy(plan, path1, path2, recursive, maxdepth, on_error="raise")
        folders = []
        for source, target in plan.pairs:
            if target.startswith(source + "/"):
                raise _refusal(errno.EINVAL, self._place(target))
        for source, target in plan.pairs:
            info = self.info(source)
            if info["type"] == "directory" and not info["islink"]:
                self.makedirs(target, exist_ok=True)
                folders.append(source)
            elif not self._native.move(self._place(source), self._place(target)):
                self._native.copy(self._place(source), self._place(target))
                self.rm_file(source)
        for folder in sorted(folders, reverse=True):
            if not self.ls(folder):
                self.rmdir(folder)

    def cat_file(
        self, path: str, start: int | None = None, end: int | None = None, **kwargs: Any
    ) -> bytes:
        file = _core.OldFile(self._native, self._place(path))
        first, last, _ = slice(start, end).indices(file.row[2])
        return file.read(first, last)

    def pipe_file(self, path: str, value: bytes, mode: str = "overwrite", **kwargs: Any) -> None:
        file = _core.NewFile(self._native, self._place(path), mode == "create")
        file.append(value if isinstance(value, bytes) else bytes(memoryview(value)))
        file.commit()

    def _open(self, path: str, mode: str = "rb", **kwargs: Any) -> "HeadraceFile":
        if mode not in ("rb", "wb", "xb"):
            raise UsageError(
                f"{_SCHEME}{path}: a file is read, or written whole; not opened with {mode!r}",
                "to append to it or change it in place, use `headrace mount`",
            )
        if mode == "xb" and self.exists(path):
            raise _refusal(errno.EEXIST, self._place(path))
        return HeadraceFile(self, path, mode, **kwargs)


class HeadraceFile(AbstractBufferedFile):  # type: ignore[misc]
    """It reads the version that was there when it was opened, or appears whole when it closes."""

    _old: _core.OldFile
    _new: _core.NewFile | None = None

    def __init__(
        self,
        fs: HeadraceFileSystem,
        path: str,
        mode: str = "rb",
        block_size: int | None = None,
        **options: Any,
    ) -> None:
        if mode == "rb":
            self._old = _core.OldFile(fs._native, fs._place(path))
            self.details = _info(self._old.row)
            options["size"] = self.details["size"]
        else:
            self._new = _core.NewFile(fs._native, fs._place(path), mode == "xb")
        block_size = block_size or (_READ_BYTES if mode == "rb" else _WRITE_BYTES)
        super().__init__(fs, path, mode, block_size, **options)

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self._old.read(start, end)

    def readline(self, size: int = -1) -> bytes:
        start = self.tell()
        line: bytes = self.readuntil(b"\n", _LINE_BYTES)
        if 0 <= size < len(line):
            self.seek(start + size)
        return line[: self.tell() - start]

    def _upload_chunk(self, final: bool = False) -> bool:
        assert self._new is not None
        self._new.append(self.buffer.getvalue())
        if final and self.autocommit:
            self.commit()
        return True

    def commit(self) -> None:
        if self._new is not None:
            self._new.commit()

    def discard(self) -> None:
        if self._new is not None:
            self._new.discard()
            self.closed = True

    def close(self) -> None:
        try:
            super().close()
        finally:
            if hasattr(self, "_old"):  # It keeps a removed file from garbage collection.
                del self._old

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        """After an exception, nothing is written."""
        if kind is not None:
            self.discard()
        self.close()

    def __del__(self) -> None:
        # One that has failed, or belongs to the process that this one was forked from, is dropped.
        if self._new is not None and self._new.is_open and not self.closed:
            self.close()
