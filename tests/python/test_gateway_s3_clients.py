"""Other people's clients at the S3 gateway, and Headrace's own."""

import os
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.dataset
import pyarrow.fs
import pytest
from cluster_support import MIB, fetch, noise
from gateway_fixtures import keys_in
from support import command, conformance, missing, tree_of, write_tree

pytest_plugins = ["gateway_fixtures"]

TREE = {"empty": b"", "a b/é+%.txt": b"text", "a b/deep/large": noise(19 * MIB), "a": b"file"}


@pytest.fixture(autouse=True)
def led_there(gateway, monkeypatch):
    for name, value in gateway.environment().items():
        monkeypatch.setenv(name, value)


def run(*arguments):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_aws_command(s3, tmp_path):
    aws = sys.executable, "-m", "awscli", "s3"
    source = write_tree(tmp_path / "source", TREE)
    for file in source.rglob("*"):
        os.utime(file, (0, 0))
    run(*aws, "mb", "s3://made")
    run(*aws, "sync", source, "s3://made/in")
    assert run(*aws, "sync", source, "s3://made/in") == ""
    run(*aws, "cp", "--recursive", "s3://made/in", "s3://made/moved")
    run(*aws, "mv", "--recursive", "s3://made/moved", "s3://data/out")
    run(*aws, "rb", "--force", "s3://made")
    run(*aws, "sync", "s3://data/out", tmp_path / "back")
    assert tree_of(tmp_path / "back") == fetch("headrace://data/out") == TREE
    assert [one["Name"] for one in s3.list_buckets()["Buckets"]] == ["data"]


def test_rclone(gateway, s3, tmp_path, monkeypatch):
    if not shutil.which("rclone"):
        missing("rclone is not installed: run `make setup`")
    monkeypatch.delenv("AWS_CA_BUNDLE", raising=False)
    settings = "--s3-provider=Other", "--s3-env-auth", f"--s3-endpoint={gateway.endpoint}"
    rclone = "rclone", "--config", os.devnull, "--s3-upload-cutoff=8M", "--retries=1", *settings
    source = write_tree(tmp_path / "source", TREE)
    run(*rclone, "sync", source, ":s3:data/in")
    run(*rclone, "move", ":s3:data/in", ":s3:data/out")
    for way in "--checksum", "--download":
        run(*rclone, "check", way, source, ":s3:data/out")
    assert fetch("headrace://data/out") == TREE
    run(*rclone, "purge", ":s3:data/out")
    assert keys_in(s3) == []


def test_pyarrow(gateway, s3):
    system = pyarrow.fs.S3FileSystem(endpoint_override=gateway.endpoint, region="us-east-1")
    table = pa.table({"n": range(50000), "part": [number % 3 for number in range(50000)]})
    place = {"filesystem": system, "format": "parquet"}
    pyarrow.dataset.write_dataset(
        table, "data/t", partitioning=["part"], partitioning_flavor="hive", **place
    )
    back = pyarrow.dataset.dataset("data/t", partitioning="hive", **place).to_table()
    assert back.sort_by("n").to_pydict() == table.to_pydict()
    system.move("data/t/part=0/part-0.parquet", "data/moved")
    system.delete_dir("data/t")
    assert keys_in(s3) == ["moved"]


def test_our_own_store(tmp_path):
    conformance("s3://data/suite")
    command("cp", "-r", f"{write_tree(tmp_path / 'source', TREE)}/", "s3://data/in")
    assert fetch("s3://data/in") == fetch("headrace://data/in") == TREE
