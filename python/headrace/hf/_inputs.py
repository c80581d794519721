"""A batch as the keyword arguments of a Hugging Face model."""

from itertools import pairwise
from typing import Any

import numpy as np

from headrace import _layout
from headrace._batch import Batch

Inputs = dict[str, Any]

# Some models take a single token for a step of decoding.
_BLANK_TOKENS = 2


def flatten(
    batch: Batch[Any], *, keep_padding: bool = False, return_seq_idx: bool = False
) -> Inputs:
    """The batch's documents in one row, as `DataCollatorWithFlattening` gives them.

    `input_ids`, `labels` and `position_ids` are int64 [1, tokens], `cu_seq_lens_q` and `_k` int32,
    and `max_length_q` and `_k` ints. A batch with no document gives two tokens with no label, so
    that its rank still takes part in the step. Call the model with `use_cache=False`.

    Args:
        batch: Of tensors or NumPy arrays, with unshifted labels.
        keep_padding: Keep it as spans with no label, so that the row's length does not vary.
        return_seq_idx: Add each token's span, int32, for state-space layers.
    """
    _layout.require_labels(batch, "unshifted", "a Hugging Face model")
    lengths = np.diff(_layout.boundaries(batch))
    kept = _layout.holds_document(batch) | keep_padding
    if not kept.any():
        return with_boundaries(_blank(batch), None, return_seq_idx)
    row = {key: values.reshape(1, -1) for key, values in batch.items()}
    if not kept.all():
        tokens = _layout.like(np.flatnonzero(np.repeat(kept, lengths)), row["input_ids"])
        row = {key: values[:, tokens] for key, values in row.items()}
    return with_boundaries(row, lengths[kept], return_seq_idx)


def with_boundaries(row: Inputs, lengths: _layout.Integers | None, seq_idx: bool) -> Inputs:
    """Adds what describes spans of `lengths`, or the row as one span."""
    ids = row["input_ids"]
    if lengths is None:
        lengths = np.array([ids.shape[1]])
    edges = _layout.like(np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32), ids)
    longest = int(lengths.max())
    inputs = row | {"cu_seq_lens_q": edges, "cu_seq_lens_k": edges}
    inputs |= {"max_length_q": longest, "max_length_k": longest}
    if seq_idx:
        spans = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        inputs["seq_idx"] = _layout.like(spans[None], ids)
    return inputs


def _blank(batch: Batch[Any]) -> Inputs:
    row = {key: values[:1, :_BLANK_TOKENS] * 0 for key, values in batch.items()}
    row["labels"] += _layout.IGNORED
    row["position_ids"][:, 1:] = 1
    return row


def micro_batches(batch: Batch[Any], count: int, flat: bool) -> list[Inputs]:
    """Exactly `count`, whatever the batch's shape: as even as can be, and blank if rows run out."""
    rows = len(batch["input_ids"])
    parts = []
    for first, end in pairwise(number * rows // count for number in range(count + 1)):
        if first == end:
            inputs = with_boundaries(_blank(batch), None, True) if flat else _blank(batch)
        else:
            part = batch._part(range(first, end))
            inputs = flatten(part, return_seq_idx=True) if flat else dict(part)
        # With a cache, transformers lets the documents of a row see each other.
        parts.append(inputs | {"use_cache": False})
    return parts
