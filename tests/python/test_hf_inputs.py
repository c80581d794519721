"""Flattened batches, and the check of a model."""

import copy
import itertools

import numpy as np
import pytest
import torch
import transformers
from adapter_support import SHAPES, documents, llama, with_micro_batches

import headrace.hf
import headrace.torch


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("loader", "kind"), [(headrace.Loader, "np"), (headrace.torch.Loader, "pt")]
)
def test_flatten_equals_the_collator(recipe, shape, loader, kind):
    batches = with_micro_batches(loader(recipe | SHAPES[shape]))
    for batch, seq_idx in zip(batches, itertools.cycle([False, True])):
        collate = transformers.DataCollatorWithFlattening(
            return_flash_attn_kwargs=True, return_seq_idx=seq_idx
        )
        expected = collate([{"input_ids": batch["input_ids"][d]} for d in documents(batch)], kind)
        flat = headrace.hf.flatten(batch, return_seq_idx=seq_idx)
        assert flat.keys() == expected.keys()
        for key, value in expected.items():
            assert type(flat[key]) is type(value)
            np.testing.assert_array_equal(flat[key], value, strict=True)


def test_padding_may_be_kept_and_a_rank_may_have_nothing_else(recipe, make_dataset):
    batch = next(headrace.Loader(recipe | SHAPES["padded"]))
    flat = headrace.hf.flatten(batch, keep_padding=True)
    assert flat["input_ids"].shape == (1, 16 * 96) != headrace.hf.flatten(batch)["input_ids"].shape
    assert flat["cu_seq_lens_q"].tolist() == batch.cu_seqlens.tolist()

    recipe |= {"epochs": 1, "sources": {"one": {"path": make_dataset("one", ["abc"]).place}}}
    empty = next(headrace.torch.Loader(recipe, 1, 2))
    flat = headrace.hf.flatten(empty)
    assert (flat["labels"].tolist(), flat["cu_seq_lens_k"].tolist()) == ([[-100, -100]], [0, 2])
    assert llama()(**flat, use_cache=False, num_items_in_batch=3).loss == 0


def attend_by_boundaries(module, query, key, value, mask, cu_seq_lens_q, max_length_q, **others):
    """What a variable-length kernel computes. Like one, it sees no mask."""
    lengths = cu_seq_lens_q.diff().tolist()
    assert mask is None
    assert max(lengths) == max_length_q
    spans = zip(*(t.split(lengths, dim=2) for t in (query, key, value)), strict=True)
    attend = torch.nn.functional.scaled_dot_product_attention
    return torch.cat([attend(*span, is_causal=True) for span in spans], 2).transpose(1, 2), None


@pytest.mark.parametrize("attention", ["eager", "sdpa", "by_boundaries"])
@torch.no_grad()
def test_flattened_documents_get_the_logits_they_get_alone(recipe, attention):
    transformers.AttentionInterface.register("by_boundaries", attend_by_boundaries)
    model, plain = llama(attn_implementation=attention), llama()
    batch = next(headrace.torch.Loader(recipe | SHAPES["padded"] | {"global_batch": 4}))
    alone = [plain(batch["input_ids"][d][None]).logits for d in documents(batch)]
    assert len(alone) > 4
    flat = headrace.hf.flatten(batch)
    packed = model(**flat, use_cache=False).logits
    torch.testing.assert_close(packed, torch.cat(alone, 1), atol=1e-5, rtol=0)
    assert not torch.allclose(plain(flat["input_ids"]).logits, packed, atol=1e-3)
    headrace.hf.check_model(model, flatten=True)


def test_flatten_refuses_what_it_would_misread(recipe):
    flatten = headrace.hf.flatten
    shifted = next(headrace.Loader(recipe, labels="shifted"))
    with pytest.raises(headrace.UsageError, match="takes unshifted labels"):
        flatten(shifted)
    shifted["labels"][shifted["position_ids"] < 5] = -100  # As a chat's prompt is.
    with pytest.raises(headrace.UsageError, match="takes unshifted labels"):
        flatten(shifted)
    with pytest.raises(headrace.UsageError, match="context-parallel"):
        flatten(next(headrace.Loader(recipe, labels="shifted", context_rank=0, context_size=2)))
    batch = next(headrace.Loader(recipe))
    with pytest.raises(headrace.UsageError, match="where its documents start"):
        flatten(dict(batch))
    cut = copy.copy(batch)
    cut.update({key: values[:3] for key, values in batch.items()})
    with pytest.raises(headrace.UsageError, match="no longer have the shape"):
        flatten(cut)

    batch["input_ids"][:, ::3] = 0  # Labels that fit neither kind are the user's own.
    batch["weights"] = batch["input_ids"] / 2
    flat = flatten(batch)
    np.testing.assert_array_equal(flat["weights"], flat["input_ids"] / 2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_model_that_mixes_documents_is_refused(dtype):
    torch.manual_seed(0)
    sizes = {"vocab_size": 257, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    with pytest.raises(headrace.UsageError, match="BloomForCausalLM lets a packed document see"):
        bloom = transformers.BloomConfig(**sizes, initializer_range=0.1)
        headrace.hf.check_model(transformers.BloomForCausalLM(bloom).to(dtype))
    experts = transformers.MixtralConfig(**sizes, intermediate_size=32, num_key_value_heads=2)
    model = transformers.MixtralForCausalLM(experts).to(dtype)
    model.lm_head.eval()
    headrace.hf.check_model(model)
    assert (model.training, model.lm_head.training) == (True, False)


def test_a_model_that_ignores_the_count_of_labels_is_refused():
    model = llama()
    usual = model.loss_function
    model.loss_function = lambda num_items_in_batch, **others: usual(**others)
    with pytest.raises(headrace.UsageError, match="does not divide its loss"):
        headrace.hf.check_model(model)
    headrace.hf.check_model(model, loss=False)
