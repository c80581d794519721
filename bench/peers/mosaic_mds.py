"""MosaicML Streaming on local MDS shards of rows that were packed during conversion."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
from streaming import MDSWriter, StreamingDataset

from bench.peers.pair import Pair
from bench.peers.peer import WORKER_COUNTS, Batches
from bench.peers.torch_loader import epochs
from bench.peers.workload import BATCH_ROWS, ROW_TOKENS, SEED, complete

DISTRIBUTION = "mosaicml-streaming"

# Its look-ahead threads slow the reader for as long as they run, even on local shards. Allowed
# to look a whole epoch ahead they finish early, which is about five times faster than the default.
_PREDOWNLOAD_ROWS = 1 << 30


def write(rows: Iterable[np.ndarray], folder: Path, shard_bytes: int) -> None:
    with MDSWriter(out=str(folder), columns={"tokens": "bytes"}, size_limit=shard_bytes) as writer:
        for row in rows:
            writer.write({"tokens": row.tobytes()})


def convert(pair: Pair, folder: Path) -> None:
    write(pair.rows(), folder, 64 << 20)  # Its default.


def collate(samples: list[dict[str, bytes]]) -> np.ndarray:
    joined = b"".join([sample["tokens"] for sample in samples])
    return np.frombuffer(joined, dtype=np.uint16).reshape(-1, ROW_TOKENS)


def batches(pair: Pair, folder: Path, *, workers: int) -> Batches:
    dataset = StreamingDataset(
        local=str(folder),
        batch_size=BATCH_ROWS,
        shuffle=True,
        shuffle_seed=SEED,
        predownload=_PREDOWNLOAD_ROWS,
    )
    try:
        for rows in epochs(dataset, workers, collate=collate):
            yield complete(rows)
    finally:
        # Nothing public stops those threads mid-epoch, and they would slow the next run down.
        if hasattr(dataset, "_iterator"):
            dataset._iterator.exit()


CONFIGURATIONS = {
    f"MDS, pre-packed uint16 rows, unlimited predownload, {workers} workers": partial(
        batches, workers=workers
    )
    for workers in WORKER_COUNTS
}
