"""Multipart uploads at the S3 gateway."""

import base64
import hashlib
import zlib

import google_crc32c
import pytest
from cluster_support import MIB, noise
from gateway_fixtures import B, code_of, collect, keys_in, pool_bytes, read, send_signed
from support import command

pytest_plugins = ["gateway_fixtures"]

PARTS = [noise(5 * MIB, 1), noise(9 * MIB + 1, 2), b"tail"]


def begin(s3, key="k", **arguments):
    return B | {
        "Key": key,
        "UploadId": s3.create_multipart_upload(**B, Key=key, **arguments)["UploadId"],
    }


def put_parts(s3, upload, parts, **arguments):
    sent = [
        {
            "PartNumber": number,
            "ETag": s3.upload_part(**upload, PartNumber=number, Body=data, **arguments)["ETag"],
        }
        for number, data in enumerate(parts, 1)
    ]
    return {"Parts": sent}


def test_parts_from_two_gateways_are_spliced_and_outlive_an_abort(start_on_either, tmp_path):
    first, s3 = start_on_either(), start_on_either().client()
    upload = begin(first.client(), "a/k", Metadata={"a": "1"}, Tagging="b=2")
    put_parts(first.client(), upload, [noise(6 * MIB), b"replaced", b"replaced", noise(MIB)])
    first.node.kill()
    parts = put_parts(s3, upload, PARTS)
    pages = s3.get_paginator("list_parts").paginate(**upload, PaginationConfig={"PageSize": 3})
    assert [part["Size"] for page in pages for part in page["Parts"]] == [*map(len, PARTS), MIB]
    assert keys_in(s3) == []
    command("volume", "check", "data")
    stored = sorted(tmp_path.glob("pool/*/*/*"))
    done = s3.complete_multipart_upload(**upload, MultipartUpload=parts)
    assert sorted(tmp_path.glob("pool/*/*/*")) == stored
    hashes = b"".join(hashlib.md5(part).digest() for part in PARTS)
    assert done["ETag"] == f'"{hashlib.md5(hashes).hexdigest()}-3"'
    assert s3.complete_multipart_upload(**upload, MultipartUpload=parts)["ETag"] == done["ETag"]
    assert code_of(s3.abort_multipart_upload, **upload) == "NoSuchUpload"
    assert code_of(s3.upload_part, **upload, PartNumber=1) == "NoSuchUpload"
    collect()
    got = s3.get_object(**B, Key="a/k")
    assert (got["Body"].read(), got["Metadata"], got["TagCount"]) == (
        b"".join(PARTS),
        {"a": "1"},
        1,
    )
    assert read(s3, "a/k", PartNumber=2) == PARTS[1]
    assert pool_bytes(tmp_path) == sum(map(len, PARTS[:2]))


def test_a_wrong_completion_changes_nothing_and_an_abort_frees_all(s3, tmp_path):
    s3.put_object(**B, Key="k", Body=b"old")
    upload = begin(s3)
    one, two, three = put_parts(s3, upload, [PARTS[0], b"small", b"tail"])["Parts"]
    for parts, code in [
        ([two, one], "InvalidPartOrder"),
        ([one, one], "InvalidPartOrder"),
        ([one, two, three], "EntityTooSmall"),
        ([one | {"ETag": two["ETag"]}], "InvalidPart"),
        ([one, three | {"PartNumber": 4}], "InvalidPart"),
        ([], "MalformedXML"),
    ]:
        assert (
            code_of(s3.complete_multipart_upload, **upload, MultipartUpload={"Parts": parts})
            == code
        )
    good = upload | {"MultipartUpload": {"Parts": [one, three]}}
    assert code_of(s3.complete_multipart_upload, **good, IfNoneMatch="*") == "PreconditionFailed"
    assert code_of(s3.complete_multipart_upload, **good | {"Key": "other"}) == "NoSuchUpload"
    assert code_of(s3.upload_part, **upload, PartNumber=10001) == "InvalidArgument"
    collect()
    assert pool_bytes(tmp_path) >= len(PARTS[0])
    s3.abort_multipart_upload(**upload)
    collect()
    assert (read(s3, "k"), pool_bytes(tmp_path)) == (b"old", 0)


def crc64nvme(data):
    crc = (1 << 64) - 1
    table = list(range(256))
    for _ in range(8):
        table = [(one >> 1) ^ (0x9A6C9329AC4BC9B5 * (one & 1)) for one in table]
    for byte in data:
        crc = table[(crc ^ byte) & 255] ^ (crc >> 8)
    return (crc ^ (1 << 64) - 1).to_bytes(8, "big")


SUMS = {
    "CRC32": lambda data: zlib.crc32(data).to_bytes(4, "big"),
    "CRC32C": lambda data: google_crc32c.value(data).to_bytes(4, "big"),
    "CRC64NVME": crc64nvme,
    "SHA256": lambda data: hashlib.sha256(data).digest(),
}


@pytest.mark.parametrize(
    ("algorithm", "kind"),
    [
        ("CRC32", "FULL_OBJECT"),
        ("CRC32C", "FULL_OBJECT"),
        ("CRC64NVME", "FULL_OBJECT"),
        ("CRC32", "COMPOSITE"),
        ("SHA256", "COMPOSITE"),
    ],
)
def test_the_checksum_of_the_whole_comes_from_the_parts(gateway, algorithm, kind):
    s3, parts = gateway.client(request_checksum_calculation="when_required"), PARTS[::2]
    upload, name = begin(s3, ChecksumAlgorithm=algorithm, ChecksumType=kind), f"Checksum{algorithm}"
    sent = upload | {"MultipartUpload": put_parts(s3, upload, parts)}
    covered = parts if kind == "FULL_OBJECT" else map(SUMS[algorithm], parts)
    whole = base64.b64encode(SUMS[algorithm](b"".join(covered))).decode() + "-2" * (
        kind == "COMPOSITE"
    )
    assert code_of(s3.complete_multipart_upload, **sent, **{name: "AAAAAA=="}) == "BadDigest"
    s3.complete_multipart_upload(**sent, **{name: whole})
    head = s3.head_object(**B, Key="k", ChecksumMode="ENABLED")
    assert (head[name], head["ChecksumType"]) == (whole, kind)
    listed = s3.get_object_attributes(**B, Key="k", ObjectAttributes=["ObjectParts"])["ObjectParts"]
    assert listed["Parts"][1][name] == base64.b64encode(SUMS[algorithm](b"tail")).decode()


def test_copied_parts_share_their_bytes_within_a_bucket(s3, tmp_path):
    data = noise(11 * MIB)
    s3.create_bucket(Bucket="other")
    s3.put_object(**B, Key="source", Body=data)
    s3.put_object(Bucket="other", Key="a b", Body=b"0123456789")
    upload, parts = begin(s3), []
    sources = [
        ("data/source", f"7-{6 * MIB}"),
        ("data/source", f"0-{len(data) - 1}"),
        ("other/a b", "2-4"),
    ]
    for number, (source, span) in enumerate(sources, 1):
        copied = s3.upload_part_copy(
            **upload, PartNumber=number, CopySource=source, CopySourceRange=f"bytes={span}"
        )
        parts.append({"PartNumber": number, "ETag": copied["CopyPartResult"]["ETag"]})
    assert (
        code_of(
            s3.upload_part_copy,
            **upload,
            PartNumber=9,
            CopySource="other/a b",
            CopySourceRange="bytes=2-10",
        )
        == "InvalidRange"
    )
    s3.delete_object(**B, Key="source")
    collect()
    s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})
    assert read(s3, "k") == data[7 : 6 * MIB + 1] + data + b"234"
    assert pool_bytes(tmp_path) == len(data)


def test_uploads_are_listed_by_key_and_age(start_on_either):
    s3 = start_on_either().client()
    begun = [begin(s3, key) for key in ("b", "a/1", "a", "a/2", "b", "a+", "c/x")]
    s3.abort_multipart_upload(**begun.pop())

    def listed(size, **arguments):
        pages = list(
            s3.get_paginator("list_multipart_uploads").paginate(
                **B, **arguments, PaginationConfig={"PageSize": size}
            )
        )
        groups = [one["Prefix"] for page in pages for one in page.get("CommonPrefixes", [])]
        return [one["UploadId"] for page in pages for one in page.get("Uploads", [])], groups

    def ids(is_wanted):
        return [
            one["UploadId"]
            for one in sorted(begun, key=lambda one: one["Key"])
            if is_wanted(one["Key"])
        ]

    for size in 1, 2, 1000:
        assert listed(size) == (ids(bool), [])
        assert listed(size, Delimiter="/") == (ids(lambda key: "/" not in key), ["a/"])
        assert listed(size, Prefix="a/") == (ids(lambda key: "/" in key), [])


def test_an_upload_of_many_parts_is_aborted_and_leaves_its_neighbour(start_on_either):
    gateway = start_on_either()
    s3 = gateway.client()
    kept, dropped = begin(s3), begin(s3)
    parts = put_parts(s3, kept, [b"kept"])
    for number in range(1, 300):
        assert (
            send_signed(
                gateway, "PUT", f"/data/k?partNumber={number}&uploadId={dropped['UploadId']}", b"x"
            )[0]
            == 200
        )
    s3.abort_multipart_upload(**dropped)
    collect()
    s3.complete_multipart_upload(**kept, MultipartUpload=parts)
    assert read(s3, "k") == b"kept"
