"""libnfs 4 or 5, as a real NFS client. Its calls raise OSError."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_int, c_uint64, c_void_p
from typing import Any

from tests.servers.process import MissingServerError

_STATUS = "dev ino mode nlink uid gid rdev size blksize blocks atime mtime ctime ans mns cns used"


class Status(ctypes.Structure):
    _fields_ = tuple((name, c_uint64) for name in _STATUS.split())


class _Entry(ctypes.Structure):
    _fields_ = (("next", c_void_p), ("name", c_char_p))


def _load() -> ctypes.CDLL:
    for name in "libnfs.so.13", "libnfs.so.14":
        try:
            library = ctypes.CDLL(name)
        except OSError:
            continue
        library.nfs_init_context.restype = library.nfs_parse_url_dir.restype = c_void_p
        library.nfs_get_error.restype = c_char_p
        library.nfs_readdir.restype = POINTER(_Entry)
        return library
    raise MissingServerError("libnfs is not installed: run `tools/install-system-packages test`")


class Nfs:
    def __init__(self) -> None:
        self.library = _load()
        self.context = c_void_p(self.library.nfs_init_context())

    def call(self, name: str, *arguments: Any) -> int:
        """Of `nfs_NAME`, whose first argument is the context."""
        given = [os.fsencode(one) if isinstance(one, str) else one for one in arguments]
        result = int(getattr(self.library, f"nfs_{name}")(self.context, *given))
        if result < 0:
            raise OSError(-result, repr(self.library.nfs_get_error(self.context)))
        return result

    def stat(self, path: str) -> Status:
        self.call("lstat64", path, byref(status := Status()))
        return status

    def names(self, path: str) -> list[str]:
        self.call("opendir", path, byref(directory := c_void_p()))
        names = []
        while entry := self.library.nfs_readdir(self.context, directory):
            names.append(os.fsdecode(entry.contents.name))
        self.library.nfs_closedir(self.context, directory)
        return sorted(name for name in names if name not in (".", ".."))

    @contextmanager
    def open(self, path: str, flags: int = os.O_RDONLY, mode: int = 0o644) -> Iterator[c_void_p]:
        file = c_void_p()
        if flags & os.O_CREAT:
            self.call("create", path, flags, mode, byref(file))
        else:
            self.call("open", path, flags, byref(file))
        try:
            yield file
        finally:
            self.call("close", file)

    def read_into(self, file: c_void_p, offset: int, buffer: "ctypes.Array[ctypes.c_char]") -> int:
        return self.call("pread", file, c_uint64(offset), c_uint64(len(buffer)), buffer)

    def read(self, path: str) -> bytes:
        buffer, content = ctypes.create_string_buffer(4 << 20), bytearray()
        with self.open(path) as file:
            while count := self.read_into(file, len(content), buffer):
                content += ctypes.string_at(buffer, count)
        return bytes(content)

    def write(self, path: str, data: bytes, offset: int = 0, flags: int = os.O_CREAT) -> None:
        with self.open(path, os.O_WRONLY | flags) as file:
            for start in range(0, len(data), 8 << 20):
                piece = data[start : start + (8 << 20)]
                count = self.call(
                    "pwrite", file, c_uint64(offset + start), c_uint64(len(piece)), piece
                )
                assert count == len(piece)
            self.call("fsync", file)


@contextmanager
def nfs_mount(
    port: int, path: str, uid: int = 0, gid: int = 0, mount_port: int = 0
) -> Iterator[Nfs]:
    client = Nfs()
    library, context = client.library, client.context
    ports = f"nfsport={port}&mountport={mount_port or port}"
    url = f"nfs://127.0.0.1{path}?{ports}&uid={uid}&gid={gid}&dircache=0&auto-traverse-mounts=0"
    library.nfs_destroy_url(c_void_p(library.nfs_parse_url_dir(context, url.encode())))
    library.nfs_set_timeout(context, c_int(60_000))
    try:
        client.call("mount", "127.0.0.1", path)
        yield client
    finally:
        library.nfs_destroy_context(context)
