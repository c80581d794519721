import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest

from tests.servers.process import INSTALLED, MissingServerError

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("HEADRACE_TEST_BUILD", "build/release")
HEADRACE = Path(
    os.environ.get("HEADRACE_TEST_COMMAND") or Path(sys.executable).with_name("headrace")
)
EOS = 256


def command(*arguments, status=0, **options):
    done = subprocess.run(
        [HEADRACE, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == status, done.stderr or f"{arguments}: status {done.returncode}"
    return done


def command_json(*arguments, **options):
    return json.loads(command(*arguments, "--json", **options).stdout)


def python(script, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done


def missing(what):
    """A part that the machine lacks: a failure in CI, and a skip elsewhere."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


def program(name):
    """One that `make servers` has installed, or on the PATH."""
    found = shutil.which(name, path=INSTALLED / name / "bin") or shutil.which(name)
    return found or missing(f"{name} is not installed: run `make setup servers`")


@contextmanager
def server(starting):
    """Enters one of `tests.servers`, or says that it is missing."""
    with ExitStack() as stack:
        try:
            started = stack.enter_context(starting)
        except MissingServerError as problem:
            missing(str(problem))
        yield started


def conformance(place, environment=None):
    """Runs the C++ suite that every store passes, below `place`."""
    done = subprocess.run(
        [BUILD / "tests/headrace_tests", "--gtest_filter=StoreConformance.*"],
        env=os.environ | (environment or {}) | {"HEADRACE_TEST_PLACE": place},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "[       OK ]" in done.stdout


def random_texts(count, longest, seed):
    generator = random.Random(seed)
    return [
        "".join(generator.choices("abcdefgh é\n", k=generator.randint(1, longest)))
        for _ in range(count)
    ]


def jsonl(texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()


def texts_of(dataset):
    assert all(ids[-1] == EOS for ids in dataset)
    return [bytes(ids[:-1].tolist()).decode() for ids in dataset]


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def write_tree(folder, tree):
    for name, data in tree.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def tree_of(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def objects_of(minio, bucket, prefix):
    """By name after `prefix`, as boto3 sees them."""
    client = minio.client()
    listed = client.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])
    return {
        key.removeprefix(prefix): client.get_object(Bucket=bucket, Key=key)["Body"].read()
        for key in (entry["Key"] for entry in listed)
    }


def wait_until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline, (
            f"it never came true: {getattr(is_so, '__code__', is_so)}"
        )
        time.sleep(0.005)


def values(batch):
    return np.stack([np.asarray(batch[key]) for key in ("input_ids", "labels", "position_ids")])


def take(loaders, steps=None):
    """Global batches, as lists that compare with ==."""
    loaders = loaders if isinstance(loaders, list) else [loaders]
    return [
        np.concatenate([values(batch) for batch in batches], axis=1).tolist()
        for batches in itertools.islice(zip(*loaders, strict=True), steps)
    ]
