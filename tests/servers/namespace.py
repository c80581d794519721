"""A network namespace with no name. Only a descriptor and its processes keep it, so nothing of it
outlives them, even if they are killed."""

import ctypes
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.servers.process import MissingServerError

_LIBC = ctypes.CDLL(None, use_errno=True)
_CLONE_NEWNET = 0x40000000
_OF_THIS_THREAD = "/proc/thread-self/ns/net"
_TOOLS = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/sbin"])


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@contextmanager
def _coming_back() -> Iterator[None]:
    home = os.open(_OF_THIS_THREAD, os.O_RDONLY)
    try:
        yield
    finally:
        _check(_LIBC.setns(home, _CLONE_NEWNET))
        os.close(home)


class Namespace:
    def __init__(self) -> None:
        try:
            with _coming_back():
                _check(_LIBC.unshare(_CLONE_NEWNET))
                self._descriptor = os.open(_OF_THIS_THREAD, os.O_RDONLY)
        except PermissionError:
            raise MissingServerError("network namespaces need root, with CAP_SYS_ADMIN") from None
        self.path = f"/proc/{os.getpid()}/fd/{self._descriptor}"

    def close(self) -> None:
        os.close(self._descriptor)
        # The number will be given to another file.
        self._descriptor, self.path = -1, "/closed"

    @contextmanager
    def entered(self) -> Iterator[None]:
        with _coming_back():
            _check(_LIBC.setns(self._descriptor, _CLONE_NEWNET))
            yield

    def run(self, tool: str, *commands: str) -> None:
        """Commands of `ip`, `tc` or `bridge`."""
        program = shutil.which(tool, path=_TOOLS)
        if program is None:
            raise MissingServerError(f"{tool} is missing: run `tools/install-system-packages test`")
        with self.entered():
            done = subprocess.run(
                [program, "-batch", "-"], input="\n".join(commands), capture_output=True, text=True
            )
        if done.returncode != 0:
            raise RuntimeError(f"{tool} failed: {done.stderr}")

    def set(self, settings: Mapping[str, object]) -> None:
        """By their paths below /proc/sys/net. Any that is absent or forbidden is left out."""
        with self.entered():
            for name, value in settings.items():
                with suppress(FileNotFoundError, PermissionError):
                    Path("/proc/sys/net", name).write_text(str(value))

    def traffic(self, device: str) -> tuple[int, int]:
        """The bytes that it has sent and received."""
        with self.entered():
            lines = Path("/proc/thread-self/net/dev").read_text().splitlines()
        for name, _, counts in (line.partition(":") for line in lines):
            if name.strip() == device:
                return int(counts.split()[8]), int(counts.split()[0])
        raise OSError(f"there is no device {device}")
