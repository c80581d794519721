"""Saving to and restoring from MinIO, beside `s3torchconnector`, and merging over a slow link."""

import json
import statistics
import subprocess
import sys
import time
from typing import Any

from bench.remote.server import BUCKET, Server, serve
from bench.workspace import HEADRACE, PEERS_PYTHON, ROOT, Workspace, print_table

_PLACE = f"s3://{BUCKET}/checkpoints"
_PEER_THREADS = "1", "4"


def _command(environment: dict[str, str], *arguments: object) -> None:
    subprocess.run([HEADRACE, *map(str, arguments), "--quiet"], env=environment, check=True)


def _median_seconds(
    server: Server, environment: dict[str, str], name: str, size: Any
) -> list[float]:
    """To save and to restore. Each contender has a process to itself, for lack of memory."""
    python = sys.executable if name == "headrace" else str(PEERS_PYTHON)
    with subprocess.Popen(
        [python, "-m", "bench.checkpoints.saver", *map(str, size)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        env=environment,
    ) as started:
        saver: Any = started
        runs = []
        for _ in range(1 + (server.workspace.asked_repeats or 3)):
            _command(environment, "rm", "-rf", _PLACE)
            print(name, _PLACE, file=saver.stdin, flush=True)
            runs.append(json.loads(saver.stdout.readline()))
    return [statistics.median(run[i] for run in runs[1:]) for i in (0, 1)]


def _save_and_restore(server: Server, environment: dict[str, str], size: Any) -> list[str]:
    names = [*(_PEER_THREADS if server.workspace.with_peers else ()), "headrace"]
    medians = {name: _median_seconds(server, environment, name, size) for name in names}
    ours = medians.pop("headrace")
    theirs = [min((peer[i] for peer in medians.values()), default=float("nan")) for i in (0, 1)]
    return [f"{figure:.2f}" for i in (0, 1) for figure in (ours[i], theirs[i], theirs[i] / ours[i])]


def _merge(server: Server) -> list[str]:
    """Of what Headrace saved last."""
    cells = []
    for rtt_ms in 100, 0:
        seconds = []
        for _ in range(3):
            with server.proxy(rtt_ms=rtt_ms) as proxy, server.scratch() as output:
                server.warm(_PLACE)
                start = time.perf_counter()
                _command(server.environment(proxy), "checkpoint", "merge", _PLACE, "-o", output)
                seconds.append(time.perf_counter() - start)
                requests = proxy.counters().requests
        cells += [f"{requests:,}"] * (rtt_ms > 0) + [f"{statistics.median(seconds):.2f}"]
    return cells


def run(workspace: Workspace) -> None:
    from bench.checkpoints.states import SIZES

    saves, merges = [], []
    with serve(workspace) as server, server.proxy(log=False) as proxy:
        environment = server.environment(proxy) | server.minio.environment()
        for size in SIZES:
            scaled = size._replace(gibibytes=size.gibibytes * workspace.scale)
            saves.append([str(scaled), *_save_and_restore(server, environment, scaled)])
            merges.append([str(scaled), *_merge(server)])
        _command(environment, "rm", "-rf", _PLACE)
    peer = "`s3torchconnector`", "Ratio"
    print_table(["Tensors", "Durable, s", *peer, "Restore, s", *peer], saves)
    print_table(["Merge", "Requests", "100 ms round trips, s", "No delay, s"], merges)
