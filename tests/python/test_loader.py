import collections
import copy
import itertools
import os
import pickle

import numpy as np
import pytest
from support import EOS, random_texts, take, values

import headrace


def ranks(recipe, world_size, **options):
    return [headrace.Loader(recipe, rank, world_size, **options) for rank in range(world_size)]


def one_source(dataset, **keys):
    return {"sources": {"a": {"path": dataset.place}}, **keys}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [("unshifted", [-100, 98, EOS, -100, -100]), ("shifted", [98, EOS, -100, -100, -100])],
)
def test_a_batch_whose_pad_token_is_its_end_token(make_dataset, labels, expected):
    recipe = one_source(make_dataset("a", ["ab"]), seq_len=5, global_batch=2, epochs=1)
    (batch,) = headrace.Loader(recipe, labels=labels)
    assert {key: (array.dtype, array.tolist()) for key, array in batch.items()} == {
        "input_ids": (np.int64, [[97, 98, EOS, EOS, EOS], [EOS] * 5]),
        "labels": (np.int64, [expected, [-100] * 5]),
        "position_ids": (np.int64, [[0, 1, 2, 0, 1], [0, 1, 2, 3, 4]]),
    }
    assert (batch.cu_seqlens.dtype, batch.cu_seqlens.tolist()) == (np.int32, [0, 3, 5, 10])
    assert (batch.step, batch.max_seqlen) == (0, 5)
    assert batch.segments == [headrace.Segment(0, 0, "a", 0, offset=0, length=3, epoch=0)]
    assert next(headrace.Loader(recipe | {"pad_id": 7}))["input_ids"][1, 0] == 7


@pytest.mark.parametrize("packing", ["best_fit", "concat", "whole"])
def test_the_global_batch_does_not_depend_on_ranks_or_threads(recipe, packing):
    recipe |= {"packing": packing, "epochs": 2, "phases": [{"from_step": 9, "global_batch": 48}]}
    expected = take(ranks(recipe, 1, threads=1))
    for world_size, threads in (2, 3), (16, 1):
        assert take(ranks(recipe, world_size, threads=threads)) == expected


@pytest.mark.parametrize("packing", ["best_fit", "concat", "whole"])
def test_each_of_four_epochs_holds_every_token_once_in_a_new_order(recipe, packing):
    del recipe["sources"]["code"]
    dataset = headrace.Dataset(recipe["sources"]["web"]["path"])
    loader = headrace.Loader(recipe | {"packing": packing, "epochs": 4})
    segments = [(batch["input_ids"], s) for batch in loader for s in batch.segments]
    orders = set()
    for _, epoch in itertools.groupby(segments, lambda pair: pair[1].epoch):
        epoch = list(epoch)
        orders.add(tuple(s.document for _, s in epoch))
        epoch.sort(key=lambda pair: (pair[1].document, pair[1].offset))
        read = [ids[s.row, s.start : s.start + s.length] for ids, s in epoch]
        assert np.array_equal(np.concatenate(read), np.concatenate(list(dataset)))
    assert len(orders) == 4


def test_a_hundred_short_documents_end_together_on_four_ranks(make_dataset):
    recipe = one_source(
        make_dataset("a", random_texts(100, 9, seed=1)), seq_len=50, global_batch=8, epochs=1
    )
    loaders = ranks(recipe, 4)
    batches = [list(loader) for loader in loaders]
    assert {len(own) for own in batches} == {len(loaders[0])} == {2}
    assert {s.document for own in batches for batch in own for s in batch.segments} == set(
        range(100)
    )
    assert list(loaders[0]) == []


def test_weights_phases_and_retirement(recipe):
    recipe["phases"] = [
        {"from_step": 10, "weights": {"web": 0.3}, "global_batch": 8, "seq_len": 32}
    ]
    recipe["sources"]["code"]["max_epochs"] = 1
    recipe["steps"] = 200
    loader = headrace.Loader(recipe)
    batches = list(loader)
    rows = [[s.source for s in batch.segments if s.start == 0] for batch in batches]
    assert [batches[step]["labels"].shape for step in (9, 10)] == [(16, 64), (8, 32)]
    assert abs(sum(step.count("web") for step in rows[:10]) - 112) <= 3
    assert abs(sum(step.count("web") for step in rows[10:30]) - 80) <= 3
    assert rows[199] == ["web"] * 8
    stats = loader.stats()
    assert (
        stats["sources"]["code"]["tokens"]
        == headrace.Dataset(recipe["sources"]["code"]["path"]).tokens
    )
    counted = collections.Counter(itertools.chain(*rows))
    assert {name: source["rows"] for name, source in stats["sources"].items()} == counted
    assert stats["tokens"] + stats["padding"] == 10 * 16 * 64 + 190 * 8 * 32


@pytest.mark.parametrize("packing", ["best_fit", "concat", "whole"])
def test_shorter_rows_are_not_made_of_the_longer_rows_padding(make_dataset, packing):
    recipe = one_source(make_dataset("a", ["x" * 4099]), seq_len=4096, global_batch=1, epochs=1)
    recipe |= {"packing": packing, "phases": [{"from_step": 1, "seq_len": 512}]}
    lengths = {
        tuple(sum(s.length for s in b.segments) for b in headrace.Loader(recipe | {"seed": seed}))
        for seed in range(8)
    }
    assert lengths == {(4096, 4), (4, *[512] * 8)}


def test_iterating_again_goes_on_and_seek_goes_anywhere(recipe):
    expected = take(headrace.Loader(recipe), 60)
    loader = headrace.Loader(recipe)
    assert take(loader, 3) + take(loader, 2) == expected[:5]
    for step in 55, 0, 17:
        loader.seek(step)
        assert (loader.step, take(loader, 2)) == (step, expected[step : step + 2])
    loader.close()
    assert take(loader, 1) == [expected[19]]
    loader.seek(10**12)
    assert next(loader).step == 10**12
    with pytest.raises(TypeError, match="endless"):
        len(loader)
    with pytest.raises(headrace.UsageError, match="the run has 7 steps"):
        headrace.Loader(recipe | {"steps": 7}).seek(8)


def test_what_is_held_stays_valid_and_what_is_written_to_does_no_harm(recipe):
    expected = take(headrace.Loader(recipe), 100)
    loader = headrace.Loader(recipe, prefetch=2)
    held = next(loader)["labels"][3], next(loader).cu_seqlens
    boundaries = held[1].tolist()
    for step in range(2, 100):
        batch = next(loader)
        assert values(batch).tolist() == expected[step]
        for array in batch.values():
            array[:] = -1
    del loader, batch
    assert (held[0].tolist(), held[1].tolist()) == (expected[0][1][3], boundaries)


def test_batches_and_loaders_can_be_copied(recipe):
    loader = headrace.Loader(recipe)
    batch = next(loader)
    for twin in copy.copy(batch), pickle.loads(pickle.dumps(batch)):
        assert (twin.step, twin.segments) == (0, batch.segments)
        assert np.array_equal(values(twin), values(batch))
    assert take(pickle.loads(pickle.dumps(loader)), 3) == take(loader, 3)


def test_ranks_come_from_torchrun_unless_they_are_given(recipe, monkeypatch):
    expected = take(headrace.Loader(recipe, rank=1, world_size=2), 3)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert take(headrace.Loader(recipe), 3) == expected
    monkeypatch.setenv("WORLD_SIZE", "4")
    for tensor_parallel_peer in "2", "3":
        monkeypatch.setenv("RANK", tensor_parallel_peer)
        assert take(headrace.Loader(recipe, rank=1, world_size=2), 3) == expected


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize("suffix", [".bin", ".idx"])
def test_a_file_truncated_under_a_running_loader(make_dataset, suffix, bare):
    dataset = make_dataset("a", random_texts(300, 300, seed=1))
    (prefix,) = dataset.info["shards"]
    recipe = {
        "seq_len": 64,
        "global_batch": 8,
        "sources": {"a": {"path": prefix if bare else dataset.place}},
    }
    expected = take(headrace.Loader(recipe), 300)
    loader = headrace.Loader(recipe)
    next(loader)
    os.truncate(prefix + suffix, 100)
    with pytest.raises(headrace.ChangedError, match=f"{suffix}: was truncated"):
        for batch in loader:
            assert values(batch).tolist() == expected[batch.step]
    step = loader.state_dict()["step"]
    with pytest.raises(headrace.ChangedError):
        next(loader)
    assert loader.step == step
