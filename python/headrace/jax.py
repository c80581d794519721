"""Batches as JAX models take them. They are NumPy arrays, and JAX is never imported."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace import _layout
from headrace._batch import Batch
from headrace._loader import BaseLoader

__all__ = ["arrays"]


def arrays(
    batch: Batch[Any], *, micro_batches: int | None = None, loader: BaseLoader[Any] | None = None
) -> dict[str, NDArray[np.int32]]:
    """`inputs`, `targets`, `loss_mask`, `positions` and `segment_ids`, each int32 [rows, seq_len].

    Segments count from 1 in each row, and padding is 0. A target is 0 where its mask is.

    Args:
        batch: With shifted labels.
        micro_batches: Gives each array a first axis of this length, for `jax.lax.scan`.
        loader: The batch's, if it is a context-parallel slice.
    """
    _layout.require_labels(batch, "shifted", "headrace.jax")
    labels = np.asarray(batch["labels"])
    has_loss = labels != _layout.IGNORED
    result = {
        "inputs": batch["input_ids"],
        "targets": np.where(has_loss, labels, 0),
        "loss_mask": has_loss,
        "positions": batch["position_ids"],
        "segment_ids": _segment_ids(batch)[:, _layout.columns(batch, loader)],
    }
    shape = labels.shape
    if micro_batches is not None:
        shape = micro_batches, *batch.micro_batches(micro_batches)[0]["labels"].shape
    return {
        key: np.ascontiguousarray(values, np.int32).reshape(shape) for key, values in result.items()
    }


def _segment_ids(batch: Batch[Any]) -> NDArray[np.int32]:
    is_document = _layout.holds_document(batch)
    so_far = np.cumsum(is_document)
    rows, starts = np.divmod(_layout.boundaries(batch)[:-1], batch.seq_len)
    before_row: np.ndarray = (so_far - is_document)[starts == 0]
    return _layout.by_token(batch, ((so_far - before_row[rows]) * is_document).astype(np.int32))
