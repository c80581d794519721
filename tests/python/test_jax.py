"""JAX itself runs in test_adapter_guide.py, in a process of its own: it does not survive a fork."""

import numpy as np
import pytest
from adapter_support import SHAPES, documents, with_micro_batches

import headrace
from headrace.jax import arrays


@pytest.mark.parametrize("shape", SHAPES)
def test_the_arrays_follow_the_segments(recipe, shape):
    for batch in with_micro_batches(headrace.Loader(recipe | SHAPES[shape], labels="shifted")):
        ids = batch["input_ids"].astype(np.int32)
        targets, mask, segments = np.zeros((3, *ids.shape), np.int32)
        for row, span in documents(batch):
            segments[row, span] = segments[row].max() + 1
            targets[row, span][:-1] = ids[row, span][1:]
            mask[row, span][:-1] = 1
        expected = {"inputs": ids, "targets": targets, "loss_mask": mask, "segment_ids": segments}
        expected["positions"] = batch["position_ids"].astype(np.int32)
        assert arrays(batch).keys() == expected.keys()
        for key, values in arrays(batch).items():
            np.testing.assert_array_equal(values, expected[key], strict=True)


def test_empty_rows_are_segment_zero(recipe, make_dataset):
    recipe |= {"epochs": 1, "sources": {"one": {"path": make_dataset("one", ["abc"]).place}}}
    for rank, tokens in enumerate([4, 0]):
        result = arrays(next(headrace.Loader(recipe, rank, 2, labels="shifted")))
        assert result["segment_ids"].sum() == tokens


def test_micro_batches_and_slices(recipe):
    batch = next(headrace.Loader(recipe, labels="shifted"))
    options = {"context_rank": 0, "context_size": 2, "context_split": "zigzag"}
    loader = headrace.Loader(recipe, labels="shifted", **options)
    own = next(loader)
    for key, whole in arrays(batch).items():
        parts = [arrays(part)[key] for part in batch.micro_batches(4)]
        np.testing.assert_array_equal(arrays(batch, micro_batches=4)[key], parts, strict=True)
        np.testing.assert_array_equal(arrays(own, loader=loader)[key], whole[:, np.r_[:16, 48:64]])
    with pytest.raises(headrace.UsageError, match="pass its loader"):
        arrays(own)
    with pytest.raises(headrace.UsageError, match="cannot be cut into 3"):
        arrays(batch, micro_batches=3)
    with pytest.raises(headrace.UsageError, match="takes shifted labels"):
        arrays(next(headrace.Loader(recipe)))
