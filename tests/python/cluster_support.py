"""What the tests of nodes share."""

import random
import shutil
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

from support import command, command_json, tree_of

MIB = 1 << 20
BLOCK = 2 * MIB


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def files(count, size, seed=0):
    return {f"{i:02}.bin": noise(size, f"{seed}/{i}") for i in range(count)}


def size_of(tree):
    return sum(map(len, tree.values()))


def fetch(place, *flags, **options):
    """A folder's files, by `cp`."""
    out = Path(tempfile.mkdtemp(prefix="headrace-test-"))
    try:
        command("cp", "-r", f"{place}/", out / "copy", *flags, **options)
        return tree_of(out / "copy")
    finally:
        shutil.rmtree(out)


def upload(minio, bucket, prefix, tree):
    client = minio.client()
    for name, data in tree.items():
        client.put_object(Bucket=bucket, Key=f"{prefix}/{name}", Body=data)
    return f"s3://{bucket}/{prefix}"


def origin_bytes(proxy):
    return sum(r.bytes for r in proxy.requests() if r.method == "GET" and r.range)


def add_tenant(name, *flags):
    made = command_json("tenant", "add", name, *flags)
    return {"HEADRACE_ACCESS_KEY": made["access_key"], "HEADRACE_SECRET_KEY": made["secret_key"]}


@contextmanager
def reading(place, tree):
    """Reads it over and over, and fails if any read does, or gives a wrong byte."""
    stop, rounds, failures = threading.Event(), [], []

    def read():
        try:
            while not stop.is_set():
                assert fetch(place) == tree
                rounds.append(1)
        except BaseException as failure:
            failures.append(failure)
            rounds.extend([1] * 1000)

    thread = threading.Thread(target=read)
    thread.start()
    try:
        yield rounds
    finally:
        stop.set()
        thread.join()
    assert not failures, failures[0]
    assert rounds
