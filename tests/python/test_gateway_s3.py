"""The S3 gateway's objects and buckets, through boto3."""

import base64
import hashlib
import os
import random
import socket
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from xml.etree import ElementTree

import pytest
from cluster_support import MIB, noise
from gateway_fixtures import (
    B,
    code_of,
    collect,
    head_of,
    keys_in,
    keys_of,
    pool_bytes,
    read,
    send_signed,
)
from support import command, command_json
from volume_fixtures import mounted

from tests.servers.nodes import make_certificate

pytest_plugins = ["gateway_fixtures"]

# Of "123456789", from the catalogue of CRCs.
CHECKS = {
    "CRC32": bytes.fromhex("cbf43926"),
    "CRC32C": bytes.fromhex("e3069283"),
    "CRC64NVME": bytes.fromhex("ae8b14860a799888"),
    "SHA1": hashlib.sha1(b"123456789").digest(),
    "SHA256": hashlib.sha256(b"123456789").digest(),
}


def b64(raw):
    return base64.b64encode(raw).decode()


def test_objects_of_every_size_come_back_whole_and_in_ranges(start_on_either):
    s3, generator = start_on_either().client(), random.Random(1)
    for size in 0, 1, 4096, 8193, 65537, MIB + 1, 17 * MIB + 3:
        data = noise(size, size)
        etag = s3.put_object(**B, Key="a/b", Body=data)["ETag"]
        assert (
            etag == f'"{hashlib.md5(data).hexdigest()}"' == s3.head_object(**B, Key="a/b")["ETag"]
        )
        assert read(s3, "a/b") == read(s3, "a/b") == data
        for _ in range(5 if size else 0):
            first = generator.randrange(size)
            last = generator.randrange(first, size + 9)
            assert read(s3, "a/b", Range=f"bytes={first}-{last}") == data[first : last + 1]
        assert code_of(s3.get_object, Key="a/b", Range=f"bytes={size}-") == "InvalidRange"
    assert read(s3, "a/b", Range="bytes=-7") == data[-7:]
    assert read(s3, "a/b", Range="bytes=5-2") == data


def test_metadata_and_tags_are_kept_and_replaced(s3):
    given = {
        "ContentType": "text/x",
        "CacheControl": "no-cache",
        "Metadata": {"a": "1 % 2", "b": ""},
    }
    s3.put_object(**B, Key="k", Body=b"x", Tagging="c=d%26e&f=", **given)
    s3.copy_object(**B, Key="same", CopySource="data/k")
    for key in "k", "same":
        assert s3.head_object(**B, Key=key).items() >= given.items()
        tags = s3.get_object_tagging(**B, Key=key)["TagSet"]
        assert tags == [{"Key": "c", "Value": "d&e"}, {"Key": "f", "Value": ""}]
    assert code_of(s3.copy_object, Key="k", CopySource="data/k") == "InvalidRequest"
    s3.copy_object(
        **B, Key="k", CopySource="data/k", MetadataDirective="REPLACE", Metadata={"z": "1"}
    )
    s3.delete_object_tagging(**B, Key="k")
    got = s3.get_object(**B, Key="k", ResponseContentType="a/b")
    assert (got["Metadata"], got["ContentType"], got["Body"].read()) == ({"z": "1"}, "a/b", b"x")
    assert "TagCount" not in got
    many = {"TagSet": [{"Key": str(number), "Value": ""} for number in range(11)]}
    assert code_of(s3.put_object_tagging, Key="k", Tagging=many) == "InvalidTag"
    assert code_of(s3.put_object, Key="k", Metadata={"a": "x" * 9000}) == "MetadataTooLarge"


def test_reads_have_conditions(gateway, s3):
    etag = s3.put_object(**B, Key="k", Body=b"abc")["ETag"]
    then = s3.head_object(**B, Key="k")["LastModified"]
    before = then - timedelta(seconds=5)
    for conditions, code in [
        ({"IfMatch": etag}, None),
        ({"IfMatch": '"other"'}, "PreconditionFailed"),
        ({"IfNoneMatch": etag}, "304"),
        ({"IfModifiedSince": then}, "304"),
        ({"IfModifiedSince": before}, None),
        ({"IfUnmodifiedSince": before}, "PreconditionFailed"),
        ({"IfUnmodifiedSince": before, "IfMatch": etag}, None),
        ({"IfModifiedSince": before, "IfNoneMatch": etag}, "304"),
    ]:
        assert code_of(s3.get_object, Key="k", **conditions) == code, conditions
    for tag, body in (etag, b"a"), ('"other"', b"abc"):
        assert (
            send_signed(gateway, "GET", "/data/k", headers={"Range": "bytes=0-0", "If-Range": tag})[
                2
            ]
            == body
        )


def test_of_racing_conditional_writers_at_two_gateways_exactly_one_wins(start_on_either):
    clients = [start_on_either().client() for _ in range(2)]

    def race(key, **condition):
        def write(number):
            return code_of(
                clients[number % 2].put_object, Key=key, Body=f"{condition}{number}", **condition
            )

        with ThreadPoolExecutor(8) as threads:
            codes = list(threads.map(write, range(8)))
        assert sorted(codes, key=str) == [None, *["PreconditionFailed"] * 7]
        assert read(clients[0], key).decode() == f"{condition}{codes.index(None)}"

    for number in range(10):
        race(key := f"{number}/new/lock", IfNoneMatch="*")
        race(key, IfMatch=clients[1].head_object(**B, Key=key)["ETag"])
    assert code_of(clients[0].put_object, Key="x/absent", IfMatch="*") == "NoSuchKey"
    assert code_of(clients[0].delete_object, Key=key, IfMatch='"other"') == "PreconditionFailed"
    assert len(keys_in(clients[0])) == 10


@pytest.mark.parametrize("algorithm", CHECKS)
def test_a_checksum_is_checked_in_a_header_or_a_trailer_and_kept(gateway, s3, algorithm):
    name, good = f"x-amz-checksum-{algorithm.lower()}", b64(CHECKS[algorithm])
    chunked = {
        "x-amz-content-sha256": "STREAMING-UNSIGNED-PAYLOAD-TRAILER",
        "x-amz-trailer": name,
        "x-amz-decoded-content-length": "9",
        "Content-Encoding": "aws-chunked",
    }
    for last, outcome in (9, 200), (0, "BadDigest"):
        assert send_signed(gateway, "PUT", "/data/h", f"12345678{last}", {name: good})[0] == outcome
        body = f"4\r\n1234\r\n5\r\n5678{last}\r\n0\r\n{name}:{good}\r\n\r\n"
        assert send_signed(gateway, "PUT", "/data/t", body, chunked)[0] == outcome
    assert (
        send_signed(gateway, "PUT", "/data/t", "9\r\n987654321\r\n0\r\n\r\n", chunked)[0]
        == "MalformedTrailerError"
    )
    mode = {"x-amz-checksum-mode": "ENABLED"}
    for key in "ht":
        _, headers, body = send_signed(gateway, "GET", f"/data/{key}", headers=mode)
        assert (body, headers[name], headers["Content-Encoding"]) == (b"123456789", good, None)
    assert (
        name not in send_signed(gateway, "GET", "/data/h", headers=mode | {"Range": "bytes=1-2"})[1]
    )
    s3.put_object(**B, Key="plain", Body=b"123456789", ChecksumAlgorithm="SHA1")
    copied = s3.copy_object(**B, Key="copy", CopySource="data/plain", ChecksumAlgorithm=algorithm)
    assert copied["CopyObjectResult"][f"Checksum{algorithm}"] == good


def test_boto3_over_https_sends_chunks_and_a_trailer(start_gateway, tmp_path):
    certificate, key = make_certificate(tmp_path, "127.0.0.1")
    s3 = start_gateway("--tls-cert", certificate, "--tls-key", key, ca_file=certificate).client()
    sent = []
    s3.meta.events.register(
        "before-send.s3.PutObject", lambda request, **_: sent.append(request.headers)
    )
    for size in 0, 5, 9 * MIB + 1:
        s3.put_object(**B, Key="k", Body=(data := noise(size)))
        got = s3.get_object(**B, Key="k", ChecksumMode="ENABLED")
        assert got["Body"].read() == data
        assert got["ChecksumCRC32"] == b64(zlib.crc32(data).to_bytes(4, "big"))
    assert {headers["Content-Encoding"] for headers in sent} == {b"aws-chunked"}


def test_continue_comes_at_once_and_only_for_a_request_that_may_go_on(gateway):
    for target, size, first in (
        ("/data/k", 0, b"100"),
        ("/data/k", MIB, b"100"),
        ("/absent/k", MIB, b"404"),
    ):
        with (
            socket.create_connection(("127.0.0.1", gateway.port), 30) as wire,
            wire.makefile("rb") as answers,
        ):
            wire.sendall(
                head_of(
                    gateway, "PUT", target, {"Content-Length": str(size), "Expect": "100-continue"}
                )
            )
            assert answers.readline().split()[1] == first
            if first == b"100":
                wire.sendall(bytes(size))
                assert answers.readline() + answers.readline() == b"\r\nHTTP/1.1 200 OK\r\n"


def test_a_directory_sorts_with_its_slash_at_every_page_size(s3):
    for key in "obj+", "obj/x", "obj1":
        s3.put_object(**B, Key=key)
    for size in range(1, 5):
        pages = {"Delimiter": "/", "PaginationConfig": {"PageSize": size}}
        assert keys_in(s3, **pages) == ["obj+", "obj/", "obj1"]
        first = s3.get_paginator("list_objects").paginate(**B, **pages)
        assert [key for page in first for key in keys_of(page)] == ["obj+", "obj/", "obj1"]


def test_random_listings_are_those_of_a_flat_bucket(start_on_either):
    s3, generator, model = start_on_either().client(), random.Random(2), set()

    def word(most):
        return "".join(generator.choices("aa-.0é//", k=generator.randint(0, most)))

    for _ in range(500):
        if generator.random() < 0.2 and model:
            model.remove(key := generator.choice(sorted(model)))
            s3.delete_object(**B, Key=key)
        elif (key := word(6)) and code_of(s3.put_object, Key=key) is None:
            model.add(key)
    assert len(model) > 50
    for _ in range(150):
        prefix, after = word(2), word(5) if generator.random() < 0.5 else ""
        delimiter = generator.choice(["", "/", "/", "-", "a/"])
        expected = set()
        for key in (key for key in model if key.startswith(prefix)):
            head, mark, _ = key[len(prefix) :].partition(delimiter or "\0")
            expected.add(prefix + head + mark)
        expected = sorted(
            (key for key in expected if key.encode() > after.encode()), key=str.encode
        )
        asked = {"Prefix": prefix, "Delimiter": delimiter, "StartAfter": after}
        size = generator.choice([2, 7, 1000])
        assert keys_in(s3, **asked, PaginationConfig={"PageSize": size}) == expected, asked
    s3.delete_objects(**B, Delete={"Objects": [{"Key": key} for key in model]})
    assert keys_in(s3, Delimiter="/") == []


def test_odd_keys_neither_escape_nor_break_a_listing(gateway, s3):
    for key in "../x", "a/../b", "a//b", "/a", "a/.", "a%00b", "%FF", "%2E%2E/x", "..%2Fx":
        assert send_signed(gateway, "PUT", f"/data/{key}", b"x")[0] == "InvalidArgument", key
        assert send_signed(gateway, "GET", f"/data/{key}")[0] == "NoSuchKey"
    assert code_of(s3.put_object, Key="x" * 256) == "KeyTooLongError"
    odd = sorted(
        ["<a>&amp;]]>", "b\x01\x1b", "c\r\n", " ", "a+b%20c?#", "é\uffff", "z\\..", "..."],
        key=str.encode,
    )
    for key in odd:
        s3.put_object(**B, Key=key, Body=key)
        assert read(s3, key).decode() == key
    assert keys_in(s3) == odd
    plain = ElementTree.fromstring(send_signed(gateway, "GET", "/data")[2])
    assert [one.text for one in plain.iterfind("{*}Contents/{*}Key")] == [
        key.translate({1: "\ufffd", 0x1B: "\ufffd", 0xFFFF: "\ufffd"}) for key in odd
    ]
    cut = b"<Delete><Object><Key>...&#0;x</Key></Object></Delete>"
    assert send_signed(gateway, "POST", "/data?delete", cut)[0] == "MalformedXML"
    assert read(s3, "...") == b"..."


def test_a_file_and_a_directory_cannot_share_a_name(s3):
    s3.put_object(**B, Key="a/b", Body=b"x")
    for key in "a", "a/b/", "a/b/c":
        assert code_of(s3.put_object, Key=key) == "PathConflict"
        assert code_of(s3.get_object, Key=key) == "NoSuchKey"
        s3.delete_object(**B, Key=key)
    assert code_of(s3.put_object, Key="d/", Body=b"x") == "InvalidArgument"
    assert keys_in(s3) == ["a/b"]


def test_s3_and_a_mount_share_one_copy(s3, tmp_path):
    folder, data = tmp_path / "mount", noise(3 * MIB)
    folder.mkdir()
    with mounted("data", folder, "--metadata-ttl", "0s"):
        (folder / "abc").mkdir()
        for key in "abc/only", "implied/deep/only", "marked/", "marked/only":
            s3.put_object(**B, Key=key)
        s3.delete_objects(
            **B, Delete={"Objects": [{"Key": key} for key in keys_in(s3) if "only" in key]}
        )
        assert sorted(path.name for path in folder.rglob("*")) == ["abc", "marked"]
        assert keys_in(s3) == ["abc/", "marked/"]

        etag = s3.put_object(**B, Key="abc/s3", Body=data, Metadata={"a": "1"})["ETag"]
        assert (folder / "abc/s3").read_bytes() == data
        assert os.listxattr(folder / "abc/s3") == []
        (folder / "abc/s3").rename(folder / "moved")
        s3.copy_object(**B, Key="copy", CopySource="data/moved")
        assert s3.head_object(**B, Key="moved")["ETag"] == etag
        with (folder / "moved").open("r+b") as file:
            file.seek(5 * MIB)
            file.write(b"end")
        got = s3.get_object(**B, Key="moved", ChecksumMode="ENABLED")
        assert got["Body"].read() == data + bytes(2 * MIB) + b"end"
        assert got["ETag"].endswith('-1"') and got["Metadata"] == {"a": "1"}
        assert "ChecksumCRC32" not in got

        for name, target in {
            "link": "copy",
            "out": "/etc/passwd",
            "up": "../x",
            "through": "abc",
        }.items():
            (folder / name).symlink_to(target)
        os.mkfifo(folder / "pipe")
        assert keys_in(s3) == ["abc/", "copy", "link", "marked/", "moved"]
        assert read(s3, "link") == data
        assert code_of(s3.get_object, Key="out") == "NoSuchKey"
        assert code_of(s3.put_object, Key="through/x") == "PathConflict"
    assert pool_bytes(tmp_path) == len(data)


def test_buckets_are_volumes(start_on_either, tmp_path):
    s3, other = start_on_either().client(), start_on_either().client()
    for name in "ab", "A-b", "a..b", "a-.b", "1.2.3.4", "a_b":
        assert code_of(s3.create_bucket, Bucket=name) == "InvalidBucketName"
    for _ in range(2):
        s3.create_bucket(Bucket="new")
        assert keys_in(other, Bucket="new") == []
        s3.put_object(Bucket="new", Key="a/b", Body=noise(MIB))
        assert command_json("volume", "info", "new")
        s3.copy_object(**B, Key="copy", CopySource="new/a/b")
        assert [one["Name"] for one in s3.list_buckets()["Buckets"]] == ["data", "new"]
        assert code_of(s3.delete_bucket, Bucket="new") == "BucketNotEmpty"
        s3.delete_object(Bucket="new", Key="a/b")
        s3.delete_bucket(Bucket="new")
        assert code_of(other.get_object, Bucket="new", Key="a") == "NoSuchBucket"
        assert code_of(s3.put_object, Bucket="new", Key="a") == "NoSuchBucket"
    assert read(other, "copy") == noise(MIB)
    collect()
    assert pool_bytes(tmp_path) == MIB
    other.delete_object(**B, Key="copy")
    assert code_of(s3.delete_bucket) == "OperationAborted"
    s3.put_object(**B, Key="still")


def test_a_host_may_name_the_bucket(start_gateway):
    gateway = start_gateway("--s3-domain", "S3.Example.Test")
    gateway.client().put_object(**B, Key="k", Body=b"x")
    for host, target in (
        ("data.s3.example.test:9", "/k"),
        ("data.localhost", "/k"),
        ("s3.example.test", "/data/k"),
    ):
        assert send_signed(gateway, "GET", target, headers={"Host": host})[2] == b"x"


def test_what_is_not_offered_says_so_and_changes_nothing(gateway, s3):
    s3.put_object(**B, Key="k", Body=b"old")
    for asked in [
        {"ACL": "public-read"},
        {"ServerSideEncryption": "AES256"},
        {"StorageClass": "GLACIER"},
        {"WriteOffsetBytes": 3},
        {"GrantRead": "id=x"},
    ]:
        assert code_of(s3.put_object, Key="k", Body=b"new", **asked) == "NotImplemented", asked
    guarded = {"Status": "Enabled", "MFADelete": "Enabled"}
    assert code_of(s3.put_bucket_versioning, VersioningConfiguration=guarded) == "NotImplemented"
    assert code_of(s3.put_bucket_policy, Policy="{}") == "NotImplemented"
    assert code_of(s3.delete_object, Key="k", VersionId="3") == "InvalidArgument"
    s3.delete_object(**B, Key="k", VersionId="3" * 32)
    for method, target in (
        ("POST", "k?restore"),
        ("PUT", "k?novel=1"),
        ("DELETE", "k?novel"),
        ("GET", "k?torrent"),
        ("DELETE", "?novel"),
    ):
        assert send_signed(gateway, method, f"/data/{target}", b"new")[0] == "NotImplemented"
    assert read(s3, "k") == b"old"
    assert "Status" not in s3.get_bucket_versioning(**B)
    assert code_of(s3.get_bucket_policy) == "NoSuchBucketPolicy"


def test_a_quota_refuses_an_object_and_keeps_the_old(s3):
    s3.put_object(**B, Key="q/k", Body=b"old")
    command("volume", "quota", "data/q", "--bytes", "1MiB")
    assert code_of(s3.put_object, Key="q/k", Body=noise(2 * MIB)) == "QuotaExceeded"
    assert read(s3, "q/k") == b"old"
    s3.delete_object(**B, Key="q/k")
    assert keys_in(s3) == ["q/"]
