"""The S3 gateway under cut connections, crowds, crashes and damage."""

import http.client
import resource
import select
import socket
import threading
import time
from contextlib import ExitStack, suppress

import pytest
from botocore.exceptions import BotoCoreError
from cluster_support import MIB, noise
from gateway_fixtures import (
    WEIGHS,
    B,
    as_tenant,
    code_of,
    collect,
    head_of,
    keys_in,
    pool_bytes,
    read,
    send_signed,
)
from support import command, server, wait_until

from tests.servers.proxy import run_proxy

pytest_plugins = ["gateway_fixtures"]


def connect(gateway, receive_bytes=None):
    wire = socket.socket()
    if receive_bytes:
        wire.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_bytes)
    wire.settimeout(60)
    wire.connect(("127.0.0.1", gateway.port))
    return wire


def test_an_upload_that_is_cut_off_or_damaged_leaves_the_old_object_and_no_garbage(
    gateway, s3, tmp_path
):
    s3.put_object(**B, Key="k", Body=b"old")
    for headers, start in (
        ({"Content-Length": str(40 * MIB)}, b""),
        ({"Transfer-Encoding": "chunked"}, b"2800000\r\n"),
    ):
        with connect(gateway) as wire:
            wire.sendall(head_of(gateway, "PUT", "/data/k", headers) + start + noise(20 * MIB))
            wait_until(lambda: pool_bytes(tmp_path) > 0)
    assert (
        code_of(s3.put_object, Key="k", Body=noise(20 * MIB), ContentMD5="A" * 22 + "==")
        == "BadDigest"
    )
    assert read(s3, "k") == b"old"
    wait_until(lambda: collect() or pool_bytes(tmp_path) == 0)


def test_a_thousand_idle_and_slow_connections_starve_nobody(gateway, s3):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    data = noise(24 * MIB)
    s3.put_object(**B, Key="large", Body=data)
    put = head_of(gateway, "PUT", "/data/slow", {"Content-Length": str(64 * MIB)})
    get = head_of(gateway, "GET", "/data/large", {})
    with ExitStack() as stack:
        for count, sent in (
            (250, b""),
            (250, get[:30]),
            (40, put + data[: 7 * MIB]),
            (260, put + data[:300000]),
            (200, get),
        ):
            for _ in range(count):
                stack.enter_context(connect(gateway, 4096)).sendall(sent)
        for number in range(20):
            s3.put_object(**B, Key="small", Body=str(number))
            assert read(s3, "small").decode() == str(number)
        s3.put_object(**B, Key="second", Body=data)
        assert read(s3, "second") == data
    assert keys_in(s3) == ["large", "second", "small"]
    assert not WEIGHS or gateway.peak_mib() < 256


def test_bodies_stream(gateway):
    piece, count = noise(MIB), 600
    with connect(gateway) as wire:
        wire.sendall(head_of(gateway, "PUT", "/data/k", {"Content-Length": str(count * MIB)}))
        for _ in range(count):
            wire.sendall(piece)
        (stored := http.client.HTTPResponse(wire)).begin()
        assert (stored.status, stored.read()) == (200, b"")
        wire.sendall(head_of(gateway, "GET", "/data/k", {}))
        (answer := http.client.HTTPResponse(wire)).begin()
        assert all(answer.read(MIB) == piece for _ in range(count)) and answer.read() == b""
    assert not WEIGHS or gateway.peak_mib() < 256


def test_a_reader_keeps_its_version_while_the_object_is_replaced(s3):
    s3.put_object(**B, Key="k", Body=(data := noise(40 * MIB)))
    body = s3.get_object(**B, Key="k")["Body"]
    start = body.read(MIB)
    s3.put_object(**B, Key="k", Body=b"new")
    collect()
    assert start + body.read() == data


def test_a_damaged_object_gives_an_error_and_never_other_bytes(gateway, s3, tmp_path):
    s3.put_object(**B, Key="k", Body=(data := noise(7 * MIB)))
    assert read(s3, "k") == data
    (stored,) = tmp_path.glob("pool/*/*/*")
    time.sleep(0.02)  # The file's time of change must move.
    stored.write_bytes(data[: 6 * MIB] + b"?" + data[6 * MIB + 1 :])
    with pytest.raises(BotoCoreError):
        read(s3, "k")
    code, _, text = send_signed(gateway, "GET", "/data/k", headers={"Range": f"bytes={6 * MIB}-"})
    assert code == "InternalError" and str(tmp_path).encode() not in text
    assert read(s3, "k", Range=f"bytes=0-{6 * MIB - 1}") == data[: 6 * MIB]
    stored.write_bytes(data)


def test_a_killed_gateway_loses_nothing_that_it_acknowledged(start_on_either):
    gateway, written = start_on_either(), []

    def write(writer):
        s3 = gateway.client()
        for number in range(10000):
            try:
                s3.put_object(
                    **B, Key=(key := f"{writer}/{number}"), Body=noise(40000 * writer, key)
                )
            except BotoCoreError:
                return
            written.append(key)

    threads = [threading.Thread(target=write, args=[writer]) for writer in range(4)]
    for thread in threads:
        thread.start()
    wait_until(lambda: len(written) > 100)
    gateway.node.kill()
    for thread in threads:
        thread.join()
    s3 = start_on_either().client()
    assert set(keys := keys_in(s3)) >= set(written)
    assert all(read(s3, key) == noise(40000 * int(key[0]), key) for key in keys)


def test_a_pool_on_s3_is_read_through_the_nodes_cache(bucket, start_gateway):
    command("volume", "create", "far", "--pool", f"hot=s3://{bucket}/pool")
    gateway = start_gateway()
    s3, data = gateway.client(), noise(21 * MIB)
    s3.put_object(Bucket="far", Key="a/k", Body=data)
    assert read(s3, "a/k", Bucket="far") == read(s3, "a/k", Bucket="far") == data
    assert read(s3, "a/k", Bucket="far", Range="bytes=5-9") == data[5:10]
    assert gateway.node.figure("origin_bytes") == len(data)


@pytest.fixture
def proxy(minio, bucket, tmp_path, monkeypatch):
    with server(run_proxy(minio.port, tmp_path / "proxy")) as started:
        monkeypatch.setenv("AWS_ENDPOINT_URL", started.endpoint)
        yield started


def test_small_reads_that_wait_for_a_store_hold_up_no_other(minio, bucket, proxy, gateway, s3):
    keys = [f"far/{number}" for number in range(20)]  # More than the server has threads.
    for key in keys:
        minio.client().put_object(Bucket=bucket, Key=key, Body=key)
    command("volume", "attach", "data/far", f"s3://{bucket}/far")
    s3.put_object(**B, Key="near", Body=b"in its row")
    proxy.set(rtt_ms=3000)
    with ExitStack() as stack:
        wires = [stack.enter_context(connect(gateway)) for _ in keys]
        for wire, key in zip(wires, keys, strict=True):
            wire.sendall(head_of(gateway, "GET", f"/data/{key}", {}))
        assert send_signed(gateway, "GET", "/data/near")[2] == b"in its row"
        assert select.select(wires, [], [], 0)[0] == []
        proxy.set(rtt_ms=0)
        for wire, key in zip(wires, keys, strict=True):
            answer = http.client.HTTPResponse(wire)
            answer.begin()
            assert answer.read() == key.encode()


def test_what_was_not_done_is_not_acknowledged(gateway, s3):
    upload = {"Key": "k", "UploadId": s3.create_multipart_upload(**B, Key="k")["UploadId"]}
    first, second = (
        {
            "Parts": [
                {
                    "PartNumber": n,
                    "ETag": s3.upload_part(**B, **upload, PartNumber=n, Body=str(n))["ETag"],
                }
            ]
        }
        for n in (1, 2)
    )
    for parts, code in (first, None), (first, None), (second, "NoSuchUpload"):
        assert code_of(s3.complete_multipart_upload, **upload, MultipartUpload=parts) == code
    for method, headers, code in (
        ("PUT", {"Content-Range": "bytes 2-3/10"}, "NotImplemented"),
        ("PUT", {"Content-Encoding": "aws-chunked"}, "InvalidRequest"),
        ("DELETE", {"If-None-Match": "*"}, "NotImplemented"),
    ):
        assert send_signed(gateway, method, "/data/k", b"", headers)[0] == code
    s3.put_object(**B, Key="k&l", Body=b"")
    body = b"<Delete><Object><Key>k<![CDATA[&]]><!-- -->l</Key></Object></Delete>"
    send_signed(gateway, "POST", "/data?delete", body)
    assert (keys_in(s3), read(s3, "k")) == (["k"], b"1")


def test_a_write_that_races_the_removal_of_its_bucket_is_kept_or_refused(s3):
    own = {"Bucket": "raced"}
    for _ in range(25):
        s3.create_bucket(**own)
        removal = threading.Thread(target=code_of, args=[s3.delete_bucket], kwargs=own)
        removal.start()
        is_written = not any(
            code_of(s3.create_bucket, **own) or code_of(s3.put_object, **own, Key="k")
            for _ in "abc"
        )
        removal.join()
        assert not is_written or read(s3, "k", **own) == b""
        code_of(s3.delete_object, **own, Key="k")


def test_one_tenant_can_take_neither_anothers_upload_nor_all_room_for_documents(gateway, s3):
    grants = "--read", "headrace://data", "--write", "headrace://data"
    bob = as_tenant(gateway, "bob", *grants, "--user", "1001:100")
    wait_until(lambda: code_of(bob.client().head_bucket) is None)
    upload = {"Key": "k", "UploadId": s3.create_multipart_upload(**B, Key="k")["UploadId"]}
    assert code_of(bob.client().upload_part, **upload, PartNumber=1, Body=b"x") == "AccessDenied"
    assert code_of(bob.client().abort_multipart_upload, **upload) == "AccessDenied"
    with ExitStack() as stack:
        head = head_of(bob, "POST", "/data?delete", {"Content-Length": str(4 * MIB)})
        for body in [b"x" * (4 * MIB - 9)] * 14 + [b"<a/>" * MIB] * 7:
            with suppress(ConnectionError):
                stack.enter_context(connect(gateway)).sendall(head + body)
        keys = [{"Key": f"{number:0200}"} for number in range(1000)]
        assert code_of(s3.delete_objects, Delete={"Objects": keys}) is None
    assert not WEIGHS or gateway.peak_mib() < 256
