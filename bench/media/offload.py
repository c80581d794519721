"""A simulated trainer on one core, and a node on the other. It needs root.

The trainer sleeps for a step, as if a GPU were at work. A load of 1.5 means that decoding a batch
on its core takes one and a half steps. With and without `offload` it reads through the node, which
has all the data cached. Its own cache is only 64 MiB of memory.
"""

import base64
import io
import json
import os
import random
import re
import select
import socket
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import PIPE
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import numpy as np

import headrace
from bench.media import clips, photos
from bench.workspace import ROOT, Workspace, print_table
from tests.servers.network import Host, run_network
from tests.servers.nodes import Nodes, run_nodes

_SECONDS = 8
_BATCH = 32
_CLIPS = 24


def _recipe(folder: Path) -> dict[str, Any]:
    """By count, 85% small photographs, 14% large ones, and 1% windows of 720p video."""
    clip = clips.cockatoo(folder, 30).read_bytes()
    videos = folder / "videos/00000.tar"
    if not videos.exists():
        videos.parent.mkdir()
        with tarfile.open(videos, "w") as tar:
            for number in range(_CLIPS):
                member = tarfile.TarInfo(f"{number}.mp4")
                member.size = len(clip)
                tar.addfile(member, io.BytesIO(clip))
    tars = {
        "small": (photos.shard(folder, 1000, is_large=False), 85),
        "large": (photos.shard(folder, 250, is_large=True), 14),
        "video": (videos, 1),
    }
    sources = {
        name: {"path": str(photos.indexed(tar)), "weight": weight}
        for name, (tar, weight) in tars.items()
    }
    picture = {"size": 224, "crop": "random_resized", "flip": True}
    media = {"image": picture, "video": picture | {"frames": 8, "window_seconds": 2}}
    return {"global_batch": _BATCH, "sources": sources, "media": media}


def _train(
    recipe: dict[str, Any], step_seconds: float, steps: int, offload: bool
) -> dict[str, Any]:
    waits, digests = [], []
    with headrace.Loader(recipe, offload=offload, cache_size=0) as loader:
        next(loader)
        print(flush=True)
        began = time.perf_counter()
        for step in range(steps):
            time.sleep(step_seconds)
            asked = time.perf_counter()
            media = next(loader).media
            waits.append(time.perf_counter() - asked)
            if step % 32 == 31:
                digests.append(
                    [int(np.sum(each, dtype=np.uint64)) for each in (media.images, media.videos)]
                )
        seconds = time.perf_counter() - began
        counts = loader.stats()["media"]
    return {
        "stall": sum(waits) / seconds,
        "p99": float(np.quantile(waits, 0.99)),
        "began": began,
        "seconds": seconds,
        "offloaded": counts["node_items"] / (counts["images"] + counts["videos"]),
        "digests": digests,
    }


def _read_plainly(url: str, place: str, authorization: str) -> dict[str, Any]:
    """64 KiB every 4 ms, until its input ends. It does as little as it can on the node's core."""
    address = urlsplit(url)
    connection = socket.create_connection((address.hostname, address.port))
    buffer = memoryview(bytearray(1 << 17))

    def request(route: str, **query: object) -> bytes:
        head = f"GET /v1/{route}?{urlencode(query)} HTTP/1.1\r\nHost: {address.netloc}\r\n"
        return f"{head}Authorization: {authorization}\r\n\r\n".encode()

    def get(asked: bytes) -> memoryview:
        connection.sendall(asked)
        have = connection.recv_into(buffer)
        head = bytes(buffer[: min(have, 1024)]).partition(b"\r\n\r\n")[0]
        length = re.search(rb"(?i)content-length: (\d+)", head)
        if not head.startswith(b"HTTP/1.1 200") or not length:
            raise SystemExit(head.decode())
        while have < len(head) + 4 + int(length[1]):
            have += connection.recv_into(buffer[have:])
        return buffer[len(head) + 4 : have]

    known = json.loads(bytes(get(request("stat", place=place))))["object"]
    block = {"place": place, "version": known["version"], "size": known["size"], "length": 1 << 16}
    times = []
    print(flush=True)
    while not select.select([sys.stdin], [], [], 0.004)[0]:
        asked = request("blocks", offset=random.randrange(known["size"] >> 16) << 16, **block)
        began = time.perf_counter()
        get(asked)
        times.append((began, time.perf_counter() - began))
    return {"reads": times}


class _Bench(NamedTuple):
    recipe: dict[str, Any]
    nodes: Nodes
    trainer: Host
    storage: Host
    seconds: float  # Of a run that never waits.

    @contextmanager
    def _running(
        self, host: Host, core: int, *arguments: object
    ) -> Iterator["subprocess.Popen[str]"]:
        command = [
            *host.prefix,
            *_on_core(core),
            sys.executable,
            "-m",
            __name__,
            json.dumps(arguments),
        ]
        environment = os.environ | self.nodes.environment()
        with subprocess.Popen(
            command, cwd=ROOT, env=environment, stdin=PIPE, stdout=PIPE, text=True
        ) as process:
            if process.stdout:
                process.stdout.readline()
            yield process

    def train(
        self, step_seconds: float, steps: int, offload: bool, reads: bool = False
    ) -> dict[str, Any]:
        (node,) = self.nodes.living
        pair = ":".join(node.keys.values()).encode()
        place = str(Path(self.recipe["sources"]["large"]["path"]).with_name("00000.tar"))
        reader = (
            self.storage,
            1,
            "read",
            node.url,
            place,
            f"Basic {base64.b64encode(pair).decode()}",
        )
        trainer = self.trainer, 0, "train", self.recipe, step_seconds, steps, offload
        with ExitStack() as stack:
            # The reader's own start is over before the trainer's.
            started = [
                stack.enter_context(self._running(*one)) for one in [reader] * reads + [trainer]
            ]
            result: dict[str, Any] = {}
            for process in reversed(started):
                result |= json.loads(process.communicate()[0])
        if reads:  # Both have the machine's one clock.
            times = [
                took
                for at, took in result.pop("reads")
                if 0 <= at - result["began"] <= result["seconds"]
            ]
            result["read_p99"] = float(np.quantile(times, 0.99))
        return result

    def compare(
        self, step_seconds: float, repeats: int, reads: bool = False
    ) -> list[dict[str, float]]:
        """Medians, alone and with the node. They take turns."""
        steps = round(self.seconds / step_seconds)
        rounds = [
            [self.train(step_seconds, steps, offload, reads) for offload in (False, True)]
            for _ in range(repeats)
        ]
        if len({str(run.pop("digests")) for pair in rounds for run in pair}) != 1:
            raise SystemExit("the batches differ")
        return [
            {key: statistics.median(run[key] for run in runs) for key in runs[0]}
            for runs in zip(*rounds, strict=True)
        ]


def _on_core(number: int) -> list[str]:
    return ["taskset", "--cpu-list", str(sorted(os.sched_getaffinity(0))[number])]


def _row(
    load: float, rate: float | None, alone: dict[str, float], helped: dict[str, float]
) -> list[str]:
    return [
        f"{load}",
        f"{rate / 1e6:.0f}" if rate else "Uncapped",
        f"{alone['stall']:.1%}",
        f"{helped['stall']:.1%}",
        f"{1 - helped['stall'] / alone['stall']:.0%}",
        f"{alone['p99'] * 1e3:.0f}, {helped['p99'] * 1e3:.0f}",
        f"{helped['offloaded']:.0%}",
    ]


def run(workspace: Workspace) -> None:
    recipe = _recipe(workspace.folder.resolve())
    with ExitStack() as stack:
        zone = stack.enter_context(run_network()).zone("a")
        trainer, storage = zone.host("trainer"), zone.host("storage")
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=workspace.folder)))
        nodes = stack.enter_context(run_nodes(folder))
        flags = (
            "--origin",
            workspace.folder.resolve(),
            "--listen",
            f"{storage.address}:7400",
            "--memory",
            "1GiB",
        )
        nodes.start(*flags, prefix=[*storage.prefix, *_on_core(1)])
        bench = _Bench(recipe, nodes, trainer, storage, _SECONDS * workspace.scale)
        bench.train(0, 60, False)
        batch_seconds = statistics.median(
            bench.train(0, 60, False)["seconds"] / 60 for _ in range(3)
        )
        longer = bench._replace(seconds=2 * bench.seconds)
        alone, helped = longer.compare(
            batch_seconds / 1.5, workspace.asked_repeats or 3, reads=True
        )
        rows = [_row(1.5, None, alone, helped)]
        sweep: list[tuple[float, float | None]] = [(load, None) for load in (0.75, 1.0, 2.0, 3.0)]
        for load, rate in sweep + [(1.5, rate) for rate in (200e6, 100e6, 50e6, 25e6)]:
            trainer.set_rate(rate)
            rows.append(_row(load, rate, *bench.compare(batch_seconds / load, 1)))
    print(f"\nA batch of {_BATCH} takes {batch_seconds * 1e3:.0f} ms on one core.")
    print_table(
        [
            "Load",
            "Link, MB/s",
            "Stall alone",
            "With the node",
            "Less by",
            "P99 wait of each, ms",
            "Items sent",
        ],
        rows,
    )
    before, during = alone["read_p99"] * 1e3, helped["read_p99"] * 1e3
    print(f"\nPlain reads at P99: {before:.2f} ms, and {during:.2f} ms while the node decodes.")


if __name__ == "__main__":
    role, *rest = json.loads(sys.argv[1])
    print(json.dumps(_train(*rest) if role == "train" else _read_plainly(*rest)))
