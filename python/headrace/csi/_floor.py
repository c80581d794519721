"""An empty, read-only file system beneath each mount.

While a dead mount is being replaced, a container that restarts would otherwise get the host's own
folder, and write to it unawares.
"""

import ctypes
import os
from pathlib import Path

FLOOR = "headrace-floor"
_READ_ONLY, _DETACH = 1, 2
_LIBC = ctypes.CDLL(None, use_errno=True)


def lay_floor(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    source, target = FLOOR.encode(), os.fsencode(folder)
    _check(_LIBC.mount(source, target, b"tmpfs", ctypes.c_ulong(_READ_ONLY), b"size=4k"), folder)


def remove_floor(folder: Path) -> None:
    _check(_LIBC.umount2(os.fsencode(folder), _DETACH), folder)


def _check(result: int, folder: Path) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))
