"""Converts the corpus for a peer, picks its fastest configuration and times that one."""

import gc
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from bench.peers.check import check
from bench.peers.pair import Pair
from bench.peers.peer import Batches, Peer
from bench.peers.workload import BATCH_TOKENS

_WARM_UP_SECONDS = 1.0
_TRIAL_SECONDS = 2.0


def convert_once(peer: Peer, pair: Pair, folder: Path) -> None:
    """Fill `folder` unless it exists. An interrupted conversion never takes its name."""
    if folder.exists():
        return
    staging = folder.with_suffix(".partial")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    peer.convert(pair, staging)
    staging.rename(folder)


def measure(
    peer: Peer, pair: Pair, folder: Path, *, seconds: float, repeats: int, documents: bool
) -> dict[str, object]:
    """Return the figures of the fastest configuration. Those of the trials go to stderr."""
    _load_page_cache([Path(f"{pair.prefix}.bin"), Path(f"{pair.prefix}.idx"), *folder.iterdir()])
    openers = {name: partial(opener, pair, folder) for name, opener in peer.CONFIGURATIONS.items()}
    trials = {}
    for name, opener in openers.items():
        _, (trials[name],) = _run(opener, min(seconds, _TRIAL_SECONDS), 1, documents)
        print(f"trial: {trials[name] / 1e6:.1f} M tokens/s: {name}", file=sys.stderr)
    # Timed afresh, because the best of several noisy trials overstates the winner.
    fastest = max(trials, key=trials.__getitem__)
    first_batch_seconds, rates = _run(openers[fastest], seconds, repeats, documents)
    return {
        "configuration": fastest,
        "tokens_per_second": rates,
        "first_batch_seconds": first_batch_seconds,
    }


def _run(
    opener: Callable[[], Batches], seconds: float, repeats: int, documents: bool
) -> tuple[float, list[int]]:
    # The previous loader's threads and workers may live until its reference cycles are collected.
    gc.collect()
    start = time.perf_counter()
    with closing(opener()) as batches:
        first = next(batches)
        first_batch_seconds = time.perf_counter() - start
        check(first, documents=documents)
        # Also drains what was prefetched during the check.
        _rate(batches, _WARM_UP_SECONDS)
        return first_batch_seconds, [_rate(batches, seconds) for _ in range(repeats)]


def _rate(batches: Batches, seconds: float) -> int:
    start = time.perf_counter()
    for count, _ in enumerate(batches, start=1):
        elapsed = time.perf_counter() - start
        if elapsed >= seconds:
            return round(count * BATCH_TOKENS / elapsed)
    raise RuntimeError("the peer ran out of batches")


def _load_page_cache(files: list[Path]) -> None:
    for path in files:
        with path.open("rb") as file:
            while file.read(1 << 16):
                pass
