"""Finding, starting and stopping a server's process."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

# Where `make servers` installs them.
INSTALLED = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser() / "headrace-servers"


class MissingServerError(Exception):
    """This machine lacks a server. The message says which, and how to get it."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(
    command: Sequence[object],
    *,
    log: Path,
    is_ready: Callable[[], bool],
    environment: Mapping[str, str] | None = None,
    seconds: float = 180,
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run `command` for the length of the block, once `is_ready` neither denies nor raises."""
    with log.open("ab") as output:
        # It ends with this process, even if that is killed.
        process = subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", *map(str, command)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | dict(environment or {}),
        )
    try:
        deadline = time.monotonic() + seconds
        while not _answers(is_ready):
            if process.poll() is not None or time.monotonic() > deadline:
                tail = log.read_text(errors="replace")[-4000:]
                raise RuntimeError(f"{command[0]} did not start:\n{tail}")
            time.sleep(0.05)
        yield process
    finally:
        process.kill()
        process.wait()


def _answers(is_ready: Callable[[], bool]) -> bool:
    try:
        return is_ready()
    except OSError:
        return False
