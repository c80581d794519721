"""What the peers that stream from S3 share, as readers of bench/remote."""

import itertools
import queue
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.peers.workload import ROW_TOKENS, complete
from bench.remote.job import Job, Step

# As many tokens as Headrace may hold in memory by default.
_AHEAD_BYTES = 256 << 20
_COMPLETED_AHEAD = 4


class PeerReader:
    def __init__(self, job: Job, loader: Any) -> None:
        self._job = job
        self._loader = loader
        self.state_dict = loader.state_dict
        self.load_state_dict = loader.load_state_dict

    def _epoch(self) -> Iterator[np.ndarray]:
        return iter(self._loader)

    def steps(self) -> Iterator[Step]:
        if self._job.task != "train":
            return map(_step, self._epoch())
        # Neither peer works while the trainer does, unless it has workers, and then the batch is
        # still completed on the trainer's time. These threads spare them both.
        rows = itertools.chain.from_iterable(self._epoch() for _ in itertools.count())
        rows = _ahead(rows, _AHEAD_BYTES // (self._job.rows * ROW_TOKENS * 2))
        return _ahead(map(_step, rows), _COMPLETED_AHEAD)

    def close(self) -> dict[str, Any]:
        return {}


def _step(rows: np.ndarray) -> Step:
    batch = complete(rows)
    return Step(batch.input_ids, batch.labels, batch.position_ids, batch.cu_seqlens)


def _ahead(endless: Iterator[Any], depth: int) -> Iterator[Any]:
    ready: queue.Queue[Any] = queue.Queue(depth)

    def fill() -> None:
        try:
            for item in endless:
                ready.put(item)
        except Exception as error:
            ready.put(error)

    threading.Thread(target=fill, daemon=True).start()
    while not isinstance(item := ready.get(), Exception):
        yield item
    raise item
