"""`prepare`, `verify` and `index` on real servers."""

import gzip
import json
import shutil
import signal
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import (
    HEADRACE,
    ROOT,
    command,
    command_json,
    files_of,
    jsonl,
    objects_of,
    random_texts,
    server,
    wait_until,
    write_tree,
)

from tests.servers.proxy import run_proxy

TEXTS = random_texts(500, 1000, seed=1)


@pytest.fixture
def proxied(minio, bucket, tmp_path, monkeypatch):
    with server(run_proxy(minio.port, tmp_path / "proxy")) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        yield proxy


def prepare(source, output, *flags):
    return command("prepare", source, "--tokenizer", "bytes", "--output", output, *flags)


def shards(files):
    return {name: data for name, data in files.items() if name.startswith("shard-")}


def digests(files):
    return [json.loads(line)["digest"] for line in files["inputs.jsonl"].splitlines()]


def most_at_once(requests):
    return max(
        len({(o.path, o.range) for o in requests if o.time <= r.time < o.time + o.seconds})
        for r in requests
    )


def test_every_format_equals_a_local_run_and_is_fetched_once(minio, proxied, bucket, tmp_path):
    source = write_tree(
        tmp_path / "in",
        {"a.jsonl": jsonl(TEXTS * 8), "b.jsonl.gz": gzip.compress(jsonl(TEXTS))}
        | {f"small/{i % 7}/{i}.txt": b"text %d" % i for i in range(100)},
    )
    table = pa.table({"before": TEXTS * 12, "text": TEXTS * 12})
    plain = {"compression": "none", "use_dictionary": False}
    pq.write_table(table, source / "c.parquet", row_group_size=2500, **plain)
    command("cp", "-r", source, f"s3://{bucket}/in")
    prepare(source, tmp_path / "local")
    proxied.set(rtt_ms=20)
    before = len(proxied.requests())
    prepare(f"s3://{bucket}/in", f"s3://{bucket}/out")
    remote, local = objects_of(minio, bucket, "out/"), files_of(tmp_path / "local")
    assert remote.keys() == local.keys()
    assert (shards(remote), digests(remote)) == (shards(local), digests(local))

    requests = proxied.requests()[before:]
    small = [r for r in requests if "/in/small/" in r.path]
    assert ({r.method for r in small}, len({r.path for r in small})) == ({"GET"}, 100)
    assert most_at_once(small) > 4
    # A set, since a slow request may be sent twice.
    fetched = {(r.range, r.bytes) for r in requests if r.path.endswith("c.parquet")}
    assert sum(size for _, size in fetched) < 1.5 * (source / "c.parquet").stat().st_size
    assert "already prepared" in prepare(f"s3://{bucket}/in", f"s3://{bucket}/out").stderr


def test_killed_in_an_upload_it_goes_on_and_clears_it(minio, proxied, bucket, tmp_path):
    (source := tmp_path / "a.jsonl").write_bytes(jsonl(TEXTS) * 50)
    flags = "--shard-size", "9M"
    arguments = "prepare", source, "--tokenizer", "bytes", "-o", f"s3://{bucket}/out", *flags
    client, key = minio.client(), "out/shard-00001.bin"

    def uploads():
        return client.list_multipart_uploads(Bucket=bucket, Prefix=key).get("Uploads")

    proxied.set(rtt_ms=100)
    with subprocess.Popen([HEADRACE, *arguments]) as process:
        wait_until(uploads)
        process.kill()
    proxied.set(rtt_ms=0)
    assert "Resuming" in command(*arguments).stderr
    prepare(source, tmp_path / "local", *flags)
    assert objects_of(minio, bucket, "out/") == files_of(tmp_path / "local")
    assert not uploads()


@pytest.mark.parametrize("remote", ["input", "output"])
@pytest.mark.parametrize("caller", ["command", "function"])
def test_an_interrupt_is_heard_in_an_outage(proxied, bucket, tmp_path, monkeypatch, remote, caller):
    monkeypatch.setenv("HEADRACE_PATIENCE", "10m")
    source = write_tree(tmp_path / "in", {"a.jsonl": jsonl(TEXTS) * 10})
    output = f"s3://{bucket}/out"
    if remote == "input":
        command("cp", "-r", source, source := f"s3://{bucket}/in")
        output = tmp_path / "out"
    script = (
        "import headrace, sys; headrace.prepare(sys.argv[1], output=sys.argv[2], tokenizer='bytes')"
    )
    arguments = {
        "command": [HEADRACE, "prepare", source, "--tokenizer", "bytes", "--output", output],
        "function": [sys.executable, "-c", script, source, output],
    }
    proxied.set(rtt_ms=100)
    # Far enough for the reader's threads to be at work.
    enough = proxied.counters().requests + (4 if remote == "input" else 9)
    with subprocess.Popen(arguments[caller], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: proxied.counters().requests >= enough)
            proxied.set(outage=True)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=20) == -signal.SIGINT
        finally:
            process.kill()


def test_verify_reads_ahead_and_names_damage(minio, proxied, bucket, tmp_path):
    (source := tmp_path / "a.jsonl").write_bytes(jsonl(TEXTS) * 40)
    prepare(source, place := f"s3://{bucket}/data")
    proxied.set(rtt_ms=20)
    command("verify", place)
    proxied.set(rtt_ms=0)
    reads = [r for r in proxied.requests() if r.range and r.path.endswith("00000.bin")]
    assert most_at_once(reads) > 2
    data = bytearray(objects_of(minio, bucket, "data/")["shard-00001.bin"])
    data[-5] ^= 1
    minio.client().put_object(Bucket=bucket, Key="data/shard-00001.bin", Body=data)
    assert "shard-00001.bin: bytes" in command("verify", place, status=1).stderr


def test_index_with_pairs_and_output_in_either_store(bucket, tmp_path):
    (pairs := tmp_path / "pairs").mkdir()
    for pattern in "*.bin", "*.idx":
        for file in (ROOT / "tests/golden/v1/prepared").glob(pattern):
            shutil.copy(file, pairs)
    command("cp", "-r", pairs, root := f"s3://{bucket}")
    expected = command_json("index", pairs, "--output", tmp_path / "local")["fingerprint"]
    for output in root, f"{root}/elsewhere", tmp_path / "here":
        assert command_json("index", f"{root}/*.idx", "-o", output)["fingerprint"] == expected
        assert command_json("verify", output)["checksums"]
    assert "on this host" in command("index", pairs, "-o", f"{root}/no", status=2).stderr
