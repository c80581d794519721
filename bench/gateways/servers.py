"""The S3 servers that are compared, each with an empty bucket and a folder of its own."""

import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config

from bench.volumes.lab import BUCKET, Lab
from bench.workspace import NATIVE
from tests.servers.minio import run_minio
from tests.servers.nodes import make_certificate, run_nodes
from tests.servers.seaweed import S3Settings, run_seaweed

OURS = "**Headrace**"
_KEYS = "bench-access", "bench-secret-key"


@dataclass(frozen=True)
class Server:
    client: Any
    ca_file: Path | None
    pid: int = 0

    def seconds(self, method: str, keys: Iterable[str], size: int, threads: int) -> float:
        name = f"{method.lower()}_object"
        return self.seconds_of(method, (self.presign(name, Key=key) for key in keys), size, threads)

    def presign(self, operation: str, **arguments: object) -> str:
        return str(self.client.generate_presigned_url(operation, {"Bucket": BUCKET, **arguments}))

    def seconds_of(self, method: str, urls: Iterable[str], size: int, threads: int) -> float:
        command = NATIVE / "bench_s3_load", method, size, threads, self.ca_file or "/dev/null"
        return float(
            subprocess.check_output(list(map(str, command)), input="\n".join(urls), text=True)
        )


def _connect(endpoint: str, ca_file: Path | None, pid: int = 0) -> Server:
    client = boto3.client(
        "s3",
        endpoint_url=endpoint,
        aws_access_key_id=_KEYS[0],
        aws_secret_access_key=_KEYS[1],
        region_name="us-east-1",
        verify=ca_file and str(ca_file),
        config=Config(signature_version="s3v4"),
    )
    client.create_bucket(Bucket=BUCKET)
    return Server(client, ca_file, pid)


def start_ours(lab: Lab, tls: tuple[Path, Path] | None = None) -> Server:
    """Its catalog is `catalog_of(lab)`."""
    keys = dict(zip(("HEADRACE_ACCESS_KEY", "HEADRACE_SECRET_KEY"), _KEYS, strict=True))
    nodes = lab.stack.enter_context(
        run_nodes(lab.folder / "ours", catalog=catalog_of(lab), keys=keys)
    )
    flags = ("--tls-cert", tls[0], "--tls-key", tls[1], "--ca-file", tls[0]) if tls else ()
    node = nodes.start("--s3", "127.0.0.1:0", *flags)
    return _connect(node.said["s3"], tls[0] if tls else None, node.process.pid)


def catalog_of(lab: Lab) -> str:
    return str(lab.folder / "ours/catalog.db")


def start_all(lab: Lab, with_tls: bool) -> dict[str, Server]:
    tls = make_certificate(lab.folder, "127.0.0.1") if with_tls else None
    ca_file = tls[0] if tls else None
    servers = {OURS: start_ours(lab, tls)}
    if not lab.workspace.with_peers:
        return servers
    (certificates := lab.folder / "minio/certs").mkdir(parents=True)
    for file, name in zip(tls or (), ("public.crt", "private.key"), strict=False):
        shutil.copy(file, certificates / name)
    minio = run_minio(
        lab.folder / "minio", access_key=_KEYS[0], secret_key=_KEYS[1], ca_file=ca_file
    )
    servers["MinIO"] = _connect(lab.stack.enter_context(minio).endpoint, ca_file)
    seaweed = run_seaweed(lab.folder / "seaweed", S3Settings({_KEYS[0]: _KEYS[1]}, tls))
    servers["SeaweedFS"] = _connect(lab.stack.enter_context(seaweed).s3, ca_file)
    return servers
