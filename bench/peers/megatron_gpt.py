"""Megatron Core's GPTDataset, which reads the pair in place through indices built beforehand."""

import tempfile
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import torch

# Importing megatron.core looks this name up, and recent PyTorch lacks it. Datasets never call it.
if not hasattr(torch.jit, "script"):
    torch.jit.script = lambda function: function

from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig

from bench.corpus import END_OF_DOCUMENT
from bench.peers.pair import Pair
from bench.peers.peer import WORKER_COUNTS, Batches
from bench.peers.torch_loader import epochs
from bench.peers.workload import ROW_TOKENS, SEED, Batch, boundaries

DISTRIBUTION = "megatron-core"

# The corpus is already tokenised, so the dataset needs only these attributes of a tokenizer.
_TOKENIZER = SimpleNamespace(
    eod=END_OF_DOCUMENT,
    vocab_size=END_OF_DOCUMENT + 1,
    unique_identifiers={"eod": END_OF_DOCUMENT},
)


def _dataset(pair: Pair, cache: Path) -> GPTDataset:
    """Open one epoch of the pair, building its indices unless `cache` has them."""
    config = GPTDatasetConfig(
        random_seed=SEED,
        sequence_length=ROW_TOKENS,
        blend_per_split=[([str(pair.prefix)], None), None, None],
        path_to_cache=str(cache),
        tokenizer=_TOKENIZER,
        reset_position_ids=True,
        reset_attention_mask=False,
        eod_mask_loss=True,
        create_attention_mask=False,
    )
    builder = BlendedMegatronDatasetBuilder(GPTDataset, [None, None, None], lambda: True, config)
    return builder.build()[0]


def convert(pair: Pair, folder: Path) -> None:
    _dataset(pair, folder)


def measure_index(pair: Pair, work: Path, repeats: int) -> dict[str, object]:
    """Time building and saving one epoch's indices, from an empty cache each time."""
    seconds = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory(dir=work) as cache:
            start = time.perf_counter()
            samples = len(_dataset(pair, Path(cache)))
            seconds.append(time.perf_counter() - start)
            size = sum(file.stat().st_size for file in Path(cache).iterdir())
    return {
        "configuration": "GPTDataset document, sample and shuffle indices for one epoch",
        "documents": len(pair.lengths()),
        "samples": samples,
        "index_seconds": seconds,
        "index_bytes": size,
    }


def batches(pair: Pair, folder: Path, *, workers: int) -> Batches:
    # No sampler: the dataset shuffles documents and samples through its indices.
    for batch in epochs(_dataset(pair, folder), workers):
        position_ids = batch["position_ids"].numpy()
        yield Batch(
            input_ids=batch["tokens"].numpy(),
            labels=batch["labels"].numpy(),
            position_ids=position_ids,
            cu_seqlens=boundaries(position_ids == 0),
            loss_mask=batch["loss_mask"].numpy(),
        )


CONFIGURATIONS = {
    f"GPTDataset, reset_position_ids, eod_mask_loss, no attention mask, {workers} workers": partial(
        batches, workers=workers
    )
    for workers in WORKER_COUNTS
}
