"""The PyTorch DataLoader set-up shared by the peers that are used through one."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from bench.peers.workload import BATCH_ROWS

_PREFETCH_BATCHES = 8


def worker_options(workers: int) -> dict[str, Any]:
    # As under torchrun. A thread pool only slows down operations on tensors this small.
    torch.set_num_threads(1)
    return {
        "num_workers": workers,
        "persistent_workers": workers > 0,
        "prefetch_factor": _PREFETCH_BATCHES if workers else None,
    }


def epochs(
    dataset: Dataset,
    workers: int,
    *,
    collate: Callable[[Any], Any] | None = None,
    batch_size: int | None = BATCH_ROWS,
) -> Iterator[Any]:
    """Yield the dataset's batches for ever. `batch_size=None` is for one that batches itself."""
    loader = DataLoader(
        dataset,
        batch_size=batch_size,
        drop_last=batch_size is not None,
        collate_fn=collate,
        **worker_options(workers),
    )
    while True:
        yield from loader
