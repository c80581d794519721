"""A node's S3 gateway, as its clients see it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.servers.nodes import Node


@dataclass(frozen=True)
class S3Gateway:
    node: Node
    keys: Mapping[str, str]

    @property
    def endpoint(self) -> str:
        return self.node.said["s3"]

    @property
    def port(self) -> int:
        return int(self.endpoint.rpartition(":")[2])

    def environment(self) -> dict[str, str]:
        trust = {"AWS_CA_BUNDLE": str(self.node.ca_file)} if self.node.ca_file else {}
        return trust | {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.keys["HEADRACE_ACCESS_KEY"],
            "AWS_SECRET_ACCESS_KEY": self.keys["HEADRACE_SECRET_KEY"],
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def client(self, **settings: Any) -> Any:
        """boto3's, which tries nothing twice."""
        import boto3
        from botocore.config import Config

        return boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=self.keys["HEADRACE_ACCESS_KEY"],
            aws_secret_access_key=self.keys["HEADRACE_SECRET_KEY"],
            region_name="us-east-1",
            verify=str(self.node.ca_file) if self.node.ca_file else None,
            config=Config(retries={"total_max_attempts": 1}, max_pool_connections=64, **settings),
        )

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.node.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024
