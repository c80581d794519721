"""Against megatron-core's own functions."""

import itertools

import pytest
import torch
import torch.distributed as dist
from adapter_support import SHAPES, documents, visible, with_micro_batches
from support import EOS, random_texts
from torch.testing._internal.distributed.fake_pg import FakeStore

import headrace
from headrace.megatron import get_batch
from headrace.torch import Loader

pytestmark = pytest.mark.usefixtures("megatron")


def shifted(recipe, **options):
    return Loader(recipe, 0, 1, labels="shifted", **options)


@pytest.mark.parametrize("kind", [headrace.Loader, Loader])
def test_masks_and_positions_equal_megatrons(recipe, make_dataset, kind):
    from megatron.core.datasets.gpt_dataset import _get_ltor_masks_and_position_ids

    # Megatron finds documents by their end token, so none may be cut.
    uncut = make_dataset("uncut", random_texts(200, 40, seed=1))
    recipe |= {"packing": "whole", "pad_id": 7, "sources": {"uncut": {"path": uncut.place}}}
    batch = next(kind(recipe, labels="shifted"))
    ours = get_batch(batch, attention="mask")
    assert list(ours)[:5] == ["tokens", "labels", "loss_mask", "attention_mask", "position_ids"]
    assert (ours["tokens"] == 7).any()
    for row, tokens in enumerate(ours["tokens"]):
        mask, loss_mask, positions = _get_ltor_masks_and_position_ids(tokens, EOS, *[True] * 4)
        loss_mask[tokens == 7] = 0
        labels = tokens.roll(-1) * loss_mask.long()
        expected = {"attention_mask": mask, "loss_mask": loss_mask, "position_ids": positions}
        expected["labels"] = labels
        torch.testing.assert_close({key: ours[key][row] for key in expected}, expected)
    causal = get_batch(batch, attention="causal")
    assert causal["attention_mask"] is causal["packed_seq_params"] is None


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("multiple", [1, 4])
def test_packed_rows_and_their_parameters(recipe, shape, multiple):
    from megatron.core.packed_seq_params import PackedSeqParams

    for batch in with_micro_batches(shifted(recipe | SHAPES[shape]), steps=3):
        rows = get_batch(batch, attention="mask")
        assert torch.equal(rows["attention_mask"][:, 0], ~visible(batch))
        packed = get_batch(batch, attention="packed", pad_to_multiple=multiple)
        params = packed["packed_seq_params"]
        assert (type(params), params.qkv_format) == (PackedSeqParams, "thd")
        torch.testing.assert_close(params.cu_seqlens_q, batch.cu_seqlens)
        lengths, padded = params.cu_seqlens_kv.diff(), params.cu_seqlens_kv_padded.diff()
        torch.testing.assert_close(padded, (lengths + multiple - 1) // multiple * multiple)
        assert params.max_seqlen_q == params.max_seqlen_kv == padded.max()
        for key in "tokens", "labels", "loss_mask", "position_ids":
            (row,) = packed[key]
            spans = zip(row.split(padded.tolist()), lengths, strict=True)
            assert torch.equal(torch.cat([s[:n] for s, n in spans]), rows[key].flatten())
        assert packed["loss_mask"].sum() == sum(s.length - 1 for s in batch.segments)


@pytest.fixture
def join():
    """Makes this process one rank of a group that never communicates."""

    def as_rank(rank, size):
        if dist.is_initialized():
            dist.destroy_process_group()
        dist.init_process_group("fake", rank=rank, world_size=size, store=FakeStore())
        return dist.group.WORLD

    yield as_rank
    dist.destroy_process_group()


def test_megatrons_rotary_embedding_restarts_at_each_document(recipe, join):
    from megatron.core.models.common.embeddings import rope_utils

    batch = next(shifted(recipe | SHAPES["padded"]))
    params = get_batch(batch, attention="packed")["packed_seq_params"]
    angles, heads = torch.rand(params.max_seqlen_q, 1, 1, 4), torch.rand(16, 96, 1, 4)
    turned = rope_utils._apply_rotary_pos_emb_thd(
        heads.flatten(0, 1), params.cu_seqlens_q_padded, angles, cp_group=join(0, 1)
    ).view_as(heads)
    for place in documents(batch):
        alone = rope_utils._apply_rotary_pos_emb_bshd(
            heads[place][:, None], angles[: len(heads[place])]
        )
        torch.testing.assert_close(turned[place], alone[:, 0])


@pytest.mark.parametrize(("shape", "size"), [("packed", 2), ("padded", 3), ("buckets", 4)])
def test_zigzag_slices_equal_megatrons(recipe, join, shape, size):
    from megatron.core.utils import get_batch_on_this_cp_rank

    recipe |= SHAPES[shape]
    for rank in range(size):
        group = join(rank, size)
        loader = shifted(recipe, context_group=group, context_split="zigzag")
        for own, whole in itertools.islice(zip(loader, shifted(recipe), strict=True), 4):
            expected = get_batch_on_this_cp_rank(get_batch(whole, attention="mask"), group)
            assert expected["tokens"].shape[1] == whole.seq_len // size
            torch.testing.assert_close(get_batch(own, attention="mask", loader=loader), expected)


def test_what_is_refused(recipe):
    whole = next(shifted(recipe))
    contiguous = shifted(recipe, context_rank=1, context_size=2)
    part = next(contiguous)
    for message, batch, options in [
        ("takes shifted labels", next(Loader(recipe)), {"attention": "packed"}),
        ("attention must be", whole, {"attention": "flash"}),
        ("pad_to_multiple", whole, {"attention": "mask", "pad_to_multiple": 2}),
        ("pad_to_multiple", whole, {"attention": "packed", "pad_to_multiple": 0}),
        ("pass its loader", part, {"attention": "causal"}),
        ("zigzag", part, {"attention": "causal", "loader": contiguous}),
        ("each packed document", part, {"attention": "packed", "loader": contiguous}),
    ]:
        with pytest.raises(headrace.UsageError, match=message):
            get_batch(batch, **options)
