"""FlexAttention's block mask, from a batch's boundaries."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from headrace import _arguments, _layout
from headrace._batch import Batch
from headrace._loader import BaseLoader
from headrace.errors import UsageError

if TYPE_CHECKING:
    from torch.nn.attention.flex_attention import BlockMask


def block_mask(
    batch: Batch[Any],
    *,
    block_size: int | tuple[int, int] = 128,
    device: torch.device | str | int | None = None,
    loader: BaseLoader[Any] | None = None,
) -> "BlockMask":
    """Causal attention within each span of `batch.cu_seqlens`, for all heads.

    With media, it follows the recipe's contract instead.
    Time and memory grow with the pairs of blocks, not of tokens. It needs PyTorch 2.6.

    Args:
        block_size: One, or one for queries and one for keys.
        device: By default the batch's.
        loader: The batch's, if it is a context-parallel slice. The queries are then the slice,
            and the keys are all ranks' slices in the order of the ranks, as all-gather gives them.
    """
    from torch.nn.attention.flex_attention import BlockMask

    sizes = block_size if isinstance(block_size, tuple) else (block_size, block_size)
    if len(sizes) != 2 or 0 in [_arguments.count("block_size", size) for size in sizes]:
        raise UsageError(f"block_size must be a positive number or two, not {block_size!r}")
    queries = _layout.columns(batch, loader)
    ranks = range(1 if loader is None else loader.context_size)
    keys = np.concatenate([_layout.columns(batch, loader, rank) for rank in ranks])
    starts = _layout.span_starts(batch)
    if device is None:
        device = torch.as_tensor(batch["input_ids"]).device

    def table(values: NDArray[Any], size: int) -> torch.Tensor:
        # A kernel may look up the whole of a last, short block.
        padding = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % size)]
        return torch.from_numpy(np.pad(values.astype(np.int32), padding)).to(device)

    if batch._media is not None:
        tables = [table(queries, sizes[0]), table(keys, sizes[1]), table(starts, 1)]
        return _by_contract(batch, tables, (len(queries), len(keys)), sizes)

    first_seen, last_seen = table(starts[:, queries], sizes[0]), table(queries, sizes[0])
    key_columns = table(keys, sizes[1])

    def sees(
        row: torch.Tensor, head: torch.Tensor, query: torch.Tensor, key: torch.Tensor
    ) -> torch.Tensor:
        column = key_columns[key]
        return (first_seen[row, query] <= column) & (column <= last_seen[query])

    partial, full = _blocks(starts, queries, keys, sizes)
    lists = {
        "kv": partial,
        "full_kv": full,
        "q": partial.swapaxes(1, 2),
        "full_q": full.swapaxes(1, 2),
    }
    tensors: dict[str, Any] = {}
    for name, blocks in lists.items():
        tensors[f"{name}_num_blocks"], tensors[f"{name}_indices"] = _listed(blocks, device)
    return BlockMask(
        seq_lengths=(len(queries), len(keys)), BLOCK_SIZE=sizes, mask_mod=sees, **tensors
    )


def _by_contract(
    batch: Batch[Any], tables: list[torch.Tensor], lengths: tuple[int, int], sizes: tuple[int, int]
) -> "BlockMask":
    """PyTorch looks at every pair of tokens for this one."""
    from torch.nn.attention.flex_attention import create_block_mask

    queries, keys, starts = tables
    kinds, reach, allowed = (
        torch.as_tensor(values, device=starts.device)
        for values in (batch.media.modalities, batch.media.reach, batch.media.sees)
    )
    kinds, (first, last) = kinds.int(), reach

    def sees(
        row: torch.Tensor, head: torch.Tensor, query: torch.Tensor, key: torch.Tensor
    ) -> torch.Tensor:
        own, other = queries[query], keys[key]
        earlier = (starts[row, own] <= other) & (other <= own)
        in_block = (first[row, own] <= other) & (other <= last[row, own])
        return torch.logical_or(in_block, earlier & allowed[kinds[row, own], kinds[row, other]])

    return create_block_mask(sees, len(starts), None, *lengths, starts.device, sizes)


def _runs(
    columns: _layout.Integers, size: int
) -> tuple[_layout.Integers, _layout.Integers, _layout.Integers]:
    """Cuts the blocks where columns jump: each run's first and last, and each block's first run."""
    block_starts = np.arange(0, len(columns), size)
    cuts = np.union1d(block_starts, np.flatnonzero(np.diff(columns) != 1) + 1)
    lasts = np.append(cuts[1:], len(columns)) - 1
    return columns[cuts], columns[lasts], np.searchsorted(cuts, block_starts)


def _blocks(
    starts: _layout.Integers,
    queries: _layout.Integers,
    keys: _layout.Integers,
    sizes: tuple[int, int],
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The partly and the fully visible blocks, each [rows, query blocks, key blocks]."""
    first_query, last_query, query_runs = _runs(queries, sizes[0])
    first_key, last_key, key_runs = _runs(keys, sizes[1])
    # A query sees from its span's start to itself, and both rise along a run. So a run's queries
    # see one stretch between them, and have one stretch in common.
    some = (starts[:, first_query, None] <= last_key) & (first_key <= last_query[:, None])
    full = (starts[:, last_query, None] <= first_key) & (last_key <= first_query[:, None])
    for axis, runs in (1, query_runs), (2, key_runs):
        if len(runs) != some.shape[axis]:
            some = np.logical_or.reduceat(some, runs, axis)
            full = np.logical_and.reduceat(full, runs, axis)
    # A short block needs its mask.
    full[:, len(queries) // sizes[0] :] = False
    full[:, :, len(keys) // sizes[1] :] = False
    return some & ~full, full


def _listed(
    blocks: NDArray[np.bool_], device: torch.device | str | int
) -> tuple[torch.Tensor, torch.Tensor]:
    """How many of each line's blocks are set, and the indices with those first."""
    blocks = np.ascontiguousarray(blocks)[:, None]
    counts = blocks.sum(-1, dtype=np.int32)
    indices = np.argsort(~blocks, kind="stable").astype(np.int32)
    return torch.from_numpy(counts).to(device), torch.from_numpy(indices).to(device)
