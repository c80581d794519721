"""What a run breaks: databases, links to them, and a volume's mounts, node and members."""

import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.servers.link import Link, run_link
from tests.servers.nodes import HEADRACE
from tests.servers.postgres import Postgres, run_postgres
from tests.servers.process import MissingServerError

VOLUME = "faults"
# Whatever is written sinks at once, and whatever is silent is rebuilt at once.
_POOLS = """
pools = [
  { name = "hot", scheme = "replicas:2", members = ["m0", "m1", "m2"] },
  { name = "cold", scheme = "erasure:2+1", members = ["m3", "m4", "m5", "m6"] },
]
rules = [{ path = "*", to = "cold" }]
upkeep = { look_every = "100ms", lifecycle_every = "100ms", patience = 0, scrub_every = 0 }
"""


@dataclass
class Server:
    postgres: Postgres
    link: Link

    def new_database(self) -> str:
        """Its URL leads over the link."""
        return self.postgres.new_database().replace(
            f":{self.postgres.port}/", f":{self.link.port}/"
        )


@contextmanager
def run_servers(folder: Path, count: int = 3) -> Iterator[list[Server]]:
    if os.geteuid() != 0 or not os.access("/dev/fuse", os.W_OK):
        raise MissingServerError("the runs need root and /dev/fuse")
    with ExitStack() as stack:
        servers = []
        for number in range(count):
            # Their processes are killed, not their machine, so the disk need not be waited for.
            postgres = stack.enter_context(
                run_postgres(folder / f"postgres-{number}", settings={"fsync": "off"})
            )
            servers.append(Server(postgres, stack.enter_context(run_link(postgres.port))))
        yield servers


class Mount:
    def __init__(self, world: "World", folder: Path) -> None:
        self.folder = folder
        self._world = world
        self._process: subprocess.Popen[bytes] | None = None
        folder.mkdir()

    def start(self) -> None:
        flags = "--foreground", "--json", "--metadata-ttl=0", "--lease=2s", "--no-gc"
        with (self._world.folder / "mounts.log").open("ab") as log:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", HEADRACE, "mount", VOLUME, self.folder, *flags],
                env=self._world.environment,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        assert self._process.stdout and self._process.stdout.readline(), "the mount did not start"

    def kill(self) -> None:
        if self._process is not None:
            with self._process:
                self._process.kill()
            self._process = None
            subprocess.run([HEADRACE, "umount", "--lazy", self.folder], capture_output=True)

    def stop(self) -> None:
        self._world.run("umount", self.folder)
        self.kill()


class Node:
    """It moves and repairs."""

    def __init__(self, world: "World") -> None:
        self._world = world
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        world = self._world
        # As the passing of time would.
        world.servers[0].postgres.sql(world.urls[0], "UPDATE volume_jobs SET until_ms = 0")
        flags = "--listen=127.0.0.1:0", "--cache-size=64MiB", "--memory=16MiB"
        with (world.folder / "node.log").open("ab") as log:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", HEADRACE, "serve", *flags],
                env=world.environment | {"HEADRACE_CACHE_DIR": str(world.folder / "node")},
                stdout=subprocess.PIPE,
                stderr=log,
            )
        assert self._process.stdout and self._process.stdout.readline(), "the node did not start"

    def kill(self) -> None:
        if self._process is not None:
            with self._process:
                self._process.kill()
            self._process = None


def point(link: Path, target: Path) -> None:
    link.with_suffix(".new").symlink_to(target)
    link.with_suffix(".new").replace(link)


class World:
    """A new volume. It has all servers but the last, which is left for a fault to add."""

    def __init__(self, folder: Path, servers: Sequence[Server]) -> None:
        self.folder = folder
        self.servers = servers
        self.urls = [server.new_database() for server in servers]
        self.spare = self.urls[-1:]
        self.environment = os.environ | {
            "HEADRACE_CATALOG": self.urls[0],
            "HEADRACE_CACHE_DIR": str(folder / "cache"),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        # Each member is a link to its disk, so that it can be taken away in one step.
        self.disks = {folder / f"m{n}": folder / "disks" / str(n) for n in range(7)}
        for member, disk in self.disks.items():
            disk.mkdir(parents=True)
            point(member, disk)
        (folder / "pools.toml").write_text(_POOLS)
        self.volume("create", "--trash=0", "--config", folder / "pools.toml")
        self.node = Node(self)
        for url in self.urls[1:-1]:
            self.run("volume", "partition", "add", VOLUME, url)
        self.run("volume", "partition", "set", VOLUME, "--split-at=96")
        self.mounts = [Mount(self, folder / f"mount-{number}") for number in range(3)]

    def run(self, *arguments: object) -> Any:
        done = subprocess.run(
            [HEADRACE, *map(str, arguments), "--json"],
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, f"{arguments[:2]}: {done.stdout}{done.stderr}"
        return json.loads(done.stdout or "null")

    def volume(self, command: str, *arguments: object) -> Any:
        return self.run("volume", command, VOLUME, *arguments)

    def close(self) -> None:
        self.node.kill()
        for mount in self.mounts:
            mount.kill()
