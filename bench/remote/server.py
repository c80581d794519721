"""The benchmarks' MinIO, and the datasets on it, each made and uploaded once."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench import corpus
from bench.workspace import HEADRACE, HUGE_DOCUMENTS, PEERS_PYTHON, Workspace, output_of
from tests.servers.minio import Minio, run_minio
from tests.servers.proxy import Proxy, run_proxy

BUCKET = "bench"
# Of web-like lengths: 1.65 GB, in shards of 206 MB, and one such shard.
_DOCUMENTS = {"web": 1_000_000, "code": 125_000}
_SHARDS = {"web": 8, "code": 1}


@dataclass(frozen=True)
class Dataset:
    key: str
    local: Path
    token_bytes: int

    @property
    def place(self) -> str:
        return f"s3://{BUCKET}/{self.key}"


@dataclass(frozen=True)
class Server:
    workspace: Workspace
    minio: Minio

    def dataset(self, name: str = "web") -> Dataset:
        """With checksums, and with a copy on the local disk."""
        documents, seed = self.scaled(_DOCUMENTS[name]), list(_DOCUMENTS).index(name)
        lengths = corpus.web_lengths(documents, seed)
        key = f"{name}-{documents}"
        local = self.workspace.folder / key
        if not (local / "manifest.json").exists():
            for shard, part in enumerate(np.array_split(lengths, _SHARDS[name])):
                corpus.write_pair(local / f"pair-{shard}", part, seed=100 * seed + shard)
            output_of(HEADRACE, "index", local, "--output", local)
        self._once(key, lambda _: local)
        return Dataset(key, local, 2 * int(lengths.sum()))

    def bare_pair(self) -> tuple[str, int]:
        """Its place, and its index's size. The documents are short, to keep the tokens few."""
        documents = self.scaled(HUGE_DOCUMENTS)

        def make(folder: Path) -> Path:
            lengths = np.maximum(self.workspace.lengths(documents) // 25, 2)
            corpus.write_pair(folder / "pair", lengths, seed=0)
            return folder

        self._once(key := f"bare-{documents}", make)
        index = self.minio.client().head_object(Bucket=BUCKET, Key=f"{key}/pair.idx")
        return f"s3://{BUCKET}/{key}/pair", index["ContentLength"]

    def converted(self, peer: str, shard_mib: int) -> str:
        """The place of the web dataset's tokens, in the peer's format."""
        web = self.dataset()

        def make(folder: Path) -> Path:
            places = web.local, folder / "shards"
            shard_bytes = self.scaled(shard_mib << 7) << 13  # Whole rows.
            output_of(PEERS_PYTHON, "-m", "bench.peers.convert", peer, *places, shard_bytes)
            return folder / "shards"

        self._once(key := f"{web.key}-{peer}-{shard_mib}", make)
        return f"s3://{BUCKET}/{key}"

    def warm(self, place: str) -> None:
        """Read the server's files of a place, so that no run pays for its disk."""
        if not place.startswith("s3://"):
            return
        top = place.removeprefix(f"s3://{BUCKET}/").partition("/")[0]
        buffer = bytearray(1 << 20)
        for path in (self.workspace.folder / "minio/data" / BUCKET / top).glob("**/part.*"):
            with path.open("rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass

    def scaled(self, count: float) -> int:
        return max(1, round(count * self.workspace.scale))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        folder = Path(tempfile.mkdtemp(prefix="scratch-", dir=self.workspace.folder))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def proxy(self, **faults: Any) -> Iterator[Proxy]:
        with self.scratch() as folder, run_proxy(self.minio.port, folder, **faults) as proxy:
            yield proxy

    def environment(self, proxy: Proxy) -> dict[str, str]:
        """This process's, without what could lead a loader anywhere but to the proxy."""
        foreign = re.compile("AWS_|LIGHTNING_|HEADRACE_(CACHE|CLUSTER)|.*_PROXY$", re.IGNORECASE)
        return {
            **{name: value for name, value in os.environ.items() if not foreign.match(name)},
            **self.minio.environment(proxy.endpoint),
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "S3_ENDPOINT_URL": proxy.endpoint,  # Mosaic's.
        }

    def _once(self, key: str, make: Callable[[Path], Path]) -> None:
        """Upload the folder that `make` returns, given an empty one, unless that has been done."""
        client, done = self.minio.client(), f"uploaded/{key}/done"
        if client.list_objects_v2(Bucket=BUCKET, Prefix=done)["KeyCount"]:
            return
        from boto3.s3.transfer import TransferConfig

        parts = TransferConfig(multipart_threshold=65 << 20, multipart_chunksize=64 << 20)
        with self.scratch() as folder:
            for file in sorted(make(folder).iterdir()):
                client.upload_file(str(file), BUCKET, f"{key}/{file.name}", Config=parts)
        client.put_object(Bucket=BUCKET, Key=done)


@contextmanager
def serve(workspace: Workspace) -> Iterator[Server]:
    with run_minio(workspace.folder / "minio") as minio:
        client = minio.client()
        if all(bucket["Name"] != BUCKET for bucket in client.list_buckets()["Buckets"]):
            client.create_bucket(Bucket=BUCKET)
        yield Server(workspace, minio)
