"""Saving to and restoring from MinIO, beside `s3torchconnector`, and merging over a slow link."""

import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from typing import Any

from bench.remote.server import BUCKET, Server, serve
from bench.workspace import HEADRACE, PEERS_PYTHON, ROOT, Workspace, print_table

_PLACE = f"s3://{BUCKET}/checkpoints"
_PEER_THREADS = "1", "4"


def _command(environment: dict[str, str], *arguments: object) -> None:
    subprocess.run([HEADRACE, *map(str, arguments), "--quiet"], env=environment, check=True)


def _save_and_restore(server: Server, environment: dict[str, str], size: Any) -> list[str]:
    workspace = server.workspace
    names = ["headrace", *(_PEER_THREADS if workspace.with_peers else ())]
    seconds = defaultdict(list)
    with ExitStack() as stack:
        savers = [
            stack.enter_context(
                subprocess.Popen(
                    [python, "-m", "bench.checkpoints.saver", *map(str, size)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                    cwd=ROOT,
                    env=environment,
                )
            )
            for python in (sys.executable, str(PEERS_PYTHON))[: len(names)]
        ]
        for _ in range(1 + (workspace.asked_repeats or 3)):
            for name in reversed(names):
                _command(environment, "rm", "-rf", _PLACE)
                saver: Any = savers[name != "headrace"]
                print(name, _PLACE, file=saver.stdin, flush=True)
                seconds[name].append(json.loads(saver.stdout.readline()))
    medians = {
        name: [statistics.median(r[i] for r in runs[1:]) for i in (0, 1)]
        for name, runs in seconds.items()
    }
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
