"""Batches as Megatron's GPT training takes them."""

from typing import Any, Literal

import numpy as np
import torch

from headrace import _arguments, _layout
from headrace._batch import Batch
from headrace._loader import BaseLoader
from headrace.errors import UsageError

__all__ = ["get_batch"]


def get_batch(
    batch: Batch[Any],
    *,
    attention: Literal["packed", "mask", "causal"],
    pad_to_multiple: int = 1,
    loader: BaseLoader[Any] | None = None,
) -> dict[str, Any]:
    """`tokens`, `labels`, `loss_mask`, `attention_mask`, `position_ids` and `packed_seq_params`.

    The tensors are on the batch's device. A label is 0 where its mask is.

    Args:
        batch: With shifted labels.
        attention: "packed" joins the rows into one, with megatron-core's `PackedSeqParams`.
            "mask" gives a dense mask, true where attention is forbidden. "causal" gives neither,
            so the documents of a row see each other.
        pad_to_multiple: With "packed", pads each span. Megatron cuts each into twice as many
            chunks as there are context-parallel ranks.
        loader: The batch's, if it is a context-parallel slice.
    """
    if attention not in ("packed", "mask", "causal"):
        raise UsageError(f"attention must be 'packed', 'mask' or 'causal', not {attention!r}")
    multiple = _arguments.count("pad_to_multiple", pad_to_multiple)
    if multiple == 0 or (multiple > 1 and attention != "packed"):
        raise UsageError("pad_to_multiple must be 1, or more with attention='packed'")
    _layout.require_labels(batch, "shifted", "Megatron")
    if attention == "packed" and _layout.is_slice(batch):
        raise UsageError(
            "Megatron divides each packed document among its context ranks, not each row",
            "load whole rows, pass pad_to_multiple, and call its get_thd_batch_on_this_cp_rank",
        )
    columns = _layout.columns(batch, loader)
    if loader is not None and loader.context_size > 1 and loader.context_split != "zigzag":
        raise UsageError(
            "Megatron's context ranks hold a chunk from each end of a row",
            'open the loader with context_split="zigzag"',
        )
    labels = torch.as_tensor(batch["labels"])
    has_loss = labels != _layout.IGNORED
    result = {
        "tokens": torch.as_tensor(batch["input_ids"]),
        "labels": labels * has_loss,
        "loss_mask": has_loss.float(),
        "attention_mask": _forbidden(batch, columns, labels) if attention == "mask" else None,
        "position_ids": torch.as_tensor(batch["position_ids"]),
        "packed_seq_params": None,
    }
    return result | _packed(batch, result, multiple) if attention == "packed" else result


def _forbidden(batch: Batch[Any], queries: _layout.Integers, like: torch.Tensor) -> torch.Tensor:
    """[rows, 1, queries, keys]"""
    first = _layout.like(_layout.span_starts(batch)[:, None, queries, None], like)
    keys = torch.arange(batch.seq_len, device=like.device)
    return torch.logical_or(keys < first, keys > _layout.like(queries[:, None], like))


def _packed(batch: Batch[Any], rows: dict[str, Any], multiple: int) -> dict[str, Any]:
    from megatron.core.packed_seq_params import PackedSeqParams

    like = rows["tokens"]
    edges = _layout.boundaries(batch)
    lengths = -(-np.diff(edges) // multiple) * multiple
    padded = np.concatenate([[0], np.cumsum(lengths)])
    packed = {key: values.reshape(1, -1) for key, values in rows.items() if values is not None}
    if multiple > 1:
        shifts = _layout.by_token(batch, (padded - edges)[:-1]).reshape(-1)
        places = _layout.like(np.arange(edges[-1]) + shifts, like)
        packed = {
            key: values.new_zeros(1, padded[-1]).index_copy_(1, places, values)
            for key, values in packed.items()
        }
    cu_seqlens = _layout.like(edges.astype(np.int32), like)
    cu_seqlens_padded = _layout.like(padded.astype(np.int32), like)
    return packed | {
        "packed_seq_params": PackedSeqParams(
            qkv_format="thd",
            cu_seqlens_q=cu_seqlens,
            cu_seqlens_kv=cu_seqlens,
            cu_seqlens_q_padded=cu_seqlens_padded,
            cu_seqlens_kv_padded=cu_seqlens_padded,
            max_seqlen_q=int(lengths.max()),
            max_seqlen_kv=int(lengths.max()),
        )
    }
