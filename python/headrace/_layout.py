"""What the adapters need to know of a batch: its spans, its columns and the kind of its labels."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from headrace._batch import Batch
from headrace._loader import BaseLoader
from headrace.errors import UsageError

IGNORED = -100

Integers = NDArray[np.int64]
Labels = Literal["unshifted", "shifted"]


def boundaries(batch: Batch[Any]) -> Integers:
    """`cu_seqlens`, on the host."""
    try:
        edges = batch._host_boundaries.astype(np.int64)
    except AttributeError:
        raise UsageError(
            f"this {type(batch).__name__} does not know where its documents start",
            "pass a batch as the loader gave it, or from its to() or micro_batches()",
        ) from None
    rows, width = batch["input_ids"].shape
    if rows * batch.seq_len != edges[-1] or batch.seq_len % width != 0:
        raise UsageError("the batch's arrays no longer have the shape that its boundaries describe")
    return edges


def holds_document(batch: Batch[Any]) -> NDArray[np.bool_]:
    """For each span, whether it is a segment, and not padding."""
    starts = boundaries(batch)[:-1]
    return np.isin(starts, [s.row * batch.seq_len + s.start for s in batch.segments])


def by_token(batch: Batch[Any], of_spans: NDArray[Any]) -> NDArray[Any]:
    """Each span's value at each of its tokens, as whole rows."""
    return np.repeat(of_spans, np.diff(boundaries(batch))).reshape(-1, batch.seq_len)


def span_starts(batch: Batch[Any]) -> Integers:
    """For each token of the whole rows, the column at which its span starts."""
    return by_token(batch, boundaries(batch)[:-1] % batch.seq_len)


def is_slice(batch: Batch[Any]) -> bool:
    """Whether it holds only a context-parallel rank's columns."""
    boundaries(batch)
    return bool(batch["input_ids"].shape[1] != batch.seq_len)


def columns(batch: Batch[Any], loader: BaseLoader[Any] | None, rank: int | None = None) -> Integers:
    """The columns of a whole row that the batch holds, or that context rank `rank` does."""
    if loader is None:
        if is_slice(batch):
            raise UsageError(
                "the batch is a context-parallel slice, and does not say which",
                "pass its loader as loader=",
            )
        return np.arange(batch.seq_len)
    boundaries(batch)
    size, rank = loader.context_size, loader.context_rank if rank is None else rank
    if batch["input_ids"].shape[1] * size != batch.seq_len:
        raise UsageError(f"the batch is not from this loader, whose context_size is {size}")
    if size == 1 or loader.context_split == "contiguous":
        return np.arange(batch.seq_len).reshape(size, -1)[rank]  # type: ignore[no-any-return]
    return np.arange(batch.seq_len).reshape(2 * size, -1)[[rank, -1 - rank]].reshape(-1)


def wrong_labels(wanted: Labels, user: str) -> UsageError:
    return UsageError(f"{user} takes {wanted} labels", f'open the loader with labels="{wanted}"')


def _labels_fit(batch: Batch[Any], kind: Labels) -> bool:
    ids, labels = batch["input_ids"], batch["labels"]
    ignored = labels == IGNORED
    if kind == "unshifted":
        return bool(ignored[:, 0].all() & (ignored | (labels == ids)).all())
    return bool(ignored[:, -1].all() & (ignored[:, :-1] | (labels[:, :-1] == ids[:, 1:])).all())


def require_labels(batch: Batch[Any], wanted: Labels, user: str) -> None:
    """Refuses labels that fit only the other kind. Those that a user rewrote may fit neither."""
    if is_slice(batch):  # A loader slices only shifted labels.
        if wanted == "unshifted":
            raise UsageError(f"{user} takes whole rows, not a context-parallel slice")
        return
    other: Labels = "shifted" if wanted == "unshifted" else "unshifted"
    if not _labels_fit(batch, wanted) and _labels_fit(batch, other):
        raise wrong_labels(wanted, user)


def like(values: NDArray[Any], array: Any) -> Any:
    """`values` as the kind of array that `array` is, and on its device."""
    if isinstance(array, np.ndarray):
        return values
    import torch

    return torch.from_numpy(values).to(array.device)
