"""Batches of samples: transforms, order, resuming, buckets, balance and bad samples."""

import collections
import json
import logging
import pickle
import re

import numpy as np
import pytest
from clip_support import frames_of, pictures, samples_of, sound_bytes, tones, video_bytes
from media_run_support import by_pillow, documents_of, recipe_of, rows_of, steps_of, undecodable
from media_support import index, make_media, pairs, picture, write_tars
from support import EOS, command, command_json, python

import headrace


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return make_media(tmp_path_factory.mktemp("pairs"), pairs(50), each=20)


def test_a_batch_has_each_samples_image_and_caption(dataset):
    batch = next(headrace.Loader(recipe_of(dataset, seq_len=14, packing="sample")))
    assert (batch.media.images.shape, batch.media.images.dtype) == ((8, 16, 16, 3), np.uint8)
    assert batch.media.videos == batch.media.audio == []
    for sample, item in zip(batch.media.samples, batch.media.items, strict=True):
        stored = dataset[sample.document]
        assert (sample.key, sample.fields) == (stored["__key__"], {"txt": stored["txt"]})
        expected = by_pillow(stored["jpg"], item.transform)
        assert np.abs(batch.media.images[item.number].astype(int) - expected).mean() < 1.5
        ids = [*stored["txt"][:13], EOS]  # A long caption loses its end, and keeps the end token.
        assert batch["input_ids"][sample.row].tolist() == ids + [EOS] * (14 - len(ids))
        assert batch["labels"][sample.row].tolist() == [-100, *ids[1:]] + [-100] * (14 - len(ids))


def test_with_no_tokenizer_text_comes_as_it_is(tmp_path):
    samples = [sample | {"cls": b"7"} for sample in pairs(8)]
    dataset, _ = index(write_tars(tmp_path, samples), tmp_path)
    batch = next(headrace.Loader(recipe_of(dataset)))
    assert batch["input_ids"].shape == (8, 0)
    assert sorted(s.fields["txt"] for s in batch.media.samples) == [s["txt"] for s in samples]
    kept = next(headrace.Loader(recipe_of(dataset, {"image": {"size": 8}, "keep": ["CLS", "jp*"]})))
    assert set(kept.media.samples[0].fields) == {"cls", "jpg"}
    with pytest.raises(headrace.InputError, match="its text has no tokens"):
        headrace.Loader(recipe_of(dataset, seq_len=8, packing="sample"))


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"size": 20}, {"scaled": [20, 30], "window": [0, 5, 20, 20]}),
        ({"size": 20, "resize": 30}, {"scaled": [30, 45], "window": [5, 12, 20, 20]}),
        ({"size": [30, 10]}, {"scaled": [30, 45], "window": [0, 18, 30, 10]}),
        ({"size": 20, "crop": "none", "flip": 1}, {"scaled": [20, 20], "flipped": True}),
        ({"max_pixels": 700, "patch": 4, "token_id": 1}, {"scaled": [20, 32]}),
        ({"max_pixels": 10**6}, {"scaled": [40, 60]}),
        ({"aspect_buckets": [[16, 16], [12, 20], [20, 12]]}, {"window": [0, 0, 12, 20]}),
    ],
)
def test_the_geometry_of_each_transform(tmp_path, table, expected):
    data = picture(0, 40, 60, "PNG")
    dataset = make_media(tmp_path, [{"__key__": "a", "png": data}])
    media = next(headrace.Loader(recipe_of(dataset, {"image": table}, global_batch=1))).media
    transform = media.items[0].transform
    assert transform | expected == transform
    assert np.abs(media.images[0].astype(int) - by_pillow(data, transform)).max() <= 2


def test_random_crops_are_spread_as_torchvisions_are(tmp_path):
    dataset = make_media(tmp_path, [{"__key__": "a", "png": picture(0, 100, 100, "PNG")}])
    media = {"image": {"size": 2, "crop": "random_resized", "scale": [0.1, 0.7], "flip": 0.25}}
    items = next(headrace.Loader(recipe_of(dataset, media, global_batch=2000))).media.items
    top, left, height, width = np.array([item.transform["region"] for item in items]).T
    assert np.allclose(np.quantile(height * width / 1e4, [0, 0.5, 1]), [0.1, 0.4, 0.7], atol=0.025)
    ratios = np.quantile(np.log(width / height) / np.log(4 / 3), [0.01, 0.25, 0.5, 0.99])
    assert np.allclose(ratios, [-1, -0.5, 0, 1], atol=0.08)
    assert np.allclose([np.mean(top + height / 2), np.mean(left + width / 2)], 50, atol=1.5)
    assert np.mean([item.transform["flipped"] for item in items]) == pytest.approx(0.25, abs=0.04)


def test_randomness_comes_from_the_seed_the_sample_and_the_epoch(dataset):
    def hashes(**keys):
        found = {}
        for batch in headrace.Loader(recipe_of(dataset, epochs=2, **keys)):
            for segment, item in zip(batch.segments, batch.media.items, strict=True):
                found[segment.document, segment.epoch] = item.hash
        return found

    first = hashes()
    assert len(first) == len(set(first.values())) == 100
    assert hashes(global_batch=5, block_tokens=3) == first
    assert not set(hashes(seed=4).values()) & set(first.values())


def test_one_shard_gives_all_ranks_equal_counts_and_each_sample_once(tmp_path):
    recipe = recipe_of(make_media(tmp_path, pairs(21)), epochs=1, block_tokens=2, window_blocks=2)
    alone = steps_of(recipe)
    assert len(alone) == 3
    assert sorted(documents_of(alone)) == list(range(21))
    assert steps_of(recipe, world_size=4, threads=3) == alone
    assert steps_of(recipe, world_size=8, media_memory=1) == alone


def test_a_mixture_resumes_at_any_world_size_and_under_edits(dataset, tmp_path):
    recipe = recipe_of(dataset, block_tokens=4)
    recipe["sources"]["more"] = {
        "path": make_media(tmp_path, pairs(9, 50)).place,
        "weight": 3,
        "exclude": [2],
    }
    whole = steps_of(recipe, 12)
    drawn = collections.Counter(row[2][0][:2] for rows in whole for row in rows)
    assert sum(n for (source, _), n in drawn.items() if source == "more") == pytest.approx(
        72, abs=3
    )
    assert ("more", 2) not in drawn
    loader = headrace.Loader(recipe)
    for _ in range(5):
        next(loader)
    state = json.loads(json.dumps(loader.state_dict()))
    assert steps_of(recipe, 7, 4, state) == whole[5:]
    stats = loader.stats()
    assert stats["sources"]["more"]["exposure"] == pytest.approx(0.75, abs=0.08)
    assert stats["media"]["images"] == 40

    larger = steps_of(recipe | {"media": {"image": {"size": 24}}}, 7, 2, state)
    assert documents_of(larger) == documents_of(whole[5:])
    assert len(larger[0][0][3][0][1]) == 24 * 24 * 3
    del recipe["sources"]["more"]
    resumed = headrace.Loader(recipe)
    resumed.load_state_dict(state)
    assert {sample.source for sample in next(resumed).media.samples} == {"pairs"}
    resumed.seek(1)
    assert rows_of(next(resumed)) == whole[1]


def test_aspect_buckets_give_each_batch_one_shape(tmp_path):
    shapes = [(20, 40), (30, 30), (40, 20)]
    samples = [{"__key__": str(i), "jpg": picture(i, *shapes[i % 3])} for i in range(45)]
    media = {"image": {"aspect_buckets": [[8, 16], [12, 12], [16, 8]], "crop": "random"}}
    recipe = recipe_of(make_media(tmp_path, samples), media, global_batch=4, epochs=1)
    assert isinstance(next(headrace.Loader(recipe)).media.images, list)
    recipe["bucket_by"] = "aspect"
    for batch in headrace.Loader(recipe):
        (kind,) = {sample.document % 3 for sample in batch.media.samples}
        assert list(batch.media.images.shape[1:3]) == media["image"]["aspect_buckets"][kind]
    whole = steps_of(recipe)
    assert sorted(documents_of(whole)) == list(range(45))
    loader = headrace.Loader(recipe)
    loader.seek(4)
    assert steps_of(recipe, None, 2, loader.state_dict()) == whole[4:]


def test_frames_are_those_shown_at_even_times(tmp_path):
    ticks = np.cumsum(np.random.default_rng(0).integers(1, 9, 40))
    data = video_bytes(pictures(40), ticks=ticks - ticks[0], fps=50)
    dataset = make_media(tmp_path, [{"__key__": "a", "mp4": data}])
    frames = frames_of(data)
    pixels = np.stack([frame.to_ndarray(format="rgb24") for frame in frames])
    times = np.array([frame.time - frames[0].time for frame in frames])
    for table in {}, {"window_seconds": 1.5}, {"window_seconds": 1, "fps": 3, "windows": "all"}:
        recipe = recipe_of(dataset, {"video": {"size": [48, 64]} | table}, global_batch=2)
        media = next(headrace.Loader(recipe)).media
        assert isinstance(media.videos, list) == ("fps" in table)
        for item in media.items:
            video, span = media.videos[item.number], item.to_seconds - item.from_seconds
            assert len(video) == (np.ceil(3 * span) if "fps" in table else 8)
            moments = item.from_seconds + (np.arange(len(video)) + 0.5) * span / len(video)
            numbers = np.searchsorted(times, moments + 1e-7, "right") - 1
            assert item.transform["frames"] == numbers.tolist()
            distances = np.abs(video[:, None].astype(int) - pixels).mean((2, 3, 4))
            assert distances.argmin(1).tolist() == numbers.tolist()
        if table == {"window_seconds": 1.5}:  # The rows are two epochs.
            assert media.items[0].from_seconds != media.items[1].from_seconds


def test_windows_of_sound_join_into_the_whole(tmp_path):
    data = sound_bytes(tones(2.5, 22050), 22050)
    dataset = make_media(tmp_path, [{"__key__": "a", "wav": data}])

    def audio(**table):
        return next(
            headrace.Loader(recipe_of(dataset, {"audio": table}, global_batch=1))
        ).media.audio

    (whole,), windows = audio(rate=8000), audio(rate=8000, window_seconds=1, windows="all")
    assert (whole.shape, windows.shape, windows.dtype) == ((1, 20000), (3, 1, 8000), np.float32)
    assert np.array_equal(np.concatenate(windows, 1), np.pad(whole, [(0, 0), (0, 4000)]))
    assert np.abs(whole - samples_of(data, 8000)[:, :20000])[:, 50:-50].max() < 0.01


def test_balance_spreads_heavy_samples(tmp_path):
    sides = [400 if i % 4 == 0 else 16 for i in range(64)]
    samples = [{"__key__": str(i), "jpg": picture(i, side, side)} for i, side in enumerate(sides)]
    recipe = recipe_of(make_media(tmp_path, samples), global_batch=16, epochs=1)

    def spreads(steps):
        heavy = [
            [sum(sides[row[2][0][1]] > 16 for row in rows[r : r + 4]) for r in range(0, 16, 4)]
            for rows in steps
        ]
        return [max(counts) - min(counts) for counts in heavy]

    plain, balanced = steps_of(recipe), steps_of(recipe | {"balance": 16}, world_size=4)
    assert max(spreads(balanced)) <= 1 < max(spreads(plain))
    assert list(map(sorted, balanced)) == list(map(sorted, plain))


@pytest.fixture
def spoiled(tmp_path):
    samples = pairs(24)
    samples[3]["jpg"], samples[10]["jpg"] = undecodable(), b"not an image"
    return make_media(tmp_path / "spoiled", samples)


def test_a_bad_sample_is_replaced_alike_everywhere(spoiled, caplog):
    recipe = recipe_of(spoiled, seq_len=20, packing="sample", epochs=2)
    loader = headrace.Loader(recipe)
    with caplog.at_level(logging.WARNING):
        batches = list(loader)
    assert "replaced document 3" in caplog.text
    assert "000.tar, member 00003.jpg" in caplog.text
    replaced = [(batch, s) for batch in batches for s in batch.media.samples if s.replaces]
    assert sorted(sample.replaces for _, sample in replaced) == [3, 3, 10, 10]
    assert loader.stats()["media"]["replaced"] == sum(batch.damaged for batch in batches) == 4
    for batch, sample in replaced:
        stored, item = spoiled[sample.document], batch.media.items[sample.row]
        assert bytes(batch["input_ids"][sample.row, :9].tolist()) == stored["txt"][:9]
        expected = by_pillow(stored["jpg"], item.transform)
        assert np.abs(batch.media.images[sample.row].astype(int) - expected).mean() < 1.5
    for world_size in 2, 8:
        assert steps_of(recipe, None, world_size) == list(map(rows_of, batches))


def test_bad_samples_are_fatal_past_the_budget(spoiled):
    recipe = recipe_of(spoiled, epochs=3)
    recipe["media"]["replace_budget"] = 2
    assert len(list(headrace.Loader(recipe))) == 9
    recipe["media"]["replace_budget"] = 1
    loader = headrace.Loader(recipe)
    for _ in range(2):
        with pytest.raises(headrace.CorruptError, match=r"member 000.*replace_budget of 1"):
            list(loader)


def test_a_sample_that_nothing_can_replace_is_masked(tmp_path):
    dataset = make_media(tmp_path, [{"__key__": "a", "png": undecodable(), "txt": b"text"}])
    batch = next(headrace.Loader(recipe_of(dataset, seq_len=8, packing="sample", global_batch=1)))
    assert batch.media.samples[0].masked
    assert not batch.media.images.any()
    assert (batch["labels"] == -100).all()


def test_damaged_bytes_and_time_outs_replace_nothing(tmp_path):
    samples = [{"__key__": str(i), "jpg": picture(i, 900, 900)} for i in range(4)]
    recipe = recipe_of(make_media(tmp_path, samples), global_batch=4)
    with pytest.raises(headrace.StorageError, match=r"member \d.jpg: decoding it took over"):
        next(headrace.Loader(recipe, decode_timeout=1e-5))
    tar = bytearray((tmp_path / "000.tar").read_bytes())
    tar[tar.index(samples[2]["jpg"]) + 5000] ^= 1
    (tmp_path / "000.tar").write_bytes(tar)
    with pytest.raises(headrace.CorruptError, match=r"000\.tar"):
        next(headrace.Loader(recipe))
    media = next(headrace.Loader(recipe | {"on_error": "skip"})).media
    assert [(s.document, s.replaces) for s in media.samples if s.masked] == [(2, None)]
    assert [not image.any() for image in media.images] == [s.masked for s in media.samples]


def test_batches_ahead_stay_within_the_memory(dataset):
    recipe = recipe_of(dataset, {"image": {"size": 512}})  # 6 MiB a batch.
    script = """
import json, re, sys, time, headrace
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
loader = headrace.Loader(json.loads(sys.argv[1]), media_memory="40MiB", threads=2)
before = peak()
for _ in range(8):
    next(loader)
    time.sleep(0.15)
print(peak() - before)
"""
    assert float(python(script, json.dumps(recipe)).stdout) < 40 + 16


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"media": {"image": {}}}, "media.image needs a size"),
        ({"media": {"image": {"size": 8, "max_pixels": 9}}}, "excludes size"),
        ({"media": {"image": {"size": 8, "corp": "none"}}}, "did you mean 'crop'"),
        ({"media": {"image": {"size": 8, "crop": "middle"}}}, "must be one of 'center'"),
        ({"media": {"image": {"size": 8, "scale": [0.5, 1]}}}, "goes with crop = 'random_resized'"),
        ({"media": {"image": {"size": 8, "resize": 4}}}, "resize"),
        ({"media": {"image": {"size": 20000}}}, "16,?384"),
        ({"media": {"audio": {}}}, r"has images, and the recipe has no \[media.image\]"),
        ({"media": None, "seq_len": 8}, r"is a media dataset, and the recipe has no \[media\]"),
        ({"seq_len": 8}, "needs tokens or patch"),
        ({"seq_len": 8, "media": {"image": {"size": 8, "tokens": 2}}}, "needs a token_id"),
        ({"bucket_by": "aspect"}, "needs aspect_buckets"),
        ({"phases": [{"from_step": 1, "seq_len": 4}]}, "has no use with packing = 'sample'"),
    ],
)
def test_a_wrong_recipe_is_explained(dataset, keys, problem):
    recipe = {key: value for key, value in (recipe_of(dataset) | keys).items() if value is not None}
    with pytest.raises(headrace.InputError, match=problem):
        headrace.Loader(recipe)


def test_tensors_micro_batches_and_pickles(dataset):
    import torch

    import headrace.torch

    recipe = recipe_of(dataset, seq_len=12, packing="sample")
    (expected,) = steps_of(recipe, 1)
    batch = next(headrace.torch.Loader(recipe))
    assert batch.media.images.dtype == torch.uint8
    assert batch.to("meta").media.images.is_meta
    assert rows_of(pickle.loads(pickle.dumps(batch))) == expected
    assert [row for part in batch.micro_batches(4) for row in rows_of(part)] == expected


def test_the_commands_work_on_a_recipe_of_media(spoiled, tmp_path):
    path = tmp_path / "recipe.toml"
    path.write_text(
        f'global_batch = 4\nsteps = 12\n[sources.pairs]\npath = "{spoiled.place}"\n'
        '[media.image]\nsize = 16\ncrop = "random_resized"\n'
    )
    with headrace.Loader(path, run_log=tmp_path / "log") as loader:
        batches = list(loader)
    batch = next(batch for batch in batches if not batch.damaged)
    segments = command_json("explain", path, "--step", batch.step)["segments"]
    assert [s["items"][0]["hash"] for s in segments] == [item.hash for item in batch.media.items]
    assert [s["key"] for s in segments] == [sample.key for sample in batch.media.samples]
    assert "000.tar, member 00005.jpg" in command("explain", path, "--document", "pairs:5").stdout
    assert "12 steps of 4 samples" in command("inspect", path).stdout
    checks = command_json("verify", path, "--time", "0.1")["checks"]
    assert {"name": "media", "ok": True}.items() <= checks[1].items()
    command("report", tmp_path / "log", "--output", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<h2>Media</h2>" in page
    assert "member 00003.jpg" in page


def test_each_row_has_its_entry_even_with_no_image(tmp_path):
    samples = pairs(7)
    del samples[2]["jpg"]
    recipe = recipe_of(make_media(tmp_path, samples), epochs=1, balance=8)
    media = next(headrace.Loader(recipe)).media
    rows = {sample.row for sample in media.samples if sample.document != 2}
    assert media.present.tolist() == [row in rows for row in range(8)]
    assert media.images.any((1, 2, 3)).tolist() == media.present.tolist()
    assert all(item.number == item.row for item in media.items)
    shapes = {next(headrace.Loader(recipe, rank, 8)).media.images.shape for rank in range(8)}
    assert shapes == {(1, 16, 16, 3)}


def test_a_removed_source_follows_a_new_row_length(dataset, tmp_path):
    recipe = recipe_of(dataset, seq_len=4096, packing="sample")
    long = [{"__key__": "a", "jpg": picture(), "txt": b"x" * 4000}]
    recipe["sources"]["long"] = {"path": make_media(tmp_path, long).place}
    loader = headrace.Loader(recipe)
    next(loader)
    del recipe["sources"]["long"]
    resumed = headrace.Loader(recipe | {"seq_len": 4})
    resumed.load_state_dict(loader.state_dict())
    resumed.seek(0)
    assert [*b"xxx", EOS] in next(resumed)["input_ids"].tolist()


def test_what_the_index_could_not_read_is_replaced_whatever_its_shape(tmp_path):
    clip = video_bytes(sound=("aac", tones(2), 16000))
    samples = [
        {"__key__": str(i), "mp4": clip[: 99 if i == 1 else None], "txt": b"a"} for i in range(4)
    ]
    samples[2]["txt"] = b"\xff\xff"
    media = {"video": {"size": 8, "fps": 3, "sound": True}, "audio": {}}
    recipe = recipe_of(
        make_media(tmp_path, samples), media, global_batch=4, seq_len=4, packing="sample"
    )
    found = next(headrace.Loader(recipe)).media
    assert {s.replaces for s in found.samples} == {None, 1, 2}
    assert len(found.videos) == len(found.audio) == found.present.sum() == 4


def test_a_clip_under_an_images_name_is_a_bad_sample(tmp_path):
    samples = pairs(8)
    samples[5]["jpg"] = picture(format="GIF")
    assert next(headrace.Loader(recipe_of(make_media(tmp_path, samples)))).damaged == 1


def test_fields_that_match_nothing_are_not_passed_over(dataset, capfd):
    def loader(**keys):
        return headrace.Loader(recipe_of(dataset, {"image": {"size": 8}} | keys))

    with pytest.raises(headrace.InputError, match="'jpeg' in `fields` matches none"):
        loader(fields=["jpeg", "txt"])
    with pytest.raises(headrace.InputError, match=r"no \[media.image\]"):
        headrace.Loader(recipe_of(dataset, {"fields": ["jpg"]}))
    loader(fields=["jpg", "png"], no_loss=["promt"])
    assert re.search(r"(?s)'promt' in `no_loss`.*'png' in `fields`", capfd.readouterr().err)
