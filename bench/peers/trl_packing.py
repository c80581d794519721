"""Time TRL's best-fit packing of a Megatron pair's documents, and print one line of JSON."""

import argparse
import importlib.metadata
import json
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from bench.peers import environment
from bench.peers.pair import Pair
from bench.peers.workload import ROW_TOKENS

# How many documents it packs at a time. The first is its default.
_GROUPS = 1000, 10_000


def _make_batches(packed: pa.Table, rows: int) -> None:
    """The ids, labels and positions that a model takes, without padding."""
    for batch in packed.to_batches(rows):
        ids = batch["input_ids"].flatten().to_numpy().astype(np.int64)
        lengths = batch["seq_lengths"].flatten().to_numpy()
        starts = np.cumsum(lengths) - lengths
        positions = np.arange(len(ids))
        positions -= np.repeat(starts, lengths)
        labels = ids.copy()
        labels[starts] = -100


def _measure(pair: Pair, group: int, rows: int, repeats: int) -> dict[str, object]:
    import datasets
    from trl import pack_dataset

    datasets.disable_progress_bars()
    # As tokenizing leaves them: int32 lists, in chunks. In memory, so it writes no cache file.
    offsets = np.concatenate([[0], np.cumsum(pair.lengths())]).astype(np.int32)
    ids = pa.ListArray.from_arrays(offsets, pair.tokens().astype(np.int32))
    table = pa.Table.from_batches(pa.table({"input_ids": ids}).to_batches(_GROUPS[0]))
    dataset = datasets.Dataset(table, fingerprint="documents")
    packing, seconds = [], []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        packed = pack_dataset(dataset, ROW_TOKENS, "bfd", {"batch_size": group})
        packing.append(time.perf_counter() - start)
        _make_batches(packed.data.table, rows)
        seconds.append(time.perf_counter() - start)
    tokens = sum(len(chunk.flatten()) for chunk in packed.data["input_ids"].chunks)
    return {
        "group": group,
        "seconds": seconds[1:],
        "packing_seconds": packing[1:],
        "rows": len(packed),
        "tokens": tokens,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.peers.trl_packing", description=__doc__)
    parser.add_argument("--pair", type=Path, required=True, help="prefix of the .bin and .idx")
    parser.add_argument("--work", type=Path, required=True, help="for its caches")
    parser.add_argument("--rows", type=int, default=8, help="in a batch")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    environment.prepare(arguments.work.resolve())
    runs = [
        _measure(Pair(arguments.pair), group, arguments.rows, arguments.repeats)
        for group in _GROUPS
    ]
    print(json.dumps({"version": importlib.metadata.version("trl"), "runs": runs}))


if __name__ == "__main__":
    main()
