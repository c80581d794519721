"""Buckets, context slices, micro-batches, balance and the global count of labels."""

import collections
import itertools
import pickle
import random

import numpy as np
import pytest
from recipe_support import as_toml, ranks
from support import command_json, take, values

import headrace


@pytest.fixture
def bucketed(make_dataset):
    dice = random.Random(0)

    def source(name, count, median):
        lengths = [1 + int(median * dice.lognormvariate(0, 1)) for _ in range(count)]
        return {"path": make_dataset(name, ["x" * length for length in lengths]).place}

    sources = {"long": source("long", 3000, 120), "short": source("short", 6000, 30)}
    return {"seq_len": 1024, "global_batch": 4, "packing": "bucket", "sources": sources}


def test_buckets_read_an_epoch_in_a_few_shapes_that_all_ranks_share(bucketed):
    bucketed["epochs"] = 1
    read, shapes = collections.Counter(), collections.Counter()
    loaders = ranks(bucketed, 4)
    for batches in zip(*loaders, strict=True):
        (shape,) = {batch["input_ids"].shape for batch in batches}
        shapes[shape] += 1
        for segment in itertools.chain.from_iterable(batch.segments for batch in batches):
            read[segment.source, segment.document] += segment.length
    assert read == {
        (name, number): len(ids)
        for name, source in bucketed["sources"].items()
        for number, ids in enumerate(headrace.Dataset(source["path"]))
    }
    assert len(shapes) == 8
    assert all(512 < rows * width <= 1024 and width % 8 == 0 for rows, width in shapes)
    assert shapes.total() == len(loaders[0])
    assert read.total() / sum(4 * r * w * steps for (r, w), steps in shapes.items()) > 0.9


def test_given_buckets_with_one_document_in_a_row(bucketed):
    bucketed |= {"buckets": [512, 64, 256], "one_per_row": True}
    for batch in itertools.islice(headrace.Loader(bucketed), 100):
        rows, width = batch["input_ids"].shape
        assert (rows, width) in {(64, 64), (16, 256), (8, 512)}
        assert [segment.row for segment in batch.segments] == list(range(rows))
        assert min(s.length for s in batch.segments) > {64: 0, 256: 64, 512: 256}[width]


def test_buckets_resume_at_any_world_size_and_without_a_dropped_source(bucketed, tmp_path):
    loader = headrace.Loader(bucketed)
    take(loader, 37)
    state = loader.state_dict()
    resumed = ranks(bucketed, 2)
    for rank in resumed:
        rank.load_state_dict(state)
    assert take(resumed, 20) == take(loader, 20)

    del bucketed["sources"]["long"]
    (tmp_path / "long").rename(tmp_path / "gone")
    edited = headrace.Loader(bucketed | {"global_batch": 8})
    edited.load_state_dict(state)
    assert edited.method()["bucket_lengths"] == loader.method()["bucket_lengths"]
    assert {s.source for batch in itertools.islice(edited, 20) for s in batch.segments} == {"short"}


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [({"seq_len": 2048}, "seq_len"), ({"buckets": 4}, "buckets"), ({"one_per_row": True}, "one_")],
)
def test_what_cannot_change_under_buckets(bucketed, edit, complaint):
    loader = headrace.Loader(bucketed)
    next(loader)
    with pytest.raises(headrace.StateError, match=complaint):
        headrace.Loader(bucketed | edit).load_state_dict(loader.state_dict())


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        ({"buckets": [128]}, "buckets goes with packing"),
        ({"packing": "bucket", "buckets": [128]}, "is 64, and the longest bucket is 128"),
        ({"packing": "bucket", "buckets": []}, "1 to 64 lengths"),
        ({"packing": "bucket", "balance": 4}, "no use with buckets"),
        ({"packing": "bucket", "phases": [{"from_step": 1, "seq_len": 8}]}, "cannot change"),
        ({"long_documents": {"min_length": 9, "weight": 0.5}}, "from 1 to 64"),
        ({"long_documents": {"weight": 2}}, "min_length"),
        ({"long_documents": {"min_length": 9, "weight": 2, "sources": ["wbe"]}}, "mean 'web'"),
        ({"skips": [{"from_step": 3}]}, "steps"),
        ({"on_error": "ignore"}, "'fail' or 'skip'"),
        ({"error_budget": 5}, "goes with on_error"),
    ],
)
def test_wrong_keys_are_named(recipe, edit, complaint):
    with pytest.raises(headrace.InputError, match=complaint):
        headrace.Loader(recipe | edit)


@pytest.mark.parametrize("edit", [{"packing": "bucket"}, {"balance": 8}])
def test_explain_finds_the_rows_that_the_loader_gives(recipe, tmp_path, edit):
    toml = as_toml(recipe | edit | {"steps": 60}, tmp_path)
    segments = [(b.step, s) for b in headrace.Loader(toml) for s in b.segments]
    found = command_json("explain", toml, "--document", "code:7")["segments"]
    wanted = [(step, s.row, s.start) for step, s in segments if s[2:4] == ("code", 7)]
    assert [(s["step"], s["row"], s["start"]) for s in found] == wanted != []


def test_balance_is_the_same_at_every_world_size_and_only_reorders(recipe):
    balanced = take(headrace.Loader(recipe | {"balance": 8}), 12)
    for world_size in 2, 16:
        assert take(ranks(recipe | {"balance": 8}, world_size), 12) == balanced
    plain = take(headrace.Loader(recipe), 12)
    assert plain != balanced
    for (ids, *_), (reordered, *_) in zip(plain, balanced, strict=True):
        assert (sorted(ids[:8]), sorted(ids[8:])) == (sorted(reordered[:8]), sorted(reordered[8:]))


@pytest.mark.parametrize("split", ["contiguous", "zigzag"])
@pytest.mark.parametrize("size", [2, 4])
def test_context_slices_make_up_the_rows(recipe, split, size):
    recipe |= {"epochs": 1, "phases": [{"from_step": 5, "seq_len": 256}]}
    options = {"labels": "shifted", "context_size": size, "context_split": split}
    slices = [headrace.Loader(recipe, 1, 2, context_rank=r, **options) for r in range(size)]
    for whole, *parts in zip(headrace.Loader(recipe, 1, 2, labels="shifted"), *slices, strict=True):
        chunks = np.split(values(whole), size if split == "contiguous" else 2 * size, axis=2)
        for rank, part in enumerate(parts):
            own = [chunks[rank]] if split == "contiguous" else [chunks[rank], chunks[-1 - rank]]
            assert np.array_equal(values(part), np.concatenate(own, axis=2))
            assert (part.segments, part.seq_len) == (whole.segments, whole["labels"].shape[1])
            assert np.array_equal(part.cu_seqlens, whole.cu_seqlens)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"context_rank": 0, "context_size": 2, "labels": "unshifted"}, "needs labels='shifted'"),
        ({"context_rank": 2, "context_size": 2}, "below context_size"),
        ({"context_size": 2}, "pass context_rank"),
        ({"context_rank": 0, "context_size": 3}, "3 equal chunks"),
        ({"context_rank": 0, "context_size": 64, "context_split": "zigzag"}, "128 equal chunks"),
        ({"context_split": "striped"}, "'contiguous' or 'zigzag'"),
    ],
)
def test_wrong_slices_are_refused(recipe, options, complaint):
    with pytest.raises(headrace.UsageError, match=complaint):
        headrace.Loader(recipe, **{"labels": "shifted"} | options)


def test_context_peers_must_say_their_data_parallel_rank(recipe, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(headrace.UsageError, match="peers share rows"):
        headrace.Loader(recipe, context_rank=1, context_size=2, labels="shifted")


def test_micro_batches_are_what_more_ranks_would_get(recipe):
    def facts(batch):
        arrays = values(batch).tolist(), batch.cu_seqlens.tolist(), batch.cu_seqlens.dtype
        return *arrays, batch.max_seqlen, batch.segments, batch.step, batch.global_loss_tokens

    loader = headrace.Loader(recipe, count_loss_tokens=True)
    others = ranks(recipe, 4, count_loss_tokens=True)
    for batch, *wanted in itertools.islice(zip(loader, *others, strict=True), 5):
        twice = [part for half in batch.micro_batches(2) for part in half.micro_batches(2)]
        before = batch.micro_batches(4)
        unpickled = pickle.loads(pickle.dumps(batch)).micro_batches(4)
        for parts in before, twice, unpickled, batch.micro_batches(4):
            assert list(map(facts, parts)) == list(map(facts, wanted))
        assert np.shares_memory(before[3]["labels"], batch["labels"])
    for count in 0, 5:
        with pytest.raises(headrace.UsageError, match="16 rows cannot be cut"):
            batch.micro_batches(count)


@pytest.mark.parametrize("edit", [{}, {"packing": "bucket"}, {"balance": 16}])
def test_every_rank_knows_the_global_count_of_labels(recipe, edit):
    loaders = ranks(recipe | edit | {"epochs": 1}, 4, count_loss_tokens=True)
    for batches in zip(*loaders, strict=True):
        labels = sum(int((batch["labels"] != -100).sum()) for batch in batches)
        assert [batch.global_loss_tokens for batch in batches] == [labels] * 4
    with pytest.raises(headrace.UsageError, match="count_loss_tokens=True"):
        _ = next(headrace.Loader(recipe)).global_loss_tokens


def test_a_phase_from_4k_to_128k_repeats_and_loses_nothing(make_dataset):
    dice = random.Random(1)
    lengths = [dice.choice([300, 900, 5000]) for _ in range(4000)] + [100_000, 200_000] * 10
    dice.shuffle(lengths)
    books = make_dataset("books", ["x" * length for length in lengths])
    recipe = {
        "seq_len": 4096,
        "global_batch": 4,
        "epochs": 1,
        "sources": {"b": {"path": books.place}},
    }
    recipe["phases"] = [{"from_step": 100, "seq_len": 131_072, "global_batch": 2}]
    spans = collections.defaultdict(list)
    for batch in headrace.Loader(recipe):
        assert batch["labels"].shape == ((4, 4096) if batch.step < 100 else (2, 131_072))
        for segment in batch.segments:
            spans[segment.document].append((segment.offset, segment.length))
    for document, length in enumerate(lengths):
        offsets, sizes = zip(*sorted(spans[document]), strict=True)
        assert [*offsets, length + 1] == [0, *itertools.accumulate(sizes)]
    assert max(size for parts in spans.values() for _, size in parts) > 100_000
