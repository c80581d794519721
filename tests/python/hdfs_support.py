"""The C++ tests as a client, and a server whose answers a test writes, mostly by asking HDFS."""

import http.client
import json
import os
import subprocess
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from support import BUILD


def store_tests(pattern, place):
    """Runs the C++ tests that match, below `place`."""
    done = subprocess.run(
        [BUILD / "tests/headrace_tests", f"--gtest_filter={pattern}"],
        env=os.environ | {"HEADRACE_TEST_PLACE": place},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "[       OK ]" in done.stdout
    assert "SKIPPED" not in done.stdout


@contextmanager
def after(seconds, action):
    timer = threading.Timer(seconds, action)
    timer.start()
    try:
        yield
    finally:
        timer.join()


@dataclass
class Asked:
    method: str
    path: str
    query: dict
    headers: dict = field(default_factory=dict)
    body: bytes = b""

    @property
    def op(self):
        return self.query["op"]

    @property
    def target(self):
        return f"{self.path}?{urlencode(self.query)}"


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)


def exception(name, message="", status=403):
    body = {"RemoteException": {"exception": name, "message": message}}
    return Reply(status, json.dumps(body).encode())


def send(port, asked):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(asked.method, asked.target, asked.body)
        answer = connection.getresponse()
        location = answer.getheader("Location")
        return Reply(answer.status, answer.read(), {"Location": location} if location else {})
    finally:
        connection.close()


def send_and_follow(port, asked):
    """Both steps, as a gateway takes them."""
    reply = send(port, Asked(asked.method, asked.path, asked.query))
    if reply.status != 307:
        return reply
    url = urlsplit(reply.headers["Location"])
    return send(url.port, Asked(asked.method, url.path, dict(parse_qsl(url.query)), {}, asked.body))


@contextmanager
def serving(answer, tls=None):
    """Yields the port. `answer` turns an Asked into a Reply, or into None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self):
            url = urlsplit(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            reply = answer(Asked(self.command, url.path, dict(parse_qsl(url.query)), headers, body))
            if reply is None:
                self.close_connection = True
                return
            with suppress(ConnectionError):  # A hedge that has lost.
                self.send_response_only(reply.status)
                for name, value in (reply.headers | {"Content-Length": len(reply.body)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply.body)

        do_GET = do_PUT = do_POST = do_DELETE = respond

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.socket.listen(64)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def relay(hdfs, name_node=None, data_node=None):
    """Yields a root of places. A hook gets the request, and a function that passes one on."""
    active = hdfs.http_ports[hdfs.active]

    def to_data_node(asked):
        return send(int(asked.query["port"]), asked)

    def to_name_node(asked):
        reply = send(active, asked)
        if reply.status == 307:
            url = urlsplit(reply.headers["Location"])
            there = f"http://127.0.0.1:{second}{url.path}?{url.query}&port={url.port}"
            reply.headers["Location"] = there
        return reply

    def hooked(hook, forward):
        return (lambda asked: hook(asked, forward)) if hook else forward

    with (
        serving(hooked(data_node, to_data_node)) as second,
        serving(hooked(name_node, to_name_node)) as first,
    ):
        yield f"webhdfs://127.0.0.1:{first}"
