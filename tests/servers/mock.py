"""An HTTP server on loopback that answers as a function says, alone or in front of a real one."""

import http.client
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)  # In lower case.
    cut_at: int | None = None  # The connection closes after so many bytes of the body.


@dataclass
class Call:
    method: str
    target: str
    headers: dict[str, str]  # In lower case.
    body: bytes

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    def forward(self, port: int) -> Reply:
        """The Host header stays, so the signature holds."""
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        try:
            connection.request(self.method, self.target, self.body, self.headers)
            response = connection.getresponse()
            headers = {name.lower(): value for name, value in response.getheaders()}
            headers.pop("transfer-encoding", None)
            if self.method != "HEAD":
                headers.pop("content-length", None)
            return Reply(response.status, response.read(), headers)
        finally:
            connection.close()


@dataclass
class Mock:
    # None closes the connection without a word.
    answer: Callable[[Call], Reply | None]
    calls: list[Call] = field(default_factory=list)
    endpoint: str = ""


def error(status: int, code: str, message: str = "", more: str = "") -> Reply:
    """As S3 words one."""
    body = f"<Error><Code>{code}</Code><Message>{message}</Message>{more}</Error>"
    return Reply(status, body.encode())


@contextmanager
def run_mock(answer: Callable[[Call], Reply | None]) -> Iterator[Mock]:
    mock = Mock(answer)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def serve(self) -> None:
            headers = {name.lower(): value for name, value in self.headers.items()}
            size = int(headers.get("content-length", 0))
            call = Call(self.command, self.path, headers, self.rfile.read(size))
            reply = None
            if len(call.body) == size:
                mock.calls.append(call)
                reply = mock.answer(call)
            self.close_connection = reply is None or reply.cut_at is not None
            if reply is None:
                return
            self.send_response_only(reply.status)
            usual = {"date": self.date_time_string(), "content-length": str(len(reply.body))}
            for name, value in (usual | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            if call.method != "HEAD":
                self.wfile.write(reply.body[: reply.cut_at])

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        mock.endpoint = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield mock
        finally:
            server.shutdown()
