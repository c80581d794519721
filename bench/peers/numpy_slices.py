"""Shuffled rows of a memory map, widened to int64: the cost of a loader that knows no documents."""

from pathlib import Path

import numpy as np

from bench.peers.pair import Pair
from bench.peers.peer import Batches
from bench.peers.workload import BATCH_ROWS, SEED, Batch

DISTRIBUTION = "numpy"


def convert(pair: Pair, folder: Path) -> None:
    """The .bin file is read in place."""


def batches(pair: Pair, folder: Path) -> Batches:
    rows = pair.rows()
    generator = np.random.default_rng(SEED)
    usable = len(rows) - len(rows) % BATCH_ROWS
    while True:
        for picks in generator.permutation(len(rows))[:usable].reshape(-1, BATCH_ROWS):
            yield Batch(rows.take(picks, axis=0).astype(np.int64))


# No variant with workers: passing a batch between processes costs more than making it.
CONFIGURATIONS = {"memmap rows, input_ids only, no documents, 0 workers": batches}
