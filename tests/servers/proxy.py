"""A proxy on loopback that passes HTTP through untouched, but for the faults it is told to add."""

import json
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tests.servers.process import MissingServerError, free_port, running

_ROOT = Path(__file__).resolve().parents[2]
_PROGRAM = _ROOT / os.environ.get("HEADRACE_TEST_BUILD", "build/release") / "tests/fault_proxy"


class Counters(NamedTuple):
    connections: int
    requests: int
    running: int
    most_running: int
    bytes_down: int  # Of bodies.
    bytes_up: int


class Request(NamedTuple):
    method: str
    path: str  # As it was sent, without the query.
    query: str
    range: str  # The header, or "".
    status: int  # 0 if the client got none.
    bytes: int  # Of the answer's body, as far as it was passed on.
    bytes_up: int
    time: float  # Of its arrival, by time.monotonic().
    seconds: float
    fault: str  # "", or such as "stuck_body", "slow_down", "cut_after", "over_limit" and "flip".

    @property
    def offset(self) -> int:
        """Where its range starts. 0 without one."""
        return int(self.range.removeprefix("bytes=").partition("-")[0] or 0)


@dataclass(frozen=True)
class Proxy:
    port: int
    control_port: int
    log: Path

    @property
    def endpoint(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def set(self, **faults: float | str) -> None:
        """Change the named settings for the requests that arrive from now on.

        rtt_ms         added to each request, and once more to a connection's first
        stuck          the share held for `stuck_seconds` (2): half before the server sees them,
                       half in mid-body
        slow_down      the share answered 503 SlowDown
        cut            the share reset at `cut_at`: "before" the server sees them, in mid-"body",
                       "after" it has acted, or "any" of the three (the default)
        most_requests  at once; more are answered 503 SlowDown. 0 is no limit
        only_path      the above are only for requests whose path and query contain it
        outage         if True, connections are refused, and open ones reset when they carry a byte
        flip           how many more bodies get their middle byte inverted, of the requests whose
                       path and query contain `flip_path`
        seed           restarts the draws, which decide the fate of the n-th request to arrive

        The body is the request's if it has one, else the answer's.
        """
        self._control(faults)

    def counters(self) -> Counters:
        self._settle()
        return self._control({})

    def requests(self) -> list[Request]:
        """Those that have ended, in the order of their arrival."""
        self._settle()
        *lines, _unfinished = self.log.read_text(errors="replace").split("\n")
        return sorted(map(_parse, lines), key=lambda request: request.time)

    def _settle(self) -> None:
        # A client has its answer a moment before the proxy has recorded that.
        deadline = time.monotonic() + 0.2
        while self._control({}).running and time.monotonic() < deadline:
            time.sleep(0.005)

    def _control(self, faults: dict[str, float | str]) -> Counters:
        lines = "".join(f"{name}={value}\n" for name, value in faults.items())
        with socket.create_connection(("127.0.0.1", self.control_port), timeout=30) as control:
            control.sendall(f"{lines}\n".encode())
            with control.makefile() as replies:
                reply = replies.readline()
        if not reply.startswith("{"):
            raise ValueError(reply.strip())
        return Counters(**json.loads(reply))


def _parse(line: str) -> Request:
    method, target, span, status, down, up, start, seconds, fault = line.split("\t")
    path, _, query = target.partition("?")
    sizes, times = (int(down), int(up)), (float(start), float(seconds))
    return Request(method, path, query, span, int(status), *sizes, *times, fault)


@contextmanager
def run_proxy(
    upstream_port: int, folder: Path, *, log: bool = True, seed: int = 0, **faults: float | str
) -> Iterator[Proxy]:
    """In front of a plain HTTP server on 127.0.0.1. `Proxy.set` lists the faults."""
    if not _PROGRAM.exists():
        raise MissingServerError(f"{_PROGRAM} is not built: run `make setup`")
    folder.mkdir(parents=True, exist_ok=True)
    port = control_port = free_port()
    while control_port == port:
        control_port = free_port()
    proxy = Proxy(port, control_port, folder / f"requests-{port}.tsv")
    with running(
        [_PROGRAM, port, control_port, upstream_port, *([proxy.log] if log else [])],
        log=folder / "proxy.log",
        is_ready=lambda: proxy.counters().requests == 0,
    ):
        proxy.set(seed=seed, **faults)
        yield proxy
