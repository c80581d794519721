"""SeaweedFS: a master, a volume server and a filer, in one process."""

import shutil
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.servers.process import INSTALLED, MissingServerError, free_port, running

_PARTS = "master", "volume", "filer"


@dataclass(frozen=True)
class Seaweed:
    program: str
    # As `weed` wants it: HOST:HTTP_PORT.GRPC_PORT.
    filer: str


@contextmanager
def run_seaweed(folder: Path) -> Iterator[Seaweed]:
    program = shutil.which("weed", path=INSTALLED / "seaweed/bin") or shutil.which("weed")
    if program is None:
        raise MissingServerError("SeaweedFS is not installed: run `tools/install-seaweed`")
    (folder / "data").mkdir(parents=True, exist_ok=True)
    names = [f"{part}.port{way}" for part in _PARTS for way in ("", ".grpc")]
    unused: set[int] = set()
    while len(unused) < len(names):
        unused.add(free_port())
    ports = dict(zip(names, unused, strict=True))
    settings = {
        "dir": folder / "data",
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "filer": "true",
        "filer.localSocket": f"@seaweed-filer-{ports['filer.port']}",
        **ports,
    }
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def is_ready() -> bool:
        """A write needs all three. Many at once fail until the master has added volumes."""
        url = f"http://127.0.0.1:{ports['filer.port']}/ready"
        with opener.open(urllib.request.Request(url, b"ready", method="PUT"), timeout=30):
            return len([*folder.glob("data/*.vif")]) > 1

    flags = [f"-{name}={value}" for name, value in settings.items()]
    command = [program, "-logtostderr", "server", *flags]
    try:
        with running(command, log=folder / "seaweed.log", is_ready=is_ready):
            yield Seaweed(program, f"127.0.0.1:{ports['filer.port']}.{ports['filer.port.grpc']}")
    finally:
        for part in _PARTS:  # No flag moves these.
            port = ports[f"{part}.port.grpc"]
            Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)
