"""What a run leaves out: filtered documents, skipped steps and damaged blocks."""

import collections
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from recipe_support import as_toml, ranks
from support import command_json, take, values

import headrace


def tokens_read(batches, source="web"):
    read = collections.Counter()
    for batch in batches:
        for segment in batch.segments:
            read[segment.document] += segment.length if segment.source == source else 0
    return +read


@pytest.mark.parametrize("packing", ["best_fit", "concat", "whole", "bucket"])
def test_filters_leave_exactly_the_other_documents(recipe, tmp_path, packing):
    (tmp_path / "bad.txt").write_bytes(b"\xef\xbb\xbf# Contaminated\r\n\r\n3\r\n100-199\r\n")
    web = recipe["sources"]["web"]
    web |= {"min_length": 10, "max_length": 90, "exclude": "bad.txt", "include": [*range(250)]}
    toml = as_toml(recipe | {"packing": packing, "epochs": 2}, tmp_path)
    assert tokens_read(headrace.Loader(toml)) == {
        number: 2 * len(ids)
        for number, ids in enumerate(headrace.Dataset(web["path"]))
        if 10 <= len(ids) <= 90 and number != 3 and (number < 100 or 200 <= number < 250)
    }


def test_a_filter_added_at_a_resume_replays_from_the_state_alone(recipe, tmp_path):
    recipe["epochs"] = 1
    first = headrace.Loader(recipe)
    early = list(itertools.islice(first, 6))
    (tmp_path / "bad.txt").write_text("0-99")
    web = recipe["sources"]["web"]
    filtered = recipe | {
        "sources": recipe["sources"] | {"web": web | {"exclude": tmp_path / "bad.txt"}}
    }
    second = headrace.Loader(filtered)
    second.load_state_dict(first.state_dict())
    late = list(second)
    assert min(tokens_read(late)) >= 100 > min(tokens_read(early))
    lengths = {n: len(ids) for n, ids in enumerate(headrace.Dataset(web["path"])) if n >= 100}
    assert {n: count for n, count in tokens_read(early + late).items() if n >= 100} == lengths

    (tmp_path / "bad.txt").unlink()
    replay = headrace.Loader(recipe)
    replay.load_state_dict(json.loads(json.dumps(second.state_dict())))
    replay.seek(0)
    assert take(replay, len(early + late)) == [values(batch).tolist() for batch in early + late]


@pytest.mark.parametrize(
    ("keys", "error", "complaint"),
    [
        ({"exclude": [300]}, headrace.InputError, "lists document 300.* 0 to 299"),
        ({"exclude": "nowhere.txt"}, headrace.NotFoundError, "source 'web'.*nowhere.txt"),
        ({"exclude": "words.txt"}, headrace.InputError, "words.txt:2: 'web:7' is not"),
        ({"min_length": 5000}, headrace.InputError, "leave no document"),
        ({"include": []}, headrace.InputError, "leave no document"),
        ({"min_length": 9, "max_length": 8}, headrace.InputError, "max_length"),
    ],
)
def test_wrong_filters_are_named(recipe, tmp_path, keys, error, complaint):
    (tmp_path / "words.txt").write_text("5\nweb:7\n")
    recipe["sources"]["web"] |= keys
    with pytest.raises(error, match=complaint):
        next(headrace.Loader(as_toml(recipe, tmp_path)))


def test_long_documents_weigh_more_and_the_shares_stay(recipe):
    def read(loader):
        batches = list(itertools.islice(loader, 400))
        web = tokens_read(batches)
        long = sum(count for number, count in web.items() if lengths[number] >= 80)
        return web.total() / (web.total() + tokens_read(batches, "code").total()), long / (
            web.total() - long
        )

    lengths = [len(ids) for ids in headrace.Dataset(recipe["sources"]["web"]["path"])]
    share, odds = read(headrace.Loader(recipe))
    weighted = read(headrace.Loader(recipe | {"long_documents": {"min_length": 80, "weight": 3}}))
    assert weighted == (pytest.approx(share, abs=0.01), pytest.approx(3 * odds, rel=0.05))


def test_skipped_steps_move_nothing_else(recipe, tmp_path):
    recipe["steps"] = 12
    plain = take(headrace.Loader(recipe))
    recipe["skips"] = [
        {"from_step": 0, "steps": 1},
        {"from_step": 4, "steps": 3},
        {"from_step": 11, "steps": 9},
    ]
    kept = [1, 2, 3, 7, 8, 9, 10]
    loader = headrace.Loader(recipe)
    assert (loader.step, loader.steps, len(loader)) == (1, 12, 7)
    assert [batch.step for batch in loader] == kept
    assert take(ranks(recipe, 2)) == [plain[step] for step in kept]
    toml = as_toml(recipe, tmp_path)
    assert [command_json("explain", toml, "--step", n)["skipped"] for n in (3, 4)] == [False, True]
    skipped = command_json("explain", toml, "--step", 4)["segments"][0]
    document = f"{skipped['source']}:{skipped['document']}"
    assert 4 not in command_json("explain", toml, "--document", document)["steps"]


def test_past_skips_are_the_states_and_later_ones_the_recipes(recipe):
    def steps(loader, count):
        return [batch.step for batch in itertools.islice(loader, count)]

    first = headrace.Loader(
        recipe | {"skips": [{"from_step": 2, "steps": 2}, {"from_step": 9, "steps": 2}]}
    )
    assert steps(first, 2) == [0, 1]
    first.skip(2)
    assert steps(first, 1) == [6]
    second = headrace.Loader(
        recipe | {"skips": [{"from_step": 0, "steps": 1}, {"from_step": 8, "steps": 1}]}
    )
    second.load_state_dict(first.state_dict())
    second.seek(0)
    assert steps(second, 6) == [0, 1, 6, 7, 9, 10]
    with pytest.raises(headrace.UsageError, match="past the end"):
        headrace.Loader(recipe | {"steps": 5}).skip(6)


def flip(path, at):
    data = bytearray(Path(path).read_bytes())
    data[at] ^= 1
    Path(path).write_bytes(data)


@pytest.mark.parametrize("memory", [0, "512MiB"])
def test_a_corrupt_block_is_masked_and_logged_and_moves_nothing(recipe, caplog, tmp_path, memory):
    recipe["epochs"] = 1
    sound = list(headrace.Loader(recipe))
    web = recipe["sources"]["web"]["path"]
    flip(f"{web}/shard-00000.bin", 5000)
    with pytest.raises(headrace.CorruptError, match=r"shard-00000\.bin"):
        list(headrace.Loader(recipe))

    starts = [0, *itertools.accumulate(n for _, n in sorted(tokens_read(sound).items()))]
    loader = headrace.Loader(recipe | {"on_error": "skip"}, memory=memory, run_log=tmp_path / "log")
    masked = 0
    for good, batch in zip(sound, loader, strict=True):
        expected = values(good)
        before = masked
        for s in good.segments:
            first = starts[s.document] + s.offset if s.source == "web" else 1 << 30
            if first < 4096 and first + s.length > 2048:  # The second 4 KiB of the shard.
                expected[:2, s.row, s.start : s.start + s.length] = [[256], [-100]]
                masked += 1
        assert np.array_equal(values(batch), expected)
        assert (batch.segments, batch.damaged) == (good.segments, masked - before)
    assert masked == len(caplog.records) == loader.stats()["samples"]["damaged"] > 0
    assert "shard-00000.bin" in caplog.text
    (log,) = (tmp_path / "log").iterdir()
    assert [json.loads(line)["kind"] for line in log.read_text().splitlines()].count(
        "damage"
    ) == masked


def test_damage_past_the_budget_fails_at_its_step(recipe):
    flip(f"{recipe['sources']['web']['path']}/shard-00000.bin", 5000)
    loader = headrace.Loader(recipe | {"on_error": "skip", "error_budget": 5})
    batches = []
    with pytest.raises(headrace.CorruptError, match="rank 0 would pass its error_budget of 5"):
        batches.extend(loader)
    assert 0 < sum(batch.damaged for batch in batches) <= 5
    assert loader.step == len(batches)


def test_a_corrupt_index_empties_the_rows_of_its_windows(make_dataset):
    web = make_dataset("web", ["some text"] * 20_000)
    recipe = {
        "seq_len": 64,
        "global_batch": 16,
        "epochs": 1,
        "block_tokens": 512,
        "window_blocks": 1,
    }
    recipe["sources"] = {"web": {"path": web.place}}
    sound = np.concatenate([batch["labels"] for batch in headrace.Loader(recipe)])
    flip(f"{web.place}/shard-00000.idx", 20_000 * 4 + 50_000)
    loader = headrace.Loader(recipe | {"on_error": "skip", "error_budget": 10_000})
    rows = np.concatenate([batch["labels"] for batch in loader])
    changed = (rows != sound).any(axis=1)
    assert 0 < changed.sum() == loader.stats()["samples"]["damaged"] < len(rows) / 4
    assert (rows[changed] == -100).all()


def test_excluding_a_few_huge_documents_keeps_the_mixture(recipe, make_dataset):
    texts = ["x" * 50] * 3000
    texts[700] = texts[2000] = "y" * 100_000
    recipe["sources"]["web"] |= {"path": make_dataset("junk", texts).place, "exclude": [700, 2000]}
    loader = headrace.Loader(recipe)
    take(loader, 200)
    stats = loader.stats()
    assert stats["fill"] > 0.95
    assert stats["sources"]["web"]["exposure"] == pytest.approx(0.7, abs=0.02)


def test_a_called_skip_outlasts_a_state_from_before_it(recipe):
    first, second = headrace.Loader(recipe), headrace.Loader(recipe)
    first.seek(10)
    first.skip(5)
    first.seek(9)
    second.load_state_dict(first.state_dict())
    assert [next(second).step, next(second).step] == [9, 15]


def test_chosen_buckets_serve_a_later_phase(make_dataset):
    long = make_dataset("long", ["x" * (500 + n % 500) for n in range(2000)])
    short = make_dataset("short", ["x" * (40 + n % 20) for n in range(20_000)])
    sources = {"long": {"path": long.place}, "short": {"path": short.place, "weight": 0}}
    phases = [{"from_step": 20, "weights": {"long": 0, "short": 1}}]
    recipe = {"seq_len": 1024, "global_batch": 4, "packing": "bucket", "phases": phases}
    loader = headrace.Loader(recipe | {"sources": sources})
    loader.seek(30)
    take(loader, 20)
    assert loader.stats()["fill"] > 0.75
