"""The proxy that other tests rely on: each fault happens, and nothing else does."""

import http.client
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import server

from tests.servers.proxy import run_proxy

BODY = random.Random(0).randbytes(50_000)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.seen.append(self.path)
        self.send_response(200)
        if self.path == "/chunked":
            self.send_header("Transfer-Encoding", "chunked")
            pieces = BODY[:7], BODY[7:], b""
            body = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
        else:
            self.send_header("Content-Length", str(len(body := BODY)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def do_PUT(self):
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        self.server.seen.append(body)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def origin():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as started:
        started.seen = []
        started.handle_error = lambda *_: None
        threading.Thread(target=started.serve_forever, args=[0.01]).start()
        yield started
        started.shutdown()


@pytest.fixture
def proxy(origin, tmp_path):
    with server(run_proxy(origin.server_port, tmp_path)) as started:
        yield started


@pytest.fixture
def client(proxy):
    with closing(connect(proxy)) as connection:
        yield connection


def connect(proxy):
    return http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=30)


def ask(client, path="/a", method="GET", **options):
    try:
        client.request(method, path, **options)
        answer = client.getresponse()
        return answer.status, answer.read()
    except (ConnectionResetError, BrokenPipeError, http.client.IncompleteRead):
        client.close()
        return "cut", b""


def test_messages_pass_untouched_over_one_connection(origin, proxy, client):
    assert ask(client, "/a?b=c", headers={"Range": "bytes=5-9"}) == (200, BODY)
    assert ask(client, method="HEAD") == (200, b"")
    assert ask(client, "/chunked") == (200, BODY)
    assert ask(client, method="PUT", body=iter([BODY, b"end"])) == (204, b"")
    assert origin.seen == ["/a?b=c", "/a", "/chunked", BODY + b"end"]
    assert proxy.counters() == (1, 4, 0, 1, 2 * len(BODY), len(BODY) + 3)
    first = proxy.requests()[0]
    assert first[:6] == ("GET", "/a", "b=c", "bytes=5-9", 200, len(BODY))
    assert first.offset == 5


def test_signatures_hold_and_uploads_survive_faults(minio, bucket, tmp_path):
    import boto3
    from botocore.exceptions import ClientError

    body = BODY * 60
    with server(run_proxy(minio.port, tmp_path)) as proxy:
        s3 = boto3.client("s3", endpoint_url=proxy.endpoint)
        s3.put_object(Bucket=bucket, Key="a b", Body=body)
        with pytest.raises(ClientError, match="NoSuchBucket"):
            s3.put_object(Bucket="absent", Key="a", Body=body)
        assert s3.get_object(Bucket=bucket, Key="a b")["Body"].read() == body
        proxy.set(flip=1)
        with pytest.raises(ClientError, match=r"Mismatch|BadDigest"):
            s3.put_object(Bucket=bucket, Key="damaged", Body=body)


def test_faults_come_at_their_rates_and_a_seed_repeats_them(origin, proxy, client):
    proxy.set(seed=7, slow_down=0.2, cut=0.3, stuck=0.2, stuck_seconds=0.002)
    answers = [ask(client) for _ in range(600)]
    faults = [request.fault for request in proxy.requests()]
    counts = Counter(faults)
    assert counts.pop("") == pytest.approx(180, abs=40)
    assert counts.pop("slow_down") == pytest.approx(120, abs=35)
    assert list(counts.values()) == pytest.approx([60] * 5, abs=25)
    for fault, (status, body) in zip(faults, answers, strict=True):
        if fault == "slow_down":
            assert status == 503 and b"<Code>SlowDown</Code>" in body
        else:
            assert (status, body) == (("cut", b"") if "cut" in fault else (200, BODY))
    assert len(origin.seen) == sum(fault not in ("slow_down", "cut_before") for fault in faults)
    proxy.set(seed=7)
    assert [ask(client) for _ in range(50)] == answers[:50]


@pytest.mark.parametrize(("place", "acted"), [("before", 0), ("body", 0), ("after", 1)])
def test_an_upload_is_cut_where_asked(origin, proxy, client, place, acted):
    proxy.set(cut=1, cut_at=place)
    assert ask(client, method="PUT", body=iter([BODY]))[0] == "cut"
    assert origin.seen == [BODY] * acted


def test_delays(proxy, client):
    proxy.set(rtt_ms=100)
    ask(client), ask(client)
    proxy.set(rtt_ms=0, stuck=1, stuck_seconds=0.1)
    for _ in range(8):
        start = time.monotonic()
        assert ask(client) == (200, BODY)
        assert time.monotonic() - start >= 0.1
    first, second, *stuck = proxy.requests()
    assert first.seconds >= 0.2 and second.seconds >= 0.1
    assert {request.fault for request in stuck} == {"stuck_before", "stuck_body"}


def test_requests_over_the_limit_are_refused(proxy):
    def status(_):
        with closing(connect(proxy)) as client:
            return ask(client)[0]

    proxy.set(most_requests=3, rtt_ms=500)
    with ThreadPoolExecutor(8) as pool:
        assert Counter(pool.map(status, range(8))) == {200: 3, 503: 5}


def test_an_outage_ends(proxy, client):
    assert ask(client) == (200, BODY)
    proxy.set(outage=True)
    assert ask(client)[0] == "cut"
    with pytest.raises(ConnectionRefusedError):
        ask(client)
    client.close()
    proxy.set(outage=False)
    assert ask(client) == (200, BODY)


def test_flips_damage_one_byte_of_the_next_matching_bodies(proxy, client):
    proxy.set(flip=2, flip_path=".bin")
    ask(client, "/a.bin", "HEAD")
    bodies = [ask(client, path)[1] for path in ["/a.idx", "/a.bin", "/b.bin", "/a.bin"]]
    assert [sum(a != b for a, b in zip(body, BODY, strict=True)) for body in bodies] == [0, 1, 1, 0]


def test_a_wrong_setting_is_refused(proxy):
    with pytest.raises(ValueError, match="cannot set rtt=5"):
        proxy.set(rtt=5)
