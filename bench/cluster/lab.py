"""Two zones in network namespaces. MinIO and PostgreSQL stand in zone a. It needs root."""

import json
import os
import random
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.workspace import HEADRACE, Workspace
from tests.servers.minio import Minio, run_minio
from tests.servers.network import Host, Link, Zone, run_network
from tests.servers.nodes import Nodes, run_nodes
from tests.servers.postgres import Postgres, run_postgres

BUCKET = "lab"
MIB = 1 << 20


def noise(mebibytes: int, seed: object) -> bytes:
    generator = random.Random(str(seed))
    return b"".join(generator.randbytes(MIB) for _ in range(mebibytes))


@dataclass
class Lab:
    folder: Path
    zones: dict[str, Zone]
    link: Link
    store: Host
    minio: Minio
    postgres: Postgres
    hosts: dict[str, Host] = field(default_factory=dict)
    nodes: Nodes | None = None

    def host(self, zone: str, name: str, rate: float | None = None) -> Host:
        if (key := f"{zone}-{name}") not in self.hosts:
            self.hosts[key] = self.zones[zone].host(key)
        self.hosts[key].set_rate(rate)
        return self.hosts[key]

    def put(self, key: str, mebibytes: int) -> str:
        """An object of `noise(mebibytes, key)`, made once."""
        client = self.minio.client()
        listed = client.list_objects_v2(Bucket=BUCKET, Prefix=key).get("Contents", [])
        if (key, mebibytes * MIB) not in [(one["Key"], one["Size"]) for one in listed]:
            client.put_object(Bucket=BUCKET, Key=key, Body=noise(mebibytes, key))
        return f"s3://{BUCKET}/{key}"

    @contextmanager
    def cluster(
        self, counts: Mapping[str, int], rate: float | None, *flags: object
    ) -> Iterator[Nodes]:
        """New nodes, with empty caches and an empty catalog."""
        with (
            tempfile.TemporaryDirectory(dir=self.folder) as folder,
            run_nodes(Path(folder), catalog=self.postgres.new_database()) as nodes,
        ):
            for zone, count in counts.items():
                for number in range(count):
                    host = self.host(zone, f"node{number}", rate)
                    origin = "--origin", f"s3://{BUCKET}", "--origin-zone", "a"
                    where = "--listen", f"{host.address}:7400", "--zone", zone
                    nodes.start(
                        *origin,
                        *where,
                        "--cache-size",
                        "2GiB",
                        *flags,
                        prefix=host.prefix,
                        environment=self.minio.environment(),
                    )
            self.nodes = nodes
            yield nodes
            self.nodes = None

    def environment(self, host: Host) -> dict[str, str]:
        """A client's, which has the origin's keys too."""
        cluster = self.nodes.environment() if self.nodes else {"HEADRACE_CLUSTER": "none"}
        own = {"HEADRACE_ZONE": host.zone.name, "HEADRACE_CACHE_DIR": str(self.folder / "cache")}
        return dict(os.environ) | self.minio.environment() | cluster | own

    def run(
        self, host: Host, *arguments: object, keys: Mapping[str, str] | None = None
    ) -> tuple[Any, float]:
        """A command's JSON, and its seconds."""
        start = time.monotonic()
        done = subprocess.run(
            [*host.prefix, str(HEADRACE), *map(str, arguments), "--json"],
            env=self.environment(host) | dict(keys or {}),
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            raise SystemExit(f"{arguments} failed:\n{done.stderr}")
        return json.loads(done.stdout), time.monotonic() - start

    @contextmanager
    def killing(self, zone: str, after: float | None) -> Iterator[None]:
        """Kills a node of the zone `after` seconds, which must be while the block runs."""
        if after is None or self.nodes is None:
            yield
            return
        doomed = [node for node in self.nodes.living if node.zone == zone][-1]
        timer = threading.Timer(after, doomed.kill)
        timer.start()
        yield
        timer.cancel()
        if doomed.is_running:
            raise SystemExit("it was over before the node was killed")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            yield Path(name)


@contextmanager
def open_lab(workspace: Workspace, link_rate: float) -> Iterator[Lab]:
    """The calling thread stands in zone a meanwhile."""
    folder = workspace.folder / "lab"
    shutil.rmtree(folder / "cache", ignore_errors=True)
    with ExitStack() as stack:
        network = stack.enter_context(run_network())
        zones = {name: network.zone(name) for name in "ab"}
        link = network.link(zones["a"], zones["b"], rate=link_rate, round_trip_ms=100)
        store, catalog = zones["a"].host("store"), zones["a"].host("catalog")
        stack.enter_context(catalog.entered())
        with store.entered():
            minio = stack.enter_context(run_minio(folder / "minio", host=store.address))
        if BUCKET not in [one["Name"] for one in minio.client().list_buckets()["Buckets"]]:
            minio.client().create_bucket(Bucket=BUCKET)
        database = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(run_postgres(database, host=catalog.address))
        yield Lab(folder, zones, link, store, minio, postgres)
