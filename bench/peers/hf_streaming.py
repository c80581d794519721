"""Hugging Face Datasets in streaming mode, on local Arrow files of pre-packed rows."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
from torch.utils.data import IterableDataset, get_worker_info

from bench.peers.pair import Pair
from bench.peers.peer import WORKER_COUNTS, Batches
from bench.peers.torch_loader import epochs
from bench.peers.workload import BATCH_ROWS, ROW_TOKENS, SEED, complete

DISTRIBUTION = "datasets"

_SHARDS = 8
_RECORD_BATCH_ROWS = 256
_SHUFFLE_BUFFER_ROWS = 1000


def _shards(folder: Path) -> list[str]:
    return [str(folder / f"{shard}.arrow") for shard in range(_SHARDS)]


def convert(pair: Pair, folder: Path) -> None:
    for path, rows in zip(_shards(folder), np.array_split(pair.rows(), _SHARDS), strict=True):
        table = pa.table({"tokens": pa.array(list(rows), pa.list_(pa.uint16()))})
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=_RECORD_BATCH_ROWS)


class _RowBatches(IterableDataset):
    """Batches through iter(), which is faster than having the DataLoader collate single rows."""

    def __init__(self, files: list[str]) -> None:
        self._files = files

    def __iter__(self) -> Iterator[np.ndarray]:
        # iter() does not divide the shards among workers as plain iteration does.
        worker = get_worker_info()
        files = self._files[worker.id :: worker.num_workers] if worker else self._files
        dataset = (
            datasets.load_dataset("arrow", data_files=files, split="train", streaming=True)
            .shuffle(seed=SEED, buffer_size=_SHUFFLE_BUFFER_ROWS, max_buffer_input_shards=1)
            # The "numpy" format is slower than decoding the Arrow table here.
            .with_format("arrow")
        )
        # Not repeat(), which makes iteration about ten times slower.
        for epoch in count():
            dataset.set_epoch(epoch)
            for table in dataset.iter(BATCH_ROWS, drop_last_batch=True):
                yield table["tokens"].combine_chunks().flatten().to_numpy().reshape(-1, ROW_TOKENS)


def batches(pair: Pair, folder: Path, *, workers: int) -> Batches:
    for rows in epochs(_RowBatches(_shards(folder)), workers, collate=np.asarray, batch_size=None):
        yield complete(rows)


CONFIGURATIONS = {
    f"streaming Arrow, pre-packed uint16 rows, shuffle buffer {_SHUFFLE_BUFFER_ROWS}, "
    f"{workers} workers": partial(batches, workers=workers)
    for workers in WORKER_COUNTS
}
