"""What the tests of the S3 store share."""

import json
import os
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from support import BUILD

from tests.servers.mock import run_mock

MIB = 1 << 20
# Three parts, no two of them alike.
LARGE = (bytes(range(251)) * (17 * MIB // 251))[: 16 * MIB + 5]


class StoreError(Exception):
    """Reads "[KIND] MESSAGE; hint: HINT"."""


class Store:
    """One store, in a process of its own: `store.stat("a")`. See tests/store/s3_shell.cc."""

    def __init__(self, process, file):
        self.process = process
        self.file = file

    def __getattr__(self, operation):
        def call(*arguments):
            print(json.dumps([operation, *arguments]), file=self.process.stdin, flush=True)
            answer = json.loads(self.process.stdout.readline())
            if "error" in answer:
                raise StoreError(answer["error"])
            return answer["result"]

        return call

    def put(self, name, data, only_if_absent=False):
        self.file.write_bytes(data)
        self.write(name, str(self.file), only_if_absent)

    def get(self, begin, end):
        """From the object that was opened last."""
        self.read(begin, end, str(self.file))
        return self.file.read_bytes()


@pytest.fixture
def connect(tmp_path):
    """Makes a store, under the variables that are set and those that it is given."""
    with ExitStack() as stack:

        def start(bucket="bucket", profile="", **variables):
            process = subprocess.Popen(
                [BUILD / "tests/s3_shell", bucket, profile],
                env=os.environ | {name: str(value) for name, value in variables.items()},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return Store(process, tmp_path / "bytes")

        yield start


@pytest.fixture
def mock():
    with ExitStack() as stack:
        yield lambda answer: stack.enter_context(run_mock(answer))


def fails(words):
    return pytest.raises(StoreError, match=words)


def write_config(text, variable="AWS_CONFIG_FILE"):
    Path(os.environ[variable]).write_text(text)


def uploads_of(client, bucket):
    keys = []
    for upload in client.list_multipart_uploads(Bucket=bucket).get("Uploads", []):
        # MinIO lists those of every bucket.
        with suppress(client.exceptions.NoSuchUpload):
            client.list_parts(Bucket=bucket, Key=upload["Key"], UploadId=upload["UploadId"])
            keys.append(upload["Key"])
    return sorted(keys)
