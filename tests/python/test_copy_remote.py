"""`ls`, `cp` and `rm` on real servers."""

import base64
import os
import random
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support import (
    HEADRACE,
    command,
    command_json,
    objects_of,
    server,
    tree_of,
    wait_until,
    write_tree,
)

from tests.servers.minio import run_minio
from tests.servers.mock import Reply, run_mock
from tests.servers.proxy import run_proxy

SMALL = {"a b+%.txt": b"1", ".hidden": b"22", "sub/é": b"333", "sub/deep/empty": b""}
LARGE = random.Random(1).randbytes(20 << 20)


@pytest.fixture
def proxied(minio, bucket, tmp_path, monkeypatch):
    with server(run_proxy(minio.port, tmp_path / "proxy")) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        yield proxy


def uploads(minio, bucket, key):
    return minio.client().list_multipart_uploads(Bucket=bucket, Prefix=key).get("Uploads", [])


def test_between_two_servers_with_their_own_keys(minio, bucket, tmp_path):
    tree = SMALL | {"large": LARGE}
    keys = {"access_key": "other-key", "secret_key": "other-secret"}
    with server(run_minio(tmp_path / "other", **keys)) as other:
        other.client().create_bucket(Bucket=bucket)
        Path(os.environ["AWS_CONFIG_FILE"]).write_text(
            "".join(
                f"[profile {name}]\nendpoint_url = {at.endpoint}\nregion = {at.region}\n"
                f"aws_access_key_id = {by.access_key}\naws_secret_access_key = {by.secret_key}\n"
                for name, at, by in [
                    ("one", minio, minio),
                    ("two", other, other),
                    ("wrong", other, minio),
                ]
            )
        )
        one, two, wrong = (f"s3://{bucket}/x?profile={name}" for name in ("one", "two", "wrong"))
        for name, data in tree.items():
            minio.client().put_object(Bucket=bucket, Key=f"x/{name}", Body=data)
        assert command_json("cp", "-r", one, two)["copied"] == len(tree)
        assert objects_of(other, bucket, "x/") == tree
        other.client().put_object(Bucket=bucket, Key="x/sub/é", Body=b"444")
        summary = command_json("cp", "-r", one, two, "--cache-dir", tmp_path / "new")
        assert (summary["copied"], summary["skipped"]) == (1, len(tree) - 1)
        command("cp", "-r", two, tmp_path / "back")
        assert tree_of(tmp_path / "back") == tree
        command("cp", tmp_path / "back/.hidden", f"s3://{bucket}/y/?profile=two")
        assert objects_of(other, bucket, "y/") == {".hidden": b"22"}
        assert "onto itself" in command("cp", "-r", one, f"s3://{bucket}/x", status=2).stderr
        refused = command("cp", "-r", one, wrong, status=1).stderr
        assert (refused.count("error:"), minio.secret_key in refused) == (1, False)


def test_through_faults_and_back(proxied, bucket, tmp_path):
    tree = {f"{i % 5}/{i}": bytes([i]) * i for i in range(60)} | {"large": LARGE}
    proxied.set(slow_down=0.05, cut=0.05, seed=1)
    command("cp", "-r", write_tree(tmp_path / "src", tree), f"s3://{bucket}/x")
    command("cp", "-r", f"s3://{bucket}/x", tmp_path / "back")
    assert tree_of(tmp_path / "back") == tree
    assert any(request.fault for request in proxied.requests())
    proxied.set(slow_down=0, cut=0)
    before = len(proxied.requests())
    assert command_json("cp", "-r", tmp_path / "src", f"s3://{bucket}/x")["skipped"] == len(tree)
    assert not any(r.range or r.method == "PUT" for r in proxied.requests()[before:])


@pytest.mark.parametrize("size", [1000, len(LARGE)])
def test_a_download_that_is_damaged_on_the_way_does_not_land(proxied, bucket, tmp_path, size):
    source = write_tree(tmp_path / "src", {"victim": LARGE[:size], "other": b"1"})
    command("cp", "-r", source, f"s3://{bucket}/x")
    proxied.set(flip=1000, flip_path="victim")
    assert "checksum" in command("cp", "-r", f"s3://{bucket}/x", tmp_path / "out", status=1).stderr
    assert tree_of(tmp_path / "out") == {"other": b"1"}


def test_a_server_that_goes_away_stops_the_copy_once(proxied, bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_PATIENCE", "200ms")
    source = write_tree(tmp_path / "src", {str(i): bytes(1000) for i in range(500)})
    arguments = HEADRACE, "cp", "-r", source, f"s3://{bucket}/x", "--bandwidth", "20k"
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: proxied.counters().bytes_up > 0)
        proxied.set(outage=True)
        assert process.communicate(timeout=30)[1].count("error:") == 1
    assert process.returncode == 1


@pytest.mark.parametrize(
    ("ending", "then"), [(signal.SIGINT, "cp"), (signal.SIGKILL, "cp"), (signal.SIGKILL, "rm")]
)
def test_a_stopped_upload_is_cleared(minio, bucket, tmp_path, ending, then):
    tree = SMALL | {"z": LARGE * 2, "manifest.json": b"{}"}
    arguments = "cp", "-r", write_tree(tmp_path / "src", tree), f"s3://{bucket}/x", "-j", "1"
    with subprocess.Popen([HEADRACE, *arguments, "--bandwidth", "10M"]) as process:
        wait_until(lambda: uploads(minio, bucket, "x/z"))
        # Until it has sent a part, it may not know the upload's id itself.
        upload = {
            "Bucket": bucket,
            "Key": "x/z",
            "UploadId": uploads(minio, bucket, "x/z")[0]["UploadId"],
        }
        wait_until(lambda: minio.client().list_parts(**upload).get("Parts"))
        process.send_signal(ending)
    assert (process.returncode, objects_of(minio, bucket, "x/")) == (-ending, SMALL)
    assert len(uploads(minio, bucket, "x/z")) == (ending == signal.SIGKILL)
    if then == "cp":
        assert command_json(*arguments)["copied"] == 2
    else:
        command("rm", "-r", f"s3://{bucket}/x")
    assert objects_of(minio, bucket, "x/") == (tree if then == "cp" else {})
    assert uploads(minio, bucket, "x/z") == []


def test_a_second_copy_does_not_break_a_live_upload(minio, bucket, tmp_path):
    arguments = "cp", write_tree(tmp_path, {"z": LARGE}) / "z", f"s3://{bucket}/z"
    with subprocess.Popen([HEADRACE, *arguments, "--bandwidth", "8M"]) as slow:
        wait_until(lambda: uploads(minio, bucket, "z"))
        command(*arguments)
    assert (slow.returncode, objects_of(minio, bucket, "")) == (0, {"z": LARGE})


def test_only_idle_uploads_to_keys_that_are_written_are_aborted(
    minio, bucket, tmp_path, monkeypatch
):
    def age(call):
        reply = call.forward(minio.port)
        reply.body = re.sub(rb"<Initiated>\d{4}", b"<Initiated>2020", reply.body)
        return reply

    keys = "x/a", "x/a/below", "x/theirs"
    for key in keys:
        minio.client().create_multipart_upload(Bucket=bucket, Key=key)
    with run_mock(age) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.endpoint)
        command("cp", "-r", write_tree(tmp_path / "src", {"a": b"1"}), f"s3://{bucket}/x")
    assert [len(uploads(minio, bucket, key)) for key in keys] == [0, 1, 1]


@pytest.mark.parametrize("size", [1000, len(LARGE)])
def test_an_upload_that_lands_wrong_is_removed(minio, bucket, tmp_path, monkeypatch, size):
    def misreport(call):
        reply = call.forward(minio.port)
        if call.method == "HEAD" and reply.status == 200:
            reply.headers["content-length"] = "1"
        return reply

    source = write_tree(tmp_path, {"a": LARGE[:size]}) / "a"
    with run_mock(misreport) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.endpoint)
        assert "is removed" in command("cp", source, f"s3://{bucket}/a", status=1).stderr
    assert objects_of(minio, bucket, "") == {}


@pytest.mark.parametrize(
    ("kind", "crc"), [("crc32", "cbf43926"), ("crc64nvme", "ae8b14860a799888")]
)
@pytest.mark.parametrize(("body", "status"), [(b"123456789", 0), (b"123456780", 1)])
def test_a_download_is_checked_by_any_whole_crc(tmp_path, monkeypatch, kind, crc, body, status):
    headers = {
        "etag": '"parts-2"',
        "content-range": "bytes 0-8/9",
        "x-amz-checksum-type": "FULL_OBJECT",
        f"x-amz-checksum-{kind}": base64.b64encode(bytes.fromhex(crc)).decode(),
    }
    with run_mock(lambda call: Reply(206 if call.method == "GET" else 200, body, headers)) as s3:
        monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
        monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "true")
        done = command("cp", "s3://bucket/x", tmp_path / "x", status=status)
    assert ("checksum" in done.stderr, (tmp_path / "x").exists()) == (status == 1, status == 0)


def test_ls_and_rm_keep_to_their_folder(minio, proxied, bucket):
    kept = {"data2/a": b"2", "data.txt": b"3"}
    for name, data in (kept | {f"data/{i}/x": b"1" for i in range(30)} | {"data/m/": b""}).items():
        minio.client().put_object(Bucket=bucket, Key=name, Body=data)
    root = f"s3://{bucket}"
    assert command("ls", root).stdout.split() == ["data/", "data.txt", "data2/"]
    assert command("ls", f"{root}/*.txt").stdout == "data.txt\n"
    assert len(command_json("ls", "-r", f"{root}/data")) == 30
    assert "root" in command("rm", "-rf", f"{root}/", status=2).stderr
    assert "no such" in command("rm", "-r", f"{root}/dat", status=1).stderr
    before = proxied.counters().requests
    assert command_json("rm", "-r", f"{root}/data")["removed"] == 30
    assert proxied.counters().requests - before < 12
    assert objects_of(minio, bucket, "") == kept
