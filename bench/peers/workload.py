"""The batch that every peer must produce, and the NumPy that completes it where a peer cannot."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from bench.corpus import END_OF_DOCUMENT

BATCH_ROWS = 8
ROW_TOKENS = 4096
BATCH_TOKENS = BATCH_ROWS * ROW_TOKENS
IGNORED_LABEL = -100
SEED = 1234

_offsets = cache(partial(np.arange, dtype=np.int64))


class Batch(NamedTuple):
    """A document cut by the end of a row counts as a new document in the next row."""

    input_ids: np.ndarray
    labels: np.ndarray | None = None
    position_ids: np.ndarray | None = None
    # Offsets into the flattened batch, as variable-length attention kernels take them.
    cu_seqlens: np.ndarray | None = None
    # Megatron's convention: labels are already shifted, and this mask takes the place of -100.
    loss_mask: np.ndarray | None = None


def boundaries(is_first: np.ndarray) -> np.ndarray:
    """Return cu_seqlens, given a mask of the documents' first tokens."""
    starts = is_first.reshape(-1).nonzero()[0]
    cu_seqlens = np.empty(len(starts) + 1, dtype=np.int32)
    cu_seqlens[:-1] = starts
    cu_seqlens[-1] = is_first.size
    return cu_seqlens


def complete(rows: np.ndarray, position_ids: np.ndarray | None = None) -> Batch:
    """Build a batch from rows of tokens, and from the peer's own positions if it has them."""
    if position_ids is None:
        is_first = np.empty(rows.shape, dtype=np.bool_)
        np.equal(rows.reshape(-1)[:-1], END_OF_DOCUMENT, out=is_first.reshape(-1)[1:])
        is_first[:, 0] = True
        cu_seqlens = boundaries(is_first)
        starts = np.repeat(cu_seqlens[:-1].astype(np.int64), cu_seqlens[1:] - cu_seqlens[:-1])
        position_ids = np.subtract(_offsets(rows.size), starts, out=starts).reshape(rows.shape)
    else:
        cu_seqlens = boundaries(position_ids == 0)
    input_ids = rows.astype(np.int64)
    labels = input_ids.copy()
    labels.reshape(-1)[cu_seqlens[:-1]] = IGNORED_LABEL
    return Batch(input_ids, labels, position_ids.astype(np.int64, copy=False), cu_seqlens)
