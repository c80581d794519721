"""A TCP link on loopback that can be cut, for protocols that are not HTTP."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Link:
    def __init__(self, upstream_port: int) -> None:
        self._upstream = "127.0.0.1", upstream_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = int(self._listener.getsockname()[1])
        self._lock = threading.Lock()
        self._open: set[socket.socket] = set()
        self._is_cut = False

    def cut(self) -> None:
        """Breaks every connection, and those that come until it is mended."""
        with self._lock:
            self._is_cut = True
            for one in self._open:
                _shut(one)

    def mend(self) -> None:
        self._is_cut = False

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection(self._upstream) as server:
            with self._lock:
                if self._is_cut:
                    return
                self._open.add(client)
            back = threading.Thread(target=_pump, args=[server, client], daemon=True)
            back.start()
            _pump(client, server)
            back.join()
            with self._lock:
                self._open.remove(client)


def _shut(one: socket.socket) -> None:
    with suppress(OSError):
        one.shutdown(socket.SHUT_RDWR)


def _pump(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(1 << 16):
            sink.sendall(chunk)
    _shut(source)
    _shut(sink)


@contextmanager
def run_link(upstream_port: int) -> Iterator[Link]:
    link = Link(upstream_port)
    with link._listener:
        threading.Thread(target=link._accept, daemon=True).start()
        try:
            yield link
        finally:
            link.cut()
            _shut(link._listener)
