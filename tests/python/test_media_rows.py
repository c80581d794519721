"""Text and media in one row, under a segment contract."""

import collections
import json

import numpy as np
import pytest
from clip_support import pictures, sound_bytes, tones, video_bytes
from media_run_support import (
    AUDIO,
    CLOSE,
    IMAGE,
    OPEN,
    VIDEO,
    recipe_of,
    rows_of,
    steps_of,
    undecodable,
)
from media_support import make_media, pairs, picture
from support import EOS, command_json, random_texts

import headrace
from headrace import Modality

FRAMED = {"size": 8, "patch": 4, "token_id": IMAGE, "begin": OPEN, "end": [CLOSE]}
SPAN = [OPEN, *[IMAGE] * 4, CLOSE]


def pages(count, most):
    """Documents of up to `most` page images, each with its text."""
    samples = []
    for i in range(count):
        sample = {"__key__": f"d{i}"}
        for page in range(1 + i % most):
            sample[f"{page}.png"] = picture(i * 10 + page, 12, 12, "PNG")
            sample[f"{page}.txt"] = b"%d/%d" % (i, page) + b"x" * (i * 7 % 23)
        samples.append(sample)
    return samples


def ids_of(sample):
    parts = [SPAN if name.endswith("png") else data for name, data in list(sample.items())[1:]]
    return [token for part in parts for token in part] + [EOS]


@pytest.mark.parametrize("packing", ["best_fit", "whole", "bucket"])
def test_an_epoch_holds_every_page_once_and_cuts_no_image(tmp_path, packing):
    samples = pages(30, 6)
    recipe = recipe_of(
        make_media(tmp_path, samples),
        {"image": FRAMED},
        seq_len=40,
        global_batch=4,
        epochs=1,
        packing=packing,
        block_tokens=200,
        window_blocks=2,
    )
    if packing != "bucket":
        recipe["phases"] = [{"from_step": 3, "seq_len": 17}, {"from_step": 9, "seq_len": 64}]
    pieces, images = collections.defaultdict(dict), []
    for batch in headrace.Loader(recipe):
        for s in batch.segments:
            ids = batch["input_ids"][s.row, s.start : s.start + s.length].tolist()
            assert ids.count(OPEN) == ids.count(CLOSE) == ids.count(IMAGE) / 4
            pieces[s.document][s.offset] = ids
        assert (batch["input_ids"] == IMAGE).sum() == 4 * len(batch.media.images)
        assert not (batch["labels"] > EOS).any()
        for item in batch.media.items:
            assert batch["input_ids"][item.row, item.start - 1 : item.start + 5].tolist() == SPAN
            images.append((batch.media.samples[item.sample].document, item.field))
    assert max(map(len, pieces.values())) > 2
    for number, sample in enumerate(samples):
        assert [t for _, ids in sorted(pieces[number].items()) for t in ids] == ids_of(sample)
    assert sorted(images) == [
        (n, name) for n, s in enumerate(samples) for name in s if "png" in name
    ]


def test_an_item_longer_than_a_row_is_refused_unless_it_is_filtered(tmp_path):
    samples = [
        {"__key__": key, "png": picture(0, side, side, "PNG")}
        for key, side in [("a", 8), ("big", 32)]
    ]
    media = {"image": {"max_pixels": 4096, "patch": 4, "token_id": IMAGE}}
    recipe = recipe_of(make_media(tmp_path, samples), media, seq_len=16)
    with pytest.raises(
        headrace.InputError, match=r"sample 1 \('big'\): it has 64 tokens that cannot"
    ):
        next(headrace.Loader(recipe))
    recipe["sources"]["pairs"]["max_length"] = 16
    assert {s.key for s in next(headrace.Loader(recipe)).media.samples} == {"a"}


def test_loss_padding_and_attention_follow_the_contract(tmp_path):
    sample = {
        "__key__": "a",
        "answer.txt": b"ok",
        "png": picture(format="PNG"),
        "question.txt": b"q",
        "actions.json": b"[7, 8]",
    }
    media = {
        "fields": ["question.txt", "png", "answer.txt", "action*"],
        "no_loss": ["question.*"],
        "begin": [1],
        "image": FRAMED | {"attention": "full", "pad_to": 7, "boundary_loss": True, "sees": []},
        "action": {"loss": False, "sees": ["image", "action"]},
    }
    recipe = recipe_of(make_media(tmp_path, [sample]), media, seq_len=16, global_batch=1, pad_id=0)
    batch = next(headrace.Loader(recipe, count_loss_tokens=True))
    q, o, k = b"qok"
    no = -100
    assert batch["input_ids"][0].tolist() == [1, q, *SPAN, 0, o, k, 7, 8, EOS, 0, 0]
    assert batch["labels"][0].tolist() == [
        no,
        no,
        OPEN,
        *[no] * 4,
        CLOSE,
        no,
        o,
        k,
        no,
        no,
        EOS,
        no,
        no,
    ]
    assert batch.global_loss_tokens == 5
    assert "".join(Modality(m).name[0] for m in batch.media.modalities[0]) == "TTIIIIIIPTTAATPP"
    seen = ["".join(".#"[int(key)] for key in query) for query in batch.attention_mask()[0]]
    assert seen == [
        "#...............",
        "##..............",
        *["..######........"] * 6,
        "#########.......",
        "########.#......",
        "########.##.....",
        "..######...#....",
        "..######...##...",
        "########.#####..",
        "..............#.",
        "...............#",
    ]
    media["action"] = {"loss": True}
    assert next(headrace.Loader(recipe))["labels"][0, 11:13].tolist() == [7, 8]


def test_flex_attention_and_context_slices_follow_it_too(tmp_path):
    from torch.nn.attention.flex_attention import create_mask

    import headrace.torch

    media = {"image": FRAMED | {"attention": "full"}}
    recipe = recipe_of(make_media(tmp_path, pages(9, 3)), media, seq_len=40, global_batch=2)
    batch = next(headrace.torch.Loader(recipe, labels="shifted"))
    mask = headrace.torch.block_mask(batch, block_size=16)
    assert create_mask(mask.mask_mod, 2, 1, 40, 40, "cpu")[:, 0].equal(batch.attention_mask())
    slices = [
        next(headrace.Loader(recipe, 0, 1, labels="shifted", context_rank=rank, context_size=2))
        for rank in range(2)
    ]
    assert np.array_equal(np.concatenate([part["labels"] for part in slices], 1), batch["labels"])
    assert np.array_equal(slices[1].media.images, batch.media.images)


SUBTITLES = [(0.2, 0.9, "a"), (1.1, 1.3, "bb"), (1.5, 2.5, "cccc"), (3.5, 3.9, "d")]


@pytest.fixture(scope="module")
def episode(tmp_path_factory):
    def stamp(seconds):
        return f"00:00:{seconds:06.3f}".replace(".", ",")

    text = "".join(
        f"{n}\n{stamp(a)} --> {stamp(b)}\n{words}\n\n"
        for n, (a, b, words) in enumerate(SUBTITLES, 1)
    )
    sample = {
        "__key__": "a",
        "actions.json": json.dumps([{"start": 1.2, "tokens": [9, 9]}]).encode(),
        "mp4": video_bytes(pictures(100), sound=("aac", tones(4), 16000)),
        "srt": text.encode(),
    }
    return make_media(tmp_path_factory.mktemp("episode"), [sample])


CLIP = {"size": 8, "frames": 2, "tokens": 1, "token_id": VIDEO, "window_seconds": 1}


def test_each_window_is_followed_by_its_sound_and_cues(episode):
    media = {
        "video": CLIP | {"windows": "all", "sound": True},
        "audio": {"window_seconds": 1, "tokens_per_second": 1, "token_id": AUDIO},
    }
    batch = next(headrace.Loader(recipe_of(episode, media, seq_len=27, global_batch=1)))
    window = [VIDEO, VIDEO, AUDIO]
    assert batch["input_ids"][0].tolist() == [
        *window,
        *b"a\n",
        *window,
        *b"bb\n",
        9,
        9,
        *b"cccc\n",
        *window,
        *window,
        *b"d\n",
        EOS,
    ]
    assert (batch.media.videos.shape, batch.media.audio.shape) == ((4, 2, 8, 8, 3), (4, 1, 16000))
    cues = [
        (c.kind, batch.media.items[c.item].from_seconds, c.start, c.from_seconds, c.to_seconds)
        for c in batch.media.cues
    ]
    assert cues == [
        ("text", 0, 3, 0.2, 0.9),
        ("text", 1, 8, 0.1, 0.3),
        ("action", 1, 11, 0.2, 0.2),
        ("text", 1, 13, 0.5, 1),
        ("text", 3, 24, 0.5, 0.9),
    ]


def test_a_random_window_has_its_own_cues_in_a_segment_of_one_length(episode):
    recipe = recipe_of(
        episode, {"video": CLIP, "fields": ["mp4", "srt"]}, seq_len=12, global_batch=40
    )
    batch = next(headrace.Loader(recipe, count_loss_tokens=True))
    assert {segment.length for segment in batch.segments} == {2 + len("bb\ncccc\n") + 1}
    assert batch.global_loss_tokens == (batch["labels"] != -100).sum()
    said = set()
    for item, ids, kinds in zip(
        batch.media.items, batch["input_ids"], batch.media.modalities, strict=True
    ):
        words = bytes(ids[kinds == Modality.TEXT][:-1].tolist()).decode()
        assert words == "".join(
            f"{w}\n" for start, _, w in SUBTITLES if item.from_seconds <= start < item.to_seconds
        )
        said.add(words)
    assert len(said) > 3


@pytest.fixture
def mixed(tmp_path, make_dataset):
    sounds = [
        {"__key__": f"s{i}", "wav": sound_bytes(tones(0.1 * (1 + i % 4))), "txt": b"said"}
        for i in range(12)
    ]
    samples = [*pairs(20), *sounds, *({"__key__": f"t{i}", "txt": b"alone"} for i in range(9))]
    samples[4]["jpg"] = undecodable()
    media = {"image": FRAMED, "audio": {"tokens_per_second": 20, "token_id": AUDIO}}
    recipe = recipe_of(make_media(tmp_path / "all", samples), media, seq_len=48, global_batch=4)
    recipe["sources"]["web"] = {"path": make_dataset("web", random_texts(60, 90, seed=1)).place}
    return recipe


def test_text_and_media_sources_mix_and_resume(mixed):
    whole = steps_of(mixed, 14)
    assert sum(bool(row[2]) for rows in whole for row in rows) == pytest.approx(28, abs=3)
    assert any(replaces == 4 for rows in whole for row in rows for _, _, replaces in row[2])
    loader = headrace.Loader(mixed)
    assert [rows_of(next(loader)) for _ in range(5)] == whole[:5]
    assert steps_of(mixed, 9, 4, loader.state_dict()) == whole[5:]
    mixed["media"] = mixed["media"] | {"image": FRAMED | {"patch": 2}}
    with pytest.raises(headrace.StateError, match="keys that decide the lengths"):
        headrace.Loader(mixed).load_state_dict(loader.state_dict())


@pytest.mark.parametrize("packing", ["whole", "bucket"])
@pytest.mark.parametrize("key", ["source", "modality"])
def test_buckets_keyed_by_source_or_modality(mixed, packing, key):
    recipe = mixed | {"packing": packing, "bucket_by": [key], "epochs": 1, "balance": 4}
    kinds, seen = set(), collections.Counter()
    for batch in headrace.Loader(recipe):
        planned = iter(sample.replaces or sample.document for sample in batch.media.samples)
        segments = [
            (s.source, next(planned) if s.source == "pairs" else s.document, s.offset)
            for s in batch.segments
        ]
        seen.update(segments)
        if key == "source":
            (kind,) = {source for source, _, _ in segments}
        else:
            (kind,) = {
                "text" if source == "web" or n >= 32 else n >= 20 for source, n, _ in segments
            }
        kinds.add(kind)
    assert len(kinds) == (2 if key == "source" else 3)
    assert set(seen.values()) == {1}
    assert sum(offset == 0 for _, _, offset in seen) == 41 + 60
    loader = headrace.Loader(recipe)
    loader.seek(5)
    assert steps_of(recipe, None, 2, loader.state_dict()) == steps_of(recipe)[5:]


def test_a_mixed_recipe_passes_verify(mixed, tmp_path):
    lines = ["seq_len = 48", "global_batch = 4", "steps = 30"]
    tables = {
        f"{top}.{name}": keys for top in ("sources", "media") for name, keys in mixed[top].items()
    }
    for name, keys in tables.items():
        lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
    (tmp_path / "recipe.toml").write_text("\r\n".join(lines), encoding="utf-8-sig")
    assert command_json("verify", tmp_path / "recipe.toml", "--time", "0.1")["ok"]
    assert command_json("inspect", tmp_path / "recipe.toml")["phases"][0]["fill"] > 0.8


def test_a_bad_image_that_seems_longer_than_a_row_is_no_error(tmp_path):
    samples = pairs(6)
    samples[3]["jpg"] = b"<html>"
    media = {"image": {"max_pixels": 10**6, "patch": 8, "token_id": IMAGE}}
    recipe = recipe_of(make_media(tmp_path, samples), media, seq_len=1024, epochs=1)
    for batch in headrace.Loader(recipe):
        assert (batch["input_ids"] == IMAGE).sum() == sum(item.length for item in batch.media.items)
        assert batch.damaged > 0


def test_edits_are_refused_only_if_they_move_cuts(tmp_path):
    image = {"size": 8, "tokens": 4, "token_id": IMAGE}
    recipe = recipe_of(make_media(tmp_path, pairs(6)), {"image": image}, seq_len=16)
    loader = headrace.Loader(recipe)
    next(loader)
    headrace.Loader(recipe | {"media": {"image": image | {"size": [8, 12]}}}).load_state_dict(
        loader.state_dict()
    )
    with pytest.raises(headrace.StateError):
        media = {"image": image, "text": {"attention": "full"}}
        headrace.Loader(recipe | {"media": media}).load_state_dict(loader.state_dict())


def test_a_row_of_one_sample_keeps_its_actions(tmp_path):
    sample = {
        "__key__": "a",
        "jpg": picture(),
        "txt": b"a long instruction",
        "actions.json": b"[1, 2, 3]",
    }
    recipe = recipe_of(make_media(tmp_path, [sample]), seq_len=6, packing="sample", global_batch=1)
    assert next(headrace.Loader(recipe))["input_ids"].tolist() == [[*b"a ", 1, 2, 3, EOS]]
    with pytest.raises(headrace.InputError, match="actions and boundaries take more"):
        next(headrace.Loader(recipe | {"seq_len": 3}))
