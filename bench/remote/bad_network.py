"""How long a trainer waits for its batches over a bad network, with a cache a tenth of the data.

Round trips take 100 ms; 1% of requests are stuck for 2 s, 1% are answered 503 and 1% are cut off.
The trainer of trainer.py takes 50 M tokens/s for 60 s, which is 3.6 epochs, in batches of 128 rows
of 4,096. After the first batch it counts all its time in `next()`, and for Headrace the part of
that in which no batch was ready. Headrace's batches are compared,
by their digests, with those of a run on the local copy.

The peers get threads that read 256 MiB of tokens ahead and complete their batches while the
trainer computes. Each is first tried for a quarter as long in each of its configurations. Caches
are measured on the disk every few seconds, since a limit may be only a hint. LitData 0.2.76
crashes with a cache this small, by a race of its own, so litdata_remote.py gives it a lock.
"""

from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np

from bench.remote import trainer
from bench.remote.contenders import (
    Contender,
    FailedError,
    Result,
    Watcher,
    best_of,
    execute,
    in_turns,
    ours,
    peer,
)
from bench.remote.server import Server, serve
from bench.workspace import SEQ_LEN, Workspace, print_table
from tests.servers.proxy import Proxy

FAULTS = {"rtt_ms": 100, "stuck": 0.01, "stuck_seconds": 2, "slow_down": 0.01, "cut": 0.01}
_SECONDS = 60


def _peers(server: Server) -> list[Contender]:
    # Mosaic refuses a cache of under four shards, and what it shuffles and fetches ahead must fit.
    mosaic = partial(peer, server, "mosaic", 16, shuffle_shards=2, download_retry=10)
    return [
        mosaic(workers=0, predownload_shards=4),
        mosaic(workers=4, predownload_shards=1),
        peer(server, "litdata", 16, workers=0),
        peer(server, "litdata", 16, workers=2),
    ]


def train(
    server: Server, proxy: Proxy, contender: Contender, seconds: float, watch: Watcher
) -> Result:
    steps, tenth = round(seconds / trainer.STEP_SECONDS), server.dataset().token_bytes // 10
    job = contender.job("train", trainer.ROWS, steps=steps, cache_bytes=tenth)
    result = execute(server, proxy, job, seconds=trainer.MOST_SLOWDOWN * seconds, watch=watch)
    elapsed = result["asked"][-1] + result["waits"][-1] - result["asked"][0] + trainer.STEP_SECONDS
    return result | {"elapsed": elapsed, "stalled": sum(result["waits"]) / elapsed}


def local_digests(server: Server, seconds: float) -> list[int]:
    steps = round(seconds / trainer.STEP_SECONDS)
    job = ours(server, str(server.dataset().local)).job("digests", trainer.ROWS, steps=steps)
    with server.proxy() as proxy:
        return list(execute(server, proxy, job, seconds=seconds)["digests"])


def is_same(result: Result, expected: list[int]) -> bool:
    return bool(result["digests"] == expected[: len(result["digests"])])


def disk_bytes(folder: Path) -> int:
    total = 0
    with suppress(FileNotFoundError):
        for file in folder.glob("cache-*/**/*"):
            with suppress(FileNotFoundError):
                total += 512 * file.stat().st_blocks
    return total


def _measure(server: Server, contender: Contender, seconds: float, turn: int = 0) -> Result:
    sizes, ticks = [0], count(1)

    def watch(_: int, folder: Path) -> None:
        if next(ticks) % 4 == 0:
            sizes.append(disk_bytes(folder))

    with server.proxy(seed=turn, log=False, **FAULTS) as proxy:
        result = train(server, proxy, contender, seconds, watch)
        fetched = proxy.counters().bytes_down
    tokens = len(result["waits"]) * trainer.ROWS * SEQ_LEN
    return result | {
        "rate": tokens / result["elapsed"],
        "first": result["asked"][0] - trainer.STEP_SECONDS - result["start"],
        "fetched": fetched / (2 * tokens),
        "cache": max(sizes),
    }


def _persist(server: Server, contender: Contender, seconds: float, turn: int) -> Result:
    """A peer's crash may be a rare one, so it is noted, and the peer gets another try."""
    try:
        return _measure(server, contender, seconds, turn)
    except FailedError as error:
        print(f"\nOne run of {contender.title} was repeated. It {error}.")
        return _measure(server, contender, seconds, turn)


def _figures(results: list[Result] | FailedError) -> list[str]:
    if isinstance(results, FailedError):
        return [str(results), *[""] * 7]
    waits = np.concatenate([result["waits"] for result in results])
    starved = median(result["starved"] / result["elapsed"] for result in results)
    return [
        "" if np.isnan(starved) else f"{starved:.2%}",
        f"{median(result['stalled'] for result in results):.2%}",
        f"{np.median(waits) * 1e6:,.0f}",
        f"{waits.max():.3f}",
        f"{median(result['rate'] for result in results) / 1e6:.1f}",
        f"{median(result['first'] for result in results):.1f}",
        f"{median(result['fetched'] for result in results):.2f}",
        f"{max(result['cache'] for result in results) / 1e6:,.0f}",
    ]


def run(workspace: Workspace) -> None:
    seconds = _SECONDS * workspace.scale
    with serve(workspace) as server:
        web = server.dataset()
        contenders = [ours(server, web.place)]
        if workspace.with_peers:
            trial = partial(_measure, server, seconds=seconds / 4)
            contenders += best_of(_peers(server), lambda each: trial(each)["stalled"])
        measures = (partial(_persist, server, each, seconds) for each in contenders)
        outcomes = in_turns(measures, workspace.asked_repeats or 1)
        expected = local_digests(server, seconds)
    waiting = [
        "No batch ready",
        "In `next()`",
        "Median wait, µs",
        "Longest, s",
        "M tokens/s",
        "First batch, s",
    ]
    cache = f"Cache's peak, of {web.token_bytes / 1e7:.0f} MB"
    print_table(
        ["Loader", "Configuration", *waiting, "Fetched over used", cache],
        (
            [each.title, each.configuration, *_figures(results)]
            for each, results in zip(contenders, outcomes, strict=True)
        ),
    )
    results = outcomes[0]
    assert isinstance(results, list)
    if not all(is_same(result, expected) for result in results):
        raise SystemExit("Headrace's batches differ from a local run's")
    counters = ", ".join(f"{n:,} {name}" for name, n in results[0]["stats"]["cache"].items())
    print(f"\nHeadrace's batches equal a local run's. Its first run counted {counters}.")
