"""What all calls share: refusing one, and keeping two away from the same thing."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from grpc import StatusCode

T = TypeVar("T")


class CallError(Exception):
    """Its text goes to the log and to the orchestrator's events, so it never holds a secret."""

    def __init__(self, code: StatusCode, text: str) -> None:
        super().__init__(text)
        self.code = code


def invalid(text: str) -> CallError:
    return CallError(StatusCode.INVALID_ARGUMENT, text)


def required(value: T | None, what: str) -> T:
    if not value:
        raise invalid(f"the request has no {what}")
    return value


class Claims:
    """A caller that has timed out tries again while its first call still runs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: set[str] = set()

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        with self._lock:
            if name in self._held:
                raise CallError(StatusCode.ABORTED, f"another call is at work on {name!r}")
            self._held.add(name)
        try:
            yield
        finally:
            with self._lock:
                self._held.remove(name)
