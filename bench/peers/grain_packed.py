"""Grain, shuffling documents and packing them as it runs.

Concat-then-split is its fastest packer here, ahead of first-fit and best-fit, and pads nothing.
"""

from functools import partial
from pathlib import Path

import grain
import numpy as np
from absl import flags

from bench.peers.pair import Pair
from bench.peers.peer import WORKER_COUNTS, Batches
from bench.peers.workload import BATCH_ROWS, ROW_TOKENS, SEED, complete

DISTRIBUTION = "grain"


class _Documents:
    """A random-access source over the pair, which spares Grain the decoding of records."""

    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        self._tokens = pair.tokens()
        self._offsets = np.concatenate(([0], np.cumsum(pair.lengths(), dtype=np.int64)))

    def __reduce__(self) -> tuple[type["_Documents"], tuple[Pair]]:
        # Workers map the file again instead of receiving a pickled copy of it.
        return type(self), (self._pair,)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        return {"tokens": self._tokens[self._offsets[index] : self._offsets[index + 1]]}


def convert(pair: Pair, folder: Path) -> None:
    """The pair is read in place."""


def batches(pair: Pair, folder: Path, *, workers: int) -> Batches:
    # Grain reads absl flags, and this program does not start through absl.
    flags.FLAGS.mark_as_parsed()
    documents = grain.MapDataset.source(_Documents(pair)).shuffle(SEED).repeat()
    # Reader threads have no I/O to overlap, and would only contend for the GIL.
    stream = documents.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    dataset = grain.experimental.ConcatThenSplitIterDataset(
        stream, length_struct={"tokens": ROW_TOKENS}
    ).batch(BATCH_ROWS)
    if workers:
        options = grain.MultiprocessingOptions(num_workers=workers, per_worker_buffer_size=8)
        dataset = dataset.mp_prefetch(options)
    iterator = iter(dataset)
    try:
        for batch in iterator:
            yield complete(batch["tokens"], batch["tokens_positions"])
    finally:
        iterator.close()


CONFIGURATIONS = {
    f"memmap source, ConcatThenSplitIterDataset, {workers} workers": partial(
        batches, workers=workers
    )
    for workers in WORKER_COUNTS
}
