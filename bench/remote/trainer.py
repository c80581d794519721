"""A trainer that only takes time."""

import time
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from bench.remote.job import Step
from bench.workspace import SEQ_LEN

TOKENS_PER_SECOND = 50e6
ROWS = 128
STEP_SECONDS = ROWS * SEQ_LEN / TOKENS_PER_SECOND
# A loader that makes the run this many times longer is stopped there.
MOST_SLOWDOWN = 1.5


@cache
def _weights(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(1 << 62, size=count) * 2 + 1


def digest(step: Step) -> int:
    """Of the tokens and the boundaries. A real hash would take half a core from the loader."""
    ids = step.input_ids.reshape(-1)
    return int(ids @ _weights(ids.size)) ^ zlib.crc32(step.cu_seqlens.tobytes())


def train(steps: Iterator[Step], count: int, waited: Callable[[], float]) -> dict[str, Any]:
    """Take `count` batches after the first, and say when each was asked for and how long it took.

    Each is followed by STEP_SECONDS of computing, which is its digest and then sleep. Time lost in
    waiting is never made up; only a sleep that ran over shortens the next. `waited` is the
    loader's own count of the seconds for which it had no batch ready.
    """
    # Filled now, so that the process does not grow.
    asked, waits, digests = np.full(count, -1.0), np.full(count, -1.0), np.full(count + 1, -1)
    _weights(ROWS * SEQ_LEN)
    digests[0] = digest(next(steps))
    waited_at_first = waited()
    due = time.monotonic()
    limit = due + MOST_SLOWDOWN * count * STEP_SECONDS
    done = 0
    while done < count and due < limit:
        due += STEP_SECONDS
        time.sleep(max(0, due - time.monotonic()))
        start = time.monotonic()
        step = next(steps)
        wait = time.monotonic() - start
        due = max(due, start - STEP_SECONDS) + wait
        asked[done], waits[done], digests[done + 1] = start, wait, digest(step)
        del step  # Or it would be freed on the next one's clock.
        done += 1
    record = {"asked": asked[:done], "waits": waits[:done], "digests": digests[: done + 1]}
    return record | {"starved": waited() - waited_at_first}
