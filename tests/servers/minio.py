"""MinIO, as a real S3 server."""

import shutil
import ssl
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.servers.process import INSTALLED, MissingServerError, free_port, running


@dataclass(frozen=True)
class Minio:
    port: int
    access_key: str
    secret_key: str
    region: str
    ca_file: Path | None
    host: str = "127.0.0.1"

    @property
    def endpoint(self) -> str:
        return f"{'https' if self.ca_file else 'http'}://{self.host}:{self.port}"

    def environment(self, endpoint: str | None = None) -> dict[str, str]:
        """The variables that send a client here, or to a proxy in front, and nowhere else."""
        return {
            "AWS_ENDPOINT_URL": endpoint or self.endpoint,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_REGION": self.region,
            "AWS_DEFAULT_REGION": self.region,
            "AWS_EC2_METADATA_DISABLED": "true",
        } | ({"AWS_CA_BUNDLE": str(self.ca_file)} if self.ca_file else {})

    def client(self) -> Any:
        """boto3's, as a second opinion."""
        import boto3

        return boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
            region_name=self.region,
            verify=str(self.ca_file) if self.ca_file else None,
        )


@contextmanager
def run_minio(
    folder: Path,
    *,
    access_key: str = "headrace-test",
    secret_key: str = "never/print+this-secret",
    region: str = "us-east-1",
    ca_file: Path | None = None,
    port: int | None = None,
    host: str = "127.0.0.1",
) -> Iterator[Minio]:
    """With `ca_file` it serves TLS, from public.crt and private.key in `folder`/certs.

    To run it on a `Host` of `tests.servers.network`, enter that and give its address as `host`.
    """
    program = shutil.which("minio", path=INSTALLED / "minio/bin") or shutil.which("minio")
    if program is None:
        raise MissingServerError("MinIO is not installed: run `make servers`")
    server = Minio(port or free_port(), access_key, secret_key, region, ca_file, host)
    (folder / "data").mkdir(parents=True, exist_ok=True)
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}),
        urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=ca_file)),
    )

    def is_ready() -> bool:
        with opener.open(f"{server.endpoint}/minio/health/cluster", timeout=5):
            return True

    places = "--address", f"{host}:{server.port}", "--certs-dir", folder / "certs"
    with running(
        [program, "server", "--quiet", *places, folder / "data"],
        log=folder / "minio.log",
        is_ready=is_ready,
        environment={
            "MINIO_ROOT_USER": access_key,
            "MINIO_ROOT_PASSWORD": secret_key,
            "MINIO_SITE_REGION": region,
            "MINIO_DOMAIN": "localhost",  # BUCKET.localhost is a virtual host.
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        },
    ):
        yield server
