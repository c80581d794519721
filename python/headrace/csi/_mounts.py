"""What is mounted. The kernel's table is the driver's only state, so a restart forgets nothing."""

import errno
import os
import re
from dataclasses import dataclass
from pathlib import Path

from headrace.csi._floor import FLOOR


@dataclass(frozen=True)
class Mount:
    volume: str | None  # None for another kind of file system.
    is_read_only: bool
    is_floor: bool = False


def mount_at(folder: Path) -> Mount | None:
    """The topmost. It does not look at `folder` itself, which may be dead or stuck."""
    found = None
    for line in Path("/proc/self/mountinfo").read_bytes().split(b"\n")[:-1]:
        words = line.split(b" ")
        if _unescaped(words[4]) != str(folder):
            continue
        kind, source = words[words.index(b"-", 6) + 1 :][:2]
        volume = _unescaped(source).removeprefix("headrace://")
        is_read_only, is_floor = b"ro" in words[5].split(b","), (kind, volume) == (b"tmpfs", FLOOR)
        found = Mount(volume if kind == b"fuse.headrace" else None, is_read_only, is_floor)
    return found


def is_dead(folder: Path) -> bool:
    """Whether its process has gone."""
    try:
        # No cache answers this, as one would a `stat`, and the mount does not ask its catalog.
        os.getxattr(folder, "system.headrace.pid")
    except OSError as error:
        return error.errno in (errno.ENOTCONN, errno.ECONNABORTED)
    return False


def _unescaped(word: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), word))
