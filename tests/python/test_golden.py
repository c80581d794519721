"""What release 0.1 stored must open, and mean the same, in every later release."""

import json

import pytest
from chat_support import END, losses
from mds_support import GOLDEN_SAMPLES
from support import ROOT, command, command_json, files_of, take, texts_of

import headrace

GOLDEN = ROOT / "tests/golden/v1"


def test_datasets_of_version_1():
    texts = [json.loads(line)["text"] for line in (GOLDEN / "text.jsonl").read_text().splitlines()]
    prepared = headrace.Dataset(GOLDEN / "prepared")
    assert texts_of(prepared) == [text for text in texts if text]
    assert prepared.origin(-1) == {"file": "/corpus/text.jsonl", "line": len(texts)}
    assert [ids.tolist() for ids in headrace.Dataset(GOLDEN / "indexed")] == [
        [1, 2, 3],
        [70_000],
        [4] * 9,
    ]
    command("verify", GOLDEN / "recipe.toml")


@pytest.mark.parametrize(
    ("recipe", "state", "batches", "taken"),
    [
        ("recipe.toml", "state.json", "input_ids.json", 5),
        ("buckets.toml", "buckets_state.json", "buckets_input_ids.json", 3),
    ],
)
def test_a_state_of_version_1_resumes_into_the_same_batches(recipe, state, batches, taken):
    loader = headrace.Loader(GOLDEN / recipe)
    loader.load_state_dict(json.loads((GOLDEN / state).read_text()))
    expected = json.loads((GOLDEN / batches).read_text())
    assert [batch[0] for batch in take(loader)] == expected[taken:]
    loader.seek(0)
    assert [batch[0] for batch in take(loader)] == expected


def test_a_state_with_media_resumes_into_the_same_rows_and_transforms():
    saved = json.loads((GOLDEN / "media_run.json").read_text())
    loader = headrace.Loader(GOLDEN / "media.toml")
    loader.load_state_dict(saved["state"])
    assert [[b["input_ids"].tolist(), [i.hash for i in b.media.items]] for b in loader] == saved[
        "rest"
    ]


def test_a_chat_dataset_of_version_1(tmp_path):
    chat = headrace.Dataset(GOLDEN / "chat")
    assert [losses(chat, number) for number in range(len(chat))] == [
        [f"Hello.{END}", f"Très bien.{END}"],
        [f"4{END}"],
        [f"Blue.{END}"],
    ]
    command("verify", chat.place)
    again = headrace.prepare(GOLDEN / "chat.jsonl", like=chat.place, output=tmp_path / "again")
    assert again.info["fingerprint"] == chat.info["fingerprint"]


def test_a_run_log_of_version_1(tmp_path):
    report = command_json("report", GOLDEN / "run-log", "--output", tmp_path / "report.html")
    assert (report["ranks"], report["tokens"], report["loss_tokens"]) == (3, 570, 523)
    assert report["notes"] == []
    (method,) = report["methods"]
    assert method["digest"] == headrace.Loader(GOLDEN / "recipe.toml").method()["digest"]


def test_indexed_mds_shards_of_version_1():
    indexed = headrace.Dataset(GOLDEN / "indexed-mds")
    assert [ids.tolist() for ids in indexed] == [r.tolist() for r in GOLDEN_SAMPLES["beside"][2]]


def test_a_media_dataset_of_version_1(tmp_path):
    folder = GOLDEN / "media"
    media = headrace.MediaDataset(folder)
    assert [sample["__key__"] for sample in media] == ["cat", "clip", "bad", *"xyxy", "a/dog"]
    png = (folder / "loose/a/dog.PNG").read_bytes()
    assert [media[0]["png"], media[4]["pages.1"], media[6]["pages.0"], media[7]["png"]] == [png] * 4
    assert media.tokens(0, "txt").tolist() == list(b"a cat")
    clip = media.parts(1)
    assert (clip["mp4"]["times"], clip["mp4"]["keyframes"]) == ([0, 0.04, 0.2, 0.24], [0, 2])
    assert (clip["wav"]["seconds"], clip["wav"]["rate"]) == (0.01, 8000)
    assert clip["srt"]["cues"] == [{"start": 0, "end": 0.1, "tokens": 3}]
    assert media.tokens(1, "actions.json").tolist() == [300, 70_000]
    assert media.parts(2)["jpg"]["problem"] == "it is empty"
    command("verify", folder, "--decode")
    inputs = [folder / "*.tar", folder / "*.parquet", folder / "loose"]
    again = command_json("index", *inputs, "--tokenizer", "bytes", "--output", tmp_path)
    assert again["fingerprint"] == media.info["fingerprint"]


def test_text_is_prepared_into_the_same_shards(tmp_path):
    again = headrace.prepare(
        GOLDEN / "text.jsonl", tokenizer="bytes", shard_size=356, output=tmp_path / "again"
    )
    for name, data in files_of(GOLDEN / "prepared").items():
        assert not name.startswith("shard") or (tmp_path / "again" / name).read_bytes() == data
    assert again.info["fingerprint"] == headrace.Dataset(GOLDEN / "prepared").info["fingerprint"]
