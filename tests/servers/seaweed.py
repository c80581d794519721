"""SeaweedFS: a master, a volume server, a filer and perhaps S3, in one process."""

import json
import shutil
import socket
import subprocess
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.servers.process import INSTALLED, MissingServerError, free_port, running

_PARTS = "master", "volume", "filer", "s3"


@dataclass(frozen=True)
class Seaweed:
    program: str
    # As `weed` wants it: HOST:HTTP_PORT.GRPC_PORT.
    filer: str
    s3: str


@dataclass(frozen=True)
class S3Settings:
    """Writes to its buckets are synced."""

    # Secrets by their access keys. The first is an administrator's, and the others have no grants.
    keys: Mapping[str, str]
    # A certificate and its key.
    tls: tuple[Path, Path] | None = None

    def flags(self, folder: Path, port: int) -> dict[str, object]:
        identities = [
            {
                "name": key,
                "credentials": [{"accessKey": key, "secretKey": secret}],
                "actions": ["Admin"] * (number == 0),
            }
            for number, (key, secret) in enumerate(self.keys.items())
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        return {
            "s3": "true",
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": folder / f"{port}.sock",
            "s3.allowDeleteBucketNotEmpty": "false",
            "volume.max": 1000,  # Each bucket takes several.
            **({"s3.cert.file": self.tls[0], "s3.key.file": self.tls[1]} if self.tls else {}),
        }


@contextmanager
def run_seaweed(folder: Path, s3: S3Settings | None = None) -> Iterator[Seaweed]:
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
        **(s3.flags(folder, ports["s3.port"]) if s3 else {}),
    }
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def is_ready() -> bool:
        """A write needs the first three. Many at once fail until the master has added volumes."""
        if s3:
            socket.create_connection(("127.0.0.1", ports["s3.port"]), 5).close()
        url = f"http://127.0.0.1:{ports['filer.port']}/ready"
        with opener.open(urllib.request.Request(url, b"ready", method="PUT"), timeout=30):
            return len([*folder.glob("data/*.vif")]) > 1

    flags = [f"-{name}={value}" for name, value in settings.items()]
    command = [program, "-logtostderr", "server", *flags]
    try:
        with running(command, log=folder / "seaweed.log", is_ready=is_ready):
            master, filer = (
                f"127.0.0.1:{ports[f'{part}.port']}.{ports[f'{part}.port.grpc']}"
                for part in ("master", "filer")
            )
            if s3:
                shell = [program, "shell", f"-master={master}", f"-filer={filer}"]
                order = b"fs.configure -locationPrefix=/buckets/ -fsync -apply\n"
                said = subprocess.run(shell, input=order, capture_output=True, timeout=120).stdout
                if b"fsync" not in said:
                    raise RuntimeError(f"SeaweedFS will not sync: {said!r}")
            yield Seaweed(
                program, filer, f"http{'s' if s3 and s3.tls else ''}://127.0.0.1:{ports['s3.port']}"
            )
    finally:
        for part in _PARTS:  # No flag moves these.
            port = ports[f"{part}.port.grpc"]
            Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)
