import collections
import itertools
import json
import shutil

import pytest
from support import random_texts, take

import headrace


def resumed(recipe, state, rank=0, world_size=1):
    loader = headrace.Loader(recipe, rank, world_size)
    loader.load_state_dict(json.loads(json.dumps(state)))
    return loader


def tokens_read(batches):
    return collections.Counter(
        (s.source, s.document, s.offset + i)
        for b in batches
        for s in b.segments
        for i in range(s.length)
    )


def every_token(recipe):
    return collections.Counter(
        (name, number, i)
        for name, source in recipe["sources"].items()
        for number, ids in enumerate(headrace.Dataset(source["path"]))
        for i in range(len(ids))
    )


@pytest.mark.parametrize("packing", ["best_fit", "concat", "whole"])
def test_a_resume_from_every_step(recipe, packing):
    ramp = {"from_step": 9, "ramp_steps": 12, "weights": {"code": 2}, "seq_len": 100}
    recipe |= {"packing": packing, "epochs": 2, "phases": [ramp]}
    expected = take(headrace.Loader(recipe))
    loader = headrace.Loader(recipe)
    for step in range(len(expected) + 1):
        assert take(resumed(recipe, loader.state_dict())) == expected[step:]
        next(loader, None)


def test_a_save_at_an_epochs_exact_end(make_dataset):
    dataset = make_dataset("a", [f"{number:07}" for number in range(40)])
    recipe = {"seq_len": 8, "global_batch": 4, "sources": {"a": {"path": dataset.place}}}
    loader = headrace.Loader(recipe)
    assert len({s.document for batch in itertools.islice(loader, 10) for s in batch.segments}) == 40
    assert take(resumed(recipe, loader.state_dict()), 25) == take(loader, 25)


def test_the_state_counts_what_was_consumed(recipe):
    loader = headrace.Loader(recipe, prefetch=64)
    take(loader, 200)
    assert next(resumed(recipe, loader.state_dict())).step == 200
    assert len(json.dumps(loader.state_dict())) < 2000


def test_saved_on_8_ranks_and_resumed_on_16_and_on_2(recipe):
    expected = take(headrace.Loader(recipe), 40)
    loaders = [headrace.Loader(recipe, rank, 8) for rank in range(8)]
    assert take(loaders, 25) == expected[:25]
    state = loaders[0].state_dict()
    assert all(loader.state_dict() == state for loader in loaders)
    for size in 16, 2:
        assert (
            take([resumed(recipe, state, rank, size) for rank in range(size)], 15) == expected[25:]
        )


@pytest.mark.parametrize("packing", ["best_fit", "concat", "whole"])
def test_edits_repeat_and_skip_nothing(recipe, make_dataset, tmp_path, packing):
    recipe |= {"packing": packing, "epochs": 1}
    sources = recipe["sources"]
    loader = headrace.Loader(recipe)
    batches = list(itertools.islice(loader, 3))

    sources["web"]["weight"] = 0.1
    sources["books"] = {"path": make_dataset("books", random_texts(50, 400, seed=3)).place}
    loader = resumed(recipe, loader.state_dict())
    batches += itertools.islice(loader, 3)

    code = sources.pop("code")
    (tmp_path / "code").rename(tmp_path / "moved")
    loader = resumed(recipe | {"global_batch": 6}, loader.state_dict())
    batches += itertools.islice(loader, 5)
    assert "code" not in {s.source for batch in batches[6:] for s in batch.segments}

    sources["code"] = code | {"path": tmp_path / "moved"}
    loader = resumed(recipe | {"seq_len": 200}, loader.state_dict())
    batches += loader
    assert tokens_read(batches) == every_token(recipe)

    loader.seek(0)
    assert [batch.segments for batch in loader] == [batch.segments for batch in batches]


def test_new_weights_apply_from_the_resumed_step(recipe):
    loader = headrace.Loader(recipe)
    take(loader, 10)
    recipe["sources"]["web"]["weight"] = 0.1
    loader = resumed(recipe, loader.state_dict())
    take(loader, 50)
    assert abs(loader.stats()["sources"]["web"]["rows"] - 200) <= 8


def test_an_added_source_does_not_change_the_padding(make_dataset):
    (bare,) = make_dataset("a", ["abc"]).info["shards"]
    recipe = {"seq_len": 6, "global_batch": 1, "sources": {"a": {"path": bare}}}
    before = headrace.Loader(recipe)
    expected = take(before, 2)
    recipe["sources"]["b"] = {"path": make_dataset("b", ["d"]).place}
    after = resumed(recipe, before.state_dict())
    after.seek(0)
    assert take(after, 2) == expected


def test_a_longer_run_keeps_its_batches(recipe):
    expected = take(headrace.Loader(recipe), 30)
    short = headrace.Loader(recipe | {"steps": 12})
    assert take(short) == expected[:12]
    assert take(resumed(recipe | {"steps": 30}, short.state_dict())) == expected[12:]


def test_a_finished_run_takes_another_epoch(recipe):
    first = headrace.Loader(recipe | {"epochs": 1})
    take(first)
    assert tokens_read(resumed(recipe | {"epochs": 2}, first.state_dict())) == every_token(recipe)


@pytest.mark.parametrize(
    ("key", "value"), [("seed", 6), ("packing", "concat"), ("window_blocks", 3)]
)
def test_a_changed_shuffle_is_refused(recipe, key, value):
    with pytest.raises(headrace.StateError, match=f"{key} cannot change"):
        resumed(recipe | {key: value}, headrace.Loader(recipe).state_dict())


def test_changed_or_renamed_data_is_refused(recipe, make_dataset, tmp_path):
    state = headrace.Loader(recipe).state_dict()
    renamed = {"www": recipe["sources"]["web"], "code": recipe["sources"]["code"]}
    with pytest.raises(headrace.StateError, match=r"'www' is the dataset .* read as 'web'"):
        resumed(recipe | {"sources": renamed}, state)

    shutil.rmtree(tmp_path / "web")
    make_dataset(
        "web", [t.replace("a", "z") for t in random_texts(300, 100, seed=1)], shard_size="8k"
    )
    with pytest.raises(headrace.StateError, match=r"source 'web' .* has changed its content"):
        resumed(recipe, state)


def test_a_state_that_is_none_changes_nothing(recipe):
    loader = headrace.Loader(recipe)
    next(loader)
    state = loader.state_dict()
    for bad in (
        {},
        None,
        {"step": object()},
        *(state | {k: v} for k, v in (("step", -1), ("version", 2), ("run", "{}"))),
    ):
        with pytest.raises(headrace.StateError, match="the state"):
            loader.load_state_dict(bad)
    assert next(loader).step == 1
