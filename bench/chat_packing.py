"""`whole` packing of chat-like lengths: its fill, and its speed beside TRL's best-fit packing.

Both turn the same tokenized documents, already in memory, into batches of ids, labels and
positions, on one core, after a pass to warm up. Headrace's time runs from opening the recipe to an
epoch's last batch, so it also holds checksums and shuffling. TRL's rows become batches by
vectorized NumPy, not by its collator; its `pack_dataset` is also timed alone.
"""

import json
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import headrace
from bench import corpus
from bench.workspace import (
    HEADRACE,
    PEERS_PYTHON,
    SEQ_LEN,
    Workspace,
    one_core,
    output_of,
    print_table,
    recipe_of,
)

_BATCH_ROWS = 8
_SHORTEST = 16


class _Chats(NamedTuple):
    """Log-normal lengths, cut to a row, since TRL drops what is beyond it."""

    name: str
    median: int
    log_sigma: float
    documents: int

    def lengths(self, scale: float) -> np.ndarray:
        count = max(round(self.documents * scale), 1)
        lengths = np.random.default_rng(0).lognormal(np.log(self.median), self.log_sigma, count)
        return np.clip(np.rint(lengths), _SHORTEST, SEQ_LEN).astype(np.int64)


_CHATS = _Chats("Instructions", 350, 0.9, 80_000), _Chats("Conversations", 1100, 0.7, 30_000)


class _Packed(NamedTuple):
    packer: str
    seconds: list[float]
    rows: int
    tokens: int


def _headrace(dataset: Path, repeats: int) -> _Packed:
    recipe = recipe_of(dataset, _BATCH_ROWS, packing="whole", epochs=1)
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        with headrace.Loader(recipe, 0, 1) as loader:
            slots = sum(int(batch.cu_seqlens[-1]) for batch in loader)
        seconds.append(time.perf_counter() - start)
    return _Packed("Headrace, `whole`", seconds[1:], slots // SEQ_LEN, loader.stats()["tokens"])


def _trl(workspace: Workspace, pair: Path) -> list[_Packed]:
    flags = "--pair", pair, "--work", workspace.folder / "peers", "--repeats", workspace.repeats
    result = json.loads(
        output_of(PEERS_PYTHON, "-m", "bench.peers.trl_packing", "--rows", _BATCH_ROWS, *flags)
    )
    run = min(result["runs"], key=lambda run: statistics.median(run["seconds"]))
    name = f"TRL {result['version']}, `bfd`, {run['group']:,} at a time"
    return [
        _Packed(name, run["seconds"], run["rows"], run["tokens"]),
        _Packed("its `pack_dataset` alone", run["packing_seconds"], run["rows"], run["tokens"]),
    ]


def _rows(workspace: Workspace, chats: _Chats) -> Iterator[list[str]]:
    lengths = chats.lengths(workspace.scale)
    pair = workspace.folder / f"chat-{chats.median}-{chats.log_sigma}-{len(lengths)}" / "pair"
    dataset = pair.with_name("dataset")
    if not (dataset / "manifest.json").exists():
        corpus.write_pair(pair, lengths, seed=0)
        output_of(HEADRACE, "index", pair, "--output", dataset)
    with one_core():
        results = [_headrace(dataset, workspace.repeats)]
        results += _trl(workspace, pair) if workspace.with_peers else []
    for result in results:
        if result.tokens != lengths.sum():
            raise SystemExit(f"{result.packer} packed {result.tokens} of {lengths.sum()} tokens")
        seconds = statistics.median(result.seconds)
        yield [
            f"{chats.name}: median {chats.median:,}, log-sigma {chats.log_sigma}",
            result.packer,
            f"{result.tokens / (result.rows * SEQ_LEN):.2%}",
            f"{result.tokens / seconds / 1e6:,.0f}",
            f"{seconds / statistics.median(results[0].seconds):.1f}",
        ]


def run(workspace: Workspace) -> None:
    header = ["Lengths", "Packer", "Rows full", "M tokens/s", "Time, over Headrace's"]
    print_table(header, [row for chats in _CHATS for row in _rows(workspace, chats)])
