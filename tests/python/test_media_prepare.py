"""`headrace prepare --media`, and media on a real object store."""

import subprocess
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cluster_support import upload
from media_support import index, members_of, pairs, picture, write_tars
from support import (
    HEADRACE,
    command,
    command_json,
    files_of,
    objects_of,
    wait_until,
    write_tree,
)

import headrace

pytest_plugins = ["cluster_fixtures"]


def repack(source, output, *flags, **options):
    return command(
        "prepare", source, "--media", "--tokenizer", "bytes", "-o", output, *flags, **options
    )


def test_a_folder_becomes_tars_that_others_read(tmp_path):
    import webdataset

    samples = [*pairs(40), {"__key__": f"z/{'é' * 90}", "png": picture(format="PNG")}]
    source = write_tree(tmp_path / "in", dict(members_of(samples)))
    repack(source, tmp_path / "out", "--shard-size", "32k", "-j", "1")
    shards = sorted((tmp_path / "out").glob("*.tar"))
    assert len(shards) > 3 and all(shard.stat().st_size <= 32 << 10 for shard in shards)
    read = webdataset.WebDataset(list(map(str, shards)), shardshuffle=False)
    assert [
        {name: one[name] for name in s} for s, one in zip(samples, read, strict=True)
    ] == samples
    (tmp_path / "back").mkdir()
    for shard in shards:
        subprocess.run(["tar", "xf", shard], cwd=tmp_path / "back", check=True)
    assert all((tmp_path / "back" / name).read_bytes() == d for name, d in members_of(samples))

    options = {"media": True, "tokenizer": "bytes", "shard_size": "32k", "threads": 5}
    again = headrace.prepare(source, output=tmp_path / "again", **options)
    assert (list(again), files_of(tmp_path / "again")) == (samples, files_of(tmp_path / "out"))
    indexed, _ = index(tmp_path / "out/*.tar", tmp_path / "indexed", "--tokenizer", "bytes")
    assert indexed.info["fingerprint"] == again.info["fingerprint"]
    command("verify", again.place)


def test_columns_become_fields_with_extensions(tmp_path):
    png = picture(format="PNG")
    columns = {
        "id": ["../a.b", "x", "x"],
        "Pages": [[png, picture()]] * 3,
        "jpg": [picture(1), picture(2), b""],
        "question": ["why?"] * 3,
        "label": [3] * 3,
        "actions": [[1, 2]] * 3,
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    with pytest.warns(UserWarning, match="row 2, column jpg: it is empty"):
        dataset = headrace.prepare(tmp_path / "a.parquet", media=True, output=tmp_path / "out")
    assert [sample["__key__"] for sample in dataset] == ["___a_b", "x", "x-2"]
    with tarfile.open(tmp_path / "out/shard-00000.tar") as tar:
        fields = [name.removeprefix("___a_b.") for name in tar.getnames()[:6]]
    assert fields == [
        *["pages.0.png", "pages.1.jpg", "jpg", "question.txt", "label.cls", "actions.json"]
    ]
    indexed, _ = index(tmp_path / "out/*.tar", tmp_path / "indexed")
    assert (list(indexed), indexed.parts(0)) == (list(dataset), dataset.parts(0))


def test_killed_and_run_again(tmp_path):
    image = picture()
    samples = [{"__key__": str(i), "jpg": image} for i in range(600)]
    source = write_tars(tmp_path / "in", samples)
    repack(source, tmp_path / "whole", "--shard-size", "200k")
    out = tmp_path / "out"
    with subprocess.Popen(
        [HEADRACE, "prepare", source, "--media", "-o", out, "--shard-size", "1"]
    ) as process:
        wait_until((out / "shard-00020.tar").exists)
        process.kill()
    assert "is unfinished" in command("inspect", out, status=1).stderr
    repack(source, out, "--shard-size", "200k")
    assert files_of(out) == files_of(tmp_path / "whole")

    assert "already prepared" in repack(source, out, "--shard-size", "200k").stderr
    write_tars(source, [*samples[:-1], {"__key__": "599", "jpg": picture(1)}])
    assert "other inputs" in repack(source, out, "--shard-size", "200k", status=1).stderr
    assert "is not empty" in repack(out / "*.tar", source, status=1).stderr
    assert "does not go with --media" in repack(source, out, "--chat", status=2).stderr


def test_tars_and_parquet_on_an_object_store(minio, bucket, proxy, tmp_path):
    samples = pairs(120)
    source = write_tars(tmp_path / "in", samples[:100], each=50)
    table = pa.Table.from_pylist([one | {"txt": one["txt"].decode()} for one in samples[100:]])
    pq.write_table(table, source / "z.parquet")
    remote = upload(minio, bucket, "in", files_of(source))
    dataset, _ = index(remote, tmp_path / "out")
    assert dataset.info["fingerprint"] == index(source, tmp_path / "local")[0].info["fingerprint"]

    proxy.set(flip=1, flip_path="000.tar")
    assert list(dataset) == samples
    assert sum(request.fault == "flip" for request in proxy.requests()) == 1
    cache = ["--cache-dir", tmp_path / "cache"]
    stored = sum(map(len, files_of(source).values()))
    assert command_json("warm", tmp_path / "out", *cache)["bytes"] == stored
    before = len(proxy.requests())
    assert list(headrace.MediaDataset(tmp_path / "out", cache_dir=cache[1])) == samples
    assert [request.method for request in proxy.requests()[before:]] == ["HEAD"] * 3

    repack(remote, f"s3://{bucket}/packed", "--shard-size", "200k")
    repack(source, tmp_path / "packed", "--shard-size", "200k")
    assert objects_of(minio, bucket, "packed/") == files_of(tmp_path / "packed")
    command("verify", f"s3://{bucket}/packed")
    assert "on this host" in command("index", source, "-o", f"s3://{bucket}/x", status=2).stderr


def test_a_remote_folder_costs_one_request_for_each_file(minio, bucket, proxy, start, tmp_path):
    samples = pairs(12)
    remote = upload(minio, bucket, "in", dict(members_of(samples)))

    def requests_since(before):
        return {(r.method, r.path) for r in proxy.requests()[before:] if r.path[-4:] == ".jpg"}

    dataset, _ = index(remote, remote)
    assert [method for method, _ in requests_since(0)] == ["GET"] * 12
    before = len(proxy.requests())
    assert list(dataset) == samples
    assert [method for method, _ in requests_since(before)] == ["GET"] * 12

    # Uploaded in parts, the same bytes get another version.
    client, key = minio.client(), {"Bucket": bucket, "Key": "in/00003.jpg"}
    key["UploadId"] = client.create_multipart_upload(**key)["UploadId"]
    tag = client.upload_part(**key, PartNumber=1, Body=samples[3]["jpg"])["ETag"]
    parts = {"Parts": [{"ETag": tag, "PartNumber": 1}]}
    client.complete_multipart_upload(**key, MultipartUpload=parts)
    command("verify", remote)
    start(1, "--origin", remote)
    assert list(headrace.MediaDataset(remote, cache_dir=tmp_path / "cache")) == samples
    upload(minio, bucket, "in", {"00004.jpg": samples[4]["jpg"] + b"x"})
    assert "00004.jpg: has changed" in command("verify", remote, status=1).stderr


def test_nodes_warm_and_serve_media(start, origin, tmp_path):
    start()
    dataset, _ = index(write_tars(origin / "tars", pairs(9), each=3), origin / "out")
    stored = sum(len(data) for name in ("tars", "out") for data in files_of(origin / name).values())
    assert command_json("warm", dataset.place, "--wait")["bytes"] == stored
    assert list(dataset) == pairs(9)
