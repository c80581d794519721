import tracemalloc

import pytest
import torch
from adapter_support import SHAPES, visible, with_micro_batches
from support import random_texts
from torch.nn.attention.flex_attention import create_block_mask, create_mask, flex_attention

import headrace
from headrace.torch import Loader, block_mask


def assert_describes(mask, dense, block_size):
    rows, queries, keys = dense.shape
    sizes = rows, None, queries, keys, "cpu"
    expected = create_block_mask(lambda b, h, q, k: dense[b, q, k], *sizes, BLOCK_SIZE=block_size)
    assert (mask.shape, mask.BLOCK_SIZE) == (expected.shape, expected.BLOCK_SIZE)
    for lists in "kv", "full_kv", "q", "full_q":
        for name in f"{lists}_num_blocks", f"{lists}_indices":
            torch.testing.assert_close(getattr(mask, name), getattr(expected, name), atol=0, rtol=0)
            assert getattr(mask, name).is_contiguous()
    assert torch.equal(create_mask(mask.mask_mod, *sizes)[:, 0], dense)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("block_size", [1, 16, (8, 20), 128])
def test_it_equals_create_block_mask(recipe, shape, block_size):
    for batch in with_micro_batches(Loader(recipe | SHAPES[shape]), steps=2):
        assert_describes(block_mask(batch, block_size=block_size), visible(batch), block_size)


@pytest.mark.parametrize("split", ["contiguous", "zigzag"])
@pytest.mark.parametrize("block_size", [8, (7, 10)])
def test_a_slice_attends_to_the_gathered_slices(recipe, split, block_size):
    recipe |= SHAPES["padded"]
    options = {"labels": "shifted", "context_size": 3, "context_split": split}
    chunks = {"contiguous": [0, 1, 2, 3, 4, 5], "zigzag": [0, 5, 1, 4, 2, 3]}[split]
    gathered = torch.arange(96).view(6, 16)[chunks].flatten()
    whole = next(Loader(recipe))
    for rank, own in enumerate(gathered.chunk(3)):
        loader = Loader(recipe, context_rank=rank, **options)
        batch = next(loader)
        assert torch.equal(batch["input_ids"], whole["input_ids"][:, own])
        mask = block_mask(batch, block_size=block_size, loader=loader)
        assert_describes(mask, visible(whole)[:, own][:, :, gathered], block_size)
    with pytest.raises(headrace.UsageError, match="pass its loader"):
        block_mask(batch)
    with pytest.raises(headrace.UsageError, match="not from this loader"):
        block_mask(whole, loader=loader)


@pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")
def test_attention_equals_dense_attention(recipe):
    batch = next(headrace.Loader(recipe | {"seq_len": 300, "global_batch": 3, "packing": "whole"}))
    query, key, value = torch.randn(3, 3, 2, 300, 16, generator=torch.Generator().manual_seed(0))
    dense = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, visible(batch)[:, None]
    )
    flex = flex_attention(query, key, value, block_mask=block_mask(batch))
    torch.testing.assert_close(flex, dense)


def test_a_row_of_128k_needs_no_dense_mask(recipe, make_dataset):
    books = make_dataset("books", random_texts(12, 40_000, seed=1))
    sources = {"books": {"path": books.place}}
    batch = next(Loader({"seq_len": 2**17, "global_batch": 1, "sources": sources}))
    tracemalloc.start()
    mask = block_mask(batch)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 64 * 2**20  # A dense mask has 16 GiB.
    edges = batch.cu_seqlens.long()
    whole_blocks = (edges[1:] // 128 - (edges[:-1] + 127) // 128).clamp(min=0)
    assert mask.full_kv_num_blocks.sum() == (whole_blocks * (whole_blocks - 1) // 2).sum() > 1000


def test_the_device_and_the_block_size(recipe):
    batch = next(Loader(recipe))
    for mask in block_mask(batch.to("meta")), block_mask(batch, device="meta"):
        assert mask.kv_indices.device.type == "meta"
    for wrong in 0, -1, (8, 8, 8), 1.5:
        with pytest.raises(headrace.UsageError, match="block_size"):
            block_mask(batch, block_size=wrong)
