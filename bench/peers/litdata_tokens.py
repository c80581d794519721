"""LitData's TokensLoader, which slices rows out of memory-mapped chunks of tokens."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
from litdata import StreamingDataset, TokensLoader
from litdata.streaming import Cache

from bench.peers.pair import Pair
from bench.peers.peer import WORKER_COUNTS, Batches
from bench.peers.torch_loader import epochs
from bench.peers.workload import ROW_TOKENS, SEED, complete

DISTRIBUTION = "litdata"


def write(rows: Iterable[np.ndarray], folder: Path, shard_bytes: int) -> None:
    # Cache is the writer behind optimize(), which adds processes and a staging folder elsewhere.
    writer = Cache(str(folder), chunk_size=shard_bytes // 2, item_loader=TokensLoader())
    for index, row in enumerate(rows):
        writer[index] = row
    writer.done()
    writer.merge()


def convert(pair: Pair, folder: Path) -> None:
    write(pair.rows(), folder, 64 << 20)  # The size that LitData recommends.


def batches(pair: Pair, folder: Path, *, workers: int) -> Batches:
    dataset = StreamingDataset(
        str(folder), item_loader=TokensLoader(block_size=ROW_TOKENS), shuffle=True, seed=SEED
    )
    for rows in epochs(dataset, workers, collate=np.array):
        yield complete(rows)


CONFIGURATIONS = {
    f"TokensLoader, uint16 chunks of 64 MiB, {workers} workers": partial(batches, workers=workers)
    for workers in WORKER_COUNTS
}
