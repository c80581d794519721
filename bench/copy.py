"""`headrace cp` beside boto3's transfer manager, to and from MinIO on this host."""

import os
import shutil
import sys
import time
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np

from bench.workspace import HEADRACE, Workspace, output_of, print_table
from tests.servers.minio import run_minio

# The number of files, and the size of each.
_TREES = {"2,000 files of 16 KiB": (2000, 16 << 10), "4 files of 128 MiB": (4, 128 << 20)}

# As `aws s3 cp` does it, with as many requests at once as `cp` has files. Like `cp`, it syncs what
# it downloads. It is not made to check what has landed, so it does a little less.
_BOTO3 = """
import os, sys, time, boto3, botocore.config
from boto3.s3.transfer import TransferConfig, create_transfer_manager
source, destination = sys.argv[1:]
start = time.perf_counter()
client = boto3.client("s3", config=botocore.config.Config(max_pool_connections=16))
with create_transfer_manager(client, TransferConfig(max_concurrency=16)) as manager:
    if destination.startswith("s3://"):
        bucket, folder = destination[5:].split("/", 1)
        moves = [
            manager.upload(f"{source}/{name}", bucket, f"{folder}/{name}")
            for name in os.listdir(source)
        ]
    else:
        bucket, folder = source[5:].split("/", 1)
        os.makedirs(destination)
        pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=folder + "/")
        moves = [
            manager.download(bucket, key, f"{destination}/{os.path.basename(key)}")
            for key in pages.search("Contents[].Key")
        ]
    for move in moves:
        move.result()
if not destination.startswith("s3://"):
    for name in os.listdir(destination):
        with open(f"{destination}/{name}") as file:
            os.fsync(file.fileno())
print(time.perf_counter() - start)
"""


def _cp_seconds(source: object, destination: object) -> float:
    start = time.perf_counter()
    output_of(HEADRACE, "cp", "-r", source, destination)
    return time.perf_counter() - start


def _boto3_seconds(source: object, destination: object) -> float:
    """Python's start and its imports are not timed."""
    return float(output_of(sys.executable, "-c", _BOTO3, source, destination))


def _measure(folder: Path, count: int, size: int, repeats: int) -> dict[str, list[float]]:
    source, back = folder / "source", folder / "back"
    source.mkdir()
    generator = np.random.default_rng(0)
    for number in range(count):
        (source / str(number)).write_bytes(generator.bytes(size))
    seconds: dict[str, list[float]] = {}
    for _ in range(repeats):
        for name, copy in ("cp", _cp_seconds), ("boto3", _boto3_seconds):
            seconds.setdefault(f"{name} up", []).append(copy(source, "s3://bench/tree"))
            seconds.setdefault(f"{name} down", []).append(copy("s3://bench/tree", back))
            if name == "cp":
                seconds.setdefault("cp again", []).append(copy(source, "s3://bench/tree"))
            if any(f.read_bytes() != (back / f.name).read_bytes() for f in source.iterdir()):
                raise SystemExit(f"{name} changed a file")
            output_of(HEADRACE, "rm", "-r", "s3://bench/tree", back)
    shutil.rmtree(source)
    return seconds


def run(workspace: Workspace) -> None:
    folder = workspace.folder / "copy"
    shutil.rmtree(folder, ignore_errors=True)
    rows = []
    with run_minio(folder / "minio") as minio:
        # The user's profile or session token would lead elsewhere.
        settings = {name: text for name, text in os.environ.items() if not name.startswith("AWS_")}
        settings |= minio.environment() | {"HEADRACE_CACHE_DIR": str(folder / "cache")}
        with mock.patch.dict(os.environ, settings, clear=True):
            minio.client().create_bucket(Bucket="bench")
            for tree, (count, size) in _TREES.items():
                measured = _measure(folder, count, size, min(workspace.repeats, 3))
                seconds = {name: f"{median(values):.2f}" for name, values in measured.items()}
                for way in "up", "down":
                    rows.append([f"{tree}, {way}", seconds[f"cp {way}"], seconds[f"boto3 {way}"]])
                rows.append([f"{tree}, up again, unchanged", seconds["cp again"], "-"])
    shutil.rmtree(folder)
    print_table(["Seconds", "**`cp`**", "boto3's transfer manager"], rows)
